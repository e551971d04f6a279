"""One group of a grouped fit, as a Fit of its own."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.plan import wanted_columns
from fitline.design.source import Source
from fitline.design.stream import Stream
from fitline.estimators.estimate import Estimate
from fitline.estimators.methods import estimate_model
from fitline.estimators.unchanged import Fingerprint, require_unchanged
from fitline.exceptions import FitlineError
from fitline.formula.tokens import quote
from fitline.grouped.fitting import only_groups
from fitline.grouped.overall import ROUNDING
from fitline.grouped.results import GroupResults
from fitline.request import Request
from fitline.results.estimable import Estimable
from fitline.results.fit import Fit, fit_of
from fitline.sources import Table


def fit_of_group(
    results: GroupResults, group: int, request: Request, stream: Stream, whole: Source
) -> Fit:
    """The group's own fit, under the levels and transforms that all the groups share."""
    options = request.options
    labels = set(wanted_columns(request.formula, options).labels) & set(options.by)
    source = GroupSource(
        whole.data,
        whole.engine,
        labels=tuple(labels),
        folder=whole.folder,
        files=whole.files,
        results=whole.results,
    )
    where = _filter(results.grouping, group, options.where, stream.design.scope.fields)
    request = request.changed(by=None, where=where)
    if stream.design.scope.calendar and len(options.by) == 1 and not options.unit:
        request = request.changed(unit=options.by[0])  # so that a refit's lags stay in the group
    elif stream.design.scope.calendar and not options.unit:
        source = replace(source, mixes_series=True)
    reader = only_groups(stream.reader, results.grouping, [group])
    return fitted_again(results, group, request, replace(stream, reader=reader), source)


def fitted_again(
    results: GroupResults, group: int, request: Request, own: Stream, source: Source | None
) -> Fit:
    """The fit to a stream of one group's rows, which must still be those that were fitted."""
    estimate = estimate_model(request.method, own, request.options)
    _require_same_rows(results, group, estimate)
    fit = fit_of(request, estimate, source)
    if not len(estimate.solution.dependencies):
        return fit
    lost = tuple(compress(estimate.names, np.isnan(results.coef[group, estimate.solution.columns])))
    return replace(fit, _estimable=Estimable(lost, is_partial=True))


def _require_same_rows(results: GroupResults, group: int, estimate: Estimate) -> None:
    """The group has just been fitted again, and so it must leave the residuals that it left."""
    solution, before = estimate.solution, results.residual_lengths[group]
    unit = max(before, solution.residual_length)
    if np.isnan(before) or not unit:
        return
    level = abs(solution.shift[-1]) * estimate.sample.weight_total**0.5
    noise = min((1e-10 * solution.total_length + ROUNDING * level) / unit, 1)
    fitted = Fingerprint(results.n[group], (before / unit) ** 2)
    found = Fingerprint(estimate.sample.n, (solution.residual_length / unit) ** 2)
    require_unchanged(estimate.stream, fitted, found, rounding=2 * noise)


@dataclass(frozen=True)
class GroupSource(Source):
    """Keeps the groups' labels as spelt. A filter on its own would read "007" as the number 7."""

    labels: tuple[str, ...] = ()
    mixes_series: bool = False  # whether a filter would let lags reach into other groups

    def open(self, wanted: Sequence[str], reading: dict[str, Any], **roles: Any) -> Table:
        if self.mixes_series:
            raise FitlineError(
                "This group is a series of its own, which a refit could not tell from the others. "
                "Refit all the groups, or name each series with unit=."
            )
        roles["labels"] = (*roles.get("labels", ()), *self.labels)
        return super().open(wanted, reading, **roles)


def _filter(grouping: Grouping, group: int, where: str | None, fields: Container[str]) -> str:
    """The row filter that picks one group, so that its remedies run on that group alone."""
    conditions = [f"({where})"] if where else []
    for name, levels in zip(grouping.names, grouping.members(), strict=True):
        label = levels.take([group]).labels[0]
        if levels.kind == "date" and name in fields:
            label += "Z"  # labels are in UTC, and a plain date would be in the column's zone
        if levels.kind in ("text", "date"):
            label = '"' + label.replace('"', '""') + '"'
        conditions.append(f"{quote(name)} == {label}")
    return " & ".join(conditions)
