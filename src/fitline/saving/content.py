"""Between a model's record and the plain data that a file or a pickle holds."""

import math
from pkgutil import resolve_name
from typing import Any

import msgspec
import numpy as np

from fitline.saving.arrays import ArrayTable, SavedArray
from fitline.saving.record import Count, Record

# The record of each kind of model. Each is imported when first used, as its estimator is.
SCHEMAS = {
    "least_squares": "fitline.saving.fit:SavedFit",
    "grouped": "fitline.saving.grouped:SavedGroupedFit",
    "penalised": "fitline.saving.penalised:SavedPenalisedFit",
    "sparse": "fitline.saving.penalised:SavedSparseFit",
}


class _ArrayPosition(msgspec.Struct, forbid_unknown_fields=True):
    array: Count


def content_of(kind: str, record: Record) -> dict[str, Any]:
    """Plain data that strict JSON can hold."""
    table = ArrayTable()

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return _ArrayPosition(table.position(value))
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"a saved model cannot hold a {type(value).__name__}")

    model = _spelt_out(msgspec.to_builtins(record, enc_hook=plain))
    return {"kind": kind, "model": model, "arrays": msgspec.to_builtins(table.saved)}


def record_in(content: dict[str, Any]) -> Record:
    """Raises ValueError for an unknown key, a missing key or a value of the wrong type."""
    arrays = [saved.restored() for saved in msgspec.convert(content["arrays"], list[SavedArray])]

    def array_at(_: type, position: Any) -> np.ndarray:
        return arrays[msgspec.convert(position, _ArrayPosition).array]

    schema = resolve_name(SCHEMAS[content["kind"]])
    # The lax mode reads "nan", "inf" and "-inf" where the schema has a number.
    try:
        return msgspec.convert(content["model"], schema, strict=False, dec_hook=array_at)
    except msgspec.ValidationError as problem:  # which older versions do not count a ValueError
        raise ValueError(str(problem)) from None


def _spelt_out(value: Any) -> Any:
    """With text for each number that JSON lacks."""
    if isinstance(value, dict):
        return {key: _spelt_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelt_out(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
