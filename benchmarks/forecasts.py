"""How often 95% forecast intervals hold the value to come: python benchmarks/forecasts.py [RUNS]

Each synthetic series has 120 points, with a trend, a monthly season and autoregressive errors. The
process is known, so each run gives the exact chance that its interval holds. These are averaged.
"""

import sys

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

import fitline as fl

FITTED, BURN_IN, STEPS = 120, 200, (1, 6, 12)
LAGS = "y ~ trend() + season(12) + lag(y, [1, 2])"
CASES = [
    ("AR(2) 0.5, 0.3", (0.5, 0.3), LAGS, {}),
    ("AR(2) 0.6, -0.3", (0.6, -0.3), LAGS, {}),
    ("AR(2) 0.2, 0.1", (0.2, 0.1), LAGS, {}),
    ("AR(2) 1.2, -0.5", (1.2, -0.5), LAGS, {}),
    ("AR(2) -0.5, 0.3", (-0.5, 0.3), LAGS, {}),
    ("AR(2) 0.7, 0.2", (0.7, 0.2), LAGS, {}),
    ("AR(2) 0.5, 0.3, classical", (0.5, 0.3), LAGS, {"se": "classical"}),
    ("AR(1) errors 0.8", (0.8,), "y ~ trend() + season(12)", {"method": "gls", "errors": "ar1"}),
    ("random walk, differenced", (1.0,), "diff(y) ~ season(12)", {}),
    ("random walk, in levels", (1.0,), LAGS, {}),
]


def coverage(coefficients, formula, options, runs, seed):
    rng, t = np.random.default_rng(seed), np.arange(FITTED + max(STEPS))
    smooth, polynomial = (
        10 + 0.1 * t + 3 * np.sin(2 * np.pi * t / 12),
        [1, *-np.array(coefficients)],
    )
    deviations = np.sqrt(np.cumsum(lfilter([1], polynomial, np.eye(max(STEPS))[0]) ** 2))
    chances = []
    for _ in range(runs):
        innovations = np.append(rng.normal(size=BURN_IN + FITTED), np.zeros(max(STEPS)))
        y, expected = np.split(smooth + lfilter([1], polynomial, innovations)[BURN_IN:], [FITTED])
        fit = fl.fit(formula, {"t": t[:FITTED], "y": y}, time="t", **options)
        _, _, low, high = fit.forecast(max(STEPS)).to_numpy().T
        chances.append(ndtr((high - expected) / deviations) - ndtr((low - expected) / deviations))
    return np.mean(chances, axis=0)[np.array(STEPS) - 1]


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print("| Series | " + " | ".join(f"Step {step}" for step in STEPS) + " |\n|---|---|---|---|")
    for seed, (name, *case) in enumerate(CASES, start=100):
        shares = " | ".join(f"{share:.1%}" for share in coverage(*case, runs, seed))
        print(f"| {name} | {shares} |", flush=True)
