"""The saved form of a design: its formula, and all that it learned from the rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import isfinite, isnan, nan
from typing import Annotated, Literal

import msgspec
import numpy as np

from fitline.design.design import Design, factor_column
from fitline.design.levels import Grouping, Levels
from fitline.design.preparation.columns import Preparation, Tally
from fitline.design.scope import Scope
from fitline.design.screen import UsableRows
from fitline.design.series.calendar import Calendar, Stepping
from fitline.design.terms.contract import learning_calls
from fitline.exceptions import FitlineError
from fitline.saving.record import ANY_LENGTH, Positive, Record, require
from fitline.sources import Block, Field
from fitline.sources.table import Spellings

ColumnKind = Literal["number", "boolean", "date", "text"]
Day = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31)]
Minutes = Annotated[int, msgspec.Meta(ge=-6100, le=6100)]


class SavedLevels(Record):
    kind: ColumnKind
    texts: tuple[str, ...] = ()
    numbers: np.ndarray | None = None
    spellings: Spellings = "keep"

    @classmethod
    def of(cls, levels: Levels) -> "SavedLevels":
        numbers = levels.numbers if len(levels.numbers) else None
        return cls(levels.kind, levels.texts, numbers, levels.spellings)  # type: ignore[arg-type]

    def restored(self) -> Levels:
        if self.numbers is None:
            require(self.kind == "text", "a factor has no levels")
            return Levels(self.kind, texts=self.texts, spellings=self.spellings)
        require(self.kind != "text" and not self.texts, "a factor has both text and numbers")
        return Levels(self.kind, numbers=self.array("numbers", ANY_LENGTH, kinds="fiub"))


class SavedGrouping(Record):
    columns: tuple[str, ...]
    levels: tuple[SavedLevels, ...]
    combinations: tuple[SavedLevels, ...] = ()

    @classmethod
    def of(cls, grouping: Grouping) -> "SavedGrouping":
        return cls(
            columns=grouping.names,
            levels=tuple(map(SavedLevels.of, grouping.levels)),
            combinations=tuple(map(SavedLevels.of, grouping.pairs)),
        )

    def restored(self, design: Design) -> Grouping:
        agree = len(self.columns) == len(self.levels) == len(self.combinations) + 1
        require(agree, "a grouping's columns and levels disagree")
        require(design.scope.kinds.keys() >= set(self.columns), "a grouping has an unknown column")
        return Grouping(
            names=self.columns,
            levels=tuple(levels.restored() for levels in self.levels),
            pairs=tuple(levels.restored() for levels in self.combinations),
        )


class SavedField(Record):
    """What comparisons and new rows need to know of a column, besides its kind."""

    order: tuple[str, ...] | None = None  # of levels that compare
    zone: str | None = None
    offsets: tuple[tuple[Day, Minutes], ...] = ()
    first_year: Annotated[int, msgspec.Meta(ge=1, le=9900)] | None = None
    codes: dict[str, float | None] = {}  # None for a code that is not a number
    spellings: Spellings = "keep"

    @classmethod
    def of(cls, field: Field) -> "SavedField":
        codes = {label: None if isnan(code) else code for label, code in field.codes}
        return cls(field.order, field.zone, field.offsets, field.first_year, codes, field.spellings)

    def restored(self, kind: ColumnKind) -> Field:
        return Field(
            kind,
            order=self.order,
            ordered=self.order is not None,
            zone=self.zone,
            offsets=self.offsets,
            first_year=self.first_year,
            codes=tuple(
                (label, nan if code is None else code) for label, code in self.codes.items()
            ),
            spellings=self.spellings,
        )


class SavedCalendar(Record):
    time: str | None
    series: tuple[str, ...]
    stepping: Stepping
    count: Positive
    origin: int | float = 0
    step: int | float = 1
    cycle: Positive | None = None
    day: Annotated[float, msgspec.Meta(ge=0, lt=31)] = 0.0
    weekdays: tuple[Annotated[int, msgspec.Meta(ge=1, le=7)], ...] = ()
    times: np.ndarray | None = None
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, calendar: Calendar) -> "SavedCalendar":
        kept = {name: getattr(calendar, name) for name in cls.__struct_fields__}
        kept["times"] = calendar.times if len(calendar.times) else None
        return cls(**kept)

    def restored(self, scope: Scope) -> Calendar:
        """`scope` says what kind of column the time is, and in which zone."""
        require(self.step > 0, "its calendar has no step")
        require((self.time is None) == (self.stepping == "rows"), "its calendar has no time")
        is_uneven = self.stepping == "distinct"
        kept = msgspec.structs.asdict(self)
        kept["times"] = self.array("times", self.count) if is_uneven else np.empty(0)
        field = scope.fields.get(self.time or "")
        calendar = Calendar(
            **kept,
            is_date=scope.kinds.get(self.time or "") == "date",
            clock=field if field and (field.zone or field.offsets) else None,
        )
        require(scope.kinds.keys() >= set(calendar.columns), "its calendar has an unknown column")
        return calendar


class SavedTally(Record):
    levels: SavedLevels
    rows: np.ndarray

    def restored(self) -> Tally:
        levels = self.levels.restored()
        rows = self.array("rows", len(levels))
        require((rows > 0).all(), "a level has no rows")
        return Tally(levels, rows)


class SavedPreparation(Record):
    medians: dict[str, float] = {}
    indicated: tuple[str, ...] = ()
    labelled: tuple[str, ...] = ()
    pooled: tuple[str, ...] = ()
    tallies: dict[str, SavedTally] = {}

    @classmethod
    def of(cls, found: Preparation) -> "SavedPreparation":
        tallies = {
            name: SavedTally(SavedLevels.of(levels), rows)
            for name, (levels, rows) in found.tallies.items()
        }
        return cls(found.medians, found.indicated, found.labelled, found.pooled, tallies)

    def restored(self, kinds: Mapping[str, str]) -> Preparation:
        names = {*self.medians, *self.labelled, *self.tallies}
        require(names <= kinds.keys(), "it prepares an unknown column")
        for name, median in self.medians.items():
            require(kinds[name] != "text" and isfinite(median), f"`{name}` cannot have its median")
        require(self.medians.keys() >= set(self.indicated), "a filled column has no median")
        require(self.tallies.keys() >= set(self.pooled), "a pooled column has no levels")
        tallies = {name: tally.restored() for name, tally in self.tallies.items()}
        return Preparation(self.medians, self.indicated, self.labelled, self.pooled, tallies)


class SavedDesign(Record):
    formula: str
    kinds: dict[str, ColumnKind]  # of each column
    dot: tuple[str, ...] = ()  # the columns that `.` stands for
    learned: dict[str, np.ndarray] = {}  # by the text of each transform
    levels: dict[str, SavedLevels] = {}  # by the text of each factor
    signs: dict[str, str] = {}
    conventions: dict[str, bool] = {}
    lenient: bool = False  # the formula is read by the looser rules of release 0.1.0
    rebased: tuple[tuple[str, str], ...] = ()  # each a term, and its factor that loses its baseline
    fields: dict[str, SavedField] = {}
    calendar: SavedCalendar | None = None
    preparation: SavedPreparation | None = None

    @classmethod
    def of(cls, design: Design) -> "SavedDesign":
        return cls(
            formula=design.text,
            kinds=design.scope.kinds,  # type: ignore[arg-type]
            dot=design.dot,
            learned=design.scope.learned,
            levels={text: SavedLevels.of(levels) for text, levels in design.levels.items()},
            signs=design.signs,
            conventions=design.conventions,
            lenient=not design.strict,
            rebased=design.rebased,
            fields={name: SavedField.of(field) for name, field in design.scope.fields.items()},
            calendar=SavedCalendar.of(design.scope.calendar) if design.scope.calendar else None,
            preparation=SavedPreparation.of(design.preparation) if design.preparation else None,
        )

    def restored(self) -> Design:
        require(self.kinds.keys() >= self.fields.keys(), "it describes an unknown column")
        fields = {name: field.restored(self.kinds[name]) for name, field in self.fields.items()}
        scope = Scope(kinds=dict(self.kinds), learned=self.learned, fields=fields)
        design = Design(
            text=self.formula,
            dot=self.dot,
            scope=replace(scope, calendar=self.calendar.restored(scope) if self.calendar else None),
            levels={text: levels.restored() for text, levels in self.levels.items()},
            signs=self.signs,
            conventions=self.conventions,
            strict=not self.lenient,
            rebased=self.rebased,
            preparation=self.preparation.restored(self.kinds) if self.preparation else None,
        )
        _check_variables(design)
        _check_transforms(design)
        return design


def _check_transforms(design: Design) -> None:
    """What a transform learned must give as many columns as its term has."""
    learned, kinds = design.scope.learned, design.scope.kinds
    if not learned:
        return
    row = Block({name: np.ones(1) for name, kind in kinds.items() if kind != "text"}, 0, 1)
    for coding in (coding for term in design.terms for coding in term.codings):
        variable = coding.variable
        if variable.text in design.levels or variable.is_timed:
            continue  # a factor's width comes from its levels, and one row has no lags
        if variable.text in learned and row.columns.keys() >= set(variable.columns()):
            with np.errstate(all="ignore"), suppress(FitlineError):  # 1 may be out of its range
                columns = coding.columns(design.scope.values(variable, UsableRows.all_of(row)))
                require(len(columns) == coding.width, f"`{variable.text}` has the wrong width")


def _check_variables(design: Design) -> None:
    """Each must have its columns' kinds, what its calls learned, and a tally of its levels."""
    formula, scope = design.formula, design.scope
    tallies = design.preparation.tallies if design.preparation else {}
    for variable in (formula.response, *formula.predictors, *formula.offsets):
        require(scope.kinds.keys() >= {*variable.columns()}, f"`{variable.text}` is of no kind")
        for call in learning_calls(variable):
            require(call.text in scope.learned, f"it lacks what `{call.text}` learned")
        if variable.text in design.levels and (tally := tallies.get(factor_column(variable) or "")):
            counted = tally.levels.positions.keys() >= {*design.levels[variable.text].labels}
            require(counted, f"a level of `{variable.text}` has no count of rows")
