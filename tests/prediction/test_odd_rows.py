"""One row out for each row in, whatever is wrong with some of them."""

import io
import json
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline.cli import commands

HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
RNG = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "x": RNG.uniform(1, 5, 60),
        "g": list("abc") * 20,
        "firm": ["alone", *(f"f{i % 4}" for i in range(59))],
        "t": RNG.permutation(60),
        "y": RNG.normal(5, 1, 60),
    }
)
NEW = pl.DataFrame(
    {
        "x": [2.0, 2.0, None, -1.0, 3.0],
        "g": ["b", "zz", None, "a", "c"],
        "firm": ["f1"] * 5,
        "y": [5.0] * 5,
    }
)


def run(*words):
    return CliRunner().invoke(commands, list(map(str, words)))


@pytest.mark.parametrize("block_rows", [1, 2, None])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ log(x) + g", {}),
        ("y ~ log(x) | g", {}),
        ("y ~ log(x)", {"by": "g"}),
        ("y ~ log(x)", {"by": "g", "method": "quantile"}),
        ("y ~ log(x) + g", {"method": "lasso", "alpha": 0.01}),
    ],
)
def test_an_odd_row_is_null_with_its_reason(formula, options, block_rows):
    fit = fl.fit(formula, DATA, **options)
    found = fit.predict(NEW, block_rows=block_rows)
    assert found["note"].str.replace(r" \(it is new.*", "").to_list() == [
        None,
        "`g` is `zz`, a level that the model was not fitted on",
        "`x` and `g` are missing",
        "`log(x)` is infinite or undefined",
        None,
    ]
    assert found[1:4].drop("note").count().sum_horizontal().item() == 0
    clean = NEW[[0, 4]]
    np.testing.assert_allclose(found[[0, 4], :5], fit.predict(clean)[:, :5])
    score = fit.score(NEW, block_rows=block_rows)
    assert (score.n, score.n_dropped, score.mae) == (2, 3, pytest.approx(fit.score(clean).mae))


def test_singletons_and_unseen_combinations_spoil_no_other_row():
    new = {"x": 2, "firm": ["alone", "f1", "f1"], "g": ["a", "a", "b"]}
    notes = fl.ols("y ~ x | firm", DATA).predict(new)["note"]
    assert "`firm` is `alone`" in notes[0] and "singleton" in notes[0] and notes[1] is None
    pairs = fl.ols(
        "y ~ x | firm^g", DATA.filter(~((pl.col("firm") == "f1") & (pl.col("g") == "b")))
    )
    assert pairs.predict(new)["prediction"].is_null().to_list() == [True, False, True]


def test_an_unseen_level_cannot_be_ranked():
    ranked = DATA.to_pandas().astype({"g": pd.CategoricalDtype(list("abc"), ordered=True)})
    found = fl.ols('y ~ (g > "a")', ranked).predict({"g": ["a", "zz", "c"]})
    assert found["prediction"].is_null().to_list() == [False, True, False]


@pytest.mark.parametrize("ask", ["predict", "score"])
def test_strict_refuses_all_but_a_gap(ask):
    ask = getattr(fl.ols("y ~ log(x) + g", DATA), ask)
    with pytest.raises(fl.DataError, match="`g` is `zz` in row 2, a level"):
        ask(NEW, strict=True)
    with pytest.raises(fl.DataError, match=r"Row 2 cannot be predicted: `log\(x\)`"):
        ask(NEW[[0, 3]], strict=True)
    assert str(ask(NEW[[0, 2]], strict=True)) == str(ask(NEW[[0, 2]]))


@pytest.mark.parametrize("ask", ["predict", "score"])
def test_it_refuses_if_no_row_can_be_predicted(ask):
    with pytest.raises(fl.DataError, match=r"No row.*Row 1: `g` is `zz`"):
        getattr(fl.ols("y ~ log(x) + g", DATA), ask)(NEW[1:4], block_rows=1)


def test_scalars_stand_for_every_row():
    assert fl.ols("price ~ size", HOUSES).predict({"size": 22})["prediction"].to_list() == [
        pytest.approx(295.2)
    ]
    fit = fl.ols("y ~ x + g", DATA)
    expected = fit.predict({"x": [2.0, 2.0], "g": ["a", "b"]})
    assert fit.predict({"x": np.float64(2), "g": ["a", "b"]}).equals(expected)


KEPT = pl.DataFrame(
    {
        "code": ["007", "8", None],
        "id": [2**60 + 1, 2, 3],
        "day": [date(2024, 1, 31), None, date(1960, 2, 1)],
        "at": [datetime(2024, 1, 31, 9, 30, 1), datetime(2024, 2, 1), None],
        "share": [0.5, 2.0, None],
        "size": [22, None, 30],
    }
)


@pytest.mark.parametrize("form", ["polars", "dict", "rows", "arrow", "csv", "parquet"])
def test_kept_columns_come_through_as_they_were(form, tmp_path):
    new = {"polars": KEPT, "dict": KEPT.to_dict(as_series=False), "rows": KEPT.to_dicts()}
    new |= {"arrow": KEPT.to_arrow()}
    if form not in new:
        new[form] = tmp_path / f"new.{form}"
        getattr(KEPT, f"write_{form}")(new[form])
    fit = fl.ols("price ~ size", HOUSES, impute=True)
    found = fit.predict(new[form], keep=KEPT.columns, block_rows=2)
    is_file = form in ("csv", "parquet")  # where ids too long for a float are read as text
    expected = KEPT.cast({"id": pl.String}) if is_file else KEPT
    assert found[:, : KEPT.width].to_dicts() == expected.to_dicts()


def test_kept_columns_of_pandas_and_their_names():
    fit = fl.ols("price ~ size", HOUSES)
    new = pd.DataFrame({"size": [1, 2], "note": ["1", np.nan]}, pd.Index([7, 9], name="id"))
    found = fit.predict(new, keep=["id", "note"])
    assert found.select("id", "note_", "note").rows() == [(7, "1", None), (9, None, None)]
    with pytest.raises(fl.FitlineError, match=r"`sise` is not a column.*`size`"):
        fit.predict(new, keep="sise")


def test_the_command_counts_odd_rows_and_passes_on_the_reading_notes(tmp_path):
    model, new = tmp_path / "model.json", tmp_path / "new.csv"
    fl.ols("y ~ x + g", DATA).save(model)
    new.write_text("id,x,g,y\n01,2,a,5\n02,N/A,b,5\n03,2,=zz,5\n")
    done = run("predict", model, new, "--keep", "id")
    table = pl.read_csv(io.StringIO(done.stdout), infer_schema=False)
    assert table["id"].to_list() == ["01", "02", "03"]
    assert "2 of 3 rows could not be predicted" in done.stderr
    assert "`N/A` is read as missing" in done.stderr
    scored = run("predict", model, new, "--score")
    assert json.loads(scored.stdout)["n_dropped"] == 2 and "2 of 3 rows" in scored.stderr
    refused = run("predict", model, new, "--strict")
    assert (refused.exit_code, refused.stdout) == (2, "")


def test_a_loaded_model_is_fitted_to_new_data(tmp_path):
    first, second, model = (tmp_path / name for name in ("a.csv", "b.csv", "model.json"))
    DATA[:30].write_csv(first)
    DATA[30:].with_columns(pl.col("x").shift(2)).write_csv(second)
    fl.ols("y ~ scale(x) + g", first, impute=True, se="HC1").save(model)
    expected = fl.ols("y ~ scale(x) + g", second, impute=True, se="HC1")
    assert fl.load(model).refit(data=second).table().equals(expected.table())
    assert json.loads(run("refit", model, second, "--json").stdout)["coef"] == expected.coef
    with pytest.raises(fl.FitlineError, match=r"refit\(data="):
        fl.load(model).refit()


def test_fitted_values_and_residuals_of_the_five_houses():
    fit = fl.ols("price ~ size", {"size": [*HOUSES["size"], 9], "price": [*HOUSES["price"], None]})
    assert fit.residuals.to_list() == pytest.approx([-4, 8, 0, -8, 4, None])
    assert fit.fitted.to_list() == pytest.approx([204, 242, 280, 318, 356, None])
    assert fit.predict()["note"].to_list() == [None] * 5 + ["`price` is missing"]
    assert not hasattr(fit.detached(), "fitted")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | firm", {"block_rows": 7}),
        ("y ~ x", {"method": "gls", "errors": "ar1", "time": "t"}),
        ("y ~ x", {"se": "HAC", "time": "t", "weights": "x"}),
        ("y ~ x", {"by": "g"}),
        ("y ~ x", {"method": "ridge"}),
    ],
)
def test_the_fitted_table_keeps_its_order_and_its_dropped_rows(formula, options, tmp_path):
    DATA.write_csv(path := tmp_path / "data.csv")
    fit = fl.fit(formula, path, where="t != 5", **options)
    is_dropped = ((DATA["t"] == 5) | ((DATA["firm"] == "alone") & ("|" in formula))).to_numpy()
    expected = np.where(is_dropped[:, None], np.nan, fit.predict(DATA)[:, :5].to_numpy())
    found = fit.predict(keep="t")
    assert found["t"].equals(DATA["t"])
    assert found["note"].is_not_null().to_list() == is_dropped.tolist()
    np.testing.assert_allclose(found[:, 1:6].to_numpy(), expected)
    np.testing.assert_allclose(fit.residuals.to_numpy(), DATA["y"].to_numpy() - expected[:, 0])


@pytest.mark.parametrize("impute", [False, True])
def test_a_word_among_numbers_costs_only_its_row(impute, tmp_path):
    fit, path = fl.ols("price ~ size", HOUSES, impute=impute), tmp_path / "new.csv"
    path.write_text("id,size\n1,22\n2,big\n3,1.250\n")
    for new in (path, {"size": [22, "big", 1.25]}):
        found = fit.predict(new, block_rows=2)
        assert found["prediction"].to_list() == pytest.approx([295.2, None, 137.5])
        assert found["note"][1] == "`size` is `big`, which is not a number"
    with pytest.raises(fl.DataError, match="holds numbers, but row 2"):
        fit.predict(path, strict=True)
    path.write_text('id,size\n1,"22,5"\n2,big\n3,1.250\n')  # now the numbers are in doubt too
    with pytest.raises(fl.DataError, match="holds numbers, but row 2"):
        fit.predict(path)


@pytest.mark.parametrize("text", ["size\n1\n\n3\n", "id,size\na,1\n,\nb,3\n"])
def test_an_empty_line_is_no_row_and_a_note_says_so(text):
    blocks = fl.ols("price ~ size", HOUSES).predict_blocks(io.StringIO(text))
    assert sum(map(len, blocks)) == 2
    assert "nothing in any cell, starting at line 3" in " ".join(blocks.notes)


def test_a_lone_row_that_its_group_cannot_estimate_is_null_and_not_refused():
    data = {"shop": list("ppppqqqq"), "day": list("aabbbbcc"), "y": [1, 2, 4, 6, 3, 5, 8, 9]}
    fits = fl.ols_by("y ~ day", data, by="shop")
    (row,) = fits.predict({"shop": "q", "day": "a"}).to_dicts()
    assert row["prediction"] is None
    assert "do not determine" in row["note"]
