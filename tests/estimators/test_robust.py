import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import fitline as fl
from fitline.estimators import reweighting
from fitline.estimators.robust import minimum, subsample

LOSSES = pytest.mark.parametrize("loss", ["mm", "huber"])
MODEL = "y ~ x0 + x1"


def spoilt(n=200, slopes=2, share=0.1, leverage=False, levels=4, seed=0):
    """Synthetic rows whose slopes are 1. The first rows are the bad ones."""
    rng = np.random.default_rng(seed)
    x, bad = rng.normal(size=(slopes, n)), int(share * n)
    y = 1 + x.sum(axis=0) + rng.normal(size=n)
    if leverage:
        x[:, :bad] += 10
    y[:bad] -= 40
    chances = 1 / np.arange(1, levels + 1)
    level = rng.choice(levels, n, p=chances / chances.sum())
    columns = {f"x{j}": column for j, column in enumerate(x)}
    others = {"g": [f"g{code}" for code in level], "level": level, "w": rng.integers(1, 4, n)}
    return pl.DataFrame({"y": y, **columns, **others, "firm": rng.integers(30, size=n)})


def values(by_term):
    return np.array(list(by_term.values()))


def assert_same(fit, other, rel=1e-7):
    assert values(fit.coef) == pytest.approx(values(other.coef), rel=rel)
    assert values(fit.se) == pytest.approx(values(other.se), rel=rel)


def design(data):
    return sm.add_constant(data.select("x0", "x1").to_numpy())


def psi_and_slope(loss, u):
    if loss == "huber":
        return np.clip(u, -1.345, 1.345), 1.0 * (np.abs(u) <= 1.345)
    t = np.minimum((u / 4.685061) ** 2, 1)
    return u * (1 - t) ** 2, (1 - t) * (1 - 5 * t)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("huber", [-83.6287766868685, -2.28228289626472, 1.88153240919648]),  # MASS::rlm
        ("mm", [-89.8745343032659, -1.98539738261971, 1.91512720865863]),  # robustbase::lmrob
    ],
)
def test_agrees_with_r(shared, loss, expected):
    fit = fl.robust("Ozone ~ Wind + Temp", shared / "reference/data/airquality.csv", loss=loss)
    assert values(fit.coef) == pytest.approx(expected, rel=1e-6)


def test_rejects_the_ten_bad_rows_of_hbk_and_keeps_the_four_good_far_ones(shared):
    fit = fl.robust("Y ~ X1 + X2 + X3", shared / "checkup-cases/data/hbk.csv")
    weights = fit.robust_weights()
    assert weights.filter(pl.col("weight") < 0.5)["row"].to_list() == list(range(1, 11))
    assert fit.stats.outliers == 10


@pytest.mark.parametrize(("n", "seed"), [(30, 0), (201, 1), (1000, 2), (12_000, 3)])
def test_huber_agrees_with_statsmodels(n, seed):
    data = spoilt(n, seed=seed)
    peer = sm.RLM(data["y"].to_numpy(), design(data), sm.robust.norms.HuberT(1.345)).fit(
        scale_est=lambda model, residuals: np.median(np.abs(residuals)) / 0.6745,
        conv="coefs",
        tol=1e-13,
        maxiter=500,
    )
    fit = fl.robust(MODEL, data, loss="huber")
    assert values(fit.coef) == pytest.approx(peer.params, rel=1e-6)
    assert fit.stats.scale == pytest.approx(peer.scale, rel=1e-6)


def test_the_mm_scale_is_the_least_m_scale():
    y = spoilt(41)["y"].to_numpy()

    def scale(centre):
        def excess(s):
            t = np.minimum(((y - centre) / s / 1.54764) ** 2, 1)
            return (1 - (1 - t) ** 3).sum() - 20

        return brentq(excess, 1e-3, 1e3)

    least = min(map(scale, np.linspace(-1, 3, 801)))
    assert fl.robust("y ~ 1", {"y": y}).stats.scale == pytest.approx(least, rel=1e-5)


@LOSSES
def test_errors_come_from_its_own_bread_and_scores(loss):
    data = spoilt()
    fit, x = fl.robust(MODEL, data, loss=loss, se="HC0"), design(data)
    scale = fit.stats.scale
    psi, slope = psi_and_slope(loss, (data["y"].to_numpy() - x @ values(fit.coef)) / scale)
    scores, bread = x * psi[:, None], scale * np.linalg.inv(x.T * slope @ x)
    assert scores.sum(axis=0) == pytest.approx(0, abs=1e-7)
    expected = bread @ scores.T @ scores @ bread
    assert fit.vcov == pytest.approx(expected, rel=1e-7)

    sums = np.array([scores[data["firm"].to_numpy() == firm].sum(axis=0) for firm in range(30)])
    clustered = fit.with_se("CR0", cluster="firm")
    assert clustered.vcov == pytest.approx(bread @ sums.T @ sums @ bread, rel=1e-7)
    lagged = scores[1:].T @ scores[:-1] / 2
    serial = fit.with_se("HAC", lags=1, prewhiten=False, adjust=False)
    assert serial.vcov == pytest.approx(expected + bread @ (lagged + lagged.T) @ bread, rel=1e-7)

    slopes = values(fit.coef)[1:]
    f = slopes @ np.linalg.solve(expected[1:, 1:], slopes) / 2
    assert fit.stats.robust_f == pytest.approx(f, rel=1e-7)
    assert fit.test("x0", "x1").statistic == pytest.approx(f, rel=1e-7)
    origin = fit.predict({"x0": [0.0], "x1": [0.0]})
    assert origin["ci_low"][0] == pytest.approx(fit.table()["ci_low"][0], rel=1e-9)


@LOSSES
def test_classical_errors_show_95_percent_efficiency(loss):
    data = spoilt(20_000, share=0)
    robust, plain = (
        fl.fit(MODEL, data, se="classical", **own)
        for own in ({"method": "robust", "loss": loss}, {})
    )
    assert (values(plain.se) / values(robust.se)) ** 2 == pytest.approx(0.95, abs=0.015)


def test_default_intervals_cover_when_far_rows_are_the_noisy_ones():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(150):
        x = rng.lognormal(size=200)
        fit = fl.robust("y ~ x", {"x": x, "y": (0.3 + x) * rng.normal(size=200)})
        covered += fit.test("x").p > 0.05
    assert covered >= 132  # the plain jackknife covers 80%


@pytest.mark.parametrize("leverage", [False, True])
@pytest.mark.parametrize(
    ("n", "slopes", "levels"), [(50, 3, 1), (600, 20, 1), (500, 3, 20), (30_000, 5, 3)]
)
def test_recovers_the_truth_with_30_percent_bad_rows(n, slopes, levels, leverage):
    data = spoilt(n, slopes, 0.3, leverage, levels).with_columns(
        y=pl.col("y") + 5 * pl.col("level")
    )
    names = [f"x{j}" for j in range(slopes)]
    fit = fl.robust("y ~ " + " + ".join(names + ["g"] * (levels > 1)), data)
    assert [fit.coef[name] for name in names] == pytest.approx([1] * slopes, abs=5 / n**0.5)


@LOSSES
def test_rare_levels_of_a_large_table_are_fitted(loss):
    data = spoilt(20_000, share=0)
    g, y = data["g"].to_list(), data["y"].to_numpy().copy()
    g[100], g[9000:9007] = "lone", ["rare"] * 7
    y[100], y[9000:9007], y[9003] = y[100] + 50, y[9000:9007] + 100, 5000
    fit = fl.robust(MODEL + " + g", data.with_columns(g=pl.Series(g), y=y), loss=loss)
    assert values(fit.coef)[-2:] == pytest.approx([50, 100], abs=2.5)


@LOSSES
@pytest.mark.parametrize("weights", [None, "precision", "frequency", "sampling"])
def test_starting_on_a_sample_changes_nothing(monkeypatch, loss, weights):
    data = spoilt(3000, share=0.2)
    options = {"weights": "w", "weight_type": weights} if weights else {}
    whole = fl.robust(MODEL + " + g", data, loss=loss, **options)
    monkeypatch.setattr(subsample, "SUBSAMPLE_ROWS", 500)
    sampled = fl.robust(MODEL + " + g", data, loss=loss, block_rows=700, **options)
    assert values(sampled.coef) == pytest.approx(values(whole.coef), abs=1e-7)
    assert values(sampled.se) == pytest.approx(values(whole.se), rel=1e-6)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(["mm", "huber"]), st.integers(0, 99), st.integers(7, 90))
def test_row_order_and_block_size_change_nothing(loss, seed, block_rows):
    data, formula = spoilt(120, seed=seed, leverage=seed % 2), MODEL + " + g"
    shuffled = data.sample(fraction=1, shuffle=True, seed=seed)
    other = fl.robust(formula, shuffled, loss=loss, block_rows=block_rows)
    assert_same(other, fl.robust(formula, data, loss=loss))


@LOSSES
@pytest.mark.parametrize("n", [200, 8000])
@pytest.mark.parametrize(("offset", "unit"), [(2.0**30, 1), (0, 1e-150), (0, 1e150)])
def test_offsets_and_units_cost_no_digits(loss, n, offset, unit):
    data = spoilt(n).select((pl.col("y", "x0", "x1") * 1024).round() / 1024)
    fit, moved = (fl.robust(MODEL, d, loss=loss) for d in (data, (data + offset) * unit))
    assert values(moved.coef)[1:] == pytest.approx(values(fit.coef)[1:], rel=1e-9)
    assert values(moved.se)[1:] == pytest.approx(values(fit.se)[1:], rel=1e-7)


@pytest.mark.parametrize(("loss", "column"), [("mm", "y"), ("mm", "x0"), ("huber", "y")])
@pytest.mark.parametrize("n", [200, 8000])
def test_the_size_of_a_wild_value_does_not_matter(loss, column, n):
    data = spoilt(n)
    near, far = (
        fl.robust(MODEL, data.with_columns(data[column].clone().scatter(n - 5, size)), loss=loss)
        for size in (1e4, 1e30)
    )
    assert_same(far, near, rel=1e-4)


@LOSSES
def test_each_type_of_weight(loss):
    data = spoilt()
    counted = fl.robust(MODEL, data, loss=loss, weights="w", weight_type="frequency")
    repeated = data[np.repeat(np.arange(len(data)), data["w"].to_numpy())]
    assert_same(counted, fl.robust(MODEL, repeated, loss=loss))

    root = pl.col("w").sqrt()
    scaled = data.select(pl.col("y", "x0", "x1") * root, one=root)
    precise = fl.robust(MODEL, data, loss=loss, weights="w")
    assert_same(precise, fl.robust("y ~ 0 + one + x0 + x1", scaled, loss=loss))

    sampled = (
        fl.robust(MODEL, data, loss=loss, weights=weights, weight_type="sampling")
        for weights in ("w", "1000 * w")
    )
    assert_same(*sampled)


@LOSSES
def test_offsets_filters_and_repeated_terms(loss):
    data = spoilt().with_columns(twice=2 * pl.col("x0"))
    fit = fl.robust("y ~ x0 + twice + offset(x1)", data, loss=loss, where="w > 1")
    by_hand = data.filter(pl.col("w") > 1).with_columns(y=pl.col("y") - pl.col("x1"))
    assert_same(fit, fl.robust("y ~ x0", by_hand, loss=loss))


@LOSSES
@pytest.mark.parametrize("n", [40, 8000])
def test_an_exact_fit_to_most_rows_is_said(loss, n):
    x = np.random.default_rng(0).uniform(size=n)
    y = 0.1 + 0.3 * x + (np.arange(n) % 5 == 0) * np.cos(np.arange(n))
    fit = fl.robust("y ~ x", {"x": x, "y": y}, loss=loss)
    assert values(fit.coef) == pytest.approx([0.1, 0.3], rel=1e-12)
    assert (fit.stats.scale, fit.stats.outliers) == (0, n // 5)
    assert len(fit.notes) == 1
    assert "robust scale is zero" in str(fit)


def test_prices_with_an_extra_zero(tmp_path):
    rng = np.random.default_rng(0)
    size = rng.uniform(80, 200, 500)
    price = (40_000 + 1000 * size + rng.normal(0, 15_000, 500)) * np.resize([10] + [1] * 9, 500)
    data, typical = {"size": size, "price": price}, {"size": [140]}
    plain = fl.ols("price ~ size", data)
    fit = plain.refit(method="robust")
    assert fit.predict(typical)["prediction"][0] == pytest.approx(180_000, rel=0.01)
    assert "50 rows (10%)" in fit.notes[0]
    assert "rows 1, 11, 21" in fit.notes[0]
    assert [term["beside"] for term in fit.to_dict()["terms"]] == list(plain.coef.values())
    assert "least squares" in fit.summary()

    fit.save(tmp_path / "fit.json")
    loaded = fl.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    assert loaded.predict(typical).equals(fit.predict(typical))
    assert loaded.score(data).mae == pytest.approx(fit.stats.mae)


@LOSSES
def test_files_dask_and_the_command_agree(tmp_path, loss):
    import dask.dataframe as dd

    from fitline.cli import commands

    data, path = spoilt(7000), tmp_path / "rows.csv"
    data.write_csv(path)
    fit = fl.robust(MODEL, data, loss=loss, seed=3)
    for source in (path, dd.from_pandas(data.to_pandas(), npartitions=3)):
        assert_same(fl.robust(MODEL, source, loss=loss, seed=3, block_rows=999), fit, rel=1e-9)
    flags = ["--method", "robust", "--loss", loss, "--seed", "3"]
    printed = CliRunner().invoke(commands, ["fit", str(path), MODEL, *flags]).output
    assert fit.notes[0][:40] in printed


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda d: fl.robust("y ~ x0 | firm", d), "cannot absorb"),
        (lambda d: fl.robust("y ~ 1 | x0 ~ x1", d), "instruments"),
        (lambda d: fl.robust("y ~ x0", d.with_columns(y=2.0)), "`y` is constant"),
        (lambda d: fl.robust(MODEL, d.head(3)), "3 rows for 3 coefficients"),
        (lambda d: fl.robust(MODEL, d, loss="l1"), "huber"),
        (lambda d: fl.robust(MODEL, d).anova(), "sum of squares"),
        (lambda d: fl.robust(MODEL, d).influence(), "robust_weights"),
    ],
)
def test_what_is_not_valid_is_refused(ask, reason):
    with pytest.raises(fl.FitlineError, match=reason):
        ask(spoilt())


def test_no_r_squared_and_no_limits_for_a_new_row():
    fit = fl.robust(MODEL, data := spoilt())
    assert np.isnan(fit.stats.r2)
    assert fit.predict(data)["pi_low"].fill_nan(None).is_null().all()


def test_failure_to_converge_is_an_error(monkeypatch):
    def never_done(*given, **options):
        return reweighting.reweighted(*given, **options | {"confirm": lambda *_: False})

    monkeypatch.setattr(minimum, "reweighted", never_done)
    with pytest.raises(fl.DataError, match="did not converge"):
        fl.robust(MODEL, spoilt())


def test_a_logged_response_is_undone_without_smearing():
    data = spoilt().with_columns(price=pl.col("y").exp())
    fit = fl.robust("log(price) ~ x0 + x1", data)
    undone = fit.predict(data, original_units=True)["prediction"].to_numpy()
    assert undone == pytest.approx(np.exp(design(data) @ values(fit.coef)))


@LOSSES
@pytest.mark.parametrize("n", [15, 6000])
def test_a_very_close_fit_converges(loss, n):
    data = spoilt(n)
    close = data.with_columns(y=1000 * pl.col("x0") + 1e-8 * pl.col("y"))
    expected = 1e-8 * fl.robust(MODEL, data, loss=loss).coef["x1"]
    assert fl.robust(MODEL, close, loss=loss).coef["x1"] == pytest.approx(expected, rel=1e-3, abs=0)
