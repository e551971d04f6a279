"""The one method behind every question: an average over the fitted rows, and its gradient.

With the mean μ(η) and η = a·b, a setting gives the average of μ, whose gradient in b is that of
μ' a. A nudge gives the average of μ' η', whose gradient is that of μ'' η' a + μ' a'. Rows count
by their frequency or sampling weights. Precision weights do not say how common a row is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.design.screen import Screen, UsableRows
from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate, Sample
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.lazy import lazy
from fitline.numerics.matrix import OptionalArray, times
from fitline.numerics.triangular import lengths
from fitline.questions.changes import Change, Nudge, one_row
from fitline.questions.products import BlockColumns, GroupTotals, Model, Product, Varying
from fitline.questions.scales import AnswerScale

MOST_GRADIENT_ENTRIES = 30_000_000  # answers times coefficients
MANY_TERMS, NARROW_TERM = 20, 8  # many terms of few columns are summed sooner as one matrix


class Averages(NamedTuple):
    """Indexed by change, then by group, then by the shifted column of the design."""

    values: np.ndarray
    gradients: np.ndarray
    level_variances: np.ndarray  # by group: that of the absorbed effects' average, over σ²
    also: Any = None  # the state of a reducer that shared the pass


class _Plan(NamedTuple):
    """A change as products: a nudge's derivative, or the terms that a setting moves."""

    products: list[Product]
    moved: dict[int, Product] | None = None


def averages(
    estimate: Estimate,
    model: Model,
    changes: Sequence[Change],
    scale: AnswerScale,
    by: Grouping | None = None,
    differences: bool = False,
    also: Reducer | None = None,
) -> Averages:
    """At most one pass. With `differences`, settings may all be off by the same amount."""
    groups, width = len(by) if by else 1, len(model.coef)
    if len(changes) * groups * width > MOST_GRADIENT_ENTRIES:
        raise FitlineError(
            f"{len(changes) * groups:,} answers on {width - 1:,} coefficients are too many: their "
            f"product may be {MOST_GRADIENT_ENTRIES:,} at most. Ask for fewer at a time."
        )
    plans = [_plan(model, change, scale.is_linear and differences) for change in changes]
    varying = list(dict.fromkeys(p.varying for plan in plans for p in plan.products if p.varying))
    sums: Any = ()
    totals, spreads, extra = np.ones(groups), np.zeros((2, groups)), None
    if varying or not (scale.is_linear or _on_one_row(model, plans, scale)):
        on_block = partial(_linear, varying) if scale.is_linear else partial(_curved, plans)
        step = partial(_step, model, estimate.stream.reader.screen, scale, by, on_block)
        further = also or Reducer(lambda _: None)
        (sums, totals, spreads), extra = estimate.fold(Reducer(step), further)
    elif not scale.is_linear:
        with np.errstate(all="ignore"):
            sums = _curved(plans, _Block(BlockColumns(model, one_row({})), scale, GroupTotals(1)))
    with np.errstate(all="ignore"):
        if scale.is_linear:
            means = {
                part: total / totals[:, None] for part, total in zip(varying, sums, strict=True)
            }
            found = np.zeros((len(plans), groups, width))
            for row, plan in zip(found, plans, strict=True):
                _place(row, plan.products, means.__getitem__, np.ones(groups))
            values = found @ model.coef
        else:
            found = sums / totals[:, None]
            values = found[..., -1]
        level_variances = np.nan_to_num(spreads[1] / spreads[0] ** 2)
    return Averages(values, found[..., :-1], level_variances, extra)


def _plan(model: Model, change: Change, moved_only: bool) -> _Plan:
    if isinstance(change, Nudge):
        return _Plan(model.derivative(change))
    moved = model.moved(change)
    return _Plan(list(moved.values()) if moved_only else model.whole(moved), moved)


def _on_one_row(model: Model, plans: list[_Plan], scale: AnswerScale) -> bool:
    """Whether settings leave nothing that could tell the rows apart."""
    weighted = scale.smearing and model.estimate.sample.weight_type == "precision"
    return not weighted and all(plan.moved is not None for plan in plans)


def _place(into: np.ndarray, products: list[Product], sums_of: Any, totals: np.ndarray) -> None:
    for product in products:
        sums = sums_of(product.varying) if product.varying else totals[:, None]
        into[:, product.span] += product.placed(sums)


@dataclass(frozen=True)
class _Block:
    """One block of rows, with what all the changes share."""

    columns: BlockColumns
    scale: AnswerScale
    totals: GroupTotals
    counts: OptionalArray = None  # how much each row counts in an average
    precisions: OptionalArray = None

    def sums(self, products: list[Product], factors: Any) -> np.ndarray:
        """Σ count × factor × a over each group's rows."""
        weights = times(self.counts, np.broadcast_to(factors, self.totals.size))
        found = np.zeros((self.totals.groups, len(self.columns.model.coef)))

        def sums_of(varying: Varying) -> np.ndarray:
            return self.totals.of_pieces(self.columns.pieces(varying), weights)

        _place(found, products, sums_of, self.totals.of_column(weights))
        return found

    def whole_sums(self, moved: dict[int, Product], factors: Any) -> np.ndarray:
        """The same for all of a, with these terms moved."""
        model = self.columns.model
        if self.totals.groups > 1 or not self.as_one_matrix:
            return self.sums(model.whole(moved), factors)
        weights = times(self.counts, np.broadcast_to(factors, self.totals.size))
        changes = [*moved.values(), *model.replaced(moved)]
        return self.written_out @ weights + self.sums(changes, factors)

    def total(self, values: Any) -> np.ndarray:
        return self.totals.of_column(np.broadcast_to(values, self.totals.size), self.counts)

    def lifted(self, moved: dict[int, Product], linear: Any) -> np.ndarray:
        """η with the lift that undoing a logarithm needs."""
        linear, lift = np.broadcast_to(linear, self.totals.size), self.scale.lift(self.precisions)
        if self.scale.variances:
            lift = lift * self.scale.variances(self._whole(moved)[:-1], linear)
        return linear + lift if self.scale.smearing else linear

    def _whole(self, moved: dict[int, Product]) -> np.ndarray:
        columns, model = self.columns, self.columns.model
        if not self.as_one_matrix:
            return columns.written_out(model.whole(moved))
        changes = [*model.replaced(moved), *moved.values()]
        return columns.written_out(changes, onto=self.written_out.copy())

    @lazy
    def as_one_matrix(self) -> bool:
        """Whether to write a out once, and change only what moves. A lone row may lack columns."""
        terms, width = len(self.columns.model.terms), len(self.columns.model.coef)
        return self.totals.size > 1 and terms >= MANY_TERMS and width <= NARROW_TERM * terms

    @lazy
    def observed(self) -> list[Product]:
        return self.columns.model.whole({})

    @lazy
    def written_out(self) -> np.ndarray:
        return self.columns.written_out(self.observed)

    @lazy
    def slope_and_curvature(self) -> tuple[np.ndarray, np.ndarray]:
        linear = self.lifted({}, self.columns.linear(self.observed))
        mean, slope = self.scale.mean_and_slope(linear)
        return slope, self.scale.curvature(linear, mean, slope)

    @lazy
    def curvature_sums(self) -> np.ndarray:
        return self.whole_sums({}, self.slope_and_curvature[1])

    def lift_slope(self, derivative: list[Product], variances: Any) -> np.ndarray:
        """How the lift changes along a derivative, by a step that is small beside the columns."""
        model = self.columns.model
        a, moving = self.written_out.copy(), self.columns.written_out(derivative)
        at = np.flatnonzero(moving.any(axis=1))
        spreads = np.append(lengths(model.estimate.solution.r)[: len(a) - 1], 0)[at, None]
        sizes = np.abs(moving[at] / np.where(spreads > 0, spreads, np.inf)).max(axis=0, initial=0)
        sizes *= model.estimate.sample.weight_total**0.5
        step = 1e-5 / np.where(sizes > 0, sizes, 1)

        def after(distance: np.ndarray) -> Any:
            a[at] = self.written_out[at] + distance * moving[at]
            return variances(a[:-1], model.coef @ a)

        return self.scale.lift(self.precisions) * (after(step) - after(-step)) / (2 * step)


def _step(
    model: Model,
    screen: Screen,
    scale: AnswerScale,
    by: Grouping | None,
    on_block: Callable[[_Block], Any],
    residuals: Residuals,
) -> tuple[Any, np.ndarray, np.ndarray]:
    kept, estimate = residuals.rows.kept, model.estimate
    totals = GroupTotals(kept.size)
    if by:
        totals = GroupTotals(kept.size, group_codes(by, kept).astype(np.intp), len(by))
    weights, counts = screen.weights_of(kept), row_counts(estimate.sample, screen, kept)
    precisions = weights if counts is None else None
    block = _Block(BlockColumns(model, kept), scale, totals, counts, precisions)
    spread = np.zeros((2, totals.groups))
    if estimate.absorbed:
        spread = np.array([totals.of_column(part) for part in _level_parts(estimate, residuals)])
    return on_block(block), totals.of_column(counts), spread


def row_counts(sample: Sample, screen: Screen, kept: UsableRows) -> OptionalArray:
    """How much each row counts in an average."""
    return None if sample.weight_type == "precision" else screen.weights_of(kept)


def _level_parts(estimate: Estimate, residuals: Residuals) -> tuple[OptionalArray, OptionalArray]:
    """Each row's part in Σ c and in the variance of Σ c e over σ², for independent errors e.

    Absorbed effects move together by Σ c e / Σ c, with c a row's count times its working weight.
    """
    weights, working = residuals.rows.weights, residuals.rows.working
    if weights is None or estimate.sample.weight_type == "frequency":
        return times(weights, working), times(weights, working)
    if estimate.sample.weight_type == "precision":
        return working, times(1 / weights, working)
    return times(weights, working), times(weights**2 / estimate.sample.typical_weight, working)


def _linear(varying: list[Varying], block: _Block) -> tuple[np.ndarray, ...]:
    """On a linear scale an average of a is enough, and its constants can wait until the end."""
    pieces = block.columns.pieces
    return tuple(block.totals.of_pieces(pieces(part), block.counts) for part in varying)


def _curved(plans: list[_Plan], block: _Block) -> np.ndarray:
    """For each change and group, the gradient's sum and then the answer's."""
    found, unmoved = [], {}
    for products, moved in plans:
        if moved is None:
            found.append(_slope_sums(block, products))
            continue
        if (key := tuple(moved)) not in unmoved:
            others = (product for product in products if product not in moved.values())
            unmoved = {key: block.columns.linear(others)}
        linear = block.lifted(moved, unmoved[key] + block.columns.linear(moved.values()))
        mean, slope = block.scale.mean_and_slope(linear)
        found.append(block.whole_sums(moved, slope))
        found[-1][:, -1] = block.total(mean)
    return np.array(found)


def _slope_sums(block: _Block, derivative: list[Product]) -> np.ndarray:
    slope, curvature = block.slope_and_curvature
    change = block.columns.linear(derivative)
    if block.scale.variances:
        change = change + block.lift_slope(derivative, block.scale.variances)
    sums = block.sums(derivative, slope)
    if np.ndim(change):
        sums += block.whole_sums({}, curvature * change)
    else:
        sums += change * block.curvature_sums
    sums[:, -1] = block.total(slope * change)
    return sums
