"""A fit outlives its Dask client."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fitline as fl

distributed = pytest.importorskip("distributed")
ROWS = pl.DataFrame(dict(zip("yx", np.random.default_rng(0).normal(size=(2, 90)), strict=True)))


def local_client():
    return distributed.Client(processes=False, n_workers=1, dashboard_address=None)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "dask"])
def test_later_passes_run_here(form, tmp_path):
    import dask.dataframe as dd

    data = {"frame": ROWS, "dask": dd.from_pandas(ROWS.to_pandas(), npartitions=3)}.get(form)
    if data is None:
        getattr(ROWS, f"write_{form}")(data := tmp_path / f"rows.{form}")
    with local_client() as client:
        fit = fl.ols("y ~ x", data, client=client)
    expected = fl.ols("y ~ x", ROWS)
    assert_frame_equal(fit.influence(), expected.influence())
    assert_frame_equal(fit.predict(ROWS), expected.predict(ROWS))
    assert_frame_equal(fit.refit(se="HC1").table(), expected.refit(se="HC1").table())


def test_rows_that_only_the_cluster_held_are_refused():
    import dask.dataframe as dd

    with local_client() as client:
        data = dd.from_pandas(ROWS.to_pandas(), npartitions=3).persist()
        fit = fl.ols("y ~ x", data, client=client)
    with pytest.raises(fl.FitlineError, match="client that held the rows has closed"):
        fit.influence()
