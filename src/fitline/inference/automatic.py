"""The default errors under absorbed effects, when no cluster is named.

The effects say which rows belong together. The errors are clustered by the units, however few they
are, and an interval is never narrower than the one that takes the rows as independent. Neither the
residuals nor the order in which the effects are written plays any part in choosing the clusters.
"""

import re
from dataclasses import replace

from fitline.design.levels import Grouping, Levels
from fitline.errors import counted, listed
from fitline.estimators.estimate import Estimate
from fitline.inference.clusters import clustered
from fitline.inference.covariance import Covariance, classical
from fitline.inference.robust import row_jackknife
from fitline.request import Options

MANY_PERIODS = 30  # from here, clustering by period as well costs little power
FEWEST_UNITS = 4  # an effect with fewer levels, beside a larger one, is a category such as sex
_CALENDAR = re.compile(
    r"(^|[\W_])(fyear|year|yr|quarter|qtr|month|week|weekday|day|date|hour|time|period|wave|season"
    r"|t|ym|yq)s?([\W_\d]|id$|$)"
)


def units_of(estimate: Estimate, time: str | None) -> list[Grouping]:
    """The effects that are not periods, largest first."""
    effects = sorted(estimate.effect_groupings, key=lambda effect: (-len(effect), effect.name))
    units = [effect for effect in effects if len(effect) > 1 and not _is_period(effect, time)]
    return units[:1] + [effect for effect in units[1:] if len(effect) >= FEWEST_UNITS]


def _is_period(effect: Grouping, time: str | None) -> bool:
    """Whether one of its columns is the declared time, or is named or filled like a time.

    A period that is missed here is taken for a unit, which can only widen the intervals.
    """
    return any(
        name == time or _CALENDAR.search(_words(name)) or _holds_times(levels)
        for name, levels in zip(effect.names, effect.levels, strict=True)
    )


def _words(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _holds_times(levels: Levels) -> bool:
    if levels.kind != "number":
        return levels.kind == "date"
    return bool(levels.numbers.min() >= 1900 and levels.numbers.max() <= 2100)


def automatic(estimate: Estimate, options: Options) -> tuple[Covariance, Covariance | None]:
    """The errors, and those that other tools print."""
    effects = sorted(estimate.effect_groupings, key=lambda effect: effect.name)
    units = units_of(estimate, options.time)
    periods = [e for e in effects if e not in units and len(e) >= MANY_PERIODS]
    conventional: Covariance | None
    if units:
        names = [unit.name for unit in units[:2]]
        chosen, conventional = clustered(estimate, names, None, options.smallest_g)
        floors = [row_jackknife(estimate, as_floor=True)]
    else:
        chosen, floors = row_jackknife(estimate), []
        conventional = None if estimate.sample.weight_type == "sampling" else classical(estimate)
    others = [*units[2:], *periods]
    floors += [clustered(estimate, [way.name], None, options.smallest_g)[0] for way in others]
    if not floors:
        return chosen, conventional
    rivals = ["by row"] * bool(units) + [f"by {way.name}" for way in others]
    candidates = (*chosen.parts, *(replace(floor, only_widens=True) for floor in floors))
    description = f"{chosen.description}, or {listed(rivals, 'or')} where that is wider"
    notes = chosen.notes
    if units and len(units[0]) < FEWEST_UNITS:
        notes += (
            f"`{units[0].name}` is absorbed, so its {counted(len(units[0]), 'level')} are taken as "
            "clusters. If its rows are independent, write it as a term instead.",
        )
    return replace(
        chosen, candidates=candidates, description=description, notes=notes
    ), conventional
