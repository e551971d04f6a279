"""Looks for two predictors of which each changes the other's effect."""

import numpy as np

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.checks.shape.added_columns import richer_p
from fitline.checkup.checks.shape.logs import awaiting_logs
from fitline.checkup.context import ALPHA
from fitline.checkup.contract import CheckState, Outcome, PatternCheck, Skipped
from fitline.checkup.findings import Finding
from fitline.checkup.plots import ChartKey, View
from fitline.checkup.respecification import Respecification
from fitline.checkup.status import COEFFICIENTS, PREDICTIONS
from fitline.formula.rewriting import power, with_terms
from fitline.wording import chance, percent, quoted

LARGE_SHARE = 0.05  # the partial R² of an interaction that matters
MOST_FITTED = 4  # pairs, those whose products match the residuals best


class InteractionCheck(PatternCheck):
    kind = "interaction"
    heading = "A missed interaction"
    assumption = "Each effect is the same whatever the other predictors"
    protects = (PREDICTIONS, COEFFICIENTS)
    survives_penalty = True
    suits_working_model = True

    def why_not(self, state: CheckState) -> Skipped | None:
        if skipped := super().why_not(state) or awaiting_logs(state):
            return skipped
        if len(state.context.numeric) + len(state.context.factors) < 2:
            return Skipped("there are no two predictors to cross")
        return None

    def test(self, state: CheckState) -> Outcome:
        fit, context = state.cured, state.context
        if not (found := strongest_interaction(fit)):
            return Outcome()
        p, change = found
        (first, second), share = change.terms, 1 - change.fit.rss / fit.rss
        error = "squared Pearson residuals" if context.is_working_model else "squared error"
        finding = Finding(
            kind=self.kind,
            terms=change.terms,
            message=f"The effect of `{first}` depends on `{second}`, so one coefficient gives only "
            f"an average. That is worth {percent(share)} of the fit's {error}.",
            advice="Add their product, after which each one's own coefficient holds only where "
            "the other is zero or at its baseline:",
            remedy=context.request.remedy(with_terms(context.formula, change.added)),
            evidence=f"added product, by classical and robust tests: {chance(p)}",
            size=share,
            measure="partial R²",
            harms=[PREDICTIONS, COEFFICIENTS],
        )
        return Outcome(finding, cured=change.fit)

    def charts(self, finding: Finding) -> list[ChartKey]:
        against = [ChartKey(View.RESIDUAL_AGAINST, term) for term in finding.terms]
        return [*against, ChartKey(View.RESIDUALS)]


def strongest_interaction(fit: AuxiliaryFit) -> tuple[float, Respecification] | None:
    """The clearest product that is large enough to matter, with its p-value over all the pairs."""
    context, rows = fit.context, fit.rows
    variables = [*context.numeric, *context.factors]
    if fit.exact or len(variables) < 2:
        return None
    parts = [*rows.values[:, None], *(codes == np.unique(codes)[:, None] for codes in rows.levels)]
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    features = fit.scaled(np.vstack(parts).astype(float))
    pairs, found = len(parts) * (len(parts) - 1) // 2, []
    for first, second in _promising_pairs(fit, features, owners):
        products = features[owners == first, None] * features[owners == second]
        richer = fit.adding(products.reshape(-1, len(rows)))
        # Many columns explain a share by their number alone.
        if richer.df < 1 or richer.rss / richer.df > (1 - LARGE_SHARE) * fit.rss / fit.df:
            continue
        if (p := pairs * richer_p(fit, richer)) < ALPHA / 2:
            pair = variables[first], variables[second]
            names, term = [v.text for v in pair], ":".join(power(v, 1) for v in pair)
            words = f"an interaction of {quoted(names)}"
            found.append((p, Respecification(richer, names, words, [term], [])))
    return min(found, key=lambda one: one[1].fit.rss / one[1].fit.df, default=None)


def _promising_pairs(
    fit: AuxiliaryFit, features: np.ndarray, owners: np.ndarray
) -> list[tuple[int, int]]:
    """The variables whose products would explain most if the model explained none of them."""
    own, root = features[:, : fit.size], fit.root[: fit.size]
    squares = own * own * root
    sizes = squares @ squares.T
    match = (own * (root * fit.e) @ own.T) ** 2 / np.maximum(sizes, 1e-300)
    starts = np.unique(owners, return_index=True)[1]
    shares = np.triu(np.add.reduceat(np.add.reduceat(match, starts), starts, axis=1), 1) / fit.rss
    large = np.flatnonzero(shares >= LARGE_SHARE / 10)
    best = large[np.argsort(-shares.flat[large].astype(np.float32), kind="stable")[:MOST_FITTED]]
    return [divmod(int(at), len(shares)) for at in best]
