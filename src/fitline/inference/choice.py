"""Chooses the kind of standard error. The residuals never take part in the choice."""

from dataclasses import dataclass, replace

from fitline.errors import FitlineError
from fitline.estimators.estimate import Estimate
from fitline.inference.clusters import clustered
from fitline.inference.covariance import Covariance, classical
from fitline.inference.newey_west import newey_west
from fitline.inference.robust import robust
from fitline.request import Options

FEWEST_DEFAULT_CLUSTERS = 10  # an absorbed effect with fewer levels is not clustered on unasked


@dataclass(frozen=True)
class Errors:
    chosen: Covariance
    conventional: Covariance | None  # what other tools print, shown beside it


def standard_errors(estimate: Estimate, options: Options) -> Errors:
    kind, clusters = _resolved(estimate, options)
    if not (estimate.sigma > 0 and len(estimate.solution.coef)):
        # With no residuals every kind gives the same: zero, or undefined.
        return Errors(
            replace(
                classical(estimate), kind=kind or "CR3", description="with no residuals to go on"
            ),
            None,
        )
    if kind == "classical":
        return Errors(classical(estimate), None)
    if kind is None or kind.startswith("CR"):
        return Errors(*clustered(estimate, clusters, kind, options.smallest_g))
    chosen = newey_west(estimate, options) if kind == "HAC" else robust(estimate, kind)
    return Errors(
        chosen, None if estimate.sample.weight_type == "sampling" else classical(estimate)
    )


def _resolved(estimate: Estimate, options: Options) -> tuple[str | None, tuple[str, ...]]:
    """The kind (None leaves it to the number of clusters) and the cluster variables."""
    kind, clusters = options.se, options.cluster
    effects = [effect.grouping for effect in estimate.absorbed.effects] if estimate.absorbed else []
    for_hac = [
        name for name in ("lags", "prewhiten", "adjust") if getattr(options, name) is not None
    ]
    if kind is None and for_hac and not clusters:
        kind = "HAC"
    if for_hac and kind != "HAC":
        raise FitlineError(
            f"{for_hac[0]} applies only to Newey-West errors, which se='HAC' (--se HAC) gives."
        )
    if (
        kind is None
        and not clusters
        and not (effects and len(effects[0]) >= FEWEST_DEFAULT_CLUSTERS)
    ):
        kind = "HC1" if len(effects) > 1 else "HC3"
    if not clusters and (kind is None or kind.startswith("CR")):
        if not effects:
            raise FitlineError(
                f"{kind} errors need a column to cluster by: give cluster= (--cluster)."
            )
        clusters = (effects[0].name,)
    if kind in ("HC2", "HC3", "HC4") and len(effects) > 1:
        raise FitlineError(
            f"{kind} needs each row's leverage, which several absorbed effects hide. Use HC1 or "
            "clustered errors."
        )
    if kind == "classical" and estimate.sample.weight_type == "sampling":
        raise FitlineError(
            "Classical errors are not valid under sampling weights. Use robust or clustered errors."
        )
    return kind, clusters
