"""Changes to a formula's terms that may take out a nonlinearity, each tried on the sample."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.context import MOST_LEVELS
from fitline.formula.expressions import Expression
from fitline.formula.rewriting import power, spelled

LARGE_SHARE = 0.02  # the partial R² of a curve that matters
CUBE_FROM = 30  # residual degrees of freedom
PATTERN_DF = 8  # that a factor must leave
FITTED = -1  # stands for the fitted values among the places of the predictors


class Respecification(NamedTuple):
    fit: AuxiliaryFit
    terms: list[str]  # the predictors that it concerns
    words: str  # what it adds
    added: list[str]
    removed: list[str]

    @property
    def is_curve(self) -> bool:
        return self.added != ["1"]

    @property
    def is_square(self) -> bool:
        return self.added[-1].endswith("^2)")

    @property
    def missed(self) -> str:
        return f"a curve in `{self.terms[0]}`" if self.is_curve else self.words


def highest_power(fit: AuxiliaryFit) -> int:
    return 3 if fit.df >= CUBE_FROM else 2


def respecifications(fit: AuxiliaryFit, place: int) -> Iterator[Respecification]:
    """The changes worth trying for the numeric predictor at this place, the plainest first."""
    variable, values = fit.context.numeric[place], fit.rows.values[place]
    if not fit.context.has_constant:
        return chain(_powers(fit, variable, values), _intercept(fit, variable, values))
    levels, powers, splines = (make(fit, variable, values) for make in (_levels, _powers, _splines))
    return chain(levels, powers, _logarithm(fit, place), splines)


def free_shapes(fit: AuxiliaryFit, place: int) -> list[Respecification]:
    """The changes that can follow any shape."""
    variable, values = fit.context.numeric[place], fit.rows.values[place]
    return [*_levels(fit, variable, values)] or [*_splines(fit, variable, values)]


def can_be_logged(fit: AuxiliaryFit, place: int) -> bool:
    """Whether the predictor is a column that stands alone, and is positive in the sample."""
    context, values = fit.context, fit.rows.values[place]
    variable = context.numeric[place]
    if not (context.plain and context.formula.intercept and variable.operator == "column"):
        return False
    alone = not fit.logged and _replaceable(fit, variable) == [spelled(variable)]
    return alone and variable.text in context.estimate.names and bool(values.min() > 0)


def in_logs(fit: AuxiliaryFit, places: list[int]) -> AuxiliaryFit:
    """With the logs of these predictors in place of their columns."""
    context = fit.context
    positions = [context.estimate.names.index(context.numeric[place].text) for place in places]
    return fit.dropping(*positions).adding(fit.scaled(np.log(fit.rows.values[places])))


def _intercept(
    fit: AuxiliaryFit, variable: Expression, values: np.ndarray
) -> Iterator[Respecification]:
    richer = fit.adding(np.ones((1, len(values))))
    if richer.df < fit.df - 0.5:
        yield Respecification(richer, [variable.text], "an intercept", ["1"], [])


def _powers(
    fit: AuxiliaryFit, variable: Expression, values: np.ndarray
) -> Iterator[Respecification]:
    """A square and a cubic, with whichever lower powers the model lacks."""
    x, name, added = fit.scaled(values)[None], variable.text, list[str]()
    for exponent in range(1, highest_power(fit) + 1):
        richer = fit.adding(x**exponent)
        if richer.df < fit.df - 0.5:
            fit, added = richer, [*added, power(variable, exponent)]
            if exponent > 1:
                words = f"a {'square' if exponent == 2 else 'cubic'} of `{name}`"
                yield Respecification(fit, [name], words, added, [])


def _logarithm(fit: AuxiliaryFit, place: int) -> Iterator[Respecification]:
    variable = fit.context.numeric[place]
    if can_be_logged(fit, place) and fit.is_positive(place):
        name, own = variable.text, spelled(variable)
        swapped = in_logs(fit, [place])
        yield Respecification(swapped, [name], f"the log of `{name}`", [f"log({own})"], [own])


def _levels(
    fit: AuxiliaryFit, variable: Expression, values: np.ndarray
) -> Iterator[Respecification]:
    """A factor in place of a few whole-number codes, each of which is seen several times."""
    codes, counts = np.unique(values[: fit.size], return_counts=True)
    name, own = variable.text, spelled(variable)
    few = 2 < len(codes) <= MOST_LEVELS and counts.min() >= 3 and (codes == codes.round()).all()
    if few and variable.operator == "column" and _replaceable(fit, variable) == [own]:
        factor = fit.adding((values == codes[1:, None]).astype(float))
        if PATTERN_DF <= factor.df < fit.df - 0.5:
            yield Respecification(factor, [name], f"`{name}` as a factor", [f"C({own})"], [own])


def _splines(
    fit: AuxiliaryFit, variable: Expression, values: np.ndarray
) -> Iterator[Respecification]:
    """The span of ns(x, df), as truncated cubes: ns itself takes too long to import."""
    x, name = fit.scaled(values), variable.text
    distinct, removed = len(np.unique(x[: fit.size])), _replaceable(fit, variable)
    for df in (4, 8, 16):
        knots = np.quantile(x[: fit.size], np.linspace(0, 1, df + 1))[:, None]
        if fit.df >= 8 * df and distinct > 2 * df and (knots[1:] > knots[:-1]).all():
            cubes = np.maximum(x - knots, 0) ** 3
            pieces = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1])
            spline = fit.adding(np.vstack([x, pieces[:-1] - pieces[-1]]))
            call = f"ns({spelled(variable)}, df={df})"
            yield Respecification(spline, [name], f"a spline of `{name}`", [call], removed)


def _replaceable(fit: AuxiliaryFit, variable: Expression) -> list[str]:
    """The terms made from this variable's columns, unless one of them is an interaction."""
    columns = variable.ingredients()
    family = [t for t in fit.context.formula.terms if any(v.ingredients() == columns for v in t)]
    return [spelled(term[0]) for term in family] if all(len(t) == 1 for t in family) else []
