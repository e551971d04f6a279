"""Finding the table in text files and sheets. Every table here is synthetic."""

import csv
import io
from datetime import time, timedelta
from unittest import mock

import openpyxl
import pytest
from click.testing import CliRunner

from fitline.cli import commands
from fitline.exceptions import DataError

TABLE = {"dose": [1, 2, 4, 8], "gain": [0.5, 1.25, 2.5, 3.75]}
SITES = ["Oak", "Elm Row", "Ash", "Oak"]


def rows(pattern="{d},{g}"):
    cells = enumerate(zip(*TABLE.values(), SITES, strict=True), 1)
    return "".join(pattern.format(d=d, g=g, s=s, i=i) + "\n" for i, (d, g, s) in cells)


PLAIN = "dose,gain\n" + rows()
NAMED = "site,dose,gain\n" + rows("{s},{d},{g}")
GRIDS = {
    "units": (PLAIN.replace("\n", "\nmg/kg,g\n", 1), "mg/kg"),
    "units beside a text column": (NAMED.replace("\n", "\n,(mg),%\n", 1), "(mg)"),
    "no units": (NAMED.replace("\n", "\n,-,-\n", 1), "part of the header"),
    "labels": (NAMED.replace("\n", "\nSite,Dose given,Weight gained\n", 1), "Dose given"),
    "survey": (PLAIN.replace("\n", '\nDose,Gain\n{"Id":1},{"Id":2}\n', 1), "Gain"),
    "comments": ("# a trial\n" + PLAIN.replace("\n4,", "\n# new batch\n#3,9\n4,"), "new batch"),
    "repeated header": (PLAIN.replace("\n4,", "\ndose,gain\n4,"), "repeats"),
    "joined exports": (
        "Trial\ndose,gain\nmg,g\n" + rows().replace("\n4,", "\n\nTrial\ndose,gain\nmg,g\n4,"),
        "repeats",
    ),
    "footer": (PLAIN + "\nProvisional\nSource: own records, 2021\n", "Provisional"),
    "footer with a year": (PLAIN + "\nSource: own records, 2021\n", "Source"),
    "footer with no gap": (NAMED + "Source: own records,,\n", "Source"),
    "footnote in a used column": (PLAIN + ",\n,The last is a guess\n", "a guess"),
    "averages": (NAMED + "\nMean,3.75,2\nSD,3.1,1.4\n", "Mean"),
    "totals and a footer": (NAMED + "Total,15,8\n\nAll weights are in grams\n", "`Total`"),
    "second table": (PLAIN + "\nCosts\nitem,price,count\nfeed,3,4\n", "Costs"),
    "second table by year": (NAMED + "\nRain,,\nregion,2019,2020\nWest,5,6\n", "Rain"),
    "second table as wide": (PLAIN + "\nweek,rain\n1,30\n2,12\n", "week"),
}
TEXTS = {
    "spaces": ("dose gain\n" + rows("{d} {g}"), "spaces"),
    "aligned under a title": ("gain by dose\n\n  dose   gain\n" + rows("{d:6} {g:6}"), "line 3"),
    "aligned words": ("site name  dose  gain\n" + rows("{s:9} {d:5} {g:5}"), "spaces"),
    "ruled": (" dose | gain\n------+-----\n" + rows("{d:5} | {g}") + "(4 rows)\n", "4 rows"),
    "comment header": ("# by hand\n# dose gain\n" + rows("{d} {g}"), "line 2"),
    "comment header with commas": ("#dose,gain\n" + rows(), ""),
    "labelled header": ("Data:  dose  gain\n" + rows("{d:11} {g:5}"), "spaces"),
    "row names": ('"dose" "gain"\n' + rows('"r{i}" {d} {g}'), "names of its rows"),
    "bare row names": ("dose\tgain\n" + rows("{i}\t{d}\t{g}"), "names of its rows"),
    "a column called #": ("#,dose,gain\n" + rows("{i},{d},{g}"), ""),
    "labels with #": ("id,dose,gain\n" + rows("#{i},{d},{g}"), ""),
    "comment after a row": ("dose gain\n" + rows("{d} {g}").replace("25", "25 # wet"), "wet"),
    "column formats": ("site\tdose\tgain\n9s\t4n\t8n\n" + rows("{s}\t{d}\t{g}"), "9s"),
    "unmarked footer": (NAMED + "Typed up from the field book\n", "Typed"),
    "single quotes": ("'dose' 'gain'\n" + rows("{d} {g}"), ""),
    "like a zlib stream": ("term,dose,gain\n" + rows("x^{i},{d},{g}"), ""),
    "double spacing": (PLAIN.replace("\n", "\r\r\n"), ""),
    "inch marks": ("a,dose,b,gain,c\n" + rows('{i}",{d},"x,\ny",{g},{i}" pipe'), ""),
}


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for row in book.active:
        for cell in row:
            if cell.value == "#SPILL!":
                cell.data_type = "e"
    book.save(content)
    return io.BytesIO(content.getvalue())


def typed(text):
    def value(cell):
        return float(cell) if cell.replace(".", "").isdigit() else cell or None

    return [list(map(value, row)) for row in csv.reader(io.StringIO(text))]


@pytest.mark.parametrize("size", [1, 25, 1 << 20])
@pytest.mark.parametrize("layout", GRIDS | TEXTS)
def test_layouts_of_text(read, saved, layout, size):
    text, noted = (GRIDS | TEXTS)[layout]
    totals = "totals" in layout  # they are added up within one chunk
    with mock.patch("fitline.sources.readers.text.CHUNK_BYTES", 1 << 20 if totals else size):
        table = read(saved(text), "dose gain")
        assert read(saved(text), "gain")["gain"] == TABLE["gain"]
    assert table.columns == TABLE
    assert noted in table.notes


@pytest.mark.parametrize("layout", GRIDS)
def test_the_same_layouts_in_a_sheet(read, layout):
    text, noted = GRIDS[layout]
    table = read(workbook(typed(text)), "dose gain")
    assert table.columns == TABLE
    assert noted in table.notes


def test_aligned_columns_may_have_empty_cells(read, saved):
    text = "site      dose  gain\nElm Row          0.5\nOak          2  1.25\nAsh          4\n"
    expected = {"site": ["Elm Row", "Oak", "Ash"], "dose": [None, 2, 4], "gain": [0.5, 1.25, None]}
    assert read(saved(text), "site dose gain").columns == expected


STRAYS = ["Fir,?,2", "Fir,n.d.,n.d.", "Fir,<0.1,", "Fir,not measured,sample lost", "Oak,dry,wet"]


@pytest.mark.parametrize("stray", [*STRAYS, "Fir,spilt,4"])
@pytest.mark.parametrize("place", ["first", "last", "after a gap", "between gaps"])
def test_a_row_with_a_stray_word_is_never_passed_over(read, saved, stray, place):
    text = {
        "first": NAMED.replace("\n", f"\n{stray}\n", 1),
        "last": f"{NAMED}{stray}\n",
        "after a gap": f"{NAMED}\n{stray}\n",
        "between gaps": f"{NAMED}\n{stray}\nAsh,9,9\n",
    }[place]
    for data in (saved(text), workbook(typed(text))):
        with pytest.raises(DataError, match="`dose` holds numbers"):
            read(data, "dose gain")
    assert stray.split(",")[0] in read(saved(text), "site")["site"]


@pytest.mark.parametrize("stray", ["Fir,n/k,", "Fir,(D),(D)", "Fir,scale broke,tube spilt"])
def test_reasons_beside_a_name_are_not_units(read, saved, stray):
    with pytest.raises(DataError, match=r"`dose` holds numbers|words above"):
        read(saved(NAMED.replace("\n", f"\n{stray}\n", 1)), "dose gain")


def test_rows_of_missing_values_are_rows(read, saved):
    text = NAMED.replace("\n", "\nFir,,\n", 1) + "\nYew,NA,\nOld Mill Lane,,\n"
    assert read(saved(text), "dose")["dose"] == [None, *TABLE["dose"], None, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows(), "no header.*columns="),
        ("A small trial\n" + rows("{d} {g}"), "no header.*columns="),
        ("# dose gain\n" + rows("{i} {d} {g}"), "comment on line 1"),
        (PLAIN.replace("\n", "\nlow,high\n", 1), "Line 2 .* words above"),
        (PLAIN + "\nThe scales were changed here,\n9,9\n", "Line 7 .* note in the middle"),
        (PLAIN + "\nFemales\n" + PLAIN, "second table with the same columns"),
        (PLAIN + "\n1,This figure is still provisional\n", "row 5 .* reads as a note"),
        (PLAIN + "\n16\n", "Line 7 .* cut short"),
        ("dose,gain\n1,0,5\n2,1,25\n4,2,5\n", "Line 2 .* 3 cells"),
        ("dose,gain,c\n" + rows('{d},{g},"'), "Line 2 .* looks like a row"),
        ('dose,gain,c\n1,2,"big\n3,4,a\n5,6,12" pipe\n', "Line 2 .* opens a quote"),
    ],
)
def test_refusals_name_the_cause(read, saved, text, message):
    with pytest.raises(DataError, match=message) as refusal:
        read(saved(text), "dose gain")
    assert "missing=" not in str(refusal.value)


def test_header_row_chooses_among_like_tables(read, saved):
    path = saved(PLAIN + "\nFemales\ndose,gain\n7,9\n")
    assert read(path, header_row=1).columns == TABLE
    assert read(path, header_row=8).columns == {"dose": [7], "gain": [9]}


def test_columns_names_a_table_without_a_header(read, saved):
    for text in (rows(), "A trial\n" + rows("{d}  {g}"), "# by hand\n" + rows("{d};{g}"), PLAIN):
        assert read(saved(text), columns=["dose", "gain"]).columns == TABLE
    for source in (saved, lambda text: workbook(typed(text))):
        assert read(source("Trial\n" + rows()), columns="dose,gain").columns == TABLE
        assert read(source("a,b\n" + rows()), columns="dose,gain", header_row=1).columns == TABLE
        with pytest.raises(DataError, match="has 3 names"):
            read(source(rows()), columns="a,b,c")
        with pytest.raises(DataError, match="no header"):
            read(source(rows()), "dose gain")


def test_columns_on_the_command_line(saved):
    model = [str(saved("".join(f"{n},{n * n % 7}\n" for n in range(12)))), "gain ~ dose"]
    noise = ["simulate", "noise-columns", *model, "--reps", "20", "--columns", "2"]
    for words in (["fit", *model, "--columns"], [*noise, "--column-names"]):
        result = CliRunner().invoke(commands, [*words, "dose,gain"])
        assert result.exit_code == 0, result.output


def test_durations_and_times_of_day_in_a_sheet(read):
    cells = [["took", "at"], [timedelta(hours=36), time(6)], [timedelta(days=70), time(18)]]
    table = read(workbook(cells))
    assert table.columns == {"took": [1.5, 70], "at": [0.25, 0.75]}
    assert set(table.kinds.values()) == {"number"}


def test_a_newer_excel_error_is_missing_like_the_others(read):
    cells = [["dose", "other"], [1, "#SPILL!"], [2, "#REF!"], [3, 5]]
    assert read(workbook(cells)).columns == {"dose": [1, 2, 3], "other": [None, None, 5]}


@pytest.mark.parametrize(
    ("word", "encoding"),
    [(word, "cp1252") for word in ("25 °C", "µg/m³ – “dry”", "São Paulo", "±§¶¤", "€")]
    + [
        (word, code)
        for word in ("東京と大阪、札幌", "女")
        for code in ("cp932", "utf-16", "utf-16-le")
    ],
)
def test_encodings(read, saved, word, encoding):
    assert read(saved(f"y,g\n1,a {word}\n2,b\n".encode(encoding)))["g"] == [f"a {word}", "b"]
