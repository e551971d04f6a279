import csv
import io
import json
import subprocess
import sys

import polars as pl
import pytest
from click.testing import CliRunner
from tables import DATA

import fitline as fl
from fitline.cli import commands
from fitline.output.files import write_frames


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("data.csv")
    return tmp_path


def run(*arguments, status=0):
    result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status == 2 else result.stdout


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("flags", "fit"),
    [
        ("--se hc1 --weights w", lambda *a: fl.ols(*a, se="HC1", weights="w")),
        (
            "--cluster firm --cluster g --where x>0",
            lambda *a: fl.ols(*a, cluster=["firm", "g"], where="x>0"),
        ),
        ("--time t --lags 3 --prewhiten", lambda *a: fl.ols(*a, time="t", lags=3, prewhiten=True)),
        ("--errors ar1 --no-iterate", lambda *a: fl.gls(*a, errors="ar1", iterate=False)),
        ("--method elastic-net --alpha 0.1", lambda *a: fl.elastic_net(*a, alpha=0.1)),
        ("--by g", lambda *a: fl.ols_by(*a, by="g")),
    ],
)
def test_the_command_line_mirrors_the_library(flags, fit):
    arguments, expected = (
        ["fit", "data.csv", "y ~ x + z", "--no-check", *flags.split()],
        fit("y ~ x + z", "data.csv"),
    )
    assert strict_json(run(*arguments, "--json")) == expected.to_dict(check=False)
    assert run(*arguments) == expected.summary(check=False) + "\n"


def test_json_is_strict_where_figures_are_undefined():
    found = strict_json(run("fit", "data.csv", "y ~ x + z", "--where", "row() <= 3", "--json"))
    assert (found["se"]["x"], found["stats"]["sigma"], found["findings"]) == (None, None, [])


def test_further_sections():
    flags = (
        "--cluster firm --test x=z --anova 2 --bootstrap --standardized --vif --diagnostics "
        "--interpret"
    )
    found, fit = (
        strict_json(run("fit", "data.csv", "y ~ x + z", "--json", *flags.split())),
        fl.ols("y ~ x + z", "data.csv", cluster="firm"),
    )
    assert found["test"]["p"] == fit.test("x = z").p
    assert found["bootstrap"] == fit.bootstrap().to_dicts()
    assert "Analysis of variance" in run("fit", "data.csv", "y ~ x + z", *flags.split())


def test_save_predict_and_score():
    run("fit", "data.csv", "y ~ x + g", "--save", "model.json")
    fit = fl.ols("y ~ x + g", "data.csv")
    assert pl.read_csv(io.StringIO(run("predict", "model.json", "data.csv"))).equals(
        fit.predict("data.csv")
    )
    run("predict", "model.json", "data.csv", "-o", "out.parquet", "--level", "0.8")
    assert pl.read_parquet("out.parquet").equals(fit.predict("data.csv", level=0.8))
    assert strict_json(run("predict", "model.json", "data.csv", "--score"))["r2"] == pytest.approx(
        fit.stats.r2
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "nowhere.csv", "y ~ x"], "nowhere.csv"),
        (["fit", "data.csv", "y ~ frim"], "Did you mean `firm`"),
        (["fit", "data.csv", "y ~ x", "--se", "HC9"], "se must be"),
        (["fit", "data.csv", "y ~ x", "--se", "CR1"], "cluster"),
        (["fit", "data.csv", "y ~ x", "--weights", "z"], "must be finite and not negative"),
        (["fit", "data.csv", "y ~ x", "--alpha", "1"], "not an option of ols"),
        (["fit", "data.csv", "y ~ x", "--where", "x > 99"], "No rows"),
        (["fit", "data.csv", "y ~ x", "--save", "data.csv"], "already used"),
        (["fit", "data.csv", "y ~ x", "--save", "no/model.json"], "folder does not exist"),
        (["fit", "data.csv", "y ~ x", "--method", "lasso", "--anova", "2"], "does not apply"),
        (["predict", "data.csv", "data.csv"], "not a saved fitline model"),
    ],
)
def test_a_refusal_exits_2_and_writes_nothing(arguments, words, folder):
    assert words in run(*arguments, status=2)
    assert [path.name for path in folder.iterdir()] == ["data.csv"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_interrupted_write_keeps_the_old_file(folder, name):
    def frames():
        yield DATA
        raise KeyboardInterrupt

    (folder / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_frames(frames(), name)
    assert (folder / name).read_text() == "old"
    assert len(list(folder.iterdir())) == 2


def test_compared_models_keep_names_as_text():
    names = ["<script>", "=1+1", r"$x$_\input", "a|b\x1b[31m"]
    data = DATA.rename(dict(zip(["x", "z", "w", "t"], names, strict=True)))
    table = fl.compare(
        *(fl.ols("y ~ " + " + ".join(f"`{n}`" for n in names[:k]), data) for k in (1, 4)),
        nested=True,
    )
    assert "<script>" not in table.to_html() + table.to_markdown()
    assert "\x1b" not in table.to_text()
    assert r"\$x\$\_\textbackslash{}input" in table.to_latex()
    assert r"a\|b" in table.to_markdown()
    rows = {row[0]: row[1:] for row in csv.reader(io.StringIO(table.to_csv()))}
    assert rows["'=1+1"][0] == ""
    assert float(rows["'=1+1"][1]) == pytest.approx(
        fl.ols("y ~ x + z + w + t", DATA).coef["z"], rel=1e-14
    )


def test_compare_takes_formulas_or_saved_models():
    for name, formula in [("a.json", "y ~ x"), ("b.json", "y ~ x + z")]:
        run("fit", "data.csv", formula, "--save", name)
    assert run("compare", "a.json", "b.json", "--nested") == run(
        "compare", "data.csv", "y ~ x", "y ~ x + z", "--nested"
    )


@pytest.mark.parametrize("name", ["", *commands.list_commands(None)])
def test_every_help_has_an_example(name):
    assert "Example" in run(*name.split(), "--help")


def test_a_small_fit_loads_no_heavy_library():
    code = (
        "import sys, fitline; str(fitline.ols('y ~ x + g', 'data.csv'));"
        "print(*{'numba', 'pandas', 'pyarrow', 'sklearn', 'matplotlib', 'scipy.stats', "
        "'scipy.linalg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.parametrize("data", ["*.csv", "."])
def test_an_output_never_replaces_a_file_that_a_pattern_or_folder_reads(data):
    run("fit", "data.csv", "y ~ x", "--save", "model")
    assert "already used" in run("predict", "model", data, "-o", "data.csv", status=2)
    assert pl.read_csv("data.csv").shape == DATA.shape


def test_formulas_share_standard_input():
    piped = CliRunner().invoke(commands, ["compare", "-", "y ~ x", "y ~ z"], input=DATA.write_csv())
    assert piped.stdout == run("compare", "data.csv", "y ~ x", "y ~ z")
