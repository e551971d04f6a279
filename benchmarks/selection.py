"""What choosing terms makes of pure noise, on synthetic data from fixed seeds."""

import numpy as np
import polars as pl
from timing import header, row

import fitline as fl


def noise_table(runs=30):
    """Mean R² over tables of 100 rows and 15 candidates, none of which matters."""
    header("Criterion", "R² of the fit", "Cross-validated R²")
    tables = [pl.DataFrame(np.random.default_rng(s).normal(size=(100, 16))) for s in range(runs)]
    for criterion in ("cv", "bic", "aic"):
        fits = [fl.select("column_0 ~ .", table, criterion=criterion) for table in tables]
        means = np.mean([(fit.stats.r2, fit.cross_validate().r2) for fit in fits], axis=0)
        row(criterion, *(f"{mean:.3f}" for mean in means))


if __name__ == "__main__":
    noise_table()
