"""Linear regression that tells you whether to believe it."""

from importlib import import_module
from typing import Any

from fitline.api import compare, elastic_net, gls, lasso, load, ols, ols_arrays, ols_by, ridge
from fitline.exceptions import DataError, FitlineError, FormulaError
from fitline.results.fit import Fit

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "Fit",
    "FitlineError",
    "FormulaError",
    "compare",
    "elastic_net",
    "gls",
    "lasso",
    "load",
    "ols",
    "ols_arrays",
    "ols_by",
    "ridge",
]


def __getattr__(name: str) -> Any:
    """These modules load on first use, since most fits need none of them."""
    if name in ("examples", "plots", "simulate", "sklearn"):
        return import_module(f"fitline.{name}")
    raise AttributeError(f"module 'fitline' has no attribute {name!r}")
