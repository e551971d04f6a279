"""Whatever the usual libraries write reads back the same."""

import csv
import io
from unittest import mock

import pandas as pd
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

NAMES = ["n", "g", "x", "h"]
# Each word is framed, since space around a level is not kept.
WORDS = st.tuples(st.sampled_from('k"#'), st.text('ab ,;|\t"\n#é', max_size=6)).map(
    lambda parts: f"{parts[0]}{parts[1]}k"
)
NUMBERS = st.none() | st.integers(-999, 999).map(lambda number: number / 16)
ROWS = st.lists(st.tuples(st.integers(-99, 99), WORDS, NUMBERS, WORDS), min_size=1, max_size=12)


def by_csv(frame, separator, quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([frame.columns, *frame.rows()])
    return text.getvalue().encode()


def by_openpyxl(frame, separator):
    content = io.BytesIO()
    pd.DataFrame(frame.to_dict(as_series=False)).to_excel(content, index=False, engine="openpyxl")
    return content.getvalue()


WRITERS = [
    by_csv,
    lambda frame, separator: by_csv(frame, separator, csv.QUOTE_ALL),
    lambda frame, separator: frame.to_pandas().to_csv(sep=separator).encode(),
    lambda frame, separator: frame.write_csv(separator=separator).encode(),
    by_openpyxl,
]


def kept(read, content, wanted, size):
    with mock.patch("fitline.sources.readers.text.CHUNK_BYTES", size):
        options = {"totals": False, "decimal": ".", "spellings": "keep"}
        return read(io.BytesIO(content), wanted, **options).columns


@settings(max_examples=150)
@given(
    ROWS,
    st.permutations(NAMES),
    st.sampled_from(WRITERS),
    st.sampled_from(",;\t|"),
    st.integers(20, 400),
    st.sets(st.sampled_from(NAMES), min_size=1),
)
def test_a_written_table_reads_back(read, rows, order, write, separator, size, wanted):
    frame = pl.DataFrame(rows, schema=NAMES, orient="row").select(order)
    expected = frame.select(sorted(wanted)).to_dict(as_series=False)
    assert kept(read, write(frame, separator), sorted(wanted), size) == expected


CELLS = {'12" pipe': '12" pipe', 'a"': 'a"', 'a""b"': 'a""b"', '"a,\nb""c"': 'a,\nb"c', "k": "k"}


@given(st.lists(st.tuples(*[st.sampled_from(list(CELLS))] * 2), min_size=1), st.integers(8, 200))
def test_stray_quotes_beside_proper_ones_lose_no_row(read, rows, size):
    content = ("g,n,h\n" + "".join(f"{g},{n},{h}\n" for n, (g, h) in enumerate(rows))).encode()
    assert kept(read, content, "n", size) == {"n": list(range(len(rows)))}
    assert kept(read, content, "h", size) == {"h": [CELLS[h] for _, h in rows]}
