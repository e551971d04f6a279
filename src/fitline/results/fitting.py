"""From a request and data to a fitted model."""

from dataclasses import replace
from typing import Any

from fitline.design.prepare import prepare
from fitline.design.source import Source
from fitline.estimators.methods import METHODS, estimate_model
from fitline.grouped.fitting import fit_groups
from fitline.request import RUNNING, Request
from fitline.results.fit import fit_of
from fitline.results.grouped import GroupedFit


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
    source = source.with_errors(options.get("errors"))
    if not isinstance(options.get("errors"), str | None):
        source, options["errors"] = replace(source, covariance=options["errors"]), "matrix"
    request = request.changed(formula, method, **options)
    if request.method not in METHODS:
        from fitline.results.penalised import fit_penalised

        return fit_penalised(request, source)

    stream, notes = prepare(request, source)
    if request.options.by:
        results, sample, dropped = fit_groups(stream, request)
        all_notes = (*notes, *dropped)
        return GroupedFit(
            request, stream.design, results, sample, all_notes, None, stream, source=source
        )
    given = request.options
    if source.covariance is not None:
        given = replace(given, covariance=source.covariance)
    estimate = estimate_model(request.method, stream, given)
    if notes:
        estimate = replace(estimate, notes=(*notes, *estimate.notes))
    return fit_of(request, estimate, source)
