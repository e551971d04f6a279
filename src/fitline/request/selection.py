"""How `select` arrived at a request."""

from dataclasses import asdict, dataclass
from typing import Any

from fitline.wording import counted

CRITERIA = {"cv": "Cross-validation", "bic": "BIC", "aic": "AIC"}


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
    manner: str  # how the folds were drawn, in words; empty unless the criterion is "cv"
    folds: int | str
    seed: int

    @property
    def terms(self) -> tuple[str, ...]:
        """Those that were chosen, as a formula spells them."""
        return next(model.terms for model in self.models if model.size == self.chosen)

    def to_dict(self) -> dict[str, Any]:
        sizes = [
            asdict(model) | {"terms": list(model.terms), "chosen": model.size == self.chosen}
            for model in self.models
        ]
        about = {"formula": self.formula, "criterion": self.criterion, "exact": self.exact}
        return about | {"sizes": sizes}

    def notes(self, fitted_rows: int) -> list[str]:
        search = "the best subset" if self.exact else "a stepwise search for the best subset"
        folds = f" It used {self.manner}." if self.manner else ""
        notes = [
            f"{CRITERIA[self.criterion]} chose {len(self.terms):,} of "
            f"{counted(self.candidates, 'term')}, from {search} of each size.{folds}",
            "The search would make p-values and intervals false, so none is given. It also "
            "flatters the estimates, their errors and R², which cross_validate() "
            "(--cross-validate) allows for. To have p-values all the same, use refit() or fit "
            "this formula.",
        ]
        if fitted_rows != self.rows:
            notes.append(
                f"The search used the {counted(self.rows, 'row')} with a value for every "
                "candidate. To search them all, use impute=True (--impute)."
            )
        return notes
