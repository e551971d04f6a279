import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fitline.exceptions import DataError

DATA = {
    "y": [1.5, None, 3.0],
    "n": [1, 2, None],
    "g": ["b", None, "a"],
    "ok": [True, None, False],
    "day": [date(1970, 1, 2), None, date(1970, 1, 11)],
}
EXPECTED = DATA | {"day": [1, None, 10]}
KINDS = {"y": "number", "n": "number", "g": "text", "ok": "boolean", "day": "date"}
CONTAINERS = {
    "lists": lambda: DATA,
    "rows": lambda: pl.DataFrame(DATA).to_dicts(),
    "object arrays": lambda: {name: np.array(values, object) for name, values in DATA.items()},
    "polars": lambda: pl.DataFrame(DATA),
    "polars series": lambda: pl.DataFrame(DATA).to_dict(),
    "lazy": lambda: pl.LazyFrame(DATA),
    "pandas": lambda: pd.DataFrame(DATA, index=[0, 0, 1]),
    "pandas series": lambda: dict(pd.DataFrame(DATA).items()),
    "pandas nullable": lambda: pd.DataFrame(DATA).convert_dtypes(),
    "pandas on arrow": lambda: pa.table(DATA).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": lambda: pa.table(DATA),
    "arrow reader": lambda: pa.table(DATA).to_reader(max_chunksize=2),
    "duckdb": lambda: duckdb.from_arrow(pa.table(DATA)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_table(read, container):
    table = read(CONTAINERS[container]())
    assert (table.columns, table.kinds, table.notes) == (EXPECTED, KINDS, "")
    some = read(CONTAINERS[container](), "G ghost")
    assert (some.columns, list(some.table.header)) == ({"G": DATA["g"]}, list(DATA))
    assert "`G` is the column `g`" in some.notes
    assert read(CONTAINERS[container](), "ghost").table.n_rows == 3


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.ma.masked_equal([1, 9], 9), [1, None]),
        (np.array([1, 2], ">f8"), [1, 2]),
        (np.array([[1], [2]]), [1, 2]),
        (np.array(["1970-01-02T12", "NaT"], "datetime64[h]"), [1.5, None]),
        (np.array([b"a", b"b"]), ["a", "b"]),
        (range(2), [0, 1]),
        ([Decimal("0.1"), pd.NA], [0.1, None]),
        ([timedelta(hours=36), None], [1.5, None]),
        (["a", float("nan")], ["a", None]),
        ([1.234, "2"], [1.234, 2]),
        (pd.Series(pd.to_datetime(["1970-01-02 06:00+06:00", None])), [1, None]),
        (pd.Series(pd.period_range("1970-01", periods=2, freq="M")), [0, 31]),
        (pd.Series(["a", None], dtype="string[python]"), ["a", None]),
        (pd.Categorical([1, 2]), ["1", "2"]),
        (pl.Series([datetime(1970, 1, 2, 12), None]), [1.5, None]),
        (pl.Series([timedelta(hours=36), None]), [1.5, None]),
        (pl.Series(["NA", "1"], dtype=pl.Categorical), ["NA", "1"]),
    ],
)
def test_column_types(read, column, expected):
    assert read({"v": column})["v"] == expected


def test_structured_arrays_and_names_that_are_not_text(read):
    records = np.array([(1.5, "a")], [("y", "f4"), ("g", "U1")])
    assert read(records).columns == {"y": [1.5], "g": ["a"]}
    assert read(pd.DataFrame({2024: [1.0]}), "2024")["2024"] == [1]


def test_categoricals_keep_their_order(read):
    order, values = ("low", "mid", "high"), ["high", "low"]
    ordered = pd.DataFrame({"g": pd.Categorical(values, order, ordered=True)})
    for data in (ordered, pa.table(ordered), {"g": pl.Series(values, dtype=pl.Enum(order))}):
        assert (read(data).table.fields["g"].order, read(data)["g"]) == (order, values)
    unordered = read({"g": pd.Categorical(values, order)}).table.fields["g"]
    assert (unordered.order, unordered.ordered) == (order, False)


def test_each_named_level_of_an_index_is_a_column(read):
    frame = pd.DataFrame({"firm": ["a", "b"], "year": [2020, 2021], "y": [1.5, 2.5]})
    panel = frame.set_index(["firm", "year"])
    assert read(panel, "y firm year").columns == frame.to_dict("list")
    assert read(panel).columns == {"y": [1.5, 2.5]}  # as for `y ~ .`
    assert read(frame.rename_axis("y"), "y")["y"] == [1.5, 2.5]
    months = frame.set_index(pd.period_range("1970-01", periods=2, freq="M", name="month"))
    assert read(months, "month")["month"] == [0, 31]


def test_frames_are_known_by_their_class_and_not_by_their_columns(read):
    class Sales(pd.DataFrame):
        pass

    assert read(Sales({"readline": [1], "dtype": [2]})).columns == {"readline": [1], "dtype": [2]}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_large_frames_are_read_in_place(read, tiny_memory, frame):
    data = frame({"y": np.arange(100.0), "g": ["a"] * 100})
    assert np.shares_memory(read(data, "y").table.parts[0].columns["y"], data["y"].to_numpy())


def test_narwhals_is_imported_only_for_other_libraries_frames():
    script = """
import sys, polars as pl, fitline as fl
rows = pl.DataFrame({"y": [1.0, 3, 2], "x": [1, 2, 4]})
for data in (rows, rows.to_dict(), rows.to_dicts(), rows.to_dict(as_series=False)):
    fl.ols("y ~ x", data)
assert "narwhals" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_large_ids_are_not_rounded(read):
    ids = [2**60, 2**60 + 1]
    for column in (ids, np.array(ids), pl.Series([*ids, None]), pd.array([*ids, None])):
        assert read({"id": column}, labels=["id"])["id"][:2] == [str(value) for value in ids]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1, 2], "x": [1]}, "`y` has 2, `x` 1"),
        ({"y": 3}, "`y` must be a list"),
        ({"y": np.ones((2, 2))}, "shape"),
        ({"y": [[1], [2]]}, "`y` holds list"),
        ({"y": np.array([1j])}, "`y` holds complex"),
        ({"y": pd.Series([1, 2]), "x": pd.Series([1, 2], index=[1, 0])}, "index"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), "both called `y`"),
        (np.ones((2, 2)), "ols_arrays"),
        (None, "not NoneType"),
        (pl.Series([1]), "not Series"),
        (pl.LazyFrame({"y": ["a"]}).cast(pl.Int64), "cannot be read"),
    ],
)
def test_refusals(read, data, message):
    with pytest.raises(DataError, match=message):
        read(data)


def test_unused_columns_are_not_judged(read):
    assert read({"y": [1, 2], "junk": [[], "?", 3]}, "y")["y"] == [1, 2]


def test_small_inputs_are_copied(read):
    frame = pd.DataFrame({"y": [1.0, 2.0]})
    table = read(frame)
    frame.loc[0, "y"] = 9.0
    assert table["y"] == [1, 2]


def test_large_inputs_are_used_in_place_and_watched(read, tiny_memory):
    matrix = np.arange(200, dtype=np.float32).reshape(100, 2)
    table = read({"y": matrix[:, 1]}).table
    assert np.shares_memory(table.parts[0].columns["y"], matrix)
    table.confirm()
    matrix[5, 1] = 0
    with pytest.raises(DataError, match="`y` has changed"):
        table.confirm()


@pytest.mark.parametrize("frame", [pl.DataFrame, lambda data: pd.DataFrame(data).convert_dtypes()])
def test_large_conversions_happen_part_by_part(read, tiny_memory, frame):
    data = {"n": [1, None] * 50, "g": ["a"] * 99 + ["late"]}
    table = read(frame(data))
    first, *_, last = (part.load().columns["g"] for part in table.table.parts)
    assert table.columns == data
    assert first.labels is last.labels
    table.table.confirm()


def test_pandas_works_without_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from fitline.sources import open_table
frame = pd.DataFrame({"y": [1.0, 2.0], "n": pd.array([1, None]), "g": ["a", None]})
column = open_table(frame, ["y", "n", "g"]).parts[0].columns["g"]
assert column.codes.tolist() == [0, -1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
