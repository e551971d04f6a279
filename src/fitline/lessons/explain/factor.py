"""The textbook's sums, read off the triangular factor that the fit already holds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fitline.design.design import Design
from fitline.estimators.contract import Feature
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError, from_rows
from fitline.lazy import lazy
from fitline.numerics.triangular import lengths

LONGEST = 1e70  # of a column, and the reciprocal for the shortest, so that fourth powers fit


def require_plain(estimate: Estimate, task: str) -> None:
    """Refuses a fit that is not least squares on the formula's own columns, or has lost them."""
    from_rows(estimate.source, task)
    if reason := estimate.why_not(Feature.ARITHMETIC):
        raise FitlineError(f"{task} does not cover this fit: {reason}.")
    if not len(estimate.solution.coef):
        raise FitlineError(f"{task} does not cover a model with no coefficients.")


def require_writable(names: list[str], sizes: Iterable[float]) -> None:
    for name, size in zip(names, sizes, strict=True):
        if size and not 1 / LONGEST < size < LONGEST:
            raise FitlineError(
                f"`{name}` is too {'large' if size > 1 else 'small'} for its sums of squares to be "
                "written out. Rescale it."
            )


def response_name(design: Design) -> str:
    """What was regressed: the response less any offsets."""
    formula = design.formula
    return " - ".join([formula.response.text, *(f"({o.text})" for o in formula.offsets)])


@dataclass(frozen=True)
class TextbookSums:
    """X = QR and c = Qᵀy, for the weighted, estimable columns in their own units."""

    r: np.ndarray
    c: np.ndarray
    coef: np.ndarray
    residual_length: float
    weight: float  # of all the rows; their number, if they have no weights
    intercept: bool

    @staticmethod
    def of(estimate: Estimate) -> "TextbookSums":
        solution = estimate.solution
        unshifted = solution.r + np.outer(solution.r[:, 0], solution.shift)
        factor = TextbookSums(
            unshifted[:, solution.columns],
            unshifted[:, -1],
            solution.coef,
            solution.residual_length,
            estimate.sample.weight_total,
            estimate.design.intercept,
        )
        names = [*estimate.names, response_name(estimate.design)]
        require_writable(names, [*factor.sizes, factor.response_size])
        return factor

    @lazy
    def sizes(self) -> np.ndarray:
        """The length of each column."""
        return lengths(self.r)

    @property
    def response_size(self) -> float:
        return float(np.hypot(lengths(self.c), self.residual_length))

    @property
    def centres(self) -> np.ndarray:
        """The mean of each column but the intercept's; zeros in a model that has none."""
        if not self.intercept:
            return np.zeros(len(self.coef))
        return np.append(0.0, self.r[0, 1:] / self.r[0, 0])

    def normal_equations(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """XᵀX = RᵀR and Xᵀy = Rᵀc, for the first `most` columns."""
        r, sizes = self.r[:, :most], self.sizes[:most]
        return (
            zeroed(r.T @ r, np.outer(sizes, sizes)),
            zeroed(r.T @ self.c, sizes * self.response_size),
        )


def zeroed(values: np.ndarray | float, size: np.ndarray | float) -> np.ndarray:
    """With zero for what is only rounding error beside `size`."""
    return np.where(np.abs(values) <= 1e-12 * np.asarray(size), 0.0, values)
