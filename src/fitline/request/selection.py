"""How `select` arrived at a request."""

from dataclasses import dataclass

CRITERIA = {"cv": "cross-validation", "bic": "BIC", "aic": "AIC"}


@dataclass(frozen=True)
class BestOfSize:
    """The terms that fit best among the models with at most `size` slopes."""

    size: int
    terms: tuple[str, ...]
    r2: float
    score: float  # the criterion: the held-out RMSE, BIC or AIC


@dataclass(frozen=True)
class Selection:
    formula: str  # with every candidate
    criterion: str
    candidates: int
    rows: int  # those that have every candidate
    exact: bool  # whether no subset was overlooked, as one may be by a stepwise search
    models: tuple[BestOfSize, ...]
    chosen: int  # the size of the model that was fitted
    folds: str  # how they were drawn, in words; empty unless the criterion is "cv"
