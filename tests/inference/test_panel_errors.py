"""Panel Newey-West errors, the declared unit, and clusters of two columns, on a synthetic panel."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline as fl


def synthetic_panel(seed=0):
    random = np.random.default_rng(seed)
    firm, year = np.repeat(np.arange(12), 9), np.tile(np.arange(2001, 2010), 12)
    x, y = random.normal(size=(2, 108)) + random.normal(size=(2, 12))[:, firm]
    rows = pl.DataFrame({"firm": firm, "year": year, "region": firm // 3, "x": x, "y": y})
    return rows.filter(random.random(108) < 0.85)


def by_definition(rows, times, lags):
    matrix, y = np.column_stack([np.ones(len(rows)), rows["x"]]), rows["y"].to_numpy()
    scores = matrix * (y - matrix @ np.linalg.lstsq(matrix, y)[0])[:, None]
    firm, times = rows["firm"].to_numpy(), np.asarray(times, float)
    weights = np.maximum(1 - abs(times - times[:, None]) / (lags + 1), 0) * (firm == firm[:, None])
    bread = np.linalg.inv(matrix.T @ matrix)
    return bread @ scores.T @ weights @ scores @ bread


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 8), st.sampled_from([None, 1, 5, 40]), st.booleans())
def test_newey_west_stays_within_units_and_respects_gaps(lags, block_rows, shuffled):
    rows = synthetic_panel().sample(fraction=1, shuffle=shuffled, seed=0)
    fit = fl.ols("y ~ x", rows, unit="firm", time="year", lags=lags, block_rows=block_rows)
    assert fit.vcov == pytest.approx(by_definition(rows, rows["year"], lags))


def test_without_time_each_units_rows_are_its_periods():
    rows = synthetic_panel().sort("year")
    places = rows.select(pl.col("x").cum_count().over("firm"))["x"]
    fit = fl.ols("y ~ x", rows).with_se(unit="firm", lags=2)
    assert fit.vcov == pytest.approx(by_definition(rows, places, 2))


def test_the_output_says_which_estimator_was_used():
    fit = fl.ols("y ~ x", synthetic_panel(), time="year", lags=2)
    assert "Driscoll-Kraay" in fit.to_dict()["errors"]["description"]
    assert "panel Newey-West" in fit.with_se(unit="firm", lags=2).to_dict()["errors"]["description"]


def test_a_repeated_unit_and_time_is_refused_with_both_rows():
    rows = synthetic_panel()
    with pytest.raises(fl.DataError, match=f"Rows 3 and {len(rows) + 1} both"):
        fl.ols("y ~ x", pl.concat([rows, rows[2]]), unit="firm", time="year", lags=1)


@pytest.mark.parametrize("se", [None, "HAC"])
def test_a_declared_unit_is_clustered_by(se):
    rows = synthetic_panel()
    fit = fl.ols("y ~ x", rows, unit="firm", time="year", se=se)
    assert fit.table().equals(fl.ols("y ~ x", rows, cluster="firm").table())
    assert any("`firm`" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("effects", "cluster"), [("wave + year", "wave"), ("year", "wave"), ("region + year", "region")]
)
def test_the_unit_counts_whatever_its_name(effects, cluster):
    rows = synthetic_panel().rename({"firm": "wave"})
    assert fl.ols(f"y ~ x | {effects}", rows, unit="wave").errors.chosen.cluster == (cluster,)


@pytest.mark.parametrize("name", ["region^year", "region:year"])
def test_two_columns_make_one_cluster_variable(name, tmp_path):
    rows = synthetic_panel().with_columns(cell=pl.col("region") * 10_000 + pl.col("year"))
    expected = fl.ols("y ~ x", rows, cluster="cell").se
    fit = fl.ols("y ~ x", rows, cluster=name)
    assert fit.se == pytest.approx(expected)
    assert fl.ols("y ~ x", rows).with_se(cluster=name).se == pytest.approx(expected)
    fit.save(tmp_path / "model.json")
    assert fl.load(tmp_path / "model.json").se == fit.se

    so_named = fl.ols("y ~ x", rows.with_columns(pl.col("firm").alias(name)), cluster=name)
    assert so_named.se == pytest.approx(fl.ols("y ~ x", rows, cluster="firm").se)
