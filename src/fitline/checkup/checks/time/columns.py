"""What the columns say about the order of the rows, when no time was named."""

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.time.series import means_by, persistence
from fitline.checkup.contract import CheckState

SORTED = 0.9  # the share of the steps that go one way in a column that is sorted in runs
EXPLAINED = 0.2  # groups explain it if less correlation than this is left within them


def date_in_order(state: CheckState) -> str | None:
    """The first column of dates that rises, or falls, from each sampled row to the next."""
    order = np.argsort(state.cured.rows.numbers)
    found = (name for name, dates in _columns(state, "date") if _is_strict(dates[order]))
    return next(found, None)


def counter(state: CheckState) -> str | None:
    """The first numeric column that goes up by even steps, as years do."""
    earlier, later = state.cured.neighbours
    for name, values in _columns(state, "number"):
        steps = values[later] - values[earlier]
        if steps.min() > 0 and np.mean(steps < 1.1 * steps.min()) >= SORTED:
            return name
    return None


def sorted_by_response(fit: AuxiliaryFit) -> str:
    """Says so if the rows are sorted by the response, throughout or in runs."""
    if _is_sorted(fit, fit.rows.response):
        return "the rows are sorted by the response; name a time column if there is one"
    return ""


def why_alike(state: CheckState) -> str:
    """The sorting or the groups that make neighbours alike; empty if there are none."""
    fit, time = state.cured, counter(state)
    if not time:  # a column that is sorted may then be time's companion, and not its rival
        for name, values in _columns(state, "number"):
            if len(np.unique(values)) > np.sqrt(len(values)) and _is_sorted(fit, values):
                return f"the rows are sorted by `{name}`"
    earlier, later = fit.neighbours
    for column in state.sample.unused.at(fit.rows.numbers):
        codes = column.level_codes()[: fit.size]
        together = codes[earlier] == codes[later]
        if together.mean() >= 0.5 and not together.all():
            within = fit.e - means_by(codes, fit.e)[codes]
            # Taking out the mean of m rows leaves them a correlation of about -1/m.
            rho = persistence(within, earlier[together], later[together]) + 1 - together.mean()
            if rho < EXPLAINED:
                return f"neighbouring rows share their `{column.name}`"
    return ""


def _columns(state: CheckState, kind: str) -> list[tuple[str, np.ndarray]]:
    """The name and the sampled values of each predictor and unused column of this kind."""
    context, rows = state.context, state.cured.rows
    fields = context.estimate.stream.reader.table.fields
    used = [
        (variable.value, values)
        for variable, values in zip(context.numeric, rows.values, strict=True)
        if variable.operator == "column" and fields[variable.value].kind == kind
    ]
    unused = state.sample.unused.at(rows.numbers)
    return used + [(column.name, column.values) for column in unused if column.kind == kind]


def _is_strict(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_sorted(fit: AuxiliaryFit, values: np.ndarray) -> bool:
    earlier, later = fit.neighbours
    steps = values[later] - values[earlier]
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= SORTED)
