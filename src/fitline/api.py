"""The functions that users call."""

from collections.abc import Iterator, Mapping
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Protocol, Unpack, cast, overload

import polars as pl

from fitline.design.arrays import as_table
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.exceptions import FitlineError
from fitline.frames import stacked
from fitline.options import (
    ArrayOptions,
    ElasticNetOptions,
    GlsOptions,
    Names,
    OlsOptions,
    PenalisedOptions,
    QuantileOptions,
    RefitOptions,
    RobustOptions,
    RollingOptions,
    SparseOptions,
    declared,
)
from fitline.request import Request
from fitline.request.validation import require_known, running_options
from fitline.results.base import Result
from fitline.results.fit import Fit
from fitline.results.fitting import fit_model
from fitline.results.loading import load_model
from fitline.signatures import shows_options
from fitline.sources.locations.addresses import is_url, require_local

if TYPE_CHECKING:
    from fitline.results.grouped import GroupedFit
    from fitline.results.penalised import PenalisedFit
    from fitline.windows.fitting import RollingFits


class SparseMatrix(Protocol):
    def tocsr(self) -> object: ...


def _refuse_url(formula: object) -> None:
    if isinstance(formula, str) and is_url(formula):  # the parser would quote its secrets
        raise FitlineError("The formula is a URL. Swap it with the data.")


def _request(method: str, formula: str, data: object, from_command_line: bool) -> Request:
    _refuse_url(formula)
    path = fspath(data) if isinstance(data, str | PathLike) else None
    return Request(method, formula, path=path, from_command_line=from_command_line)


def fit_data(
    method: str,
    formula: str,
    data: object,
    options: Mapping[str, Any],
    from_command_line: bool = False,
) -> Result:
    request = _request(method, formula, data, from_command_line)
    return fit_model(request, Source(data, Engine()), None, method, options)


@shows_options
def fit(
    formula: str, data: object, *, method: str = "ols", **options: Unpack[RefitOptions]
) -> Result:
    """Fit by the method of this name, which may be one added with `register`."""
    return fit_data(method, formula, data, options)


@shows_options
def ols(formula: str, data: object, **options: Unpack[OlsOptions]) -> Fit:
    """Fit by least squares: minimise Σ w (y - Xb)².

    `data` is a path, URL, cursor, frame or dict. `y ~ x | firm` absorbs fixed effects, and
    `y ~ x | price ~ z` instruments `price` by `z`. The default errors are HC3, or with `cluster`
    CR3 (CR1 from 1,000 clusters). `time` and `lags` serve "HAC".

    >>> houses = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
    >>> round(ols("price ~ size", houses).coef["size"], 1)
    7.6
    """
    return cast(Fit, fit_data("ols", formula, data, options))


@overload
def ols_arrays(  # type: ignore[overload-overlap]  # a sparse matrix is an object too
    X: SparseMatrix,
    y: object,
    *,
    intercept: bool = True,
    weights: object = None,
    cluster: object = None,
    time: object = None,
    **options: Unpack[SparseOptions],
) -> Result: ...


@overload
def ols_arrays(
    X: object,
    y: object,
    *,
    intercept: bool = True,
    weights: object = None,
    cluster: object = None,
    time: object = None,
    **options: Unpack[ArrayOptions],
) -> Fit: ...


@shows_options
def ols_arrays(
    X: object,
    y: object,
    *,
    intercept: bool = True,
    weights: object = None,
    cluster: object = None,
    time: object = None,
    **options: Unpack[SparseOptions],
) -> Result:
    """`ols` on plain arrays. The terms are x1, x2, ... unless X is a frame with named columns.

    `weights`, `cluster` and `time` are arrays here, with one value for each row. A sparse X also
    takes `alpha`, for ridge, and gives a `SparseFit` if it is too wide to factor.
    """
    vectors = {"weights": weights, "cluster": cluster, "time": time}
    given = {name: vector for name, vector in vectors.items() if vector is not None}
    given.update(options)
    if hasattr(X, "tocsr"):
        from fitline.results.sparse import fit_sparse

        return fit_sparse(X, y, intercept, given)
    formula, data, named = as_table(X, y, intercept, given)
    return fit_data("ols", formula, data, named)


@shows_options
def ols_by(formula: str, data: object, *, by: Names, **options: Unpack[OlsOptions]) -> "GroupedFit":
    """One `ols` fit for each group of the `by` columns. A degenerate group spoils no other."""
    if by is None or (isinstance(by, list | tuple) and not by):
        raise FitlineError("by must name at least one column.")
    return cast("GroupedFit", fit_data("ols", formula, data, {"by": by, **options}))


@overload
def gls(
    formula: str, data: object, *, errors: object, by: None = None, **options: Unpack[GlsOptions]
) -> Fit: ...


@overload
def gls(
    formula: str, data: object, *, errors: object, by: Names, **options: Unpack[GlsOptions]
) -> "GroupedFit": ...


@shows_options
def gls(
    formula: str,
    data: object,
    *,
    errors: object,
    by: Names | None = None,
    **options: Unpack[GlsOptions],
) -> Result:
    """Generalised least squares: minimise eᵀΩ⁻¹e, where Ω is the covariance of the errors.

    `errors` is "ar1" (with `rho` if it is known; `iterate=False` stops after two steps, and
    `time` orders the rows), "heteroscedastic", or Ω itself, known up to a factor: an array, or
    a .csv file of numbers alone.
    """
    return fit_data("gls", formula, data, {"errors": errors, "by": by, **options})


@overload
def robust(
    formula: str, data: object, *, by: None = None, **options: Unpack[RobustOptions]
) -> Fit: ...


@overload
def robust(
    formula: str, data: object, *, by: Names, **options: Unpack[RobustOptions]
) -> "GroupedFit": ...


@shows_options
def robust(
    formula: str, data: object, *, by: Names | None = None, **options: Unpack[RobustOptions]
) -> Result:
    """Regression that resists outliers: minimise Σ ρ((y - Xb)/s), for a robust scale s.

    `loss="mm"` withstands up to half the rows being bad, in the response or the predictors.
    `loss="huber"` resists only bad responses. The errors are chosen as for `ols`.
    """
    return fit_data("robust", formula, data, {"by": by, **options})


@overload
def logistic(
    formula: str, data: object, *, by: None = None, **options: Unpack[OlsOptions]
) -> Fit: ...


@overload
def logistic(
    formula: str, data: object, *, by: Names, **options: Unpack[OlsOptions]
) -> "GroupedFit": ...


@shows_options
def logistic(
    formula: str, data: object, *, by: Names | None = None, **options: Unpack[OlsOptions]
) -> Result:
    """Logistic regression, by maximum likelihood: log(p / (1 - p)) = Xb.

    The response has two values, of which the later counts as 1, or is a share from 0 to 1 whose
    `weights` are its trials. Separation is refused by name. The errors are chosen as for `ols`.
    """
    return fit_data("logistic", formula, data, {"by": by, **options})


@overload
def poisson(
    formula: str, data: object, *, by: None = None, **options: Unpack[OlsOptions]
) -> Fit: ...


@overload
def poisson(
    formula: str, data: object, *, by: Names, **options: Unpack[OlsOptions]
) -> "GroupedFit": ...


@shows_options
def poisson(
    formula: str, data: object, *, by: Names | None = None, **options: Unpack[OlsOptions]
) -> Result:
    """Poisson regression, by maximum likelihood: log(mean) = Xb.

    The response is 0 or more, whole or not, and `offset(log(exposure))` makes it a rate. The
    default errors and the prediction intervals allow for overdispersion.
    """
    return fit_data("poisson", formula, data, {"by": by, **options})


@overload
def quantile(
    formula: str, data: object, *, by: None = None, **options: Unpack[QuantileOptions]
) -> Fit: ...


@overload
def quantile(
    formula: str, data: object, *, by: Names, **options: Unpack[QuantileOptions]
) -> "GroupedFit": ...


@shows_options
def quantile(
    formula: str, data: object, *, by: Names | None = None, **options: Unpack[QuantileOptions]
) -> Result:
    """Fit the q quantile: minimise Σ w e (q - 1[e < 0]) exactly, where e = y - Xb.

    At the default, q = 0.5, that is the median, which minimises the mean absolute error.

    >>> houses = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
    >>> round(quantile("price ~ size", houses).coef["size"], 1)
    8.0
    """
    return fit_data("quantile", formula, data, {"by": by, **options})


@shows_options
def ridge(formula: str, data: object, **options: Unpack[PenalisedOptions]) -> "PenalisedFit":
    """Minimise RSS + alpha |b|², with a free intercept. `alpha=None` cross-validates."""
    return cast("PenalisedFit", fit_data("ridge", formula, data, options))


@shows_options
def lasso(formula: str, data: object, **options: Unpack[PenalisedOptions]) -> "PenalisedFit":
    """Minimise RSS/2n + alpha Σ|b|, with a free intercept. `alpha=None` cross-validates."""
    return cast("PenalisedFit", fit_data("lasso", formula, data, options))


@shows_options
def elastic_net(formula: str, data: object, **options: Unpack[ElasticNetOptions]) -> "PenalisedFit":
    """Minimise RSS/2n + alpha (l1_ratio Σ|b| + (1 - l1_ratio) |b|²/2). See `ridge`."""
    return cast("PenalisedFit", fit_data("elastic_net", formula, data, options))


def select_data(
    formula: str,
    data: object,
    criterion: str,
    options: Mapping[str, Any],
    from_command_line: bool = False,
) -> Fit:
    from fitline.results.validation.selecting import select_model

    return select_model(_request("ols", formula, data, from_command_line), data, criterion, options)


@shows_options
def select(
    formula: str,
    data: object,
    *,
    criterion: str = "cv",
    folds: int | str = 10,
    seed: int = 0,
    **options: Unpack[OlsOptions],
) -> Fit:
    """Least squares on the best subset of the terms, by "cv", "bic" or "aic".

    Terms stay whole, and an interaction keeps its main effects. The search is exact up to 20 terms
    and stepwise beyond. It would make p-values false, so the fit has none until `refit()`.
    """
    return select_data(formula, data, criterion, {"folds": folds, "seed": seed, **options})


def rolling_fits(
    formula: str, data: object, window: object, options: Mapping[str, Any]
) -> "RollingFits":
    from fitline.windows.fitting import RollingFits

    _refuse_url(formula)
    require_known(options, ["time", "by", *declared(RollingOptions)], "rolling")
    engine = Engine(**running_options(options))
    return RollingFits(Request("ols", formula).changed(**options), Source(data, engine), window)


@shows_options
def rolling(
    formula: str,
    data: object,
    *,
    window: int | str | None,
    time: str | None = None,
    by: Names | None = None,
    **options: Unpack[RollingOptions],
) -> pl.DataFrame:
    """Least squares in the window that ends at each row, within each group of `by`.

    `window` is a count of rows, a span of `time` such as "90d" or "12mo", or None to expand. Each
    row gets `n`, `r2`, each term and `classical_se_<term>`, which are null until the window fills.

    >>> houses = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
    >>> rolling("price ~ size", houses, window=3)["size"].round(1).to_list()
    [None, None, 8.0, 6.0, 8.0]
    """
    return stacked(rolling_blocks(formula, data, window=window, time=time, by=by, **options))


@shows_options
def rolling_blocks(
    formula: str,
    data: object,
    *,
    window: int | str | None,
    time: str | None = None,
    by: Names | None = None,
    **options: Unpack[RollingOptions],
) -> Iterator[pl.DataFrame]:
    """The rows of `rolling` a block at a time, for a result that is larger than memory."""
    fits = rolling_fits(formula, data, window, {"time": time, "by": by, **options})
    return (block.frame for block in fits.blocks())


def load(path: str | PathLike[str]) -> Result:
    """A model written by `fit.save`."""
    require_local(path, "A saved model")
    return load_model(path)
