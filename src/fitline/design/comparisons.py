"""The two sides of a comparison, put in the same terms by what their columns mean."""

from collections.abc import Sequence
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np

from fitline.design.conditions import among
from fitline.design.levels import UnknownLevel
from fitline.exceptions import FormulaError
from fitline.formula.expressions import Expression
from fitline.sources.table import Coded, Field
from fitline.sources.values.calendars import in_utc
from fitline.sources.values.cells import Form, read_cell
from fitline.sources.values.spellings import respelled
from fitline.wording import did_you_mean, quoted

EQUALITIES = ("==", "!=")


class Side(NamedTuple):
    field: Field
    values: Any  # a column, or one constant


def require_comparable(comparison: Expression, symbol: str, left: Field, right: Field) -> None:
    """Text goes with text, with a date that it spells, or with the code that it labels."""
    kinds = {left.kind, right.kind}
    if kinds == {"date", "number"} and len(list(comparison.columns())) == 1:
        raise FormulaError(f'In `{comparison.text}`, write the date in quotes, as "2024-12-31".')
    if "text" not in kinds or "date" in kinds:
        return
    if kinds == {"text", "number"} and _codes(left, right):
        return
    if kinds == {"text", "number"} and symbol in EQUALITIES:
        raise FormulaError(
            f"In `{comparison.text}`, one side is text and the other is numbers. Put quotes "
            "around text, and none around numbers."
        )
    if kinds != {"text"} or not (symbol in EQUALITIES or left.ordered or right.ordered):
        raise FormulaError(
            f"In `{comparison.text}`, text can only be compared with other text, by == or !=, "
            "unless it is an ordered categorical."
        )
    if symbol not in EQUALITIES and left.ordered and right.ordered and left.order != right.order:
        raise FormulaError(f"In `{comparison.text}`, the two sides have different ordered levels.")


def in_same_terms(comparison: Expression, symbol: str, left: Side, right: Side) -> tuple[Any, Any]:
    """Text becomes a date, a code or a rank, or else takes the other side's spelling."""
    if left.field.kind != "text":
        if right.field.kind != "text":
            return left.values, right.values
        return in_same_terms(comparison, symbol, right, left)[::-1]
    if right.field.kind == "date":
        return days(left.values, right.field), right.values
    rule = right.field.spellings if left.field.spellings == "keep" else left.field.spellings
    if right.field.kind != "text":
        codes = _codes(left.field, right.field)
        return _looked_up(comparison, left.values, codes, rule), right.values
    if symbol in EQUALITIES:
        if isinstance(left.values, Coded):  # its labels may hold several spellings
            return _spelled_as(left.values, right.values, rule), right.values
        return left.values, _spelled_as(right.values, left.values, rule)
    order = (left.field if left.field.ordered else right.field).order or ()
    ranks = {level: float(rank) for rank, level in enumerate(order)}
    first, second = (_looked_up(comparison, side.values, ranks, rule) for side in (left, right))
    return first, second


def is_among(comparison: Expression, subject: Side) -> Any:
    """Whether each row's value is one of those that the comparison lists."""
    field, values = subject
    texts = [member for member in comparison.value if isinstance(member, str)]
    numbers = [member for member in comparison.value if not isinstance(member, str)]
    if field.kind == "date":
        return among(values, [*numbers, *(days(text, field) for text in texts)])
    if field.kind != "text":
        codes = _codes(field)
        labelled = (_looked_up(comparison, text, codes, field.spellings) for text in texts)
        return among(values, [*numbers, *labelled])
    labels = [label for label, code in _codes(field).items() if code in numbers]
    wanted = {*texts, *labels}
    return among(
        Coded(values.codes, respelled(values.labels, wanted, field.spellings)), list(wanted)
    )


def days(text: Any, field: Field | None = None) -> float:
    """A quoted date, month or quarter. One that names no zone is in that of the `field`."""
    cell = read_cell(text if isinstance(text, str) else "")
    if cell.form in (Form.DATE, Form.PERIOD) and cell.short_year is None:
        moment, is_plain = cell.value, cell.offset is None
    else:
        is_plain = not (isinstance(text, str) and text.endswith("Z"))
        try:
            written = np.datetime64(text if is_plain else text[:-1])
        except (ValueError, TypeError):
            raise FormulaError(
                'A date can only be compared with one written as "2024-12-31".'
            ) from None
        moment = float((written - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    return float(in_utc(np.array([moment]), field)[0]) if field and is_plain else moment


def _codes(*fields: Field) -> dict[str, float]:
    """The number behind each value label, of the text side if both have them."""
    codes = next((each.codes for each in fields if each.codes and each.kind == "text"), None)
    pairs = codes or (pair for each in fields for pair in each.codes)
    return {label: code for label, code in pairs if not isnan(code)}


def _labels(text: str | Coded) -> Sequence[str]:
    return [text] if isinstance(text, str) else text.labels


def _spelled_as(text: Any, other: Any, rule: Any) -> Any:
    labels = respelled(_labels(text), _labels(other), rule)
    return labels[0] if isinstance(text, str) else Coded(text.codes, labels)


def _looked_up(comparison: Expression, text: Any, numbers: dict[str, float], rule: Any) -> Any:
    """The number of each row's level, or of one quoted level."""
    labels = respelled(_labels(text), numbers, rule)
    codes = 0 if isinstance(text, str) else text.codes
    found = np.array([*(numbers.get(label, nan) for label in labels), nan])[codes]
    if np.count_nonzero(unknown := np.isnan(found) & (codes >= 0)):
        label = labels[np.ravel(codes)[unknown.argmax()]]
        message = (
            f"In `{comparison.text}`, `{label}` is not one of the levels "
            f"{quoted(list(numbers), most=12)}.{did_you_mean(label, list(numbers))}"
        )
        if isinstance(text, str):
            raise FormulaError(message)
        places = np.flatnonzero(unknown).tolist()  # the caller knows these rows' numbers
        reasons = [f"`{comparison.text}` cannot place `{labels[text.codes[at]]}`" for at in places]
        raise UnknownLevel(message, places, reasons)
    return found
