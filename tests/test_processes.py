"""fitline as a guest in a process: forks, threads, the collector, Numba and standard output."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fitline as fl
from fitline import cli
from fitline.engine.threads import single_blas

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(n):
    y, x, z = np.random.default_rng(0).normal(size=(3, n))
    groups = ["abc"[row % 3] for row in range(n)]
    return pl.DataFrame({"y": y, "x": x + z, "z": z, "g": groups})


def python(*words, env=(), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    env = os.environ | dict(env)
    return subprocess.run([sys.executable, *words], env=env, text=True, timeout=120, **options)


def in_a_fork(work):
    """The result of `work`, or its refusal, in a child forked after Polars has started."""
    pl.scan_csv(b"a\n1\n").collect()
    context = multiprocessing.get_context("fork")
    here, there = context.Pipe()

    def child():
        try:
            there.send(work())
        except Exception as problem:
            there.send(problem)

    process = context.Process(target=child)
    process.start()
    try:
        assert here.poll(30), "the child hangs"
        return here.recv()
    finally:
        process.kill()


@pytest.mark.parametrize("rows", [30, 30_000])
@pytest.mark.parametrize("form", ["polars", "chunked", "pandas", "arrow", "lists"])
def test_frames_fit_alike_in_a_fork(form, rows):
    cycle = [None, *(row % 4 for row in range(1, rows))]
    days = [date(2020, 1, 1) + timedelta(row % 7) for row in range(rows)]
    data = table(rows).with_columns(
        whole=pl.Series(cycle),
        flag=pl.Series(cycle) > 1,
        day=pl.Series(days),
        span=pl.Series(days).shift(1) - date(2020, 1, 1),
        money=pl.Series([Decimal(row % 11) / 4 for row in range(rows)]),
        kind=pl.Series([str(row % 5) for row in range(rows)], dtype=pl.Categorical),
        rank=pl.Series(["lo", "hi", None, *["lo"] * (rows - 3)]).cast(pl.Enum(["lo", "hi"])),
    )
    halves = pl.concat([data[:9], data[9:]], rechunk=False)
    data = {
        "polars": lambda: data,
        "chunked": lambda: halves,
        "pandas": data.to_pandas,
        "arrow": halves.to_arrow,
        "lists": lambda: data.to_dict(as_series=False),
    }[form]()

    def fit():
        return dict(fl.ols("y ~ .", data, se="classical").coef)

    assert in_a_fork(fit) == pytest.approx(fit())


def plain(data, **options):
    return fl.ols("y ~ x + g", data, block_rows=16, **options)


WORK = {
    "summary": lambda data: str(plain(data)),
    "predict": lambda data: plain(data).predict(data).rows(),
    "influence": lambda data: plain(data).influence().rows(),
    "anova": lambda data: plain(data).anova().rows(),
    "diagnostics": lambda data: plain(data).diagnostics().rows(),
    "vif": lambda data: plain(data).vif().rows(),
    "explain": lambda data: str(plain(data).explain()),
    "report": lambda data: bool(plain(data).report("report.html")),
    "save": lambda data: (plain(data).save("m.json"), fl.load("m.json").table().rows())[1],
    "compare": lambda data: fl.compare(plain(data), plain(data)).to_csv(),
    "effects": lambda data: fl.ols("y ~ x | g", data).effects().rows(),
    "instruments": lambda data: str(fl.ols("y ~ 1 | x ~ z", data)),
    "instrument tests": lambda data: fl.ols("y ~ 1 | x ~ z", data).instrument_tests().rows(),
    "first stages": lambda data: fl.ols("y ~ 1 | x ~ z", data).first_stages().rows(),
    "classical anova": lambda data: plain(data, se="classical").anova().rows(),
    "omitted variable": lambda data: str(fl.simulate.omitted_variable(reps=100)),
    "collinearity": lambda data: str(fl.simulate.collinearity(reps=100)),
    "bootstrap": lambda data: fl.ols("y ~ x", data, cluster="g").bootstrap().rows(),
    "line": lambda data: len(fl.ols("y ~ x", data).plot().axes),
    "penalty's report": lambda data: bool(fl.lasso("y ~ x + z", data).report("report.html")),
    "one group": lambda data: fl.ols_by("y ~ x", data, by="g")["a"].table().rows(),
    "scikit-learn": lambda data: str(
        fl.sklearn.LinearRegression().fit(pl.DataFrame([data["x"]]), data["y"]).coef_
    ),
    "groups": lambda data: fl.ols_by("y ~ x", data, by="g").table().rows(),
    "penalised": lambda data: fl.lasso("y ~ x + z", data).table().rows(),
    "simulation": lambda data: str(fl.simulate.coverage(reps=100)),
    "estimators": lambda data: str(fl.simulate.gauss_markov(reps=100)),
    "noise": lambda data: str(fl.simulate.noise_columns(reps=100)),
    "query": lambda data: plain(data.lazy()).table().rows(),
}


@pytest.mark.parametrize("name", WORK)
def test_a_fork_answers_or_names_spawn(name):
    data = table(60)
    found = in_a_fork(lambda: WORK[name](data))
    if isinstance(found, fl.FitlineError):
        assert "spawn" in str(found)
    else:
        assert found == WORK[name](data)


FORKS = """
import multiprocessing, polars as pl
def slope():
    import fitline as fl
    try:
        return fl.ols("y ~ x", "d.csv").coef["x"]
    except fl.FitlineError as refusal:
        return str(refusal)
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(slope).get(60))
    pl.scan_csv("d.csv").collect()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
@pytest.mark.parametrize("start", ["", "import fitline"])
def test_a_fork_reads_files_unless_polars_had_started(start):
    Path("d.csv").write_text("y,x\n0,0\n1,1\n5,2\n")
    before, after = python("-c", start + FORKS).stdout.splitlines()
    assert float(before) == pytest.approx(2.5)
    assert "spawn" in after


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_is_restored_and_free_when_passes_overlap_on_two_threads():
    def limited():
        with threadpool_limits(1, "blas"):
            return blas_threads()

    before, first, second = blas_threads(), single_blas.held(), single_blas.held()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before
        assert limited() == other.submit(limited).result() == {1}


def test_importing_leaves_the_collector_alone():
    code = "import gc, numpy, scipy.linalg, polars; del gc.disable, gc.enable, gc.freeze"
    assert python("-c", f"{code}; import fitline").stderr == ""


NUMBA_FIT = """
import numpy as np, fitline as fl
from fitline.numerics import tuning
tuning.load()
x = np.arange(5000.0)
print(fl.ols("y ~ x", {"x": x, "y": 3 * x + np.tile([1, -1, -1, 1], 1250)}).coef["x"])
"""


@pytest.mark.parametrize(
    ("start", "env"),
    [
        ("", {"NUMBA_DISABLE_JIT": "1"}),
        ("import sys; sys.modules['numba'] = None", {}),
        ("import numba; numba.njit = lambda *_, **__: 1 / 0", {}),
        ("import numba.core.caching as c; c.Cache.load_overload = lambda *_: [][0]", {}),
    ],
    ids=["disabled", "missing", "compiler fails", "damaged cache"],
)
def test_fits_go_on_where_numba_cannot(start, env):
    done = python("-c", start + NUMBA_FIT, env=env)
    assert (done.stderr, float(done.stdout)) == ("", pytest.approx(3))


def with_little_room(*words, **options):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))

    env = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return python("-m", "fitline", *words, env=env, preexec_fn=limit, **options)


@pytest.fixture
def files():
    table(500).write_csv("d.csv")
    fl.ols("y ~ x", "d.csv").save("m.json")


@pytest.mark.parametrize("words", ["--help", "fit d.csv y~x", "predict m.json d.csv", "example"])
def test_a_short_write_to_standard_output_is_refused_and_taken_back(files, words):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        done = with_little_room(*words.split(), stdout=log)
    assert (done.returncode, Path("log").read_text()) == (2, "earlier\n")
    assert done.stderr.startswith("Error: Cannot write to standard output")


@pytest.mark.parametrize(
    "words",
    [
        "fit d.csv y~x --save new.json",
        "predict m.json d.csv -o new.csv",
        "predict m.json d.csv -o new.parquet",
        "example wages",
    ],
)
def test_a_short_write_to_a_file_leaves_none(files, words):
    done = with_little_room(*words.split())
    assert (done.returncode, sorted(os.listdir())) == (2, ["d.csv", "m.json"]), done.stderr


def test_click_is_told_not_to_expand_globs(monkeypatch):
    given = {}
    monkeypatch.setattr(cli, "commands", lambda **options: given.update(options))
    for name in ("gc.freeze", "signal.signal", "guard_stdout"):
        monkeypatch.setattr(f"fitline.cli.{name}", lambda *_: None)
    cli.main()
    assert given["windows_expand_args"] is False
