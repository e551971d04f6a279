"""What `fitline fit FILE` prints when it has no formula: the columns, and a command to try."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.formula.tokens import quote
from fitline.request import Request
from fitline.sources import Coded, ReadOptions
from fitline.sources.preview import Preview, preview
from fitline.sources.table import joined
from fitline.text import paragraph, printable, significant, table
from fitline.wording import counted, figure

MOST_LISTED = 200  # columns
MOST_PROPOSED = 5  # predictors
MOST_LEVELS = 10  # of a proposed factor
ROWS_PER_COEFFICIENT = 3
LEAST_KEPT = 0.9  # the share of rows that the proposed predictors' gaps must leave

_RESPONSE = {"y", "target", "response", "outcome", "price", "saleprice", "wage", "salary", "sales"}
_CALENDAR = {"year", "yr", "quarter", "month", "mo", "week", "day", "hour", "minute", "time"}
_IDENTIFIER = {"id", "pid", "key", "index", "row", "rownames", "unnamed", "code", "zip"}


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    kind: str
    values: np.ndarray  # NaN where missing; for text, positions in `labels`
    labels: tuple[str, ...]
    distinct: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def words(self) -> list[str]:
        return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    @property
    def is_identifier(self) -> bool:
        """By its name, or because it counts the rows."""
        counts_rows = len(self.values) > 20 and bool(np.all(np.diff(self.values) == 1))
        return counts_rows or not _IDENTIFIER.isdisjoint([*self.words[:1], *self.words[-1:]])

    @property
    def is_usable(self) -> bool:
        varies = len(self.distinct) > 1 and bool(np.isfinite(self.distinct).all())
        few = self.kind != "text" or len(self.distinct) <= MOST_LEVELS
        return varies and few and self.kind != "date" and self.name.isprintable()

    @property
    def extent(self) -> str:
        """Its range, or its first levels."""
        if not len(self.distinct):
            return "all missing"
        if self.kind == "text":
            first = [self.labels[int(code)] for code in self.distinct[:3]]
            names = ", ".join(name if len(name) <= 16 else f"{name[:15]}…" for name in first)
            more = ", …" if len(self.distinct) > 3 else ""
            return f"{counted(len(self.distinct), 'level')}: {names}{more}"
        return " to ".join(dict.fromkeys(map(self._shown, self.distinct[[0, -1]])))

    def _shown(self, value: float) -> str:
        if self.kind == "date" and np.isfinite(value):
            return str(np.datetime64(int(np.floor(value)), "D"))
        if self.kind == "boolean":
            return str(bool(value)).lower()
        is_year = value.is_integer() and 1800 <= self.distinct[0] <= self.distinct[-1] <= 2200
        return f"{value:.0f}" if is_year else figure(value, 3 if abs(value) >= 1000 else 4)


def columns_text(file: str, reading: dict[str, Any]) -> str:
    found = preview(file, ReadOptions(**reading))
    profiles = _profiles(found)
    size = len(profiles) + len(found.unreadable)
    rows = counted(found.table.n_rows, "row")
    extent = f"{rows} and {counted(size, 'column')}."
    if not found.is_whole:
        extent = f"{counted(size, 'column')}. The types, gaps and values are of the first {rows}."
    sections = [paragraph(f"{found.table.name} has {extent}"), _listing(profiles, found)]
    if notes := [*found.unreadable.values(), *found.table.notes][:MOST_LISTED]:
        sections.append("\n".join(["Notes", *(paragraph(note, "- ") for note in notes)]))
    if formula := _proposal(profiles):
        command = Request("ols", formula, reading=reading, path=file).command()
        advice = "Give a formula: what you want to explain, a ~, and what may explain it. To start:"
        sections.append(f"{advice}\n    {printable(command)}")
    else:
        sections.append("No column holds numbers that vary, so there is no formula to propose.")
    return "\n\n".join(sections)


def _profiles(found: Preview) -> list[ColumnProfile]:
    blocks, profiles = [part.load() for part in found.table.parts], []
    for name, field in found.table.fields.items():
        column = joined([block.columns[name] for block in blocks])
        if isinstance(column, Coded):
            values, labels = np.where(column.codes < 0, np.nan, column.codes), tuple(column.labels)
        else:
            values, labels = column.astype(float), ()
        distinct = np.unique(values[~np.isnan(values)])
        profiles.append(ColumnProfile(name, field.kind, values, labels, distinct))
    return profiles


def _listing(profiles: list[ColumnProfile], found: Preview) -> str:
    rows = [
        [quote(own.name), own.kind, own.extent, significant(int(np.sum(~own.present)))]
        for own in profiles[:MOST_LISTED]
    ]
    rows += [[quote(name), "unclear", "see the notes", ""] for name in found.unreadable]
    if len(profiles) > MOST_LISTED:
        rows.append([f"and {len(profiles) - MOST_LISTED:,} more", "", "", ""])
    return table([["column", "type", "values", "missing"], *rows], left=3)


def _proposal(profiles: list[ColumnProfile]) -> str:
    """A formula that can be fitted. No predictor is chosen for how well it fits."""
    usable = [own for own in profiles if own.is_usable]
    usable = [own for own in usable if not own.is_identifier] or usable
    if not (numbers := [own for own in usable if own.kind != "text"]):
        return ""

    def merit(own: ColumnProfile) -> tuple[bool, ...]:
        measured, named = len(own.distinct) > 2, not _RESPONSE.isdisjoint(own.words)
        filled = bool(own.present.mean() >= LEAST_KEPT)
        timeless = _CALENDAR.isdisjoint(own.words)
        return own.name.lower() in _RESPONSE, named and measured, timeless, measured, filled

    response = max(reversed(numbers), key=merit)  # failing a telling name, the last
    kept, width, terms = response.present, 1, list[str]()
    least = LEAST_KEPT * kept.sum()
    for own in usable:
        complete = kept & own.present
        added = len(own.distinct) - 1 if own.kind == "text" else 1
        fits = complete.sum() >= max(least, ROWS_PER_COEFFICIENT * (width + added - 1))
        if own is not response and fits and np.ptp(own.values[complete]) > 0:
            kept, width = complete, width + added
            terms.append(quote(own.name))
        if len(terms) == MOST_PROPOSED:
            break
    return f"{quote(response.name)} ~ {' + '.join(terms) or '1'}"
