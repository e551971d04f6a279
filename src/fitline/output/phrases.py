"""The pieces of a sentence: the comparison that a column makes, and a figure with its interval."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitline.design.coding import Coding
from fitline.design.design import Design
from fitline.design.terms.contract import built_on, function_of
from fitline.formula.expressions import Expression
from fitline.formula.logarithms import logarithm_in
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
