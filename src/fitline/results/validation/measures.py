"""How well a model predicts held-out rows, and the sums from which that is found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.display import html_text
from fitline.inference.statistics import NAN
from fitline.numerics.matrix import times
from fitline.prediction.scores import OwnLoss, PredictionSums, Score
from fitline.results.validation.held_out import HeldOutRows
from fitline.text import for_terminal, paragraph, plain_division


@dataclass(frozen=True, repr=False)
class CrossValidation(Score):
    """Errors pooled over the `n` held-out rows, in `units`. R² is about those rows' own mean.

    In a comparison, each difference is from the first model, with its standard error.
    """

    folds: int
    units: str
    notes: tuple[str, ...]
    log_loss: float = NAN  # of a logistic fit
    check_loss: float = NAN  # of a quantile
    rmse_difference: float = NAN
    rmse_difference_se: float = NAN
    mae_difference: float = NAN
    mae_difference_se: float = NAN

    def to_dict(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name not in ("units", "notes")}

    def __repr__(self) -> str:
        notes = for_terminal("\n".join(paragraph(note, "- ") for note in self.notes))
        return f"{super().__repr__()}\n{notes}"

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html_text(note)}</li>" for note in self.notes)
        return super()._repr_html_() + plain_division(f"<ul>{notes}</ul>")


class HeldOutSums(NamedTuple):
    """A reducer's state."""

    scored: PredictionSums
    losses: dict[str, float]  # the estimator's own, by name
    unpredicted: list[np.ndarray]  # the numbers of the rows, if they are to be compared
    n_unpredicted: int
    by_fold: np.ndarray | None  # the sums of w, w|e|, we² and wy, if they are to be compared


@dataclass(frozen=True)
class Scoring:
    """The step that sums a block of held-out rows."""

    own_loss: OwnLoss
    weighted: bool
    compared_folds: int  # 0 for a model on its own

    def __call__(self, rows: HeldOutRows) -> HeldOutSums:
        known = ~np.isnan(rows.predicted)
        _, codes, observed, predicted, weights = rows.where(known)
        weights, by_fold = weights if self.weighted else None, None
        if self.compared_folds:
            sizes = np.abs(observed - predicted)
            summed = (times(weights, each) for each in (None, sizes, sizes**2, observed))
            by_fold = np.array([np.bincount(codes, w, self.compared_folds) for w in summed], float)
        unpredicted = [rows.numbers[~known]] if self.compared_folds else []
        scored = PredictionSums.of(observed, predicted, weights)
        losses = self.own_loss.totals(observed, predicted, weights)
        return HeldOutSums(scored, losses, unpredicted, len(known) - len(observed), by_fold)


@np.errstate(all="ignore")  # a wild extrapolation can be infinite
def differences(first: np.ndarray, other: np.ndarray) -> dict[str, float]:
    """From two models' sums by fold. The errors are clustered by fold, by the delta method."""
    used = first[0] > 0
    weights, found = first[0, used], {}
    sums = np.array([first[1:3, used], other[1:3, used]])
    means = sums.sum(axis=-1) / weights.sum()
    parts = (sums - means[..., None] * weights) / weights.sum()  # what each fold adds to each mean
    means[:, 1] **= 0.5
    parts[:, 1] /= 2 * np.maximum(means[:, 1:], np.finfo(float).tiny)
    variances = ((parts[1] - parts[0]) ** 2).sum(axis=-1) * used.sum() / (used.sum() - 1)
    for at, name in enumerate(("mae", "rmse")):
        found[f"{name}_difference"] = float(means[1, at] - means[0, at])
        found[f"{name}_difference_se"] = float(np.sqrt(variances[at])) if used.sum() > 1 else NAN
    return found
