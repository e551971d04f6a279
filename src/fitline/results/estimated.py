"""How a method that gives an `Estimate` is fitted: to all the rows, or to each group of them."""

from dataclasses import replace

from fitline.design.prepare import prepare
from fitline.design.source import Source
from fitline.estimators.methods import estimate_model
from fitline.exceptions import FitlineError
from fitline.grouped.fitting import fit_groups
from fitline.methods import METHODS
from fitline.request import Request
from fitline.results.fit import Fit, fit_of
from fitline.results.grouped import GroupedFit


def fit_estimated(request: Request, source: Source) -> Fit | GroupedFit:
    if request.options.by:
        return _by_group(request, source)
    stream, notes = prepare(request, source)
    options = request.options
    if source.covariance is not None:
        options = replace(options, covariance=source.covariance)
    estimate = estimate_model(request.method, stream, options)
    if notes:
        estimate = replace(estimate, notes=(*notes, *estimate.notes))
    return fit_of(request, estimate, source)


def _by_group(request: Request, source: Source) -> GroupedFit:
    if request.options.errors not in (None, "ar1", "heteroscedastic"):
        raise FitlineError("A covariance matrix of the errors cannot be split among groups.")
    stream, notes = prepare(request, source)
    stream = METHODS[request.method].coded(stream)
    results, sample, dropped = fit_groups(stream, request)
    all_notes = (*notes, *dropped)
    return GroupedFit(request, stream.design, results, sample, all_notes, stream, source=source)
