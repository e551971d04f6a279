"""Whole processes, cold calls, memory and growth. Name some sections to run only those.

The sections `huge` and `huge_estimators` each write about 12 GB of temporary files.
"""

import os
import pickle
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from cases import formula_of, labour_market, table
from timing import allocated, best_time, header, milliseconds, row, run_process

import fitline as fl
from fitline.numerics import tuning

FORMULA = formula_of(table(1, 10))
ENTRY_POINT = "import fitline_command; fitline_command.main()"  # what `fitline` runs
STATSMODELS = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit(cov_type="HC3").summary())"""
POLARS_DS = """
import sys, polars, polars_ds
data = polars.read_csv(sys.argv[1])
report = polars_ds.lin_reg_report(*data.columns[1:], target="y", add_bias=True, std_err="hc3")
print(data.select(report).to_series().struct.unnest())"""
FIRST_FITS = """
import time
import cases
data = cases.table(10**6, 10)
call, start = {call}, time.perf_counter()
for _ in range({count}):
    call()
print(time.perf_counter() - start)"""


def python(code, *arguments, repeats=3):
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n{code}"
    return run_process([sys.executable, "-c", code, *map(str, arguments)], repeats)


def command(*arguments, repeats=3):
    return run_process([sys.executable, "-c", ENTRY_POINT, *map(str, arguments)], repeats)


def cost(run):
    return f"{milliseconds(run[0])} ms, {run[1]:.0f} MB"


def processes(folder):
    table(500, 10).write_csv(small := folder / "small.csv")
    table(1_200_000, 10).write_csv(large := folder / "large.csv")
    ours, theirs = command("fit", small, FORMULA, repeats=7), python(STATSMODELS, small, FORMULA)
    row(
        "15. Small CSV to table and check-up",
        cost(ours),
        f"pandas + statsmodels {cost(theirs)}",
        f"{theirs[0] / ours[0]:.1f}×",
        "3×",
    )
    ours, theirs = (
        command("fit", large, FORMULA, "--no-check", repeats=5),
        python(POLARS_DS, large, repeats=5),
    )
    ratios = f"{theirs[0] / ours[0]:.2f}×, {ours[1] / theirs[1]:.0%} of the memory"
    row(
        f"16. {large.stat().st_size / 1e6:.0f} MB CSV to HC3 table",
        cost(ours),
        f"Polars + polars-ds {cost(theirs)}",
        ratios,
        "1.1×, 50%",
    )


def cold(folder):
    def first(count, call):
        code = FIRST_FITS.format(count=count, call=call)
        return min(float(python(code, repeats=1)[2]) for _ in range(3))

    printed = "lambda: str(cases.fl.ols(cases.formula_of(data), data))"
    for name, count, call, target in [
        ("18. The first five default fits of 1,000,000 × 10", 5, "cases.ours(data)", "2×"),
        ("The first printed fit of the same, against the table alone", 1, printed, ""),
    ]:
        ours, theirs = first(count, call), first(count, "cases.polars_ds(data, 'hc3')")
        peer = f"polars-ds {milliseconds(theirs)} ms"
        row(name, f"{milliseconds(ours)} ms", peer, f"{theirs / ours:.1f}×", target)
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "empty")
    seconds = python("import fitline.numerics.kernels", repeats=1)[0]
    del os.environ["NUMBA_CACHE_DIR"]
    row("Compiling the kernels, once per install", f"{seconds:.1f} s", "", "", "15 s")


def growth(folder):
    tuning.load()
    small, large = table(10**6, 10), table(10**7, 10)
    fit, ten_times = (
        best_time(lambda data=data: fl.ols(FORMULA, data).table())[0] for data in (small, large)
    )
    row(
        "Ten times the rows",
        f"{milliseconds(ten_times)} ms",
        "",
        f"{ten_times / fit:.1f} times the time",
        "12",
    )
    row(
        "Allocated by a fit and check-up of 10,000,000 × 10",
        f"{allocated(lambda: str(fl.ols(FORMULA, large))):.0f} MB",
        "",
        "",
        "100 MB",
    )


def relative(name, call, unit, unit_call, target):
    seconds, base = (best_time(each, fewest=1)[0] for each in (call, unit_call))
    row(name, f"{milliseconds(seconds)} ms", "", f"{seconds / base:.1f} {unit}", target)


def relative_costs(folder):
    """What the extras cost beside the plainer fit."""
    tuning.load()
    data = table(10**6, 10).with_columns(g=np.random.default_rng(1).integers(5000, size=10**6))
    curved = FORMULA + " + I(x1**2) + x2:x3"
    for name, formula in [("1,000,000 × 10", FORMULA), ("with a square and a product", curved)]:
        fit = partial(fl.ols, formula, data)
        relative(f"Average slopes, {name}", fit().slopes, "default fits", fit, "4")
    workers = labour_market(local_moves=False)
    for label, fit in [
        (7, partial(fl.ols, FORMULA, data, cluster="g")),
        (10, partial(fl.ols, formula_of(workers, " | worker + firm"), workers, cluster="worker")),
    ]:
        relative(f"Default errors on row {label}", fit, "times CR1", partial(fit, se="CR1"), "1.5")
    wide = table(20_000, 2000)
    fit = partial(fl.ols, formula_of(wide), wide)
    classical = partial(fit, se="classical")
    relative(
        "A printed fit of 20,000 × 2,000", lambda: str(fit()), "classical fits", classical, "4"
    )


def text_ids(folder):
    """CPU time at ten times the rows, when nearly every row has an id of its own."""

    def rows(n):
        ids = np.arange(n) // 2
        return table(n, 1).with_columns(g=ids // 50, id=np.char.add("id", ids.astype(str)))

    def files(n):
        (place := folder / str(n)).mkdir()
        for number, part in enumerate(rows(n).iter_slices(100)):
            part.write_csv(place / f"{number}.csv")
        return place

    def absorbed(data):
        return fl.ols(f"{line} | id", data, cluster="id").predict(data)

    line = formula_of(table(1, 1))
    cases = {
        "by group": (rows, lambda data: fl.ols_by(line, data, by="g", cluster="id")),
        "clustered": (rows, lambda data: fl.ols(line, data, cluster="id").table()),
        "absorbed and predicted": (rows, absorbed),
        "absorbed, in files of 100 rows": (files, absorbed),
    }
    tuning.load()
    for name, (make, work) in cases.items():
        seconds = []
        for data in (make(20_000), make(200_000)):
            start = time.process_time()
            work(data)
            seconds.append(time.process_time() - start)
        times = " and ".join(map(milliseconds, seconds))
        ratio = f"{seconds[1] / seconds[0]:.1f} times the time"
        row(f"Text ids in 20,000 and 200,000 rows, {name}", f"{times} ms", "", ratio, "15")


def huge(folder):
    block = table(10**6, 10)
    for millions in (10, 100):
        path = folder / "rows.parquet"
        pl.concat([block.lazy()] * millions).sink_parquet(path, compression="lz4")
        row(
            f"{millions} million × 10 Parquet, HC3 and check-up",
            cost(command("fit", path, FORMULA, repeats=1)),
            "",
            "",
            "700 MB",
        )
        path.unlink()
    pl.concat([block.lazy()] * 14).sink_csv(path := folder / "rows.csv")
    row(
        f"{path.stat().st_size / 1e9:.1f} GB CSV, HC3 and check-up",
        cost(command("fit", path, FORMULA, repeats=1)),
        "",
        "",
        "700 MB",
    )
    path.unlink()
    wide = table(200_000, 50)
    pl.concat([wide.lazy()] * 25).sink_parquet(path := folder / "wide.parquet", compression="lz4")
    row(
        "5 million × 50 Parquet, HC3 and check-up",
        cost(command("fit", path, formula_of(wide), repeats=1)),
        "",
        "",
        "700 MB",
    )


def huge_estimators(folder, millions=100):
    """One file serves all four: its response is 0 or 1 in `event`, and a count in `count`."""
    block, rng = table(10**6, 10), np.random.default_rng(1)
    eta = block["x1"].to_numpy() / 2
    block = block.with_columns(
        event=(rng.logistic(size=len(eta)) < eta).astype(np.int8), count=rng.poisson(np.exp(eta))
    )
    path = folder / "rows.parquet"
    pl.concat([block.lazy()] * millions).sink_parquet(path, compression="lz4")
    responses = {"logistic": "event", "poisson": "count", "robust": "y", "quantile": "y"}
    for method, response in responses.items():
        formula = FORMULA.replace("y", response, 1)
        run = command("fit", path, formula, "--method", method, repeats=1)
        row(f"{millions} million × 10 Parquet, {method} and check-up", cost(run), "", "", "700 MB")


def sparse_ridge(folder):
    from scipy import sparse
    from sklearn.linear_model import Ridge

    from fitline import sklearn

    rng, n, k = np.random.default_rng(0), 10**6, 10**5
    X = sparse.csr_array(
        (
            rng.normal(size=20 * n),
            rng.integers(k, size=20 * n, dtype=np.int32),
            np.arange(0, 20 * n + 1, 20, dtype=np.int32),
        ),
        (n, k),
    )
    y = X @ rng.normal(size=k) + rng.normal(size=n)
    ours, fitted = best_time(lambda: sklearn.Ridge().fit(X, y), fewest=1)
    theirs, peer = best_time(lambda: Ridge(tol=1e-10).fit(X, y), fewest=1)
    np.testing.assert_allclose(fitted.coef_, peer.coef_, atol=1e-7)
    memory = allocated(lambda: sklearn.Ridge().fit(X, y)) + 12 * X.nnz / 1e6
    row(
        "Sparse ridge, 1,000,000 × 100,000",
        f"{milliseconds(ours)} ms, {memory:.0f} MB with X",
        f"scikit-learn {milliseconds(theirs)} ms",
        f"{theirs / ours:.1f}×",
        "1×, 2 GB",
    )


def simulations(folder):
    from fitline import simulate

    for name in ("gauss_markov", "coverage", "collinearity", "noise_columns"):
        seconds = best_time(lambda name=name: getattr(simulate, name)(reps=10_000), fewest=1)[0]
        row(f"simulate.{name}, 10,000 replications", f"{milliseconds(seconds)} ms", "", "", "2 s")


def states(folder):
    """What one task sends back, which on a cluster is all that travels."""
    from fitline.engine import executors

    sizes, fold = [], executors._fold_part
    table(10**6, 10).write_parquet(path := folder / "part.parquet")
    executors._fold_part = lambda *task: (
        sizes.append(len(pickle.dumps(state := fold(*task)))) or state
    )
    fl.ols(FORMULA, path)
    executors._fold_part = fold
    row("Largest state of a default fit with 10 predictors", f"{max(sizes):,} bytes", "", "", "")


SECTIONS = {
    section.__name__: section
    for section in (
        processes,
        cold,
        growth,
        relative_costs,
        text_ids,
        sparse_ridge,
        simulations,
        states,
        huge,
        huge_estimators,
    )
}

if __name__ == "__main__":
    header("Work", "fitline", "Peer", "Result", "Target")
    for name in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder))
