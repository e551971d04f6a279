"""How often 95% prediction intervals hold a new row, on synthetic data from fixed seeds."""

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


if __name__ == "__main__":
    prediction_table()
