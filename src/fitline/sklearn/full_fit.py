"""The fitline model behind an estimator, made on first use."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from fitline.api import fit_data
from fitline.design.arrays import as_table
from fitline.exceptions import DataError, FitlineError
from fitline.results.refusals import Unavailable
from fitline.results.sparse import fit_sparse

MOST_PICKLED = 200  # coefficients; the full fit of more is pickled only if it has been asked for
_NOT_KEPT = "The full fit of so many coefficients is pickled only once it has been used. Fit again."


@dataclass
class TrainingRows:
    """What was fitted, which is referred to and not copied, and the coefficients found."""

    method: str
    X: Any
    Y: np.ndarray
    weights: np.ndarray | None
    names: np.ndarray | None
    intercept: bool
    options: list[dict[str, Any]]
    values: np.ndarray

    def full_fit(self, target: int) -> Any:
        """Fits again, and compares: a fingerprint of the rows would cost `fit` a second pass."""
        X, y = self.X, self.Y[:, target]
        options = self.options[target] | {"weights": self.weights}
        if isinstance(X, np.ndarray):
            table = X if self.names is None else pl.DataFrame(X, self.names.tolist(), orient="row")
            model = fit_data(self.method, *as_table(table, y, self.intercept, options))
        else:
            model = fit_sparse(X, y, self.intercept, options, self.method)
        # Dependent columns may be shared out differently, so compare the fitted values.
        found, values = np.nan_to_num(model.table()["estimate"].to_numpy()), self.values[target]
        found = found if self.intercept else np.append(0, found)
        gap = found[0] - values[0] + X @ (found[1:] - values[1:])
        if self.weights is not None:
            gap = gap[self.weights > 0]
        if not np.abs(gap).max() <= 1e-6 * np.abs(y).max():
            raise DataError("X or y has changed since the fit. Fit again.")
        return model


@dataclass
class FullFit:
    inputs: TrainingRows | None = None
    made: list[Any] = field(default_factory=list)
    refusal: str = ""

    def fits(self) -> list[Any]:
        if self.inputs is not None:
            try:
                self.made = [self.inputs.full_fit(k) for k in range(len(self.inputs.values))]
            except FitlineError as problem:
                self.refusal = f"There is no full fit. {problem}"
            self.inputs = None
        if self.refusal:
            raise Unavailable(self.refusal)
        return self.made

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no training rows, so the full fit is made now or never."""
        if self.inputs is not None and self.inputs.values.size > MOST_PICKLED:
            return FullFit, (None, [], _NOT_KEPT)
        try:
            return FullFit, (None, [model.detached() for model in self.fits()])
        except FitlineError as problem:
            return FullFit, (None, [], str(problem))
