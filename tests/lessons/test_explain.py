import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitline as fl
from fitline import examples
from fitline.lessons.explain.arithmetic import work_out
from fitline.lessons.explain.geometry import MOST_HAT_ROWS, bowl, identities
from fitline.lessons.explain.penalty import balance
from fitline.lessons.explain.solvers import compare_solvers
from fitline.lessons.page import shown

pytestmark = pytest.mark.filterwarnings("error")

HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
WEIGHTINGS = [
    {},
    *({"weights": "w", "weight_type": t} for t in ("precision", "frequency", "sampling")),
]


def survey(n=40):
    rng = np.random.default_rng(3)
    x, z, o = rng.normal(5, 2, (3, n))
    g = np.array(list("abcd"))[np.arange(n) % 4]
    y = 3 + 2 * x - z + (g == "b") + x * rng.normal(size=n) / 2
    return {"x": x, "z": z, "o": o, "g": g, "w": rng.integers(1, 5, n), "y": y}


def working(fit):
    return work_out(fit.estimate, fit.errors, fit.stats)


def words(lesson):
    return " ".join(str(lesson).split())


def test_the_five_houses_give_the_textbook_numbers():
    text = words(fl.ols("price ~ size", HOUSES).explain())
    for expected in [
        "100 / 5 = 20",
        "1400 / 5 = 280",
        "1900 / 250 = 7.6",
        "128 + 7.6 × size",
        "1 200 204 -4 ",
        "2 250 242 8 ",
        "3 280 280 0 ",
        "4 310 318 -8 ",
        "5 360 356 4 ",
        "1 - 160 / 14,600 = 0.989041",
        "= 0.985388",
        "24 / 5 = 4.8",
        "160 / 5 = 32",
        "√32 = 5.656854",
        "= 1.778351%",
        "7.6 / 0.461880 = 16.4545",
        "= 0.00048851",
        "[6.130091, 9.069909]",
        "= 0.651529",
        "[5.526545, 9.673455]",
    ]:
        assert expected in text


def test_the_sixth_house_is_named():
    text = words(fl.ols("price ~ size", examples.path("six-houses")).explain())
    assert "2900 / 3250 = 0.892308" in text
    assert "Row 6 alone" in text
    assert "leverage 0.935897, Cook's distance 28.8216 and studentised residual -15.1156" in text


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x",
        "y ~ 0 + x",
        "y ~ 1",
        "y ~ x + z + g",
        "y ~ 0 + g + x",
        "y ~ x + offset(o)",
        "y ~ x + I(2*x)",
    ],
)
def test_every_printed_equation_is_true(formula, weighting):
    """Redoes the printed arithmetic as a student would."""
    text, checked = str(fl.ols(formula, survey(), **weighting).explain()), 0
    for line in text.splitlines():
        steps = [
            step.replace(",", "").replace("×", "*").replace("%", "")
            for step in line.split(" = ")[1:]
        ]
        steps = [re.sub(r"√([\d.e+-]+|\(.*\))", r"(\1)**0.5", step) for step in steps]
        values = [eval(step) for step in steps if re.fullmatch(r"[-+*/(). \de]+", step)]
        if line.startswith("  ") and len(values) > 1:
            assert values[0] == pytest.approx(values[-1], rel=2e-4, abs=2e-5), line
            checked += 1
    assert checked >= 8


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x", "y ~ x + offset(o)"])
def test_the_rows_of_each_table_add_up_to_its_totals(formula, weighting):
    lesson, checked = fl.ols(formula, survey(9), **weighting).explain(), 0
    for block in (block for section in lesson.sections for block in section.blocks):
        if hasattr(block, "rows") and block.rows[-1][0] == "sum":
            for title, *cells, total in list(zip(*block.rows, strict=True))[1:]:
                if total:
                    values = [float(cell.replace(",", "")) for cell in (*cells, total)]
                    assert sum(values[:-1]) == pytest.approx(values[-1], rel=1e-4, abs=1e-4), title
                    checked += 1
    assert checked >= 9


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("intercept", [0, 1])
def test_the_matrices_and_identities_match_numpy(intercept, weighting):
    data = survey()
    fit = fl.ols(f"y ~ {intercept} + x + z + offset(o)", data, **weighting)
    X = np.column_stack([np.ones(40), data["x"], data["z"]])[:, 1 - intercept :]
    y, w = data["y"] - data["o"], data["w"] if weighting else np.ones(40)
    work = working(fit)
    xtx, xty = work.factor.normal_equations(6)
    np.testing.assert_allclose(xtx, X.T * w @ X)
    np.testing.assert_allclose(xty, X.T * w @ y)
    np.testing.assert_allclose(work.factor.r, np.linalg.cholesky(xtx).T)
    hat = X @ np.linalg.solve(xtx, X.T * w)
    np.testing.assert_allclose(fit.hat_matrix(), hat, atol=1e-12)

    found = identities(work)
    assert found.largest_cosine < 1e-12
    np.testing.assert_allclose([found.fitted, found.projected], [(hat @ y)[:5]] * 2)
    assert work.totals.leverage == pytest.approx(X.shape[1])
    assert work.totals.explained + work.rss == pytest.approx(work.tss)
    assert work.totals.total == pytest.approx(work.tss)
    if weighting.get("weight_type") != "sampling":
        assert found.logliks[1] == pytest.approx(fit.stats.loglik)
        assert found.logliks.argmax() == 1
    assert work.totals.unadjusted**0.5 == pytest.approx(fit.with_se("HC0").se["x"])

    contours = bowl(work)
    moved = [*work.factor.coef[:intercept], *contours.rings[2, :, 17]]
    assert np.average((y - X @ moved) ** 2, weights=w) == pytest.approx(contours.heights[2])


@given(st.integers(1, 40))
def test_the_block_size_changes_nothing(block_rows):
    def before_the_rounding(**options):
        lesson = fl.ols("y ~ x + g", survey(), weights="w", **options).explain()
        return str(lesson).split("The fit is a projection")[0]

    assert before_the_rounding(block_rows=block_rows) == before_the_rounding()


def test_long_and_wide_tables_are_cut_and_rows_keep_their_numbers():
    data = survey(5000) | {"g": np.arange(5000) % 50}
    data["x"][1] = np.nan
    text = str(fl.ols("y ~ x + C(g)", data).explain())
    assert len(text.splitlines()) < 220
    assert "Dropped 1 row" in text and "4,994 more" in text and "45 more" in text
    assert re.findall(r"^  (\d) ", text, re.M)[:5] == ["1", "3", "4", "5", "6"]


@pytest.mark.parametrize(
    ("formula", "data", "options", "expected"),
    [
        ("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 6]}, {}, "The fit is exact"),
        ("y ~ x", {"x": [1, 2], "y": [2, 5]}, {}, "as many coefficients as observations"),
        ("y ~ x", {"x": [1, 2, 3], "y": [0, 0, 0]}, {}, "R² is undefined"),
        ("y ~ x", {"x": [1, 2, 3], "y": [0, 4, 5]}, {}, "MAPE is undefined"),
        ("y ~ x", {"x": [0, 0, 0, 1], "y": [1, 4, 5, 2]}, {}, "leverage 1"),
        ("y ~ x", survey(), {"se": "classical"}, "robust standard error (HC3)"),
        ("y ~ x", survey(), {"se": "HC1"}, "This fit uses HC1"),
        ("y ~ x", survey(), {"cluster": "g"}, "This fit uses CR3"),
        ("y ~ x", survey(), {"lags": 2}, "Newey-West with 2 lags"),
    ],
)
def test_unusual_fits_are_explained(formula, data, options, expected):
    lesson = fl.ols(formula, data, **options).explain(solvers=True)
    assert expected in words(lesson)
    assert not re.search(r"\b(nan|inf)\b", str(lesson))
    assert lesson.plot().axes


def test_what_cannot_be_derived_is_refused(tmp_path):
    data = survey()
    for method in (fl.ols, fl.ridge):
        method("y ~ x", data).save(tmp_path / "model.json")
        with pytest.raises(fl.FitlineError, match="saved model"):
            fl.load(tmp_path / "model.json").explain()
    for cause, fit in {
        "absorbed": fl.ols("y ~ x | g", data),
        "instruments": fl.ols("y ~ o | x ~ z", data),
        "generalised": fl.gls("y ~ x", data, errors="ar1"),
    }.items():
        for task in (fit.explain, fit.hat_matrix):
            with pytest.raises(fl.FitlineError, match=cause):
                task()
    with pytest.raises(fl.FitlineError, match="`x` is too large"):
        fl.ols("y ~ x", data | {"x": data["x"] * 1e200}).explain()
    with pytest.raises(fl.FitlineError, match="least squares only"):
        fl.ridge("y ~ x", data).explain(solvers=True)
    with pytest.raises(fl.FitlineError, match="limit is 5,000"):
        fl.ols("y ~ x", survey(MOST_HAT_ROWS + 1)).hat_matrix()


def test_the_solvers_lose_the_digits_that_theory_says():
    x = np.arange(21.0)
    fit = fl.ols(
        "y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)",
        {"x": x, "y": sum(x**p for p in range(6))},
        block_rows=8,
    )
    found = compare_solvers(fit.estimate, working(fit).factor)
    assert found.condition == pytest.approx(np.linalg.cond(np.vander(x, 6)))
    inverse, cholesky, qr, svd = found.direct
    assert max(inverse.digits, cholesky.digits) < 8 < min(qr.digits, svd.digits)
    # Every true coefficient is 1.
    assert qr.digits == pytest.approx(-np.log10(np.abs(qr.coef - 1).max()), abs=0.1)


def test_descent_follows_the_gradient_and_scaling_speeds_it():
    fit = fl.ols("price ~ size", HOUSES)
    raw, scaled = compare_solvers(fit.estimate, working(fit).factor).descents
    X, y, b = np.column_stack([np.ones(5), HOUSES["size"]]), np.array(HOUSES["price"]), np.zeros(2)
    for _ in range(100):
        b -= raw.rate * 2 * X.T @ (X @ b - y) / 5
    np.testing.assert_allclose(raw.path[100], b)
    assert raw.excess[100] + 32 == pytest.approx(np.mean((y - X @ b) ** 2))
    assert not raw.settled and scaled.steps < 50
    np.testing.assert_allclose(scaled.path[-1], [128, 7.6], rtol=1e-10)


@pytest.mark.parametrize(
    ("method", "alpha", "expected"),
    [
        (fl.ridge, 50, "Sxy / (Sxx + alpha) = 1900 / (250 + 50) = 6.333333"),
        (fl.lasso, 80, "(1900 - 400) / 250 = 6"),
        (fl.lasso, 400, "|Sxy| = 1900 is within the threshold"),
        (fl.elastic_net, 40, "(1900 - 100) / (250 + 100) = 5.142857"),
    ],
)
def test_one_penalised_slope(method, alpha, expected):
    assert expected in words(
        method("price ~ size", HOUSES, alpha=alpha, standardize=False).explain()
    )


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [0, 1])
@pytest.mark.parametrize("method", [fl.ridge, fl.lasso, fl.elastic_net])
def test_penalised_slopes_meet_their_conditions(method, intercept, standardize):
    data = survey()
    fit = method(
        f"y ~ {intercept} + x + z + o", data, alpha=0.8, standardize=standardize, weights="w"
    )
    found, X = balance(fit.estimate, 6), np.column_stack([data[name] for name in "xzo"])
    e = data["y"] - fit.predict(data)["prediction"].to_numpy()
    np.testing.assert_allclose(found.sxe, X.T @ (data["w"] * e), rtol=1e-7)
    np.testing.assert_allclose(found.sxy - found.sxx @ found.slopes, found.sxe, rtol=1e-7)
    used = found.slopes != 0
    np.testing.assert_allclose(found.sxe[used], found.penalty_gradient[used], rtol=1e-7)
    assert (abs(found.sxe) <= found.thresholds)[~used].all()
    assert "pull of the penalty" in str(fit.explain())


def test_names_stay_text_in_every_format():
    name = "<script>$\\x$|*\x1b[2J"
    lesson = fl.ols(f"price ~ `{name}`", {name: HOUSES["size"], "price": HOUSES["price"]}).explain(
        True
    )
    html, tags, parser = lesson.to_html(), [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(html)
    assert "script" not in tags and tags.count("img") == 4 and len(html) < 300_000
    prose = [line for line in lesson.to_markdown().splitlines() if not line.startswith("    ")]
    assert not re.search(r"(?<!\\)<script", "\n".join(prose))
    assert "\x1b" not in str(lesson) + lesson.to_markdown() + html


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (7.6 + 1e-15, "7.6"),
        (0.46188021, "0.461880"),
        (14600, "14,600"),
        (1900, "1900"),
        (-0.0, "0"),
    ],
)
def test_numbers_drop_zeros_only_when_exact(value, text):
    assert shown(value) == text
