"""The model in logs: a logged response, and the predictors that then fit better logged too."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.contract import CheckState, Skipped
from fitline.checkup.respecification import can_be_logged, in_logs
from fitline.checkup.responses import CAUTION, LOGS, transformed
from fitline.checkup.wording import Remedy
from fitline.formula.rewriting import spelled, with_response, with_terms
from fitline.wording import quoted

MOST_TRIED = 8  # predictors, the most skewed first
PREDICTOR_GAIN = 4  # for a predictor to be logged too


class LoggedModel(NamedTuple):
    fit: AuxiliaryFit
    function: str  # of the response
    places: list[int]  # of the logged predictors, among the numeric ones
    gain: float  # twice the rise in Box and Cox's log-likelihood

    @property
    def is_clear(self) -> bool:
        return self.gain >= self.margin

    @property
    def margin(self) -> float:
        """The least gain or loss that matters."""
        return max(10, 0.05 * self.fit.size)

    @property
    def terms(self) -> list[str]:
        return [self.fit.context.numeric[place].text for place in self.places]

    @property
    def remedy(self) -> Remedy:
        context = self.fit.context
        formula, columns = context.formula, [spelled(context.numeric[j]) for j in self.places]
        text = with_terms(formula, [f"log({c})" for c in columns], columns) if columns else None
        call = context.request.remedy(with_response(formula, self.function, text))
        names = quoted([formula.response.text, *self.terms])
        return Remedy(f"Try the log of {names}, {CAUTION}:", call)


def logged_model(fit: AuxiliaryFit) -> LoggedModel | None:
    """The likeliest model with a logged response, or None if the response has no log."""
    for function, best in transformed(fit, LOGS):
        response, places = best.target, list[int]()
        x = fit.scaled(fit.rows.values)[:, : fit.size]
        skews = (x * x * x).mean(axis=1) / x.std(axis=1) ** 3
        order = np.argsort(-skews.astype(np.float32), kind="stable").tolist()
        for place in [j for j in order if can_be_logged(fit, j)][:MOST_TRIED]:
            other = in_logs(fit, [*places, place]).explaining(response / fit.root)
            if _gain(best, other) >= PREDICTOR_GAIN and fit.is_positive(place):
                best, places = other, [*places, place]
        return LoggedModel(replace(best, logged=True), function, sorted(places), _gain(fit, best))
    return None


def awaiting_logs(state: CheckState) -> Skipped | None:
    """Logs change the residuals throughout, so these are better judged after that remedy."""
    return Skipped("it depends on whether logs are taken") if state.cured.logged else None


def _gain(before: AuxiliaryFit, after: AuxiliaryFit) -> float:
    return before.size * float(np.log(max(before.rss, 1e-18) / max(after.rss, 1e-18)))
