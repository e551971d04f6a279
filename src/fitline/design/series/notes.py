"""What the reader of a fit with lags, a trend or a season should know."""

from fitline.design.series.calendar import Calendar
from fitline.formula.terms import Formula


def notes_on_time(calendar: Calendar, formula: Formula) -> list[str]:
    notes = []
    if calendar.time is None:
        notes.append("No time column was given, so each row is one period after the one before.")
    elif _looks_like_digits_of_dates(calendar):
        notes.append(
            f"`{calendar.time}` is read as plain numbers. If {calendar.origin} is a date, the turn "
            "of a month or year counts as a long gap: write dates, as 2024-01 or 2024-01-31."
        )
    units = [effect[0] for effect in formula.absorbed if effect == calendar.series[-1:]]
    if units and formula.own_lags:
        notes.append(
            f"With `{units[0]}` absorbed, the coefficient of `{formula.own_lags[0].text}` is "
            "biased, however many units there are (Nickell's bias). For a single lag of the "
            "response the bias is about -(1 + coefficient) / periods."
        )
    return notes


def _looks_like_digits_of_dates(calendar: Calendar) -> bool:
    """Such as 202401 or 20240131."""
    months = (calendar.origin, calendar.origin // 100)
    is_month = any(1900 <= each // 100 <= 2100 and 1 <= each % 100 <= 12 for each in months)
    return calendar.stepping == "number" and is_month and calendar.count > 31
