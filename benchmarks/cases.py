"""The work that is timed: each case makes its data, and gives our call and the peers'.

Every call returns the last slope and its standard error, so that the answers can be compared.
"""

import functools
import importlib.util
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

import fitline as fl


@dataclass
class Case:
    name: str
    target: float  # the fastest peer's time over ours
    ours: Callable
    peers: dict = field(default_factory=dict)
    data: pl.DataFrame | None = None
    agreement: float = 1e-7
    compared: int = 2  # 1 leaves out the standard error, where the peer's is of another kind


@dataclass
class InR:
    """A peer that R times itself. `call` must give a fitted model."""

    call: str
    data: pl.DataFrame
    term: str
    package: str = "fixest"
    table: str = "coeftable(fit)"

    def measure(self, repeats):
        if not shutil.which("Rscript"):
            return None
        with tempfile.TemporaryDirectory() as folder:
            self.data.write_csv(path := Path(folder, "data.csv"))
            script = f"""
                library({self.package}); library(fixest)
                setFixest_nthreads(parallel::detectCores()); setFixest_notes(FALSE)
                d <- data.table::fread("{path.as_posix()}", stringsAsFactors = TRUE)
                times <- numeric({repeats})
                for (i in 1:{repeats}) times[i] <- system.time({{
                    fit <- {self.call}; table <- {self.table} }})[["elapsed"]]
                cat(format(c(min(times), table["{self.term}", 1:2]), digits = 15))"""
            done = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True)
        if done.returncode:
            return None
        seconds, *answer = map(float, done.stdout.split()[-3:])
        return seconds, tuple(answer)


def table(n, k, correlation=0.0, offset=0.0, seed=0):
    """Synthetic rows: k normal predictors and a response with unit noise."""
    rng = np.random.default_rng(seed)
    common = correlation**0.5 * rng.normal(size=n)
    columns = {
        f"x{j + 1}": common + (1 - correlation) ** 0.5 * rng.normal(size=n) + offset
        for j in range(k)
    }
    y = sum(column * rng.normal() for column in columns.values()) + rng.normal(size=n)
    return pl.DataFrame({"y": y, **columns})


def predictors(data):
    return [name for name in data.columns if name.startswith("x")]


def formula_of(data, extra=""):
    return f"y ~ {' + '.join(predictors(data))}{extra}"


def answer(fit, term):
    row = fit.table().filter(term=term).row(0)
    return row[1], row[2]


def ours(data, extra="", term=None, **options):
    formula, position = (
        formula_of(data, extra),
        len(predictors(data)) - ("|" in extra and "~" not in extra),
    )

    def call():
        row = fl.ols(formula, data, **options).table().row(-1 if term else position)
        return row[1], row[2]

    return call


def polars_ds(data, kind="se"):
    import polars_ds as pds

    def call():
        report = pds.lin_reg_report(*predictors(data), target="y", add_bias=True, std_err=kind)
        row = data.select(report).to_series().struct.unnest().row(-2)
        return row[1], row[2]

    return call


def intelex(X, y):
    """Coefficients only, from arrays. None, like any peer, if it is not installed."""
    if not importlib.util.find_spec("sklearnex"):
        return None
    from sklearnex.linear_model import LinearRegression

    return lambda: (LinearRegression().fit(X, y).coef_.flat[-1],)


def statsmodels(data, extra="", weights=None, **fit_options):
    import statsmodels.formula.api as smf

    frame, term = functools.cache(data.to_pandas), predictors(data)[-1]

    def call():
        formula = formula_of(data, extra)
        model = (
            smf.wls(formula, frame(), weights=frame()[weights])
            if weights
            else smf.ols(formula, frame())
        )
        fit = model.fit(**fit_options)
        return fit.params[term], fit.bse[term], fit.pvalues, fit.conf_int()

    return call


def pyfixest(data, extra, vcov, term=None):
    import pyfixest as pf

    frame = functools.cache(data.to_pandas)

    def call():
        tidy = pf.feols(formula_of(data, extra), frame(), vcov=vcov).tidy()
        return tuple(tidy.loc[term or predictors(data)[-1]].iloc[:2])

    return call


def fixest(data, extra="", vcov='"iid"', term=None):
    return InR(
        f"feols({formula_of(data, extra)}, d, vcov = {vcov})", data, term or predictors(data)[-1]
    )


def labour_market(local_moves, n=1_000_000, workers=100_000, firms=5_000):
    rng = np.random.default_rng(1)
    worker, firm = rng.integers(workers, size=n), rng.integers(firms, size=n)
    if local_moves:
        moves = rng.integers(-3, 4, n) * (rng.random(workers) < 0.1)[worker]
        firm = (rng.integers(firms, size=workers)[worker] + moves).clip(0, firms - 1)
    effects = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm]
    return table(n, 3).with_columns(
        pl.col("y") + effects, pl.col("x1") + effects / 2, worker=worker, firm=firm
    )


def plain(n, k, target, kind="classical", **shape):
    data = table(n, k, **shape)
    peers = {"polars-ds": polars_ds(data, "se" if kind == "classical" else "hc3")}
    if kind == "classical":
        peers["scikit-learn-intelex"] = intelex(*arrays(data))
    about = ", correlated with offsets" if shape else ""
    agreement = 1e-3 if shape else 1e-7  # polars-ds does not shift, and keeps few digits there
    return Case(f"{n:,} × {k}, {kind}{about}", target, ours(data, se=kind), peers, data, agreement)


def printed(**shape):
    """The whole printed fit, check-up included, against the peer's table alone."""
    case = plain(10**6, 10, 2, "HC3", **shape)

    def call():
        fit = fl.ols(formula_of(case.data), case.data)
        str(fit)
        return answer(fit, "x10")

    return replace(case, name=case.name.replace("HC3", "printed with its check-up"), ours=call)


def tiny(**shape):
    data = table(100, 3, **shape)
    peers = {"statsmodels": statsmodels(data)}
    return Case(
        f"100 × 3 with a formula{', correlated with offsets' * bool(shape)}",
        20,
        ours(data, se="classical"),
        peers,
    )


def with_factor(kind="classical"):
    labels = pl.Series([f"level {j}" for j in range(50)]).gather(
        np.random.default_rng(1).integers(50, size=10**6)
    )
    data = table(10**6, 10).with_columns(g=labels)
    peers = {"fixest": fixest(data, " + g"), "pyfixest": pyfixest(data, " + g", "iid")}
    return Case(
        "1,000,000 × 10 and a factor of 50 levels", 30, ours(data, " + g", se=kind), peers, data
    )


def clustered():
    data = table(10**6, 10).with_columns(g=np.random.default_rng(1).integers(5000, size=10**6))
    groups = {"groups": data["g"].to_numpy()}
    peers = {
        "fixest": fixest(data, vcov="~g"),
        "statsmodels": statsmodels(data, cov_type="cluster", cov_kwds=groups),
    }
    return Case(
        "1,000,000 × 10, 5,000 clusters, CR1", 15, ours(data, cluster="g", se="CR1"), peers, data
    )


def newey_west():
    data = table(10**6, 10)
    peers = {"statsmodels": statsmodels(data, cov_type="HAC", cov_kwds={"maxlags": 30})}
    return Case(
        "1,000,000 × 10, Newey-West, 30 lags", 30, ours(data, se="HAC", lags=30), peers, data
    )


def influence():
    data = table(10**6, 10)

    def call():
        fit = fl.ols(formula_of(data), data, se="classical")
        return *answer(fit, "x10"), fit.influence()

    peer = InR(f"{{m <- lm({formula_of(data)}, d); influence.measures(m); m}}", data, "x10")
    return Case(
        "1,000,000 × 10, fit and influence table", 50, call, {"R influence.measures": peer}, data
    )


def absorbed(local_moves):
    data, extra = labour_market(local_moves), " | worker + firm"
    about = "weakly linked" if local_moves else "matched at random"
    name = f"1,000,000 × 3, 100,000 workers and 5,000 firms {about}, clustered"
    # fixest stops iterating at a tolerance of 1e-6.
    return Case(
        name,
        70 if local_moves else 3,
        ours(data, extra, cluster="worker"),
        {"fixest": fixest(data, extra, "~worker")},
        data,
        1e-4,
    )


def instrumented():
    noise = np.random.default_rng(1).normal(size=(2, 10**6))
    data, extra = (
        table(10**6, 4).with_columns(z=noise[0], price=pl.col("y") / 4 + noise.sum(axis=0)),
        " | price ~ z",
    )
    peers = {
        "pyfixest": pyfixest(data, extra, "HC1", "price"),
        "fixest": fixest(data, extra, '"HC1"', "fit_price"),
    }
    return Case(
        "1,000,000 rows, 4 controls, 1 instrument, HC1",
        50,
        ours(data, extra, "price", se="HC1"),
        peers,
        data,
    )


def by_group():
    import polars_ds as pds

    data = table(10**6, 3).with_columns(g=np.random.default_rng(1).integers(10_000, size=10**6))

    def call():
        return fl.ols_by(formula_of(data), data, by="g", se="classical").table().row(3)[2:4]

    def peer():
        report = pds.lin_reg_report(*predictors(data), target="y", add_bias=True).alias("report")
        return data.group_by("g").agg(report).filter(g=0)["report"][0].struct.unnest().row(-2)[1:3]

    return Case("1,000,000 × 3 in 10,000 groups", 12, call, {"polars-ds": peer}, data)


def rolling():
    import polars_ds as pds

    data = table(10**6, 4)

    def call():
        return fl.rolling(formula_of(data), data, window=250)["x4", "classical_se_x4"].row(-1)

    def peer():
        fits = pds.rolling_lin_reg(*predictors(data), target="y", window_size=250, add_bias=True)
        return (data.select(fits).item(-1, 0)["coeffs"][3],)

    name = "1,000,000 × 4 rolling, window 250, with errors"
    return Case(name, 6, call, {"polars-ds": peer}, data, 1e-5, compared=1)


def lasso_path():
    from sklearn.linear_model import LassoCV

    data = table(200_000, 100)
    X, y = data.drop("y").to_numpy(), data["y"].to_numpy()

    def call():
        return (fl.lasso(formula_of(data), data, standardize=False).coef["x100"],)

    # The folds differ, so the two choose slightly different penalties.
    peers = {"scikit-learn": lambda: (LassoCV(cv=10).fit(X, y).coef_[-1],)}
    return Case("200,000 × 100, lasso path, 10-fold cross-validation", 20, call, peers, data, 0.02)


def many_targets():
    from fitline.sklearn import LinearRegression

    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 20))
    y = X @ rng.normal(size=(20, 200)) + rng.normal(size=(200_000, 200))

    def call():
        return (LinearRegression().fit(X, y).coef_[-1, -1],)

    name = "200,000 × 20, 200 targets, `fitline.sklearn`"
    return Case(name, 2, call, {"scikit-learn-intelex": intelex(X, y)})


def cross_validated():
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import cross_val_predict

    data = table(10**6, 10)
    (X, y), fit = arrays(data), fl.ols(formula_of(data), data)

    def peer():
        return (np.std(y - cross_val_predict(LinearRegression(), X, y, cv=10)),)

    # The folds differ, so the two errors differ slightly.
    name, peers = "1,000,000 × 10, 10-fold cross-validation", {"scikit-learn": peer}
    return Case(name, 30, lambda: (fit.cross_validate().rmse,), peers, data, 1e-4)


def by_method(method, data, extra="", **options):
    formula, term = formula_of(data, extra), predictors(data)[-1]
    return lambda: answer(fl.fit(formula, data, method=method, **options), term)


def drawn(data, draw):
    """With a response drawn from a linear predictor of modest size."""
    eta = data.select(predictors(data)).to_numpy() @ np.linspace(-0.2, 0.3, len(predictors(data)))
    return data.with_columns(y=1.0 * draw(np.random.default_rng(1), eta))


def arrays(data):
    return data.select(predictors(data)).to_numpy(), data["y"].to_numpy()


def glum(data, family):
    if not importlib.util.find_spec("glum"):
        return None
    from glum import GeneralizedLinearRegressor

    X, y = arrays(data)

    def call():
        model = GeneralizedLinearRegressor(family=family, alpha=0, robust=True)
        model.fit(X, y, store_covariance_matrix=True)
        return model.coef_[-1], model.covariance_matrix_[-1, -1] ** 0.5

    return call


def intelex_logistic(data):
    if not importlib.util.find_spec("sklearnex"):
        return None
    from sklearnex.linear_model import LogisticRegression

    X, y = arrays(data)
    return lambda: (LogisticRegression(C=1e12).fit(X, y).coef_[0, -1],)


def statsmodels_glm(data, family):
    import statsmodels.api as sm

    X, y = arrays(data)

    def call():
        fit = getattr(sm, family)(y, sm.add_constant(X)).fit(cov_type="HC0", disp=False)
        return fit.params[-1], fit.bse[-1]

    return call


def logistic():
    data = drawn(table(10**6, 10), lambda rng, eta: rng.logistic(size=len(eta)) < eta)
    peers = {
        "scikit-learn-intelex": intelex_logistic(data),
        "glum": glum(data, "binomial"),
        "statsmodels": statsmodels_glm(data, "Logit"),
    }
    name = "1,000,000 × 10 logistic, robust errors"
    return Case(name, 2, by_method("logistic", data), peers, data, 5e-3)


def poisson():
    data = drawn(table(10**6, 10), lambda rng, eta: rng.poisson(np.exp(eta)))
    peers = {"glum": glum(data, "poisson"), "statsmodels": statsmodels_glm(data, "Poisson")}
    name = "1,000,000 × 10 Poisson, robust errors"
    return Case(name, 6, by_method("poisson", data), peers, data, 1e-3)


def poisson_absorbed():
    random, extra = np.random.default_rng(2), " | firm + year"
    firm, year = random.integers(50_000, size=10**6), random.integers(100, size=10**6)
    effects = (random.normal(size=50_000)[firm] + random.normal(size=100)[year]) / 2
    data = drawn(table(10**6, 3), lambda rng, eta: rng.poisson(np.exp(eta + effects)))
    data = data.with_columns(firm=firm, year=year)
    peer = InR(f"fepois({formula_of(data, extra)}, d, vcov = ~firm)", data, "x3")
    name = "1,000,000 × 3 Poisson, effects of 50,000 and 100 levels, clustered"
    call = by_method("poisson", data, extra, cluster="firm")
    return Case(name, 2, call, {"fixest": peer}, data, 1e-3)


def absorbed_slopes():
    random, extra = np.random.default_rng(2), " | firm[year] + year"
    firm, year = random.integers(50_000, size=10**6), random.integers(2000, 2020, size=10**6)
    trends = random.normal(size=50_000)[firm] * (year - 2010) / 10
    data = table(10**6, 3).with_columns(
        pl.col("y") + trends, pl.col("x1") + trends / 2, firm=firm, year=year
    )
    name = "1,000,000 × 3, a slope for each of 50,000 firms, and years, clustered"
    peers = {"fixest": fixest(data, extra, "~firm")}
    return Case(name, 2, ours(data, extra, cluster="firm"), peers, data, 1e-4)


def median():
    data = table(10**6, 10)
    call = f'rq({formula_of(data)}, data = d, method = "pfn")'
    peer = InR(call, data, "x10", "quantreg", 'coef(summary(fit, se = "ker"))')
    name = "1,000,000 × 10 median regression, with errors"
    return Case(name, 5, by_method("quantile", data), {"quantreg": peer}, data, 1e-5, compared=1)


def robust(loss, name, target, package, function):
    data = table(10**6, 10)
    peer = InR(f"{function}({formula_of(data)}, d)", data, "x10", package, "coef(summary(fit))")
    call = by_method("robust", data, loss=loss)
    return Case(f"1,000,000 × 10 {name}", target, call, {package: peer}, data, 1e-3, compared=1)


HARD = {"correlation": 0.9, "offset": 1000.0}
CASES = {
    "1": lambda: plain(10**6, 10, 3),
    "1b": lambda: plain(10**6, 10, 3, **HARD),
    "2": lambda: plain(5 * 10**6, 20, 3),
    "2b": lambda: plain(3 * 10**6, 15, 3, **HARD),
    "3": lambda: plain(10**6, 10, 8, "HC3"),
    "3b": lambda: plain(10**6, 10, 8, "HC3", **HARD),
    "4": lambda: plain(10**5, 500, 1.25),
    "4b": lambda: plain(10**5, 300, 1.25, **HARD),
    "5": tiny,
    "5b": lambda: tiny(**HARD),
    "6": with_factor,
    "7": clustered,
    "8": newey_west,
    "9": influence,
    "10": lambda: absorbed(local_moves=False),
    "11": lambda: absorbed(local_moves=True),
    "12": instrumented,
    "13": by_group,
    "14": lasso_path,
    "17": printed,
    "17b": lambda: printed(**HARD),
    "19": many_targets,
    "20": logistic,
    "21": poisson,
    "22": poisson_absorbed,
    "23": median,
    "24": lambda: robust("mm", "MM", 30, "robustbase", "lmrob"),
    "24b": lambda: robust("huber", "Huber", 10, "MASS", "rlm"),
    "25": rolling,
    "26": absorbed_slopes,
    "27": cross_validated,
}
