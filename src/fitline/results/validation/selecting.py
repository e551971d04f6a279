"""A least-squares fit to the terms that a search has chosen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from fitline.design.prepare import prepare
from fitline.design.source import Source
from fitline.engine import Engine
from fitline.exceptions import one_of
from fitline.options import OlsOptions, declared
from fitline.request import Request
from fitline.request.selection import CRITERIA
from fitline.request.validation import checked, checked_folds, require_known, running_options
from fitline.results.fit import Fit
from fitline.results.fitting import fit_model
from fitline.selection.choosing import choose_terms, chosen_formula


def select_model(request: Request, data: object, criterion: str, options: Mapping[str, Any]) -> Fit:
    """`options` are those of least squares, with `folds` and `seed`."""
    criterion, options = one_of("criterion", criterion, list(CRITERIA)), dict(options)
    folds = checked_folds(options.pop("folds", None))
    seed = checked("seed", options.pop("seed", None))
    require_known(options, declared(OlsOptions), "select")
    request = request.changed(**options)
    source = Source(data, Engine(**running_options(options)))
    stream, _ = prepare(request, source)
    selection = choose_terms(stream, request.options, criterion, folds, seed)
    fit = cast(Fit, fit_model(request, source, chosen_formula(stream.design, selection), None, {}))
    return replace(fit, request=replace(fit.request, selection=selection))
