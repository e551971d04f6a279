"""A second estimate of a logged response's mean, which takes nothing on trust about the spread.

A row's smearing factor rests on a rough curve of the spread, which is noisy and may miss a real
change. One scoring step of a Gamma regression fits log ŷ + (y - ŷ)/ŷ to the same terms. That has
the mean log E[y], to first order, whatever the spread. It assumes instead that log E[y] is linear
in the terms, so an answer's error takes in the gap between the two.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fitline.design.stream import Rows, Stream
from fitline.estimators.estimate import Estimate
from fitline.estimators.methods import estimate_model
from fitline.inference.covariances.choice import standard_errors
from fitline.numerics.matrix import Matrix
from fitline.prediction.intervals import expected, log_smearing
from fitline.prediction.variance_function import VarianceFunction
from fitline.questions.answers import Respondent
from fitline.questions.scales import AnswerScale

UNEVEN = 1.5  # the greatest learned deviation over the least, beyond which both slopes may be off


def with_rival(fit: Respondent, spread: VarianceFunction, method: str) -> Respondent:
    """The rival has the same estimator and kind of errors, on the working response."""
    estimate, options, scale = fit.estimate, fit.options, fit.scale
    working = partial(_working_rows, replace(estimate, source=None), spread, scale.rate)
    stream = Stream(estimate.stream.reader, estimate.design).then(working)
    gamma = estimate_model(method, stream, options)
    covariance = standard_errors(gamma, options).chosen
    rival = Respondent(gamma, covariance, options, AnswerScale(scale.link, scale.rate))
    is_uneven = spread.deviations.max() > UNEVEN * spread.deviations.min()
    return fit._replace(rival=rival, is_uneven=is_uneven or estimate.estimator.models_variance)


def _working_rows(estimate: Estimate, spread: VarianceFunction, rate: float, rows: Rows) -> Rows:
    kept, design = rows.kept, estimate.design
    precisions = rows.weights if estimate.sample.weight_type == "precision" else None
    linear = expected(estimate, kept, design.predictors(kept))[0]
    log_mean = linear + log_smearing(estimate, spread, kept, precisions) / rate
    working = log_mean + np.expm1(rate * (rows.response - log_mean)) / rate
    matrix = Matrix([*rows.matrix.pieces[:-1], working - design.offset(kept)])
    return replace(rows, designed=matrix, matrix=matrix, response=working)
