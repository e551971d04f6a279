"""A synthetic table that several test files share."""

import numpy as np
import polars as pl


def sample(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    firm = rng.integers(8, size=n)
    y = 1 + x - z + np.sin(firm) + np.exp(x / 2) * rng.normal(size=n)
    return pl.DataFrame(
        {
            "y": y,
            "x": x,
            "z": z,
            "firm": firm,
            "g": rng.choice(list("abc"), n),
            "w": rng.integers(1, 5, n),
            "t": rng.permutation(n),
        }
    )


DATA = sample()
