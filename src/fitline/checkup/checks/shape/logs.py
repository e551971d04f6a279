"""The model in logs: a logged response, and the predictors that then fit better logged too."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.contract import CheckState, Skipped
from fitline.checkup.respecification import Respecification, can_be_logged, in_logs
from fitline.checkup.responses import CAUTION, LOGS, transformed
from fitline.checkup.wording import Remedy
from fitline.formula.rewriting import spelled, with_response, with_terms
from fitline.wording import listed, quoted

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

    def remedy(self, changes: list[Respecification]) -> Remedy:
        """The logs, with the changes that take out any curve which they leave."""
        context = self.fit.context
        formula, columns = context.formula, [spelled(context.numeric[j]) for j in self.places]
        added = [*(f"log({c})" for c in columns), *(t for one in changes for t in one.added)]
        removed = [*columns, *(t for one in changes for t in one.removed)]
        text = with_terms(formula, added, removed) if added else None
        call = context.request.remedy(with_response(formula, self.function, text))
        advice = f"Try the log of {quoted([formula.response.text, *self.terms])}, {CAUTION}"
        if changes:
            advice += f", and add {listed(change.words for change in changes)}"
        return Remedy(f"{advice}:", call)


def logged_model(fit: AuxiliaryFit, unlogged: Collection[str] = ()) -> LoggedModel | None:
    """The likeliest model with a logged response, or None if the response has no log."""
    for function, best in transformed(fit, LOGS):
        response, places = best.target, list[int]()
        x = fit.scaled(fit.rows.values)[:, : fit.size]
        skews = (x * x * x).mean(axis=1) / x.std(axis=1) ** 3
        order = np.argsort(-skews.astype(np.float32), kind="stable").tolist()
        order = [j for j in order if fit.context.numeric[j].text not in unlogged]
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
