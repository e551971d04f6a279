"""Random models that cross the features, judged against dense textbook forms and peers.

A case draws an estimator, terms, lags, imputation, pooling, weights, effects and a kind of error.
It is fitted once plainly, and once with other row order, blocks, units, source and kernels.
The suite runs a sample. `python tests/crossed.py 0 1000` runs those seeds and prints a tally.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy.optimize import linprog
from scipy.special import expit

import fitline as fl
from fitline.numerics import tuning

METHODS = ["ols"] * 5 + ["iv", "logistic", "poisson", "poisson", "quantile", "robust", "ridge"]
METHODS += ["lasso"]
KINDS = [None, "classical", "HC0", "HC1", "HC2", "HC3", "CR0", "CR1", "CR2", "CR3", "HAC"]
MEANS = {"logistic": expit, "poisson": np.exp}
VARIANCES = {"logistic": lambda mean: mean * (1 - mean), "poisson": lambda mean: mean}
ALPHA, LAGS = 0.05, 2


@dataclass
class Case:
    method: str
    terms: list
    effects: list
    options: dict
    table: pl.DataFrame

    def fit(self, data, **running):
        parts = [" + ".join(self.terms), " + ".join(self.effects), "d ~ s" * (self.method == "iv")]
        formula = "y ~ " + " | ".join(filter(None, parts))
        method = "ols" if self.method == "iv" else self.method
        return fl.fit(formula, data, method=method, **self.options, **running)


def draw(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    method = pick(*METHODS)
    terms = ["x", "z", "g"]
    terms += [term for term in ("I(x^2)", "x:z", "lag(v)", "diff(v, 2)") if rng.random() < 0.3]
    effects = pick([], [], ["firm"], ["firm", "year"]) * (method in ("ols", "iv", "poisson"))
    options = {"impute": pick(None, True), "min_level": pick(None, 12, 20)}
    if weight_type := pick(None, "precision", "frequency", "sampling"):
        options |= {"weights": "w", "weight_type": weight_type}
    if method in ("ridge", "lasso"):
        options["alpha"] = ALPHA
    else:
        barred = {"frequency": ["HAC"], "sampling": ["classical"]}.get(weight_type, [])
        barred += ["HC2", "HC3"] * (len(effects) > 1)
        options["se"] = kind = pick(*(kind for kind in KINDS if kind not in barred))
        if kind is None or kind.startswith("CR"):
            options["cluster"] = pick("firm", "region")
        if kind == "HAC":
            options["lags"] = LAGS
    if options.get("lags") or {"lag(v)", "diff(v, 2)"} & {*terms}:
        options |= {"unit": "firm", "time": "year"}
    options |= {"quantile": {"q": pick(0.3, 0.5)}, "robust": {"loss": pick("huber", "mm")}}.get(
        method, {}
    )
    if rng.random() < 0.3:
        options["where"] = "v > -1.5"
    return Case(method, terms, effects, options, _panel(rng, method, weight_type))


def _panel(rng, method, weight_type):
    """Synthetic firms and years, with gaps, rare levels and missing values."""
    firms, years = rng.integers(18, 26), rng.integers(12, 18)
    firm, year = np.divmod(np.flatnonzero(rng.random(firms * years) > 0.05), years)
    x, z, v, s, noise = rng.normal(size=(5, n := len(firm)))
    g = rng.choice(list("abcde"), n, p=[0.4, 0.25, 0.2, 0.08, 0.07])
    d = s + noise / 2 + rng.normal(size=n)
    index = 0.4 * x - 0.3 * z + 0.3 * (g == "b") + rng.normal(0, 0.3, firms)[firm]
    y = index + d * (method == "iv") + noise * (1 + np.abs(x) / 2)
    if method in MEANS:
        y = rng.poisson(np.exp(1 + index)) if method == "poisson" else rng.random(n) < expit(index)
    w = rng.integers(1, 4, n) if weight_type == "frequency" else rng.uniform(0.3, 3, n)
    columns = {"firm": firm, "year": 2000 + year, "region": rng.integers(12, size=n)}
    columns |= {"fold": rng.integers(4, size=n), "g": g, "w": w * (rng.random(n) > 0.02)}
    table = pl.DataFrame(columns | {"x": x + 2, "z": z, "v": v, "s": s, "d": d, "y": y * 1.0})
    gaps = {"z": 0.1, "g": 0.08, "v": 0.02, "y": 0.02}
    return table.with_columns(
        pl.when(pl.Series(rng.random(n) > share)).then(name) for name, share in gaps.items()
    )


def prepared(case):
    """The rows that the manual says are fitted, with their lags, filled and pooled."""
    table, options = case.table.with_row_index("row"), case.options
    for distance in (1, 2):
        earlier = table.select("firm", pl.col("year") + distance, pl.col("v").alias(f"v{distance}"))
        table = table.join(earlier, ["firm", "year"], "left", maintain_order="left")
    needed = ["y"] + ["z", "g"] * (not options["impute"]) + ["v1"] * ("lag(v)" in case.terms)
    table = table.drop_nulls(needed + ["v", "v2"] * ("diff(v, 2)" in case.terms))
    table = table.filter(pl.col("v") > -1.5) if "where" in options else table
    table = table.filter(pl.col("w") > 0) if "weights" in options else table.with_columns(w=1.0)
    if options.get("weight_type") == "frequency":
        table = table[np.repeat(np.arange(len(table)), table["w"])].with_columns(w=1.0)

    def pooled(name):
        if name in map(options.get, ("cluster", "unit", "time")):
            return pl.col(name)
        level = pl.col(name).cast(pl.String).fill_null("(missing)")
        is_rare = pl.len().over(level) < (options["min_level"] or 0)
        return pl.when(is_rare).then(pl.lit("(other)")).otherwise(level)

    table = table.with_columns(
        pl.col("z").fill_null(pl.col("z").median()),
        *(pooled(name).alias(f"level of {name}") for name in case.effects),
        gap=pl.col("z").is_null() * 1.0,
        g=pooled("g"),
    )
    for name in case.effects * 2:  # dropping one effect's singletons can make more of the other's
        table = table.filter(pl.len().over(f"level of {name}") > 1)
    return table


def design(case, rows, names, **changed):
    """The named columns, and then a dummy for each absorbed level but the last year."""
    x, z, g, gap = (changed.get(name, rows[name].to_numpy()) for name in ("x", "z", "g", "gap"))
    columns = {"Intercept": 1, "x": x, "z": z, "I(x^2)": x * x, "x:z": x * z, "missing(z)": gap}
    columns |= {"lag(v)": rows["v1"], "diff(v, 2)": rows["v"] - rows["v2"], "d": rows["d"]}
    columns |= {f"g[T.{level}]": g == level for level in rows["g"].unique()} | {"s": rows["s"]}
    found = [np.broadcast_to(np.asarray(columns[name]), len(rows)) for name in names]
    for place, effect in enumerate(case.effects):
        column = rows[f"level of {effect}"]
        found += [(column == level).to_numpy() for level in column.unique().sort()[place:]]
    return np.column_stack(found) * 1.0


def solved(case, X, y, w):
    """The coefficients of a likelihood, by Fisher scoring, or of least squares."""
    if case.method not in MEANS:
        return np.linalg.lstsq(X * w[:, None] ** 0.5, y * w**0.5)[0]
    b = np.zeros(X.shape[1])
    for _ in range(40):
        mean = MEANS[case.method](X @ b)
        step = np.linalg.solve(X.T * w * VARIANCES[case.method](mean) @ X, X.T @ (w * (y - mean)))
        b += step / max(1, np.abs(X @ step).max())
    return b


def least_check_loss(X, y, w, q):
    """The dual linear programme, solved by HiGHS."""
    return -linprog(-y, A_eq=X.T, b_eq=np.zeros(X.shape[1]), bounds=np.outer(w, [q - 1, q])).fun


def penalised(case, X, y, w):
    from sklearn.linear_model import Lasso, Ridge

    mean = np.average(X[:, 1:], axis=0, weights=w)
    sd = np.average((X[:, 1:] - mean) ** 2, axis=0, weights=w) ** 0.5
    peer = Lasso(ALPHA, tol=1e-13) if case.method == "lasso" else Ridge(ALPHA)
    peer.fit((X[:, 1:] - mean) / sd, y, sample_weight=w)
    return np.append(peer.intercept_ - mean @ (peer.coef_ / sd), peer.coef_ / sd)


def covariance(case, rows, X, e):
    """The sandwich of weighted columns and residuals. None where no textbook fixes its factor."""
    (n, k), kind = X.shape, case.options["se"] or "CR3"
    bread = np.linalg.inv(X.T @ X)
    hat = X @ bread @ X.T
    if kind == "classical":
        return bread * (1 if case.method in MEANS else e @ e / (n - k))
    if kind == "HAC":
        firm, period = rows["firm"].to_numpy(), rows["year"].rank("dense").to_numpy().astype(int)
        near = np.maximum(1 - np.abs(period - period[:, None]) / (LAGS + 1), 0)
        return bread @ (X.T * e) @ (near * (firm == firm[:, None])) @ (X.T * e).T @ bread
    power = {"2": 0.5, "3": 1}.get(kind[-1], 0)
    if kind.startswith("HC"):
        scores = X.T * e / (1 - np.diag(hat)) ** power
        return bread @ scores @ scores.T @ bread * (n / (n - k) if kind == "HC1" else 1)
    if kind == "CR1" and case.effects:
        return None
    groups, scores = rows[case.options["cluster"]].to_numpy(), []
    for own in groups == np.unique(groups)[:, None]:
        values, vectors = np.linalg.eigh(np.eye(own.sum()) - hat[np.ix_(own, own)])
        inflation = np.where(values > 1e-9, values, np.inf) ** -power
        scores.append(X[own].T @ vectors @ (inflation * (vectors.T @ e[own])))
    count, scores = len(scores), np.array(scores) @ bread
    return scores.T @ scores * (count / (count - 1) * (n - 1) / (n - k) if kind == "CR1" else 1)


def against_textbook(case, fit):
    """Yields what is compared, our figures and the textbook's."""
    rows, names, ours = prepared(case), list(fit.coef), np.array(list(fit.coef.values()))
    X, y, w, k = design(case, rows, names), rows["y"].to_numpy(), rows["w"].to_numpy(), len(names)
    yield "levels", sum(name.startswith("g[") for name in names), rows["g"].n_unique() - 1
    yield "rows", fit.stats.n, len(rows)
    inverse_link, projected = MEANS.get(case.method, np.positive), X
    if case.method == "iv":
        Z = design(case, rows, ["s" if name == "d" else name for name in names])
        projected = Z @ np.linalg.solve(Z.T * w @ Z, Z.T * w @ X)
    if case.method in ("quantile", "robust"):
        b = ours
    else:
        b = (penalised if "alpha" in case.options else solved)(case, projected, y, w)
        yield "coefficients", ours, b[:k]
    mean = inverse_link(X @ b)
    if case.method == "quantile":
        q = case.options["q"]
        yield "check loss", w @ ((y - mean) * (q - (y < mean))), least_check_loss(X, y, w, q)
    yield "fitted", fit.fitted.to_numpy()[rows["row"]], mean
    yield "residuals", fit.residuals.to_numpy()[rows["row"]], y - mean
    yield "dropped rows", fit.fitted.count(), rows["row"].n_unique()
    held_out = fit.cross_validate("fold")
    if case.method in ("ols", *MEANS) and not case.effects and held_out.n == len(rows):
        yield "cross-validation", held_out.rmse, _held_out(case, rows, X, y, w)
    if "alpha" in case.options:
        return
    variance = VARIANCES.get(case.method, np.ones_like)(mean)
    V = None
    if case.method not in ("quantile", "robust"):
        weighted = projected * (w * variance)[:, None] ** 0.5
        V = covariance(case, rows, weighted, (y - mean) * (w / variance) ** 0.5)
    if V is not None:
        yield "errors", list(fit.se.values()), np.diag(V)[:k] ** 0.5
    yield from _questions(case, fit, rows, names, b, V)


def _held_out(case, rows, X, y, w):
    errors, folds = np.zeros(len(y)), rows["fold"].to_numpy()
    for own in folds == np.unique(folds)[:, None]:
        b = solved(case, X[~own], y[~own], w[~own])
        errors[own] = y[own] - MEANS.get(case.method, np.positive)(X[own] @ b)
    return np.average(errors**2, weights=w) ** 0.5


def _questions(case, fit, rows, names, b, V):
    """Averages of the prediction and of its derivative, with their gradients by complex steps."""
    shares = rows["w"].to_numpy() if case.options.get("weight_type") == "sampling" else None
    inverse_link = {"logistic": lambda t: 1 / (1 + np.exp(-t)), "poisson": np.exp}.get(
        case.method, np.positive
    )
    X, x = design(case, rows, names), rows["x"].to_numpy()
    tangent = design(case, rows, names, x=x + 1e-20j).imag / 1e-20
    at_b, at_three = design(case, rows, names, g="b"), design(case, rows, names, x=3.0)

    def slope(b):
        factor = VARIANCES.get(case.method, np.ones_like)(inverse_link(X @ b))
        return np.average(factor * (tangent @ b), weights=shares)

    def mean_at(X):
        return lambda b: np.average(inverse_link(X @ b), weights=shares)

    for name, found, average in [
        ("slope", fit.slopes("x"), slope),
        ("mean of a level", fit.means("g").filter(g="b"), mean_at(at_b)),
        ("mean at a number", fit.means(at={"x": [3.0]}), mean_at(at_three)),
    ]:
        yield name, found["estimate"], average(b)
        if V is not None and not case.effects:
            gradient = (
                np.array([average(b + step).imag for step in 1e-20j * np.eye(len(b))]) / 1e-20
            )
            yield f"error of {name}", found["std_error"], (gradient @ V @ gradient) ** 0.5


def against_every_subset(case):
    """The least BIC among the subsets that keep main effects under their interaction."""
    chosen = fl.select("y ~ " + " + ".join(case.terms), case.table, criterion="bic", **case.options)
    rows, names = prepared(case), list(case.fit(case.table).coef)
    y, w, n = rows["y"].to_numpy(), rows["w"].to_numpy(), len(rows)

    def term_of(name):
        return "z" if name == "missing(z)" else name.split("[")[0]

    def bic(terms):
        X = design(case, rows, [name for name in names if term_of(name) in ("Intercept", *terms)])
        return n * np.log(w @ (y - X @ solved(case, X, y, w)) ** 2) + X.shape[1] * np.log(n)

    least = min(
        bic(subset)
        for size in range(len(case.terms) + 1)
        for subset in combinations(case.terms, size)
        if "x:z" not in subset or {"x", "z"} <= {*subset}
    )
    yield "selection", bic([*map(term_of, chosen.coef)]), least


def answers(fit, data, has_rows=True):
    """Figures that no change of row order or of the units of `z` may move."""
    predicted = fit.predict(data).drop("note", strict=False)
    yield "predictions", predicted.to_numpy().astype(float)
    if isinstance(fit, fl.Fit):
        yield "tests", fit.table().select("t", "p").to_numpy()
        yield "nonlinear test", fit.test("exp(x) / 2 = 1").p
    if has_rows and isinstance(fit, fl.Fit):
        yield "slopes", fit.slopes(by="fold")["p"].to_numpy()
        yield "means", fit.means("g").drop("g", "note", strict=False).to_numpy()
    if has_rows:
        yield "held-out errors", fit.cross_validate("fold").mae


def against_another_run(case, fit, seed, folder):
    rng = np.random.default_rng([seed, 1])
    scaled = case.table.with_columns(pl.col("z") * 10.0 ** rng.integers(-30, 30))
    shuffled = scaled[rng.permutation(len(scaled))]
    for place, part in enumerate(shuffled.iter_slices(130)):
        part.write_parquet(folder / f"{place}.parquet")
    shuffled.write_csv(folder / "all.csv")
    sources = [shuffled, shuffled.to_pandas(), folder / "all.csv", str(folder / "*.parquet")]
    with patch.object(tuning, "SHORTEST_BLOCK", rng.choice([0, np.inf])):
        other = case.fit(sources[rng.integers(4)], block_rows=int(rng.integers(70, 300)))
        found = dict(answers(other, scaled))
    expected = dict(answers(fit, case.table))
    for name, figures in found.items():
        yield f"{name} of another run", figures, expected[name]
    fit.save(folder / "model.json")
    for name, figures in answers(fl.load(folder / "model.json"), case.table, has_rows=False):
        yield f"saved {name}", figures, expected[name]


def judge(seed):
    """Each comparison of this case, and whether it agreed."""
    tuning.load()
    case = draw(seed)
    with tempfile.TemporaryDirectory() as folder:
        with patch.object(tuning, "SHORTEST_BLOCK", 0 if seed % 2 else np.inf):
            fit = case.fit(case.table)
            compared = [*against_textbook(case, fit)]
            if case.method == "ols" and not case.effects:
                compared += against_every_subset(case)
        compared += against_another_run(case, fit, seed, Path(folder))
    return agreement(case, compared)


def agreement(case, compared):
    tolerance = 1e-9 if case.method in ("ols", "iv", "ridge") else 1e-6  # the others iterate
    return {
        name: np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
        for name, ours, theirs in compared
    }


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            verdicts = judge(seed)
        except fl.FitlineError as refusal:
            print(seed, "refused:", refusal)
            tally["refused"] += 1
            continue
        if wrong := [name for name, agreed in verdicts.items() if not agreed]:
            print(seed, "wrong:", wrong)
        tally.update(cases=1, comparisons=len(verdicts), wrong=len(wrong))
    print(dict(tally))
