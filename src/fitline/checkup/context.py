"""The fit that is being checked, and what every check needs to know about it."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import cluster_columns
from fitline.design.terms.contract import built_on
from fitline.design.time import time_line
from fitline.engine import Reducer
from fitline.estimators.contract import IDENTITY, Feature
from fitline.estimators.estimate import Estimate
from fitline.exceptions import DataError
from fitline.formula.expressions import Expression
from fitline.formula.terms import Formula
from fitline.inference.covariances.covariance import Covariance
from fitline.lazy import lazy
from fitline.options import NEWEY_WEST
from fitline.request import Request

ALPHA = 0.005  # each check's false-alarm rate, shared among the tests within it
MOST_LEVELS = 12  # of a factor whose levels are compared one by one


def excluding(numbers: list[int], where: str | None) -> str:
    others = f"row() not in {numbers}"
    return f"({where}) & {others}" if where else others


@dataclass(frozen=True)
class CheckContext:
    estimate: Estimate
    covariance: Covariance
    request: Request
    clusters: list[Grouping]  # declared by the user, whatever errors were asked for
    periods: Grouping | None  # None if the rows are in time order, or no time is declared
    unclear_time: bool  # whether the time column is text whose order cannot be known

    @staticmethod
    def of(estimate: Estimate, covariance: Covariance, request: Request) -> "CheckContext":
        cluster, time = request.options.cluster, request.options.time
        unit, header = request.options.unit, estimate.stream.reader.table.header
        if unit and not cluster and (unit in covariance.cluster or not estimate.absorbed):
            cluster = () if unit in (e.name for e in estimate.effect_groupings) else (unit,)
        columns = [*cluster_columns(cluster, header), *filter(None, [time, unit])]
        estimate = estimate.over(estimate.stream.having(columns))
        reader = estimate.stream.reader
        ways = (reader.grouping(cluster_columns([name], header)) for name in cluster)
        clusters = [way for way in ways if len(way) > 1]
        try:
            periods, unclear = time_line(reader, time).periods, False
        except DataError:  # only errors that need the order refuse it
            periods, unclear = None, True
        return CheckContext(estimate, covariance, request, clusters, periods, unclear)

    @property
    def formula(self) -> Formula:
        return self.estimate.design.formula

    @property
    def effects(self) -> list[Grouping]:
        return self.estimate.effect_groupings

    @lazy
    def slope_spans(self) -> list[slice]:
        """Where each effect's slopes lie among those of all the effects."""
        ends = accumulate(map(len, self.formula.slopes), initial=0)
        return [slice(*span) for span in pairwise(ends)]

    @property
    def groupings(self) -> list[Grouping]:
        return [*self.effects, *self.clusters]

    @property
    def plain(self) -> bool:
        """Whether it is least squares with nothing absorbed or instrumented."""
        return self.estimate.supports(Feature.PLAIN) and not self.effects

    @property
    def is_working_model(self) -> bool:
        """Whether the fit has a link, so that its residuals are Pearson's."""
        return self.estimate.estimator.link is not IDENTITY

    @property
    def has_constant(self) -> bool:
        spanned = self.estimate.solution.constant is not None
        return spanned or self.formula.intercept or bool(self.effects)

    @property
    def suits_gls(self) -> bool:
        return self.plain and not self.request.options.weights

    @property
    def tied(self) -> bool:
        """Whether some rows share a time."""
        return self.periods is not None and len(self.periods) < self.estimate.sample.rows

    @property
    def in_time(self) -> bool:
        """Whether the fit names a time, or itself takes the order of the rows for time."""
        return bool(
            self.request.options.time
            or self.covariance.kind == "HAC"
            or self.estimate.design.scope.calendar
            or self.estimate.estimator.serial_correlation
        )

    @lazy
    def units(self) -> Grouping | None:
        """The series of a panel: `unit`, or the first grouping if rows share their times."""
        unit, time = self.request.options.unit, self.request.options.time
        if unit:
            known = next((way for way in self.groupings if way.name == unit), None)
            return known or self.estimate.stream.reader.grouping([unit])
        others = (way for way in self.groupings if time not in way.names)
        return next(others, None) if self.tied else None

    @lazy
    def _exogenous(self) -> list[Expression]:
        endogenous = {n for term in self.formula.endogenous for v in term for n in v.ingredients()}
        return [v for v in self.formula.predictors if endogenous.isdisjoint(v.ingredients())]

    @lazy
    def numeric(self) -> list[Expression]:
        """The numeric predictors. `x` stands for `I(x^2)` and `poly(x, 3)` too."""
        levels = self.estimate.design.levels
        found: dict[frozenset[str], Expression] = {}
        inner = (part for v in self._exogenous if v.text not in levels for part in built_on(v))
        for variable in sorted(inner, key=lambda v: len(list(v.walk()))):
            found.setdefault(frozenset(variable.ingredients()), variable)
        return list(found.values())

    @lazy
    def number_columns(self) -> list[str]:
        """The columns of numbers that the fit read, for any purpose."""
        fields = self.estimate.stream.reader.table.fields
        return [name for name, field in fields.items() if field.kind == "number"]

    @lazy
    def factors(self) -> list[Expression]:
        levels = self.estimate.design.levels
        return [v for v in self._exogenous if 1 < len(levels.get(v.text, ())) <= MOST_LEVELS]

    def least(self, expression: Expression) -> float:
        """The least value over all the fitted rows. It takes a light pass."""
        scope = self.estimate.design.scope
        step = Reducer(lambda kept: float(np.min(scope.values(expression, kept))), min)
        return self.estimate.stream.reader.fold(step)

    def without_rows(self, numbers: list[int]) -> str:
        """The remedy that leaves these rows out, on top of the user's own filter."""
        return self.request.remedy(where=excluding(numbers, self.request.options.where))

    def with_errors(self, se: str | None = None, **options: Any) -> str:
        """The remedy that switches to these errors, or else to the default for its clusters."""
        given = self.request.given()
        stale = {name: None for name in NEWEY_WEST if name in given and se != "HAC"}
        changed = {"se": se} if se or "se" in given else {}
        return self.request.remedy(**(changed | stale | options))
