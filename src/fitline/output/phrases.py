"""The pieces of a sentence: the comparison that a column makes, and a figure with its interval."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitline.design.coding import Coding
from fitline.design.design import Design
from fitline.design.terms.contract import built_on, function_of
from fitline.estimators.contract import IDENTITY, MEAN, Estimator
from fitline.formula.expressions import Expression
from fitline.formula.logarithms import logarithm_in
from fitline.output.ratios import RATIO_OF
from fitline.wording import figure, quoted


class Contribution(NamedTuple):
    """What one variable contributes to one column."""

    variable: Expression
    contrast: str  # the comparison that a coefficient describes; empty for a level on its own
    step: float = 1.0  # the change in the column that the comparison makes
    level: str = ""  # the rows that the column picks out, for a factor that keeps every level


class IntervalEstimate(NamedTuple):
    """A coefficient with its interval."""

    values: np.ndarray  # the estimate, then the interval's ends
    level: float | None  # None if a search chose the terms

    def figure(self, value: float) -> str:
        """Three digits, or as many more as tell the interval's ends apart."""
        low, high = self.values[1:]
        apart = (digits for digits in range(3, 11) if figure(low, digits) != figure(high, digits))
        return figure(value, next(apart, 3))

    def interval(self, show: Callable[[float], str]) -> str:
        if self.level is None:
            return "(with no interval, since a search chose the terms)"
        if not np.isfinite(self.values).all():
            return "(its interval is undefined)"
        low, high = sorted(self.values[1:])
        return f"({100 * self.level:g}% interval {show(low)} to {show(high)})"

    def plain(self) -> str:
        return f"{self.figure(self.values[0])} {self.interval(self.figure)}"


def contributions(design: Design, coding: Coding) -> list[Contribution]:
    variable = coding.variable
    if coding.is_multiplier and coding.columns_of is not None:
        return [Contribution(variable, f"`{variable.text}` is true rather than false")]
    if coding.columns_of is None:
        return [numeric_contribution(design, variable)] * coding.width
    labels = design.levels[variable.text].labels
    name = built_on(variable)[0].text
    by_column = [labels[at] for at in np.argsort(coding.columns_of, kind="stable")]
    if coding.width == len(labels):
        return [Contribution(variable, "", level=f"`{name}` is `{label}`") for label in by_column]
    references = quoted(by_column[coding.width :], "or")
    against = "the mean of its levels" if coding.sums_to_zero else references
    return [
        Contribution(variable, f"`{name}` is `{label}` rather than {against}")
        for label in by_column[: coding.width]
    ]


def numeric_contribution(design: Design, variable: Expression) -> Contribution:
    if logarithm := logarithm_in(variable):
        return Contribution(
            variable, f"{logarithm.quantity} is 1% higher", np.log(1.01) / logarithm.rate
        )
    inner = built_on(variable)[0]
    if unit := function_of(variable).unit:
        return Contribution(variable, f"`{inner.text}` is {unit} higher")
    if variable.function.counts_periods:
        return Contribution(variable, "the time is one period later")
    unit = "one day later" if design.scope.kind_of(inner) == "date" else "1 higher"
    return Contribution(variable, f"`{inner.text}` is {unit}")


class ResponseWords:
    """Puts a coefficient in the terms of the response: its units, per cent, odds or rate."""

    def __init__(self, design: Design, estimator: Estimator) -> None:
        response, self.has_offsets = design.formula.response, bool(design.formula.offsets)
        self.link, centre = estimator.link, estimator.centre
        self.ratio_of = RATIO_OF.get(self.link.name)
        self.logarithm = logarithm_in(response) if self.link is IDENTITY else None
        self.response = self.logarithm.quantity if self.logarithm else f"`{response.text}`"
        # What a coefficient moves, where that is not simply the response's mean.
        self.subject = "" if centre == MEAN else f"the {centre} of {self.response}"
        if self.link is not IDENTITY:
            self.subject = f"the {self.ratio_of or self.link.name} of {self.response}"

    def outcome(self, size: str) -> str:
        if not self.subject:
            size = f"typically {size}" if self.logarithm else f"{size} on average"
        return (
            f"{self.subject or self.response} {'are' if self.ratio_of == 'odds' else 'is'} {size}"
        )

    def change(self, coefficient: IntervalEstimate, step: Any) -> tuple[str, str]:
        scaled = coefficient._replace(values=coefficient.values * step)
        return self._ratio(scaled) if self.ratio_of else self._difference(scaled)

    def _ratio(self, coefficient: IntervalEstimate) -> tuple[str, str]:
        """Such as "1.5 times as high"; and its interval."""
        ratio = coefficient._replace(values=np.exp(coefficient.values))
        return f"{ratio.figure(ratio.values[0])} times as high", ratio.interval(ratio.figure)

    def _difference(self, coefficient: IntervalEstimate) -> tuple[str, str]:
        """Such as "3 lower" or, for a logged response, "20% higher"; and its interval."""
        unit = "%" if self.logarithm else ""
        if self.logarithm:
            coefficient = coefficient._replace(
                values=100 * np.expm1(coefficient.values * self.logarithm.rate)
            )
        change = coefficient.values[0]
        return (
            f"{coefficient.figure(abs(change))}{unit} {'higher' if change >= 0 else 'lower'}",
            coefficient.interval(
                lambda value: f"{'+' if value > 0 else ''}{coefficient.figure(value)}{unit}"
            ),
        )

    def level(self, opening: str, coefficient: IntervalEstimate) -> str:
        """Undoing a log gives the geometric mean, which is below the mean."""
        beyond = " beyond the offset" if self.has_offsets else ""
        if self.link is not IDENTITY:
            mean = coefficient._replace(values=self.link.mean(coefficient.values))
            at_zero = ", at an offset of 0" if beyond else ""
            noun = "probability" if self.ratio_of == "odds" else "mean"
            return f"{opening}, the {noun} of {self.response} is {mean.plain()}{at_zero}."
        if self.subject:  # undoing a log keeps a quantile in its place
            if self.logarithm:
                values = np.exp(self.logarithm.natural(coefficient.values))
                coefficient = coefficient._replace(values=values)
            return f"{opening}, {self.subject} is {coefficient.plain()}{beyond}."
        if not self.logarithm:
            return f"{opening}, {self.response} averages {coefficient.plain()}{beyond}."
        unlogged = coefficient._replace(values=np.exp(self.logarithm.natural(coefficient.values)))
        return f"{opening}, the geometric mean of {self.response} is {unlogged.plain()}{beyond}."
