"""A Dask DataFrame is computed once, as a whole."""

import numpy as np
import pandas as pd
import pytest

from fitline.sources.store import Store

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

ROWS = pd.DataFrame({"y": np.arange(2000.0), "g": ["a", "b"] * 1000})


@pytest.fixture(params=["threads", "sync", "processes", "client", "default client"])
def client(request):
    if "client" not in request.param:
        with dask.config.set(scheduler=request.param):
            yield None
        return
    with distributed.Client(
        processes=False,
        n_workers=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as running:
        yield running if request.param == "client" else None


def test_a_shuffle_neither_loses_nor_repeats_a_row(read, client, tmp_path):
    log = tmp_path / "calls"

    def dealt(part):
        with log.open("a") as file:
            file.write(".")
        return part.assign(hand=np.random.default_rng().integers(100, size=len(part)))

    frame = dd.from_pandas(ROWS, 4).map_partitions(dealt, meta=ROWS.assign(hand=0))
    assert sorted(read(frame.shuffle("hand"), "y", client=client)["y"]) == ROWS.y.tolist()
    assert log.read_text() == "...."


def test_a_named_index_is_a_column(read):
    frame = dd.from_pandas(ROWS, 3).groupby("g").sum()
    assert read(frame, "y g").columns == {"y": [999_000, 1_000_000], "g": ["a", "b"]}
    assert read(frame, "g").columns == {"g": ["a", "b"]}


def test_partitions_wait_on_disk_and_keep_their_order(read, tiny_memory, monkeypatch):
    held, keep = [], Store.keep

    def watched(store, column):
        kept = keep(store, column)
        held.append(kept is column)
        return kept

    monkeypatch.setattr(Store, "keep", watched)
    assert read(dd.from_pandas(ROWS, 7)).columns == ROWS.to_dict("list")
    assert held and not any(held)
