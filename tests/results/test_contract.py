"""What every kind of result does alike, whether just fitted or loaded."""

import contextlib
import copy
import html
import inspect
import io
import json
import os
import pickle
from dataclasses import FrozenInstanceError
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pytest
from saved.freeze import MODELS, UNBALANCED, WIDE, sparse_rows
from sklearn import metrics
from tables import DATA, sample

import fitline as fl
from fitline.results.refusals import Refusals, Unavailable

KINDS = ("default", "absorbed", "instruments", "gls", "grouped", "one_group", "lasso", "sparse")
YES_OR_NO, COUNT = "I(y > 1) ~ x + z", "I(floor(abs(y))) ~ x"
OTHER_METHODS = {
    "logistic": lambda: fl.logistic(YES_OR_NO, DATA),
    "poisson": lambda: fl.poisson(COUNT, DATA, se="classical"),
    "poisson_absorbed": lambda: fl.poisson(f"{COUNT} | firm", DATA),
    "robust": lambda: fl.robust("y ~ x + z", DATA),
    "quantile": lambda: fl.quantile("y ~ x + z", DATA, q=0.7),
    "grouped_logistic": lambda: fl.logistic(YES_OR_NO, DATA, by="g"),
    "grouped_quantile": lambda: fl.quantile("y ~ x", DATA, by="g"),
}
KINDS += tuple(OTHER_METHODS)
OPTIONAL = [name for name in vars(Refusals) if not name.startswith("_") and name != "offers"]
PREDICTED = ["prediction", "ci_low", "ci_high", "pi_low", "pi_high", "extrapolated", "note"]
TYPES = (fl.Fit, fl.GroupedFit, fl.PenalisedFit, fl.SparseFit)


@cache
def fitted(kind):
    return (MODELS | OTHER_METHODS)[kind]()


@pytest.fixture(params=[(kind, state) for kind in KINDS for state in ("fitted", "loaded")], ids=str)
def model(request):
    kind, state = request.param
    return fitted(kind) if state == "fitted" else pickle.loads(pickle.dumps(fitted(kind)))


def new_rows(model):
    """The arguments of `score`, and the response."""
    if isinstance(model, fl.SparseFit):
        X, y = sparse_rows(30)
        return (X, y), y
    y = UNBALANCED["y"].to_numpy()
    responses = {"logistic": 1.0 * (y > 1), "poisson": np.floor(np.abs(y))}
    return (UNBALANCED,), responses.get(model.request.method, y)


def test_the_table_holds_the_coefficients(model):
    table = model.table()
    assert isinstance(model, fl.Result)
    assert table.columns[-8:] == fitted("default").table().columns
    assert table["estimate"].drop_nulls().to_list() == list(model.coef.values())
    assert json.loads(json.dumps(model.to_dict(), allow_nan=False))["coef"] == model.coef


def test_the_score_is_that_of_the_predictions(model):
    arguments, y = new_rows(model)
    found = model.predict(arguments[0])
    assert (found.columns, found.height) == (PREDICTED, len(y))
    assert pl.concat(model.predict_blocks(arguments[0])).equals(found)
    known = found["prediction"].is_not_null().to_numpy()
    pair, score = (y[known], found["prediction"].drop_nulls().to_numpy()), model.score(*arguments)
    assert score.n == known.sum()
    assert score.r2 == pytest.approx(metrics.r2_score(*pair))
    assert score.mae == pytest.approx(metrics.mean_absolute_error(*pair))
    with pytest.raises(fl.FitlineError, match="shete"):
        model.predict(arguments[0], shete=1)


def test_it_has_a_summary_in_every_form(model):
    assert model.formula in model.summary(check=False)
    assert model.formula in repr(model)
    assert str(model) == str(copy.copy(model)) == model.summary()
    assert "<table>" in model._repr_html_()
    assert model.formula in str(fl.compare(model, fitted("default")))


@pytest.mark.parametrize(
    "kind", ["absorbed", "grouped", "one_group", "lasso", "sparse", *OTHER_METHODS]
)
def test_it_has_a_report(kind, tmp_path):
    fitted(kind).detached().report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert html.escape(fitted(kind).formula) in page
    assert ("was not checked" in page) == kind.startswith("sparse")


def test_what_does_not_apply_is_refused_in_one_way(model):
    lacking = [name for name in OPTIONAL if not model.offers(name)]
    assert lacking
    needed = {"test_nested": [model], "forecast": [1], "pairs": ["g"], "invert": [1]}
    for name in lacking:
        with pytest.raises(Unavailable, match=rf"`{name}` does not apply to .+\. \w"):
            getattr(model, name)(*needed.get(name, []))


def test_nothing_that_a_caller_holds_can_change_it(model):
    before = model.to_dict()
    with pytest.raises(FrozenInstanceError):
        model.request = None
    held = [model.stats.figures, model.request.reading, model.design.names, model.to_dict()["coef"]]
    held += [getattr(model, name, None) for name in dir(model) if not name.startswith("_")]
    if model.offers("check"):
        held += [model.check().checks, model.check().checks[0].protects]
    if isinstance(model, fl.Fit):
        held += [model.estimate.names, model.errors.chosen.meat]
        held += vars(model.estimate.solution).values()
    if isinstance(model, fl.PenalisedFit):
        held += vars(model.estimate).values()
    for part in held:
        with contextlib.suppress(TypeError, ValueError):
            if isinstance(part, np.ndarray):
                part[...] = 0
            elif isinstance(part, list | dict):
                part.clear()
    assert model.to_dict() == before


@pytest.mark.parametrize("result", [*TYPES, fl.Stats, fl.Score, fl.FTest, fl.Comparison])
def test_no_public_member_returns_any(result):
    for name, member in inspect.getmembers(result):
        function = member.fget if isinstance(member, property) else member
        if inspect.isfunction(function) and (name[0] != "_" or name == "__iter__"):
            assert function.__annotations__.get("return", Any) is not Any, name


def shown_results():
    name = "a\x1b[31m<b>"
    data = DATA.with_columns(y=pl.col("y") + 3 * pl.col("x") ** 2).rename({"x": name})
    formula = f"y ~ `{name}`"
    fit = fl.ols(formula, data)
    fits = [fit, fl.ols_by(formula, data, by="g"), fl.ridge(formula, data, alpha=1)]
    instrumented = fl.ols(f"y ~ 1 | `{name}` ~ z", data)
    test, table = fit.test(f"`{name}` = 0"), fl.compare(fit, names=[name])
    return [*fits, instrumented.stats, fit.score(data), test, fit.check(), table]


def test_control_characters_and_markup_reach_no_form():
    for result in shown_results():
        page = result._repr_html_()
        assert "\x1b" not in repr(result) + str(result) + page
        assert "<b>" not in page
        assert "nan" not in repr(result).split()


def test_every_form_prints_on_an_ascii_terminal():
    results, terminal = shown_results(), io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    with contextlib.redirect_stdout(terminal):
        print(*results, results)
    assert b"R^2" in terminal.buffer.getvalue()


@pytest.mark.parametrize("output", ["save", "report"])
@pytest.mark.parametrize(
    "fit",
    [
        lambda path: fl.ols("y ~ x", path).with_se("HC1"),
        lambda path: fl.lasso("y ~ x", path),
        lambda path: fl.ols_by("y ~ x", path, by="g"),
        lambda path: fl.ols_by("y ~ x", path, by="g")["a"],
    ],
)
def test_an_output_never_replaces_the_data(fit, output, tmp_path):
    DATA.write_csv(tmp_path / "data.csv")
    os.link(tmp_path / "data.csv", tmp_path / "same.csv")
    with pytest.raises(fl.FitlineError, match="data was read from it"):
        getattr(fit(tmp_path / "data.csv"), output)(tmp_path / "same.csv")


@pytest.mark.parametrize("column", ["y", "x"])
@pytest.mark.parametrize("options", [{}, {"cluster": "c"}, {"weights": "w"}])
def test_groups_notice_an_edited_input(column, options):
    rng, rows = np.random.default_rng(0), np.arange(600_000)
    x = rng.normal(size=len(rows))
    data = {"y": x + rng.normal(size=len(x)), "x": x, "g": rows % 3, "c": rows % 50}
    data["w"] = 1.0 + rows % 2
    unread, read = (fl.ols_by("y ~ x", data, by="g", **options) for _ in range(2))
    assert read.stats.rmse == pytest.approx(1, abs=0.01)
    data[column][9] += 50
    for ask in (lambda: unread.stats, lambda: unread[0], lambda: read.predict(data)):
        with pytest.raises(fl.FitlineError, match="changed"):
            ask()


@pytest.mark.parametrize("scale", [1e-140, 1, 1e140])
@pytest.mark.parametrize(
    "formula",
    [
        "exact ~ x",
        "I(y + 1e9 * unit) ~ I(x + 1e6) + I((x + 1e6)^2)",
        "y ~ x + offset(1e9 * unit * z)",
        "y ~ x + g + I(2 * x)",
        "y ~ 1 | x ~ z",
        "y ~ x | g",
    ],
)
def test_rounding_is_not_taken_for_an_edit(formula, scale):
    data = sample(60).with_columns(y=pl.col("y") * scale, exact=pl.col("x") * scale / 3, unit=scale)
    fits = fl.ols_by(formula, data, by="w")
    assert fits.stats.n == sum(fits[group].stats.n for group in fits)


def test_a_grouped_score_passes_over_a_row_that_cannot_be_predicted():
    fits = fl.ols_by("y ~ x + g", UNBALANCED, by="firm")
    assert len(UNBALANCED) < len(DATA)
    unscored = {"n_dropped": len(DATA) - len(UNBALANCED)}
    assert vars(fits.score(DATA)) == pytest.approx(vars(fits.score(UNBALANCED)) | unscored)
    with pytest.raises(fl.FitlineError, match="none of these rows"):
        fits.score(DATA.filter(firm=0, g="a"))


def test_the_command_predicts_from_a_sparse_model(tmp_path):
    from click.testing import CliRunner

    from fitline.cli.predict import predict

    (X, y), model = sparse_rows(4), fitted("sparse")
    paths = [str(tmp_path / name) for name in ("model.json", "new.csv", "out.csv")]
    model.save(paths[0])
    frame = pl.DataFrame(X.toarray(), [f"x{j + 1}" for j in range(WIDE)]).with_columns(y=y)
    frame.write_csv(paths[1])
    CliRunner().invoke(predict, [*paths[:2], "-o", paths[2]], catch_exceptions=False)
    np.testing.assert_allclose(pl.read_csv(paths[2])["prediction"], model.predict(X)["prediction"])
    assert model.score(frame).rmse == pytest.approx(model.score(X, y).rmse)
    with pytest.raises(fl.FitlineError, match="`x3` is not a column"):
        model.predict(frame.drop("x3"))
