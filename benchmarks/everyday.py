"""More rows for untuned.py: the other estimators, and what users do with a fit.

Each case makes its data, and gives our call and the peers'. All data is synthetic.
"""

import base64
import io
import pickle
import subprocess
import sys
import tempfile
from itertools import combinations
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from sklearn import compose, feature_selection, impute, linear_model, model_selection, pipeline
from sklearn.preprocessing import OneHotEncoder
from statsmodels.iolib.summary2 import summary_col
from statsmodels.regression.rolling import RollingOLS
from statsmodels.stats import diagnostic, outliers_influence
from statsmodels.tsa.ar_model import AutoReg

import fitline as fl

SCRATCH = tempfile.TemporaryDirectory()
TERMS = "area + age + rooms + district + heating"
PRICE = f"price ~ {TERMS}"
NUMBERS, LABELS = ["area", "age", "rooms"], ["district", "heating"]
SMALL, LARGE = 300, 200_000


def houses(n, gaps=0.0):
    """A skewed price that grows by percentages, so that the check-up has faults to find."""
    rng = np.random.default_rng(0)
    area, age = rng.lognormal(4.6, 0.4, n).round(), rng.integers(90, size=n)
    district, rooms = rng.integers(8, size=n), 1 + rng.poisson(area / 40)
    value = 0.012 * np.minimum(area, 250) - 0.006 * age + 0.05 * district - 1
    return pd.DataFrame(
        {
            "price": np.round(2e5 * np.exp(value + rng.normal(0, 0.2, n)), -2),
            "sold": (rng.logistic(size=n) < value).astype(int),
            "visits": rng.poisson(np.exp(value)),
            "area": np.where(rng.random(n) < gaps, np.nan, area),
            "age": age,
            "rooms": rooms,
            "district": [f"district {j}" for j in district],
            "heating": rng.choice(["gas", "oil", "electric"], n),
            "agent": rng.integers(max(n // 20, 2), size=n),
        }
    )


def sales(n):
    rng = np.random.default_rng(0)
    advertising, noise = rng.normal(size=(2, n))
    level = np.convolve(advertising + noise, 0.6 ** np.arange(30))[:n]
    return pd.DataFrame({"t": np.arange(n), "sales": level, "advertising": advertising})


def table_of(fit):
    return fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()


def coded(model, *steps):
    """scikit-learn's way from a table with text to a fit."""
    labels = OneHotEncoder(drop="first", sparse_output=False)
    columns = compose.make_column_transformer((labels, LABELS), ("passthrough", NUMBERS))
    return pipeline.make_pipeline(columns, *steps, model)


def other_method(method, n):
    data = houses(n)
    response, peer = {
        "logistic": ("sold", lambda f: smf.logit(f, data).fit(disp=0, cov_type="HC0")),
        "poisson": ("visits", lambda f: smf.poisson(f, data).fit(disp=0, cov_type="HC0")),
        "quantile": ("price", lambda f: smf.quantreg(f, data).fit()),
        "robust": ("price", lambda f: smf.rlm(f, data).fit()),
    }[method]
    formula = f"{response} ~ {TERMS}"
    options = {"loss": "huber"} if method == "robust" else {}
    return lambda: fl.fit(formula, data, method=method, **options).table(), {
        "statsmodels": lambda: table_of(peer(formula))
    }


def resistant(n):
    from statsmodels.robust.resistant_linear_model import RLMDetSMM

    data = houses(n)
    y, X = data["price"].to_numpy(), sm.add_constant(data[["area", "age"]].to_numpy())
    return lambda: fl.robust("price ~ area + age", data).table(), {
        "statsmodels": lambda: RLMDetSMM(y, X).fit().bse
    }


def absorbed(n):
    import pyfixest

    data, formula = houses(n), "price ~ area + age | agent + district"
    return lambda: fl.ols(formula, data, cluster="agent").table(), {
        "pyfixest": lambda: pyfixest.feols(formula, data, vcov={"CRV1": "agent"}).tidy()
    }


def tuned_lasso(n):
    data, peer = houses(n), coded(linear_model.LassoCV(cv=10))
    return lambda: fl.lasso(PRICE, data).table(), {
        "scikit-learn": lambda: peer.fit(data, data["price"])
    }


def imputed(n):
    data = houses(n, gaps=0.1)
    filled = impute.SimpleImputer(strategy="median", add_indicator=True)
    peer = coded(linear_model.LinearRegression(), filled)
    return lambda: fl.ols(PRICE, data, impute=True).table(), {
        "scikit-learn": lambda: peer.fit(data, data["price"])
    }


def textbook_checks(data):
    """The summary, and the tests that a careful user of statsmodels would add."""
    fit = smf.ols(PRICE, data).fit(cov_type="HC3")
    X = fit.model.exog
    return (
        str(fit.summary()),
        diagnostic.het_breuschpagan(fit.resid, X),
        diagnostic.linear_reset(fit, use_f=True),
        fit.get_influence().cooks_distance,
        [outliers_influence.variance_inflation_factor(X, j) for j in range(1, X.shape[1])],
    )


def printed(n):
    data = houses(n)
    return lambda: str(fl.ols(PRICE, data)), {"statsmodels": lambda: textbook_checks(data)}


def reported(n):
    data, page = houses(n), Path(SCRATCH.name, "report.html")

    def peer():
        fit, figure, picture = smf.ols(PRICE, data).fit(), Figure((10, 8)), io.BytesIO()
        influence, e = fit.get_influence(), fit.resid_pearson
        first, second, third, fourth = figure.subplots(2, 2).flat
        first.plot(fit.fittedvalues, e, ".")
        second.plot(fit.fittedvalues, np.abs(e) ** 0.5, ".")
        third.plot(influence.hat_matrix_diag, e, ".")
        sm.qqplot(e, ax=fourth)
        figure.savefig(picture)
        page.write_text(f"{textbook_checks(data)}{base64.b64encode(picture.getvalue())}")

    return lambda: fl.ols(PRICE, data).report(page), {"statsmodels": peer}


def written(n, suffix):
    path, data = Path(SCRATCH.name, f"houses{n}{suffix}"), pl.from_pandas(houses(n))
    {".csv": data.write_csv, ".parquet": data.write_parquet}[suffix](path)
    return path


def from_file(n, suffix):
    path, read = written(n, suffix), {".csv": pd.read_csv, ".parquet": pd.read_parquet}[suffix]
    model = coded(linear_model.LinearRegression())
    return lambda: fl.ols(PRICE, path).table(), {
        "statsmodels": lambda: table_of(smf.ols(PRICE, read(path)).fit()),
        "scikit-learn": lambda: model.fit(data := read(path), data["price"]),
    }


def saved():
    data, path = houses(SMALL), Path(SCRATCH.name, "model")
    return lambda: fl.ols(PRICE, data).save(path), {
        "statsmodels": lambda: smf.ols(PRICE, data).fit().save(path)
    }


def saved_models():
    data, ours, theirs = houses(SMALL), Path(SCRATCH.name, "ours"), Path(SCRATCH.name, "theirs")
    fl.ols(PRICE, data).save(ours)
    theirs.write_bytes(pickle.dumps(smf.ols(PRICE, data).fit()))
    return ours, theirs


def loaded():
    (ours, theirs), new = saved_models(), houses(SMALL)[:5]
    return lambda: fl.load(ours).predict(new), {
        "statsmodels": lambda: sm.load(theirs).get_prediction(new).summary_frame()
    }


def predicted(n):
    data, new = houses(5000), houses(n)
    ours, theirs = fl.ols(PRICE, data), smf.ols(PRICE, data).fit()
    return lambda: ours.predict(new), {
        "statsmodels": lambda: theirs.get_prediction(new).summary_frame()
    }


def forecast(n):
    data = sales(n)
    formula = "sales ~ lag(sales, [1, 2, 12]) + trend()"
    return lambda: fl.ols(formula, data, time="t").forecast(24), {
        "statsmodels": lambda: (
            AutoReg(data["sales"], [1, 2, 12], "ct").fit().get_prediction(n, n + 23).summary_frame()
        )
    }


def panel_lags(n):
    data = sales(n).assign(shop=lambda rows: rows["t"] // 20, t=lambda rows: rows["t"] % 20)

    def peer():
        rows = data.assign(before=data.groupby("shop")["advertising"].shift()).dropna()
        model = smf.ols("sales ~ advertising + before", rows)
        return table_of(model.fit(cov_type="cluster", cov_kwds={"groups": rows["shop"]}))

    formula = "sales ~ advertising + lag(advertising)"
    return lambda: fl.ols(formula, data, time="t", unit="shop", cluster="shop").table(), {
        "statsmodels": peer
    }


def rolling(n):
    data, formula = sales(n), "sales ~ advertising"
    return lambda: fl.rolling(formula, data, window=60), {
        "statsmodels": lambda: RollingOLS.from_formula(formula, data, 60).fit().bse
    }


def slopes(n):
    data, formula = houses(n), f"sold ~ {TERMS}"
    return lambda: fl.logistic(formula, data).slopes(), {
        "statsmodels": lambda: smf.logit(formula, data).fit(disp=0).get_margeff(dummy=True)
    }


def pairs(n):
    data = houses(n)
    return lambda: fl.ols(PRICE, data).pairs("district"), {
        "statsmodels": lambda: smf.ols(PRICE, data).fit().t_test_pairwise("district")
    }


def importance(n):
    data, names = houses(n), [*NUMBERS, *LABELS]

    def peer():
        """Shapley's sum, from the covariance matrix of the coded columns."""
        table = pd.get_dummies(data[[*names, "price"]], drop_first=True, dtype=float)
        S, y = np.corrcoef(table.to_numpy().T), table.columns.get_loc("price")
        r2, k = {(): 0.0}, len(names)
        for subset in (s for size in range(1, k + 1) for s in combinations(names, size)):
            j = np.flatnonzero(table.columns.str.startswith(subset))
            r2[subset] = S[y, j] @ np.linalg.solve(S[np.ix_(j, j)], S[y, j])
        return [
            sum(
                (r2[s] - r2[tuple(v for v in s if v != name)]) / k / comb(k - 1, len(s) - 1)
                for s in r2
                if name in s
            )
            for name in names
        ]

    return lambda: fl.ols(PRICE, data).importance(), {"pandas and NumPy": peer}


def cross_validated(n, method="ols"):
    data = houses(n)
    response, model = {
        "ols": ("price", linear_model.LinearRegression()),
        "poisson": ("visits", linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky")),
    }[method]
    return lambda: fl.fit(f"{response} ~ {TERMS}", data, method=method).cross_validate(), {
        "scikit-learn": lambda: model_selection.cross_val_predict(
            coded(model), data, data[response], cv=10
        )
    }


def selected(n):
    data, model = houses(n), linear_model.LinearRegression()
    forward = feature_selection.SequentialFeatureSelector(model, tol=1e-3, cv=10)
    return lambda: fl.select("price ~ area + age + rooms + sold + visits", data).table(), {
        "scikit-learn": lambda: forward.fit(data[[*NUMBERS, "sold", "visits"]], data["price"])
    }


def compared(n):
    data, formulas = houses(n), ["price ~ area", "price ~ area + age", PRICE]
    return lambda: str(fl.compare(*(fl.ols(formula, data) for formula in formulas))), {
        "statsmodels": lambda: str(summary_col([smf.ols(f, data).fit() for f in formulas]))
    }


def process(arguments, script, *paths):
    """A whole process of ours, and one of pandas and statsmodels."""

    def run(code, *rest):
        return lambda: subprocess.check_output([sys.executable, "-c", code, *rest])

    imports = "import sys, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf"
    return run("import fitline_command; fitline_command.main()", *arguments), {
        "statsmodels": run(f"{imports}; {script}", *paths)
    }


def fit_command(n, method, formula):
    path, theirs = written(n, ".csv"), {"ols": "ols", "logistic": "logit"}[method]
    script = f"print(smf.{theirs}({formula!r}, pd.read_csv(sys.argv[1])).fit().summary())"
    return process(["fit", path, formula, "--method", method], script, path)


def predict_command(n):
    (ours, theirs), path = saved_models(), written(n, ".csv")
    script = (
        "fit = sm.load(sys.argv[1]); "
        "fit.get_prediction(pd.read_csv(sys.argv[2])).summary_frame().to_csv(sys.stdout)"
    )
    return process(["predict", ours, path], script, theirs, path)


def at_both_sizes(name, case, large=LARGE):
    return {f"{name}, {n:,} rows": lambda n=n: case(n) for n in (SMALL, large)}


CASES = {
    **at_both_sizes("logistic", lambda n: other_method("logistic", n)),
    **at_both_sizes("Poisson", lambda n: other_method("poisson", n)),
    **at_both_sizes("median", lambda n: other_method("quantile", n), 20_000),
    **at_both_sizes("Huber", lambda n: other_method("robust", n), 50_000),
    **at_both_sizes("MM", resistant, 5000),
    **at_both_sizes("two absorbed effects", absorbed),
    **at_both_sizes("cross-validated lasso", tuned_lasso),
    **at_both_sizes("impute", imputed),
    **at_both_sizes("printed, with faults", printed, 20_000),
    **at_both_sizes("report", reported, 20_000),
    **at_both_sizes("CSV", lambda n: from_file(n, ".csv")),
    **at_both_sizes("Parquet", lambda n: from_file(n, ".parquet")),
    **at_both_sizes("predict with text factors", predicted),
    **at_both_sizes("lags and a forecast", forecast),
    **at_both_sizes("lags in a panel", panel_lags),
    **at_both_sizes("rolling", rolling, 20_000),
    **at_both_sizes("logistic slopes", slopes, 50_000),
    **at_both_sizes("pairs", pairs, 50_000),
    **at_both_sizes("importance", importance),
    **at_both_sizes("cross-validation", cross_validated, 50_000),
    **at_both_sizes("Poisson cross-validation", lambda n: cross_validated(n, "poisson"), 50_000),
    **at_both_sizes("select", selected, 50_000),
    **at_both_sizes("compare", compared, 50_000),
    "fit and save, with the check-up, 300 rows": saved,
    "load and predict 5 rows": loaded,
    "command: fit with faults, 300 rows": lambda: fit_command(SMALL, "ols", PRICE),
    "command: logistic, 200,000 rows": lambda: fit_command(LARGE, "logistic", f"sold ~ {TERMS}"),
    "command: predict, 300 rows": lambda: predict_command(SMALL),
}
