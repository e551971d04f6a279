"""Chooses the kind of standard error. The residuals never take part in the choice.

The rarer kinds are imported when they are used, so that the command starts sooner.
"""

from dataclasses import dataclass, replace

from fitline.estimators.contract import LOG
from fitline.estimators.estimate import Estimate
from fitline.exceptions import FitlineError
from fitline.inference.covariances.covariance import Covariance, classical
from fitline.inference.covariances.robust import robust
from fitline.inference.covariances.row_jackknife import row_jackknife
from fitline.options import Options


@dataclass(frozen=True)
class StandardErrors:
    chosen: Covariance
    conventional: Covariance | None  # what other tools print, shown beside it

    def detached(self) -> "StandardErrors":
        return StandardErrors(self.chosen.detached(), self.conventional)


def standard_errors(estimate: Estimate, options: Options) -> StandardErrors:
    """A kind that is named keeps the textbook's t. The default is a jackknife with its own."""
    kind = _checked_kind(estimate, options)
    clusters = _clusters(estimate, options, kind)
    if not (estimate.sigma > 0 and len(estimate.solution.coef)):
        # With no residuals every kind gives the same: zero, or undefined.
        empty = replace(classical(estimate), description="with no residuals to go on")
        return StandardErrors(replace(empty, kind=kind or ("CR3" if clusters else "HC3")), None)
    if kind == "classical":
        return StandardErrors(classical(estimate), None)
    if not estimate.has_residuals:
        note = (
            "The fit reproduces every row, so no residual can check the variance that the "
            "likelihood assumes. The errors are the classical ones, which take it on trust."
        )
        return StandardErrors(classical(estimate).noting(note), None)
    if clusters:
        from fitline.inference.covariances.clusters import clustered

        chosen, conventional = clustered(estimate, clusters, kind, options.smallest_g)
        return StandardErrors(chosen if kind else _widened(chosen, estimate), conventional)
    if _clusters_by_unit(estimate, options, kind):
        return _by_unit(estimate, options, kind)
    if kind is None and estimate.absorbed:
        from fitline.inference.covariances.automatic import automatic

        return StandardErrors(*automatic(estimate, options))
    if kind is None:
        chosen = _widened(row_jackknife(estimate), estimate)
        if estimate.estimator.link is LOG:
            from fitline.inference.covariances.overdispersion import with_overdispersion_floor

            chosen = with_overdispersion_floor(chosen, estimate)
        if estimate.estimator.classical_is_floor:
            floored = f"{chosen.description}, and no less than the classical error"
            chosen = replace(chosen, candidates=(chosen, classical(estimate)), description=floored)
    elif kind == "HAC":
        from fitline.inference.covariances.newey_west import newey_west

        chosen = newey_west(estimate, options)
    else:
        chosen = robust(estimate, kind)
    sampled = estimate.sample.weight_type == "sampling"
    return StandardErrors(chosen, None if sampled else classical(estimate))


def _clusters_by_unit(estimate: Estimate, options: Options, kind: str | None) -> bool:
    """Whether a panel was declared, and nothing says how its rows depend on one another."""
    unasked = not options.for_newey_west
    if not (options.unit and unasked and (kind == "HAC" or not (kind or estimate.absorbed))):
        return False
    return len(estimate.stream.reader.having([options.unit]).grouping([options.unit])) > 1


def _by_unit(estimate: Estimate, options: Options, kind: str | None) -> StandardErrors:
    """Lags that are cut short miss a unit's lasting level, so the default keeps them all."""
    from fitline.inference.covariances.clusters import clustered

    chosen, conventional = clustered(estimate, [str(options.unit)], None, options.smallest_g)
    note = (
        f"The errors are clustered by the unit, `{options.unit}`, since the rows of one series are "
        "seldom independent."
    )
    if kind:
        note = (
            "With no `lags`, panel Newey-West errors give every lag its full weight, which is to "
            f"cluster by `{options.unit}`. Give lags= (--lags) for Bartlett's weights."
        )
    return StandardErrors(_widened(chosen, estimate).noting(note), conventional)


def _widened(default: Covariance, estimate: Estimate) -> Covariance:
    """With the estimator's own allowance. Where nothing has leverage, none is needed."""
    meat = estimate.estimator.widened_meat(estimate, default.meat) if default.is_adjusted else None
    if meat is None:
        return default
    return replace(
        default,
        meat=meat,
        candidates=tuple(_widened(part, estimate) for part in default.candidates),
        description=f"{default.description}, widened for the uncertainty of the rows' weights",
    )


def _checked_kind(estimate: Estimate, options: Options) -> str | None:
    """The kind that was named or implied; None for the default."""
    kind = options.se
    for_hac = options.for_newey_west
    if kind is None and for_hac and not options.cluster:
        kind = "HAC"
    if for_hac and kind != "HAC":
        raise FitlineError(
            f"{for_hac[0]} applies only to Newey-West errors, which se='HAC' (--se HAC) gives."
        )
    if kind in ("HC2", "HC3", "HC4") and len(estimate.effect_groupings) > 1:
        raise FitlineError(
            f"{kind} needs each row's leverage, which several absorbed effects hide. Use HC1 or "
            "clustered errors."
        )
    if kind == "classical" and estimate.sample.weight_type == "sampling":
        raise FitlineError(
            "Classical errors are not valid under sampling weights. Use robust or clustered errors."
        )
    return kind


def _clusters(estimate: Estimate, options: Options, kind: str | None) -> tuple[str, ...]:
    """The cluster columns that were named. A clustered kind with none takes the absorbed units."""
    if kind is None or not kind.startswith("CR"):
        return () if kind else options.cluster
    if options.cluster:
        return options.cluster
    if not (effects := estimate.effect_groupings):
        if options.unit:
            return (options.unit,)
        raise FitlineError(f"{kind} errors need a column to cluster by: give cluster= (--cluster).")
    largest = max(effects, key=lambda effect: (len(effect), effect.name))
    from fitline.inference.covariances.automatic import with_declared_unit

    return tuple(way.name for way in with_declared_unit(estimate, options)[1][:2] or [largest])
