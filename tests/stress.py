"""Random hard designs, judged against exact rational arithmetic.

The suite runs a sample. `python tests/stress.py 10000` runs that many and prints a tally.
"""

import sys
from collections import Counter
from fractions import Fraction

import numpy as np

import fitline as fl
from fitline.notes import Topic

EPSILON = 2.0**-52
MARGIN = 0.05  # a column this near the limit may go either way, as the limit is itself computed


def hard_case(seed):
    """X, y, weights (or None), how often the rows repeat, and a block size."""
    rng = np.random.default_rng(seed)
    k = int(rng.integers(1, 7))
    n = int(rng.integers(k + 3, 80))
    left, right = (np.linalg.qr(rng.normal(size=(rows, k)))[0] for rows in (n, k))
    X = left * np.geomspace(1, 10 ** -rng.uniform(0, rng.choice([3, 12])), k) @ right * n**0.5
    if rng.random() < 0.3:  # sorted and drifting
        X = X[np.argsort(X[:, 0])] + np.outer(
            np.arange(n), rng.normal(size=k) * rng.integers(2, size=k)
        )
    if rng.random() < 0.2:  # a first block unlike the rest
        X[:3] = X[:3] * 10 ** rng.uniform(-6, 6) + 10 ** rng.uniform(0, 6)
    y = X @ rng.normal(size=k) + rng.normal() + rng.normal(size=n) * 10 ** rng.uniform(-9, 2)
    if rng.random() < 0.4:
        X, y = X + 10 ** rng.uniform(0, 9, k), y + 10 ** rng.uniform(0, 6)
    if rng.random() < 0.4:
        X, y = X * 10 ** rng.uniform(-150, 150, k), y * 10 ** rng.uniform(-100, 100)
    weights = 10 ** rng.uniform(-6, 6, n) if rng.random() < 0.3 else None
    # Repeating the rows keeps the exact answer, and reaches the paths that large inputs take.
    repeats = int(rng.choice([1, 100, 5000], p=[0.85, 0.1, 0.05]))
    return (
        X,
        y,
        weights,
        repeats,
        int(rng.integers(3, 40)) if repeats == 1 and rng.random() < 0.5 else None,
    )


def exact_products(X, y, weights):
    """The weighted cross-products of [1 X y], in rational arithmetic."""
    rows = np.vectorize(Fraction)(np.column_stack([np.ones(len(y)), X, y]))
    scaled = rows if weights is None else rows * np.vectorize(Fraction)(weights)[:, None]
    return scaled.T @ rows


def exact_regression(products, kept):
    """The coefficients of y on the kept columns, and whether the right columns were kept.

    Gauss-Jordan elimination leaves in each column its coefficients on the kept columns before it,
    and on the diagonal its residual sum of squares.
    """
    system, rank_is_right = products.copy(), True
    for j in range(len(system) - 1):
        if j > 0:
            earlier = [i for i in kept if i < j]
            share = share_of_limit(products, j, earlier, system[earlier, j], system[j, j])
            rank_is_right &= share > 1 - MARGIN if j in kept else share < 1 + MARGIN
        if j in kept:
            system[j] /= system[j, j]
            others = np.arange(len(system)) != j
            system[others] -= np.outer(system[others, j], system[j])
    return system[kept, -1].astype(float), rank_is_right


def share_of_limit(products, j, earlier, coefficients, rss):
    """The length of column j's residual, over the longest that docs/accuracy.md calls dependent."""

    def relative(square):
        return float(square / products[j, j]) ** 0.5

    spread = relative(products[j, j] - products[0, j] ** 2 / products[0, 0])
    terms = zip(earlier[1:], coefficients[1:], strict=True)  # the constant has no rounding error
    parts = [relative(c * c * products[i, i]) for i, c in terms]
    return relative(rss) / (1e-11 * spread + 32 * EPSILON * (1 + sum(parts)))


def householder(X, y, weights):
    columns = np.column_stack([np.ones(len(y)), X, y])
    units = 2.0 ** np.frexp(np.abs(columns).max(axis=0))[1]
    r = np.linalg.qr(
        columns / units * (1 if weights is None else np.sqrt(weights)[:, None]), mode="r"
    )
    return np.linalg.solve(r[:-1, :-1], r[:-1, -1]) * units[-1] / units[:-1]


def digits(found, exact):
    return -np.log10(np.max(np.abs(found / exact - 1)) + 1e-16)


def judge(seed):
    """The verdict on one case, our digits and Householder QR's."""
    X, y, weights, repeats, block_rows = hard_case(seed)
    long = [None if part is None else np.repeat(part, repeats, axis=0) for part in (X, y, weights)]
    fit = fl.ols_arrays(long[0], long[1], weights=long[2], block_rows=block_rows)
    kept = fit.estimate.solution.columns.tolist()
    exact, rank_is_right = exact_regression(exact_products(X, y, weights), kept)
    ours = digits(np.array(list(fit.coef.values())), exact)
    theirs = digits(householder(long[0][:, np.array(kept[1:], int) - 1], *long[1:]), exact)
    left_out = len(kept) <= X.shape[1]
    noted = any(note.topic is Topic.LEFT_OUT_TERMS for note in fit.estimate.notes)
    if not rank_is_right or noted != left_out or not ours >= min(10, theirs):
        return "wrong", ours, theirs
    verdict = "10 digits" if ours >= 10 else "as many as QR"
    return f"rank deficient, {verdict}" if left_out else verdict, ours, theirs


if __name__ == "__main__":
    verdicts, ours, theirs = zip(*map(judge, range(int(sys.argv[1]))), strict=True)
    print(
        dict(Counter(verdicts)), "wrong seeds:", [s for s, v in enumerate(verdicts) if v == "wrong"]
    )
    for name, found in [("fitline", ours), ("Householder QR", theirs)]:
        print(
            name,
            "digits: least, 1st percentile, median",
            np.percentile(found, [0, 1, 50]).round(1),
        )
