"""The working of a least-squares fit: its first rows in full, and the totals of them all."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.diagnostics.influence import influence_blocks
from fitline.engine import Reducer
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.inference.coefficients import NUMBERS, coefficient_columns
from fitline.inference.covariances.choice import StandardErrors
from fitline.inference.covariances.covariance import Covariance, Uncertainty, classical
from fitline.inference.covariances.robust import robust
from fitline.inference.statistics import Stats
from fitline.lessons.explain.factor import TextbookSums, response_name
from fitline.numerics.extended import rounded
from fitline.numerics.matrix import times

WHOLE_TABLE = 10  # rows; a longer table is cut
CUT_TABLE = 5
LEVEL = 0.95
DOMINANT_SHARE = 0.6
MOST_DRAWN = 500  # rows
_GOLDEN = (5**0.5 - 1) / 2


class ShownRows(NamedTuple):
    """The rows that are shown. The last axis of each array runs over them."""

    numbers: np.ndarray
    x: np.ndarray
    y: np.ndarray  # less any offsets
    observed: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    leverage: np.ndarray
    basis: np.ndarray  # X R⁻¹, unweighted
    estimator_weights: np.ndarray  # the change in the followed coefficient per unit of a row's y
    share: np.ndarray  # of that coefficient's HC3 variance


class DrawnRows(NamedTuple):
    """The rows of the picture. The choice goes by their numbers, so blocks do not change it."""

    numbers: np.ndarray
    x: np.ndarray  # the followed column
    y: np.ndarray
    residuals: np.ndarray

    def thinned(self) -> "DrawnRows":
        """Multiples of the golden ratio, less their whole parts, spread evenly and never cycle."""
        chosen = np.sort(np.argsort(self.numbers * _GOLDEN % 1)[:MOST_DRAWN])
        return DrawnRows(*(values[chosen] for values in self))

    def joined(self, later: "DrawnRows") -> "DrawnRows":
        return DrawnRows(*map(np.concatenate, zip(self, later, strict=True))).thinned()


class Totals(NamedTuple):
    """Weighted sums over all the rows, taken afresh so that they can check the factor."""

    with_residuals: np.ndarray  # Σ e x, for each column of the design's matrix
    with_basis: np.ndarray  # Qᵀy
    leverage: float
    explained: float
    total: float
    nudged: np.ndarray  # the residual sum of squares, the followed coefficient moved by each nudge
    log_weights: float
    unadjusted: float  # the HC0 variance of the followed coefficient


class LargestShare(NamedTuple):
    """The row with the largest share of the HC3 variance."""

    share: float
    number: int


@dataclass(frozen=True)
class CoefficientTable:
    """The coefficient table under one kind of standard error."""

    covariance: Covariance
    uncertainty: Uncertainty
    columns: dict[str, np.ndarray]  # for the estimable terms

    @staticmethod
    def of(estimate: Estimate, covariance: Covariance) -> "CoefficientTable":
        table = coefficient_columns(estimate, covariance, LEVEL)
        first = 0 if estimate.design.intercept else 1  # the table has no row for a mere constant
        estimable = estimate.solution.columns - first
        columns = {name: np.array(table[name], float)[estimable] for name in NUMBERS}
        return CoefficientTable(covariance, covariance.uncertainty(estimate), columns)

    def row(self, term: int) -> dict[str, float]:
        return {name: float(values[term]) for name, values in self.columns.items()}


@dataclass(frozen=True)
class Working:
    estimate: Estimate
    stats: Stats
    factor: TextbookSums
    followed: int  # the coefficient whose error is worked out: the first after the intercept
    baseline: float  # what R² compares the fit with: the mean, or else zero
    nudges: np.ndarray
    head: ShownRows
    drawn: DrawnRows
    totals: Totals
    dominant: dict[str, float] | None  # the influence of a row with most of the HC3 variance
    classical: CoefficientTable | None  # None without residuals, or under sampling weights
    robust: CoefficientTable | None  # the fit's own, or HC3 beside a classical fit
    reported: str  # the kind of error that the fit's own table has

    @property
    def response(self) -> str:
        return response_name(self.estimate.design)

    @property
    def term(self) -> str:
        return self.estimate.names[self.followed]

    @property
    def one_predictor(self) -> bool:
        return len(self.factor.coef) - self.factor.intercept == 1

    @property
    def centred(self) -> bool:
        return self.estimate.solution.constant is not None

    @property
    def weighted(self) -> bool:
        return self.estimate.sample.weight_type is not None

    @property
    def sxx(self) -> float:
        """With one predictor, Σ (x - x̄)²."""
        return float(self.factor.r[-1, -1] ** 2)

    @property
    def sxy(self) -> float:
        return float(self.factor.r[-1, -1] * self.factor.c[-1])

    @property
    def rss(self) -> float:
        return self.estimate.solution.residual_length**2

    @property
    def tss(self) -> float:
        return self.estimate.solution.total_length**2


def work_out(estimate: Estimate, errors: StandardErrors, stats: Stats) -> Working:
    """One pass over the rows; more for HC3 beside a classical fit, and for a dominant row."""
    factor, constant = TextbookSums.of(estimate), estimate.solution.constant
    followed = int(factor.intercept and len(factor.coef) > 1)
    baseline = 0.0 if constant is None else float(constant @ factor.c) / factor.weight**0.5
    uncertain = estimate.sigma > 0
    nudge = float(f"{estimate.sigma / factor.sizes[followed]:.0e}") if uncertain else 0.0
    nudges = np.array([-nudge, 0.0, nudge])
    reducers = _reducers(estimate, followed, baseline, nudges)
    head, drawn, totals, largest_share = estimate.fold(*reducers)
    if estimate.sample.rows > WHOLE_TABLE:
        head = ShownRows(*(values[..., :CUT_TABLE] for values in head))

    usual = other = dominant = None
    if uncertain:
        chosen = errors.chosen
        other = CoefficientTable.of(
            estimate, robust(estimate, "HC3") if chosen.kind == "classical" else chosen
        )
        if other.covariance.kind == "HC3":
            dominant = _dominant(estimate, largest_share, other.row(followed)["std_error"] ** 2)
        if estimate.sample.weight_type != "sampling":
            usual = CoefficientTable.of(estimate, classical(estimate))
    return Working(
        estimate,
        stats,
        factor,
        followed,
        baseline,
        nudges,
        head,
        drawn,
        totals,
        dominant,
        usual,
        other,
        errors.chosen.kind,
    )


def _dominant(estimate: Estimate, row: LargestShare, variance: float) -> dict[str, float] | None:
    if not row.share > DOMINANT_SHARE * variance > 0:
        return None
    block = next(
        each for each in influence_blocks(estimate) if row.number in each["row"].to_numpy()
    )
    return block.row(block["row"].to_list().index(row.number), named=True) | {
        "share": row.share / variance
    }


def _reducers(
    estimate: Estimate, followed: int, baseline: float, nudges: np.ndarray
) -> tuple[Reducer, ...]:
    columns, bread_factor = estimate.solution.columns, estimate.solution.bread_factor[followed]

    def estimator_weights(block: Residuals) -> np.ndarray:
        return times(block.root, bread_factor @ block.z)

    def shares(block: Residuals) -> np.ndarray:
        left_out = np.nan_to_num(block.raw / block.one_minus_h)
        return times(block.counts, (estimator_weights(block) * left_out) ** 2)

    def head(block: Residuals) -> ShownRows:
        rows, first = block.rows, slice(WHOLE_TABLE)
        matrix = rows.designed[first].stack()
        weights = np.ones(matrix.shape[1]) if rows.weights is None else rows.weights[first]
        shown = ShownRows(
            block.numbers,
            matrix[columns],
            matrix[-1],
            rows.response,
            weights,
            block.raw,
            block.leverage,
            block.z[:, first] / (1 if block.root is None else block.root[first]),
            estimator_weights(block),
            shares(block),
        )
        return ShownRows(*(np.array(values[..., first]) for values in shown))

    def x_and_y(block: Residuals) -> tuple[np.ndarray, np.ndarray]:
        matrix = block.rows.designed
        return rounded(matrix.columns()[columns[followed]]), rounded(matrix.pieces[-1])

    def drawn(block: Residuals) -> DrawnRows:
        return DrawnRows(block.numbers, *x_and_y(block), block.raw).thinned()

    def totals(block: Residuals) -> Totals:
        matrix, weights, e = block.rows.designed, block.rows.weights, block.raw
        x, y = x_and_y(block)

        def squares(values: np.ndarray) -> float:
            return float(values @ times(weights, values))

        return Totals(
            matrix.group_sums(np.zeros(block.size, int), 1, root=times(weights, e))[0],
            block.z @ times(block.counts, times(block.root, y)),
            block.total(block.leverage),
            squares(y - baseline - e),
            squares(y - baseline),
            np.array([squares(e - nudge * x) for nudge in nudges]),
            0.0 if block.root is None else 2 * np.log(block.root).sum(),
            block.total((estimator_weights(block) * e) ** 2),
        )

    def largest_share(block: Residuals) -> LargestShare:
        found = shares(block)
        at = int(found.argmax())
        return LargestShare(float(found[at]), int(block.numbers[at]))

    return (
        Reducer(head, _joined),
        Reducer(drawn, DrawnRows.joined),
        Reducer(totals),
        Reducer(largest_share, lambda left, right: right if right.share > left.share else left),
    )


def _joined(left: ShownRows, right: ShownRows) -> ShownRows:
    pairs = zip(left, right, strict=True)
    return ShownRows(*(np.concatenate(pair, axis=-1)[..., :WHOLE_TABLE] for pair in pairs))
