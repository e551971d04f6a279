"""Whole numbers and short text as raw columns, whichever library held them."""

from math import nan
from typing import Any

import numpy as np

from fitline.exceptions import DataError
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Coded
from fitline.sources.values import survey
from fitline.sources.values.cells import LARGEST_EXACT, Form
from fitline.sources.values.readings import as_labels
from fitline.sources.values.survey import Raw, categorical, typed

IN_DAYS = "durations are counted in days"


def whole_numbers(values: np.ndarray, absent: np.ndarray | None, is_label: bool) -> Raw:
    """Integers, of which `absent` are missing. Ids too large for a float become levels."""
    if is_label and exceeds_floats(values):
        coded = as_labels(values)
        codes = coded.codes if absent is None else np.where(absent, -1, coded.codes)
        return categorical(Coded(codes, coded.labels))
    if absent is None:
        return typed(values, Form.NUMBER)
    return typed(np.where(absent, nan, values), Form.NUMBER, int(np.count_nonzero(~absent)))


def exceeds_floats(integers: np.ndarray) -> bool:
    if integers.itemsize < 8 or not len(integers):
        return False
    return max(int(integers.max()), -int(integers.min())) > LARGEST_EXACT


def unusable(name: str, what: object) -> DataError:
    return DataError(f"`{name}` holds {what} values, which are not numbers, dates or text.")


def read_texts(values: list[Any], request: ColumnRequest) -> Raw:
    """A short list of strings and None."""
    return survey.text(coded(values), request.options)


def coded(values: list[Any]) -> Coded:
    labels = sorted(set(values) - {None})
    position = {None: -1} | {label: code for code, label in enumerate(labels)}
    return Coded(np.fromiter(map(position.__getitem__, values), np.int32, len(values)), labels)
