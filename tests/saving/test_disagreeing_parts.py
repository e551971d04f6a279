"""A file whose checksum was made to fit, but whose parts make no model, is refused as it loads."""

import json
from functools import cache, reduce
from operator import getitem

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import sample

import fitline as fl
from fitline.saving import files

ROWS = sample(1200).with_columns(z=pl.when(pl.col("t") % 9 > 0).then("z"))
MODELS = {
    "prepared": lambda: fl.ols("y ~ x * z + g + cut(t, 3)", ROWS, impute=True, min_level=5),
    "selected": lambda: fl.select("y ~ x + z + g", ROWS),
    "lasso": lambda: fl.lasso("log(w) ~ x + g", ROWS),
    "grouped": lambda: fl.poisson("w ~ x", ROWS, by="g"),
}


@cache
def saved(name):
    return json.dumps(MODELS[name]()._content())


def edited(folder, name, place, value):
    """Loads a model with one part replaced. An array has each of its values replaced."""
    content = json.loads(saved(name))
    node = reduce(getitem, place[:-1], content["model"])
    if place[-1] == "array":
        array = content["arrays"][node["array"]]
        array["values"] = [value] * len(array["values"])
    else:
        node[place[-1]] = value
    header = {"format": files.FORMAT, "version": files.VERSION, "sha256": files.digest(content)}
    (folder / "model.json").write_text(json.dumps(header | content))
    return fl.load(folder / "model.json")


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("prepared", "estimate.design.learned", {}, "what `cut.t, 3.` learned"),
        ("prepared", "estimate.design.levels.g.texts", list("abx"), "no count of rows"),
        ("selected", "estimate.design.kinds", {}, "is of no kind"),
        ("prepared", "estimate.sample.n", 10**30, "sample.n"),
        ("prepared", "estimate.solution.r.array", "nan", "`r` is not finite"),
        ("prepared", "errors.chosen.meat.array", "nan", "`meat` is not finite"),
        ("prepared", "errors.chosen.jackknife.most_df", 0, "most_df"),
        ("prepared", "errors.conventional.meat.array", -1, "variance is negative"),
        ("lasso", "estimate.validation.errors.array", -1, "squared error is negative"),
        ("grouped", "request.options.by", ["x"], "not those of `by`"),
    ],
)
def test_parts_that_make_no_model_are_refused(tmp_path, name, place, value, message):
    with pytest.raises(fl.FitlineError, match=f"damaged.*{message}"):
        edited(tmp_path, name, place.split("."), value)


def test_a_method_that_is_not_registered_here_is_named(tmp_path):
    loaded = edited(tmp_path, "selected", ["request", "method"], "gamma")
    with pytest.raises(fl.FitlineError, match="`gamma`, which is not registered"):
        loaded.score(ROWS)


def places(node, above=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node[:2]):
        yield (*above, key)
        if isinstance(child, dict | list):
            yield from places(child, (*above, key))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.sampled_from([*MODELS][:3]), st.data())
def test_an_edited_new_part_answers_or_is_refused(tmp_path, name, data):
    new = {"preparation", "selection", "shape", "average_slopes", "new_errors"}
    model = json.loads(saved(name))["model"]
    place = data.draw(st.sampled_from([each for each in places(model) if new & {*each}]))
    value = data.draw(st.sampled_from([None, 0, -1, 10**30, "nan", "x", [], {}, True]))
    try:
        loaded = edited(tmp_path, name, place, value)
        assert str(loaded) and len(loaded.predict(ROWS[:20])) == 20 and loaded.to_dict()
    except fl.FitlineError as refusal:
        assert "damaged" in str(refusal)
