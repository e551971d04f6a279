import json
import sys
from datetime import date

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from fitline.exceptions import DataError

DATA = {"y": [1.234, None, 1e-12], "g": ["b", "None", "a"], "day": [date(1970, 1, 2)] * 3}
EXPECTED = DATA | {"day": [1, 1, 1]}
FRAME = pl.DataFrame(DATA)
WRITERS = {
    "a.parquet": FRAME.write_parquet,
    "a.arrow": FRAME.write_ipc,
    "a.arrows": FRAME.write_ipc_stream,
    "a.jsonl": FRAME.write_ndjson,
    "a.json": FRAME.write_json,
    "a.xlsx": FRAME.write_excel,
    "a.ods": lambda path: pd.DataFrame(DATA).to_excel(path, index=False),
    "a.csv.zst": lambda path: FRAME.write_csv(path, compression="zstd"),
    "text.xls": lambda path: FRAME.write_csv(path, separator="\t"),
    "a.dta": lambda path: pyreadstat.write_dta(FRAME, str(path)),
    "a.sav": lambda path: pyreadstat.write_sav(FRAME, str(path)),
    "a.xpt": lambda path: pyreadstat.write_xport(FRAME, str(path)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(read, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    assert read(path).columns == EXPECTED
    with path.open("rb") as file:
        assert read(file, "g ghost").columns == {"g": DATA["g"]}
    assert read(path, "ghost").table.n_rows == 3


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "text.xls"])
def test_truncated_files_are_refused_by_name(read, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match=name):
        read(path)


def test_password_protected_files(read, saved):
    workbook = b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le")
    for path in (saved(workbook, "a.xlsx"), saved(b"PARE\x00" + bytes(50), "a.parquet")):
        with pytest.raises(DataError, match=f"{path.name} is password-protected"):
            read(path)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
    return path


def test_the_sheet_and_header_are_found_by_the_wanted_names(read, tmp_path):
    rows = [[], ["Sales"], ["y", "g"], [1, "a"], [], [2, "b"], [3, "Total"]]
    path = workbook(tmp_path / "a.xlsx", Empty=[], Notes=[["hello"]], Data=rows, Old=[["y"], [9]])
    table = read(path, "y g")
    assert table.columns == {"y": [1, 2], "g": ["a", "b"]}
    for phrase in ("`Data`", "row 3", "`Total`"):
        assert phrase in table.notes
    assert read(path, "y", sheet="Old")["y"] == read(path, "y", sheet=4)["y"] == [9]
    with pytest.raises(DataError, match="Did you mean `Data`"):
        read(path, "y", sheet="data")


def test_a_late_text_cell_neither_vanishes_nor_rounds_the_numbers(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["y"], *[[1.23456789e-12]] * 1100, ["?"]])
    with pytest.raises(DataError, match=r"row 1101 of a\.xlsx has `\?`"):
        read(path)
    assert read(path, missing="?")["y"][-2:] == [1.23456789e-12, None]


def test_text_cells_follow_the_sheet_s_decimal_mark_and_number_cells_do_not(read, tmp_path):
    rows = [["text", "number"], ["1.234", 1.234], ["2,5", 2.345]]
    table = read(workbook(tmp_path / "a.xlsx", Data=rows))
    assert table.columns == {"text": [1234, 2.5], "number": [1.234, 2.345]}


def test_json_keys_may_come_and_go(read, saved, tiny_memory):
    rows = [{"y": 1}] * 100 + [{"g": "a", "y": 2.5}]
    content = "".join(json.dumps(row) + "\n" for row in rows)
    assert read(saved(content, "a.jsonl"))["g"] == [None] * 100 + ["a"]
    with pytest.raises(DataError, match=r"Line 103 of a\.jsonl"):
        read(saved(content + '\n{"y": ', "a.jsonl"))


def test_value_labels(read, tmp_path):
    frame = pd.DataFrame({"grade": [2.0, 1.0, None], "age": [30.0, 99.0, 40.0]})
    labels = {"grade": {1: "low", 2: "high"}, "age": {99: "refused"}}
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_value_labels=labels)
    table = read(tmp_path / "a.sav")
    assert table.columns == {"grade": ["high", "low", None], "age": [30, 99, 40]}
    assert table.table.fields["grade"].order == ("low", "high")
    assert "99 for `refused`" in table.notes
    assert read(tmp_path / "a.sav", value_labels=False)["grade"] == [2, 1, None]


def test_a_missing_extra_is_named(read, saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match=r"\.\[stata\]"):
        read(saved("<stata_dta>", "a.dta"))


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_an_order_saved_by_pandas_is_kept(read, tmp_path, writer):
    frame = pd.DataFrame({"g": pd.Categorical(["high", "low"], ["low", "high"], ordered=True)})
    getattr(frame, writer)(tmp_path / "a")
    table = read(tmp_path / "a")
    assert (table.table.fields["g"].order, table["g"]) == (("low", "high"), ["high", "low"])
