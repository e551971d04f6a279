"""From a request and data to a fitted model."""

from dataclasses import replace
from typing import Any

from fitline.design.prepare import Source, prepare
from fitline.estimators.least_squares import least_squares
from fitline.inference.choice import standard_errors
from fitline.model.fit import Fit
from fitline.request import RUNNING, Request


def fit_model(
    request: Request,
    source: Source,
    formula: str | None,
    method: str | None,
    options: dict[str, Any],
) -> Any:
    """Fits `request`, with the given parts replaced."""
    if running := {name: options[name] for name in RUNNING if options.get(name) is not None}:
        source = replace(source, engine=replace(source.engine, **running))
    request = request.changed(
        formula, method, **{name: value for name, value in options.items() if name not in RUNNING}
    )
    if request.method not in ("ols", "gls"):
        from fitline.model.penalised import fit_penalised

        return fit_penalised(request, source)
    stream, notes = prepare(request, source)
    estimate = least_squares(stream, request.options)
    if notes:
        estimate = replace(estimate, notes=(*notes, *estimate.notes))
    return Fit(request, estimate, standard_errors(estimate, request.options), source=source)
