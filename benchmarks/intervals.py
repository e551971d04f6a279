"""How often 95% intervals hold the truth, on synthetic data from fixed seeds."""

import sys

import numpy as np
from scipy.signal import lfilter
from timing import header, row

import fitline as fl

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 4000


def rows_of(n, spread, skewed=False):
    def draw(rng):
        x = rng.lognormal(size=n) if skewed else rng.normal(size=n)
        return {"x": x, "y": x + spread(x) * rng.normal(size=n)}

    return draw


def clusters(count):
    def draw(rng):
        g = np.repeat(np.arange(count), np.geomspace(4, 100, count).astype(int))
        x, error = (rng.normal(size=count)[g] + rng.normal(size=len(g)) for _ in range(2))
        return {"x": x, "y": x + error, "g": g}

    return draw


def two_way(rng, firms=15, years=10):
    g, t = np.divmod(np.arange(firms * years), years)
    x, error = (
        rng.normal(size=firms)[g] + rng.normal(size=years)[t] + rng.normal(size=len(g))
        for _ in range(2)
    )
    return {"x": x, "y": x + error, "g": g, "t": t}


def autoregressive(rng, shape, rho):
    return lfilter([1], [1, -rho], rng.normal(size=(*shape[:-1], shape[-1] + 50)))[..., 50:].ravel()


def time_series(n, rho=0.6, others=0):
    def draw(rng):
        x = autoregressive(rng, (n,), rho)
        controls = {f"c{j}": autoregressive(rng, (n,), rho) for j in range(others)}
        return {"x": x, "y": x + autoregressive(rng, (n,), rho), **controls}

    return draw


def panel(rho, units=30, periods=8):
    def draw(rng):
        g, t = np.divmod(np.arange(units * periods), periods)
        within, effect = autoregressive(rng, (units, periods), rho), rng.normal(size=units)[g]
        error = np.exp(0.4 * within * (1 - rho**2) ** 0.5) * autoregressive(
            rng, (units, periods), rho
        )
        return {"x": within + effect, "y": within + 3 * effect + np.sin(t) + error, "g": g, "t": t}

    return draw


def instrumented(n):
    def draw(rng):
        z, u, v = rng.normal(size=(3, n))
        x = z + 0.6 * u + 0.8 * v
        return {"x": x, "z": z, "y": x + u * np.exp(0.55 * z)}

    return draw


def growing(x):
    return np.exp(0.55 * x)


# Each: the data, how to draw it, the formula, the default's options, and the conventional ones.
CLASSICAL, CR1, HAC = {"se": "classical"}, {"se": "CR1"}, {"se": "HAC"}
PLAIN_HAC = {"se": "HAC", "prewhiten": False, "adjust": False}
DESIGNS = [
    ("equal variance, 30 rows", rows_of(30, np.ones_like), "y ~ x", {}, CLASSICAL),
    ("unequal variance, 30 rows", rows_of(30, growing), "y ~ x", {}, CLASSICAL),
    (
        "spread equal to a skewed predictor, 200 rows",
        rows_of(200, abs, True),
        "y ~ x",
        {},
        CLASSICAL,
    ),
    ("10 uneven clusters", clusters(10), "y ~ x", {"cluster": "g"}, CR1),
    ("100 uneven clusters", clusters(100), "y ~ x", {"cluster": "g"}, CR1),
    ("two-way clusters, 15 by 10", two_way, "y ~ x", {"cluster": ["g", "t"]}, CR1),
    ("AR(1) of 0.6, 50 rows", time_series(50), "y ~ x", HAC, PLAIN_HAC),
    ("AR(1) of 0.6, 200 rows", time_series(200), "y ~ x", HAC, PLAIN_HAC),
    ("AR(1) of 0.6, 100 rows, 5 predictors", time_series(100, others=4), "y ~ .", HAC, PLAIN_HAC),
    ("AR(1) of 0, 200 rows", time_series(200, 0), "y ~ x", HAC, PLAIN_HAC),
    ("30 absorbed units, unequal variance", panel(0), "y ~ x | g", {}, CLASSICAL),
    ("the same, errors correlated within units", panel(0.6), "y ~ x | g", {}, CLASSICAL),
    ("the same, periods absorbed too", panel(0.6), "y ~ x | g + t", {}, CLASSICAL),
    ("the same, 20 periods written first", panel(0.6, periods=20), "y ~ x | t + g", {}, CLASSICAL),
    (
        "strong instrument, unequal variance, 100 rows",
        instrumented(100),
        "y ~ 1 | x ~ z",
        {},
        CLASSICAL,
    ),
]


def covers(fit):
    low, high = fit.table().filter(term="x").row(0)[-2:]
    return low <= 1 <= high


def coefficient_table():
    header("Data", "Conventional", "Covers", "Default", "Covers")
    for name, draw, formula, options, conventional in DESIGNS:
        rng, hits = np.random.default_rng(0), []
        for _ in range(RUNS):
            fit = fl.ols(formula, draw(rng), **options)
            hits.append((covers(fit.with_se(**conventional)), covers(fit)))
        theirs, ours = np.mean(hits, axis=0)
        row(name, conventional["se"], f"{theirs:.1%}", fit.errors.chosen.kind, f"{ours:.1%}")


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
    coefficient_table()
    print()
    prediction_table()
