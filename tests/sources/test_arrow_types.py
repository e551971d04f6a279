"""Arrow's types mean the same in tables, streams, Feather and Parquet as they do in pandas."""

import io
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import fitline as fl
from fitline.exceptions import DataError

FORMS = ["table", "batch", "reader", "feather", "stream file", "parquet"]


def held_as(form, table, folder):
    path = folder / "rows"
    if form == "feather":
        feather.write_feather(table, path, chunksize=2)
    elif form == "parquet":
        parquet.write_table(table, path, row_group_size=2)
    elif form == "stream file":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
    else:
        batch, reader = table.to_batches()[0], table.to_reader(max_chunksize=2)
        return {"table": table, "batch": batch, "reader": reader}[form]
    return path


def day(*parts):
    return (date(*parts) - date(1970, 1, 1)).days


@pytest.fixture(params=["whole", "in parts", "beside an offset"])
def beside(request):
    """More columns, of which an offset sends a file through pyarrow."""
    if request.param == "in parts":
        request.getfixturevalue("tiny_memory")
    offset = {"t": pd.Timestamp("2020-01-01T00:00+05:30")}
    return offset if request.param == "beside an offset" else {}


@pytest.mark.parametrize("form", FORMS)
def test_categories_and_periods_are_as_in_pandas(read, tmp_path, form, beside):
    frame = pd.DataFrame(
        {
            "arm": pd.Categorical(["low", "high", None, "placebo"], ["placebo", "low", "high"]),
            "size": pd.Categorical(["L", "L", "S", "S"], ["S", "M", "L"], ordered=True),
            "dose": pd.Categorical([10, 2, None, 1]),
            "share": pd.Categorical([0.5, 2.0, 10.0, 0.5]),
            "quarter": pd.PeriodIndex(["2020Q1", "2020Q2", None, "1969Q4"], freq="Q"),
        }
    )
    frame = pd.concat([frame] * 10, ignore_index=True)
    table = pa.Table.from_pandas(frame.assign(**beside))
    found, wanted = read(held_as(form, table, tmp_path), list(frame)), read(frame)
    assert (found.columns, found.table.fields) == (wanted.columns, wanted.table.fields)
    assert [(field.order, field.ordered) for field in found.table.fields.values()] == [
        (("placebo", "low", "high"), False),
        (("S", "M", "L"), True),
        (("1", "2", "10"), False),
        (("0.5", "2", "10"), False),
        (None, False),
    ]
    assert found["quarter"][:4] == [day(2020, 1, 1), day(2020, 4, 1), None, day(1969, 10, 1)]


@pytest.mark.parametrize("form", FORMS[:-1])
def test_bins_and_numbers_keep_their_declared_order(read, tmp_path, form):
    bins, ranks = pd.cut([7, 1, 12], [0, 5, 10, 20]), pd.Categorical([1, 3, 2], [3, 2, 1])
    table = pa.Table.from_pandas(pd.DataFrame({"bin": bins, "rank": ranks, "y": 1.5}))
    assert read(table, "bin").table.fields["bin"].order == ("(0, 5]", "(5, 10]", "(10, 20]")
    assert read(held_as(form, table, tmp_path), "y")["y"] == [1.5] * 3
    ranked = read(held_as(form, table.select(["rank"]), tmp_path))
    assert ranked.table.fields["rank"].order == ("3", "2", "1")


@pytest.mark.parametrize("form", FORMS)
def test_a_polars_categorical_declares_no_order(read, tmp_path, form):
    table = pl.DataFrame({"g": pl.Series(["z", "a", "z"], dtype=pl.Categorical)}).to_arrow()
    found = read(held_as(form, table, tmp_path))
    assert (found["g"], found.table.fields["g"].order) == (["z", "a", "z"], None)


def test_dictionaries_that_differ_declare_no_order(read):
    chunks = [pa.array(rows).dictionary_encode() for rows in (["z", "a"], ["m", None, "z"])]
    found = read({"g": pa.chunked_array(chunks)})
    assert (found["g"], found.table.fields["g"].order) == (["z", "a", "m", None, "z"], None)


def test_a_duckdb_enum_declares_its_order(read):
    query = duckdb.sql("select unnest(['a', 'z'])::enum('z', 'a') as g")
    assert read(query).table.fields["g"].order == ("z", "a")


ODD = {
    "offset": pa.array([1, 2], pa.timestamp("us", "+05:30")),
    "unknown zone": pa.array([1, 2], pa.timestamp("us", "Nowhere/Town")),
    "nested offset": pa.array([[1], [2]], pa.list_(pa.timestamp("us", "+05:30"))),
    "list view": pa.array([[1], [2]], pa.list_view(pa.int8())),
    "wide decimal": pa.array([Decimal(1)] * 2, pa.decimal256(50, 2)),
    "map": pa.array([[("a", 1)]] * 2, pa.map_(pa.string(), pa.int8())),
    "extension": pa.array([bytes(16)] * 2, pa.uuid()),
    "pandas interval": pa.array(pd.interval_range(0, 2).array),
    "interval": pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval()),
    "union": pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([1, 2])]),
    "runs": pa.RunEndEncodedArray.from_arrays([2], [1]),
}
NOT_IN_PARQUET = ("interval", "union", "runs")


@pytest.mark.parametrize("form", [*FORMS, "pandas"])
def test_an_unused_column_may_hold_anything(read, tmp_path, form, capfd):
    for kind, odd in ODD.items():
        table = pa.table({"odd": odd, "y": [1.5, 2.5]})
        if form == "pandas":
            data = pd.DataFrame({"odd": pd.arrays.ArrowExtensionArray(odd), "y": [1.5, 2.5]})
        elif form == "parquet" and kind in NOT_IN_PARQUET:
            continue
        else:
            data = held_as(form, table, tmp_path)
        assert read(data, "y")["y"] == [1.5, 2.5], kind
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", FORMS)
def test_unused_columns_may_share_a_name(read, tmp_path, form):
    table = pa.table([[1], [2], [3]], names=["id", "y", "id"])
    assert read(held_as(form, table, tmp_path), "y")["y"] == [2]
    assert read(held_as(form, table, tmp_path), "ghost").table.n_rows == 1


@pytest.mark.parametrize(
    "odd", ["interval 1 day", "timetz '10:00:00+05:30'", "1::variant", "'1'::bit"]
)
def test_duckdb_s_own_types_may_go_unused(read, tmp_path, odd, capfd):
    query = duckdb.sql(f"select {odd} as odd, 2.5::double as y")
    query.write_parquet(str(tmp_path / "a.parquet"))
    assert read(query, "y")["y"] == read(tmp_path / "a.parquet", "y")["y"] == [2.5]
    assert capfd.readouterr().err == ""


def test_a_duckdb_join_keeps_its_order_and_may_repeat_a_name(read):
    query = duckdb.sql('select 1 id, range as "a y", 2 id from range(3) order by range desc')
    assert read(query, ["a y"])["a y"] == [2, 1, 0]


@pytest.mark.parametrize("writer", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_types_that_only_polars_has(read, tmp_path, writer):
    getattr(pl.DataFrame({"y": pl.Series([3], dtype=pl.Int128)}), writer)(tmp_path / "a")
    assert read(tmp_path / "a")["y"] == [3]


def test_intervals_are_durations_unless_they_count_months(read):
    assert read(duckdb.sql("select unnest([interval 36 hour, null]) as v"))["v"] == [1.5, None]
    with pytest.raises(DataError, match="`v` holds intervals of months"):
        read(duckdb.sql("select interval 1 month as v"))


@pytest.mark.parametrize("form", FORMS)
def test_used_columns_that_polars_lacks(read, tmp_path, form):
    moments = pa.array([43_200_000, None], pa.timestamp("ms", "+05:30"))
    table = pa.table({"t": moments, "d": pa.array([Decimal("0.1"), None], pa.decimal256(50, 2))})
    found = read(held_as(form, table, tmp_path))
    assert found.columns == {"t": [0.5, None], "d": [0.1, None]}
    assert found.table.fields["t"].zone == "+05:30"
    with pytest.raises(DataError, match="`v` holds list_view"):
        read(held_as(form, pa.table({"v": ODD["list view"]}), tmp_path))


@pytest.mark.parametrize(
    ("zone", "name"),
    [(ZoneInfo("Europe/Berlin"), "Europe/Berlin"), (timezone(timedelta(hours=-3.5)), "-03:30")],
)
def test_dates_keep_their_zone(read, zone, name):
    moment = datetime(2024, 3, 1, tzinfo=zone)
    for column in ([moment], pd.Series([moment]), pa.array([moment])):
        found = read({"t": column})
        assert (found["t"], found.table.fields["t"].zone) == ([moment.timestamp() / 86400], name)


@pytest.mark.parametrize("more", [{}, {"id": ODD["offset"], "id ": ODD["offset"]}])
def test_spark_s_far_dates_are_not_clipped(read, tmp_path, more):
    moments = pa.array([datetime(9999, 12, 31), datetime(1500, 1, 1)])
    table = pa.table([moments, *more.values()], names=["t", *map(str.strip, more)])
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    parquet.write_table(table, tmp_path / "a.parquet", **options)
    assert read(tmp_path / "a.parquet", "t")["t"] == [day(9999, 12, 31), day(1500, 1, 1)]


@pytest.mark.skipif(pl.get_index_type() != pl.UInt32, reason="the 64-bit runtime is installed")
def test_more_rows_than_polars_can_count_name_the_runtime(read, saved):
    rows, footer = io.BytesIO(), io.BytesIO()
    parquet.write_table(pa.table({"y": np.ones(1 << 20)}), rows)
    about, one_group = parquet.read_metadata(rows), parquet.read_metadata(rows)
    for _ in range(1 << 12):  # the same row group, listed again and again
        about.append_row_groups(one_group)
    about.write_metadata_file(footer)
    with pytest.raises(DataError, match=r'^a\.parquet has more than .* "polars\[rt64\]"'):
        read(saved(rows.getvalue() + footer.getvalue()[4:], "a.parquet"))


def test_without_pyarrow_the_cause_is_named(tmp_path):
    parquet.write_table(pa.table({"odd": ODD["offset"], "y": [1, 2]}), tmp_path / "a.parquet")
    script = """
import sys
sys.modules["pyarrow"] = None
import duckdb, fitline as fl
print(fl.ols("y ~ 1", duckdb.sql("select range y, interval 1 day from range(5)")).stats.n)
fl.ols("y ~ 1", "a.parquet")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"5"]
    assert b"a.parquet has a column of a type that Polars cannot read" in done.stderr


def test_an_unnamed_index_saved_by_pandas_is_no_predictor(tmp_path):
    frame = pd.DataFrame({"y": [1, 3, 2, 5], "x": [1, 2, 3, 5]}, index=[9, 2, 4, 1])
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (tmp_path / "a.parquet", pa.table(frame), pa.table(frame).to_reader()):
        assert list(fl.ols("y ~ .", data).coef) == ["Intercept", "x"]
