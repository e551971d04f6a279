"""Linear regression that tells you whether to believe it."""

from fitline.api import compare, elastic_net, gls, lasso, load, ols, ols_arrays, ols_by, ridge
from fitline.errors import DataError, FitlineError, FormulaError
from fitline.model.fit import Fit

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
