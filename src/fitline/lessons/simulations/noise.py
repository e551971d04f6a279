"""What columns of pure noise do to R² and adjusted R²."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.exceptions import FitlineError
from fitline.lessons.simulations.process import DataGeneratingProcess, MonteCarlo, whole

USUAL_COLUMNS, MOST_COLUMNS = 10, 50


@dataclass(frozen=True)
class Noise:
    run: MonteCarlo
    table: pl.DataFrame
    r2: np.ndarray  # by sample, then number of columns added
    adj_r2: np.ndarray


def columns_to_add(world: DataGeneratingProcess, asked: int | None) -> int:
    """One degree of freedom must remain."""
    if (most := min(world.estimate.df_resid - 1, MOST_COLUMNS)) < 1:
        raise FitlineError("This fit has too few rows for another column.")
    return min(USUAL_COLUMNS, most) if asked is None else whole("columns", asked, 1, most)


def shares_left(world: DataGeneratingProcess, noise: np.ndarray) -> np.ndarray:
    """RSS over the fit's own, after none, one, two... of each sample's noise columns join it."""
    e = world.residuals / np.linalg.norm(world.residuals)
    fresh = world.unexplained(noise.reshape(-1, world.rows)).reshape(noise.shape)
    # The Cholesky factor makes each new column orthogonal to those before it.
    explained = np.linalg.solve(np.linalg.cholesky(fresh @ fresh.mT), (fresh @ e)[..., None])
    return 1 - np.pad(explained[..., 0] ** 2, ((0, 0), (1, 0))).cumsum(axis=1)


def noise_columns(
    world: DataGeneratingProcess, r2: float, adj_r2: float, columns: int, run: MonteCarlo
) -> Noise:
    """y stays as observed. Each noise column removes 1/df of the fit's RSS, on average."""

    def trial(generator: np.random.Generator, size: int) -> np.ndarray:
        return shares_left(world, generator.standard_normal((size, columns, world.rows)))

    left, added = run.replicate(trial), np.arange(columns + 1)
    expected = 1 - added / world.estimate.df_resid
    draws = {"r2": 1 - (1 - r2) * left, "adj_r2": 1 - (1 - adj_r2) * left / expected}
    theory = {"r2": 1 - (1 - r2) * expected, "adj_r2": np.full(len(added), adj_r2)}
    table = pl.DataFrame({"noise_columns": added})
    for name, values in draws.items():
        figures = {
            name: values.mean(axis=0),
            f"{name}_theory": theory[name],
            f"{name}_mc_error": values.std(axis=0, ddof=1) / run.reps**0.5,
            f"{name}_fell": pl.Series([None, *(np.diff(values) < 0).mean(axis=0).tolist()]),
        }
        table = table.with_columns(**figures)
    return Noise(run, table, draws["r2"], draws["adj_r2"])
