"""The files in tests/saved never change. Their answers are those of the release that wrote them."""

import json
import math
from itertools import product

import pytest
from saved.freeze import FOLDER, MODELS, SINCE_FORMAT_2, answers

import fitline as fl


def differences(then, now, where=""):
    """A later release may add keys, but none that was recorded may go or change."""
    if isinstance(then, dict) and isinstance(now, dict):
        parts = [(then[key], now.get(key, "absent"), f"{where}.{key}") for key in then]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        parts = [(old, now[at], f"{where}[{at}]") for at, old in enumerate(then)]
    elif isinstance(then, float) and isinstance(now, float):
        close = math.isclose(then, now, rel_tol=1e-9, abs_tol=1e-12)
        return [] if close or (math.isnan(then) and math.isnan(now)) else [(where, then, now)]
    else:
        return [] if then == now else [(where, then, now)]
    return [found for part in parts for found in differences(*part)]


@pytest.mark.parametrize(
    ("name", "version"), [*product(MODELS, [1, 2]), *product(SINCE_FORMAT_2, [2])]
)
def test_a_frozen_model_answers_as_it_did(name, version, tmp_path):
    file = f"format-{version}-{name}.json"
    recorded = json.loads((FOLDER / "answers" / file).read_text())
    assert recorded.keys() >= {"to_dict", "table", "predict", "score"}
    if (name, version) == ("logged", 1):  # release 0.1.0 took percentages of the logarithm
        del recorded["to_dict"]["stats"]["mape"], recorded["score"]["mape"]
    loaded = fl.load(FOLDER / file)
    assert differences(recorded, answers(loaded)) == []
    loaded.save(tmp_path / "again.json")
    assert differences(recorded, answers(fl.load(tmp_path / "again.json"))) == []


@pytest.mark.parametrize("name", MODELS | SINCE_FORMAT_2)
def test_a_frozen_model_is_written_again_with_the_same_keys_and_values(name, tmp_path):
    frozen = FOLDER / f"format-2-{name}.json"
    fl.load(frozen).save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(frozen.read_text())
