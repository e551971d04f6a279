"""Seeded simulations that show when least squares can be trusted.

Each takes an unweighted `ols` fit, keeps its predictors, and treats its coefficients and sigma as
the truth. Without a fit it uses a design of its own. `term` names the predictor to follow, by
default the first. `reps` defaults to 10,000, or fewer for a large design.

>>> from fitline import simulate
>>> simulate.omitted_variable(reps=100).table()["bias_theory"].round(6).to_list()
[0.0, 0.6]
"""

from dataclasses import dataclass

import polars as pl

from fitline.api import ols
from fitline.exceptions import FitlineError
from fitline.lessons.lesson import Lesson
from fitline.lessons.simulations import built_in, noise
from fitline.lessons.simulations import collinearity as _collinearity
from fitline.lessons.simulations import coverage as _coverage
from fitline.lessons.simulations import gauss_markov as _gauss_markov
from fitline.lessons.simulations import omitted_variable as _omitted_variable
from fitline.lessons.simulations.process import DataGeneratingProcess, MonteCarlo
from fitline.results.fit import Fit

__all__ = [
    "Simulation",
    "collinearity",
    "coverage",
    "gauss_markov",
    "noise_columns",
    "omitted_variable",
]


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Lesson):
    """Print it, or take `table()`, `plot()`, `to_markdown()` or `to_html()`."""

    _table: pl.DataFrame

    def table(self) -> pl.DataFrame:
        """The results. `_theory` marks a closed form, and `_mc_error` a Monte Carlo error."""
        return self._table.clone()


def gauss_markov(
    fit: Fit | None = None, *, term: str | None = None, reps: int | None = None, seed: int = 0
) -> Simulation:
    """Least squares against other linear unbiased estimators, under equal and unequal variance."""
    process = DataGeneratingProcess.of(_fitted(fit, built_in.even_line(20)).estimate)
    found = _gauss_markov.simulate(
        process, process.position(term), MonteCarlo.of(reps, seed, process.z.size)
    )
    title = "Gauss-Markov: least squares against its rivals"
    return Simulation(title, _gauss_markov.describe(process, found), (), found.table)


def coverage(
    fit: Fit | None = None,
    *,
    term: str | None = None,
    level: float = 0.95,
    rho: float = 0.7,
    reps: int | None = None,
    seed: int = 0,
) -> Simulation:
    """How often classical, HC3 and Newey-West intervals hold the true slope.

    HC3 is shown as the textbook has it, and with the adjustment that a fit makes by default.
    `rho` is the correlation of successive errors under autocorrelation, with row order as time.
    """
    process = DataGeneratingProcess.of(_fitted(fit, built_in.even_line(100)).estimate)
    monte_carlo = MonteCarlo.of(
        reps, seed, 4 * process.z.size
    )  # each sample serves four kinds of error
    found = _coverage.simulate(process, process.position(term), level, rho, monte_carlo)
    title = "Coverage: how often an interval holds the truth"
    return Simulation(title, _coverage.describe(process, found), (), found.table)


def omitted_variable(
    fit: Fit | None = None,
    *,
    term: str | None = None,
    omit: str | None = None,
    reps: int | None = None,
    seed: int = 0,
) -> Simulation:
    """The bias in one slope when `omit` is left out: by default, the predictor that biases most."""
    process = DataGeneratingProcess.of(_fitted(fit, built_in.wages()).estimate)
    process.require_slopes(2, "Omitting a variable")
    omitted = None if omit is None else process.position(omit)
    followed = process.position(term)
    if term is None and followed == omitted:
        followed += 1
    found = _omitted_variable.simulate(
        process, followed, omitted, MonteCarlo.of(reps, seed, process.z.size)
    )
    title = "An omitted variable: the bias that residuals cannot show"
    return Simulation(title, _omitted_variable.describe(process, found), (), found.table)


def collinearity(
    fit: Fit | None = None,
    *,
    term: str | None = None,
    alpha: float | None = None,
    reps: int | None = None,
    seed: int = 0,
) -> Simulation:
    """Weights that jump between samples while predictions hold, and ridge steadying them.

    `term` defaults to the predictor whose variance is most inflated. `alpha` is ridge's penalty on
    standardised columns, by default kσ²/|β|² for their k true slopes β, and at most n.
    """
    process = DataGeneratingProcess.of(_fitted(fit, built_in.twins()).estimate)
    process.require_slopes(2, "Collinearity")
    followed = None if term is None else process.position(term)
    found = _collinearity.simulate(
        process, followed, alpha, MonteCarlo.of(reps, seed, process.z.size)
    )
    title = "Collinearity: unsteady weights, steady predictions"
    return Simulation(title, _collinearity.describe(process, found), (), found.table)


def noise_columns(
    fit: Fit | None = None, *, columns: int | None = None, reps: int | None = None, seed: int = 0
) -> Simulation:
    """R² and adjusted R² as columns of noise join the model: by default 10, and at most 50."""
    fit = _fitted(fit, built_in.even_line(20))
    process = DataGeneratingProcess.of(fit.estimate)
    columns = noise.columns_to_add(process, columns)
    monte_carlo = MonteCarlo.of(reps, seed, process.z.size + process.rows * columns)
    found = noise.simulate(process, fit.stats.r2, fit.stats.adj_r2, columns, monte_carlo)
    title = "Noise columns: R² only rises"
    return Simulation(title, noise.describe(process, found), (), found.table)


def _fitted(fit: object, otherwise: built_in.Setting) -> Fit:
    if fit is None:
        return ols(*otherwise)
    if not isinstance(fit, Fit):
        raise FitlineError(
            "A simulation takes one least-squares fit, as from fitline.ols(formula, data), not a "
            f"{type(fit).__name__}."
        )
    return fit
