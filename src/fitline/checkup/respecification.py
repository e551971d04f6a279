"""Changes to a formula's terms that may take out a nonlinearity, each tried on the sample."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.formula.expressions import Expression
from fitline.formula.rewriting import power, spelled
from fitline.wording import quoted

LARGE_SHARE = 0.02  # the partial R² of a curve that matters
CUBE_FROM = 30  # residual degrees of freedom
FITTED = -1  # stands for the fitted values among the places of the predictors


class Respecification(NamedTuple):
    fit: AuxiliaryFit
    terms: list[str]  # the predictors that it concerns
    words: str  # what it adds
    added: list[str]
    removed: list[str]

    @property
    def is_curve(self) -> bool:
        return len(self.terms) == 1 and self.added != ["1"]

    @property
    def missed(self) -> str:
        return f"a curve in `{self.terms[0]}`" if self.is_curve else self.words


def highest_power(fit: AuxiliaryFit) -> int:
    return 3 if fit.df >= CUBE_FROM else 2


def respecifications(fit: AuxiliaryFit, place: int) -> Iterator[Respecification]:
    """The changes worth trying for the numeric predictor at this place, or for FITTED."""
    if place == FITTED:
        return _interaction(fit)
    variable, values = fit.context.numeric[place], fit.rows.values[place]
    makers = [_powers, _logarithm, _splines] if fit.context.has_constant else [_powers, _intercept]
    return chain(*(make(fit, variable, values) for make in makers))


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


def _logarithm(
    fit: AuxiliaryFit, variable: Expression, values: np.ndarray
) -> Iterator[Respecification]:
    """The log in place of a column that stands alone in the formula."""
    context, name, own = fit.context, variable.text, spelled(variable)
    alone = _replaceable(fit, variable) == [own] and name in context.estimate.names
    if not (
        alone and context.plain and variable.operator == "column" and context.formula.intercept
    ):
        return
    if values.min() > 0 and (fit.whole or context.least(variable) > 0):
        logs = fit.scaled(np.log(values))[None]
        swapped = fit.dropping(context.estimate.names.index(name)).adding(logs)
        yield Respecification(swapped, [name], f"the log of `{name}`", [f"log({own})"], [own])


def _splines(
    fit: AuxiliaryFit, variable: Expression, values: np.ndarray
) -> Iterator[Respecification]:
    """The span of ns(x, df), as truncated cubes: ns itself takes too long to import."""
    x, name = fit.scaled(values), variable.text
    distinct, removed = len(np.unique(x[: fit.size])), _replaceable(fit, variable)
    for df in (4, 8):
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


def _interaction(fit: AuxiliaryFit) -> Iterator[Respecification]:
    """The product of two predictors that best matches the residuals."""
    context, rows = fit.context, fit.rows
    variables = [*context.numeric, *context.factors]
    parts = [*rows.values[:, None], *(codes == np.unique(codes)[:, None] for codes in rows.levels)]
    if len(parts) < 2:
        return
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    features = fit.scaled(np.vstack(parts).astype(float))
    own, root = features[:, : fit.size], fit.root[: fit.size]
    sizes = (own * root) ** 2 @ (own**2).T
    match = (own * (root * fit.e) @ own.T) ** 2 / np.maximum(sizes, 1e-300)
    match[owners[:, None] >= owners] = -1
    first, second = owners[list(np.unravel_index(match.argmax(), match.shape))]
    products = features[owners == first, None] * features[owners == second]
    richer = fit.adding(products.reshape(-1, len(rows)))
    if richer.rss < (1 - LARGE_SHARE / 2) * fit.rss:
        pair = variables[first], variables[second]
        names = [variable.text for variable in pair]
        term = ":".join(power(variable, 1) for variable in pair)
        yield Respecification(richer, names, f"an interaction of {quoted(names)}", [term], [])
