"""Models that release 0.1.0 fitted on synthetic values that are now read otherwise.

The expected predictions are those that the release gave.
"""

from pathlib import Path

import pandas as pd
import pytest

import fitline as fl

SAVED = Path(__file__).parent / "old_readings"


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("months", ["2019-02", "2019-01"], [13.075, 11.424999999999999]),
        (
            "spellings",
            ["north", "North", "aa", "AA"],
            [12.399999999999999, 9.8, 15.533333333333333, 14.333333333333332],
        ),
        ("filter_spelling", ["north", "North"], [13.075, 12.9875]),
        ("baseline", ["placebo", "high"], [11.425, 14.549999999999999]),
        ("century", ["3/15/60", "3/15/70"], [7.712137204608866, 19.35620898893834]),
        ("zone", ["2024-03-04T00:00+01:00", "2024-03-04"], [5.025000000000001, 17.0125]),
    ],
)
def test_new_rows_are_read_as_they_were(name, cells, expected):
    model = fl.load(SAVED / f"{name}.json")
    assert model.predict({"v": cells})["prediction"].to_list() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        (
            "text_codes",
            {"N": "North", "S": "South", "E": "East"},
            [11.424999999999999, 13.075000000000001, 14.55],
        ),
        ("repeated_numbers", {1: "1", 2: "2", 5: "5"}, [11.424999999999999, 13.075, 14.55]),
    ],
)
def test_value_labels_are_read_as_they_were(tmp_path, name, labels, expected):
    path = tmp_path / "new.sav"
    write = pytest.importorskip("pyreadstat").write_sav
    write(pd.DataFrame({"v": list(labels)}), path, variable_value_labels={"v": labels})
    found = fl.load(SAVED / f"{name}.json").predict(path)["prediction"].to_list()
    assert found == pytest.approx(expected, rel=1e-12)
