"""Row order, block size, threads, units, source type and Dask never change an answer."""

import multiprocessing
import os
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import sample
from threadpoolctl import threadpool_info

import fitline as fl
from fitline.engine import on_progress
from fitline.numerics import tuning
from fitline.numerics.groups import look_up
from fitline.numerics.matrix import Indicators, Matrix

DATA = sample(400).with_columns(x=pl.when(pl.col("t") % 50 > 0).then("x"))
MODELS = [
    (fl.ols, "y ~ x * g + bs(z, df=4) + C(firm)", {"weights": "w"}),
    (fl.ols, "y ~ x + z", {"cluster": ["firm", "g"], "se": "CR1"}),
    (fl.ols, "y ~ poly(x, 2)", {"cluster": "firm"}),
    (fl.ols, "y ~ x + z", {"se": "HAC", "time": "t"}),
    (fl.ols, "y ~ z | firm + g | x ~ I(x + w)", {}),
    (fl.gls, "y ~ x + z", {"errors": "ar1", "time": "t"}),
    (fl.gls, "y ~ x + z", {"errors": "heteroscedastic"}),
    (fl.ols_by, "y ~ x + z", {"by": "g"}),
    (fl.lasso, "y ~ x + z + g", {"cluster": "firm"}),
    (fl.ols, "y ~ x | firm[t] + g | z ~ I(z + w)", {}),
]


def figures(fit):
    """Every statistic that does not depend on the order of the rows."""
    stats = [value for value in fit.stats.to_dict().values() if value is not None]
    return [
        fit.table().select(pl.selectors.float()).to_numpy(),
        np.array(stats),
        fit.predict(DATA).drop("note").to_numpy(),
    ]


def ordered_figures(fit):
    plain = (
        isinstance(fit, fl.Fit)
        and fit.request.method == "ols"
        and not fit.design.formula.instruments
    )
    frames = [fit.influence(), fit.diagnostics(), fit.vif(), fit.anova()] if plain else []
    return figures(fit) + [frame.select(pl.selectors.numeric()).to_numpy() for frame in frames]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-10, atol=1e-12)


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for position, part in enumerate(DATA.iter_slices(150)):
        part.write_parquet(folder / f"{position}.parquet")
        part.write_csv(folder / f"{position}.csv")
    return folder


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize(("function", "formula", "options"), MODELS)
def test_every_statistic_is_the_same_however_it_is_run(function, formula, options, folder, client):
    import dask.dataframe as dd

    reference = function(formula, DATA, **options)
    expected = ordered_figures(reference)
    for data, running in [
        (DATA, {"block_rows": 37, "threads": 1}),
        (DATA.to_pandas(), {"block_rows": 64, "threads": 3}),
        (DATA.to_arrow(), {}),
        (DATA.to_dict(as_series=False), {}),
        (DATA.lazy(), {}),
        (str(folder / "*.csv"), {"block_rows": 100}),
        (str(folder / "*.parquet"), {"client": client}),
        (dd.from_pandas(DATA.to_pandas(), npartitions=2), {"client": client}),
    ]:
        fit = function(formula, data, **options, **running)
        assert_same(ordered_figures(fit), expected)
        assert [f["kind"] for f in fit.to_dict().get("findings", [])] == [
            f["kind"] for f in reference.to_dict().get("findings", [])
        ]


@pytest.mark.xdist_group("dask")
def test_killing_a_worker_during_a_fit_changes_nothing(client, folder):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_once(done, total):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    token = on_progress.set(kill_once)
    try:
        fit = fl.ols("y ~ x + g", str(folder / "*.csv"), client=client)
    finally:
        on_progress.reset(token)
    assert not victims
    assert_same(figures(fit), figures(fl.ols("y ~ x + g", DATA)))


@given(st.sampled_from(MODELS), st.integers(0, 1000), st.integers(40, 400))
def test_row_order_and_block_size_change_nothing(model, seed, block_rows):
    function, formula, options = model
    shuffled = function(
        formula, DATA.sample(fraction=1, shuffle=True, seed=seed), block_rows=block_rows, **options
    )
    assert_same(figures(shuffled), figures(function(formula, DATA, **options)))


@given(
    st.integers(-150, 150),
    st.integers(-140, 140),
    st.sampled_from(["classical", "HC3", "CR3", "HAC"]),
)
def test_units_change_nothing(x_power, y_power, kind):
    scaled = DATA.with_columns(pl.col("x") * 10.0**x_power, pl.col("y") * 10.0**y_power)
    fit, plain = (
        fl.ols("y ~ x + z + I(2 * x)", data, se=kind, cluster="firm") for data in (scaled, DATA)
    )
    np.testing.assert_allclose(fit.table()["t"], plain.table()["t"], rtol=1e-10)
    assert fit.coef["x"] == pytest.approx(
        plain.coef["x"] * 10.0 ** (y_power - x_power), rel=1e-10, abs=0
    )
    assert (fit.stats.r2, fit.stats.robust_f) == pytest.approx(
        (plain.stats.r2, plain.stats.robust_f), rel=1e-10
    )
    np.testing.assert_allclose(
        fit.predict(scaled)["pi_low"] / 10.0**y_power, plain.predict(DATA)["pi_low"], rtol=1e-9
    )


@pytest.mark.parametrize("compiled", [False, True])
@given(
    st.integers(1, 70),
    st.sampled_from("CF"),
    st.sampled_from([float, np.float32, int]),
    st.booleans(),
)
def test_each_form_of_the_primitives_matches_plain_arithmetic(
    monkeypatch, compiled, width, order, dtype, sparse
):
    tuning.load()
    monkeypatch.setattr(tuning, "SHORTEST_BLOCK", 0 if compiled else np.inf)
    rng = np.random.default_rng(width)
    table, root, codes = (
        (9 * rng.normal(size=(1100, width))).astype(dtype, order)[::-1],
        rng.random(1100),
        rng.integers(6, size=1100),
    )
    sets = [Indicators(codes, 5, root), Indicators(codes // 2, 3)] if sparse else []
    whole = np.column_stack([table, *(s.expanded().T for s in sets)])
    shift, combinations = (
        rng.normal(size=whole.shape[1]) * (np.arange(whole.shape[1]) < width),
        np.tril(rng.normal(size=(5, whole.shape[1]))),
    )
    matrix, A = Matrix([*table.T, *sets]), (whole - shift) * root[:, None]
    np.testing.assert_allclose(matrix.stack(shift, root), A.T)
    assert look_up(np.array([7, 8, -1], np.int32), codes, 2).tolist() == [
        {2: 7, 3: 8}.get(code, -1) for code in codes
    ]
    squares = ((combinations @ A.T) ** 2).sum(axis=0)
    np.testing.assert_allclose(
        matrix.quadratic(combinations.T @ combinations, shift, root), squares, atol=1e-9
    )
    np.testing.assert_allclose(matrix.cross_products(shift, root), A.T @ A, atol=1e-9)
    np.testing.assert_allclose(
        matrix.combine(combinations, shift, root), combinations @ A.T, atol=1e-11
    )
    np.testing.assert_allclose(
        matrix.group_sums(codes, 6, shift, root), np.eye(6)[codes].T @ A, atol=1e-10
    )


def test_a_gap_late_in_the_rows_is_found():
    data = sample(5000).to_dict(as_series=False)
    data["x"][4000], data["g"][4000] = None, "only here"
    fit = fl.ols("y ~ x + g", data, block_rows=2000)
    assert (fit.stats.n_dropped, len(fit.coef)) == (1, 4)
    data["x"][4500] = np.inf
    with pytest.raises(fl.FitlineError, match="`x` is inf in row 4501"):
        fl.ols("y ~ x + g", data, block_rows=2000)


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    return rng.normal(size=(600_000, 4)), rng.normal(size=600_000)


def test_a_later_pass_refuses_rows_that_changed(arrays):
    X, y = arrays[0], arrays[1].copy()
    fit = fl.ols_arrays(X, y, se="classical")
    y[12_345] += 5
    with pytest.raises(fl.FitlineError, match="changed"):
        fit.with_se("HC3")


def test_no_whole_design_matrix_is_held(arrays):
    tuning.load()
    fl.ols("y ~ bs(z, 9)", DATA)  # so that importing Numba and SciPy is not counted
    tracemalloc.start()
    fl.ols(
        "y ~ (a + b + c + d)^3 + poly(a, 4):poly(b, 2):c:d + bs(a, 9):d:b",
        {"y": arrays[1], **dict(zip("abcd", arrays[0].T, strict=True))},
        threads=2,
        se="HC1",
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # the matrix would take 150 MB


def slope(X, y):
    return fl.ols_arrays(X, y).table()["std_error"][1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_fit_and_leave_data_and_settings_alone(arrays):
    tuning.load()
    copies, settings, expected = [a.copy() for a in arrays], threadpool_info(), slope(*arrays)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: slope(*arrays), range(4))) == [expected] * 4
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(slope, arrays).get(60) == expected
    assert threadpool_info() == settings
    assert all(np.array_equal(a, b) for a, b in zip(arrays, copies, strict=True))


def fit_or_refusal(data):
    try:
        return fl.ols("y ~ g", data).coef
    except fl.FitlineError as refusal:
        return str(refusal)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_after_polars_has_started_does_not_hang(tmp_path):
    data = {"y": np.arange(30_000.0), "g": ["a", "b", "c"] * 10_000}
    pl.DataFrame(data).write_csv(tmp_path / "data.csv")
    expected = fit_or_refusal(tmp_path / "data.csv")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        in_memory, on_disk = pool.map_async(fit_or_refusal, [data, tmp_path / "data.csv"]).get(60)
    assert in_memory == pytest.approx(expected)
    assert "spawn" in on_disk
