"""The simulations in words. Each function gives what was done, the table, and what it shows."""

import math
from typing import Any

import polars as pl

from fitline.lessons.explain.fit_sections import prediction
from fitline.lessons.page import Block, Equations, Plot, Table, operand, shown
from fitline.lessons.simulations.coverage import KINDS, Coverage
from fitline.lessons.simulations.estimators import (
    LEAST_SQUARES,
    Collinearity,
    GaussMarkov,
    Omission,
)
from fitline.lessons.simulations.noise import Noise
from fitline.lessons.simulations.process import SPREAD_RATIO, DataGeneratingProcess, MonteCarlo
from fitline.text import degrees, number


def _truth(world: DataGeneratingProcess, run: MonteCarlo) -> str:
    estimate = world.estimate
    coef = world.coef * (abs(world.coef) > 1e-12 * abs(world.coef[world.slopes.start :]).max())
    line = prediction(estimate.names, coef, estimate.design.intercept)
    return (
        f"Take as true: {estimate.design.formula.response.text} = {line}, plus an error with "
        f"standard deviation {shown(world.sigma)}. Keep the {world.rows:,} rows' predictors, and "
        f"draw new errors {run.reps:,} times (seed {run.seed})."
    )


def _give_or_take(value: float, error: float) -> str:
    """Both to the decimal of the error's second digit."""
    if not 1e-7 < error < 1e5:
        return f"{number(value, 3)} ± {number(error, 2)}"
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def _moments(table: pl.DataFrame, labels: list[str], truth: bool = False) -> Table:
    rows = [[*labels, *["truth"] * truth, "bias", "(theory)", "variance", "(theory)"]]
    for row in table.iter_rows(named=True):
        bias = _give_or_take(row["bias"], row["bias_mc_error"])
        variances = (shown(row[name], 4) for name in ("variance", "variance_theory"))
        named = [*(row[label] for label in labels), *[shown(row["truth"], 4)] * truth]
        rows.append([*named, bias, shown(row["bias_theory"], 3), *variances])
    return Table(rows, left=len(labels))


_CHANCE = "± marks one standard error of the simulation itself."


def gauss_markov(world: DataGeneratingProcess, found: GaussMarkov) -> list[Block]:
    equal, groups, ends, weighted, unequal, *_ = found.table["variance"]
    others = " The other predictors are taken out first." * (len(world.slopes) > 1)
    return [
        f"{_truth(world, found.run)} The errors are uniform, not normal.",
        f"Estimate the slope of {found.term} in three ways: by least squares, through the means of "
        f"the lower and upper halves, and through the two end points.{others} Then repeat, with "
        f"errors that grow {SPREAD_RATIO} times as large along {found.term}.",
        _moments(found.table, ["errors", "estimator"]),
        Plot(found, "Every curve is centred on the truth. The narrowest is the best."),
        f"All are unbiased; {_CHANCE} Under equal variance, group means have "
        f"{shown(groups / equal, 3)} times the variance of {LEAST_SQUARES}, and end points "
        f"{shown(ends / equal, 3)} times. That is the Gauss-Markov theorem: with uncorrelated "
        "errors of mean zero and equal variance, no linear unbiased estimator varies less than "
        "least squares. It needs no normality.",
        "Under unequal variance least squares is still unbiased, but the theorem passes to "
        "weighted least squares, with weights of 1/variance. Here least squares has "
        f"{shown(unequal / weighted, 3)} times its variance. The weights were known; estimated "
        "ones gain less.",
    ]


def coverage(world: DataGeneratingProcess, found: Coverage) -> list[Block]:
    level = f"{100 * found.level:g}%"
    rows = [["errors", "standard error", "coverage", "mean error", "actual sd", "(theory)"]]
    for at, row in enumerate(found.table.iter_rows(named=True)):
        spreads = [shown(row[name], 3) for name in ("sd", "sd_theory")]
        first = at % len(KINDS) == 0
        rows.append(
            [
                row["errors"] if first else "",
                row["se"],
                f"{row['coverage']:.1%} ± {100 * row['coverage_mc_error']:.1f}",
                shown(row["mean_std_error"], 3),
                *(spreads if first else ["", ""]),
            ]
        )
    return [
        f"{_truth(world, found.run)} Count how often the {level} interval holds the true slope of "
        f"{found.term}.",
        f"The errors are normal. Under unequal variance they grow {SPREAD_RATIO} times as large "
        f"along {found.term}; with a noisy middle they grow that much from its ends to its centre; "
        f"under autocorrelation each has a correlation of {found.rho:g} with the row before.",
        Table(rows, left=2),
        Plot(found, f"An honest {level} interval reaches the dashed line."),
        "An interval is honest when its standard error is near the slope's actual standard "
        "deviation (sd). The classical error assumes independent errors of equal variance; "
        "otherwise it can be too large as well as too small. HC3 allows for unequal variance, but "
        "not for autocorrelation. Newey-West allows for both, but needs many rows to do it well.",
        f'Plain Newey-West is the Bartlett form that se="HAC", lags={found.lags} gives. The '
        f'default, se="HAC" alone, is {found.default.description}, and t with '
        f"{degrees(found.default_df)} degrees of freedom. {_CHANCE}",
    ]


def omitted_variable(world: DataGeneratingProcess, found: Omission) -> list[Block]:
    product = f"{shown(found.effect)} × {operand(found.link)}"
    return [
        f"{_truth(world, found.run)} Estimate the slope of {found.term} with and without "
        f"{found.omitted} in the model.",
        _moments(found.table, ["model"], truth=True),
        Plot(found, f"The slope of {found.term} in each sample."),
        f"{_CHANCE} Once {found.omitted} is left out, {found.term} takes the credit for the part "
        "of "
        f"it that moves with {found.term}. The bias is the omitted variable's effect times its "
        f"link: the slope of {found.term} when {found.omitted} is regressed on the other "
        "predictors.",
        Equations([["bias", "effect × link", product, shown(found.effect * found.link)]]),
        "More rows do not shrink this bias, and robust errors do not repair it. The residuals "
        "cannot reveal it either: least squares leaves them at right angles to every predictor in "
        "the model, whatever was left out.",
    ]


def collinearity(world: DataGeneratingProcess, found: Collinearity) -> list[Block]:
    first, second = found.terms
    slope, ridge, _, _, inside, _, outside, _ = found.table["variance"].sqrt()
    return [
        f"{_truth(world, found.run)} The correlation of {first} with {second} is "
        f"{shown(found.correlation, 4)}.",
        f"Fit each sample by least squares, and by ridge with alpha = {shown(found.alpha)} on "
        "standardised columns. Predict two new rows, each one standard deviation from the mean in "
        "both columns: one in step with their correlation, and one out of step.",
        _moments(found.table, ["quantity", "estimator"], truth=True),
        Plot(found, "The two weights in each sample, and the predictions that they make."),
        "When columns move together, the data show their joint effect but hardly how to split it, "
        "so one weight rises as the other falls. Predictions for rows like the data stay sound: "
        f"the one in step varies with a standard deviation of {shown(inside, 3)}, against "
        f"{shown(outside, 3)} for the one out of step.",
        f"Ridge takes the standard deviation of the weight of {first} from {shown(slope, 3)} to "
        f"{shown(ridge, 3)}, at the price of some bias. It shares the credit between the columns, "
        f"and does not say which cause is real. {_CHANCE}",
    ]


def noise_columns(world: DataGeneratingProcess, found: Noise) -> list[Block]:
    def cells(row: dict[str, Any], name: str) -> list[str]:
        fell = row[f"{name}_fell"]
        return [
            f"{row[name]:.4f}",
            f"{row[f'{name}_theory']:.4f}",
            "" if fell is None else f"{fell:.0%}",
        ]

    rows = [["noise columns", "R²", "(theory)", "fell", "adjusted R²", "(theory)", "fell"]]
    for row in found.table.iter_rows(named=True):
        rows.append([str(row["noise_columns"]), *cells(row, "r2"), *cells(row, "adj_r2")])
    return [
        f"Keep the {world.rows:,} rows of {world.estimate.design.text} as they are, and add "
        "columns "
        f"of random numbers one at a time. Do that {found.run.reps:,} times (seed "
        f"{found.run.seed}). "
        'The table gives the means; "fell" is the share of times that the newest column lowered '
        "the figure.",
        Table(rows),
        Plot(found, "Thin lines are single runs, and thick lines the means of all."),
        "R² never falls, since the fit could always give a new column a weight of zero. On average "
        f"each noise column removes 1/{world.estimate.df_resid:,} of the first fit's residual sum "
        "of squares: one share for each residual degree of freedom. Adjusted R² charges exactly "
        "that, so its mean stays level, though any one run may rise or fall.",
    ]
