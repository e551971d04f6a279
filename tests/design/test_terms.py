"""The everyday functions of a formula. Expected values are from R 4.5, on the same X and Z."""

import numpy as np
import polars as pl
import pytest

import fitline as fl
from fitline.design.terms import catalogue
from fitline.design.terms.contract import Function

NA = np.nan
X = [-7, -2.5, -0.5, 0, 0.15, 0.5, 1.5, 2.675, 9, 25]
Z = [3, -3, 1, NA, 2, 2, -1, 4, NA, 30]
SMALL = {"x": X, "z": Z, "y": [1, 4, 2, 8, 5, 7, 3, 9, 6, 0]}

rng = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "y": rng.lognormal(size=200),
        "x": rng.normal(size=200),
        "z": rng.normal(size=200),
        "gappy": np.where(rng.random(200) < 0.2, NA, rng.normal(size=200)),
        "g": rng.choice(list("abc"), 200),
        "k": rng.choice([2, 3, 30], 200),
    }
).fill_nan(None)


def values_of(expression):
    """An offset with nothing left to fit is its own prediction."""
    fit = fl.ols(f"I({expression}) ~ offset({expression})", SMALL, se="classical")
    return fit.predict(SMALL)["prediction"].to_numpy()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x % 2", [1, 1.5, 1.5, 0, 0.15, 0.5, 1.5, 0.675, 1, 1]),
        ("x %% -2", [-1, -0.5, -0.5, 0, -1.85, -1.5, -0.5, -1.325, -1, -1]),
        ("2 * x %% 3", [4, 1, 5, 0, 0.3, 1, 3, 5.35, 0, 2]),
        ("2 * x % 3", [2 * x % 3 for x in X]),
        ("-x %% 3", [1, 2.5, 0.5, 0, 2.85, 2.5, 1.5, 0.325, 0, 2]),
        ("round(x)", [-7, -2, 0, 0, 0, 0, 2, 3, 9, 25]),
        ("round(x, 1)", [-7, -2.5, -0.5, 0, 0.1, 0.5, 1.5, 2.7, 9, 25]),
        ("round(x, digits=2)", [-7, -2.5, -0.5, 0, 0.15, 0.5, 1.5, 2.67, 9, 25]),
        ("round(x, -1)", [-10, 0, 0, 0, 0, 0, 0, 0, 10, 20]),
        ("floor(x)", [-7, -3, -1, 0, 0, 0, 1, 2, 9, 25]),
        ("ceiling(x) * sign(x)", [7, 2, 0, 0, 1, 1, 2, 3, 9, 25]),
        ("pmin(x, z)", [-7, -3, -0.5, NA, 0.15, 0.5, -1, 2.675, NA, 25]),
        ("np.minimum(x, z)", [-7, -3, -0.5, NA, 0.15, 0.5, -1, 2.675, NA, 25]),
        ("max(x, z, 1)", [3, 1, 1, NA, 2, 2, 1.5, 4, NA, 30]),
        ("ifelse(x >= 0, x, z)", [3, -3, 1, 0, 0.15, 0.5, 1.5, 2.675, 9, 25]),
        ("np.where(z > 0, x, 0)", [-7, 0, -0.5, NA, 0.15, 0.5, 0, 2.675, NA, 25]),
        ("ifelse(z > 0 | x > 5, 1, 0)", [1, 0, 1, NA, 1, 1, 0, 1, 1, 1]),
        ("cut(x, c(-5, 0, 2, 30), labels=FALSE)", [NA, 1, 1, 1, 2, 2, 2, 3, 3, 3]),
        ("log(abs(x) + 1, 3)", np.log1p(np.abs(X)) / np.log(3)),
        ("asinh(x)", np.log(np.add(X, np.hypot(X, 1)))),
        ("cos(pi * x / 7)", np.cos(np.pi * np.array(X) / 7)),
        ("sin(x) + tan(x)", np.sin(X) + np.tan(X)),
    ],
)
def test_values(expression, expected):
    np.testing.assert_allclose(values_of(expression), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "codes", "labels"),
    [
        ("c(-7, 0, 9)", ".11122222.", "(-7,0] (0,9]"),
        ("c(-7, 0, 9), include.lowest=TRUE", "111122222.", "[-7,0] (0,9]"),
        ("c(-7, 0, 9), right=FALSE", "11122222..", "[-7,0) [0,9)"),
        ("[-7, 0, 9], right=False, include_lowest=True", "111222222.", "[-7,0) [0,9]"),
        ("3", "1111111123", "(-7.03,3.67] (3.67,14.3] (14.3,25]"),
        ("c(Inf, 0, -Inf)", "1111222222", "(-Inf,0] (0,Inf]"),
        ("c(-1234, 0.5001, 0.5002, 1e5)", "1111112222", "(-1234,0.5001] (0.5002,1e+05]"),
        ('c(-9, 0, 2, 30), labels=c("low", "mid", "high")', "1111222333", "low mid high"),
    ],
)
def test_cut(arguments, codes, labels):
    term = f"cut(x, {arguments})"
    fit = fl.ols(f"y ~ 0 + {term}", SMALL, se="classical")
    assert list(fit.coef) == [f"{term}[{label}]" for label in labels.split()]
    codes, y = np.array(list(codes)), np.array(SMALL["y"])
    means = [NA if code == "." else y[codes == code].mean() for code in codes]
    np.testing.assert_allclose(fit.predict(SMALL)["prediction"].to_numpy(), means)
    assert fit.stats.n == (codes != ".").sum()


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ('relevel(factor(g), ref="b")', 'C(g, baseline="b")'),
        ('0 + relevel(g, "c")', '0 + C(g, levels=["c", "a", "b"])'),
        ("relevel(factor(g), ref=2)", 'C(g, baseline="b")'),
        ("relevel(factor(k), ref=30)", "C(k, baseline=30)"),
        ('(g == "a") * x', 'I(g == "a") * x'),
        ('(g in ["a", "b"]) + ((x > 0) | (z > 0))', 'I(g != "c") + I(x > 0 | z > 0)'),
        ('((x > 0) and (g not in ["a"]))', 'I(x > 0 & g != "a")'),
        ("((x > 0) + z)^2", "I(x > 0) * z"),
        ('ifelse(x > 0, "up", "down")', "I(x > 0)"),
        ('Q("x") + log(Q("y") + z^2, 2)', "x + log2(y + z^2)"),
    ],
)
def test_spellings_of_one_model(new, old):
    ours, theirs = (list(fl.ols(f"y ~ {text}", DATA).coef.values()) for text in (new, old))
    assert ours == pytest.approx(theirs)


def test_a_column_named_pi_wins_over_the_constant():
    data = DATA.with_columns(pi=pl.col("z"))
    by_name, plain = (fl.ols(f"y ~ I({name} * x)", data) for name in ("pi", "z"))
    assert list(by_name.coef.values()) == list(plain.coef.values())
    with pytest.raises(fl.FormulaError, match="`pi` is not a column"):
        by_name.predict(DATA)
    constant = fl.ols("y ~ I(pi * x)", DATA, where="z < pi")
    assert constant.predict(data).equals(constant.predict(DATA))


@pytest.mark.parametrize("options", [{"weights": "1 / pi"}, {"where": "pi > 0"}])
def test_pi_alone_in_an_option_is_a_missing_column(options):
    with pytest.raises(fl.FormulaError, match="`pi` is not a column"):
        fl.ols("y ~ x", DATA, **options)


@pytest.mark.parametrize("blank", [[None], pl.Series([None], dtype=pl.String)])
def test_a_new_column_may_be_wholly_missing(blank):
    fit = fl.ols("y ~ ifelse(x > 0, gappy, 0) + ifelse(x > 0, g, 'none')", DATA)
    found = fit.predict({"x": [-1], "gappy": blank, "g": [None]})["prediction"]
    assert found.to_list() == pytest.approx([DATA.filter(pl.col("x") <= 0)["y"].mean()])
    with pytest.raises(fl.DataError, match="Row 1: `x` is missing"):
        fl.ols("y ~ cut(x, 3)", DATA).predict({"x": blank})


def test_a_logarithm_to_any_base_is_undone_and_read_out():
    natural = fl.ols("log(y) ~ x", DATA)
    for base in (10, 3, 0.5):
        fit = fl.ols(f"log(y, {base}) ~ x", DATA)
        np.testing.assert_allclose(
            fit.predict(DATA, original_units=True).drop("note"),
            natural.predict(DATA, original_units=True).drop("note"),
        )
        assert fit.interpret() == natural.interpret()


@pytest.mark.parametrize(
    "terms",
    [
        "cut(x, 4) + sin(2 * pi * z)",
        'relevel(cut(scale(x), [-1, 0, 1, 2]), "(0,1]") * z',
        'ifelse(x > 0, gappy, 0) + (g == "a") + I(k % 2)',
        'ifelse(x > 0, g, "none") + max(z, 0) + round(x, 1)',
        "ifelse(x > 0, gappy, 0)",
    ],
)
def test_files_blocks_and_saving_change_nothing(terms, tmp_path):
    DATA.write_csv(tmp_path / "rows.csv")
    whole = fl.ols(f"y ~ {terms}", DATA)
    in_blocks = fl.ols(f"y ~ {terms}", tmp_path / "rows.csv", block_rows=16)
    assert in_blocks.coef == pytest.approx(whole.coef)
    in_blocks.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        fl.load(tmp_path / "model.json").predict(DATA[:30])["prediction"].to_numpy(),
        whole.predict(DATA)["prediction"].to_numpy()[:30],
    )


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("I(x - min(x))", r"Use center\(x\)"),
        ("log(pi)", "`pi` is not a column"),
        ("log(y, 1)", "other than 1"),
        ("ifelse(x > 0, 1)", "takes 3 expressions"),
        ("ifelse(x > 0, g, 1)", "both values must be text"),
        ("cut(x)", "needs its `breaks`"),
        ("cut(x, [0, 0, 1])", "must all differ"),
        ('cut(x, [0, 1, 2], labels=["a"])', "must name 2"),
        ("cut(g, 2)", "is text"),
        ('relevel(g, ref="q")', "no level `q`"),
        ("relevel(factor(k), ref=2)", "Put it in quotes"),
        ("growth% + x", "backticks"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(fl.FitlineError, match=message):
        fl.ols(f"y ~ {terms}", DATA)


def test_the_check_up_sees_every_variable_of_a_polynomial():
    data = DATA.with_columns(y=pl.col("x") + pl.col("z") ** 3 + 0.1 * pl.col("y").log())
    findings = fl.ols("y ~ poly(x, z, degree=2)", data).check().findings
    assert any("z" in finding.terms for finding in findings)


def test_a_function_from_outside_the_package(monkeypatch, tmp_path):
    class Share(Function):
        name = "share"

        def learns(self, call):
            return True

        def learn(self, call, totals):
            return np.array([totals[0](lambda x, counts: x @ counts)])

        def compute(self, call, arguments, learned):
            return arguments[0] / learned[0]

    monkeypatch.setattr(catalogue, "FUNCTIONS", dict(catalogue.FUNCTIONS))
    catalogue.register(Share())
    fl.ols("x ~ share(y)", DATA, block_rows=16).save(tmp_path / "model.json")
    loaded, plain = fl.load(tmp_path / "model.json"), fl.ols("x ~ y", DATA)
    assert loaded.coef["share(y)"] == pytest.approx(plain.coef["y"] * DATA["y"].sum())
    np.testing.assert_allclose(loaded.predict(DATA[:3])[:, :6], plain.predict(DATA[:3])[:, :6])
    with pytest.raises(fl.FormulaError, match="already"):
        catalogue.register(Share())
