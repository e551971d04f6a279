"""A synthetic table with a curve, factors, a 0/1 column, firms and three kinds of response."""

import numpy as np
import polars as pl


def _staff(n=180):
    rng = np.random.default_rng(5)
    x, z, b = rng.uniform(1, 9, n), rng.normal(size=n), rng.integers(2, size=n)
    g, firm = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.integers(12, size=n)
    linear = 0.5 * np.log(x) + 0.2 * z * (1 + g / 2) + 0.15 * g + 0.3 * b + firm / 24
    columns = {"x": x, "z": z, "b": b, "firm": firm, "g": np.array(["a", "b", "c"])[g]}
    return pl.DataFrame(
        columns
        | {
            "h": rng.choice(["u", "v"], n, p=[0.7, 0.3]),
            "w": rng.integers(1, 4, n),
            "near": x + rng.normal(size=n),
            "y": np.exp(linear + rng.normal(size=n) * (0.05 + x / 15)),
            "won": (rng.logistic(size=n) < linear - 1.2).astype(int),
            "count": rng.poisson(np.exp(linear)),
        }
    )


STAFF = _staff()


def numbers(table):
    return table.select("estimate", "std_error").to_numpy()
