import io

import pandas as pd
import polars as pl
import pytest

from fitline.exceptions import DataError

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")

DATA = {"y": [row / 4 for row in range(200)], "g": ["a"] * 199 + ["late"]}
CSV = pl.DataFrame(DATA).write_csv()


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def short_ranges(monkeypatch):
    monkeypatch.setattr("fitline.sources.cluster.RANGE_BYTES", 400)


def loaded_on_workers(client, table):
    def values(part):
        return part.load().columns["y"].tolist()

    return [y for part in table.table.parts for y in client.submit(values, part).result()]


def test_a_dask_frame_without_a_client(read):
    assert read(dd.from_pandas(pd.DataFrame(DATA), npartitions=3)).columns == DATA


def test_every_source_loads_on_workers(read, client, saved, tmp_path, tiny_memory, short_ranges):
    pl.DataFrame(DATA).write_parquet(tmp_path / "a.parquet")
    frame = dd.from_pandas(pd.DataFrame(DATA), npartitions=3)
    for data in (DATA, frame, tmp_path / "a.parquet", saved("Title\n" + CSV), io.StringIO(CSV)):
        table = read(data, "y g", client=client)
        assert len(table.table.parts) > 1
        assert table.columns == DATA
        assert loaded_on_workers(client, table) == DATA["y"]


def test_ranges_neither_split_a_cell_nor_lose_the_line(read, client, saved, short_ranges):
    cell = "a\n" + "1,b\n" * 300 + "c"
    assert read(saved(f'{CSV}7,"{cell}"\n'), client=client)["g"] == [*DATA["g"], cell]
    with pytest.raises(DataError, match=r"Line 202 of data\.csv"):
        read(saved(CSV + "7\n"), client=client)
    with pytest.raises(DataError, match=r"row 201 of data\.csv"):
        read(saved(CSV + "?,a\n"), client=client)


def test_parts_survive_the_loss_of_a_worker(read, client, saved, short_ranges):
    table = read(saved(CSV), client=client)
    assert table.columns == DATA
    holder = next(iter(client.who_has(table.table.parts).values()))[0]
    client.restart_workers([holder])
    assert loaded_on_workers(client, table) == DATA["y"]
