"""Slopes and means against R, against averaged predictions, and against hand-built gradients."""

import pickle
import runpy
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from questions.staff import STAFF, numbers
from scipy import stats

import fitline as fl

CLASSICAL = {"se": "classical"}
X, Z, B = (STAFF[name].to_numpy() for name in "xzb")


def test_the_calls_agree_with_r(shared, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["check_calls.py", "questions"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(shared / "reference/check_calls.py"))
    assert not stop.value.code, capsys.readouterr().out


@pytest.mark.parametrize(
    ("method", "formula", "options"),
    [
        (fl.ols, "y ~ exp(x / 9) + sqrt(x) * h + I(x^z) + I(z / x) + I(2^x)", {}),
        (fl.ols, "y ~ bs(x, 5) * h + log10(x + 1):z + abs(x - 3) + max(x, z + 4)", {}),
        (fl.ols, "y ~ ifelse(h == 'u', x^2, -x) + h + sin(x) + asinh(x) + tan(x / 10)", {}),
        (fl.ols, "y ~ poly(log(x), z, degree=2) + C(h, sum) * scale(x)", {}),
        (fl.ols, "y ~ 0 + h + x:g + offset(x^2 / 7)", {}),
        (fl.ols, "y ~ i(g, x, ref='a') + i(h, z) + x", {}),
        (fl.ols, "y ~ x * h | firm[z] + g", {}),
        (fl.ols, "y ~ h | x + x:h ~ near + near:h", {}),
        (fl.ols, "log(y) ~ x * h + z", {}),
        (fl.ols, "100 * log10(y + 1) ~ x * h | firm", {"weights": "w"}),
        (fl.gls, "log(y) ~ x * h", {"errors": "heteroscedastic"}),
        (fl.gls, "y ~ x * h", {"errors": "ar1"}),
        (fl.robust, "log(y) ~ x * h", {"loss": "huber"}),
        (fl.quantile, "y ~ log(x) * h", {"q": 0.7}),
        (fl.logistic, "won ~ ns(x, 2) * h", {}),
        (fl.poisson, "count ~ x * h + offset(log(w)) | firm", {}),
    ],
)
def test_answers_are_averages_of_predictions(method, formula, options):
    fit = method(formula, STAFF, **options)
    units = {"original_units": "log" in formula.split("~")[0]}

    def mean(**changed):
        return fit.predict(STAFF.with_columns(**changed), **units)["prediction"].mean()

    slope = (mean(x=pl.col("x") + 1e-5) - mean(x=pl.col("x") - 1e-5)) / 2e-5
    u, v = mean(h=pl.lit("u")), mean(h=pl.lit("v"))
    assert fit.slopes("x", "h", **units)["estimate"].to_list() == pytest.approx([slope, v - u])
    assert fit.means("h", **units)["estimate"].to_list() == pytest.approx([u, v], rel=1e-10)


def test_a_logistic_slope_and_switch_have_the_delta_methods_errors():
    fit = fl.logistic("won ~ x + b + x:z", STAFF, cluster="firm", se="CR1")
    coef = np.array(list(fit.coef.values()))

    def answers(c):
        def chance(b):
            return 1 / (1 + np.exp(-(c[0] + c[1] * X + c[2] * b + c[3] * X * Z)))

        slopes = chance(B) * (1 - chance(B)) * (c[1] + c[3] * Z)
        return np.array([slopes.mean(), (chance(1) - chance(0)).mean()])

    gradients = np.array([answers(coef + 1e-20j * step).imag * 1e20 for step in np.eye(4)]).T
    errors = np.sqrt(np.diag(gradients @ fit.vcov @ gradients.T))
    found = fit.slopes("x", "b")
    assert found["contrast"].to_list() == ["slope", "1 - 0"]
    assert numbers(found) == pytest.approx(np.column_stack([answers(coef), errors]), rel=1e-10)


def test_a_plain_slope_is_its_coefficient_even_in_a_saved_model():
    fit = fl.ols("y ~ x + g", STAFF)
    columns = ["estimate", "std_error", "p", "ci_low", "ci_high"]
    saved = pickle.loads(pickle.dumps(fit))
    assert saved.slopes()[columns].to_numpy() == pytest.approx(fit.table()[1:][columns].to_numpy())
    assert numbers(saved.pairs("g")) == pytest.approx(numbers(fit.pairs("g")))
    one = saved.means(at={"x": 2, "g": "b"})
    assert one["ci_low"][0] == pytest.approx(fit.predict({"x": [2], "g": ["b"]})["ci_low"][0])
    with pytest.raises(fl.FitlineError, match="needs the fitted rows"):
        saved.means("g")


def test_slopes_by_group_average_over_each_groups_rows():
    fit = fl.ols("y ~ x + I(x^2)", STAFF)
    centres = STAFF.group_by("g").agg(pl.col("x").mean()).sort("g")
    for row, x in zip(fit.slopes(by="g").iter_rows(named=True), centres["x"], strict=True):
        test = fit.test(f"x + {2 * x} * I(x^2)")
        assert (row["estimate"], row["p"]) == pytest.approx((test.estimate, test.p))


def test_each_lag_has_its_slope_and_then_all_together():
    fit = fl.ols("y ~ x + lag(x) + diff(z)", STAFF)
    now, before, change = list(fit.coef.values())[1:]
    found = fit.slopes()
    assert found["estimate"].to_list() == pytest.approx(
        [now, before, now + before, change, -change, 0]
    )
    assert found["contrast"][1] == "slope, 1 period earlier"


def test_frequency_weights_count_as_repeated_rows():
    repeated = STAFF[np.repeat(np.arange(len(X)), STAFF["w"].to_numpy())]
    counted = fl.poisson("count ~ x * g", STAFF, weights="w", weight_type="frequency", se="HC0")
    whole = fl.poisson("count ~ x * g", repeated, se="HC0")
    assert numbers(counted.slopes()) == pytest.approx(numbers(whole.slopes()))


def test_balanced_means_hold_numbers_at_their_means():
    fit = fl.ols("y ~ g * h + log(x) * b", STAFF)
    grid = {"g": ["c"] * 4, "h": list("uuvv"), "b": [0, 1, 0, 1], "x": [X.mean()] * 4}
    expected = fit.predict(grid)["prediction"].mean()
    assert fit.means("g", balanced=True)["estimate"][2] == pytest.approx(expected)


def test_a_mean_in_original_units_has_the_error_of_a_log_normal_mean():
    logs = stats.norm.ppf(np.arange(0.5, 20_000) / 20_000)
    fit = fl.ols("log(y) ~ 1", {"y": np.exp(logs)}, se="classical")
    expected = [np.exp(0.5), (np.e * (np.e - 1) / 20_000) ** 0.5]
    assert numbers(fit.means(original_units=True))[0] == pytest.approx(expected, rel=0.005)


def test_a_probabilitys_interval_stays_between_0_and_1():
    found = fl.logistic("won ~ z + x", STAFF).means(at={"z": [-30, 30]})
    assert 0 < found["ci_low"].min() < found["ci_high"].max() <= 1


def test_absorbed_effects_give_the_errors_of_their_dummies():
    absorbed, dummies = (
        fl.ols(f"y ~ x * g {firm}", STAFF, **CLASSICAL) for firm in ("| firm", "+ C(firm)")
    )
    assert numbers(absorbed.means("g")) == pytest.approx(numbers(dummies.means("g")))


def test_a_mean_beside_absorbed_effects_allows_for_clusters():
    rng = np.random.default_rng(1)
    state, year = np.divmod(np.arange(600), 20)
    x = rng.normal(size=600)
    data = {"state": state, "year": year, "x": x, "y": x + rng.normal(size=30)[state]}
    absorbed, dummies = (
        fl.ols(f"y ~ x {years}", data, cluster="state", se="CR0").means(at={"x": 0})["std_error"][0]
        for years in ("| year", "+ C(year)")
    )
    assert absorbed == pytest.approx(dummies, rel=0.03)  # independent rows would give a quarter


def test_what_the_rows_cannot_estimate_is_null_with_a_reason():
    fit = fl.ols("y ~ g * h", STAFF.filter((pl.col("g") != "c") | (pl.col("h") != "v")))
    assert fit.means("g")["estimate"].is_null().to_list() == [False, False, True]
    assert fit.pairs("g")["p"].is_null().to_list() == [False, True, True]
    assert "g[T.c]:h[T.v]" in fit.slopes("h")["note"][0]
    assert "undefined" in fl.ols("y ~ log(x)", STAFF).means(at={"x": -1})["note"][0]

    treated = STAFF.with_columns(treated=pl.col("firm") % 2)
    found = fl.ols("y ~ treated:x + x | firm", treated).slopes("treated", "x")
    assert found["estimate"].is_null().to_list() == [True, False]
    assert "`firm`" in found["note"][0]


def test_a_step_is_compared_by_its_levels_and_left_out_of_the_slope():
    fit = fl.ols("y ~ x + I(x > 5) + cut(z, 2)", STAFF)
    found = fit.slopes()
    assert found["estimate"].to_list() == pytest.approx(list(fit.coef.values())[1:])
    assert "jump in `I(x > 5)`" in found["note"][0]
    assert fit.slopes("z")["variable"].to_list() == ["cut(z, 2)"]


def test_filled_and_pooled_columns():
    gaps = STAFF.with_columns(x=pl.when(pl.col("z") < 1).then("x"))
    fit = fl.ols("y ~ x * h + C(firm)", gaps, impute=True, min_level=14)
    found = fit.means("firm", at={"x": 3})
    new = gaps.with_columns(x=3.0, firm=999)
    assert found["firm"][-1] == "(other)"
    assert found["estimate"][-1] == pytest.approx(fit.predict(new)["prediction"].mean())
    assert set(fit.importance()["variable"]) == {"x", "h", "firm"}


def test_a_search_leaves_no_p_value_or_interval():
    fit = fl.select("y ~ x + z + g + h", STAFF, criterion="aic")
    for found in (fit.slopes(), fit.pairs("g")):
        assert found["p"].null_count() == found["ci_low"].null_count() == len(found)
        assert "search" in found["note"][0]
    assert "%" not in fit.interpret()["x"]
    with pytest.raises(fl.FitlineError, match="search"):
        fit.test("x")


CURVED = "won ~ log(x) * g + poly(z, 2) + b"


@settings(max_examples=4)
@given(st.integers(7, 90), st.integers(0, 99), st.sampled_from([1e-9, 1.0, 1e9]))
def test_order_blocks_and_units_change_nothing(block_rows, seed, unit):
    other = STAFF.sample(fraction=1, shuffle=True, seed=seed).with_columns(pl.col("x", "z") * unit)
    usual = fl.logistic(CURVED, STAFF, se="HC1").slopes("x", "z", by="h")
    found = fl.logistic(CURVED, other, se="HC1", block_rows=block_rows).slopes("x", "z", by="h")
    assert numbers(found) * unit == pytest.approx(numbers(usual), rel=1e-7)


def test_a_file_and_dask_answer_as_a_frame_does(tmp_path):
    distributed = pytest.importorskip("distributed")
    import dask.dataframe

    def answers(data, **options):
        fit = fl.logistic(CURVED, data, se="HC1", **options)
        linear = fit.refit(method="ols")
        found = fit.slopes(by="h"), fit.means("g", balanced=True), linear.slopes()
        return np.vstack([numbers(table) for table in found])

    STAFF.write_csv(tmp_path / "staff.csv")
    assert answers(tmp_path / "staff.csv", block_rows=50) == pytest.approx(answers(STAFF))
    frame = dask.dataframe.from_pandas(STAFF.to_pandas(), npartitions=2)
    local = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.Client(processes=False, n_workers=1, **local) as client:
        assert answers(frame, client=client) == pytest.approx(answers(STAFF))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.slopes("X"), "Did you mean `x`"),
        (lambda fit: fit.slopes(["x"]), "its own argument"),
        (lambda fit: fit.slopes("firm"), "absorbed"),
        (lambda fit: fit.slopes(original_units=True), "logged response"),
        (lambda fit: fit.means(at={"g": "e"}), "no level `e`"),
        (lambda fit: fit.means(at={"x": "wide"}), "finite number"),
        (lambda fit: fit.means("g", at={"x": range(5000)}), "limit is 10,000"),
        (lambda fit: fit.pairs("x"), "Use slopes"),
        (lambda fit: fit.refit("y ~ x", method="ridge").slopes(), "penalised"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(fl.FitlineError, match=message):
        ask(fl.ols("y ~ x + g | firm", STAFF))
