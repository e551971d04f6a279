"""One group of a grouped fit, as a Fit of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from fitline.design.levels import Grouping
from fitline.design.plan import wanted_columns
from fitline.design.screen import UsableRows
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.estimators.estimate import Estimate
from fitline.estimators.methods import estimate_model
from fitline.exceptions import FitlineError
from fitline.formula.tokens import quote
from fitline.grouped.fitting import only_groups
from fitline.grouped.results import GroupResults
from fitline.inference.tests.wald import FTest, restrictions
from fitline.numerics.matrix import OptionalArray
from fitline.prediction.estimability import breaks, confounded_note, relations
from fitline.prediction.intervals import expected
from fitline.prediction.new_rows import Predict
from fitline.request import Request
from fitline.results.fit import Fit, fit_of
from fitline.sources import Table
from fitline.wording import quoted


def fit_of_group(
    results: GroupResults, group: int, request: Request, stream: Stream, whole: Source
) -> Fit:
    """The group's own fit, under the levels and transforms that all the groups share."""
    options = request.options
    labels = set(wanted_columns(request.formula, options).labels) & set(options.by)
    source = GroupSource(
        whole.data, whole.engine, labels=tuple(labels), folder=whole.folder, files=whole.files
    )
    request = request.changed(by=None, where=_filter(results.grouping, group, options.where))
    reader = only_groups(stream.reader, results.grouping, [group])
    estimate = estimate_model(request.method, replace(stream, reader=reader), request.options)
    fit = fit_of(request, estimate, source)
    if not len(estimate.solution.dependencies):
        return fit
    lost = tuple(compress(estimate.names, np.isnan(results.coef[group, estimate.solution.columns])))
    return PartialFit(request, fit.estimate, fit.errors, confounded=lost, source=source)


@dataclass(frozen=True)
class GroupSource(Source):
    """Keeps the groups' labels as spelt. A filter on its own would read "007" as the number 7."""

    labels: tuple[str, ...] = ()

    def open(self, wanted: Sequence[str], reading: dict[str, Any], **roles: Any) -> Table:
        roles["labels"] = (*roles.get("labels", ()), *self.labels)
        return super().open(wanted, reading, **roles)


def _filter(grouping: Grouping, group: int, where: str | None) -> str:
    """The row filter that picks one group, so that its remedies run on that group alone."""
    conditions = [f"({where})"] if where else []
    for name, levels in zip(grouping.names, grouping.members(), strict=True):
        label = levels.take([group]).labels[0]
        if levels.kind in ("text", "date"):
            label = '"' + label.replace('"', '""') + '"'
        conditions.append(f"{quote(name)} == {label}")
    return " & ".join(conditions)


@dataclass(frozen=True, eq=False, repr=False)
class PartialFit(Fit):
    """The fit of a group whose rows do not determine every coefficient that the groups share.

    `confounded` names those that were solved for, but under another meaning than their names'.
    """

    kind = "partial"
    confounded: tuple[str, ...] = field(default=(), kw_only=True)

    def _without_confounded(self, by_term: dict[str, Any]) -> dict[str, Any]:
        return {term: value for term, value in by_term.items() if term not in self.confounded}

    def _blanked(self, table: pl.DataFrame) -> pl.DataFrame:
        estimable = ~pl.col("term").is_in(self.confounded)
        return table.with_columns(pl.when(estimable).then(pl.exclude("term")))

    @property
    def coef(self) -> dict[str, float]:
        return self._without_confounded(super().coef)

    @property
    def se(self) -> dict[str, float]:
        return self._without_confounded(super().se)

    @property
    def vcov(self) -> np.ndarray:
        kept = ~np.isin(self.estimate.names, self.confounded)
        return super().vcov[np.ix_(kept, kept)]

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *confounded_note(self.confounded)]

    def table(self, level: float = 0.95) -> pl.DataFrame:
        return self._blanked(super().table(level))

    def standardized(self, level: float = 0.95) -> pl.DataFrame:
        return self._blanked(super().standardized(level))

    def interpret(self, level: float = 0.95) -> dict[str, str]:
        return self._without_confounded(super().interpret(level))

    def test(self, *hypotheses: str, level: float = 0.95) -> FTest:
        self._require_estimable(hypotheses)
        return super().test(*hypotheses, level=level)

    def bootstrap(
        self, *hypotheses: str, reps: int = 9999, seed: int = 0, level: float = 0.95
    ) -> pl.DataFrame:
        if hypotheses:
            self._require_estimable(hypotheses)
        return self._blanked(super().bootstrap(*hypotheses, reps=reps, seed=seed, level=level))

    def _require_estimable(self, hypotheses: Sequence[str]) -> None:
        used = restrictions(self.estimate, hypotheses)[:, :-1].any(axis=0)
        if names := [
            name for name in np.array(self.estimate.names)[used] if name in self.confounded
        ]:
            raise FitlineError(
                f"This group cannot estimate {quoted(names)}. Use .refit() to fit it with its own "
                "levels and terms."
            )

    def _described(self) -> dict[str, Any]:
        described = super()._described()
        for row in described["terms"]:
            if row["term"] in self.confounded:
                row |= dict.fromkeys(row.keys() - {"term"})
        return described

    def _predictor(self, level: float, original_units: bool) -> Predict:
        estimate, unchecked = self._rowless, super()._predictor(level, original_units)

        def predict(kept: UsableRows, weights: OptionalArray) -> dict[str, np.ndarray]:
            columns, unknown = unchecked(kept, weights), _inestimable(estimate, kept)
            blanked = {name: np.where(unknown, np.nan, own) for name, own in columns.items()}
            return blanked | {"extrapolated": columns["extrapolated"] | unknown}

        return predict

    def _mean(self) -> Callable[[UsableRows], np.ndarray]:
        estimate, unchecked = self._rowless, super()._mean()
        return lambda kept: np.where(_inestimable(estimate, kept), np.nan, unchecked(kept))


def _inestimable(estimate: Estimate, kept: UsableRows) -> np.ndarray:
    matrix = expected(estimate, kept, estimate.design.predictors(kept))[1]
    shifted = matrix.stack(estimate.solution.shift[: estimate.design.model_width])
    return breaks(relations(estimate), shifted)
