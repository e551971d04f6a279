"""Least squares as a projection, as the bottom of a bowl, and as a maximum of the likelihood."""

from dataclasses import dataclass

import numpy as np

from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals
from fitline.exceptions import FitlineError
from fitline.lessons.explain.arithmetic import Working
from fitline.lessons.explain.factor import require_plain, zeroed
from fitline.lessons.explain.fit_sections import MOST_COLUMNS, matrix_table
from fitline.lessons.page import Block, Plot, Section, Tabulation, shown
from fitline.text import number

MOST_HAT_ROWS = 5000  # H then takes 200 MB
RINGS = np.array([0.25, 1.0, 2.25, 4.0])  # the bowl's contours, in multiples of its least height


def hat_matrix(estimate: Estimate) -> np.ndarray:
    """H = X (XᵀWX)⁻¹ XᵀW over the fitted rows. With offsets, it acts on y less the offsets."""
    require_plain(estimate, "The hat matrix")
    if (rows := estimate.sample.rows) > MOST_HAT_ROWS:
        raise FitlineError(
            f"The hat matrix of {rows:,} rows would have {rows**2:,} entries, and the limit is "
            f"{MOST_HAT_ROWS:,} rows. Its diagonal is the leverage column of influence()."
        )

    def step(block: Residuals) -> np.ndarray:
        weights = np.ones(block.size) if block.rows.weights is None else block.rows.weights
        return np.vstack([block.z if block.root is None else block.z / block.root, weights])

    gathered = np.hstack(list(estimate.map(step)))
    return hat_of(gathered[:-1], gathered[-1])


def hat_of(basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return basis.T @ (basis * weights)


@dataclass(frozen=True)
class Identities:
    """What must hold for any least-squares fit, each side computed on its own."""

    largest_product: float  # of Xᵀe
    largest_cosine: float  # between the residuals and a column
    fitted: np.ndarray  # Xb, for the rows shown
    projected: np.ndarray  # Hy, for the same rows
    logliks: np.ndarray | None  # at each nudge of the followed coefficient


def identities(work: Working) -> Identities:
    factor, totals, n = work.factor, work.totals, work.estimate.sample.n
    products = np.abs(totals.with_residuals[work.estimate.solution.columns])
    logliks = None
    if not np.isnan(work.stats.loglik):
        variance = work.rss / n
        constant = n * np.log(2 * np.pi * variance) - totals.log_weights
        logliks = -(constant + totals.nudged / variance) / 2
    return Identities(
        float(products.max()),
        float((products / factor.sizes).max() / (factor.residual_length or 1)),
        work.head.y - work.head.residuals,
        totals.with_basis @ work.head.basis,
        logliks,
    )


@dataclass(frozen=True)
class Projection:
    """The sides of the right triangle that y, ŷ and the baseline make."""

    explained: float
    residual: float
    total: float
    centred: bool


def projection(work: Working) -> Projection:
    solution = work.estimate.solution
    explained = work.totals.explained**0.5
    return Projection(explained, solution.residual_length, solution.total_length, work.centred)


@dataclass(frozen=True)
class Bowl:
    """The mean squared error over one or two coefficients, with the rest held at the fit."""

    names: list[str]
    best: np.ndarray
    least: float
    heights: np.ndarray
    rings: np.ndarray  # by height, then coefficient, then point


def bowl(work: Working) -> Bowl:
    """MSE(b + d) = MSE(b) + |R d|²/n, so each contour is a circle mapped through R⁻¹."""
    factor, count = work.factor, len(work.factor.coef)
    moved = slice(work.followed, work.followed + 2) if count > 2 else slice(count)
    r = np.linalg.qr(factor.r[:, moved], mode="r")
    rises = RINGS * (work.rss or work.tss or 1.0)
    angles = np.linspace(0, 2 * np.pi, 121)
    circle = np.linalg.solve(r, np.array([np.cos(angles), np.sin(angles)])[: len(r)])
    best = factor.coef[moved]
    return Bowl(
        work.estimate.names[moved],
        best,
        work.stats.mse,
        work.stats.mse + rises / factor.weight,
        best[:, None] + np.sqrt(rises)[:, None, None] * circle,
    )


def geometry_sections(work: Working) -> list[Section]:
    found = identities(work)
    return [_projection(work, found), _bowl(work, found)]


def _projection(work: Working, found: Identities) -> Section:
    totals, head, w = work.totals, work.head, "W" if work.weighted else ""
    count, parts = len(work.factor.coef), totals.explained + work.rss

    def check(claim: str, left: float, right: float, gap: float | None = None) -> list[str]:
        return [
            claim,
            shown(left),
            shown(right),
            number(abs(left - right) if gap is None else gap, 1),
        ]

    product = found.largest_product
    checks = [
        ["claim", "left side", "right side", "difference"],
        check(
            f"Xᵀ{w}e = 0, largest entry", 0 if found.largest_cosine < 1e-9 else product, 0, product
        ),
        check(f"ŷ = Hy, row {head.numbers[0]}", found.fitted[0], found.projected[0]),
        check("trace H = coefficients", totals.leverage, count),
        check("TSS = explained + RSS", totals.total, parts),
    ]
    explained = f"Σ{w.lower()}{'(ŷ - ȳ)²' if work.centred else 'ŷ²'}"
    columns = " (here, the ones and x)" if work.one_predictor and work.factor.intercept else ""
    blocks: list[Block] = [
        f"Picture y as one point, with an axis for each row. All the mixtures of the columns of X"
        f"{columns} form a flat space, and ŷ is the point of it nearest to y. So e is at right "
        f"angles to every column, and Pythagoras splits TSS into the explained sum {explained} = "
        f"{shown(totals.explained if work.tss else 0)} and RSS = {shown(work.rss)}. The hat matrix "
        f"H = X(Xᵀ{w}X)⁻¹Xᵀ{w} makes that projection. Each claim is checked on the rows; what "
        "difference remains is rounding.",
        Tabulation(checks),
    ]
    if work.estimate.sample.rows <= MOST_COLUMNS:
        hat = zeroed(hat_of(head.basis, head.weights), 1.0)
        diagonal = (
            "leverages times the weights"
            if work.estimate.sample.weight_type == "frequency"
            else "leverages"
        )
        blocks += [
            "Each row of H says how one ŷ is mixed from all the y. Its diagonal holds the "
            f"{diagonal}.",
            matrix_table(
                "H", [str(row) for row in head.numbers], hat, y=head.y, Hy=found.projected
            ),
        ]
    if work.tss:
        caption = "The fit is the shadow of y on the space of the columns. Sides are to scale."
        blocks.append(Plot(projection(work), caption))
    return Section("The fit is a projection", blocks)


def _bowl(work: Working, found: Identities) -> Section:
    words = (
        "Over the coefficients, the squared error forms a bowl with one lowest point, and the fit "
        "is that point."
    )
    caption = "The mean squared error as the coefficients move" + (
        ", with the others held at the fit." if len(work.factor.coef) > 2 else "."
    )
    chart = Plot(bowl(work), caption)
    if found.logliks is None:
        return Section("The bottom of the bowl", [words, chart])
    best, variance = work.factor.coef[work.followed], work.rss / work.stats.n
    step = shown(work.nudges[-1])
    steps = zip(
        [f"{step} lower", "the fit", f"{step} higher"],
        work.nudges,
        work.totals.nudged,
        found.logliks,
        strict=True,
    )
    rows = [
        [label, shown(best + nudge), shown(rss), shown(loglik)]
        for label, nudge, rss, loglik in steps
    ]
    return Section(
        "The bottom of the bowl is the maximum likelihood",
        [
            f"{words} If the errors are independent and normal with variance σ², the "
            "log-likelihood is a constant less RSS / 2σ², so the least RSS is also the greatest "
            f"likelihood. Here σ² is at its own best value, RSS / n = {shown(variance)}, and one "
            "coefficient moves each way:",
            Tabulation([["", work.term, "RSS", "log-likelihood"], *rows]),
            chart,
        ],
    )
