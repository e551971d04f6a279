"""The working of a fit in words: from the rows to the line, its residuals and its measures."""

from typing import Any

import numpy as np

from fitline.estimators.estimate import Sample
from fitline.formula.logarithms import holds_logarithm
from fitline.lessons.explain.arithmetic import Working
from fitline.lessons.explain.factor import zeroed
from fitline.lessons.explain.points import points_plot
from fitline.lessons.page import Block, Equations, Section, Tabulation, operand, shown, signed_sum
from fitline.wording import counted

MOST_COLUMNS = 6  # of a matrix

_WEIGHTS = {
    "precision": "A row of twice the weight is taken to have half the error variance.",
    "frequency": "A row of weight 3 stands for three identical observations.",
    "sampling": "A row's weight is the number of people or things that it represents.",
}
_PRECISIONS = {
    "float64": "Here ordinary 16-digit arithmetic was enough.",
    "re-orthogonalised": "Here it refined R in a second pass, to keep the digits that XᵀX loses.",
    "extended": "Here it took the sums to about 32 digits, to keep those that XᵀX loses.",
}


def setting(sample: Sample, weights: str | None, notes: tuple[str, ...]) -> list[Block]:
    rows = f"The fit uses {counted(sample.rows, 'row')}"
    if sample.weight_type is None:
        return [f"{rows}.", *notes]
    return [
        f"{rows}, with the weights w given by `{weights}`. {_WEIGHTS[sample.weight_type]} Every "
        f"sum and mean below is weighted, and Σw = {shown(sample.weight_total)}.",
        *notes,
    ]


def row_table(work: Working, columns: list[tuple[str, Any, Any]]) -> Tabulation:
    """The rows shown, and the totals of all. A column is its title, values, and total or None."""
    head = work.head
    has_totals = any(total is not None for _, _, total in columns)
    if work.weighted:
        columns = [("w", head.weights, work.factor.weight), *columns]
    rows = [["row", *(title for title, _, _ in columns)]]
    for at, row in enumerate(head.numbers):
        rows.append([str(row), *(shown(values[at]) for _, values, _ in columns)])
    if hidden := work.estimate.sample.rows - len(head.numbers):
        rows.append([f"{hidden:,} more", *["…"] * len(columns)])
    if has_totals:
        rows.append(["sum", *("" if total is None else shown(total) for _, _, total in columns)])
    return Tabulation(rows)


def matrix_table(
    corner: str, names: list[str], matrix: np.ndarray, **more: np.ndarray
) -> Tabulation:
    """The leading corner of a square matrix, with further columns beside it."""
    count = min(len(names), MOST_COLUMNS)
    gap = ["…"] if count < len(names) else []
    digits = 6 if count < 5 else 4
    rows = [[corner, *names[:count], *gap, *more]]
    for at, name in enumerate(names[:count]):
        cells = [shown(value, digits) for value in matrix[at, :count]]
        rows.append([name, *cells, *gap, *(shown(values[at]) for values in more.values())])
    if gap:
        rows.append([f"{len(names) - count:,} more", *gap * (len(rows[0]) - 1)])
    return Tabulation(rows)


def prediction(names: list[str], coef: np.ndarray, intercept: bool) -> str:
    words = ["" if intercept and not at else f" × {name}" for at, name in enumerate(names)]
    parts = list(zip(coef, words, strict=True))
    more = " + …" if len(parts) > MOST_COLUMNS else ""
    return signed_sum(parts[:MOST_COLUMNS]) + more


def line(work: Working) -> Section:
    """The slope and intercept of one predictor."""
    factor, head, w = work.factor, work.head, "w" if work.weighted else ""
    x_mean, y_mean, slope = factor.centres[-1], work.baseline, factor.coef[-1]
    x, y, total = head.x[-1], head.y, factor.weight
    names = f"Write x for {work.term} and y for {work.response}. "
    slope_line = ["slope", "Sxy / Sxx", f"{shown(work.sxy)} / {shown(work.sxx)}", shown(slope)]
    fitted = ["ŷ", prediction(work.estimate.names, factor.coef, factor.intercept)]
    if not factor.intercept:
        products = [
            (f"{w}xy", head.weights * x * y, work.sxy),
            (f"{w}x²", head.weights * x**2, work.sxx),
        ]
        return Section(
            "The line through the origin",
            [
                f"{names}With no intercept the line must pass through (0, 0), so the sums are "
                f"taken about zero: Sxy = Σ{w}xy and Sxx = Σ{w}x².",
                row_table(work, [("x", x, None), ("y", y, None), *products]),
                Equations([slope_line, fitted]),
                points_plot(work),
            ],
        )
    dx, dy = zeroed(x - x_mean, abs(x_mean) / 100), zeroed(y - y_mean, abs(y_mean) / 100)
    sums = [None] * 4 if work.weighted else [x_mean * total, y_mean * total, 0, 0]
    means = [
        [
            bar,
            f"Σ{w}{name} / {'Σw' if w else 'n'}",
            f"{shown(mean * total)} / {shown(total)}",
            shown(mean),
        ]
        for bar, name, mean in [("x̄", "x", x_mean), ("ȳ", "y", y_mean)]
    ]
    intercept = f"{shown(y_mean)} - {operand(slope)} × {operand(x_mean)}"
    return Section(
        "The line",
        [
            f"{names}Least squares picks the line whose squared misses have the smallest sum. That "
            "line passes through the two means, so start with them.",
            Equations(means),
            "Measure each row from the means. A row that is above both, or below both, gives a "
            "positive product and pulls the slope up.",
            row_table(
                work,
                [
                    *zip(["x", "y", "x - x̄", "y - ȳ"], [x, y, dx, dy], sums, strict=True),
                    (f"{w}(x - x̄)(y - ȳ)", head.weights * dx * dy, work.sxy),
                    (f"{w}(x - x̄)²", head.weights * dx**2, work.sxx),
                ],
            ),
            "The last two sums are Sxy, how x and y vary together, and Sxx, how x varies alone.",
            Equations(
                [
                    slope_line,
                    ["intercept", "ȳ - slope × x̄", intercept, shown(factor.coef[0])],
                    fitted,
                ]
            ),
            points_plot(work),
        ],
    )


def normal_equations(work: Working) -> list[Section]:
    """The coefficients of any number of predictors."""
    factor, head, names = work.factor, work.head, work.estimate.names
    xt = "XᵀW" if work.weighted else "Xᵀ"
    xtx, xty = factor.normal_equations(MOST_COLUMNS)
    hidden = len(names) - len(xty)
    columns = [
        (name, values, None) for name, values in zip(names[:MOST_COLUMNS], head.x, strict=False)
    ]
    unseen = f" ({hidden:,} more are not shown)" if hidden else ""
    layout = [f"X has a row for each row of data and a column for each coefficient{unseen}."]
    if factor.intercept:
        layout.append("The intercept is a column of ones.")
    if work.estimate.design.levels:
        layout.append("A level of a factor is 1 in its own rows and 0 in the rest.")
    layout.append(f"The response y is {work.response}.")
    design = Section(
        "The design matrix", [" ".join(layout), row_table(work, [*columns, ("y", head.y, None)])]
    )
    equations = Section(
        "The normal equations",
        [
            "Least squares picks the coefficients b that make the sum of the squares of y - Xb "
            f"smallest. There the sum's slope in each coefficient is zero, which gives {xt}X b = "
            f"{xt}y. Each entry below is two columns multiplied row by row and summed"
            + (", with the weights that W holds on its diagonal." if work.weighted else "."),
            matrix_table(f"{xt}X", names, xtx, **{f"{xt}y": xty}),
            "Each row is one equation: its entries times the coefficients add up to its last "
            "number. Solved together, they give",
            Equations([["ŷ", prediction(names, factor.coef, factor.intercept)]]),
            points_plot(work),
        ],
    )
    r = zeroed(factor.r[:MOST_COLUMNS, :MOST_COLUMNS], factor.sizes[:MOST_COLUMNS] / 100)
    last = f"{shown(factor.c[-1])} / {shown(factor.r[-1, -1])}"
    shifting = ""
    if factor.intercept:
        shifting = "It first shifts each column to near its mean, which changes only the top row. "
    triangle = Section(
        "The triangular factor",
        [
            f"Textbooks write b = ({xt}X)⁻¹{xt}y, but that inverse can lose many digits. fitline "
            f"finds the triangle R for which RᵀR = {xt}X, and the column c for which Rᵀc = {xt}y. "
            + shifting
            + _PRECISIONS.get(work.estimate.solution.precision, ""),
            matrix_table("R", names, r, c=factor.c, b=factor.coef),
            "Then R b = c. Its last row has one unknown, and each row above adds just one more.",
            Equations([[names[-1], last, shown(factor.coef[-1])]]),
        ],
    )
    return [design, equations, triangle]


def residuals(work: Working) -> Section:
    head, w, stats = work.head, "w" if work.weighted else "", work.stats
    weights, total = head.weights, work.factor.weight
    e = zeroed(head.residuals, 100 * stats.rmse)
    deviations = zeroed(head.y - work.baseline, abs(work.baseline) / 100)
    summed = 0 if work.centred else work.totals.with_residuals[0]
    with np.errstate(all="ignore"):
        relative = np.where(head.observed != 0, weights * np.abs(e / head.observed), np.nan)
    columns = [
        ("y", head.y, None),
        ("ŷ", zeroed(head.y - e, np.abs(e)), None),
        *([("e", e, None), ("we", weights * e, summed)] if w else [("e", e, summed)]),
        (f"{w}e²", weights * e**2, work.rss),
        (f"{w}|e|", weights * np.abs(e), stats.mae * total),
        (f"{w}|e/{_observed(work)}|", relative, stats.mape * total / 100),
        (f"{w}(y - ȳ)²" if work.centred else f"{w}y²", weights * deviations**2, work.tss),
    ]
    if work.estimate.exact:
        balance = "Here every residual is zero."
    elif work.centred:
        subject = "weighted residuals" if work.weighted else "residuals"
        balance = (
            f"The {subject} sum to zero. They do in every fit that "
            "has an intercept, so that is no sign of a good one."
        )
    else:
        balance = "With no intercept, the residuals need not sum to zero."
    return Section(
        "The residuals",
        ["A residual is what the fit misses: e = y - ŷ.", row_table(work, columns), balance],
    )


def _observed(work: Working) -> str:
    """MAPE divides by the response as observed, with any offset still in it."""
    formula = work.estimate.design.formula
    return formula.response.text if formula.offsets else "y"


def measures(work: Working) -> Section:
    stats, w, total = work.stats, "w" if work.weighted else "", shown(work.factor.weight)
    rss, tss, n = shown(work.rss), shown(work.tss), "Σw" if work.weighted else "n"
    free = stats.n - work.centred
    guess = f"the mean, {shown(work.baseline)}," if work.centred else "zero"
    blocks: list[Block] = [
        f"Guessing {guess} for every row leaves squared errors that sum to {tss}: the total sum "
        f"of squares, TSS. The fit leaves {rss}: the residual sum of squares, RSS. "
        + ("R² is the share removed." if work.tss else "With nothing to remove, R² is undefined.")
    ]
    if work.tss:
        lines = [["R²", "1 - RSS / TSS", f"1 - {rss} / {tss}", shown(stats.r2)]]
        if stats.df_resid > 0:
            adjusted = f"1 - ({rss} / {stats.df_resid:,}) / ({tss} / {free:,})"
            lines.append(["adjusted R²", adjusted, shown(stats.adj_r2)])
        blocks.append(Equations(lines))
        if stats.df_resid > 0:
            blocks.append(
                "No added column can lower R², even one of noise. Adjusted R² allows for that: it "
                f"divides each sum by the {stats.n:,} observations less the coefficients fitted, "
                f"which are {len(work.factor.coef):,} for RSS and {int(work.centred)} for TSS."
            )
    lines = [
        [
            "MAE",
            f"Σ{w}|e| / {n}",
            f"{shown(stats.mae * work.factor.weight)} / {total}",
            shown(stats.mae),
        ],
        ["MSE", f"RSS / {n}", f"{rss} / {total}", shown(stats.mse)],
        ["RMSE", "√MSE", f"√{shown(stats.mse)}", shown(stats.rmse)],
    ]
    if defined := not np.isnan(stats.mape):
        relative = f"100% × {shown(stats.mape * work.factor.weight / 100)} / {total}"
        lines.append(
            ["MAPE", f"100% × Σ{w}|e/{_observed(work)}| / {n}", relative, f"{shown(stats.mape)}%"]
        )
    logged = holds_logarithm(work.estimate.design.formula.response)
    no_mape = "a percentage of a logarithm means nothing" if logged else "a response is zero"
    blocks += [
        Equations(lines),
        "MAE and RMSE are typical misses in the units of y; RMSE gives large misses more say. "
        "They are measured on the rows that chose the fit, so expect new rows to miss by more."
        + ("" if defined else f" MAPE is undefined, because {no_mape}."),
    ]
    return Section("How well it fits", blocks)
