import errno
import io
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import polars as pl
import pytest

from fitline.exceptions import DataError

LONG = {"y": [row / 4 for row in range(300)], "g": ["a"] * 299 + ["late"]}


def test_files_may_differ_in_column_order_and_type(read, saved, tmp_path):
    first = saved("y,g\n1,a\n", "part.2.csv")
    second = saved("g;y;extra\nb;2,5;0\n", "part.10.csv")
    saved("", "_SUCCESS")
    for data in (tmp_path, str(tmp_path / "part*"), [first, second]):
        assert read(data, "y g").columns == {"y": [1, 2.5], "g": ["a", "b"]}
    with pytest.raises(DataError, match=r"part\.2\.csv has no column `extra`"):
        read(tmp_path, "y extra")


@pytest.mark.parametrize("streamed", [False, True])
def test_hive_partitions(read, tmp_path, request, streamed):
    if streamed:
        request.getfixturevalue("tiny_memory")
    frame = pl.DataFrame(LONG).with_columns(year=2023 + (pl.col("y") > 9).cast(pl.Int64))
    frame.write_parquet(tmp_path, partition_by=["year", "g"])
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path.read_bytes(), columns=["y"]).write_parquet(path)
    for data in (tmp_path, f"{tmp_path}/**/*.parquet"):
        assert read(data).columns == frame.to_dict(as_series=False)


def test_parquet_files_of_different_types(read, tmp_path, tiny_memory):
    pl.DataFrame({"y": [1] * 99, "g": [None] * 99, "id": [7] * 99}).write_parquet(tmp_path / "1.pq")
    pl.DataFrame({"id": ["x"], "g": ["a"], "y": [2.5]}).write_parquet(tmp_path / "2.pq")
    columns = read(tmp_path, labels=["id"]).columns
    assert [values[-2:] for values in columns.values()] == [[1, 2.5], [None, "a"], ["7", "x"]]
    with pytest.raises(DataError, match=r"`id` holds numbers.*2\.pq"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("dta.csv", "no file.*Did you mean `data.csv`"),
        ("*.parquet", "No file matches"),
        (".", "several formats"),
        ("y,x\n1,2\n", "not a path"),
        ("file:///nowhere/data.csv", "no file"),
        ("nosuch://a/data.csv", "Protocol not known"),
    ],
)
def test_paths_that_lead_nowhere(read, saved, monkeypatch, path, message):
    monkeypatch.chdir(saved("y\n1\n").parent)
    saved("{}", "about.json")
    with pytest.raises(DataError, match=message):
        read(path)


@pytest.mark.parametrize("writer", ["write_parquet", "write_ipc"])
def test_a_streamed_file_that_changes_is_refused(read, tmp_path, tiny_memory, writer):
    path = tmp_path / "a [1]"
    getattr(pl.DataFrame(LONG), writer)(path)
    table = read(path)
    assert len(table.table.parts) > 5
    assert table.columns == LONG
    table.table.confirm()
    getattr(pl.DataFrame(LONG).head(5), writer)(path)
    with pytest.raises(DataError, match="has changed"):
        table.table.confirm()
    with pytest.raises(DataError, match="has changed"):
        table.table.parts[-1].load()


def test_a_giant_row_group_is_read_once(read, tmp_path, tiny_memory, monkeypatch):
    monkeypatch.setattr("fitline.sources.readers.columnar.LARGEST_GROUP", 100)
    pl.DataFrame(LONG).write_parquet(tmp_path / "a.parquet")
    table = read(tmp_path / "a.parquet")
    (tmp_path / "a.parquet").unlink()
    assert table.columns == LONG


def test_spilled_rows_leave_no_file_and_load_anywhere(read, tiny_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = read(io.StringIO(pl.DataFrame(LONG).write_csv()))
    assert table.columns == LONG
    assert not list(tmp_path.iterdir())
    parts = table.table.parts
    with ThreadPoolExecutor(4) as pool:
        blocks = list(pool.map(lambda part: pickle.loads(pickle.dumps(part)).load(), parts))
    assert [value for block in blocks for value in block.columns["y"]] == LONG["y"]


def test_a_full_disk_is_a_refusal(read, saved, tiny_memory, monkeypatch):
    full = mock.Mock(**{"write.side_effect": OSError(errno.ENOSPC, "No space left on device")})
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: full)
    with pytest.raises(DataError, match=r"No space left.*TMPDIR"):
        read(saved(pl.DataFrame(LONG).write_csv()))
    full.close.assert_called()
