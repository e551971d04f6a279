"""From a request and data to a fitted model."""

from dataclasses import replace
from typing import Any

from fitline.design.prepare import Source, prepare
from fitline.estimators.dispatch import estimate_model
from fitline.inference.choice import standard_errors
from fitline.inference.grouped import fit_groups
from fitline.inference.instrument_tests import first_stage_strengths
from fitline.model.fit import Fit
from fitline.model.grouped import GroupedFit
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
    if not isinstance(options.get("errors"), str | None):
        source, options = (
            replace(source, covariance=options["errors"]),
            options | {"errors": "matrix"},
        )
    request = request.changed(
        formula, method, **{name: value for name, value in options.items() if name not in RUNNING}
    )
    if request.method not in ("ols", "gls"):
        from fitline.model.penalised import fit_penalised

        return fit_penalised(request, source)
    stream, notes = prepare(request, source)
    if request.options.by:
        results, sample, dropped = fit_groups(stream, request)
        return GroupedFit(
            request,
            stream.design,
            results,
            sample,
            (*notes, *dropped),
            stream=stream,
            source=source,
        )
    estimate = estimate_model(stream, request, source.covariance)
    if estimate.joint_factor is not None:
        estimate = replace(estimate, figures=first_stage_strengths(estimate))
    if notes:
        estimate = replace(estimate, notes=(*notes, *estimate.notes))
    return Fit(request, estimate, standard_errors(estimate, request.options), source=source)
