"""Plain arrays as named columns, so that they take the same path as any table."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.exceptions import DataError
from fitline.formula.tokens import quote
from fitline.wording import counted

RESPONSE = "y"


def predictor_columns(X: Any) -> dict[str, Any]:
    """x1, x2, ... for an array; a frame keeps the names of its columns."""
    if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
        if len(set(X.columns)) < len(X.columns):
            raise DataError("Two columns of X have the same name.")
        return {name: X[name] for name in X.columns}
    try:
        is_masked = hasattr(X, "recordmask")  # converting it would lose the mask
        array = X if is_masked else np.asarray(X)
    except ValueError:
        raise DataError("The rows of X differ in length.") from None
    if array.ndim not in (1, 2):
        raise DataError(
            f"X must be a table with one row for each observation, not of shape {array.shape}."
        )
    if array.dtype == bool:  # numbers, so that the terms are x1, x2 and not x1[T.True]
        array = array.view(np.uint8)
    columns = [array] if array.ndim == 1 else array.T
    return {f"x{j + 1}": column for j, column in enumerate(columns)}


def one_column(name: str, values: Any, rows: int | None = None) -> Any:
    """A vector given beside X, which may be a table of one column."""
    if not hasattr(values, "__len__") or isinstance(values, str):
        raise DataError(f"{name} must hold one value for each row of X, not {values!r}.")
    shape = getattr(values, "shape", (len(values),))
    if len(shape) != 1:
        if shape[1:] != (1,):
            raise DataError(f"{name} must be a single column, not of shape {shape}.")
        values = np.asarray(values)[:, 0]
    if rows is not None and len(values) != rows:
        raise DataError(f"X has {counted(rows, 'row')}, but {name} has {len(values):,}.")
    return values


def as_table(
    X: Any, y: Any, intercept: bool, options: dict[str, Any]
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The formula, data and options that say the same as arrays do."""
    data = predictor_columns(X)
    terms = [quote(name) for name in data]
    rows = len(X)
    indexes = [X.index] if _is_pandas(X) else []

    def add(name: str, values: Any) -> str:
        """Adds a column to the data, and gives the free name that it took."""
        if _is_pandas(values):
            indexes.append(values.index)
            if not values.index.equals(indexes[0]):
                raise DataError(
                    f"The index of {name} differs from the others', so its rows may be out of "
                    "step. Align them first."
                )
        column = one_column(name, values, rows)
        while name in data:
            name += "_"
        data[name] = column
        return name

    if not intercept:
        terms.insert(0, "0")
    response = add(RESPONSE, y)
    formula = f"{response} ~ {' + '.join(terms) or '1'}"
    named = dict(options)
    for name in ("weights", "time"):
        if not isinstance(options.get(name), str | None):
            named[name] = add(name, options[name])
    if not isinstance(options.get("cluster"), str | None):
        ways = _cluster_ways(options["cluster"], rows)
        named["cluster"] = [way if isinstance(way, str) else add("cluster", way) for way in ways]
    return formula, data, named


def _cluster_ways(cluster: Any, rows: int) -> list[Any]:
    """One vector for each cluster variable, from a vector, a list of them, or a table."""
    if isinstance(cluster, list | tuple) and len(cluster) != rows:
        holds_vectors = all(hasattr(way, "__len__") for way in cluster)
        return list(cluster) if holds_vectors else [cluster]
    if np.ndim(cluster) == 2:
        return list(predictor_columns(cluster).values())
    return [cluster]


def named_columns(new: Any, design: Design, y: Any = None) -> Any:
    """New rows for a model. An array takes the names x1, x2, ... of a fit from arrays."""
    if _lacks_names(new):
        new = _numbered_columns(new, design)
    elif isinstance(new, Mapping) and any(map(_is_scalar, new.values())):
        rows = next((len(each) for each in new.values() if _is_column(each)), 1)
        new = {name: _repeated(each, rows) for name, each in new.items()}
    if y is None:
        return new
    columns = new if isinstance(new, dict) else predictor_columns(new)
    return columns | {design.formula.response.columns()[0]: one_column(RESPONSE, y)}


def _is_scalar(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str) or not (isinstance(value, Iterable) or hasattr(value, "__len__"))


def _is_column(value: Any) -> bool:
    return not _is_scalar(value) and hasattr(value, "__len__")


def _repeated(value: Any, rows: int) -> Any:
    """A single value stands for itself in every row."""
    if not _is_scalar(value):
        return value
    return np.repeat(value, rows) if isinstance(value, np.ndarray | np.generic) else [value] * rows


def _lacks_names(new: Any) -> bool:
    if isinstance(new, np.ndarray):
        return new.dtype.names is None
    if isinstance(new, list):  # of rows or numbers, and not of paths or dicts
        return bool(new) and isinstance(new[0], list | tuple | np.ndarray | int | float)
    if _is_pandas(new):
        return not any(isinstance(name, str) for name in getattr(new, "columns", ()))
    return False


def _numbered_columns(new: Any, design: Design) -> dict[str, Any]:
    names = {name for variable in design.formula.predictors for name in variable.columns()}
    if not all(name.startswith("x") and name[1:].isdigit() for name in names):
        raise DataError(
            "The model was fitted on named columns, so new rows need names too: give a frame "
            "or a dict."
        )
    width = max((int(name[1:]) for name in names), default=0)
    is_one_row = np.ndim(new) == 1 and width > 1
    columns = predictor_columns([new] if is_one_row else new)
    if names and len(columns) != width:
        raise DataError(
            f"The model was fitted on {counted(width, 'column')}, but the new rows have "
            f"{len(columns)}."
        )
    return columns


def _is_pandas(values: Any) -> bool:
    return hasattr(values, "iloc")
