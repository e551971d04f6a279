"""Choose a column's type and conventions from its survey, or refuse where two are possible."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from fitline.exceptions import DataError
from fitline.sources.options import ReadOptions, override
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Field, Kind
from fitline.sources.values.calendars import (
    first_year_of,
)
from fitline.sources.values.cells import Form
from fitline.sources.values.dated import DateDecision
from fitline.sources.values.dates import USUAL_FIRST_YEAR
from fitline.sources.values.factors import FactorDecision, as_levels
from fitline.sources.values.readings import ColumnReading
from fitline.sources.values.survey import FormCount, Survey
from fitline.wording import quoted

MARKED = (Form.POINT, Form.COMMA, Form.POINT_OR_THOUSANDS, Form.COMMA_OR_THOUSANDS)
FORMS: dict[Kind, tuple[Form, ...]] = {
    "number": (Form.NUMBER, Form.WHOLE, Form.CODE, *MARKED),
    "date": (Form.DATE, Form.DAY_FIRST, Form.MONTH_FIRST, Form.EITHER_FIRST, Form.PERIOD),
    "boolean": (Form.BOOLEAN,),
    "text": (Form.WORD,),
}
CONVENTIONAL = (Form.COMMA_OR_THOUSANDS, Form.MONTH_FIRST, Form.EITHER_FIRST)
NOUNS = {"number": "numbers", "date": "dates", "boolean": "true and false"}
FEW_LEVELS = 10
_MEASURE = re.compile(
    r"[-+]?\d[\d.,]* ?(?!(?:st|nd|rd|th)$)(?![-_/:]|[QHW]\d)([^\d.,]{1,12}\d?)"
    r"|([A-Z]{3} (?=\d+[.,])|(?:USD|EUR|GBP|JPY|CHF|CNY|INR|[A-Z]{1,2}\$|Rs\.?) ?)\d[\d.,]*"
)
_NO_EARLIER = Field("number")
_FRACTION = re.compile(r"\d+[.,]0*[1-9]\d*")  # as labels, 1.1 and 1.10 differ


@dataclass
class Decision:
    """The reading of one column, with notes on whatever was inferred for it."""

    name: str
    survey: Survey
    request: ColumnRequest
    marks: Collection[Form]  # the decimal marks that other columns prove
    separator: str | None  # None where the source holds types of its own
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.options: ReadOptions = self.request.options
        self.earlier = (self.request.earlier or {}).get(self.name, _NO_EARLIER)
        self.factor = FactorDecision(self.name, self.survey, self.request, self.notes)
        self.dates = DateDecision(self.name, self.survey, self.request, self.earlier, self.notes)

    def reading(self) -> ColumnReading:
        if Form.LEVEL in self.survey.forms:
            return self.factor.categories()
        if not self._has_value_labels():
            is_recoded = self.earlier.codes and self.name in self.request.texts
            return self.factor.labelled_as(self.earlier) if is_recoded else self._unlabelled()
        if labelled := self.factor.value_labels():
            return labelled
        reading = self._unlabelled()
        if reading.field.kind != "number":
            return reading
        codes = tuple(self.factor.numbers_of_labels().items())
        return replace(reading, field=replace(reading.field, codes=codes))

    def _has_value_labels(self) -> bool:
        """Text codes in new rows stay codes, if that is what the model was fitted on."""
        if not self.survey.value_labels or self.options.value_labels is False:
            return False
        is_new_text = self.name in self.request.texts and Form.NUMBER not in self.survey.forms
        return bool(self.earlier.codes) or not is_new_text

    def _unlabelled(self) -> ColumnReading:
        if Form.PERIOD in self.survey.forms and not self.dates.holds_periods():
            self.dates.take_periods_as_words()
        return self._as_labels() if self.name in self.request.labels else self._as_values()

    def _as_values(self) -> ColumnReading:
        kinds = [kind for kind in FORMS if self._seen(FORMS[kind])]
        if not kinds:
            kinds = ["text" if Form.NONE in self.survey.forms else "number"]
        if len(kinds) > 1:
            self._check_mixture(kinds)
        if "text" in kinds:
            self._check_measures()
            return self.factor.text()
        other = {"number": self._decimal_comma, "date": self._day_first}.get(kinds[0], bool)()
        self.notes += [f"In `{self.name}`, {style}." for style in sorted(self.survey.styles)]
        self._note_blanks(self.survey.blanks - {"NA", "NaN", "nan"})
        if none := self.survey.forms.get(Form.NONE):
            self._note_blanks({none.text})
        convention = other if other or self._seen(CONVENTIONAL) else None
        sign = max(self.survey.units, default=None)
        found = Field(kinds[0], sign=sign, convention=convention)
        return (
            self.dates.reading(found) if kinds[0] == "date" else ColumnReading(found, self.options)
        )

    def _as_labels(self) -> ColumnReading:
        """For a column of labels, whatever is not plainly of one type is text."""
        forms = self.survey.forms
        if self.name in self.request.texts and not self.survey.converted:
            return self.factor.text()
        if forms.keys() == {Form.PERIOD}:
            years = self.survey.short_years
            first_year = first_year_of(years) if years else USUAL_FIRST_YEAR
            return self.factor.periods(first_year) if first_year else self.factor.text()
        fractions = (level for level in sorted(self.survey.levels) if _FRACTION.fullmatch(level))
        if twins := _first_alike({level: level.rstrip("0") for level in fractions}):
            self.notes.append(f"In `{self.name}`, {quoted(twins)} are kept as separate labels.")
        elif not (forms.keys() & {Form.WORD, Form.CODE, Form.NONE} or any(self.survey.units)):
            try:
                return self._as_values()
            except DataError:
                self.notes.clear()
        return self.factor.text()

    def _seen(self, forms: Iterable[Form]) -> list[FormCount]:
        return [self.survey.forms[form] for form in forms if form in self.survey.forms]

    def _check_mixture(self, kinds: list[Kind]) -> None:
        """Words with a few numbers among them are levels. Any other mixture is refused."""
        rows = {kind: sum(seen.rows for seen in self._seen(FORMS[kind])) for kind in kinds}
        main = max((kind for kind in kinds if kind != "text"), key=rows.__getitem__)
        usual = self._seen(FORMS[main])
        words = self.survey.forms.get(Form.WORD)
        if (
            words
            and words.rows > rows[main]
            and words.distinct >= sum(seen.distinct for seen in usual)
            and not self.survey.converted
        ):
            self.notes.append(
                f"`{self.name}` is mostly words, so values like `{usual[0].text}` are levels too."
            )
            return
        strays = self._seen(form for kind in kinds if kind != main for form in FORMS[kind])
        stray = min(strays, key=lambda seen: seen.row)
        if not stray.text:
            raise DataError(f"`{self.name}` holds {NOUNS[main]}, but not in {stray.source}.")
        if len(stray.text.split()) > 3:
            raise DataError(
                f"`{self.name}` holds {NOUNS[main]}, but {_place(stray)}, which reads as a note. "
                "Move it to a column of its own, or remove it."
            )
        raise DataError(
            f"`{self.name}` holds {NOUNS[main]}, but {_place(stray)}. Correct it, or pass "
            f"{override('missing', stray.text[:60])} if it means missing, or write "
            f"{as_levels(self.name)} if the values are labels."
        )

    def _check_measures(self) -> None:
        """Numbers typed with their unit, like `12 kg`, must not quietly become levels."""
        levels, words = self.survey.levels, self.survey.forms.get(Form.WORD)
        matches = (_MEASURE.fullmatch(level.strip()) for level in levels)
        units = Counter((match[1] or match[2]).strip() for match in matches if match)
        if not words:
            return
        unit, count = max(units.items(), key=lambda item: item[::-1], default=("", 0))
        # Units may be mixed, as in kg and lb or 1.2K and 3M. But 1a and 1b are labels.
        count = max(count, sum(n for each, n in units.items() if each[1:] or each in "KkMBmg"))
        if 2 * count <= len(levels):
            if 2 * sum(level[:1].isdigit() for level in levels) > max(len(levels), 2 * FEW_LEVELS):
                self.notes.append(
                    f"`{self.name}` is read as levels: `{words.text[:60]}` is not a number or date."
                )
            return
        if count > FEW_LEVELS or (count > 2 and 2 * count > words.rows):
            raise DataError(
                f"`{self.name}` holds numbers with the unit `{unit}`: {_place(words)}. Remove the "
                f"unit, or write {as_levels(self.name)} if the values are labels."
            )
        self.notes.append(f"`{self.name}` is read as levels, because of the unit `{unit}`.")

    def _decimal_comma(self) -> bool:
        forms = self.survey.forms
        self._check_units()
        if self.separator is None and forms.keys() - {Form.NUMBER}:
            self.notes.append(f"`{self.name}` holds numbers stored as text, read as numbers.")
        if self.options.decimal:
            comma = self.options.decimal == ","
            self._refuse_any(Form.POINT if comma else Form.COMMA, "decimal", self.options.decimal)
            return comma
        self._refuse_both(Form.POINT, Form.COMMA, "decimal points and decimal commas")
        doubtful = self._seen((Form.COMMA_OR_THOUSANDS, Form.POINT_OR_THOUSANDS))
        comma = Form.COMMA in forms
        if doubtful and not comma and Form.POINT not in forms:
            comma = self._mark_of_other_columns(doubtful[0])
        if comma:
            self.notes.append(f"In `{self.name}`, a comma is the decimal mark.")
        if (Form.POINT_OR_THOUSANDS if comma else Form.COMMA_OR_THOUSANDS) in forms:
            self.survey.styles.add("thousands separators are ignored")
        return comma

    def _mark_of_other_columns(self, doubtful: FormCount) -> bool:
        """Whether the decimal mark is a comma, in a column of values like 1,234 or 1.234."""
        marks = set(self.marks)
        only_points = Form.COMMA_OR_THOUSANDS not in self.survey.forms
        earlier = self.earlier.convention
        if earlier is not None and not marks and not (only_points and self.separator == ","):
            return earlier
        usual = only_points and not marks and self.separator != ";" and not earlier
        if marks == {Form.POINT} or usual:
            return False
        if marks == {Form.COMMA} and (self.separator == ";" or not only_points):
            return True
        raise DataError(
            f"`{self.name}` can be read in two ways: {_place(doubtful)}, where the mark may "
            f"separate thousands or decimals. Name the decimal mark: {override('decimal', '.')} "
            f"or {override('decimal', ',')}."
        )

    def _check_units(self) -> None:
        units = self.survey.units
        signs = sorted(units.keys() - {""})
        if len(signs) > 1 or ("%" in units and "" in units):
            raise DataError(
                f"`{self.name}` mixes units, as in {quoted(units.values())}. Give it one unit."
            )
        if signs:
            meaning = "divides by 100" if signs == ["%"] else "is ignored"
            self.notes.append(f"In `{self.name}`, the sign {signs[0]} {meaning}.")

    def _day_first(self) -> bool:
        forms, given = self.survey.forms, self.options.day_first
        if given is not None:
            self._refuse_any(Form.MONTH_FIRST if given else Form.DAY_FIRST, "day_first", given)
            return given
        self._refuse_both(Form.DAY_FIRST, Form.MONTH_FIRST, "day-first and month-first dates")
        if Form.DAY_FIRST in forms or Form.MONTH_FIRST in forms:
            first = "day" if Form.DAY_FIRST in forms else "month"
            self.notes.append(f"The dates in `{self.name}` have the {first} first.")
        elif self.earlier.convention is not None:
            return self.earlier.convention
        elif doubtful := forms.get(Form.EITHER_FIRST):
            raise DataError(
                f"The dates in `{self.name}` may have the day or the month first: "
                f"{_place(doubtful)}. Pass {override('day_first', True)} or "
                f"{override('day_first', False)}."
            )
        return Form.DAY_FIRST in forms

    def _refuse_any(self, form: Form, option: str, value: object) -> None:
        if seen := self.survey.forms.get(form):
            raise DataError(
                f"`{self.name}` does not fit {override(option, value)}: {_place(seen)}."
            )

    def _refuse_both(self, one: Form, other: Form, what: str) -> None:
        if len(both := self._seen((one, other))) == 2:
            raise DataError(f"`{self.name}` mixes {what}: {_place(both[0])}; {_place(both[1])}.")

    def _note_blanks(self, blanks: set[str]) -> None:
        if inferred := sorted(blanks.difference(self.options.missing)):
            self.notes.append(f"In `{self.name}`, {quoted(inferred, 'or')} is read as missing.")


def _place(seen: FormCount) -> str:
    return f"row {seen.row + 1} of {seen.source} has `{seen.text[:60]}`"


def _first_alike(keys: dict[str, str]) -> tuple[str, str] | None:
    """The first two labels that have the same key."""
    first: dict[str, str] = {}
    for label, key in keys.items():
        if first.setdefault(key, label) != label:
            return first[key], label
    return None
