"""Estimators for scikit-learn's pipelines, with its parameters and its answers.

Every fit is solved to rounding error or refused. So the parameters that tune scikit-learn's own
solvers (copy_X, max_iter, n_jobs, precompute, random_state, selection, solver, tol and
warm_start) are accepted, to let a class be swapped in, and have no effect.
"""

try:
    import sklearn  # noqa: F401
except ImportError as problem:
    raise ImportError(
        'fitline.sklearn needs scikit-learn. Run pip install ".[sklearn]" in the fitline folder.'
    ) from problem

from fitline.sklearn.full_fit import FullFit as _FullFit  # noqa: F401 (saved pickles name it so)
from fitline.sklearn.generalised import LogisticRegression, PoissonRegressor
from fitline.sklearn.linear import ElasticNet, Lasso, LinearRegression, Ridge
from fitline.sklearn.quantile import QuantileRegressor

__all__ = [
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "QuantileRegressor",
    "Ridge",
]
