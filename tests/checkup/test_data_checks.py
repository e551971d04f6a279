"""The checks of the data themselves. All the data are synthetic."""

import io
import shlex

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from matplotlib.figure import Figure

import fitline as fl
from fitline.cli import commands

N = 300


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


def only(fit, kind):
    assert kinds(fit) == [kind]
    return fit.check().findings[0]


def remedied(fit):
    return eval(fit.check().findings[0].remedy, {"fit": fit})


def line(rng, n=N):
    x, w, noise = rng.normal(size=(3, n))
    return {"x": x, "w": w, "y": 1 + x + w + noise}


def simpson(rng, n=N):
    group, (x, noise) = rng.integers(3, size=n), rng.normal(size=(2, n))
    kind = np.array(["a", "b", "c"])[group]
    return pl.DataFrame({"x": x + 2 * group, "y": 6 * group - x + noise, "kind": kind})


def panel(rng):
    firm, year = np.divmod(rng.permutation(N), 10)
    data = line(rng)
    return data | {"firm": firm, "year": year, "y": data["y"] + 1.5 * rng.normal(size=30)[firm]}


@pytest.mark.parametrize("method", ["ols", "robust", "quantile"])
@pytest.mark.parametrize(("column", "code"), [("x", -999), ("y", 9999), ("x", -99.9)])
def test_a_missing_code_explains_its_outliers(rng, method, column, code):
    data = line(rng)
    data[column][:6] = code
    fit = fl.fit("y ~ x + w", data, method=method)
    assert only(fit, "missing_code").terms == [column]
    assert remedied(fit).stats.n == N - 6


def test_a_code_that_is_real_in_another_column_is_filtered_instead(rng):
    data = line(rng) | {"w": np.arange(N)}
    data["x"][:6] = 99
    assert remedied(fl.ols("y ~ x + w", data)).stats.n == N - 6


@pytest.mark.parametrize(
    "values", [[0, 1, 10, 100], [-1, 0, 1], [199, 299, 399, 999], range(100), range(-9, 30)]
)
def test_ordinary_values_are_no_codes(rng, values):
    assert "missing_code" not in kinds(fl.ols("y ~ w", line(rng) | {"w": np.resize(values, N)}))


def test_lost_rows_name_their_column(rng):
    data = line(rng)
    data["y"] -= data["w"]
    data["w"][:90] = np.nan
    fit = fl.ols("y ~ x + w", data)
    finding = only(fit, "dropped_rows")
    assert (finding.terms, finding.size) == (["w"], 0.3)
    assert remedied(fit).stats.n == N
    assert finding.remedy.options == {"impute": True}
    assert fit.repair().repair_log.steps == ()
    assert only(fl.ols("w ~ y", data), "dropped_rows").remedy is None
    assert not kinds(fl.ols("y ~ x + w", data, where="row() > 80"))


def test_ids_as_a_factor_overfit_and_matched_pairs_do_not(rng):
    data = line(rng) | {"id": rng.integers(2 * N, size=N), "pair": np.arange(N) // 2}
    fit = fl.ols("y ~ x + w + C(id)", data)
    only(fit, "overfitting")
    assert remedied(fit).formula == "y ~ x + w"
    data["y"] += 2 * rng.normal(size=N)[data["pair"]]
    assert "overfitting" not in kinds(fl.ols("y ~ x + w + C(pair)", data))


def test_many_idle_predictors_overfit_by_the_leave_one_out_error(rng):
    x = rng.normal(size=(80, 40))
    y = x[:, 0] + rng.normal(size=80)
    fit = fl.ols("y ~ .", {"y": y} | {f"x{j}": x[:, j] for j in range(40)})
    a = np.column_stack([np.ones(80), x])
    held_out = [
        y[i] - a[i] @ np.linalg.lstsq(np.delete(a, i, 0), np.delete(y, i))[0] for i in range(80)
    ]
    ratio = np.linalg.norm(held_out) / np.linalg.lstsq(a, y)[1][0] ** 0.5
    assert only(fit, "overfitting").size == pytest.approx(ratio)


RESPONSES = {
    "logistic": lambda rng, d: d["y"] > 4,
    "poisson": lambda rng, d: rng.poisson(np.exp(0.7 * d["x"])),
    "quantile": lambda rng, d: np.maximum(d["y"], 0),
}


@pytest.mark.parametrize("method", RESPONSES)
def test_the_type_of_response_is_the_only_finding(rng, method):
    data = line(rng)
    fit = fl.ols("y ~ x + w", data | {"y": RESPONSES[method](rng, data)})
    assert "remain usable" in only(fit, "response_type").message
    assert remedied(fit).request.method == method
    assert "response_type" not in kinds(remedied(fit))


def test_logged_and_rounded_responses_are_measurements(rng):
    data = line(rng)
    data |= {"count": RESPONSES["poisson"](rng, data), "rounded": np.rint(data["y"] + 5).clip(0)}
    for formula in ("log1p(count) ~ x", "rounded ~ x + w"):
        assert "response_type" not in kinds(fl.ols(formula, data))


def test_a_reversed_slope_is_that_of_the_fit_with_the_column(rng):
    data = simpson(rng)
    fit = fl.ols("y ~ x", data)
    finding = only(fit, "omitted_variable")
    expected = smf.ols("y ~ x + kind", data.to_pandas()).fit().params["x"]
    assert finding.shifts[0].without_rows == pytest.approx(expected)
    assert "Only you know" in finding.advice
    assert remedied(fit).formula == "y ~ x + kind"
    assert fit.repair().formula == "y ~ x"


def test_ids_and_derived_columns_are_not_omitted_variables(rng):
    x, noise = rng.uniform(1, 3, size=(2, N))
    y = x**3 + noise
    derived = {"square": x**2, "logged": np.log(y), "ratio": y / x, "sum": y + 9 * x}
    data = {"x": x, "y": y, "id": np.argsort(np.argsort(y + 9 * x)), "band": np.rint(y)} | derived
    assert not {"omitted_variable", "clustering"} & set(kinds(fl.ols("y ~ x", data)))


@pytest.mark.parametrize("rows", [N, 30_000])
def test_every_source_gives_one_verdict(rng, tmp_path, rows):
    import dask.dataframe as dd

    data = simpson(rng, rows)
    data.write_csv(tmp_path / "rows.csv")
    data.write_parquet(tmp_path / "rows.parquet")
    expected = only(fl.ols("y ~ x", data), "omitted_variable").message
    for source in (*tmp_path.iterdir(), dd.from_pandas(data.to_pandas(), npartitions=3)):
        assert only(fl.ols("y ~ x", source, block_rows=97), "omitted_variable").message == expected


def test_unusable_columns_hide_no_others(rng):
    data = simpson(rng).to_dict() | {"lists": [[1]] * N, "short": [1], "empty": [None] * N}
    only(fl.ols("y ~ x", data), "omitted_variable")


def test_a_stream_is_not_read_again(rng):
    stream = io.BytesIO(simpson(rng).write_csv().encode())
    fit = fl.ols("y ~ x", stream)
    stream.seek(0)
    assert "omitted_variable" not in kinds(fit)
    assert stream.tell() == 0


def test_columns_that_have_moved_or_gone_are_not_used(rng, tmp_path):
    frame = simpson(rng).to_pandas()
    frame.to_csv(tmp_path / "rows.csv")
    fits = [fl.ols("y ~ x", frame), fl.ols("y ~ x", tmp_path / "rows.csv")]
    frame.iloc[:] = frame.iloc[::-1].reset_index(drop=True)
    (tmp_path / "rows.csv").unlink()
    for fit in fits:
        (check,) = [c for c in fit.check().checks if c.kind == "omitted_variable"]
        assert check.status == "not_applicable"


@pytest.mark.parametrize(
    ("given", "ways"), [({}, ("firm",)), ({"cluster": "year"}, ("year", "firm"))]
)
def test_repeated_units_are_clustered_by_their_own_column(rng, given, ways):
    fit = fl.ols("y ~ x + w", panel(rng), **given)
    assert only(fit, "clustering").terms == ["firm"]
    assert remedied(fit).request.options.cluster == ways
    assert all(finding.allowed_for for finding in remedied(fit).check().findings)


def test_a_clustered_fit_never_says_that_it_has_no_groups(rng):
    for formula in ("y ~ x + w", "y ~ x + w | firm"):
        for options in ({"cluster": "firm"}, {"unit": "firm", "time": "year"}):
            checks = fl.ols(formula, panel(rng), **options).check().checks
            assert "no groups were declared" not in [check.detail for check in checks]


def test_a_measurement_that_was_left_out_is_no_unit(rng):
    data, age = line(rng), np.rint(rng.normal(40, 6, N))
    assert not kinds(fl.ols("y ~ x + w", data | {"age": age, "y": data["y"] + age / 3}))


def instrumented(rng, direct):
    a, b, shared, noise = rng.normal(size=(4, N))
    x = a + b + shared
    return {"a": a, "b": b, "x": x, "y": x + shared + noise + direct * b}


def test_instruments_that_disagree_are_compared_one_at_a_time(rng):
    data = instrumented(rng, direct=1.5)
    finding = only(fl.ols("y ~ 1 | x ~ a + b", data), "invalid_instruments")
    alone = np.cov(data["b"], data["y"])[0, 1] / np.cov(data["b"], data["x"])[0, 1]
    assert f"{alone:.2g} with `b`" in finding.message
    assert not kinds(fl.ols("y ~ 1 | x ~ a + b", instrumented(rng, direct=0)))
    assert "invalid_instruments" not in kinds(fl.ols("y ~ 1 | x ~ b", data))


def test_each_kind_has_a_plot_and_a_command(rng, tmp_path):
    data = line(rng)
    cases = {
        "missing_code": ("y ~ x", data | {"x": np.where(data["w"] > 2, -999, data["x"])}),
        "dropped_rows": ("y ~ x + w", data | {"w": np.where(data["x"] > 0, np.nan, data["w"])}),
        "overfitting": ("y ~ x + C(id)", data | {"id": rng.integers(2 * N, size=N)}),
        "response_type": ("y ~ x", data | {"y": data["y"] > 1}),
        "omitted_variable": ("y ~ x", simpson(rng)),
        "clustering": ("y ~ x + w", panel(rng)),
        "invalid_instruments": ("y ~ 1 | x ~ a + b", instrumented(rng, 1.5)),
    }
    for kind, (formula, columns) in cases.items():
        pl.DataFrame(columns).write_csv(path := tmp_path / f"{kind}.csv")
        fit = fl.ols(formula, path)
        chart = fit._charts.evidence(only(fit, kind)).chart
        chart.draw(Figure().subplots())
        result = CliRunner().invoke(commands, ["fit", str(path), formula, "--fail-on", kind])
        assert result.exit_code == 1
        for command in (text for text in result.stdout.splitlines() if "fitline fit " in text):
            assert CliRunner().invoke(commands, shlex.split(command)[1:]).exit_code == 0
