"""What columns of pure noise do to R² and adjusted R²."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitline.exceptions import FitlineError
from fitline.frames import with_columns
from fitline.lessons.page import Block, Plot, Tabulation
from fitline.lessons.simulations.process import DataGeneratingProcess, MonteCarlo, whole

USUAL_COLUMNS, MOST_COLUMNS = 10, 50


@dataclass(frozen=True)
class Noise:
    monte_carlo: MonteCarlo
    table: pl.DataFrame
    r2: np.ndarray  # by sample, then number of columns added
    adj_r2: np.ndarray


def columns_to_add(process: DataGeneratingProcess, asked: int | None) -> int:
    """One degree of freedom must remain."""
    if (most := min(process.estimate.df_resid - 1, MOST_COLUMNS)) < 1:
        raise FitlineError("This fit has too few rows for another column.")
    return min(USUAL_COLUMNS, most) if asked is None else whole("columns", asked, 1, most)


def shares_left(process: DataGeneratingProcess, noise: np.ndarray) -> np.ndarray:
    """RSS over the fit's own, after none, one, two... of each sample's noise columns join it."""
    e = process.residuals / np.linalg.norm(process.residuals)
    fresh = process.residuals_of(noise.reshape(-1, process.rows)).reshape(noise.shape)
    # The Cholesky factor makes each new column orthogonal to those before it.
    explained = np.linalg.solve(np.linalg.cholesky(fresh @ fresh.mT), (fresh @ e)[..., None])
    return 1 - np.pad(explained[..., 0] ** 2, ((0, 0), (1, 0))).cumsum(axis=1)


def simulate(
    process: DataGeneratingProcess, r2: float, adj_r2: float, columns: int, monte_carlo: MonteCarlo
) -> Noise:
    """y stays as observed. Each noise column removes 1/df of the fit's RSS, on average."""

    def draw(generator: np.random.Generator, size: int) -> np.ndarray:
        return shares_left(process, generator.standard_normal((size, columns, process.rows)))

    left, added = monte_carlo.replicate(draw), np.arange(columns + 1)
    expected = 1 - added / process.estimate.df_resid
    draws = {"r2": 1 - (1 - r2) * left, "adj_r2": 1 - (1 - adj_r2) * left / expected}
    theory = {"r2": 1 - (1 - r2) * expected, "adj_r2": np.full(len(added), adj_r2)}
    table = pl.DataFrame({"noise_columns": added})
    for name, values in draws.items():
        figures = {
            name: values.mean(axis=0),
            f"{name}_theory": theory[name],
            f"{name}_mc_error": values.std(axis=0, ddof=1) / monte_carlo.reps**0.5,
            f"{name}_fell": pl.Series([None, *(np.diff(values) < 0).mean(axis=0).tolist()]),
        }
        table = with_columns(table, **figures)
    return Noise(monte_carlo, table, draws["r2"], draws["adj_r2"])


def describe(process: DataGeneratingProcess, found: Noise) -> list[Block]:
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
        f"Keep the {process.rows:,} rows of {process.estimate.design.text} as they are, and add "
        f"columns of random numbers one at a time. Do that {found.monte_carlo.reps:,} times "
        f"(seed {found.monte_carlo.seed}). "
        'The table gives the means; "fell" is the share of times that the newest column lowered '
        "the figure.",
        Tabulation(rows),
        Plot(found, "Thin lines are single runs, and thick lines the means of all."),
        "R² never falls, since the fit could always give a new column a weight of zero. On average "
        f"each noise column removes 1/{process.estimate.df_resid:,} of the first fit's residual "
        "sum of squares: one share for each residual degree of freedom. Adjusted R² charges "
        "exactly that, so its mean stays level, though any one run may rise or fall.",
    ]
