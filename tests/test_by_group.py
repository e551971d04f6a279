import numpy as np
import polars as pl
import pytest

import fitline as fl
from fitline.inference import grouped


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
        }
    )


@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "y ~ 0 + x", "y ~ x + C(week)", "y ~ x | week", "y ~ 1 | x ~ I(x + z)"]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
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
        assert table.filter(shop="flat")["estimate"].to_list() == [
            pytest.approx(flat["y"].mean()),
            None,
        ]
        assert table.filter(shop="tiny")["estimate"].null_count() == 2
        assert "Group `flat`" in fits.notes[1]
        assert "1 row cannot determine 2 coefficients" in fits.notes[2]
        assert "`void`: Not fitted" in fits.notes[3]


def test_groups_of_several_columns_predict_and_save(tmp_path):
    data = shops()
    fits = fl.ols_by("y ~ x", data, by=["shop", "w"], se="classical")
    new = data.filter(shop="c", w=2)
    own = fl.ols("y ~ x", new, se="classical")
    np.testing.assert_allclose(fits.predict(new), own.predict(new), rtol=1e-8)
    assert fits["c", 2].coef == pytest.approx(own.coef)
    assert fits["c", 2].refit().coef == pytest.approx(own.coef)
    fits.save(tmp_path / "model.json")
    loaded = fl.load(tmp_path / "model.json")
    assert str(loaded) == str(fits)
    assert loaded.predict(new).equals(fits.predict(new))
