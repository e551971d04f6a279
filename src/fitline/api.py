"""The functions that users call."""

from collections.abc import Sequence
from itertools import pairwise
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from fitline.design.arrays import as_table
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.exceptions import FitlineError
from fitline.output.comparison import Comparison
from fitline.request import Request
from fitline.results.base import Result
from fitline.results.fit import Fit
from fitline.results.fitting import fit_model
from fitline.results.grouped import GroupedFit
from fitline.results.one_group import PartialFit
from fitline.saving import files as saving

if TYPE_CHECKING:
    from fitline.results.penalised import PenalisedFit

Names = str | list[str] | tuple[str, ...] | None


def fit(
    method: str, formula: str, data: Any, options: dict[str, Any], from_command_line: bool = False
) -> Any:
    path = fspath(data) if isinstance(data, str | PathLike) else None
    request = Request(method, formula, path=path, from_command_line=from_command_line)
    return fit_model(request, Source(data, Engine()), None, method, options)


def ols(
    formula: str,
    data: Any,
    *,
    se: str | None = None,
    weights: str | None = None,
    cluster: Names = None,
    time: str | None = None,
    lags: int | str | None = None,
    client: Any = None,
    **options: Any,
) -> Fit:
    """Fit by least squares: minimise Σ w (y - Xb)².

    `data` is a path, glob, frame or dict of columns. `y ~ x | firm` absorbs fixed effects, and
    `y ~ x | price ~ z` instruments `price` by `z`.

    `se` is "classical", "HC0" to "HC4", "CR0" to "CR3" or "HAC". The default is HC3, or with
    `cluster` CR3 (CR1 from 1,000 clusters). `time` and `lags` serve "HAC". `client` is a Dask
    client. Further options: `weight_type`, `where`, `drop_infinite`, `prewhiten`, `adjust`,
    `smallest_g`, `keep_singletons`, `threads`, `block_rows`, and those that say how to read a file.

    >>> houses = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
    >>> round(ols("price ~ size", houses).coef["size"], 1)
    7.6
    """
    named = {
        "se": se,
        "weights": weights,
        "cluster": cluster,
        "time": time,
        "lags": lags,
        "client": client,
    }
    return fit(
        "ols",
        formula,
        data,
        {name: value for name, value in named.items() if value is not None} | options,
    )


def ols_arrays(X: Any, y: Any, *, intercept: bool = True, **options: Any) -> Fit:
    """`ols` on plain arrays. The terms are x1, x2, ... unless X is a frame with named columns.

    `weights`, `cluster` and `time` are arrays here, with one value for each row.
    """
    if hasattr(X, "tocsr"):
        from fitline.results.sparse import fit_sparse

        return fit_sparse(X, y, intercept, options)
    return fit("ols", *as_table(X, y, intercept, options))


def ols_by(formula: str, data: Any, *, by: str | Sequence[str], **options: Any) -> GroupedFit:
    """One `ols` fit for each group of the `by` columns. A degenerate group spoils no other."""
    if by is None or (isinstance(by, list | tuple) and not by):
        raise FitlineError("by must name at least one column.")
    return fit("ols", formula, data, {"by": by, **options})


def gls(formula: str, data: Any, *, errors: Any, rho: float | None = None, **options: Any) -> Fit:
    """Generalised least squares: minimise eᵀΩ⁻¹e, where Ω is the covariance of the errors.

    `errors` is "ar1" (with `rho` if it is known; `iterate=False` stops after two steps, and
    `time` orders the rows), "heteroscedastic", or Ω itself, known up to a factor: an array, or
    a .csv file of numbers alone.
    """
    return fit("gls", formula, data, {"errors": errors, "rho": rho, **options})


def ridge(
    formula: str, data: Any, *, alpha: float | None = None, standardize: bool = True, **options: Any
) -> "PenalisedFit":
    """Minimise RSS + alpha |b|², with a free intercept. `alpha=None` cross-validates.

    Further options: `folds`, `rule` ("min" or "1se"), `seed`, `cluster` or `time` for the folds
    to follow, and those of `ols` that choose rows and weights.
    """
    return fit("ridge", formula, data, {"alpha": alpha, "standardize": standardize, **options})


def lasso(
    formula: str, data: Any, *, alpha: float | None = None, standardize: bool = True, **options: Any
) -> "PenalisedFit":
    """Minimise RSS/2n + alpha Σ|b|. The options are those of `ridge`."""
    return fit("lasso", formula, data, {"alpha": alpha, "standardize": standardize, **options})


def elastic_net(
    formula: str,
    data: Any,
    *,
    alpha: float | None = None,
    l1_ratio: float = 0.5,
    standardize: bool = True,
    **options: Any,
) -> "PenalisedFit":
    """Minimise RSS/2n + alpha (l1_ratio Σ|b| + (1 - l1_ratio) |b|²/2). See `ridge`."""
    penalty = {"alpha": alpha, "l1_ratio": l1_ratio, "standardize": standardize}
    return fit("elastic_net", formula, data, penalty | options)


def compare(*fits: Result, names: Sequence[str] | None = None, nested: bool = False) -> Comparison:
    """Models side by side. The result has to_text, to_markdown, to_html, to_latex and to_csv.

    `nested` adds the F test of each model against the one before it.
    """
    if not fits or not all(isinstance(model, Result) for model in fits):
        raise FitlineError("compare takes one or more fitted models, as separate arguments.")
    names = (
        [f"({position + 1})" for position in range(len(fits))]
        if names is None
        else [str(name) for name in names]
    )
    if len(names) != len(fits):
        raise FitlineError(f"There are {len(fits)} models but {len(names)} names.")
    summaries = [model.to_dict(check=False) for model in fits]
    samples = {
        (model.design.formula.response, model.sample.rows, model.sample.row_checksum)
        for model in fits
    }
    caution = (
        "The models differ in their response or rows, so their R², RMSE, AIC and BIC cannot be "
        "compared."
    )
    notes = [caution] if len(samples) > 1 else []
    for before, after in pairwise(fits if nested else ()):
        if not (isinstance(before, Fit) and isinstance(after, Fit)):
            raise FitlineError("An F test compares least-squares fits, with no penalty or groups.")
        notes.append(str(before.test_nested(after)))
    return Comparison(names, summaries, notes)


def load(path: str | PathLike[str]) -> Any:
    """A model written by `fit.save`."""
    from fitline.results.penalised import PenalisedFit
    from fitline.results.sparse import SparseFit

    models: list[Any] = [Fit, GroupedFit, PartialFit, PenalisedFit, SparseFit]
    return saving.load(path, {model.kind: model for model in models})
