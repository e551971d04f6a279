"""From a request and data to a fitted model, whatever the method."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fitline.design.source import Source
from fitline.methods import METHODS
from fitline.options import RUNNING
from fitline.request import Request
from fitline.request.validation import checked

if TYPE_CHECKING:
    from fitline.results.base import Result


def fit_model(
    request: Request,
    source: Source,
    formula: str | None,
    method: str | None,
    options: Mapping[str, Any],
) -> "Result":
    """Fits `request`, with the given parts replaced."""
    running = {name: checked(name, options[name]) for name in RUNNING if name in options}
    if running:
        source = replace(source, engine=replace(source.engine, **running))
    errors = options.get("errors")
    source = source.with_errors(errors)
    if not isinstance(errors, str | None):
        # A covariance matrix belongs with the data. The request says only that there is one.
        source = replace(source, covariance=errors)
        options = {**options, "errors": "matrix"}
    request = request.changed(formula, method, **options)
    return METHODS[request.method].fitting(request, source)
