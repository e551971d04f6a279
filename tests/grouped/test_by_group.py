import pickle
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fitline as fl
from fitline.grouped import fitting as grouped
from fitline.grouped import jackknife as group_jackknife
from fitline.numerics import groups


def shops(n=400, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.choice(list("abcde"), n)
    x, z = rng.normal(size=(2, n))
    return pl.DataFrame(
        {
            "y": x - z + rng.normal(size=n),
            "x": x + 1e4 * (shop == "c"),
            "z": z,
            "shop": shop,
            "week": rng.integers(6, size=n),
            "w": rng.integers(1, 4, n),
            "v": x + z + rng.normal(size=n) / 9,
        }
    )


def assert_same_means(fits, own, new, tolerance=1e-8):
    columns = "prediction", "ci_low", "ci_high"
    ours, theirs = (model.predict(new, 0.9).select(columns) for model in (fits, own))
    np.testing.assert_allclose(ours, theirs, rtol=tolerance)


@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "y ~ 0 + x", "y ~ x + C(week)", "y ~ x | week", "y ~ 1 | x ~ v"]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"weights": "w", "weight_type": "sampling"},
        {"se": "classical", "weights": "w"},
        {"se": "HC1"},
        {"se": "HC4", "weights": "w"},
        {"cluster": "w"},
        {"weights": "w", "weight_type": "frequency"},
    ],
)
def test_each_group_equals_its_own_fit(formula, options):
    data = shops()
    fits = fl.ols_by(formula, data, by="shop", block_rows=150, **options)
    table = fits.table()
    assert table.columns[:2] == ["shop", "term"]
    for shop, r2 in fits.group_table().select("shop", "r2").iter_rows():
        own = fl.ols(formula, data.filter(shop=shop), **options)
        np.testing.assert_allclose(
            table.filter(shop=shop).drop("shop", "term"), own.table().drop("term"), rtol=1e-8
        )
        assert r2 == pytest.approx(own.stats.r2, abs=1e-10)
        if "| week" not in formula:
            assert_same_means(fits, own, data.filter(shop=shop))


def test_a_degenerate_group_spoils_no_other(monkeypatch):
    data = shops()
    flat = data.head(5).with_columns(shop=pl.lit("flat"), x=pl.lit(0.1))
    both = pl.concat(
        [
            flat,
            data,
            data.head(1).with_columns(shop=pl.lit("tiny")),
            flat.with_columns(shop=pl.lit("void"), x=np.nan),
        ]
    )
    for batch_rows in (1000, 8):  # from memory, and streamed
        monkeypatch.setattr(grouped, "BATCH_ROWS", batch_rows)
        fits = fl.ols_by("y ~ x", both, by="shop")
        table = fits.table()
        np.testing.assert_allclose(
            table.head(10).drop("shop", "term"),
            fl.ols_by("y ~ x", data, by="shop").table().drop("shop", "term"),
        )
        assert table.filter(shop="flat")["estimate"].null_count() == 2
        predicted = fits.predict({"shop": ["flat"] * 2, "x": [0.1, 0]})["prediction"]
        assert predicted.to_list() == [pytest.approx(flat["y"].mean()), None]
        assert table.filter(shop="tiny")["estimate"].null_count() == 2
        assert "Group `flat`" in fits.notes[1]
        assert "1 row cannot determine 2 coefficients" in fits.notes[2]
        assert "`void`: Not fitted" in fits.notes[3]


def test_groups_of_several_columns_predict_and_save(tmp_path):
    data = shops()
    fits = fl.ols_by("y ~ x", data, by=["shop", "w"], se="classical")
    new = data.filter(shop="c", w=2)
    own = fl.ols("y ~ x", new, se="classical")
    np.testing.assert_allclose(fits.predict(new)[:, :6], own.predict(new)[:, :6], rtol=1e-8)
    assert fits["c", 2].coef == pytest.approx(own.coef)
    assert fits["c", 2].refit().coef == pytest.approx(own.coef)
    fits.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert str(loaded) == str(fits)
    assert loaded.predict(new).equals(fits.predict(new))


def test_a_group_without_a_level_gives_nothing_that_rests_on_it(tmp_path):
    data = {
        "site": [1] * 6 + [2] * 4 + [3] * 4,
        "arm": list("aabbccbbccaabb"),
        "y": [0, 2, 4, 6, 9, 11, 4, 6, 9, 11, 1, 3, 5, 9],
    }
    fits = fl.ols_by("y ~ arm", data, by="site")
    coefficients = {1: [1, 4, 9], 2: [None] * 3, 3: [2, 5, None]}
    means = {1: [1, 5, 10], 2: [None, 5, 10], 3: [2, 7, None]}
    for site, expected in coefficients.items():
        new = {"site": [site] * 3, "arm": list("abc")}
        for model in (fits, fits[site], *pickle.loads(pickle.dumps([fits, fits[site]]))):
            table, predicted = model.table(), model.predict(new)
            table = table.filter(site=site) if "site" in table else table
            assert table["estimate"].to_list() == pytest.approx(expected)
            assert table["p"].null_count() == expected.count(None)
            assert predicted["prediction"].to_list() == pytest.approx(means[site])
            assert predicted["pi_low"].null_count() == means[site].count(None)
    fits[2].report(tmp_path / "report.html")
    fits[2].save(tmp_path / "model.json")
    one = fl.load(tmp_path / "model.json")
    assert one.table().equals(fits[2].table())
    one = fits[2].with_se("classical")
    assert one.coef == one.se == one.interpret() == {}
    assert [row["estimate"] for row in one.to_dict()["terms"]] == [None] * 3
    assert "`arm[T.b]` cannot be estimated" in str(one)
    with pytest.raises(fl.FitlineError, match="refit"):
        one.test("arm[T.b] = 0")
    assert one.refit().coef == pytest.approx({"Intercept": 5, "arm[T.c]": 5})


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("formula", "lost"),
    [
        ("y ~ z + x + twice", ["x", "twice"]),
        ("y ~ z + x + fixed", ["Intercept", "fixed"]),
        ("y ~ z + x + I(2 * x)", ["I(2 * x)"]),  # in no group is it a term of its own
        ("y ~ z + x + twice | week", ["x", "twice"]),
        ("y ~ z + x + weekly | week + w", ["weekly"]),
        ("y ~ x + twice | z ~ v", ["x", "twice"]),
    ],
)
def test_only_what_a_group_cannot_tell_apart_is_null(formula, lost, unit):
    def in_c(value):
        return pl.when(shop="c").then(value).otherwise(unit * pl.col("z") ** 2)

    data = shops().with_columns(x=unit * pl.col("x"))
    data = data.with_columns(
        twice=in_c(2 * pl.col("x")),
        fixed=in_c(0.3 * unit),
        weekly=in_c(unit * pl.col("week").sqrt()),
    )
    fits = fl.ols_by(formula, data, by="shop")
    for table in (fits.table().filter(shop="c"), fits["c"].table()):
        assert table.filter(pl.col("estimate").is_null())["term"].to_list() == lost
    assert not fits["c"].predict(data.filter(shop="c"))["prediction"].has_nulls()
    if "week" not in formula:
        assert not fits.predict(data)["prediction"].has_nulls()


def test_groups_are_told_apart_whatever_their_labels():
    x = np.arange(12.0) % 4
    data = {"a": np.repeat(["1:2", "1", "1"], 4), "b": np.repeat(["3", "2:3", "4"], 4), "x": x}
    fits = fl.ols_by("y ~ x", data | {"y": x * np.repeat([1, 5, 7], 4)}, by=["a", "b"])
    assert fits["1:2", "3"].coef["x"] == pytest.approx(1)
    assert fits["1", "2:3"].coef["x"] == pytest.approx(5)
    assert [fits[label].coef["x"] for label in fits] == pytest.approx([5, 7, 1])
    assert len(fits.coef) == 6


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7"],
        ["1.10", "1.1"],
        ["1", "one"],
        ['a "b"', "c, d"],
        ["2024-01-01", "2024-02-01"],
        ["True", "False"],
        [True, False],
        [-0.1, 1e-7],
        [2**60 + 1, 2**60],
        [date(2024, 1, 1), date(2024, 2, 1)],
        [datetime(2024, 1, 1, 9, 20), datetime(2024, 1, 1, 9, 40)],
    ],
    ids=str,
)
def test_a_group_refits_whatever_its_label(labels):
    data = shops(30).with_columns(key=pl.Series(labels).gather([0] * 10 + [1] * 20))
    one = fl.ols_by("y ~ x", data, by="key")[labels[0]]
    assert one.refit("y ~ z").refit().coef == pytest.approx(fl.ols("y ~ z", data[:10]).coef)


def awkward_shops():
    """Groups with one row to spare, a row of leverage near 1 or of 1, equal responses, or many."""
    rng = np.random.default_rng(1)
    sizes = {"tiny": 4, "far": 12, "farther": 12, "forced": 9, "equal": 12, "large": 5200}
    frames = {}
    for shop, n in sizes.items():
        x, z, y = rng.normal(size=(3, n))
        x[0] = {"far": 200, "farther": 5000, "large": 60}.get(shop, x[0])
        if shop == "forced":
            z = np.eye(n)[0]
        if shop == "equal":
            x, z = np.eye(3)[np.arange(n) % 3].T[:2]
            y[x == 1] = 1
        frames[shop] = pl.DataFrame({"y": y, "x": x, "z": z, "shop": shop})
    return frames


@pytest.mark.parametrize("block_rows", [None, 700])
def test_awkward_groups_are_adjusted_as_they_would_be_alone(block_rows):
    frames = awkward_shops()
    data = pl.concat(frames.values()).sample(fraction=1, shuffle=True, seed=0)
    fits = fl.ols_by("y ~ x + z", data, by="shop", block_rows=block_rows)
    loaded = pickle.loads(pickle.dumps(fits))
    assert str(loaded) == str(fits)
    for shop, rows in frames.items():
        own = fl.ols("y ~ x + z", rows)
        table = loaded.table().filter(shop=shop)
        np.testing.assert_allclose(table.drop("shop", "term"), own.table().drop("term"), rtol=1e-6)
        assert_same_means(loaded, own, rows, 1e-6)


def test_too_many_sums_take_more_passes_and_the_fewest_df(monkeypatch):
    data = shops()
    whole = fl.ols_by("y ~ x + z", data, by="shop").table()
    monkeypatch.setattr(group_jackknife, "MOST_SUMS", 60)
    fits = fl.ols_by("y ~ x + z", data, by="shop")
    np.testing.assert_allclose(fits.table().drop("shop", "term"), whole.drop("shop", "term"))
    own = whole.filter(shop="a")
    estimate, low, df = own.select("estimate", "ci_low", "df").row(0)
    margin = (estimate - low) * stats.t.ppf(0.975, own["df"].min()) / stats.t.ppf(0.975, df)
    at_origin = fits.predict({"shop": ["a"], "x": [0], "z": [0]})
    assert at_origin["ci_low"][0] == pytest.approx(estimate - margin)


@pytest.mark.parametrize("most_scattered", [0, 100])
def test_group_primitives(most_scattered, monkeypatch):
    monkeypatch.setattr(groups, "MOST_SCATTERED", most_scattered)
    monkeypatch.setattr(groups, "BATCH_VALUES", 500)
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(size=(3, 1500)), rng.normal(size=(2, 1500))
    codes, combinations = rng.integers(1, 40, 1500), rng.normal(size=(41, 2, 3))
    combined = np.einsum("nij,jn->in", combinations[codes], columns)
    np.testing.assert_allclose(groups.group_combine(combinations, columns, codes), combined)
    d = rng.normal(size=(3, 1))
    sums = groups.group_pair_sums(weights, columns, codes, 41) @ groups.pairs_of(d)
    expected = [np.bincount(codes, w * (d[:, 0] @ columns) ** 2, 41) for w in weights]
    np.testing.assert_allclose(sums[..., 0].T, expected)


def test_logs_have_no_mape():
    data = shops().with_columns(y=pl.col("y").exp())
    assert np.isnan(fl.ols_by("log(y) ~ x", data, by="shop").stats.mape)
    assert fl.ols_by("y ~ x", data, by="shop").stats.mape > 0
