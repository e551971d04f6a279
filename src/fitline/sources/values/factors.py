"""The levels of a column of text, categories or labelled codes: their names and their order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isnan

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Field, Spellings
from fitline.sources.values.cells import missing_spellings, read_cell, spell, tidy
from fitline.sources.values.readings import ColumnReading
from fitline.sources.values.spellings import (
    are_one_level,
    are_short_codes,
    are_short_names,
    are_slips,
    looks_random,
    twins_among,
)
from fitline.sources.values.survey import MOST_LEVELS, Survey, plain_code
from fitline.wording import quoted


@dataclass
class FactorDecision:
    """The reading of one column as levels. What was inferred is added to `notes`."""

    name: str
    survey: Survey
    request: ColumnRequest
    notes: list[str]

    def text(self) -> ColumnReading:
        options = self.request.options
        if blanks := sorted(self.survey.blanks.difference(options.missing)):
            self.notes.append(
                f"In `{self.name}`, {quoted(blanks, 'or')} is read as missing. For a level, pass "
                f"{override('not_missing', blanks[0])}."
            )
        untidy = {label: name for label in self.survey.levels if (name := tidy(label)) != label}
        for label, name in sorted(untidy.items()):
            if name and name in self.survey.levels:
                self.notes.append(f"In `{self.name}`, {quoted([label, name])} are one level.")
                break
        return self._sorted(ColumnReading(Field("text"), options))

    def periods(self, first_year: int) -> ColumnReading:
        """Months or quarters as levels: spelled as they are, in the calendar's order."""
        reading = self.text()
        if not reading.field.levels:
            return reading
        starts = {name: read_cell(name, set(), first_year).value for name in reading.field.levels}
        order = tuple(sorted(starts, key=starts.__getitem__))
        return replace(reading, field=replace(reading.field, order=order, ordered=True))

    def categories(self) -> ColumnReading:
        reading = ColumnReading(Field("text"), self.request.options, categorical=True)
        orders = self.survey.orders
        if not orders:
            return self._sorted(reading)
        longest = max(sorted(orders), key=len)
        others = orders - {longest}
        agree = all(order == tuple(filter(set(order).__contains__, longest)) for order in others)
        if not agree or self.survey.converted or not self.survey.levels.issubset(longest):
            self.notes.append(f"The order of `{self.name}` varies, so its levels are sorted.")
            return self._sorted(reading)
        return self._listed(reading, longest, declared=True)

    def value_labels(self) -> ColumnReading | None:
        """Levels in the order of their codes; None where the model is to see the codes."""
        labels, options = self.survey.value_labels, self.request.options
        blank = missing_spellings(options).difference(labels).union(options.missing)
        code_of = {text: plain_code(text) for text in self.survey.levels}
        used = set(code_of.values()) - blank
        numbers = {code: read_cell(code).value for code in used}
        ordered = not any(map(isnan, numbers.values()))
        codes = sorted(used, key=numbers.__getitem__) if ordered else sorted(used)
        if not used.issubset(labels) or len(code_of) > MOST_LEVELS:
            if named := [code for code in codes if code in labels]:
                self.notes.append(
                    f"`{self.name}` is read as {'numbers' if ordered else 'its codes'}, because "
                    f"only some of its values have labels, such as {named[-1]} for "
                    f"`{labels[named[-1]]}`."
                )
            return None
        repeats_codes = all(read_cell(labels[code]).value == numbers[code] for code in codes)
        if repeats_codes and self.name not in self.request.texts:
            return None
        if self.name in self.request.numbers and ordered:
            self.notes.append(f"`{self.name}` is read as its codes, since a number is needed.")
            return None
        names = {code: labels[code] for code in codes}
        if len(set(names.values())) < len(names):
            names = {code: f"{label} ({code})" for code, label in names.items()}
        self.notes.append(
            f"`{self.name}` is read as levels, named by its value labels. For its codes, "
            f"pass {override('value_labels', False)}."
        )
        names = {code: name for code, name in names.items() if name not in options.missing}
        order = tuple(names.values())
        known = self.numbers_of_labels() | {names[code]: numbers[code] for code in names}
        rule = self._rule() if not twins_among(order) else "keep"
        field = Field("text", order, ordered, codes=tuple(known.items()), spellings=rule)
        renamed = {text: names.get(code) for text, code in code_of.items()}
        return ColumnReading(replace(field, levels=order), options, True, renamed)

    def labelled_as(self, fitted: Field) -> ColumnReading:
        """New rows for a labelled column, which may hold its labels or its codes."""
        labels = dict(fitted.codes)
        renamed = {spell(code): label for label, code in fitted.codes if spell(code) not in labels}
        return ColumnReading(Field("text"), self.request.options, renamed=renamed)

    def numbers_of_labels(self) -> dict[str, float]:
        """The code of each value label that has only one; NaN if the code is not a number."""
        labels = self.survey.value_labels
        uses = Counter(labels.values())
        return {label: read_cell(code).value for code, label in labels.items() if uses[label] == 1}

    def _sorted(self, reading: ColumnReading) -> ColumnReading:
        """Give all parts the same labels, where the survey has listed every one."""
        if self.survey.converted or len(self.survey.levels) > MOST_LEVELS:
            return reading
        return self._listed(reading, list(self.survey.levels), declared=False)

    def _listed(
        self, reading: ColumnReading, labels: Sequence[str], declared: bool
    ) -> ColumnReading:
        names = reading.level_names(labels)
        rule, renamed = self._merging(labels, names)
        distinct = dict.fromkeys(renamed.get(name, name) for name in names if name is not None)
        levels = tuple(distinct if declared else sorted(distinct))
        order, ordered = (levels, self.survey.ordered) if declared else (None, False)
        field = Field("text", order, ordered, spellings=rule, levels=levels)
        return ColumnReading(field, reading.options, reading.categorical, renamed)

    def _rule(self) -> Spellings:
        if self.name in self.request.ids or len(self.survey.levels) > MOST_LEVELS:
            return "keep"
        rule: Spellings = self.request.options.spellings or "words"
        return rule

    def _merging(
        self, labels: Sequence[str], names: Sequence[str | None]
    ) -> tuple[Spellings, dict[str, str]]:
        """The rule that suits the column, and the commonest spelling of each word with several."""
        if self.name in self.request.texts or len(labels) > MOST_LEVELS:
            return "keep", {}  # new rows are matched with the fit's levels, not with each other
        rule = self._rule()
        distinct = {name for name in names if name is not None}
        groups = twins_among(distinct)
        if not groups:
            return rule, {}
        rows: Counter[str | None] = Counter()
        for label, name in zip(labels, names, strict=True):
            rows[name] += self.survey.counts.get(label, 0)
        mistyped = not self.survey.orders and are_slips(groups, rows)
        are_ranks = rule == "words" and self.survey.ordered
        if are_ranks or 2 * sum(map(looks_random, distinct)) > len(distinct):
            rule = "keep"
        elif rule == "words" and (are_short_names(groups, distinct) or mistyped):
            rule = "merge"

        merged = [twins for twins in groups if are_one_level(twins, rule)]
        renamed = {}
        for twins in merged:
            commonest = min(twins, key=lambda name: (-rows[name], name.isupper(), len(name), name))
            renamed.update(dict.fromkeys(twins, commonest))
        if merged:
            self._note_merged(merged, renamed)
        self._check_kept([twins for twins in groups if twins[0] not in renamed], rule)
        return rule, renamed

    def _note_merged(self, merged: list[list[str]], renamed: dict[str, str]) -> None:
        first, others = merged[0], [renamed[twins[0]] for twins in merged[1:]]
        likewise = f" So are the spellings of {quoted(others)}." if others else ""
        self.notes.append(
            f"In `{self.name}`, {quoted(first)} are read as one level, `{renamed[first[0]]}`."
            f"{likewise} To keep them apart, pass {override('spellings', 'keep')}."
        )

    def _check_kept(self, kept: list[list[str]], rule: Spellings) -> None:
        doubtful = next(filter(are_short_codes, kept), None)
        if doubtful and rule == "words" and not self.survey.orders:
            raise DataError(
                f"In `{self.name}`, {quoted(doubtful)} may be different codes, or one code typed "
                f"in several ways. Pass {override('spellings', 'keep')} or "
                f"{override('spellings', 'merge')}."
            )
        if kept and self.request.options.spellings != "keep":
            self.notes.append(
                f"In `{self.name}`, {quoted(kept[0])} differ only in case, spacing or a full "
                "stop. They are kept apart, as ids or codes."
            )


def as_levels(name: str) -> str:
    """How a formula makes a factor of a column."""
    return f"C({name})" if name.isidentifier() else f"C(`{name}`)"
