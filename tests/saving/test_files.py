import json
import pickle
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from saved.freeze import FOLDER, MODELS, answers
from tables import DATA, sample

import fitline as fl
from fitline.estimators.least_squares import LeastSquares
from fitline.output import summary
from fitline.saving import files

FROZEN = sorted(path for path in FOLDER.glob("*.json") if path.name != "format-1-sparse.json")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def rewrite(path, document):
    """Writes an edited model with a checksum that fits it."""
    content = {key: document[key] for key in document.keys() - {"format", "version", "sha256"}}
    path.write_text(json.dumps(document | {"sha256": files.digest(content)}))
    return path


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node[:2]):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_answers_exactly_as_before(name, path):
    fit = MODELS[name]()
    fit.save(path)
    before = answers(fit)
    for loaded in (fl.load(path), pickle.loads(pickle.dumps(fit)), fit.detached()):
        assert str(loaded) == str(fit)
        found = answers(loaded)
        assert json.dumps(found) == json.dumps({key: before[key] for key in found})


def test_what_needs_the_rows_says_so():
    loaded = fl.load(FOLDER / "format-2-default.json")
    for ask in (loaded.influence, loaded.diagnostics, loaded.refit, lambda: loaded.with_se("HC1")):
        with pytest.raises(fl.FitlineError, match="saved model holds none"):
            ask()


def test_damaged_and_newer_files_are_refused(path):
    text = (FOLDER / "format-2-default.json").read_text()
    for damaged, message in [
        (text[:-40], "not complete JSON"),
        (text.replace('"n":120', '"n":121'), "checksum"),
        (text.replace('"version":2', '"version":3'), "newer fitline"),
        (text.replace('"version":2', '"version":0'), "no format version 0"),
        ("[" * 100_000, "not complete JSON"),
        ('{"coef": {}}', "not a saved fitline model"),
    ]:
        path.write_text(damaged)
        with pytest.raises(fl.FitlineError, match=message):
            fl.load(path)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "part", ["", "model", "model.estimate", "model.estimate.design", "model.request.options"]
)
def test_an_unknown_key_is_refused(version, part, path):
    document = node = json.loads((FOLDER / f"format-{version}-default.json").read_text())
    for key in filter(None, part.split(".")):
        node = node[key]
    node["stranger"] = 1
    with pytest.raises(fl.FitlineError, match=r"damaged.*stranger"):
        fl.load(rewrite(path, document))


@pytest.mark.parametrize(
    "name", ["default", "absorbed", "instruments", "gls_heteroscedastic", "grouped", "lasso"]
)
def test_an_array_of_another_shape_is_refused(name, path):
    document = json.loads((FOLDER / f"format-2-{name}.json").read_text())
    for node, key in list(places(document["model"])):
        if key == "array":
            own, node[key] = node[key], len(document["arrays"])
            kind, shape = document["arrays"][own]["type"], document["arrays"][own]["shape"]
            shape = [*shape[:-1], shape[-1] - 1]
            shorter = {"type": kind, "shape": shape, "values": [1] * int(np.prod(shape))}
            edited = document | {"arrays": [*document["arrays"], shorter]}
            with pytest.raises(fl.FitlineError, match="damaged"):
                fl.load(rewrite(path, edited))
            node[key] = own


@given(
    st.sampled_from(FROZEN),
    st.randoms(use_true_random=False),
    st.sampled_from([None, -1, 10**30, "x", [], {}, [1.5], True]),
)
def test_an_edited_file_loads_or_is_refused(path, source, random, value):
    document = json.loads(source.read_text())
    node, key = random.choice(list(places(document["model"])))
    node[key] = value
    try:
        with np.errstate(all="ignore"):
            assert str(fl.load(rewrite(path, document)))
    except fl.FitlineError as refusal:
        assert "damaged" in str(refusal) or "estimator" in str(refusal)


def test_save_writes_nothing_that_load_would_refuse(path):
    fit = fl.ols("y ~ x", DATA).detached()
    wrong = replace(fit.errors, conventional=replace(fit.errors.conventional, meat=np.eye(3)))
    with pytest.raises(fl.FitlineError, match="cannot be saved"):
        replace(fit, errors=wrong).save(path)
    assert not path.exists()


@pytest.mark.parametrize("missing", [{"-9"}, np.array([-9]), np.int64(-9), float("nan"), range(2)])
def test_any_spelling_of_an_option_is_saved(missing, path):
    fit = fl.ols("y ~ x", DATA, missing=missing)
    fit.save(path)
    assert fl.load(path).predict(DATA).equals(fit.predict(DATA))


@pytest.mark.parametrize("name", ["default", "grouped", "ridge", "sparse"])
def test_saving_and_loading_render_no_summary(name, path, monkeypatch):
    monkeypatch.delattr(summary, "term_rows")
    fit = MODELS[name]()
    fit.save(path)
    assert fl.load(path).coef == fit.coef


def test_a_file_does_not_grow_with_the_rows(path):
    sizes = []
    for rows in (200, 20_000):
        fl.ols("y ~ x + z + g", sample(rows)).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] + 3_000


@dataclass(frozen=True, eq=False)
class Decorated(LeastSquares):
    name = "decorated"
    saved_fields = {"n": "count", "limit": "limit", "text": "words", "a": "grid", "no": "nothing"}

    count: int
    limit: float
    words: str
    grid: np.ndarray
    nothing: None


def test_a_new_estimator_needs_no_change_to_the_schema(path):
    fit = fl.ols("y ~ x", DATA)
    estimator = Decorated(3, -np.inf, "nan", np.array([[1, np.nan]]), None)
    replace(fit, estimate=replace(fit.estimate, estimator=estimator)).save(path)
    assert repr(fl.load(path).estimate.estimator) == repr(estimator)


def test_fitting_does_not_import_the_schema():
    code = (
        "import sys, fitline as fl; str(fl.ols('y ~ x', {'x': [1, 2, 3], 'y': [1, 3, 2]})); "
        "assert 'msgspec' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
