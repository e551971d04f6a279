"""How `repair` arrived at a request."""

from dataclasses import dataclass

from fitline.frozen import FrozenDict


@dataclass(frozen=True)
class RepairStep:
    """One remedy that was applied, and what it did."""

    kind: str  # of the finding
    message: str
    remedy: str
    coef_before: dict[str, float]
    coef_after: dict[str, float]
    held_out_before: float | None  # RMSE; None if only the errors changed, or it cannot be measured
    held_out_after: float | None
    rescaled: bool  # whether the coefficients are now on another scale

    def __post_init__(self) -> None:
        for name in ("coef_before", "coef_after"):
            object.__setattr__(self, name, FrozenDict(getattr(self, name)))


@dataclass(frozen=True)
class RepairLog:
    steps: tuple[RepairStep, ...]
    left: tuple[str, ...]  # each finding that was not treated, and why
    units: str  # the response in which held-out errors are measured
    folds: str  # how they were drawn, in words
