"""The working of a fit in words: its geometry, and other ways to solve it."""

import numpy as np

from fitline.lessons.explain.arithmetic import Working
from fitline.lessons.explain.factor import zeroed
from fitline.lessons.explain.fit_sections import MOST_COLUMNS, matrix_table
from fitline.lessons.explain.geometry import Identities, bowl, hat_of, identities, projection
from fitline.lessons.explain.solvers import MOST_STEPS, Attempt, Descent, Solvers
from fitline.lessons.page import Block, Plot, Section, Table, shown
from fitline.text import number

STEPS_SHOWN = (0, 1, 2, 3, 10, 100, 1000)
MOST_TERMS = 3  # beside each step of a descent


def geometry_sections(work: Working) -> list[Section]:
    found = identities(work)
    return [_projection(work, found), _bowl(work, found)]


def _projection(work: Working, found: Identities) -> Section:
    totals, head, w = work.totals, work.head, "W" * work.weighted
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
    columns = " (here, the ones and x)" * (work.one_predictor and work.factor.intercept)
    blocks: list[Block] = [
        f"Picture y as one point, with an axis for each row. All the mixtures of the columns of X"
        f"{columns} form a flat space, and ŷ is the point of it nearest to y. So e is at right "
        f"angles to every column, and Pythagoras splits TSS into the explained sum {explained} = "
        f"{shown(totals.explained if work.tss else 0)} and RSS = {shown(work.rss)}. The hat matrix "
        f"H = X(Xᵀ{w}X)⁻¹Xᵀ{w} makes that projection. Each claim is checked on the rows; what "
        "difference remains is rounding.",
        Table(checks),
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
            Table([["", work.term, "RSS", "log-likelihood"], *rows]),
            chart,
        ],
    )


def solver_sections(work: Working, solvers: Solvers) -> list[Section]:
    def result(attempt: Attempt) -> list[str]:
        if attempt.coef is None:
            return [attempt.method, "breaks down", "none"]
        return [attempt.method, f"{attempt.coef[work.followed]:.15g}", f"{attempt.digits:.1f}"]

    attempts = [*solvers.direct, *(descent.attempt for descent in solvers.descents)]
    own = ["fitline", f"{work.factor.coef[work.followed]:.15g}", ""]
    lost = np.log10(solvers.condition)
    direct = Section(
        "Other ways to solve it",
        [
            f"The condition number of X is {number(solvers.condition, 4)}: that is how much it can "
            "magnify a rounding error. Of the 16 digits that a computer carries, methods that work "
            f"on X can lose about {min(lost, 16):.0f}, or more if the residuals are large. Forming "
            f"XᵀX squares the condition number, and can lose about {min(2 * lost, 16):.0f}. The "
            "last column counts the digits that each method's worst coefficient shares with "
            "fitline's, up to 15.",
            Table([["method", work.term, "correct digits"], own, *map(result, attempts)]),
        ],
    )
    raw, scaled = solvers.descents
    scaling = "mean 0 and standard deviation 1" if work.factor.intercept else "a mean square of 1"
    descent = Section(
        "Gradient descent",
        [
            "Descent starts from zero and keeps stepping down the bowl: b ← b - rate × gradient, "
            "where the gradient of the MSE is 2Xᵀ(Xb - y) / n. The steepest direction limits the "
            "rate, so progress along a long, flat valley is slow.",
            f"On the raw columns, {_progress(raw)}",
            _steps(work, raw),
            f"Scaling each column to {scaling} takes the condition number from "
            f"{number(solvers.condition, 4)} to {number(solvers.scaled_condition, 4)}. Then, "
            f"{_progress(scaled)} The coefficients are shown in their own units.",
            _steps(work, scaled),
            Plot(solvers, "How far the mean squared error is above its least value, at each step."),
        ],
    )
    return [direct, descent]


def _progress(descent: Descent) -> str:
    ending = (
        f"it stops after {descent.steps:,} steps, as its gradient has all but vanished"
        if descent.settled
        else f"it has not settled after {MOST_STEPS:,} steps"
    )
    return f"at a rate of {number(descent.rate, 3)}, {ending}."


def _steps(work: Working, descent: Descent) -> Table:
    steps = [*(step for step in STEPS_SHOWN if step < descent.steps), descent.steps]
    rows = [
        [
            f"{step:,}",
            *map(shown, descent.path[step, :MOST_TERMS]),
            shown(work.stats.mse + descent.excess[step]),
        ]
        for step in steps
    ]
    return Table([["step", *work.estimate.names[:MOST_TERMS], "MSE"], *rows])
