"""How often the default 5% test rejects a true null (size), and finds a real effect (power).

    python benchmarks/error_rates.py [RUNS] [WORD]

The data is synthetic, from fixed seeds. The null is always that the coefficients of `x` are zero.
WORD picks the designs whose names hold it.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import gammaincinv, ndtr
from timing import header, row

import fitline as fl
from fitline.inference.covariances import crossing

CLASSICAL, CR1 = {"se": "classical"}, {"se": "CR1"}
PLAIN_HAC = {"se": "HAC", "prewhiten": False, "adjust": False}


class Design(NamedTuple):
    name: str
    draw: Callable
    formula: str = "y ~ x"
    conventional: dict = CLASSICAL
    options: dict = {}
    exact: bool = False  # whether the classical test is, so that powers can be compared
    method: str = "ols"


def ar1(rng, rho, length, series=1):
    shocks = rng.normal(size=(series, length + 60)) * np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks)[:, 60:].ravel()


def rows(n, predictor, spread):
    def draw(rng):
        x = predictor(rng, n)
        return {"x": x, "y": spread(x) * rng.normal(size=n), "w": rng.lognormal(size=n)}

    return draw


def normal(rng, n):
    return rng.normal(size=n)


def factorial(rng):
    signs = {name: np.arange(16) >> bit & 1 for bit, name in enumerate("xabc")}
    return {name: 2.0 * on - 1 for name, on in signs.items()} | {"y": rng.normal(size=16)}


def wide(rng):
    return {name: rng.normal(size=60) for name in ["y", "x", *(f"c{j}" for j in range(29))]}


def groups(count, size, spread):
    def draw(rng):
        g = np.arange(count * size) % count
        return {"x": g.astype(str), "y": spread(g) * rng.normal(size=len(g))}

    return draw


def clusters(count):
    def draw(rng):
        g = np.repeat(np.arange(count), np.ceil(1 + 20 * rng.lognormal(size=count)).astype(int))
        x, y = (rng.normal(size=count)[g] + rng.normal(size=len(g)) for _ in range(2))
        return {"x": x, "y": y, "g": g}

    return draw


def panel(firms, years, rho=0.0, treated=0, keep=1.0, shared=0.0):
    """Both sides follow AR(1) within firms, unless x marks the later years of `treated` firms."""

    def draw(rng):
        firm, year = np.repeat(np.arange(firms), years), np.tile(np.arange(years), firms)
        x, y = (
            ar1(rng, rho, years, firms)
            + shared * (rng.normal(size=firms)[firm] + rng.normal(size=years)[year])
            for _ in range(2)
        )
        x = 1.0 * ((firm < treated) & (2 * year >= years)) if treated else x
        data = {"x": x, "y": y, "firm": firm, "year": year, "industry": firm // 3}
        present = rng.random(len(x)) < keep
        return {name: column[present] for name, column in data.items()}

    return draw


def paired(rng):
    first = rng.integers(2, size=60)
    x = np.column_stack([first, 1 - first]).ravel()
    return {"x": x, "y": rng.normal(size=120), "pair": np.arange(120) // 2, "id": np.arange(120)}


def series(length, rho, controls=0):
    names = ["y", "x", *(f"c{j}" for j in range(controls))]
    return lambda rng: {name: ar1(rng, rho, length) for name in names}


def instrumented(rng):
    z, u, v = rng.normal(size=(3, 100))
    return {"x": z + 0.6 * u + 0.8 * v, "z": z, "y": u * np.exp(0.55 * z)}


def responses(method, clustered):
    """200 rows whose spread grows with |x|, or 30 clusters of 20 that share x and their errors."""

    def draw(rng):
        g = np.arange(600) // 20 if clustered else np.arange(200)
        x, shared = rng.normal(size=(2, g[-1] + 1))[:, g]
        if clustered:
            x, error = ((part + rng.normal(size=len(g))) / 2**0.5 for part in (x, shared))
        else:
            error = (0.5 + abs(x)) * shared
        if method == "logistic":
            y = 1.0 * (error > 0)
        elif method == "poisson":  # a gamma multiplier of mean 1 makes the counts overdispersed
            variance = 0.5 if clustered else 0.25 + abs(x)
            y = rng.poisson(3 * variance * gammaincinv(1 / variance, ndtr(shared)))
        else:
            y = error
        return {"x": x, "y": y, "g": g}

    return draw


TWO_WAY, HAC = "y ~ x | firm + year", {"se": "HAC"}
SAMPLED = {"weights": "w", "weight_type": "sampling"}
DESIGNS = [
    Design("unequal variance, 30 rows", rows(30, normal, abs)),
    Design("spread equal to a skewed predictor", rows(200, lambda r, n: np.exp(normal(r, n)), abs)),
    Design(
        "3 of 50 rows treated, and noisier",
        rows(50, lambda _, n: 1.0 * (np.arange(n) < 3), lambda x: 1 + x),
    ),
    Design("a 16-run factorial", factorial, "y ~ (x + a + b + c)^2", exact=True),
    Design("60 rows, 30 predictors", wide, "y ~ .", exact=True),
    Design("10 uneven clusters", clusters(10), "y ~ x", CR1, {"cluster": "g"}),
    Design("1 of 40 firms treated", panel(40, 8, 0.6, treated=1), TWO_WAY, CR1),
    Design("2 of 40 firms treated", panel(40, 8, 0.6, treated=2), TWO_WAY, CR1),
    Design("3 of 1,200 firms treated", panel(1200, 4, 0.6, treated=3), TWO_WAY, CR1),
    Design("8 persistent firms", panel(8, 30, 0.9), TWO_WAY, CR1),
    Design("the same, years written first", panel(8, 30, 0.9), "y ~ x | year + firm", CR1),
    Design(
        "effects that cross the clusters", panel(60, 3), "y ~ x | firm + industry^year", exact=True
    ),
    Design("a paired trial", paired, "y ~ x | pair", options={"cluster": "id"}, exact=True),
    Design(
        "two-way clusters, 10 by 11", panel(10, 11), TWO_WAY, CR1, {"cluster": ["firm", "year"]}
    ),
    Design("AR(1) of 0.6, 80 rows", series(80, 0.6), "y ~ x", PLAIN_HAC, HAC),
    Design("AR(1) of 0.6, 50 rows", series(50, 0.6), "y ~ x", PLAIN_HAC, HAC),
    Design("AR(1) of 0.6, 100 rows, 5 predictors", series(100, 0.6, 4), "y ~ .", PLAIN_HAC, HAC),
    Design(
        "shocks to 15 firms and 10 years",
        panel(15, 10, shared=1),
        "y ~ x",
        CR1,
        {"cluster": ["firm", "year"]},
    ),
    Design("200 firms in 5 years, equal variance", panel(200, 5), TWO_WAY, exact=True),
    Design("only the 12 years absorbed", panel(20, 12), "y ~ x | year", exact=True),
    Design("sampling weights, 100 rows", rows(100, normal, abs), "y ~ x", {"se": "HC1"}, SAMPLED),
    Design("a strong instrument, unequal variance", instrumented, "y ~ 1 | x ~ z"),
    Design("joint test of 5 groups of 6, unequal variance", groups(5, 6, lambda g: 1 + g)),
    Design("joint test of 20 groups of 6, unequal variance", groups(20, 6, lambda g: 1 + g % 5)),
    Design("approximate: 8 persistent firms with gaps", panel(8, 30, 0.9, keep=0.8), TWO_WAY, CR1),
    Design("approximate: 2 of 40 treated, with gaps", panel(40, 8, 0.6, 2, 0.8), TWO_WAY, CR1),
    Design(
        "approximate: effects that cross", panel(60, 3), "y ~ x | firm + industry^year", exact=True
    ),
]
for method, fault in {
    "robust": "unequal variance",
    "quantile": "unequal variance",
    "logistic": "a yes or no response",
    "poisson": "overdispersion",
}.items():
    DESIGNS += [
        Design(f"{method}: {fault}, 200 rows", responses(method, False), method=method),
        Design(
            f"{method}: 30 clusters",
            responses(method, True),
            "y ~ x",
            CR1,
            {"cluster": "g"},
            method=method,
        ),
    ]


def rejects(fit):
    return fit.test("x").p < 0.05  # a p-value that is withheld rejects nothing


def measure(design, runs):
    """The sizes of the conventional and the default test, then their powers at 3 errors."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(runs):
        data = design.draw(rng)
        fit = fl.fit(design.formula, data, method=design.method, **design.options)
        usual = fit.with_se(**design.conventional)
        outcome = [rejects(usual), rejects(fit)]
        if design.exact:
            effect = f"x = {3 * usual.se['x']:.17f}"
            outcome += [model.test(effect).p < 0.05 for model in (usual, fit)]
        outcomes.append(outcome)
    return fit.errors.chosen.kind, np.mean(outcomes, axis=0)


def main(runs="4000", word=""):
    header("Design", "Conventional", "Size", "Default", "Size", "Power, against classical")
    most_levels = crossing.MOST_LEVELS
    for design in (design for design in DESIGNS if word in design.name):
        # Such a design stands in for one whose effects are too many to write out.
        crossing.MOST_LEVELS = 0 if design.name.startswith("approximate") else most_levels
        kind, (theirs, ours, *powers) = measure(design, int(runs))
        power = f"{powers[1]:.0%} against {powers[0]:.0%}" if powers else ""
        row(design.name, design.conventional["se"], f"{theirs:.1%}", kind, f"{ours:.1%}", power)


if __name__ == "__main__":
    main(*sys.argv[1:])
