"""The list of methods. Each entry gives a name, the options that it takes, and how it is fitted.

A function may be named as "module:function". It is then imported on first use, so that a rare
method's libraries cost the others nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fitline import options
from fitline.exceptions import FitlineError, one_of
from fitline.options import OPTIONS, declared

if TYPE_CHECKING:
    from fitline.design.source import Source
    from fitline.design.stream import Stream
    from fitline.estimators.estimate import Estimate
    from fitline.options import Options
    from fitline.request import Request
    from fitline.results.base import Result

    Estimating = Callable[[Stream, Options], Estimate]
    Fitting = Callable[[Request, Source], Result]


@dataclass(frozen=True)
class Method:
    """A way of fitting, which `method=` and `--method` choose by its name.

    Most methods supply `estimate`, and the default `fit` adds standard errors to make a `Fit`.
    One with another kind of result supplies `fit` instead. `options` holds groups from
    `fitline.options`; those of `CommonOptions` are always taken.
    """

    name: str
    estimate: "Estimating | str | None" = None
    options: tuple[type, ...] = (options.InferenceOptions,)
    fit: "Fitting | str" = "fitline.results.estimated:fit_estimated"
    has_function: bool = False  # whether `fitline` exports a function of this name
    takes_classes: bool = False  # whether the response may be text or a factor
    # Codes the response from all the rows, so that it means the same in every group.
    coding: "Callable[[Stream], Stream] | str | None" = None
    batched: bool = False  # whether it is least squares, whose groups can be solved together

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        by = (options.GroupOptions,) if self.estimate else ()
        return tuple(declared(options.CommonOptions, *self.options, *by))

    @cached_property
    def estimating(self) -> "Estimating":
        return _imported(self.estimate)

    def coded(self, stream: "Stream") -> "Stream":
        return _imported(self.coding)(stream) if self.coding else stream

    @cached_property
    def fitting(self) -> "Fitting":
        return _imported(self.fit)


_PENALISED = "fitline.results.penalised:fit_penalised"
_BUILT_IN = (
    Method(
        "ols",
        "fitline.estimators.linear:linear_model",
        (options.OlsOptions,),
        has_function=True,
        batched=True,
    ),
    Method(
        "gls",
        "fitline.estimators.gls:generalised",
        (options.GlsOptions, options.ErrorModelOptions),
        has_function=True,
    ),
    Method(
        "logistic",
        "fitline.estimators.glm.logistic:logistic",
        (options.OlsOptions,),
        has_function=True,
        takes_classes=True,
        coding="fitline.estimators.glm.logistic:with_coded_response",
    ),
    Method(
        "poisson",
        "fitline.estimators.glm.poisson:poisson",
        (options.OlsOptions,),
        has_function=True,
    ),
    Method(
        "quantile",
        "fitline.estimators.quantile.estimator:quantile_regression",
        (options.QuantileOptions,),
        has_function=True,
    ),
    Method(
        "robust",
        "fitline.estimators.robust.fitting:robust_model",
        (options.RobustOptions,),
        has_function=True,
    ),
    Method("ridge", options=(options.PenalisedOptions,), fit=_PENALISED, has_function=True),
    Method("lasso", options=(options.PenalisedOptions,), fit=_PENALISED, has_function=True),
    Method("elastic_net", options=(options.ElasticNetOptions,), fit=_PENALISED, has_function=True),
)


class _Methods(dict[str, Method]):
    def __missing__(self, name: str) -> Method:
        """Only a saved model can name a method that is not here."""
        raise FitlineError(
            f"The model was fitted by the method `{name}`, which is not registered. Import the "
            "package that defines it."
        )


METHODS = _Methods({method.name: method for method in _BUILT_IN})


def register(method: Method) -> None:
    """Add a method to the list, or replace one that was added before under the same name."""
    if not (method.name.isidentifier() and method.name.islower()):
        raise FitlineError(f"A method's name must be one word in lower case, not {method.name!r}.")
    if any(method.name == built_in.name for built_in in _BUILT_IN):
        raise FitlineError(f"`{method.name}` is one of fitline's own methods. Choose another name.")
    if method.estimate is None and method.fit == Method.fit:
        raise FitlineError(f"`{method.name}` needs a function as its `estimate` or its `fit`.")
    for group in method.options:
        for name in group.__annotations__:
            if name not in OPTIONS:
                raise FitlineError(f"`{name}` is not declared in fitline.options.")
    METHODS[method.name] = method


def method_named(name: str) -> Method:
    return METHODS[one_of("method", name, list(METHODS))]


def _imported(function: Any) -> Any:
    return resolve_name(function) if isinstance(function, str) else function
