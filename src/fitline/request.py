"""What the user asked for: checked once here, saved with a model, and printed as a command."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from fitline.exceptions import FitlineError, one_of
from fitline.wording import did_you_mean

METHODS = ("ols", "gls", "ridge", "lasso", "elastic_net")
ERROR_KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HC4", "CR0", "CR1", "CR2", "CR3", "HAC")
WEIGHT_TYPES = ("precision", "frequency", "sampling")

READING = (
    "sheet",
    "missing",
    "not_missing",
    "totals",
    "value_labels",
    "separator",
    "decimal",
    "encoding",
    "header_row",
    "day_first",
    "format",
)
RUNNING = ("client", "threads", "block_rows")
SAMPLE = ("weights", "weight_type", "where", "drop_infinite")
NEWEY_WEST = ("lags", "prewhiten", "adjust")
ERRORS = ("se", "cluster", "time", "smallest_g", *NEWEY_WEST)
PENALTY = ("alpha", "standardize", "folds", "rule", "cluster", "time", "seed")
OPTIONS_OF = {
    "ols": (*SAMPLE, *ERRORS, "keep_singletons", "by"),
    "gls": (*SAMPLE, *ERRORS, "errors", "rho", "iterate"),
    "ridge": (*SAMPLE, *PENALTY),
    "lasso": (*SAMPLE, *PENALTY),
    "elastic_net": (*SAMPLE, *PENALTY, "l1_ratio"),
}


@dataclass(frozen=True)
class Options:
    """Every option that shapes a model. None leaves the choice to fitline."""

    weights: str | None = None
    weight_type: str = "precision"
    where: str | None = None
    drop_infinite: bool = False
    se: str | None = None
    cluster: tuple[str, ...] = ()
    time: str | None = None
    lags: int | str | None = None
    prewhiten: bool | None = None
    adjust: bool | None = None
    smallest_g: bool | None = None
    keep_singletons: bool = False
    by: tuple[str, ...] = ()
    errors: str | None = None
    rho: float | None = None
    iterate: bool = True
    alpha: float | None = None
    l1_ratio: float = 0.5
    standardize: bool = True
    folds: int = 10
    rule: str = "min"
    seed: int = 0
    # The matrix that errors="matrix" stands for. It is given only to the estimator.
    covariance: Any = field(default=None, compare=False, repr=False, metadata={"saved": False})


DEFAULTS: dict[str, Any] = {option.name: option.default for option in fields(Options)}


@dataclass(frozen=True)
class Request:
    method: str
    formula: str
    options: Options = Options()
    reading: dict[str, Any] = field(default_factory=dict)
    path: str | None = None  # of the data, as typed, if it is a file
    from_command_line: bool = False

    def changed(
        self, formula: str | None = None, method: str | None = None, **new: Any
    ) -> "Request":
        """This request with some parts replaced. Options that a new method lacks are dropped."""
        method = one_of("method", method, METHODS) if method else self.method
        allowed = OPTIONS_OF[method]
        for name in new:
            if name not in allowed and name not in READING:
                hint = did_you_mean(name, (*allowed, *READING, *RUNNING))
                raise FitlineError(f"`{name}` is not an option of {method}.{hint}")
        kept = {name: value for name, value in self.given().items() if name in allowed}
        chosen = {name: _checked(name, value) for name, value in new.items() if name in allowed}
        reading = self.reading | {name: value for name, value in new.items() if name in READING}
        return Request(
            method,
            self.formula if formula is None else formula,
            Options(**(kept | chosen)),
            {name: value for name, value in reading.items() if value is not None},
            self.path,
            self.from_command_line,
        )

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {
            name: value for name, value in vars(self.options).items() if value != DEFAULTS[name]
        }

    def command(self, *flags: str, verb: str = "fit") -> str:
        """The shell command that makes this request."""
        path = self.path or "DATA"
        words = ["fitline", verb, f"./{path}" if path.startswith("-") and path != "-" else path]
        words.append(f" {self.formula}" if self.formula.startswith("-") else self.formula)
        words += [] if self.method == "ols" else ["--method", self.method]
        for name, value in (self.given() | self.reading).items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
                continue
            for item in value if isinstance(value, tuple | list) else [value]:
                words += [f"--{flag}", str(item)]
        return shlex.join([*words, *flags])

    def call(self) -> str:
        """The Python call that makes this request, on `data` unless the data is a file."""
        data = "data" if self.path is None else repr(self.path)
        function = "ols_by" if self.options.by else self.method
        options = _keywords(self.given() | self.reading)
        return f"fl.{function}({', '.join([repr(self.formula), data, *options])})"

    def remedy(self, formula: str | None = None, method: str | None = None, **new: Any) -> str:
        """What to run next to get this request with some parts replaced, in the user's language."""
        if self.from_command_line:
            return self.changed(formula, method, **new).command()
        changes = ({"method": method} if method else {}) | new
        return f"fit.refit({', '.join(([repr(formula)] if formula else []) + _keywords(changes))})"

    def with_errors(self, **new: Any) -> "Request":
        """This request with its standard errors chosen afresh, on the same clusters and times."""
        for name in new.keys() - ERRORS:
            raise FitlineError(f"`{name}` is not an option of with_se.{did_you_mean(name, ERRORS)}")
        blank = {name: DEFAULTS[name] for name in ERRORS if name not in ("cluster", "time")}
        return replace(self, options=replace(self.options, **blank)).changed(**new)


def _keywords(options: Mapping[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in options.items()]


def _checked(name: str, value: Any) -> Any:
    """One option's value in its stored form."""
    if value is None:
        return DEFAULTS[name]
    choices = {
        "se": ERROR_KINDS,
        "weight_type": WEIGHT_TYPES,
        "errors": ("ar1", "heteroscedastic", "matrix"),
        "rule": ("min", "1se"),
    }
    if name == "errors" and value.lower().endswith(".csv"):  # a file that holds the matrix
        return value
    if name in choices:
        return one_of(name, value, choices[name])
    if name in ("cluster", "by"):
        names = value if isinstance(value, list | tuple) else [value]
        return tuple(dict.fromkeys(_column_name(name, item) for item in names))
    if name in ("weights", "time", "where"):
        return _column_name(name, value)
    if name == "lags" and isinstance(value, str) and value in ("auto", "nw94"):
        return None if value == "auto" else value
    if name in ("lags", "folds", "seed"):
        least = 2 if name == "folds" else 0
        _require(
            name, value, _is(value, Integral) and value >= least, f"a whole number from {least}"
        )
        return int(value)
    if name == "rho":
        _require(name, value, _is(value, Real) and -1 < value < 1, "between -1 and 1")
    elif name == "alpha":
        _require(name, value, _is(value, Real) and 0 <= value < float("inf"), "0 or more")
    elif name == "l1_ratio":
        _require(name, value, _is(value, Real) and 0 <= value <= 1, "from 0 to 1")
    else:
        _require(name, value, isinstance(value, bool | np.bool_), "True or False")
        return bool(value)
    return float(value)


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _require(name: str, value: Any, holds: bool, expected: str) -> None:
    if not holds:
        raise FitlineError(f"{name} must be {expected}, not {value!r}.")


def _column_name(option: str, value: Any) -> str:
    if not isinstance(value, str):
        raise FitlineError(
            f"{option} must be text that names a column of the data, not a {type(value).__name__}: "
            "separate values could be out of step with the rows or their index. Add them to the "
            "data as a column."
        )
    return value
