"""Analysis of variance: each term's sum of squares is the response's part along some directions."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fitline.design.coding import CodedTerm
from fitline.design.design import INTERCEPT
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.frames import nan_as_null
from fitline.inference.covariances.covariance import Covariance
from fitline.inference.tests.sum_coding import sum_coded
from fitline.inference.tests.wald import joint_test
from fitline.numerics.tails import f_p
from fitline.numerics.triangular import lengths, orthonormal

ROBUST = ("robust_f", "robust_p", "robust_df")


def anova(estimate: Estimate, covariance: Covariance, kind: int) -> pl.DataFrame:
    """A term is added after those before it (type 1), those that do not contain it (2), or all (3).

    `f` and `p` are classical. With other errors, `robust_f` and `robust_p` test the same thing,
    and `robust_df` is that test's denominator degrees of freedom.
    """
    if kind not in (1, 2, 3):
        raise FitlineError(f"The type of ANOVA must be 1, 2 or 3, not {kind!r}.")
    estimate.require(Feature.ANOVA)
    if kind == 3 and len(estimate.solution.dependencies):
        raise FitlineError(
            "Type 3 sums of squares need every coefficient, and some were left out. Use type 2."
        )
    sigma = estimate.sigma if estimate.sigma > 0 else np.nan
    rows: list[tuple[object, ...]] = []
    for name, directions, parts in _last(estimate) if kind == 3 else _tested(estimate, kind):
        df, robust = len(parts), joint_test(covariance, directions, parts / sigma)
        f = ((parts / sigma) ** 2).mean() if df else np.nan
        robust_df = np.nan if np.isnan(robust.p) else robust.df_resid
        classical = parts @ parts, f, f_p(f, df, estimate.df_resid)
        rows.append((name, df, *classical, robust.statistic, robust.p, robust_df))
    rows.append(
        ("Residuals", estimate.df_resid, estimate.solution.residual_length**2, *[np.nan] * 5)
    )
    numbers = dict.fromkeys(["sum_sq", "f", "p", *ROBUST], pl.Float64)
    table = pl.DataFrame(rows, {"term": pl.String, "df": pl.Int64, **numbers}, orient="row")
    table.insert_column(3, (table["sum_sq"] / table["df"]).alias("mean_sq"))
    shown = table.get_columns()[: -len(ROBUST) if covariance.kind == "classical" else None]
    return pl.DataFrame([nan_as_null(column) for column in shown])


def _tested(estimate: Estimate, kind: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each term's name, its orthonormal directions in Z, and the response's parts along them."""
    solution, terms = estimate.solution, estimate.design.terms
    for term in terms:
        own = np.flatnonzero(np.isin(solution.columns, term.span))
        above = [other for other in terms if set(term.term) < set(other.term)]
        if kind == 1:
            directions = np.eye(len(solution.coef))[:, own]
        elif len(solution.dependencies):
            directions = _added_by(estimate, term, above)
        else:
            # A coefficient's row of the bread's factor is orthogonal to every other column.
            ignored = np.flatnonzero(
                np.isin(solution.columns, [j for other in above for j in other.span])
            )
            directions = orthonormal(solution.bread_factor[[*ignored, *own]].T)[:, len(ignored) :]
        yield term.name, directions, solution.effects @ directions


def _last(estimate: Estimate) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Type 3 adds each term last, with every factor taken as if it were sum-coded."""
    solution = estimate.solution
    for name, weights in sum_coded(estimate.design).items():
        bread_factor = weights @ solution.bread_factor
        if (
            name == INTERCEPT and estimate.design.intercept
        ):  # the effects are those of the response less its shift
            size = lengths(bread_factor[0])
            yield name, bread_factor.T / size, weights @ solution.coef / size
        else:
            directions = orthonormal(bread_factor.T)
            yield name, directions, solution.effects @ directions


def _added_by(estimate: Estimate, term: CodedTerm, ignored: list[CodedTerm]) -> np.ndarray:
    """The directions that a term adds to the others, when columns depend on one another."""
    sizes = lengths(estimate.solution.r)
    columns = estimate.solution.r / np.where(sizes > 0, sizes, 1)
    given = np.setdiff1d(
        range(len(sizes) - 1), [j for other in [term, *ignored] for j in other.span]
    )

    def span(vectors: np.ndarray) -> np.ndarray:
        directions, singular, _ = np.linalg.svd(vectors, full_matrices=False)
        return directions[:, singular > 1e-10]

    others, own = span(columns[:, given]), columns[:, term.span]
    return span(own - others @ (others.T @ own))
