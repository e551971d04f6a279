"""Tests of a fit with instruments. Each is a least-squares regression among the same columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitline.estimators.estimate import Estimate
from fitline.estimators.instruments import Roles, TwoStage, solution_of
from fitline.estimators.least_squares import LeastSquares
from fitline.exceptions import FitlineError
from fitline.frames import stacked
from fitline.inference.coefficients import NUMBERS, t_columns
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.covariances.covariance import Covariance
from fitline.inference.tests.wald import test_of_effects
from fitline.numerics.factor import Factor
from fitline.numerics.tails import chi2_p, f_critical
from fitline.numerics.triangular import lengths
from fitline.options import Options


@dataclass(frozen=True)
class InstrumentTest:
    test: str
    statistic: float
    df: int
    df_resid: float | None  # None for a chi-square
    p: float


class Stages:
    """The independent columns of a fit with instruments, by role."""

    def __init__(self, estimate: Estimate) -> None:
        if not isinstance(estimate.estimator, TwoStage):
            raise FitlineError("This applies to a fit with instruments, such as y ~ x | price ~ z.")
        self.estimate, self.factor = estimate, estimate.estimator.joint_factor
        roles = Roles.of(estimate.design)
        independent = self.factor.diagonal() > 0
        self.exogenous = [j for j in roles.exogenous if independent[j]]
        self.instruments = [j for j in roles.instruments if independent[j]]
        self.endogenous = list(roles.endogenous)
        self.unit = np.eye(len(self.factor))

    def regression(
        self, target: np.ndarray, columns: list[int], predictors: np.ndarray | None = None
    ) -> Estimate:
        """Regresses A @ target on these columns, or on combinations of A that stand in for them.

        Each row of `predictors` is one such combination.
        """
        fitted, source = self.estimate.solution, self.estimate.source
        given = np.vstack([self.unit[columns] if predictors is None else predictors, target])
        among_given = Factor.exact(self.factor @ given.T).regress()
        among_columns = replace(
            among_given,
            columns=np.array(columns)[among_given.columns],
            basis=among_given.basis @ given,
            residual_combination=among_given.residual_combination @ given,
        )
        found = solution_of(among_columns, self.factor, fitted.shift, fitted.precision)
        if source is not None:
            combinations = np.vstack([found.basis, found.residual_combination])
            source = replace(source, combinations=combinations)
        return replace(self.estimate, estimator=LeastSquares(), solution=found, source=source)

    def on_instruments(self, target: np.ndarray) -> Estimate:
        return self.regression(target, self.exogenous + self.instruments)


def _covariance(regression: Estimate, options: Options) -> Covariance:
    """The fit's kind of error. The 1994 lag rule needs columns with units, so it gives way."""
    if options.lags == "nw94":
        options = replace(
            options,
            se="HAC",
            lags=None,
            prewhiten=bool(options.prewhiten),
            adjust=bool(options.adjust),
        )
    return standard_errors(regression, options).chosen


def _last(regression: Estimate, count: int) -> np.ndarray:
    """The directions of Z that a regression's last columns add."""
    return np.eye(len(regression.solution.coef))[:, -count:]


def _test(
    name: str, regression: Estimate, directions: np.ndarray, options: Options
) -> InstrumentTest:
    """The F test that these directions add nothing, under the fit's kind of error."""
    f, df, p = test_of_effects(regression, _covariance(regression, options), directions)
    return InstrumentTest(name, f, directions.shape[1], df, p)


def conditional_f(
    stages: Stages, column: int, others: list[int], options: Options
) -> InstrumentTest:
    """Whether the instruments move an endogenous column apart from these others.

    This is Sanderson and Windmeijer's (2016) conditional F. The column's two-stage residual on the
    others is regressed on the instruments, and each of the others uses up one direction of the
    test. With no others it is the first-stage F.
    """
    moved, count = stages.factor[stages.instruments], len(stages.instruments)
    second_stage = Factor.exact(moved).regress(column, on=others)
    regression = stages.on_instruments(second_stage.residual_combination)
    # The factor's rows for the instruments are the last directions of this regression's Z.
    unused = np.linalg.qr(second_stage.q, mode="complete")[0][:, len(others) :]
    directions = _last(regression, count) @ unused
    kind = "conditional" if others else "first-stage"
    test = _test(
        f"{kind} F for {stages.estimate.design.names[column]}", regression, directions, options
    )
    determined = regression.exact and regression.df_resid > 0
    return replace(test, statistic=np.inf, p=0.0) if determined else test


def instrument_strengths(estimate: Estimate, options: Options) -> dict[str, InstrumentTest]:
    """Each endogenous column's F, conditional on the others if there are any."""
    stages = Stages(estimate)
    return {
        estimate.design.names[j]: conditional_f(
            stages, j, [other for other in stages.endogenous if other != j], options
        )
        for j in stages.endogenous
    }


def instrument_tests(estimate: Estimate, options: Options) -> list[InstrumentTest]:
    """Each first stage's F and Wu-Hausman, then Sargan and the conditional Fs where they apply."""
    stages = Stages(estimate)
    tests = [conditional_f(stages, j, [], options) for j in stages.endogenous]

    # Wu-Hausman: do the first stages' residuals add to the equation?
    free = [j for j in stages.endogenous if stages.factor[j, j] > 0]
    if free:
        columns = stages.exogenous + stages.endogenous
        residuals = [
            stages.on_instruments(stages.unit[j]).solution.residual_combination for j in free
        ]
        predictors = np.vstack([stages.unit[columns], *residuals])
        augmented = stages.regression(stages.unit[-1], columns + free, predictors)
        tests.append(_test("Wu-Hausman", augmented, _last(augmented, len(free)), options))

    # Sargan: n R² of the residuals on the instruments.
    if (spare := len(stages.instruments) - len(stages.endogenous)) and not estimate.exact:
        first_stage = stages.factor[stages.exogenous + stages.instruments]
        explained = lengths(first_stage @ estimate.solution.residual_combination)
        statistic = float(estimate.sample.n * (explained / estimate.solution.residual_length) ** 2)
        tests.append(
            InstrumentTest("Sargan", statistic, spare, None, float(chi2_p(statistic, spare)))
        )
    if len(stages.endogenous) > 1:
        tests += instrument_strengths(estimate, options).values()
    return tests


def first_stages(estimate: Estimate, options: Options) -> pl.DataFrame:
    stages, frames = Stages(estimate), []
    for j in stages.endogenous:
        first = stages.on_instruments(stages.unit[j])
        uncertainty = _covariance(first, options).uncertainty(first)
        numbers = t_columns(first.solution.coef, uncertainty, 0.95)
        labels = {"endogenous": [estimate.design.names[j]] * len(first.names), "term": first.names}
        frames.append(pl.DataFrame(labels | dict(zip(NUMBERS, numbers, strict=True))))
    return stacked(frames)


def anderson_rubin(estimate: Estimate, options: Options, level: float) -> list[tuple[float, float]]:
    """The values β for which the instruments do not explain y - βx. Valid however weak they are.

    The test's effects are linear in β and their covariance is quadratic, so three regressions give
    it for every β. Writing β = b + s tan θ brings the whole line, and infinity, onto one grid.
    """
    stages, solution = Stages(estimate), estimate.solution
    if len(stages.endogenous) != 1 or not estimate.sigma > 0:
        raise FitlineError(
            "An Anderson-Rubin interval needs exactly one endogenous column, and residuals."
        )
    (x,), count = stages.endogenous, len(stages.instruments)
    centre = solution.coef[-1]
    step = solution.residual_length / lengths(stages.factor[len(stages.exogenous) :, x])
    regressions = [
        stages.on_instruments(stages.unit[-1] - beta * stages.unit[x])
        for beta in (centre - step, centre, centre + step)
    ]
    covariances = [_covariance(regression, options) for regression in regressions]
    directions = _last(regressions[1], count)
    if np.isnan(test_of_effects(regressions[2], covariances[2], directions).p):
        raise FitlineError(
            "The Anderson-Rubin test is undefined under these errors: there are too few clusters "
            "or periods for so many instruments, or an instrument rests on a single one."
        )
    effects = [each.solution.effects[-count:] / estimate.sigma for each in regressions]
    scales = np.array([each.sigma / estimate.sigma for each in regressions])[:, None, None]
    # A default's parts depend on the design alone. A named kind's are a repair at one β.
    candidates = [each.parts if each.is_adjusted else (each,) for each in covariances]
    tests = [
        _acceptance(
            parts[1],
            directions,
            effects,
            np.array([part.meat[-count:, -count:] for part in parts]) * scales**2,
            level,
        )
        for parts in zip(*candidates, strict=True)
        if not parts[1].unseen(directions).any()
    ]

    def accepted(angles: np.ndarray) -> np.ndarray:
        return np.logical_or.reduce([test(angles) for test in tests])

    angles = np.arctan(np.sinh(np.linspace(-12, 12, 2001) ** 3 / 48))  # dense near the estimate
    inside = accepted(angles)
    (changes,) = np.nonzero(inside[1:] != inside[:-1])
    low, high = angles[changes], angles[changes + 1]
    for _ in range(50 if len(changes) else 0):
        middle = (low + high) / 2
        same = accepted(middle) == inside[changes]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    edges = (centre + step * np.tan(low)).tolist()
    if inside[0]:
        edges.insert(0, -np.inf)
    if inside[-1]:
        edges.append(np.inf)
    return list(zip(edges[::2], edges[1::2], strict=True))


def _acceptance(
    part: Covariance,
    directions: np.ndarray,
    effects: list[np.ndarray],
    meats: np.ndarray,
    level: float,
) -> Callable[[np.ndarray], np.ndarray]:
    """Whether `joint_test` accepts each angle, from the effects and meats at b - s, b, b + s."""
    q = directions.shape[1]
    mean, df = part.reference(directions)
    sizes, axes = np.linalg.eigh(mean)
    stretch = axes * np.sqrt(sizes) @ axes.T
    left = df if part.moments is None else max(df - q + 1, 1)
    hotelling = 1 if part.moments is None else max(df, q) / left
    critical = q * hotelling * f_critical(level, q, left)

    def accepted(angles: np.ndarray) -> np.ndarray:
        c, s = np.cos(angles)[:, None, None], np.sin(angles)[:, None, None]
        d = (c * effects[1] + s * (effects[2] - effects[1])) @ stretch
        variances, axes = np.linalg.eigh(
            c * c * meats[1]
            + c * s * (meats[2] - meats[0]) / 2
            + s * s * ((meats[0] + meats[2]) / 2 - meats[1])
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = ((d @ axes)[:, 0] ** 2 / variances).sum(axis=1)
        return (variances[:, 0] > 0) & (statistics <= critical)

    return accepted
