"""Writes a saved model of every kind, and all that it answers, in the importable release's format.

    python tests/saved/freeze.py

Run it once for each new format version. It never replaces a file. The data is synthetic.
"""

import json
import sys
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import fitline as fl

FOLDER = Path(__file__).parent
sys.path.append(str(FOLDER.parent))
from tables import DATA  # noqa: E402

WIDE = 5_100  # too many columns to factor
KNOWN = 0.5 ** np.abs(np.subtract.outer(np.arange(len(DATA)), np.arange(len(DATA)))) * 3
# Firm 0 lacks the baseline level of g.
UNBALANCED = DATA.filter((pl.col("firm") != 0) | (pl.col("g") != "a"))


def sparse_rows(rows):
    positions = np.arange(rows)
    X = sparse.csr_array((1.0 + positions % 3, (positions, positions % 7)), shape=(rows, WIDE))
    return X, np.sin(positions) + positions % 7 + 2


MODELS = {
    "least_squares": lambda: fl.ols(
        "y ~ poly(x, 2) * g + ns(z, 3) + I(2 * x)", DATA, weights="w", cluster="firm"
    ),
    "default": lambda: fl.ols("y ~ x + z", DATA),
    "logged": lambda: fl.ols("log(w) ~ x + scale(z)", DATA, se="classical"),
    "absorbed": lambda: fl.ols("y ~ x | firm + g", DATA),
    "instruments": lambda: fl.ols("y ~ g | x ~ I(x + z) + w", DATA),
    "gls": lambda: fl.gls("y ~ x", DATA, errors="ar1", time="t"),
    "gls_given_rho": lambda: fl.gls("y ~ x", DATA, errors="ar1", time="t", rho=0.4),
    "gls_two_step": lambda: fl.gls("y ~ x", DATA, errors="ar1", time="t", iterate=False),
    "gls_heteroscedastic": lambda: fl.gls("y ~ x", DATA, errors="heteroscedastic"),
    "gls_matrix": lambda: fl.gls("y ~ x", DATA, errors=KNOWN),
    "newey_west": lambda: fl.ols("y ~ x", DATA, se="HAC", time="t"),
    "two_way": lambda: fl.ols("y ~ x + z", DATA, cluster=["firm", "w"]),
    "grouped": lambda: fl.ols_by("y ~ x", DATA, by="g"),
    "grouped_unbalanced": lambda: fl.ols_by("y ~ x + g", UNBALANCED, by="firm"),
    "one_group": lambda: fl.ols_by("y ~ x + g", UNBALANCED, by="firm")[0],
    "lasso": lambda: fl.lasso("y ~ x + z + g", DATA),
    "ridge": lambda: fl.ridge("y ~ 0 + x", DATA, alpha=2),
    "sparse": lambda: fl.ols_arrays(*sparse_rows(40), alpha=1.0),
}
GAPS = DATA.with_columns(pl.when(pl.int_range(pl.len()) % 9 > 0).then("z").alias("z"))
SINCE_FORMAT_2 = {
    "robust": lambda: fl.robust("y ~ x + g", DATA),
    "quantile": lambda: fl.quantile("y ~ x", DATA, q=0.25),
    "logistic": lambda: fl.logistic("I(y > z) ~ x", DATA),
    "poisson": lambda: fl.poisson("w ~ x | firm", DATA),
    "robust_by_group": lambda: fl.robust("y ~ x", DATA, by="g"),
    "slopes": lambda: fl.ols("y ~ x | firm[z]", DATA),
    "trend": lambda: fl.ols("y ~ trend() + season(4)", DATA, time="t"),
    "prepared": lambda: fl.ols("y ~ z + C(firm)", GAPS, impute=True, min_level=len(DATA) // 12),
    "selected": lambda: fl.select("y ~ x * z + g", DATA),
    "skewed": lambda: fl.ols("log(w) ~ x + I(x^2)", DATA),
    "logged_ridge": lambda: fl.ridge("log(w) ~ x + z", DATA),
    "repaired": lambda: fl.ols("I(y + 5 * x^2) ~ x", DATA).repair(),
}


def answers(model):
    """Everything that a saved model can be asked. What it refuses or lacks is left out."""
    is_sparse = len(model.coef) > WIDE
    new = sparse_rows(9) if is_sparse else (UNBALANCED[:9],)
    last = f"`{list(model.coef)[-1]}` = 0"
    questions = {
        "to_dict": model.to_dict,
        "table": model.table,
        "predict": lambda: model.predict(new[0]),
        "score": lambda: model.score(*new),
        "predict_80": lambda: model.predict(new[0], 0.8, weights=2),
        "original_units": lambda: model.predict(new[0], original_units=True),
        "forecast": lambda: model.forecast(3),
        "vcov": lambda: model.vcov,
        "test": lambda: model.test(last),
        "classical": lambda: model.with_se("classical").se,
    }
    if not isinstance(model, fl.Fit):
        del questions["vcov"], questions["test"], questions["classical"]
    if is_sparse:
        del questions["predict_80"], questions["original_units"]
    for name in (
        *("anova", "standardized", "loo_rmse", "effects", "instrument_tests", "interpret"),
        *("vif", "condition_number", "group_table", "path", "validation", "subsets"),
    ):
        questions[name] = getattr(model, name, None)
    found = {}
    for name, ask in questions.items():
        with suppress(fl.FitlineError):
            found |= {name: _plain(ask())} if ask else {}
    return found


def _plain(value):
    """JSON's types. Of a long list or dict only the first entries are kept."""
    if isinstance(value, pl.DataFrame):
        return _plain(value.to_dict(as_series=False))
    if is_dataclass(value):
        return _plain(asdict(value))
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in list(value)[:30]}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value[:15]]
    return value.item() if isinstance(value, np.generic) else value


if __name__ == "__main__":
    for name, make in (MODELS | SINCE_FORMAT_2).items():
        draft = FOLDER / "draft.json"
        make().save(draft)
        path = FOLDER / f"format-{json.loads(draft.read_text())['version']}-{name}.json"
        draft.unlink() if path.exists() else draft.rename(path)
        if not (recorded := FOLDER / "answers" / path.name).exists():
            recorded.write_text(json.dumps(answers(fl.load(path)), separators=(",", ":")) + "\n")
