"""Text means the same in a frame and in a file, whether it is read cell by cell or in bulk."""

import csv
import io
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitline.exceptions import DataError, FitlineError
from fitline.sources import ReadOptions, open_table


def day(year, month, number):
    return (date(year, month, number) - date(1970, 1, 1)).days


@pytest.fixture(params=["frame", "long frame", "file", "long file"])
def column(request, read):
    """Opens cells as the column `v`, and gives the table and one repeat of its values."""

    def open_cells(cells, **options):
        repeats = 2500 if request.param == "long frame" else 110 if "long" in request.param else 1
        data = {"v": cells * repeats}
        if "file" in request.param:
            data = io.StringIO()
            csv.writer(data).writerows([("id", "v"), *((1, cell) for cell in cells * repeats)])
            data.seek(0)
        table = read(data, "v", **options)
        assert table["v"] == table["v"][: len(cells)] * repeats
        return table, table["v"][: len(cells)]

    return open_cells


@pytest.mark.parametrize(
    ("cells", "expected", "note"),
    [
        (["1", " 2.5 ", "-3e2", "", "NA"], [1, 2.5, -300, None, None], ""),
        (["1.234", "2.345"], [1.234, 2.345], ""),
        (["1,5", "2", "1,234"], [1.5, 2, 1.234], "comma is the decimal mark"),
        (["1,234.5", "2,000"], [1234.5, 2000], "thousands"),
        (["1.234,5", "2.000"], [1234.5, 2000], "thousands"),
        (["1\xa0234,5", "1'000"], [1234.5, 1000], "thousands"),
        (["12,34,567", "5"], [1234567, 5], "thousands"),
        (["$1,200", "-$5", "$(7)"], [1200, -5, -7], "$ is ignored"),
        (["1,5 €", "2 €"], [1.5, 2], "€ is ignored"),
        (["12.3%", "7 %", "0"], [0.123, 0.07, 0], "divides by 100"),
        (["(5)", "6-", "−7", "１２"], [-5, -6, -7, 12], "negative"),
        (["1", "#DIV/0!", "None"], [1, None, None], "#DIV/0!"),
        (["1", "9007199254740993"], [1, 9007199254740992], "rounded"),
    ],
)
def test_numbers(column, cells, expected, note):
    table, values = column(cells)
    assert table.kinds == {"v": "number"}
    assert [None if value is None else float(value) for value in values] == expected
    assert note in table.notes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-03-01", "2024-03-02T12:00:00"], [day(2024, 3, 1), day(2024, 3, 2) + 0.5]),
        (["2024-03-01 06:00:00+06:00", ""], [day(2024, 3, 1), None]),
        (["01/02/2024", "13/02/2024"], [day(2024, 2, 1), day(2024, 2, 13)]),
        (["1/2/24", "1/13/24 6:00 PM"], [day(2024, 1, 2), day(2024, 1, 13) + 0.75]),
        (["5 Jan 2024", "March 3, 2024"], [day(2024, 1, 5), day(2024, 3, 3)]),
    ],
)
def test_dates(column, cells, expected):
    table, values = column(cells)
    assert (table.kinds["v"], values) == ("date", expected)


def test_booleans_in_any_case(column):
    table, values = column(["TRUE", "false", ""])
    assert (table.kinds["v"], values) == ("boolean", [1, 0, None])


@pytest.mark.parametrize(
    ("cells", "message", "options", "expected"),
    [
        (["1", "?", "3"], r"`v`.*row 2.*`\?`.*--missing", {"missing": "?"}, [1, None, 3]),
        (["1,234", "5,678"], "`v`.*two ways", {"decimal": "."}, [1234, 5678]),
        (["1,234", "5,678"], "--decimal", {"decimal": ","}, [1.234, 5.678]),
        (["01/02/2024"] * 2, "`v`.*--day-first", {"day_first": True}, [day(2024, 2, 1)] * 2),
        (["1.5", "2,5"], "mixes.*row 1.*row 2", {"labels": ["v"]}, ["1.5", "2,5"]),
        (["$1", "€2"], "mixes units", {"labels": ["v"]}, ["$1", "€2"]),
        (["1", "2", "3+"], r"C\(v\)", {"labels": ["v"]}, ["1", "2", "3+"]),
        (["2024-01-01", "2024-02-30"], "dates.*row 2", {"missing": "2024-02-30"}, [19723, None]),
    ],
)
def test_doubt_is_refused_until_settled(column, cells, message, options, expected):
    with pytest.raises(DataError, match=message):
        column(cells)
    assert column(cells, **options)[1] == expected


def test_numbers_with_a_unit_do_not_become_levels(column):
    with pytest.raises(DataError, match="unit `kg`"):
        column([f"{weight} kg" for weight in range(12)])


def test_levels(column):
    table, values = column(
        ["None", "a", " a", "A", "NA", "Zu\u0308rich", "Zürich", "7"], spellings="keep"
    )
    assert values == ["None", "a", "a", "A", None, "Zürich", "Zürich", "7"]
    for phrase in ("one level", "--not-missing 'NA'", "`7` are levels"):
        assert phrase in table.notes
    assert column(["New York", "New\xa0York\u200b"])[1] == ["New York"] * 2
    assert column(["EU", "NA"], not_missing="NA")[1] == ["EU", "NA"]


def test_labels_never_merge(column):
    big = ["9007199254740992", "9007199254740993"]
    assert column(["007", "7"], labels=["v"])[1] == ["007", "7"]
    assert column(big, labels=["v"])[1] == big
    assert column(["7", "10"], labels=["v"])[1] == [7, 10]


@pytest.mark.parametrize("level", ["1.50", "TRUE", "2024-01-01"])
def test_levels_of_a_fit_keep_their_spelling(level):
    table = open_table({"v": [level]}, ["v"], labels=["v"], texts=["v"])
    assert table.parts[0].columns["v"].labels == (level,)


def test_a_declared_number_is_missing_however_it_is_spelled(column):
    assert column(["-999.0", "-999", "2.5"], missing=-999)[1] == [None, None, 2.5]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_every_float_survives_as_text(read, numbers, comma):
    mark = "," if comma else "."
    for repeats in (1, 200):
        lines = "".join(f"a;{number!r}\n".replace(".", mark) for number in numbers * repeats)
        assert read(io.StringIO("g;v\n" + lines), "v", decimal=mark)["v"] == numbers * repeats


@pytest.mark.parametrize(
    "option",
    [
        {"sheet": 0},
        {"missing": [None]},
        {"separator": ";;"},
        {"decimal": ";"},
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"header_row": True},
        {"day_first": "yes"},
        {"format": "pdf"},
    ],
)
def test_options_are_validated(option):
    with pytest.raises(FitlineError, match=next(iter(option))):
        ReadOptions(**option)
