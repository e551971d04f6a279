"""From a request and data to a fitted model."""

from dataclasses import replace
from typing import Any

from fitline.design.prepare import Source, prepare
from fitline.estimators.dispatch import estimate_model
from fitline.inference.grouped import fit_groups
from fitline.model.fit import fit_of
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
    options = dict(options)
    running = {name: options.pop(name) for name in RUNNING if name in options}
    if running:
        source = replace(source, engine=replace(source.engine, **running))
    if not isinstance(options.get("errors"), str | None):
        source, options["errors"] = replace(source, covariance=options["errors"]), "matrix"
    request = request.changed(formula, method, **options)
    if request.method not in ("ols", "gls"):
        from fitline.model.penalised import fit_penalised

        return fit_penalised(request, source)

    stream, notes = prepare(request, source)
    if request.options.by:
        results, sample, dropped = fit_groups(stream, request)
        all_notes = (*notes, *dropped)
        return GroupedFit(
            request, stream.design, results, sample, all_notes, None, stream, source=source
        )
    estimate = estimate_model(stream, request, source.covariance)
    if notes:
        estimate = replace(estimate, notes=(*notes, *estimate.notes))
    return fit_of(request, estimate, source)
