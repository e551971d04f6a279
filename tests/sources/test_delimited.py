import bz2
import csv
import gzip
import io
import lzma
import sys
import zipfile
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitline.exceptions import DataError

CLEAN = "y,x,città\n1.5,10,Zürich\n2.25,,Köln\n-3,30,Zürich\n"
EXPECTED = {"y": [1.5, 2.25, -3], "x": [10, None, 30], "città": ["Zürich", "Köln", "Zürich"]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("data.csv"), content)  # a fixed date, not the clock's
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after": CLEAN.replace(",", ", ").replace("Köln", '"Köln"'),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without mark": CLEAN.encode("utf-16-be"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "titles": "Survey of y, 2024\nResponse;y\n\n" + EUROPEAN,
    "long preamble": "# an extract of y, by city\n" * 60 + CLEAN,
    "semicolon in a name": CLEAN.replace("\n", ",\n").replace(",\n", ",a; b\n", 1),
    "empty rows": "\n" + CLEAN.replace("\n2.25", "\n\n  \n,,\n2.25") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header case": CLEAN.replace("y,x", "Y, x "),
    "totals": CLEAN + "0.75,40,Total\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_they_are_saved(read, saved, way):
    path = saved(SAVED[way], "my [1] data.csv")
    assert read(path, list(EXPECTED)).columns == EXPECTED
    assert read(io.BytesIO(path.read_bytes()), "x y").columns == {k: EXPECTED[k] for k in "yx"}


def test_standard_input_and_open_text(read, saved, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    assert read("-").columns == EXPECTED
    with saved(CLEAN.encode("cp850")).open(encoding="cp850") as file:
        assert read(file).columns == EXPECTED


def test_inferences_are_noted_and_can_be_overridden(read, saved):
    notes = read(saved(("Title\n" + EUROPEAN).encode("cp1252")), "y").notes
    for phrase in ("Windows-1252", "line 2", "semicolons", "comma is the decimal mark"):
        assert phrase in notes
    path = saved("a b\nя  x\n 1 2,5\n".encode("cp1251"))
    options = {"encoding": "cp1251", "separator": " ", "header_row": 2, "decimal": ","}
    assert read(path, **options).columns == {"я": [1], "x": [2.5]}


def test_other_columns_settle_a_doubtful_mark(read, saved):
    assert read(saved("y;x\n1.234;0,5\n2.000;1,5\n"), "y")["y"] == [1234, 2000]
    assert read(saved('y,x\n"1,234",0.5\n"2,000",1.5\n'), "y")["y"] == [1234, 2000]
    with pytest.raises(DataError, match="two ways"):
        read(saved("y;x\n1.234;5\n2.000;1\n"), "y")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv is empty"),
        ("\n \n", "data.csv is empty"),
        (bytes(range(256)) * 4, "data.csv holds binary"),
        ("y,x,z\n1,2,3\n\n4,5\n6,7,8\n", "Line 4 of data.csv has 2 cells"),
        ("y,x,z\n1,2,3\n4,5,6,7\n8,9\n", "Line 3 of data.csv has 4 cells"),
        ("y,x,z\n1,2,3\n4,5", "Line 3 of data.csv.*cut short"),
        ('y,x,z\n1,2,3\n4,5,"a\n6,7,b\n', "Line 3 of data.csv opens a quote"),
        ("y,y,x\n1,2,3\n", "Columns 1 and 2 of data.csv are both called `y`"),
        ("y,x,g\n1,2,a\n5,5,Total\n", "says `Total`.*--no-totals"),
        ("y,x,g\n1,2,a\n2,3,b\n4,1,c\n7,6,\n", "sum of `y` and `x`"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "data.csv is damaged, cut short"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_refusals(read, saved, content, message):
    with pytest.raises(DataError, match=message):
        read(saved(content), "y x")


def test_totals_can_be_kept_or_dropped(read, saved):
    path = saved("y,g\n1,Shell\n5,Total\n")
    assert read(path, totals=False)["y"] == [1, 5]
    assert read(path, totals=True)["y"] == [1]


def test_a_total_on_an_unended_last_line_is_recognised(read, saved):
    assert read(saved("y,g\n1,a\n2,b\n3,Total sales"))["y"] == [1, 2]


def test_a_row_missing_only_the_used_cells_is_still_a_row(read, saved):
    assert read(saved("y,g,z\n1,a,\n,b,\n,,\n2,c,\n"), "y")["y"] == [1, None, 2]


def test_stray_quotes_and_long_cells(read, saved):
    content = f'y,g\n1,5" nail\n2,{"x" * 200_000}\n3,6" nail\n'
    assert read(saved(content))["g"][::2] == ['5" nail', '6" nail']


def test_late_rows_count_as_much_as_early_ones(read, saved, tiny_memory):
    early = "y,g,id\n" + "1,a,7\n" * 500
    table = read(saved((early + "2.5,é,007\n").encode("cp1252")), labels=["id"])
    assert (table["y"][-2:], table["g"][-2:], table["id"][-2:]) == (
        [1, 2.5],
        ["a", "é"],
        ["7", "007"],
    )
    with pytest.raises(DataError, match=r"row 501 of data\.csv has `\?`"):
        read(saved(early + "\n?,a,7\n"))
    with pytest.raises(DataError, match="Line 503 of"):
        read(saved(early + "\n1,a\n"))
    assert read(saved("y;x\n" + "1;1\n" * 500 + "1.000;1\n2,5;1\n"))["y"][-2:] == [1000, 2.5]


WORDS = st.text('ab,;"\né', max_size=6).map(lambda middle: f"k{middle}k")
ROWS = st.lists(st.tuples(st.integers(-99, 99), WORDS, st.none() | st.just(0.5)), min_size=1)


@given(ROWS, st.integers(12, 200), st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]))
def test_chunk_size_never_changes_the_table(read, rows, size, separator, line_end):
    buffer = io.StringIO(newline="")
    writer = csv.writer(buffer, delimiter=separator, lineterminator=line_end)
    writer.writerows([("n", "g", "x"), *rows])
    expected = dict(zip("ngx", map(list, zip(*rows, strict=True)), strict=True))
    for wanted in ("n g x", "g"):
        with mock.patch("fitline.sources.readers.text.CHUNK_BYTES", size):
            table = read(
                io.BytesIO(buffer.getvalue().encode()), wanted, totals=False, spellings="keep"
            )
        assert table.columns == {name: expected[name] for name in wanted.split()}
