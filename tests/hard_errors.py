"""Robust and clustered errors of hard designs, judged against arithmetic of 150 digits.

Leverage and the meat come from the raw columns when those are well conditioned, so the designs
gather round that limit. `python tests/hard_errors.py 1000` runs that many and prints their digits.
"""

import sys
from decimal import Decimal, localcontext
from unittest.mock import patch

import numpy as np
from stress import digits

import fitline as fl
from fitline.numerics import tuning

CLUSTERS = 7


def hard_case(seed):
    """The table, and the columns of its model."""
    rng = np.random.default_rng(seed)
    k, n = int(rng.integers(1, 6)), int(rng.integers(30, 90))
    left, right = (np.linalg.qr(rng.normal(size=(rows, k)))[0] for rows in (n, k))
    X = left * np.geomspace(1, 10 ** -rng.uniform(0, 4), k) @ right * n**0.5
    level = rng.permutation(n) % rng.choice([1, 3, 9])
    if rng.random() < 0.3:  # a row of great leverage
        X[rng.integers(n)] *= 10 ** rng.uniform(0, 3)
    spread = 10 ** (rng.choice([0, 1, 4]) * rng.random(9))[level]
    y = X @ rng.normal(size=k) + rng.normal(size=n) * spread * 10 ** rng.uniform(-4, 1)
    if rng.random() < 0.4:
        X = (X + 10 ** rng.uniform(0, 6, k)) * 10 ** rng.uniform(-120, 120, k)
    table = {f"x{j}": column for j, column in enumerate(X.T)}
    table |= {"g": [f"g{own}" for own in level]} if level.any() else {}
    table |= {"y": y, "w": 10 ** (rng.choice([0, 3]) * rng.random(n)), "c": np.arange(n) % CLUSTERS}
    return table, np.column_stack([np.ones(n), X, np.eye(level.max() + 1)[level][:, 1:]])


def sandwiches(influence, e, leverage, clusters):
    """From (XᵀWX)⁻¹ Xᵀ W, whose product with the errors is the error of the coefficients."""
    by_cluster = [(influence * e)[:, clusters == own].sum(axis=1) for own in range(CLUSTERS)]
    scores = {
        "HC0": influence * e,
        "HC3": influence * e / (1 - leverage),
        "CR0": np.transpose(by_cluster),
    }
    return {kind: np.sqrt((own * own).sum(axis=1)).astype(float) for kind, own in scores.items()}


def exact_errors(X, y, w, clusters):
    with localcontext(prec=150):
        X, y, w = map(np.vectorize(Decimal), (X, y, w))
        system, k = np.column_stack([X.T * w @ X, X.T * w]), X.shape[1]
        for j in range(k):
            system[j] /= system[j, j]
            others = np.arange(k) != j
            system[others] -= np.outer(system[others, j], system[j])
        influence = system[:, k:]
        return sandwiches(influence, y - X @ (influence @ y), (X.T * influence).sum(0), clusters)


def householder_errors(X, y, w, clusters):
    units, root = np.abs(X).max(axis=0), np.sqrt(w)
    q, r = np.linalg.qr(X / units * root[:, None])
    e = y - q @ (q.T @ (y * root)) / root
    found = sandwiches(np.linalg.solve(r, q.T * root), e, (q * q).sum(axis=1), clusters)
    return {kind: errors / units for kind, errors in found.items()}


def judge(seed, compiled):
    """Our correct digits in the worst error of any kind, and those of Householder QR."""
    table, X = hard_case(seed)
    rows = X, table["y"], table["w"], table["c"]
    exact, theirs, ours = exact_errors(*rows), householder_errors(*rows), {}
    tuning.load()
    with patch.object(tuning, "SHORTEST_BLOCK", 0 if compiled else np.inf):
        for kind in exact:
            cluster = "c" if kind == "CR0" else None
            fit = fl.ols(
                "y ~ . - w - c", table, weights="w", se=kind, cluster=cluster, block_rows=25
            )
            ours[kind] = np.array(list(fit.se.values()))
    return [min(digits(found[kind], exact[kind]) for kind in exact) for found in (ours, theirs)]


if __name__ == "__main__":
    for compiled in (False, True):
        found = np.array([judge(seed, compiled) for seed in range(int(sys.argv[1]))])
        print("compiled" if compiled else "NumPy", "worst seeds:", np.argsort(found[:, 0])[:5])
        for name, own in zip(("fitline", "Householder QR"), found.T, strict=True):
            print(
                name,
                "digits: least, 1st percentile, median",
                np.percentile(own, [0, 1, 50]).round(1),
            )
