"""Tests of a fit with instruments. Each is a least-squares regression among the same columns."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitline.errors import FitlineError
from fitline.estimators.estimate import Estimate
from fitline.estimators.instruments import Roles, solution_of
from fitline.inference.choice import standard_errors
from fitline.inference.coefficients import NUMBERS, t_columns
from fitline.inference.covariance import Covariance
from fitline.inference.wald import f_of_effects
from fitline.numerics.tails import chi2_p, f_critical, f_p, t_critical
from fitline.numerics.triangular import lengths
from fitline.request import Options


@dataclass(frozen=True)
class InstrumentTest:
    test: str
    statistic: float
    df: int
    df_resid: int | None  # None for a chi-square
    p: float


class _Stages:
    """The independent columns of a fit with instruments, by role."""

    def __init__(self, estimate: Estimate) -> None:
        if estimate.joint_factor is None:
            raise FitlineError("This applies to a fit with instruments, such as y ~ x | price ~ z.")
        self.estimate, self.factor, roles = (
            estimate,
            estimate.joint_factor,
            Roles.of(estimate.design),
        )
        independent = self.factor.diagonal() > 0
        self.exogenous = [j for j in roles.exogenous if independent[j]]
        self.instruments = [j for j in roles.instruments if independent[j]]
        self.endogenous = list(roles.endogenous)
        self.unit = np.eye(len(self.factor))

    def regression(
        self, target: np.ndarray, columns: list[int], predictors: np.ndarray | None = None
    ) -> Estimate:
        """A @ target on these columns, or on the combinations of A that stand in for them."""
        solution = self.estimate.solution
        predictors = self.unit[:, columns] if predictors is None else predictors
        directions, triangle = np.linalg.qr(self.factor @ predictors)
        basis = (predictors @ np.linalg.inv(triangle)).T
        effects = directions.T @ (self.factor @ target)
        misfit = target - effects @ basis
        found = solution_of(
            self.factor,
            solution.shift,
            np.array(columns),
            basis,
            effects[:, None],
            misfit,
            solution.precision,
        )
        source = self.estimate.source and replace(
            self.estimate.source, recipes=np.vstack([basis, misfit])
        )
        return replace(self.estimate, solution=found, source=source)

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


def _test_last(name: str, regression: Estimate, count: int, options: Options) -> InstrumentTest:
    """The F test that a regression's last columns add nothing, under the fit's kind of error."""
    covariance = _covariance(regression, options)
    f = f_of_effects(regression, covariance, np.eye(len(regression.solution.coef))[:, -count:])
    return InstrumentTest(name, f, count, covariance.df, float(f_p(f, count, covariance.df)))


def instrument_tests(estimate: Estimate, options: Options) -> list[InstrumentTest]:
    """Weak instruments for each endogenous column, Wu-Hausman, and Sargan if over-identified."""
    stages, names = _Stages(estimate), estimate.design.names
    firsts = {j: stages.on_instruments(stages.unit[j]) for j in stages.endogenous}
    tests = [
        _test_last(f"first-stage F for {names[j]}", first, len(stages.instruments), options)
        for j, first in firsts.items()
    ]

    # Wu-Hausman: do the first stages' residuals add to the equation?
    free = [j for j in stages.endogenous if stages.factor[j, j] > 0]
    if free:
        columns = stages.exogenous + stages.endogenous
        predictors = np.column_stack(
            [stages.unit[:, columns], *(firsts[j].solution.misfit for j in free)]
        )
        tests.append(
            _test_last(
                "Wu-Hausman",
                stages.regression(stages.unit[-1], columns + free, predictors),
                len(free),
                options,
            )
        )

    # Sargan: n R² of the residuals on the instruments.
    if (spare := len(stages.instruments) - len(stages.endogenous)) and not estimate.exact:
        explained = stages.factor[stages.exogenous + stages.instruments] @ estimate.solution.misfit
        statistic = float(
            estimate.sample.n * (lengths(explained) / estimate.solution.residual_length) ** 2
        )
        tests.append(
            InstrumentTest("Sargan", statistic, spare, None, float(chi2_p(statistic, spare)))
        )
    return tests


def first_stage_strengths(estimate: Estimate) -> dict[str, float]:
    """The classical F of the instruments in each first stage, which needs no pass over the rows."""
    stages, found = _Stages(estimate), {}
    for j in stages.endogenous:
        first = stages.on_instruments(stages.unit[j])
        added = first.solution.effects[len(stages.exogenous) :]
        f = ((added / first.sigma) ** 2).mean() if first.sigma > 0 else np.inf
        found[f"first_stage_f[{estimate.design.names[j]}]"] = float(f)
    return found


def first_stages(estimate: Estimate, options: Options) -> pl.DataFrame:
    stages, frames = _Stages(estimate), []
    for j in stages.endogenous:
        first = stages.on_instruments(stages.unit[j])
        covariance = _covariance(first, options)
        errors, df = covariance.std_errors(first), covariance.df
        numbers = t_columns(first.solution.coef, errors, df, t_critical(0.95, df))
        labels = {"endogenous": estimate.design.names[j], "term": first.names}
        frames.append(pl.DataFrame(labels | dict(zip(NUMBERS, numbers, strict=True))))
    return pl.concat(frames)


def anderson_rubin(estimate: Estimate, options: Options, level: float) -> list[tuple[float, float]]:
    """The values β for which the instruments do not explain y - βx. Valid however weak they are.

    The test's effects are linear in β and their covariance is quadratic, so three regressions give
    it for every β. Writing β = b + s tan θ brings the whole line, and infinity, onto one grid.
    """
    stages, solution = _Stages(estimate), estimate.solution
    if len(stages.endogenous) != 1 or not estimate.sigma > 0:
        raise FitlineError(
            "An Anderson-Rubin interval needs exactly one endogenous column, and residuals."
        )
    (x,), count = stages.endogenous, len(stages.instruments)
    centre, step = (
        solution.coef[-1],
        solution.residual_length / lengths(stages.factor[len(stages.exogenous) :, x]),
    )
    effects, meats = [], []
    for beta in (centre - step, centre, centre + step):
        regression = stages.on_instruments(stages.unit[-1] - beta * stages.unit[x])
        covariance = _covariance(regression, options)
        effects.append(regression.solution.effects[-count:] / estimate.sigma)
        meats.append(covariance.meat[-count:, -count:] * (regression.sigma / estimate.sigma) ** 2)
    critical = f_critical(level, count, covariance.df)

    def accepted(angles: np.ndarray) -> np.ndarray:
        c, s = np.cos(angles)[:, None, None], np.sin(angles)[:, None, None]
        d = c * effects[1] + s * (effects[2] - effects[1])
        meat = (
            c * c * meats[1]
            + c * s * (meats[2] - meats[0]) / 2
            + s * s * ((meats[0] + meats[2]) / 2 - meats[1])
        )
        return (
            d @ np.linalg.pinv(meat, hermitian=True) @ d.transpose(0, 2, 1)
        ).ravel() <= count * critical

    angles = np.arctan(np.sinh(np.linspace(-12, 12, 2001) ** 3 / 48))  # dense near the estimate
    inside = accepted(angles)
    (changes,) = np.nonzero(inside[1:] != inside[:-1])
    low, high = angles[changes], angles[changes + 1]
    for _ in range(50 if len(changes) else 0):
        middle = (low + high) / 2
        same = accepted(middle) == inside[changes]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    edges = (
        [-np.inf] * int(inside[0])
        + (centre + step * np.tan(low)).tolist()
        + [np.inf] * int(inside[-1])
    )
    return list(zip(edges[::2], edges[1::2], strict=True))
