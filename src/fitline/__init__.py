"""Linear regression that tells you whether to believe it."""

import gc
from importlib import import_module
from typing import Any

# Importing NumPy, SciPy and Polars makes many objects and frees none. Looking for garbage among
# them meanwhile would add a quarter to the time that the command takes to start.
_collecting = gc.isenabled()
gc.disable()
try:
    from fitline.api import compare, elastic_net, gls, lasso, load, ols, ols_arrays, ols_by, ridge
    from fitline.exceptions import DataError, FitlineError, FormulaError
    from fitline.results.fit import Fit
finally:
    if not gc.get_freeze_count():  # count them as old at once, in place of sweeping them twice
        gc.freeze()
        gc.unfreeze()
    if _collecting:
        gc.enable()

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
