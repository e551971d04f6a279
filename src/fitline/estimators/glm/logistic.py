"""Logistic regression: the log odds that the response is 1 are linear in the terms."""

from dataclasses import dataclass, replace
from math import nan

import numpy as np

from fitline.design.levels import label_of
from fitline.design.prepare import learn_levels
from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.design.terms.contract import function_of
from fitline.engine import Reducer
from fitline.estimators.contract import LOGIT, Feature
from fitline.estimators.estimate import Estimate
from fitline.estimators.glm import fitting
from fitline.estimators.glm.family import Family, working, x_log_x
from fitline.estimators.residuals import Residuals
from fitline.estimators.reweighting import WorkingValues
from fitline.exceptions import DataError, FormulaError
from fitline.notes import Note, Topic
from fitline.options import Options
from fitline.wording import quoted

RULE = "Logistic regression needs a response with two values, or a share from 0 to 1."


@dataclass(frozen=True, eq=False)
class Logistic(Family):
    """Maximises Σ w (y log p + (1 - y) log(1 - p)), where p = 1/(1 + exp(-η))."""

    name = "logistic"
    link = LOGIT
    greatest = 1.0
    features = frozenset({Feature.NESTED_TEST})

    @staticmethod
    def weigh(response: np.ndarray, linear: np.ndarray) -> WorkingValues:
        """Works from the rarer outcome's chance, since 1 - p has no digits where p is near 1."""
        size, is_likely = np.abs(linear), ~np.signbit(linear)
        odds = np.exp(-size)
        commoner = 1 / (1 + odds)
        rarer = odds * commoner
        surprise, signed = response - is_likely, np.copysign(rarer, linear)
        losses = np.log1p(odds) - surprise * linear
        if (response * response != response).any():
            losses += x_log_x(response) + x_log_x(1 - response)
        return working(rarer * commoner, surprise + signed, 2 * losses, is_likely - signed)

    @staticmethod
    def linear(mean: np.ndarray) -> np.ndarray:
        return np.log(mean / (1 - mean))

    def title(self, estimate: Estimate) -> str:
        return "Logistic regression"

    def why_not(self, feature: Feature) -> str:
        if feature is Feature.ROW_INTERVALS:
            return "a new response is 0 or 1, and its predicted probability says all there is"
        return super().why_not(feature)

    def block_likelihood(self, block: Residuals) -> float:
        """A share's precision weight is its number of trials, as in R."""
        from scipy.special import gammaln

        shares, weights = np.asarray(block.rows.response, float), block.rows.weights
        if not (between := (shares > 0) & (shares < 1)).any():
            return 0.0
        if weights is None or block.counts is not None:
            return nan
        shares, trials = shares[between], weights[between]
        counts = np.array([trials, trials * shares, trials * (1 - shares)])
        if np.abs(counts - np.rint(counts)).max() > 1e-3:
            return nan
        ways = np.array([1, -1, -1]) @ gammaln(counts + 1)
        return float((ways + trials * (x_log_x(shares) + x_log_x(1 - shares))).sum())


def logistic(stream: Stream, options: Options) -> Estimate:
    fitting.refuse_instruments(stream.design, "Logistic")
    if absorbed := stream.design.formula.absorbed:
        raise FormulaError(
            f"Logistic regression cannot absorb `{':'.join(absorbed[0])}`: with few rows in each "
            "level, its effects would bias every coefficient. If each level has many rows, write "
            "it as a term instead."
        )
    stream, responses = _coded(stream)
    step = fitting.maximise(Logistic, stream, options, responses)
    estimate = step.estimate
    free = estimate.solution.constant is not None
    null_deviance = fitting.null_deviance(Logistic, stream, responses, free)
    estimator = Logistic(max(step.totals.loss, 0.0), null_deviance, responses.is_whole)
    return replace(estimate, estimator=estimator, notes=(*estimate.notes, *_coding_notes(stream)))


def with_coded_response(stream: Stream) -> Stream:
    return _coded(stream)[0]


def _coded(stream: Stream) -> tuple[Stream, fitting.Responses]:
    """The rows with a response from 0 to 1. Of two other values, the later counts as 1."""
    design, response = stream.design, stream.design.formula.response
    kind = design.scope.kind_of(response)
    if kind != "text" and not function_of(response).is_factor:
        responses = fitting.survey(stream)
        if responses.least == responses.greatest:
            raise fitting.constant_error(design, label_of(float(responses.least), kind))
        if responses.least >= 0 and responses.greatest <= 1:
            return stream, responses
        ends = responses.least, responses.greatest
        between = Reducer(lambda kept: not np.isin(design.response(kept), ends).all())
        if stream.reader.fold(between):
            fitting.refuse_outside(stream, 1, RULE)
    levels = learn_levels(stream.reader, [response])[response.text]
    if len(levels) == 1:
        raise fitting.constant_error(design, f"`{levels.labels[0]}`")
    if function_of(response).names_baseline(response) and len(levels) == 2:
        baseline = function_of(response).omitted_level(response, levels)
        levels = levels.take([baseline, 1 - baseline])
    stream = replace(
        stream, design=replace(design, levels={**design.levels, response.text: levels})
    )
    if len(levels) > 2:
        raise _too_many_classes(stream)
    return stream, fitting.survey(stream)


def _too_many_classes(stream: Stream) -> DataError:
    """Names the first row of the rarest class, which is the likeliest to be a slip."""
    design, name = stream.design, stream.design.formula.response.text
    labels = design.levels[name].labels

    def counts(kept: UsableRows) -> np.ndarray:
        return np.bincount(design.response(kept).astype(int), minlength=len(labels))

    rarest = int(stream.reader.fold(Reducer(counts)).argmin())
    first = Reducer(lambda kept: kept.numbers[design.response(kept) == rarest][:1].tolist())
    return DataError(
        f"The response `{name}` has {len(labels):,} values: {quoted(labels)}. It is "
        f"`{labels[rarest]}` in row {stream.reader.fold(first)[0]}. {RULE} To model one value "
        f"against the rest, write I({name} == {labels[-1]!r})."
    )


def _coding_notes(stream: Stream) -> list[Note]:
    design, response = stream.design, stream.design.formula.response
    if response.text in design.levels:
        no, yes = design.levels[response.text].labels
    elif design.scope.kind_of(response) == "boolean":
        no, yes = "False", "True"
    else:
        return []
    text = f"The model is of the chance that `{response.text}` is `{yes}` (1), against `{no}` (0)."
    return [Note(Topic.METHOD, text)]
