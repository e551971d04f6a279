"""How often 95% prediction intervals hold a new row, on synthetic data from fixed seeds."""

from functools import partial

import numpy as np
from timing import header, row

import fitline as fl


def growing(x):
    return np.exp(0.55 * x)


def prediction_table(runs=40):
    """Coverage of fresh rows in each fifth of the fitted values, after fitting 5,000 rows."""
    spreads = {
        "equal": lambda x, z: 1.0,
        "proportional to x": lambda x, z: x,
        "exp(x/3)": lambda x, z: np.exp(x / 3),
        "growing with a minor predictor": lambda x, z: growing(z),
    }
    header("Spread", "Interval", *(f"Fifth {j + 1}" for j in range(5)), "Least in any run", "Most")
    for name, spread in spreads.items():
        for kind in ("classical", None):
            rng, shares = np.random.default_rng(0), []
            for _ in range(runs):
                x, z = rng.uniform(0, 10, 55_000), rng.normal(size=55_000)
                y = 5 * x + z + spread(x, z) * rng.normal(size=len(x))
                fit = fl.ols("y ~ x + z", {"x": x[:5000], "z": z[:5000], "y": y[:5000]}, se=kind)
                found = fit.predict({"x": x[5000:], "z": z[5000:]})
                inside = ((found["pi_low"] <= y[5000:]) & (found["pi_high"] >= y[5000:])).to_numpy()
                shares.append(inside[found["prediction"].arg_sort()].reshape(5, -1).mean(axis=1))
            figures = [*np.mean(shares, axis=0), np.min(shares), np.max(shares)]
            row(name, kind or "default", *(f"{share:.1%}" for share in figures))


def shape_table(runs=100):
    """The share of fresh rows missed on each side, after fitting 2,000 with exponential errors."""
    fits = {
        "classical": partial(fl.ols, se="classical"),
        "default": fl.ols,
        "ridge": fl.ridge,
        "lasso": fl.lasso,
    }
    header("Interval", "Below", "Above", "Runs with both from 1.5% to 3.5%")
    for name, method in fits.items():
        rng, shares = np.random.default_rng(0), []
        for _ in range(runs):
            x, z = rng.normal(size=(2, 52_000))
            y = 2 * x + z + rng.exponential(size=len(x))
            fit = method("y ~ x + z", {"x": x[:2000], "z": z[:2000], "y": y[:2000]})
            found = fit.predict({"x": x[2000:], "z": z[2000:]})
            low, high = found.select("pi_low", "pi_high").to_numpy().T
            shares.append([np.mean(y[2000:] < low), np.mean(y[2000:] > high)])
        within = (np.abs(np.array(shares) - 0.025) <= 0.01).all(axis=1).mean()
        row(name, *(f"{share:.1%}" for share in np.mean(shares, axis=0)), f"{within:.0%}")


if __name__ == "__main__":
    prediction_table()
    print()
    shape_table()
