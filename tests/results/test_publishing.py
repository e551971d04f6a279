"""Tables of several models, and the attributes that maketables reads."""

import csv
import io
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import polars as pl
import pytest

import fitline as fl

HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 120))
DATA = pl.DataFrame(
    {
        "x": X,
        "z": Z,
        "p": Z + NOISE,
        "w": 1 + np.arange(120) % 3,
        "g": list("abcd") * 30,
        "firm": np.arange(120) // 6,
        "year": np.arange(120) % 6,
        "y": 20 - 3 * X + NOISE,
    }
)
AWKWARD = ['\\input{x} $_%&#^~ -- "β≥`', "[1]<script>|*", "=1+1", "a\x1b[31m\n\nb"]


def rows_of(table):
    return {row[0]: row[1:] for row in csv.reader(io.StringIO(table.to_csv()))}


def coefficients_in(table):
    return [name.removesuffix(" (std error)") for name in rows_of(table) if "(std error)" in name]


def test_digits_stars_and_stats():
    fit = fl.ols("price ~ size", HOUSES, se="classical")  # the slope's p is 0.00049
    table = fl.compare(fit, keep="size", digits=2, stars=[0.0001, 0.01, 0.001], stats=["mae", "n"])
    lines = [line.split() for line in table.to_text().splitlines() if not line.startswith("--")]
    assert lines[:4] == [["(1)"], ["price"], ["size", "7.60**"], ["(0.46)"]]
    assert lines[5:7] == [["MAE", "4.80"], ["rows", "5"]]
    assert table.notes == (
        "Standard errors are in brackets.",
        "* p < 0.01, ** p < 0.001, *** p < 0.0001.",
    )
    assert "*" not in fl.compare(fit).to_text()


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"keep": ["z", "x"]}, ["z", "x"]),
        ({"keep": "g"}, ["C(g)[T.b]", "C(g)[T.c]", "C(g)[T.d]"]),
        ({"keep": "C(g)", "drop": "C(g)[T.c]"}, ["C(g)[T.b]", "C(g)[T.d]"]),
        ({"drop": ["Intercept", "^C"]}, ["x", "z", "x:z"]),
        ({"keep": ["x:z"], "labels": {"x": "Age"}}, ["Age × z"]),
        ({"keep": "C(g)[T.b]", "labels": {"g": "Region"}}, ["Region: b"]),
    ],
)
def test_choosing_and_labelling_terms(options, shown):
    assert coefficients_in(fl.compare(fl.ols("y ~ x*z + C(g)", DATA), **options)) == shown


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"drop": "siz"}, "Did you mean `size`"),
        ({"keep": "("}, "none of the models"),
        ({"keep": 3}, "list of names"),
        ({"stats": ["rsme"]}, "Did you mean `rmse`"),
        ({"digits": 99}, "from 0 to 15"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"labels": ["a"]}, "maps names"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(fl.FitlineError, match=words):
        fl.compare(fl.ols("price ~ size", HOUSES), **options)


def test_the_table_says_how_each_model_was_fitted(tmp_path):
    fits = [
        fl.ols("y ~ x | firm", DATA, cluster="firm", weights="w", where="firm < 15"),
        fl.ols("y ~ 1 | p ~ z", DATA, se="classical"),
        fl.ols("log(y) ~ x", DATA, cluster=["firm", "year"]),
    ]
    rows = rows_of(fl.compare(*fits))
    assert rows["response"] == ["y", "y", "log(y)"]
    assert rows["firm effects"] == ["yes", "no", "no"]
    assert rows["clustered by"] == ["firm", "", "firm, year"]
    assert rows["clusters"] == ["15", "", "20; 6"]
    assert rows["weights"] == ["w (precision)", "", ""]
    assert rows["filter"] == ["firm < 15", "", ""]
    r2 = np.corrcoef(Z, DATA["p"])[0, 1] ** 2
    assert float(rows["first-stage F"][1]) == pytest.approx(118 * r2 / (1 - r2))
    for at, fit in enumerate(fits):
        fit.save(tmp_path / f"{at}.json")
    assert rows_of(fl.compare(*(fl.load(tmp_path / f"{at}.json") for at in range(3)))) == rows


def test_held_out_errors_and_their_differences():
    def misses(columns):
        """Each year's rows, predicted by NumPy from the other years."""
        design, y, years = np.column_stack(columns), DATA["y"].to_numpy(), DATA["year"].to_numpy()
        found = np.empty(len(y))
        for out in (years == year for year in range(6)):
            found[out] = y[out] - design[out] @ np.linalg.lstsq(design[~out], y[~out])[0]
        return found

    first, second = (np.mean(misses([X**0, x]) ** 2) ** 0.5 for x in (Z, X))
    rows = rows_of(fl.compare(fl.ols("y ~ z", DATA), fl.ols("y ~ x", DATA), cv="year"))
    assert list(map(float, rows["held-out RMSE"])) == pytest.approx([first, second])
    assert float(rows["RMSE less that of (1)"][1]) == pytest.approx(second - first)
    assert rows["RMSE less that of (1) (std error)"][0] == ""
    assert 0 < float(rows["RMSE less that of (1) (std error)"][1]) < first - second


def test_imputing_and_pooling_are_declared():
    gappy = DATA.with_columns(x=pl.when(pl.col("firm") > 0).then("x"))
    table = fl.compare(fl.ols("y ~ x", gappy), fl.ols("y ~ x + g", gappy, impute=True, min_level=5))
    assert rows_of(table)["any gaps"] == ["", "imputed"]
    assert rows_of(table)["levels pooled under"] == ["", "5 rows"]
    assert "Model (2): any gaps were imputed, which can bias coefficients." in table.notes


def test_decimal_points_line_up():
    table = fl.compare(fl.ols("y ~ x + I(1000 * z)", DATA), stars=True, stats=[])
    coefficients = re.split("\n-+\n", table.to_text())[1].splitlines()
    assert len({line.rindex(".") for line in coefficients}) == 1
    cells = re.findall('data-before="(.*?)" data-after="(.*?)">(.*?)<', table.to_html())
    sides = [
        re.sub(r"\d", "0", before + number + after).split(".") for before, after, number in cells
    ]
    assert len(cells) == 6
    assert len({(*sorted(left), ".", *sorted(right)) for left, right in sides}) == 1


def awkward_table():
    fit = fl.ols("y ~ x + z + p", DATA)
    labels = dict(zip(["y", "x", "z", "p"], AWKWARD, strict=True))
    return fl.compare(fit, fit.refit(method="ridge"), names=AWKWARD[:2], labels=labels, stars=True)


def test_labels_stay_text():
    table = awkward_table()
    page = table.to_html()
    assert page.startswith("<!DOCTYPE html>")
    assert '<meta charset="utf-8">' in page
    assert "<script>" not in page + table.to_markdown()
    assert AWKWARD[1] in unescape(page)
    assert "\x1b" not in page + table.to_text() + table.to_markdown() + table.to_latex()
    assert r"\input" not in table.to_latex()
    assert "'=1+1" in rows_of(table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_with_booktabs_alone(tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    body = awkward_table().to_latex()
    (tmp_path / "table.tex").write_text(f"{start}\n{body}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "table.tex"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stdout
    assert body.count(r"\toprule") == body.count(r"\bottomrule") == 1


def test_the_attributes_that_maketables_reads():
    houses = fl.ols("price ~ size", HOUSES, se="classical")
    table = houses.__maketables_coef_table__
    assert list(table.columns) == ["b", "se", "t", "p", "ci95l", "ci95u"]
    expected = [7.6, 0.461880, 16.4545, 0.00048851, 6.130091, 9.069909]
    assert table.loc["size"].tolist() == pytest.approx(expected, rel=1e-5)
    assert houses.__maketables_depvar__ == "price"
    assert houses.__maketables_fixef_string__ is None
    assert houses.__maketables_stat__("N") == 5
    assert houses.__maketables_stat__("concordance") is None

    panel = fl.ols("y ~ x | firm + year", DATA, cluster="firm", se="CR1")
    assert panel.__maketables_fixef_string__ == "firm+year"
    assert panel.__maketables_vcov_info__ == {"vcov_type": "CR1", "clustervar": "firm"}
    assert panel.__maketables_stat__("n_clusters") == 20
    assert fl.ridge("y ~ x", DATA, alpha=1).__maketables_coef_table__["p"].isna().all()
