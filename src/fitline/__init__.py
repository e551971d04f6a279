"""Linear regression that tells you whether to believe it."""

from importlib import import_module
from typing import TYPE_CHECKING

from fitline.api import (
    elastic_net,
    fit,
    gls,
    lasso,
    load,
    logistic,
    ols,
    ols_arrays,
    ols_by,
    poisson,
    quantile,
    ridge,
    robust,
    rolling,
    rolling_blocks,
    select,
)
from fitline.checkup.findings import Checkup, Finding
from fitline.exceptions import DataError, FitlineError, FormulaError
from fitline.inference.statistics import Stats
from fitline.inference.tests.wald import FTest
from fitline.methods import Method, register
from fitline.output.comparison import Comparison
from fitline.prediction.scores import Score
from fitline.results.base import Result
from fitline.results.fit import Fit
from fitline.results.publishing.comparing import compare

__version__ = "0.2.0"
__all__ = [
    "Checkup",
    "Comparison",
    "CrossValidation",
    "DataError",
    "Explanation",
    "FTest",
    "Finding",
    "Fit",
    "FitlineError",
    "FormulaError",
    "GroupedFit",
    "Method",
    "PenalisedFit",
    "Result",
    "Score",
    "SparseFit",
    "Stats",
    "compare",
    "elastic_net",
    "fit",
    "gls",
    "lasso",
    "load",
    "logistic",
    "ols",
    "ols_arrays",
    "ols_by",
    "poisson",
    "quantile",
    "register",
    "ridge",
    "robust",
    "rolling",
    "rolling_blocks",
    "select",
]

# These load on first use, since most fits need none of them.
_LAZY_MODULES = ("examples", "plots", "simulate", "sklearn")
_LAZY_TYPES = {
    "CrossValidation": "fitline.results.validation.measures",
    "Explanation": "fitline.results.explanation",
    "GroupedFit": "fitline.results.grouped",
    "PenalisedFit": "fitline.results.penalised",
    "SparseFit": "fitline.results.sparse",
}

if TYPE_CHECKING:
    from fitline import examples as examples
    from fitline import plots as plots
    from fitline import simulate as simulate
    from fitline import sklearn as sklearn
    from fitline.results.explanation import Explanation
    from fitline.results.grouped import GroupedFit
    from fitline.results.penalised import PenalisedFit
    from fitline.results.sparse import SparseFit
    from fitline.results.validation.measures import CrossValidation
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in _LAZY_MODULES:
            return import_module(f"fitline.{name}")
        if name in _LAZY_TYPES:
            return getattr(import_module(_LAZY_TYPES[name]), name)
        raise AttributeError(f"module 'fitline' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_MODULES, *_LAZY_TYPES})
