"""Chooses the kind of standard error. The residuals never take part in the choice."""

from dataclasses import dataclass, replace

from fitline.design.levels import Grouping
from fitline.errors import FitlineError
from fitline.estimators.estimate import Estimate
from fitline.inference.clusters import clustered
from fitline.inference.covariance import Covariance, classical
from fitline.inference.newey_west import newey_west
from fitline.inference.robust import robust
from fitline.request import NEWEY_WEST, Options

FEWEST_DEFAULT_CLUSTERS = 10  # an absorbed effect with fewer levels is not clustered on unasked


@dataclass(frozen=True)
class Errors:
    chosen: Covariance
    conventional: Covariance | None  # what other tools print, shown beside it


def standard_errors(estimate: Estimate, options: Options) -> Errors:
    kind, clusters = _resolved(estimate, options)
    if not (estimate.sigma > 0 and len(estimate.solution.coef)):
        # With no residuals every kind gives the same: zero, or undefined.
        empty = replace(classical(estimate), description="with no residuals to go on")
        return Errors(replace(empty, kind=kind or "CR3"), None)
    if kind == "classical":
        return Errors(classical(estimate), None)
    if kind is None or kind.startswith("CR"):
        return Errors(*clustered(estimate, clusters, kind, options.smallest_g))
    chosen = newey_west(estimate, options) if kind == "HAC" else robust(estimate, kind)
    sampled = estimate.sample.weight_type == "sampling"
    return Errors(chosen, None if sampled else classical(estimate))


def _resolved(estimate: Estimate, options: Options) -> tuple[str | None, tuple[str, ...]]:
    """The kind (None leaves it to the number of clusters) and the cluster variables."""
    kind, clusters, effects = options.se, options.cluster, estimate.effect_groupings
    for_hac = [name for name in NEWEY_WEST if getattr(options, name) is not None]
    if kind is None and for_hac and not clusters:
        kind = "HAC"
    if for_hac and kind != "HAC":
        raise FitlineError(
            f"{for_hac[0]} applies only to Newey-West errors, which se='HAC' (--se HAC) gives."
        )
    units = _units(effects)
    if kind is None and not (clusters or units):
        kind = "HC1" if len(effects) > 1 else "HC3"
    if not clusters and (kind is None or kind.startswith("CR")):
        if not effects:
            raise FitlineError(
                f"{kind} errors need a column to cluster by: give cluster= (--cluster)."
            )
        clusters = units or (effects[0].name,)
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


def _units(effects: list[Grouping]) -> tuple[str, ...]:
    """The effects to cluster by unasked: the first, and the largest too if that is another.

    Units come first by custom, as in `| firm + year`, but `| year + firm` must not lose them.
    """
    large = [effect for effect in effects if len(effect) >= FEWEST_DEFAULT_CLUSTERS]
    return tuple(dict.fromkeys([large[0].name, max(large, key=len).name])) if large else ()
