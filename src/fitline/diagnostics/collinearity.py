"""How far the predictors overlap, read off the triangular factor with no pass over the rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.design.coding import CodedTerm
from fitline.estimators.estimate import Estimate
from fitline.lazy import lazy
from fitline.numerics.triangular import lengths, orthonormal


@dataclass(frozen=True)
class Collinearity:
    """The estimable columns in the fit's orthonormal basis, where angles are correlations.

    Row j of the bread's factor is at right angles to every column but j. So the rows for a set of
    columns span all that the other columns cannot explain.
    """

    estimate: Estimate

    @lazy
    def places(self) -> list[tuple[CodedTerm, list[int]]]:
        """Each term that has estimable columns, with their positions among the coefficients."""
        position = {column: j for j, column in enumerate(self.estimate.solution.columns.tolist())}
        found = (
            (term, [position[column] for column in term.span if column in position])
            for term in self.estimate.design.terms
        )
        return [(term, own) for term, own in found if own]

    @lazy
    def centred(self) -> np.ndarray:
        return self.estimate.solution.centred_columns()

    @lazy
    def single(self) -> np.ndarray:
        """The ordinary VIF of each column, 1 / (1 - R²) on all the others."""
        return (lengths(self.centred) * lengths(self.estimate.solution.bread_factor, axis=1)) ** 2

    def inflation(self, own: list[int], relatives: list[int]) -> tuple[float, int]:
        """The log of the generalised VIF of `own` on the columns outside `relatives`, and its df.

        That VIF is Π 1/(1 - ρ²) over the canonical correlations ρ. `relatives` includes `own`.
        """
        solution = self.estimate.solution
        if len(relatives) == 1:
            return float(np.log(self.single[own[0]])), 1
        unexplained = orthonormal(solution.bread_factor[relatives].T)
        if solution.constant is not None and solution.columns[0] != 0:
            lean = solution.constant @ unexplained
            if lean @ lean > 1e-12:  # a factor that keeps every level holds the constant
                unexplained = unexplained @ np.linalg.svd(lean[None])[2][1:].T
                own = own[1:] or own
        sines = np.linalg.svd(unexplained.T @ orthonormal(self.centred[:, own]), compute_uv=False)
        return float(-2 * np.log(sines).sum()), len(own)


def vif(estimate: Estimate) -> pl.DataFrame:
    """Fox and Monette's generalised VIF of each term. `scaled` is vif^(1/(2 df))."""
    overlap = Collinearity(estimate)
    with np.errstate(all="ignore"):
        found = [overlap.inflation(own, own) for _, own in overlap.places]
        logs, df = np.array(found).reshape(-1, 2).T
        return pl.DataFrame(
            {
                "term": pl.Series([term.name for term, _ in overlap.places], dtype=pl.String),
                "vif": np.exp(logs),
                "df": df.astype(int),
                "scaled": np.exp(logs / (2 * df)),
            }
        )


def condition_number(estimate: Estimate) -> float:
    """Belsley's: the largest singular value over the least, with columns of length 1.

    The least is taken from the inverse, which the fit holds to full precision.
    """
    solution = estimate.solution
    if not len(solution.columns):
        return np.nan
    columns = solution.r[:, solution.columns]
    if solution.columns[0] == 0:
        columns = columns + np.outer(columns[:, 0], solution.shift[solution.columns])
    sizes = lengths(columns)
    inverse = solution.bread_factor * sizes[:, None]
    return float(np.linalg.norm(columns / sizes, 2) * np.linalg.norm(inverse, 2))
