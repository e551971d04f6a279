"""How a method that gives an `Estimate` is fitted: to all the rows, or to each group of them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from fitline.design.prepare import prepare
from fitline.design.source import Source
from fitline.estimators.baselines import (
    keeping_baselines,
    moved_baseline_notes,
    unused_baseline_notes,
    unused_baselines,
)
from fitline.estimators.estimate import Estimate
from fitline.estimators.methods import estimate_model
from fitline.exceptions import FitlineError
from fitline.methods import METHODS
from fitline.notes import Note
from fitline.options import Options
from fitline.request import Request
from fitline.results.base import Result
from fitline.results.fit import fit_of


def fit_estimated(request: Request, source: Source) -> Result:
    if request.options.by:
        return _by_group(request, source)
    if not request.options.min_level:
        return _to_all_rows(request, source)
    from fitline.estimators.glm.separation import Separation

    try:
        return _to_all_rows(request, source)
    except Separation:  # perhaps by a group of a row or two that filling or pooling itself made
        return _to_all_rows(request, source, no_small_groups=True)


def _to_all_rows(request: Request, source: Source, no_small_groups: bool = False) -> Result:
    stream, notes = prepare(request, source, no_small_groups=no_small_groups)
    options = request.options
    if source.covariance is not None:
        options = replace(options, covariance=source.covariance)
    estimate = keeping_baselines(stream, partial(estimate_model, request.method, options=options))
    cautions = _cautions(estimate, options)
    if notes or cautions:
        estimate = replace(estimate, notes=(*notes, *estimate.notes, *cautions))
    return fit_of(request, estimate, source)


def _cautions(estimate: Estimate, options: Options) -> list[Note]:
    """Where the coefficients of factors or treatments may not mean what they seem to."""
    if not (estimate.design.levels or estimate.absorbed):
        return []
    from fitline.inference.staggered import lost_controls, staggered_starts

    staggered = staggered_starts(estimate, options) if estimate.absorbed else []
    baselines = [*unused_baseline_notes(estimate.design), *moved_baseline_notes(estimate)]
    return [*lost_controls(estimate), *baselines, *staggered]


def _by_group(request: Request, source: Source) -> Result:
    if request.options.errors not in (None, "ar1", "heteroscedastic"):
        raise FitlineError("A covariance matrix of the errors cannot be split among groups.")
    stream, notes = prepare(request, source)
    if any(unused_baselines(stream.design)):
        with suppress(FitlineError):  # a level that is redundant in all the rows is so in a group
            fit = partial(estimate_model, request.method, options=request.options)
            rebased = keeping_baselines(stream, fit).design.rebased
            stream = replace(stream, design=replace(stream.design, rebased=rebased))
    stream = METHODS[request.method].coded(stream)
    from fitline.grouped.fitting import fit_groups

    results, sample, dropped = fit_groups(stream, request)
    all_notes = (*notes, *dropped, *unused_baseline_notes(stream.design))
    from fitline.results.grouped import GroupedFit

    return GroupedFit(request, stream.design, results, sample, all_notes, stream, source=source)
