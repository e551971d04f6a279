"""Work does not multiply groups or files by levels."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline as fl
from fitline.design.levels import Levels
from fitline.sources import Coded, open_table
from fitline.sources.table import joined


def texts(column):
    return [column.labels[code] if code >= 0 else None for code in column.codes]


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.tuples(st.permutations("abcde"), st.lists(st.integers(-1, 4))), min_size=1))
def test_joining_and_compacting_keep_every_row(drawn):
    pieces = [Coded(np.array(codes, np.int32), labels) for labels, codes in drawn]
    assert texts(joined(pieces)) == [text for piece in pieces for text in texts(piece)]
    assert [texts(piece.compacted()) for piece in pieces] == list(map(texts, pieces))


def test_a_few_rows_never_walk_through_all_the_labels():
    class Labels(list):
        def __iter__(self):
            raise AssertionError("every label was read")

    column = Coded(np.array([7, -1, 3, 9]), Labels(map(str, range(1000))))
    assert Levels("text", ("3", "7")).encode(column).tolist() == [1, -1, 0, -1]


def test_many_small_files_make_one_part_and_the_same_fit(tmp_path):
    y, x = np.random.default_rng(0).normal(size=(2, 300))
    data = pl.DataFrame({"y": y, "x": x, "id": [f"id{row // 4}" for row in range(300)]})
    for number, rows in enumerate(data.iter_slices(10)):
        rows.write_csv(tmp_path / f"{number}.csv")
    assert len(open_table(tmp_path, data.columns).parts) == 1
    found, expected = (fl.ols("y ~ x | id", rows, cluster="id") for rows in (tmp_path, data))
    assert found.table().row(0)[1:] == pytest.approx(expected.table().row(0)[1:])
