"""The default errors under absorbed effects, when no cluster is named.

The effects say which rows belong together. The errors are clustered by the units, however few they
are, and an interval is never narrower than the one that takes the rows as independent. Neither the
residuals nor the order in which the effects are written plays any part in choosing the clusters.
"""

import re
from dataclasses import replace

from fitline.design.levels import Grouping, Levels
from fitline.engine import Reducer, together
from fitline.estimators.estimate import Estimate
from fitline.inference.covariances.clusters import at_least, clustered
from fitline.inference.covariances.covariance import Covariance, classical
from fitline.inference.covariances.one_way import FEW_CLUSTERS, is_nested, score_sums
from fitline.inference.covariances.row_jackknife import RowJackknife
from fitline.options import Options
from fitline.wording import counted, listed

MANY_PERIODS = 30  # from here, clustering by period as well costs little power
FEWEST_UNITS = 4  # an effect with fewer levels, beside a larger one, is a category such as sex
_CALENDAR = re.compile(
    r"(^|[\W_])(fyear|year|yr|quarter|qtr|month|week|weekday|day|date|hour|time|period|wave|season"
    r"|t|ym|yq)s?([\W_\d]|id$|$)"
)


def units_of(estimate: Estimate, options: Options) -> list[Grouping]:
    """The effects that are not periods, largest first."""
    effects = sorted(estimate.effect_groupings, key=lambda effect: (-len(effect), effect.name))
    units = [effect for effect in effects if len(effect) > 1 and not _is_period(effect, options)]
    others = (e for e in units[1:] if len(e) >= FEWEST_UNITS or e.name == options.unit)
    return [*units[:1], *others]


def with_declared_unit(estimate: Estimate, options: Options) -> tuple[Estimate, list[Grouping]]:
    """The absorbed units, and `unit=` unless its series already lie within one of them."""
    units, name = units_of(estimate, options), options.unit
    if name is None or any(effect.name == name for effect in units):
        return estimate, units
    estimate = estimate.over(estimate.stream.having([name]))
    declared = estimate.stream.reader.grouping([name])
    if len(declared) < 2 or any(is_nested(estimate, declared, effect) for effect in units):
        return estimate, units
    crossing = [effect for effect in units if not is_nested(estimate, effect, declared)]
    return estimate, [declared, *crossing]


def _is_period(effect: Grouping, options: Options) -> bool:
    columns = zip(effect.names, effect.levels, strict=True)
    return any(is_time(name, levels, options) for name, levels in columns)


def is_time(name: str, levels: Levels, options: Options) -> bool:
    """Whether a column is the declared time, or is named or filled like a time.

    A period that is missed here is taken for a unit, which can only widen the intervals.
    """
    if name in (options.time, options.unit):
        return name == options.time
    return bool(_CALENDAR.search(_words(name))) or _holds_times(levels)


def _words(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _holds_times(levels: Levels) -> bool:
    if levels.kind != "number":
        return levels.kind == "date"
    return bool(levels.numbers.min() >= 1900 and levels.numbers.max() <= 2100)


def automatic(estimate: Estimate, options: Options) -> tuple[Covariance, Covariance | None]:
    """The errors, and those that other tools print."""
    effects = sorted(estimate.effect_groupings, key=lambda effect: effect.name)
    estimate, units = with_declared_unit(estimate, options)
    ways = units + [e for e in effects if _is_period(e, options) and len(e) >= MANY_PERIODS]
    rows, many = RowJackknife.of(estimate, bool(units)), [w for w in ways if len(w) >= FEW_CLUSTERS]
    row_sums, *states = estimate.fold(together(Reducer(rows.step), *map(score_sums, many)))
    by_row, sums = rows.covariance(estimate, row_sums), dict(zip(many, states, strict=True))
    found = [clustered(estimate, [w.name], None, options.smallest_g, sums.get(w)) for w in ways]
    by_way = [chosen for chosen, _ in found]
    if not units:
        sampled = estimate.sample.weight_type == "sampling"
        return _widened(by_row, by_way), None if sampled else classical(estimate)
    chosen, conventional = found[0]
    if len(units) > 1:
        chosen, conventional = _two_way(by_way[0], by_way[1], by_row), None
    if len(units[0]) < FEWEST_UNITS and units[0].name != options.unit:
        note = (
            f"`{units[0].name}` is absorbed, so its {counted(len(units[0]), 'level')} are taken as "
            "clusters. If its rows are independent, write it as a term instead."
        )
        chosen = chosen.noting(note)
    return _widened(chosen, [by_row, *by_way[len(chosen.cluster) :]]), conventional


def _two_way(first: Covariance, second: Covariance, by_row: Covariance) -> Covariance:
    """M₁ + M₂ - M₁₂, with the rows standing in for the cells, which would take a sort to find."""
    main, other = (first, second) if first.kind >= second.kind else (second, first)
    combined = replace(
        main,
        meat=first.meat + second.meat - by_row.meat,
        df=min(first.df, second.df),
        description=f"{main.description}, and by {other.cluster[0]} ({other.df + 1:,}) as well",
        notes=(*first.notes, *second.notes),
        cluster=first.cluster + second.cluster,
        cluster_counts=first.cluster_counts + second.cluster_counts,
    )
    return at_least(combined, [first, second])


def _widened(chosen: Covariance, floors: list[Covariance]) -> Covariance:
    if not floors:
        return chosen
    rivals = listed((f"by {(floor.cluster or ['row'])[0]}" for floor in floors), "or")
    return replace(
        chosen,
        candidates=(*chosen.parts, *(replace(floor, only_widens=True) for floor in floors)),
        description=f"{chosen.description}, and no interval is narrower than {rivals}",
    )
