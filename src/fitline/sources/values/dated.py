"""The reading of a column of dates: its months and quarters, its century and its zone."""

from dataclasses import dataclass, replace

from fitline.exceptions import DataError
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Field
from fitline.sources.values.calendars import (
    DOUBTFUL_YEARS,
    are_periods,
    first_year_of,
    offsets_in_force,
)
from fitline.sources.values.cells import Form
from fitline.sources.values.dates import full_year
from fitline.sources.values.factors import as_levels
from fitline.sources.values.readings import ColumnReading
from fitline.sources.values.survey import MOST_LEVELS, Survey


@dataclass
class DateDecision:
    """What was inferred is added to `notes`."""

    name: str
    survey: Survey
    request: ColumnRequest
    earlier: Field  # the column as the model was fitted on it
    notes: list[str]

    def holds_periods(self) -> bool:
        if self.earlier.kind == "date":
            return True
        # Beside whole years or exact days, they are not steps of one calendar.
        is_alone = self.survey.forms.keys() <= {Form.PERIOD, Form.WORD, Form.NONE}
        levels = self.survey.levels - self.survey.blanks
        return is_alone and len(levels) <= MOST_LEVELS and are_periods(levels)

    def take_periods_as_words(self) -> None:
        forms = self.survey.forms
        codes = forms.pop(Form.PERIOD)
        if not forms and self.name not in self.request.labels:
            self.notes.append(
                f"`{self.name}` is read as levels: values like `{codes.text}` may not be months "
                "or quarters. For dates, write them as 2024M01 or 2024Q1."
            )
        if words := forms.get(Form.WORD):
            first = min(words, codes, key=lambda seen: seen.row)
            distinct = words.distinct + codes.distinct
            codes = replace(first, rows=words.rows + codes.rows, distinct=distinct)
        forms[Form.WORD] = codes

    def reading(self, found: Field) -> ColumnReading:
        """Dates with their century and zone. New rows that name neither take those of the fit."""
        survey, earlier = self.survey, self.earlier
        if period := survey.forms.get(Form.PERIOD):
            self.notes.append(
                f"In `{self.name}`, a value like `{period.text}` is a date, that of its first day. "
                f"For levels, write {as_levels(self.name)}."
            )
        if survey.short_years:
            found = replace(found, first_year=earlier.first_year or self._first_year())
        if not (survey.zones or survey.offsets):
            found = replace(found, zone=earlier.zone, offsets=earlier.offsets)
            return ColumnReading(
                found, self.request.options, is_local=bool(found.zone or found.offsets)
            )
        if len(survey.zones) == 1 and not survey.offsets:
            found = replace(found, zone=min(survey.zones))
        elif not survey.zones and (offsets := offsets_in_force(survey.offsets)):
            found = replace(found, offsets=offsets)
        else:
            self.notes.append(f"`{self.name}` has several time zones, so its dates are in UTC.")
        return ColumnReading(found, self.request.options)

    def _first_year(self) -> int:
        first_year = first_year_of(self.survey.short_years)
        if first_year is None:
            doubtful = min(set(self.survey.short_years).intersection(DOUBTFUL_YEARS))
            raise DataError(
                f"`{self.name}` has two-digit years, and their order does not show the century: "
                f"{doubtful} may be 19{doubtful} or 20{doubtful}. Write the years in four digits."
            )
        years = [full_year(year, first_year) for year in self.survey.short_years]
        span = f"run from {min(years)} to {max(years)}" if years[1:] else f"stand for {years[0]}"
        self.notes.append(f"In `{self.name}`, two-digit years {span}.")
        return first_year
