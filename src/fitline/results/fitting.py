"""From a request and data to a fitted model, whatever the method."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from fitline.design.source import Source
from fitline.exceptions import FitlineError
from fitline.methods import METHODS
from fitline.request import Request
from fitline.request.validation import running_options

if TYPE_CHECKING:
    from fitline.results.base import Result

# What counts as missing is a fact about the columns, so it carries over to new files.
CARRIED_OVER = ("missing", "not_missing", "value_labels")


def for_other_data(request: Request, data: Any) -> Request:
    """The request for other rows. How to read a file carries over only to one of its own kind."""
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    is_alike = (
        path
        and request.path
        and PurePath(path).suffixes[-1:] == PurePath(request.path).suffixes[-1:]
    )
    kept = request.reading if is_alike else (*CARRIED_OVER, "spellings")
    reading = {name: value for name, value in request.reading.items() if name in kept}
    return replace(request, reading=reading, path=path, from_command_line=False)


def fit_model(
    request: Request,
    source: Source,
    formula: str | None,
    method: str | None,
    options: Mapping[str, Any],
) -> "Result":
    """Fits `request`, with the given parts replaced."""
    if running := running_options(options):
        source = replace(source, engine=replace(source.engine, **running))
    errors = options.get("errors")
    source = source.with_errors(errors)
    if not isinstance(errors, str | None):
        # A covariance matrix belongs with the data. The request says only that there is one.
        source = replace(source, covariance=errors)
        options = {**options, "errors": "matrix"}
    request = request.changed(formula, method, **options)
    if request.options.errors == "matrix" and source.covariance is None:
        raise FitlineError("These rows need a covariance matrix of their own: give it as errors=.")
    return METHODS[request.method].fitting(request, source)
