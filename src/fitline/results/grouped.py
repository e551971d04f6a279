"""The result of one fit per group."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from fitline.checkup.findings import Checkup
from fitline.design.design import Design
from fitline.design.levels import Levels
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.estimators.contract import MEAN
from fitline.estimators.estimate import Sample
from fitline.exceptions import FitlineError, from_rows
from fitline.frames import with_keys
from fitline.frozen import FrozenList
from fitline.grouped.fitting import fit_groups
from fitline.grouped.intervals import GroupReferences
from fitline.grouped.overall import Overall, overall_pass
from fitline.grouped.predicting import batched_mean, batched_predictor
from fitline.grouped.results import GroupResults
from fitline.inference.coefficients import NUMBERS, t_columns
from fitline.inference.covariances.covariance import Uncertainty
from fitline.inference.statistics import Stats, without_mape_of_logs
from fitline.lazy import lazy
from fitline.methods import METHODS
from fitline.notes import Note
from fitline.prediction.new_rows import Predict
from fitline.results.base import Result
from fitline.results.contract import saved_with_model
from fitline.results.fit import Fit
from fitline.results.members import (
    Members,
    check_members,
    learn_members,
    members_mean,
    members_predictor,
)
from fitline.results.one_group import fit_of_group
from fitline.wording import counted

if TYPE_CHECKING:
    from fitline.results.charts import GroupCharts
    from fitline.saving.grouped import SavedGroupedFit

MOST_NOTES = 20


@dataclass(frozen=True, eq=False, repr=False)
class GroupedFit(Result):
    """`fits.table()` stacks the groups, and `fits["a"]` is the whole Fit of one of them.

    Levels and transforms are learned from all the rows, so a term means the same in every group.
    """

    kind = "grouped"
    _noun = "fits by group"
    _why_not = "Take one group at a time: fits[group], or --where on the command line."
    _design: Design
    _results: GroupResults
    _sample: Sample
    _notes: tuple[Note, ...]
    _rows: Stream | None = None

    @property
    def design(self) -> Design:
        return self._design

    @property
    def sample(self) -> Sample:
        return self._sample

    @lazy
    def groups(self) -> list[str]:
        """Each group's label; those of several columns are joined by colons."""
        return FrozenList(self._results.labels)

    def __len__(self) -> int:
        return len(self._results.grouping)

    def __iter__(self) -> Iterator[str]:
        return iter(self.groups)

    def __getitem__(self, group: object) -> Fit:
        at = self._results.position(group)
        return fit_of_group(self._results, at, self.request, self._stream, from_rows(self.source))

    @property
    def _stream(self) -> Stream:
        return from_rows(self._rows)

    def _labelled(self, values: np.ndarray) -> dict[str, float]:
        names = [
            f"{group}: {term}"
            for group in self.groups
            for term in self.design.names[self.design.reported]
        ]
        estimable = ~np.isnan(self._results.coef[:, self.design.reported].ravel())
        return {
            name: value
            for name, value, kept in zip(
                names, values[:, self.design.reported].ravel().tolist(), estimable, strict=True
            )
            if kept
        }

    @property
    def coef(self) -> dict[str, float]:
        """Keyed as "group: term"."""
        return self._labelled(self._results.coef)

    @property
    def se(self) -> dict[str, float]:
        return self._labelled(self._results.se)

    @property
    def notes(self) -> list[str]:
        problems = [
            f"Group `{label}`: {problem}" for label, problem in self._results.problems.items()
        ]
        more = [
            f"{counted(len(problems) - MOST_NOTES, 'more group')} with notes: see group_table()."
        ]
        return [
            *map(str, self._notes),
            *problems[:MOST_NOTES],
            *(more if len(problems) > MOST_NOTES else []),
        ]

    @property
    def stats(self) -> Stats:
        """Of all the groups together. `group_table` has each group's."""
        return Stats(
            self.sample.n,
            self.sample.n_dropped,
            figures={"groups": len(self)},
            **without_mape_of_logs(self._overall.means, self.design.formula.response),
        )

    def _table(self, level: float) -> pl.DataFrame:
        """The group columns, then those of `Fit.table`. What could not be estimated is null."""
        results, terms = self._results, self.design.names[self.design.reported]
        coef = results.coef[:, self.design.reported]
        uncertainty = Uncertainty(*(own[:, self.design.reported] for own in results.uncertainty))
        numbers = dict(zip(NUMBERS, t_columns(coef, uncertainty, level), strict=True))
        rows = np.arange(coef.size)
        columns = [pl.Series("term", terms, pl.String).gather(rows % max(len(terms), 1))]
        columns += [
            pl.Series(name, values.ravel(), nan_to_null=True) for name, values in numbers.items()
        ]
        return self._keyed(rows // max(len(terms), 1), columns)

    @property
    def _link(self) -> str:
        return self._results.about.get("link", super()._link)

    def group_table(self) -> pl.DataFrame:
        """One row for each group: n, r2 and sigma where defined, and a note on any fault."""
        results = self._results
        figures = [
            pl.Series(name, getattr(results, name), nan_to_null=True)
            for name in ("n", "r2", "sigma")
        ]
        notes = pl.Series("note", [results.problems.get(group) for group in self.groups], pl.String)
        return self._keyed(np.arange(len(self)), [*figures, notes])

    def _keyed(self, groups: np.ndarray, columns: list[pl.Series]) -> pl.DataFrame:
        grouping = self._results.grouping
        keys = map(Levels.series, grouping.members(), grouping.names)
        return with_keys([key.gather(groups) for key in keys], columns)

    def check(self) -> Checkup:
        """The findings in the largest groups, each checked on its own."""
        return self._checkup

    def _untried_check(self) -> Checkup:
        return check_members(self._results, self.request, self._stream)

    def _fitted_to(self, stream: Stream) -> Self:
        results, sample, _ = fit_groups(stream, self.request)
        return replace(self, _results=results, _sample=sample, _rows=stream, _known={})

    def _described(self) -> dict[str, Any]:
        rows = self.table()[:, len(self._results.grouping.names) :].to_dicts()
        per_group = len(rows) // len(self)
        for position, row in enumerate(rows):
            group = self.groups[position // per_group]
            row |= {"group": group, "term": f"{group}: {row['term']}"}
        df = self._results.df[~np.isnan(self._results.df)]
        fewest = df.min() if len(df) else 0
        by = self._results.grouping.name
        own = self._results.about.get("title", self.request.method)
        title = "Least squares" if self._is_batched else own
        return {
            "centre": self._results.about.get("centre", MEAN),
            "title": f"{title} in {counted(len(self), 'group')} of {by}",
            "se": self.se,
            "terms": rows,
            "groups": [
                {"group": group, "n": n, "r2": r2}
                for group, n, r2 in zip(
                    self.groups, self._results.n.tolist(), self._results.r2.tolist(), strict=True
                )
            ],
            "errors": {
                "kind": " or ".join(self._results.kinds) or "none",
                "df": int(fewest) if np.isfinite(fewest) else None,
                "description": "within each group",
                "conventional": None,
                "fewest_df": True,
                "adjusted": self._results.adjusted_se is not None,
            },
        }

    @lazy
    def _charts(self) -> "GroupCharts":
        from fitline.results.charts import GroupCharts

        names = self.design.names[self.design.reported]
        return GroupCharts(self.to_dict(check=False), self.design.intercept, names)

    @property
    def _is_batched(self) -> bool:
        """Whether the groups predict from shared arrays, and not each from its own fit."""
        return "_members" not in self._known and METHODS[self.request.method].batched

    @saved_with_model
    def _overall(self) -> Overall:
        if self._is_batched:
            return overall_pass(self._stream, self._results)
        # Only a group's own fit can find its residuals, so this pass just counts the rows.
        unknown = np.full(len(self), np.nan)
        overall = overall_pass(self._stream, replace(self._results, residual_lengths=unknown))
        self._known["_members"], means = learn_members(self._results, self.request, self._stream)
        return replace(overall, means=means)

    @property
    def _members(self) -> Members:
        _ = self._overall  # they are learned together
        return self._known.get("_members", {})

    @saved_with_model
    def _references(self) -> GroupReferences | None:
        """None where the intervals are the textbook's, or the groups cannot predict together."""
        needed = self._results.adjusted_se is not None and not self.design.formula.absorbed
        if not (needed and self._is_batched):
            return None
        # The pass is made afresh, since only it can tell that the rows are those fitted.
        self._known["_overall"] = overall_pass(self._stream, self._results)
        return GroupReferences.learn(self._stream, self.request, self._results)

    def _predictor(self, level: float, original_units: bool) -> Predict:
        if not self._is_batched:
            return members_predictor(self._members, self._results.grouping, level, original_units)
        if original_units:
            raise FitlineError(
                "Original units need one group's residuals: use fits[group].predict."
            )
        references = self._references
        return batched_predictor(
            self.design, self._results, self._overall.ranges, references, level
        )

    def _mean(self) -> Callable[[UsableRows], np.ndarray]:
        if not self._is_batched:
            return members_mean(self._members, self._results.grouping)
        return partial(batched_mean, self.design, self._results)

    def _record(self) -> "SavedGroupedFit":
        from fitline.saving import grouped as saved
        from fitline.saving.checkup import SavedCheckup
        from fitline.saving.common import saved_notes

        references, members = self._references, None
        if not self._is_batched:
            members = tuple(
                saved.SavedMember(at, fit._record()) for at, fit in self._members.items()
            )
        return saved.SavedGroupedFit(
            request=saved.SavedRequest.of(self.request),
            design=saved.SavedDesign.of(self.design),
            groups=saved.SavedGroups.of(self._results),
            sample=saved.SavedSample.of(self.sample),
            measures=saved.SavedMeasures(**self._overall.means),
            ranges=saved.SavedRange.of(self._overall.ranges),
            notes=saved_notes(self._notes),
            references=saved.SavedGroupReferences.of(references) if references else None,
            members=members,
            checkup=SavedCheckup.of(self.check()) if self.check().verdict else None,
        )

    @classmethod
    def _from_record(cls, record: "SavedGroupedFit") -> Self:
        from fitline.saving.common import restored_notes

        design = record.design.restored()
        results = record.groups.restored(design)
        groups, width = results.coef.shape
        known = {
            "_overall": Overall(record.measures.restored(), record.ranges.restored(width, groups)),
            "_checkup": record.checkup.restored() if record.checkup else Checkup(),
        }
        if record.references:
            known["_references"] = record.references.restored(groups, width)
        if record.members is not None:
            known["_members"] = {own.group: Fit._from_record(own.fit) for own in record.members}
        return cls(
            record.request.restored(),
            design,
            results,
            record.sample.restored(),
            restored_notes(record.notes),
            _known=known,
        )
