"""Dataclasses to strict JSON and back, guided by their annotations and never by the file."""

import math
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from fitline.estimators.contract import Estimator
from fitline.estimators.estimate import Estimate
from fitline.estimators.methods import estimator_named
from fitline.notes import Note, Topic

_RENAMED = {
    "misfit": "residual_combination",
    "loadings": "bread_factor",
    "blind": "unidentified",
    "islands": "components",
    "reach": "training_range",
}
_NOT_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_ARRAY_TYPES = {"f": "float64", "i": "int64", "u": "uint64", "b": "bool"}


def encode(value: Any) -> Any:
    """Fields whose metadata says {"saved": False} are left out."""
    if isinstance(value, Estimator):
        own = {key: encode(getattr(value, name)) for key, name in value.saved_fields.items()}
        return {"name": value.name, **own}
    if is_dataclass(value) and not isinstance(value, type):
        return {
            field.name: encode(getattr(value, field.name)) for field in _saved_fields(type(value))
        }
    if isinstance(value, np.ndarray):
        values = value.ravel().tolist()
        finite = np.isfinite(value).all()
        return {
            "type": _ARRAY_TYPES[value.dtype.kind],
            "shape": list(value.shape),
            "values": values if finite else encode(values),
        }
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def decode(kind: Any, data: Any) -> Any:
    """Raises TypeError, ValueError or KeyError if the data is not of that kind."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return decode(np.ndarray, data) if isinstance(data, dict) and "shape" in data else data
    if origin in (Union, UnionType):
        simple = [option for option in arguments if option is type(data)]
        records: Any = [o for o in arguments if is_dataclass(o) and isinstance(data, dict)]
        named = [option for option in records if data.keys() <= _hints(option).keys()]
        return decode((simple or named or arguments)[0], data)
    if origin is Literal:
        return arguments[arguments.index(data)]
    if kind is Estimator:
        estimator = estimator_named(data["name"])
        return estimator(
            **{name: decode(Any, data[key]) for key, name in estimator.saved_fields.items()}
        )
    if kind is Estimate and "estimator" not in data:
        data = data | {"estimator": _estimator_of(data)}
    if kind is Note:
        return (
            Note(Topic.METHOD, data)
            if isinstance(data, str)
            else Note(Topic(data["topic"]), data["text"])
        )
    if isinstance(kind, type) and is_dataclass(kind):
        data = {_RENAMED.get(key, key): value for key, value in data.items()}
        # A field added since the file was written takes its default.
        present = [
            f.name
            for f in _saved_fields(kind)
            if f.name in data or (f.default is MISSING and f.default_factory is MISSING)
        ]
        return kind(
            **{name: decode(_hints(kind)[name], _expect(dict, data)[name]) for name in present}
        )
    if kind is np.ndarray:
        if data["type"] not in _ARRAY_TYPES.values():
            raise ValueError(f"unknown array type {data['type']!r}")
        return np.array(_expect(list, data["values"]), data["type"]).reshape(data["shape"])
    if origin is dict:
        return {key: decode(arguments[1], item) for key, item in _expect(dict, data).items()}
    if origin is tuple and arguments[-1] is not ...:
        return tuple(decode(*pair) for pair in zip(arguments, _expect(list, data), strict=True))
    if origin in (tuple, list):
        return origin(decode(arguments[0], item) for item in _expect(list, data))
    if kind is float:
        return _NOT_FINITE[data] if isinstance(data, str) else _expect(int | float, data)
    return _expect(kind, data)


def _estimator_of(estimate: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 told its estimators apart by which fields they filled."""
    figures, log_variance = estimate["figures"], estimate["log_variance"]
    if estimate["joint_factor"]:
        return {"name": "two_stage", "joint_factor": estimate["joint_factor"]}
    if not log_variance:
        return {"name": "least_squares"}
    if "log_determinant" not in figures:
        count = figures["error_parameters"]
        return {"name": "feasible_weights", "log_variance": log_variance, "parameters": count}
    found = figures | {"name": "known_covariance", "variance": math.exp(log_variance["values"][0])}
    if "rho" not in figures:
        return found
    ways = (way for way in ("iterated", "two-step") if way in estimate["title"])
    return found | {"name": "autoregressive", "rho_from": next(ways, "given")}


def _expect(kind: Any, data: Any) -> Any:
    if not isinstance(data, kind):
        raise TypeError(f"found {type(data).__name__} in place of {kind}")
    return data


def _saved_fields(kind: Any) -> list[Any]:
    return [field for field in fields(kind) if field.metadata.get("saved", True)]


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)


def strict(value: Any) -> Any:
    """Plain data with None for every number that strict JSON cannot hold."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
