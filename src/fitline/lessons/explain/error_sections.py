"""The working of a fit in words: its standard errors."""

from dataclasses import replace

import numpy as np

from fitline.estimators.residuals import one_minus
from fitline.lessons.explain.arithmetic import LEVEL, CoefficientTable, Working
from fitline.lessons.explain.factor import zeroed
from fitline.lessons.explain.fit_sections import row_table
from fitline.lessons.page import Block, Equations, Section, operand, shown
from fitline.numerics.tails import t_critical
from fitline.numerics.triangular import lengths
from fitline.text import number

_METHODS = {
    "HC": "It lets each row's own residual e stand for that row's spread, and sums (pull × e)².",
    "CR": "It adds up pull × e within each cluster before squaring, so errors in one cluster may "
    "move together. Clusters must be independent of each other.",
    "HA": "To the sum of (pull × e)² it adds the products of pull × e between nearby periods, "
    "with weights that fade with the gap, so errors may persist over time.",
}


def error_sections(work: Working) -> list[Section]:
    if work.robust is None:
        cause = (
            "The fit is exact, so every standard error is zero, and t and p are undefined."
            if work.estimate.df_resid > 0
            else "There are as many coefficients as observations, so the fit passes through every "
            "row whatever the noise. Nothing is left to measure the noise with, and standard "
            "errors are undefined."
        )
        return [Section("Standard errors", [cause])]
    sections = _classical(work), _robust(work, work.robust), _reported(work)
    return [replace(section, infers=True) for section in sections]


def _reported(work: Working) -> Section:
    """Of the intervals worked out above, the one in the fit's own table."""
    own = work.classical if work.reported == "classical" else work.robust
    assert own
    row, title = own.row(work.followed), "The interval that the fit reports"
    if np.isnan(row["ci_low"]):
        return Section(title, [f"It reports none: the {work.reported} error is undefined."])
    words = (
        f"The fit reports the {work.reported} error, so its 95% interval for {_subject(work)} is "
        f"[{shown(row['ci_low'])}, {shown(row['ci_high'])}]."
    )
    if own.covariance.is_adjusted:
        words += (
            " That is the adjusted interval, not the textbook one. It allows for the bias of this "
            "kind of error, through a, and for its noise, through the degrees of freedom."
        )
    if work.classical:
        words += f" The {'HC3' if own is work.classical else 'classical'} one is for comparison."
    return Section(title, [words])


def _subject(work: Working) -> str:
    return "the slope" if work.one_predictor else f"the coefficient of {work.term}"


def _classical(work: Working) -> Section:
    title, estimate = "The classical standard error", work.estimate
    if work.classical is None:
        return Section(title, ["It is not valid under sampling weights, so it is not worked out."])
    row, variance = work.classical.row(work.followed), shown(estimate.sigma**2)
    if work.one_predictor:
        definition, steps = "", ["√(s² / Sxx)", f"√({variance} / {shown(work.sxx)})"]
    else:
        diagonal = lengths(estimate.solution.bread_factor[work.followed]) ** 2
        products = "XᵀWX" if work.weighted else "XᵀX"
        definition = (
            f" Below, d is this term's diagonal entry of ({products})⁻¹, found from "
            "R. Every other coefficient goes the same way."
        )
        steps = ["√(s² × d)", f"√({variance} × {shown(diagonal)})"]
    spread = (
        "variances in proportion to 1/w"
        if estimate.sample.weight_type == "precision"
        else "equal variance"
    )
    chance = "less than 1e-300" if row["p"] < 1e-300 else number(row["p"])
    return Section(
        title,
        [
            f"Another sample would give another value for {_subject(work)}. Its standard error "
            "estimates how much it would vary. The classical one assumes independent errors with "
            f"{spread}, and estimates their variance by s², from n observations and k "
            f"coefficients.{definition}",
            Equations(
                [
                    ["s²", "RSS / (n - k)", f"{shown(work.rss)} / {estimate.df_resid:,}", variance],
                    ["error", *steps, shown(row["std_error"])],
                    *_tests(work.classical, work.followed),
                ]
            ),
            f"If {_subject(work)} were truly zero and those assumptions held, a t at least this "
            f"far from zero would have probability {chance}. That is not the probability that it "
            "is zero. In a small sample, p and the interval also need normal errors; the fit "
            "itself does not.",
        ],
    )


def _tests(inference: CoefficientTable, term: int) -> list[list[str]]:
    row, textbook_df = inference.row(term), inference.covariance.df
    estimate, error = shown(row["estimate"]), shown(row["std_error"])

    def interval(name: str, df: float, size: float, written: str) -> list[list[str]]:
        critical, quantile = t_critical(LEVEL, df), f"t({(1 + LEVEL) / 2:g}, {_degrees(df)})"
        low, high = (shown(row["estimate"] + side * critical * size) for side in (-1, 1))
        meaning = f"the {(1 + LEVEL) / 2:.1%} quantile of t with {_freedom(df)}"
        return [
            [quantile, meaning, shown(critical)],
            [name, f"{estimate} ± {operand(critical)} × {written}", f"[{low}, {high}]"],
        ]

    steps, statistic = [["t", "estimate / error", f"{estimate} / {error}", shown(row["t"])]], "t"
    adjusted = float(inference.uncertainty.adjusted[term])
    if inference.covariance.is_adjusted:
        bias = shown(row["std_error"] / adjusted)
        steps += interval("textbook interval", textbook_df, row["std_error"], error)
        steps.append(["a", "the factor by which this kind of error overstates", bias])
        error, statistic = f"{error} / {bias}", "a × t"
    p = "below 1e-300" if row["p"] < 1e-300 else number(row["p"])
    return [
        *steps,
        ["p", f"both tails of {statistic} with {_freedom(row['df'])}", p],
        *interval("95% interval", row["df"], adjusted, error),
    ]


def _freedom(df: float) -> str:
    return f"{_degrees(df)} {'degree' if _degrees(df) == '1' else 'degrees'} of freedom"


def _degrees(df: float) -> str:
    """With the digits to look the quantile up."""
    return number(float(df), 4)


def _leverage(work: Working) -> list[Block]:
    """The formula of h, and its value in the first row."""
    head, factor, kind = work.head, work.factor, work.estimate.sample.weight_type
    # Under frequency weights the leverage is that of one of the row's copies.
    w, own = (
        ("w × ", f"{shown(head.weights[0])} × ") if kind not in (None, "frequency") else ("", "")
    )
    name, value, x = f"h of row {head.numbers[0]}", shown(head.leverage[0]), head.x[-1, 0]
    if not work.one_predictor:
        products = "XᵀWX" if work.weighted else "XᵀX"
        return [
            f"A row's leverage is h = {w}xᵀ({products})⁻¹x, where x is its row of X. It grows as "
            "the row's predictors become unusual."
        ]
    formula, steps = "x² / Sxx", f"{operand(x)}² / {shown(work.sxx)}"
    if factor.intercept:
        formula = f"1/{'Σw' if work.weighted else 'n'} + (x - x̄)² / Sxx"
        deviation = zeroed(x - factor.centres[-1], abs(factor.centres[-1]) / 100)
        steps = f"1/{shown(factor.weight)} + {operand(deviation)}² / {shown(work.sxx)}"
    if w:
        formula, steps = f"{w}({formula})", f"{own}({steps})"
    return [
        "A row's leverage h is the weight of its own y in its ŷ. It is large for an unusual x.",
        Equations([["h", formula], [name, steps, value]]),
    ]


def _robust(work: Working, robust: CoefficientTable) -> Section:
    covariance, error = robust.covariance, robust.row(work.followed)["std_error"]
    title = f"The robust standard error ({covariance.kind})"
    if np.isnan(error):
        return Section(
            title, [*map(str, covariance.notes)] or [f"It is undefined for {_subject(work)}."]
        )
    precise = work.estimate.sample.weight_type in ("precision", "sampling")
    x = "(x - x̄)" if work.factor.intercept else "x"
    w = "w" if precise else ""
    formula = f"{w}{x} / Sxx" if work.one_predictor else "which is found from R"
    opening = (
        f"Raising one row's y by 1 moves {_subject(work)} by that row's pull, {formula}. So noise "
        "matters most in the rows that pull hardest. "
    )
    blocks: list[Block]
    if covariance.kind == "HC3":
        blocks = [
            f"{opening}HC3 does not assume equal variance: each row's own residual stands for its "
            "spread. A row of leverage h draws the fit towards itself, so HC3 uses e/(1 - h), the "
            "miss that a fit without that row would make.",
            *_leverage(work),
            _shares(work, error**2),
            *map(str, covariance.notes),
        ]
        steps = [f"√{shown(error**2)}", shown(error)]
    else:
        blocks = [
            f"{opening}This fit uses {covariance.kind}: {covariance.description}. "
            + _METHODS[covariance.kind[:2]],
            *_leverage(work),
        ]
        steps = [shown(error)]
    blocks.append(Equations([["error", *steps], *_tests(robust, work.followed)]))
    blocks += [
        _why(work, covariance.kind, error),
        "Either kind of error describes chance alone. If something left out of the model moves "
        "both y and a predictor, the coefficients are biased, and the residuals cannot reveal it.",
    ]
    return Section(title, blocks)


def _shares(work: Working, variance: float) -> Block:
    head = work.head
    e = zeroed(head.residuals, 100 * work.stats.rmse)
    estimator_weights = zeroed(head.estimator_weights, np.abs(head.estimator_weights).max())
    counted = work.estimate.sample.weight_type == "frequency"
    w = "w" if counted else ""
    shares = np.where(e * estimator_weights == 0, 0.0, head.share)
    return row_table(
        work,
        [
            ("pull", estimator_weights, None),
            ("e", e, None),
            ("h", head.leverage, None if counted else work.totals.leverage),
            ("e/(1 - h)", e / one_minus(head.leverage), None),
            (f"{w}(pull × e/(1 - h))²", shares, variance),
        ],
    )


def _why(work: Working, kind: str, error: float) -> str:
    """Splits the gap from the classical error into its two causes."""
    if work.classical is None:
        return ""
    usual, own = work.classical.row(work.followed)["std_error"], work.totals.unadjusted**0.5
    if kind.startswith("HC"):
        cause = "Allowing for leverage" if kind > "HC1" else "The correction"
    else:
        cause = "Allowing for clusters" if kind.startswith("CR") else "Allowing for persistence"
    words = (
        f"That is {shown(error / usual, 3)} times the classical error, {shown(usual, 3)}. Using "
        f"each row's own residual in place of one common s gives {shown(own, 3)}."
    )
    if kind != "HC0":
        words += f" {cause} takes that to {shown(error, 3)}."
    if (row := work.dominant) and np.isfinite(row["studentized"]):
        words += (
            f" Row {row['row']:,} alone supplies {row['share']:.1%} of the sum: it has leverage "
            f"{shown(row['leverage'])}, Cook's distance {shown(row['cooks_d'])} and studentised "
            f"residual {shown(row['studentized'])}."
        )
    return f"{words} A classical error can be too large as well as too small."
