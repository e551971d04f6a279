"""What absorbed effects, which have no covariance of their own, mean for an answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.design.design import Design, ones
from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.screen import UsableRows
from fitline.design.stream import Rows, Stream
from fitline.engine import Reducer
from fitline.engine.states import Range
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import least_squares
from fitline.formula.terms import spelled
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.covariances.covariance import Covariance, classical
from fitline.numerics.matrix import Matrix
from fitline.options import Options
from fitline.prediction.intervals import expected
from fitline.questions.inputs import Input, ModelInputs, quantity_of
from fitline.questions.profiles import observed


def level_inflation(estimate: Estimate, covariance: Covariance, options: Options) -> float:
    """How many times as variable the effects' average is as it would be with independent rows.

    It is read from the mean residual under the fit's own kind of errors, and is at least 1.
    """
    if covariance.kind == "classical" or covariance.kind.startswith("HC"):
        return 1.0
    text = f"{spelled(estimate.design.formula.response)} ~ 1"
    design = replace(estimate.design, text=text, rebased=(), preparation=None)
    as_residuals = partial(_residual_rows, replace(estimate, source=None))
    mean = least_squares(Stream(estimate.stream.reader, design).then(as_residuals), options)
    if covariance.cluster:
        options = replace(options, cluster=covariance.cluster)
    own = standard_errors(mean, options).chosen
    return float(np.fmax(own.std_errors(mean) / classical(mean).std_errors(mean), 1)[0] ** 2)


def _residual_rows(estimate: Estimate, rows: Rows) -> Rows:
    link = estimate.estimator.link
    linear = expected(estimate, rows.kept, estimate.design.predictors(rows.kept))[0]
    slope = link.slope(linear)
    matrix = Matrix([ones(len(linear)), (rows.response - link.mean(linear)) / slope])
    return replace(rows, matrix=matrix, working=slope)


def absorbed_inputs(estimate: Estimate, inputs: Sequence[Input]) -> dict[Input, str]:
    """The inputs whose own part in the response lies among the absorbed effects, and why.

    In y ~ treated:after | firm + year, the firms' effects hold that of `treated`. An input with a
    term of its own needs no such search, since that term would have been left out.
    """
    if not estimate.absorbed:
        return {}
    design, is_absorbed = estimate.design, ModelInputs(estimate.design).is_absorbed
    reason = "The absorbed effects of `{}` take in part of this, and they have no standard errors."
    found = {each: reason.format(each.name) for each in inputs if is_absorbed(each.name)}
    alone = [quantity_of(term.term[0]) for term in design.terms if len(term.codings) == 1]
    own_terms = {part for variable in alone for part in variable.walk()}
    doubtful = [e for e in dict.fromkeys(inputs) if e.quantity not in own_terms and e not in found]
    if not doubtful or estimate.source is None:
        return found
    groupings = estimate.effect_groupings
    step = partial(_ranges_by_level, design, doubtful, groupings)
    for grouping, ranges in zip(groupings, estimate.stream.reader.fold(Reducer(step)), strict=True):
        fixed = (ranges.high <= ranges.low).all(axis=1)
        found |= {doubtful[at]: reason.format(grouping.name) for at in np.flatnonzero(fixed)}
    return found


def _ranges_by_level(
    design: Design, inputs: Sequence[Input], groupings: Sequence[Grouping], rows: UsableRows
) -> tuple[Range, ...]:
    columns = [observed(design, each, rows) for each in inputs]
    found = []
    for grouping in groupings:
        codes, shape = group_codes(grouping, rows), (len(inputs), len(grouping))
        found.append(Range(np.full(shape, np.inf), np.full(shape, -np.inf)))
        for low, high, x in zip(found[-1].low, found[-1].high, columns, strict=True):
            np.fmin.at(low, codes, x)
            np.fmax.at(high, codes, x)
    return tuple(found)
