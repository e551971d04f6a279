"""The working of a quantile fit: it minimises the check loss as least squares does the MSE."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.design.stream import Rows
from fitline.engine import Reducer, add
from fitline.estimators.estimate import Estimate
from fitline.estimators.least_squares import least_squares
from fitline.estimators.quantile.estimator import Quantile
from fitline.estimators.quantile.simplex import check_loss
from fitline.lessons.explain.arithmetic import CUT_TABLE, WHOLE_TABLE
from fitline.lessons.explain.fit_sections import prediction
from fitline.lessons.page import Equations, Plot, Section, Tabulation, shown
from fitline.options import Options

STEPS = np.linspace(-1, 2, 61)  # along the line from the quantile fit, 0, to least squares, 1
OWN, SQUARES = 20, 40  # their places in STEPS


class LossSums(NamedTuple):
    """A reducer's state: weighted sums, and the first rows as [number, w, y, ŷ, e]."""

    losses: np.ndarray  # at each of the STEPS
    squares: np.ndarray
    sides: np.ndarray  # the weight below, on and above the fit
    head: list[list[float]]

    def merge(self, later: "LossSums") -> "LossSums":
        merged = add(self, later)
        return merged._replace(head=merged.head[:WHOLE_TABLE])


@dataclass(frozen=True)
class LossPath:
    """The two means at each of the STEPS. At the median the loss is |e|, twice the check loss."""

    measure: str
    losses: np.ndarray
    squares: np.ndarray


def quantile_sections(estimate: Estimate, estimator: Quantile) -> list[Section]:
    q, total = estimator.q, estimate.sample.weight_total
    multiple, measure = (2, "MAE") if q == 0.5 else (1, "mean check loss")
    squares = least_squares(replace(estimate.stream, steps=()), Options())
    combination, shift = squares.solution.residual_combination, squares.solution.shift

    def step(rows: Rows) -> LossSums:
        assert rows.fitted is not None
        own = rows.response - rows.fitted
        change = rows.designed.combine(combination[None], shift)[0] - own
        weights = np.ones(len(own)) if rows.weights is None else rows.weights
        moved = (own + distance * change for distance in STEPS)
        sums = np.array([(weights @ check_loss(e, q), weights @ e**2) for e in moved]).T
        sides = np.bincount(1 + np.sign(own).astype(int), weights, 3)
        columns = rows.kept.numbers, weights, rows.response, rows.fitted, own
        head = np.array([column[:WHOLE_TABLE] for column in columns]).T.tolist()
        return LossSums(multiple * sums[0], sums[1], sides, head)

    sums = estimate.stream.fold(Reducer(step, LossSums.merge))
    path = LossPath(measure, sums.losses / total, sums.squares / total)
    return [
        _loss(estimate, q, sums, path),
        _against_least_squares(estimate, squares, path),
        _balance(estimate, q, sums.sides / total),
        _pseudo_r_squared(estimate, estimator, multiple, measure),
    ]


def _line(estimate: Estimate) -> str:
    return prediction(estimate.names, estimate.solution.coef, estimate.design.intercept)


def _loss(estimate: Estimate, q: float, sums: LossSums, path: LossPath) -> Section:
    sample, w = estimate.sample, "w" if estimate.sample.weight_type else ""
    if q == 0.5:
        term, multiple = f"{w}|e|", 2
        words = (
            "The median fit makes the mean absolute error, the MAE, as small as it can be. A miss "
            "of 10 costs ten times a miss of 1, where a square would make it a hundred times."
        )
    else:
        term, multiple = f"{w}ρ(e)", 1
        words = (
            f"The fit makes the mean check loss as small as it can be. A row above the fit costs "
            f"ρ(e) = {q:.10g} |e|, and one below it costs {1 - q:.10g} |e|."
        )
    head = sums.head if sample.rows <= WHOLE_TABLE else sums.head[:CUT_TABLE]
    rows = [["row", "w", "y", "ŷ", "e = y - ŷ", term]]
    for number, weight, y, fitted, e in head:
        cost = multiple * weight * check_loss(np.array(e), q)
        rows.append([str(int(number)), *map(shown, (weight, y, fitted, e, abs(cost)))])
    if hidden := sample.rows - len(head):
        rows.append([f"{hidden:,} more", *["…"] * 5])
    rows.append(["sum", shown(sample.weight_total), "", "", "", shown(sums.losses[OWN])])
    mean = [
        path.measure,
        f"Σ{term} / {'Σw' if w else 'n'}",
        f"{shown(sums.losses[OWN])} / {shown(sample.weight_total)}",
        shown(path.losses[OWN]),
    ]
    offsets = "".join(f" + {offset.text}" for offset in estimate.design.formula.offsets)
    return Section(
        "What the fit minimises",
        [
            words,
            Equations([["ŷ", _line(estimate) + offsets]]),
            Tabulation(rows if w else [[row[0], *row[2:]] for row in rows]),
            Equations([mean]),
        ],
    )


def _against_least_squares(estimate: Estimate, squares: Estimate, path: LossPath) -> Section:
    name = f"{estimate.estimator.centre} fit"
    places = {
        "as far the other way": 0,
        name: OWN,
        "halfway": (OWN + SQUARES) // 2,
        "least squares": SQUARES,
        "as far again": -1,
    }
    rows = [[fit, shown(path.losses[at]), shown(path.squares[at])] for fit, at in places.items()]
    return Section(
        "Against least squares",
        [
            f"Least squares gives ŷ = {_line(squares)}. Move the coefficients in a straight line "
            "from one fit to the other, and beyond:",
            Tabulation([["coefficients", path.measure, "MSE"], *rows]),
            f"Each wins by its own measure. No coefficients have a smaller {path.measure} than the "
            f"{name}'s {shown(path.losses[OWN])}, and none a smaller MSE than least squares' "
            f"{shown(path.squares[SQUARES])}.",
            Plot(path, f"The {path.measure} and the MSE, from the {name} to least squares."),
        ],
    )


def _balance(estimate: Estimate, q: float, shares: np.ndarray) -> Section:
    below, on, above = (f"{shown(100 * share, 4)}%" for share in shares)
    whole = "weight" if estimate.sample.weight_type else "rows"
    blocks = [
        "The loss is made of flat pieces, so its least value lies at a corner, where the fit "
        "passes exactly through some rows. Every other row pulls by its side alone: move it "
        "further from the fit, and the coefficients stay as they are. Under least squares it "
        "pulls by its distance too.",
        f"Of the {whole}, {below} lie below the fit, {on} on it and {above} above.",
    ]
    if estimate.solution.constant is not None:
        blocks[-1] += (
            f" With more than {shown(100 * q)}% below, lowering the fit would cut the loss, and "
            f"with more than {shown(100 * (1 - q))}% above, raising it would."
        )
    return Section("Why this is the least", blocks)


def _pseudo_r_squared(estimate: Estimate, fit: Quantile, multiple: int, measure: str) -> Section:
    loss, null = shown(multiple * fit.loss), shown(multiple * fit.null_loss)
    baseline = "zero" if estimate.solution.constant is None else f"the response's {fit.centre}"
    return Section(
        "How well it fits",
        [
            f"Predicting {baseline} for every row leaves the {measure} at {null}. Koenker and "
            "Machado's pseudo-R² is the share of that which the terms remove.",
            Equations([["pseudo-R²", f"1 - {loss} / {null}", shown(fit.pseudo_r2)]]),
        ],
    )
