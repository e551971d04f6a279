"""How well a model fits."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from fitline.display import NamedNumbers
from fitline.engine import Reducer
from fitline.estimators.contract import IDENTITY, LOGIT, Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.moments import cross_products
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.formula.expressions import Expression
from fitline.formula.logarithms import holds_logarithm
from fitline.frozen import FrozenDict
from fitline.inference.covariances.covariance import Covariance
from fitline.inference.tests.wald import JointTest, test_of_effects
from fitline.numerics.matrix import OptionalArray, times
from fitline.numerics.tails import f_p
from fitline.numerics.triangular import EPSILON, lengths
from fitline.wording import did_you_mean

NAN = float("nan")


@dataclass(frozen=True, repr=False)
class Stats(NamedNumbers):
    """NaN marks what is undefined. An estimator's own figures, like `rho`, are attributes too."""

    n: int
    n_dropped: int
    df_resid: float = NAN
    r2: float = NAN
    adj_r2: float = NAN
    sigma: float = NAN
    mae: float = NAN
    mse: float = NAN
    rmse: float = NAN
    mape: float = NAN  # per cent
    f: float = NAN  # classical, for all the slopes
    f_p: float = NAN
    df_model: float = NAN
    robust_f: float = NAN  # the same test under the fit's own errors
    robust_f_p: float = NAN
    robust_f_df: float = NAN  # of its denominator
    loglik: float = NAN
    aic: float = NAN
    bic: float = NAN
    figures: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "figures", FrozenDict(self.figures))

    def __getattr__(self, name: str) -> float:
        figures = self.__dict__.get("figures", {})
        if name not in figures:
            hint = did_you_mean(name, [*self.__dict__, *figures])
            raise AttributeError(f"This fit has no statistic `{name}`.{hint}")
        return figures[name]

    def to_dict(self) -> dict[str, float]:
        common = {name: value for name, value in vars(self).items() if name != "figures"}
        return {**common, **self.figures}


class ErrorSums(NamedTuple):
    """A reducer's state: weighted sums of the errors, which come in multiples of some unit."""

    weight: float
    absolute: float
    squared: float
    relative: float

    @staticmethod
    def of(errors: np.ndarray, response: np.ndarray, weights: OptionalArray) -> "ErrorSums":
        size = np.abs(errors)
        weighted, weight = times(size, weights), len(size) if weights is None else weights.sum()
        relative = np.abs(response, dtype=float)
        np.divide(weighted, relative, out=relative)
        return ErrorSums(np.float64(weight), weighted.sum(), weighted @ size, relative.sum())

    def means(self, unit: float = 1.0) -> dict[str, float]:
        """MAE, MSE, RMSE and MAPE. MAPE is undefined if any response is zero."""
        mae = float(unit * self.absolute / self.weight)
        rmse = float(unit * np.sqrt(self.squared / self.weight))
        mape = float(100 * unit * self.relative / self.weight)
        return {"mae": mae, "mse": rmse * rmse, "rmse": rmse, "mape": mape if mape < inf else NAN}


def total_log_loss(response: np.ndarray, chances: np.ndarray, weights: OptionalArray) -> float:
    """-Σ w (y log p + (1 - y) log(1 - p)). As in scikit-learn, p stays 2⁻⁵² from 0 and 1."""
    chances = np.clip(chances, EPSILON, 1 - EPSILON)
    losses = response * np.log(chances) + (1 - response) * np.log1p(-chances)
    return -float(times(weights, losses).sum())


def without_mape_of_logs(measures: dict[str, float], response: Expression) -> dict[str, float]:
    """A percentage of a logarithm would change with the units, so that MAPE is undefined."""
    return measures | {"mape": NAN} if holds_logarithm(response) else measures


def _row_sums(estimate: Estimate) -> Reducer:
    weight_type = estimate.sample.weight_type  # None for the weights that GLS finds itself
    estimator = estimate.estimator

    def step(block: Residuals) -> tuple[ErrorSums, float, float]:
        weights = block.rows.weights if weight_type else None
        misses = ErrorSums.of(block.raw / block.unit, block.rows.response, weights)
        response, is_chance = block.rows.response, estimator.link is LOGIT
        log_loss = total_log_loss(response, block.fitted, weights) if is_chance else 0.0
        return misses, estimator.block_likelihood(block), log_loss

    return Reducer(step)


def fold_beside_row_sums(estimate: Estimate, reducer: Reducer) -> Any:
    """The reducer's state, from a pass that also spares `row_statistics` its own."""
    if _row_sums in estimate.kept_states:
        return estimate.fold(reducer)
    state, estimate.kept_states[_row_sums] = estimate.fold(reducer, _row_sums(estimate))
    return state


def row_statistics(estimate: Estimate) -> dict[str, float]:
    """The statistics that take a pass over the rows."""
    if _row_sums not in estimate.kept_states:
        estimate.kept_states[_row_sums] = estimate.fold(_row_sums(estimate))
    estimator, (misses, total, log_loss) = estimate.estimator, estimate.kept_states[_row_sums]
    found = misses.means(estimate.sigma if estimate.sigma > 0 else 1.0)
    if estimator.link is LOGIT:
        found["log_loss"] = float(log_loss / misses.weight)
    if likelihood := estimator.likelihood(estimate, total):
        deviance, k = -2 * likelihood.log, likelihood.parameters
        bic = deviance + k * log(estimate.sample.n)
        found |= {"loglik": likelihood.log, "aic": deviance + 2 * k, "bic": bic}
    return found


def statistics(estimate: Estimate, covariance: Covariance, from_rows: dict[str, float]) -> Stats:
    solution, sample, df = estimate.solution, estimate.sample, estimate.df_resid
    slopes = np.eye(len(solution.coef))
    if solution.constant is not None:
        slopes = np.linalg.qr(solution.constant[:, None], mode="complete")[0][:, 1:]
    explained, df_model = float(lengths(solution.effects @ slopes)), slopes.shape[1]
    f = (explained / estimate.sigma) ** 2 / df_model if df_model and estimate.sigma > 0 else NAN
    robust = JointTest(f, df, float(f_p(f, df_model, df)))
    if covariance.kind != "classical" or estimate.estimator.known_sigma:
        robust = test_of_effects(estimate, covariance, slopes)

    def r_squared(total: float, free: int) -> tuple[float, float]:
        if not total:
            return NAN, NAN
        left = (solution.residual_length / total) ** 2
        # 1 - RSS/TSS loses the digits of a small R², so use ESS/TSS where the sums add up.
        adds_up = total == solution.total_length and estimate.supports(Feature.ANOVA)
        r2 = (explained / total) ** 2 if adds_up and left > 0.5 else 1 - left
        return r2, 1 - left * free / df if df > 0 else NAN

    figures = {figure.key: figure.value for figure in estimate.estimator.figures(estimate)}
    if "log_loss" in (from_rows := dict(from_rows)):
        figures |= {"log_loss": from_rows.pop("log_loss"), "brier": from_rows["mse"]}
    r2, adj_r2 = r_squared(solution.total_length, df + df_model)
    if estimate.absorbed:
        figures |= {"within_r2": r2, "adj_within_r2": adj_r2}
        r2, adj_r2 = r_squared(estimate.absorbed.total_length, sample.n - 1)
    stats = Stats(
        n=sample.n,
        n_dropped=sample.n_dropped,
        df_resid=df,
        r2=r2,
        adj_r2=adj_r2,
        sigma=estimate.sigma / estimate.sample.typical_weight**0.5,
        f=f,
        f_p=float(f_p(f, df_model, df)),
        df_model=df_model,
        robust_f=robust.statistic,
        robust_f_p=robust.p,
        robust_f_df=robust.df_resid,
        figures=figures,
        **without_mape_of_logs(from_rows, estimate.design.formula.response),
    )
    if estimate.supports(Feature.R_SQUARED):
        return stats
    own = {key: value for key, value in figures.items() if "within_r2" not in key}
    return replace(stats, r2=NAN, adj_r2=NAN, sigma=NAN, f=NAN, f_p=NAN, figures=own)


def standardising_factors(estimate: Estimate) -> np.ndarray:
    """sd(x)/sd(y) for each coefficient, which puts it in standard deviations."""
    solution, link = estimate.solution, estimate.estimator.link
    if link is not IDENTITY:
        raise FitlineError(
            f"These coefficients are on the {link.name} scale, where the response has no standard "
            "deviation. To compare predictors, write them as scale(x) in the formula."
        )
    spreads = column_spreads(estimate)
    return spreads[solution.columns] / (spreads[-1] or NAN)


def factor_holds_spreads(estimate: Estimate) -> bool:
    return estimate.design.intercept and estimate.supports(Feature.PLAIN)


def column_spreads(estimate: Estimate) -> np.ndarray:
    """The length of each column about its mean. It takes a pass, unless the factor holds them."""
    if factor_holds_spreads(estimate):
        return np.append(lengths(estimate.solution.r[1:, :-1]), estimate.solution.total_length)
    return cross_products(replace(estimate.stream, steps=(), exact=False)).spreads()
