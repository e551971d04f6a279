"""Each feature and interface on inputs that no target names, beside its fastest peer.

Rows come out worst first. Give words to run only the rows whose names hold one of them.
"""

import sys
import warnings

import everyday
import numpy as np
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import formula_of, table
from everyday import table_of
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder
from timing import best_time, header, milliseconds, row

import fitline as fl
from fitline import sklearn as estimators
from fitline.numerics import tuning

N = 400_000


def by_formula(data, formula=None, theirs=None, source=None, weights=None, **robust):
    """Our default errors against statsmodels' classical ones, unless `robust` gives both."""
    frame, formula = data.to_pandas(), formula or formula_of(data)
    source = frame if source is None else source

    def peer():
        text = theirs or formula
        model = smf.wls(text, frame, weights=frame[weights]) if weights else smf.ols(text, frame)
        return table_of(model.fit(**robust.get("theirs_options", {})))

    options = robust.get("options", {})
    return lambda: fl.ols(formula, source, weights=weights, **options).table(), {
        "statsmodels": peer
    }


def arrays_of(n, k, order="C", dtype=float, **shape):
    data = table(n, k, **shape)
    X = data.drop("y").to_numpy(order="c") * (100 if dtype is int else 1)
    return X.astype(dtype, order), data["y"].to_numpy()


def one_hot(n, levels):
    rng = np.random.default_rng(0)
    X = OneHotEncoder(drop="first").fit_transform(rng.integers(levels + 1, size=(n, 3)))
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=n)


def by_arrays(X, y):
    peers = {
        "statsmodels": lambda: table_of(sm.OLS(y, sm.add_constant(X)).fit()),
        "scikit-learn": lambda: linear_model.LinearRegression().fit(X, y),
    }
    return lambda: fl.ols_arrays(X, y, se="classical").table(), peers


def by_estimator(name, X, y, **parameters):
    ours, theirs = (getattr(module, name)(**parameters) for module in (estimators, linear_model))
    return lambda: ours.fit(X, y), {"scikit-learn": lambda: theirs.fit(X, y)}


def by_family(name, X, y, **parameters):
    """An estimator beside each of scikit-learn's solvers that may be the fastest."""
    rng, eta = np.random.default_rng(1), (y - y.mean()) / y.std()
    y, solvers = {
        "LogisticRegression": (eta > rng.logistic(size=len(y)), ["lbfgs", "newton-cholesky"]),
        "PoissonRegressor": (rng.poisson(np.exp(eta / 2)), ["lbfgs", "newton-cholesky"]),
        "QuantileRegressor": (y, ["highs"]),
    }[name]
    ours = getattr(estimators, name)(**parameters)
    theirs = [getattr(linear_model, name)(solver=solver, **parameters) for solver in solvers]
    return lambda: ours.fit(X, y), {
        f"scikit-learn ({peer.solver})": lambda peer=peer: peer.fit(X, y) for peer in theirs
    }


def powers(n, degree):
    x = np.random.default_rng(0).uniform(3, 9, n)
    return np.vander(x, degree + 1, increasing=True)[:, 1:], np.sin(x) + table(n, 1)["y"].to_numpy()


def with_gaps(data):
    rng = np.random.default_rng(0)
    return data.with_columns(
        pl.when(pl.Series(rng.random(len(data)) > 0.05)).then(name) for name in ("x1", "x2", "y")
    )


def with_factors(n):
    rng = np.random.default_rng(0)
    factors = {
        name: rng.choice([f"{name}{j}" for j in range(count)], n)
        for name, count in [("g", 4), ("h", 12)]
    }
    return table(n, 4).with_columns(
        **factors, w=rng.uniform(1, 3, n), firm=rng.integers(200, size=n)
    )


def prediction(rows):
    data, new = table(10_000, 5), table(rows, 5, seed=1).to_pandas()
    ours, theirs = fl.ols(formula_of(data), data), smf.ols(formula_of(data), data.to_pandas()).fit()
    return lambda: ours.predict(new), {
        "statsmodels": lambda: theirs.get_prediction(new).summary_frame()
    }


def estimator_prediction(rows):
    ours, theirs = (
        module.LinearRegression().fit(*arrays_of(1000, 5)) for module in (estimators, linear_model)
    )
    new = arrays_of(rows, 5)[0]
    return lambda: ours.predict(new), {"scikit-learn": lambda: theirs.predict(new)}


def anova():
    data, formula = with_factors(N), "y ~ x1 * g + x2 + h"
    frame = data.to_pandas()
    return lambda: fl.ols(formula, frame).anova(), {
        "statsmodels": lambda: sm.stats.anova_lm(smf.ols(formula, frame).fit(), typ=2)
    }


def autoregressive():
    X, y = arrays_of(N, 5)
    data = table(N, 5)
    return lambda: fl.gls(formula_of(data), data, errors="ar1").table(), {
        "statsmodels": lambda: sm.GLSAR(y, sm.add_constant(X), 1).iterative_fit().bse
    }


def few_clusters():
    data = with_factors(N)
    theirs = {"cov_type": "cluster", "cov_kwds": {"groups": data["firm"].to_numpy()}}
    return by_formula(data, options={"cluster": "firm"}, theirs_options=theirs)


CASES = {
    "formula, pandas": lambda: by_formula(table(N, 7)),
    "formula, Polars": lambda: by_formula(data := table(N, 7), source=data),
    "formula, 5,000 rows": lambda: by_formula(table(5000, 7)),
    "formula, 5% missing": lambda: by_formula(with_gaps(table(N, 7))),
    "formula, weights": lambda: by_formula(with_factors(N), weights="w"),
    "formula, text factors": lambda: by_formula(with_factors(N), "y ~ x1 + x2 + g + h"),
    "formula, text factors, 200 rows": lambda: by_formula(with_factors(200), "y ~ x1 + x2 + g + h"),
    "formula, interactions, 100,000 rows": lambda: by_formula(
        with_factors(100_000), "y ~ (x1 + x2 + g + h)**2"
    ),
    "formula, logs and powers": lambda: by_formula(
        with_factors(N), "y ~ np.log(w) + x1 + I(x1**2) + I(x1**3)"
    ),
    "formula, splines": lambda: by_formula(with_factors(N), "y ~ bs(x1, df=6) + x2"),
    "formula, splines, 200 rows": lambda: by_formula(with_factors(200), "y ~ bs(x1, df=6) + x2"),
    "formula, a repeated column": lambda: by_formula(
        with_factors(N), "y ~ x1 + x2 + I(x1 + x2) + x3"
    ),
    "formula, 200 clusters (CR3 against CR1)": few_clusters,
    "formula, type 2 ANOVA": anova,
    "formula, AR(1) errors": autoregressive,
    "arrays, row-major": lambda: by_arrays(*arrays_of(N, 12)),
    "arrays, column-major": lambda: by_arrays(*arrays_of(N, 12, "F")),
    "arrays, float32": lambda: by_arrays(*arrays_of(N, 12, dtype=np.float32)),
    "arrays, integers": lambda: by_arrays(*arrays_of(N, 12, dtype=int)),
    "arrays, 50 × 2": lambda: by_arrays(*arrays_of(50, 2)),
    "arrays, 2,000 × 30": lambda: by_arrays(*arrays_of(2000, 30)),
    "arrays, 200,000 × 30": lambda: by_arrays(*arrays_of(200_000, 30)),
    "arrays, 1,000 × 200": lambda: by_arrays(*arrays_of(1000, 200)),
    "arrays, 50,000 × 200": lambda: by_arrays(*arrays_of(50_000, 200)),
    "arrays, correlation 0.999999": lambda: by_arrays(*arrays_of(N, 12, correlation=0.999999)),
    "arrays, raw powers to 10 (extended precision)": lambda: by_arrays(*powers(N, 10)),
    "arrays, raw powers to 10, 100 rows": lambda: by_arrays(*powers(100, 10)),
    "LinearRegression": lambda: by_estimator("LinearRegression", *arrays_of(N, 12)),
    "LinearRegression, 100 × 3": lambda: by_estimator("LinearRegression", *arrays_of(100, 3)),
    "Ridge": lambda: by_estimator("Ridge", *arrays_of(N, 12)),
    "Ridge, 100 × 3": lambda: by_estimator("Ridge", *arrays_of(100, 3)),
    "Ridge, 100 × 20,000": lambda: by_estimator("Ridge", *arrays_of(100, 20_000)),
    "Ridge, 500 × 2,000": lambda: by_estimator("Ridge", *arrays_of(500, 2000)),
    "LinearRegression, sparse one-hot, 200,000 × 600": lambda: by_estimator(
        "LinearRegression", *one_hot(200_000, 200)
    ),
    "Lasso": lambda: by_estimator("Lasso", *arrays_of(N, 30), alpha=0.05),
    "Lasso, 500 × 10": lambda: by_estimator("Lasso", *arrays_of(500, 10), alpha=0.05),
    "LogisticRegression": lambda: by_family("LogisticRegression", *arrays_of(N, 12)),
    "LogisticRegression, 300 × 5": lambda: by_family("LogisticRegression", *arrays_of(300, 5)),
    "LogisticRegression, 5,000 × 200": lambda: by_family(
        "LogisticRegression", *arrays_of(5000, 200)
    ),
    "LogisticRegression, 5,000 × 200, correlated with offsets": lambda: by_family(
        "LogisticRegression", *arrays_of(5000, 200, correlation=0.5, offset=3.0)
    ),
    "LogisticRegression, sparse one-hot, 50,000 × 600": lambda: by_family(
        "LogisticRegression", *one_hot(50_000, 200)
    ),
    "PoissonRegressor": lambda: by_family("PoissonRegressor", *arrays_of(N, 12)),
    "PoissonRegressor, 300 × 5": lambda: by_family("PoissonRegressor", *arrays_of(300, 5)),
    "QuantileRegressor, 300 × 5": lambda: by_family(
        "QuantileRegressor", *arrays_of(300, 5), alpha=0.01
    ),
    "QuantileRegressor, 3,000 × 12": lambda: by_family(
        "QuantileRegressor", *arrays_of(3000, 12), alpha=0
    ),
    "predict one row, with intervals": lambda: prediction(1),
    "predict 2 million rows, with intervals": lambda: prediction(2 * 10**6),
    "LinearRegression.predict, one row": lambda: estimator_prediction(1),
    "LinearRegression.predict, 10 million rows": lambda: estimator_prediction(10**7),
    **everyday.CASES,
}


def measure(name):
    ours, peers = CASES[name]()
    seconds = best_time(ours, budget=0.25)[0]
    theirs, peer = min(
        (best_time(call, budget=0.15, fewest=1)[0], peer) for peer, call in peers.items()
    )
    return theirs / seconds, name, milliseconds(seconds), f"{peer} {milliseconds(theirs)}"


if __name__ == "__main__":
    tuning.load()
    warnings.showwarning = lambda *_: None  # statsmodels overrides any filter
    chosen = [name for name in CASES if any(word in name for word in sys.argv[1:] or [""])]
    results = sorted(map(measure, chosen))
    header("Work", "fitline, ms", "Fastest peer, ms", "Ratio")
    for ratio, *cells in results:
        row(*cells, f"{ratio:.1f}×")
