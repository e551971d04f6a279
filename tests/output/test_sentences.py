"""Coefficients in words, on data made so that each answer is known."""

import numpy as np
import pytest

import fitline as fl

# Each row appears twice, with errors of ±0.01, so that every fit is exact on average.
X, Z, G, ERROR = (a.ravel() for a in np.meshgrid([1.0, 2, 4], [0.0, 1], [0, 1, 2], [-0.01, 0.01]))


def read(formula, y):
    data = {"x": X, "z": Z, "g": np.array(["a", "b", "c"])[G], "y": y}
    return fl.ols(formula, data).interpret()


@pytest.mark.parametrize(
    ("formula", "y", "term", "opening"),
    [
        ("y ~ x", 5 - 2 * X, "x", "Where `x` is 1 higher, `y` is 2 lower on average"),
        ("y ~ x", 5 - 2 * X, "Intercept", "Where every numeric term is 0, `y` averages 5 "),
        ("y ~ g", 3 * G, "g[T.c]", "Where `g` is `c` rather than `a`, `y` is 6 higher"),
        ("y ~ g", 7 + G, "Intercept", "Where `g` is `a`, `y` averages 7 "),
        ("y ~ 0 + g", 3 * G, "g[b]", "Where `g` is `b`, `y` averages 3 "),
        (
            "y ~ C(g, baseline='b')",
            3 * G,
            "C(g, baseline='b')[T.a]",
            "Where `g` is `a` rather than `b`, `y` is 3 lower",
        ),
        (
            "y ~ C(g, sum)",
            3 * G,
            "C(g, sum)[S.a]",
            "Where `g` is `a` rather than the mean of its levels, `y` is 3 lower",
        ),
        ("y ~ log(x)", 100 * np.log(X), "log(x)", "Where `x` is 1% higher, `y` is 0.995 higher"),
        ("y ~ log2(x)", 100 * np.log(X), "log2(x)", "Where `x` is 1% higher, `y` is 0.995 higher"),
        ("y ~ x + I(x^2)", X**2, "I(x^2)", "`I(x^2)` moves together with `x`"),
        ("y ~ poly(x, 2)", X**2, "poly(x, 2)[2]", "`poly(x, 2)[2]` is one piece of a curve in `x`"),
        (
            "y ~ x * g",
            X * G,
            "x:g[T.c]",
            "The difference in `y` seen where `x` is 1 higher is itself 2 higher where `g` is `c` "
            "rather than `a`",
        ),
    ],
)
def test_a_coefficient_reads_rightly(formula, y, term, opening):
    assert read(formula, y + ERROR)[term].startswith(opening)


@pytest.mark.parametrize(
    ("formula", "y", "term", "words"),
    [
        ("log(y) ~ x", 2**X, "x", "`y` is typically 100% higher"),
        ("log10(y) ~ x", 0.5**X, "x", "`y` is typically 50% lower"),
        ("log(y) ~ log(x)", X**2, "log(x)", "`x` is 1% higher, `y` is typically 2.01% higher"),
        ("log(y) ~ x", 3 * 2**X, "Intercept", "the geometric mean of `y` is 3 "),
    ],
)
def test_a_logged_response_reads_in_per_cent(formula, y, term, words):
    assert words in read(formula, y * np.exp(ERROR))[term]


def test_a_main_effect_holds_only_where_its_partners_are_zero():
    said = read("y ~ x * g + z", X * G + ERROR)
    assert said["x"].endswith(", when `g` is `a`, with the other terms equal.")
    assert ", when `x` is 0" in said["g[T.b]"]
    assert "when" not in said["z"]


def test_the_interval_is_the_fits_own():
    houses = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]}
    assert fl.ols("price ~ size", houses, se="classical").interpret()["size"] == (
        "Where `size` is 1 higher, `price` is 7.6 higher on average (95% interval +6.13 to +9.07)."
    )


def test_a_narrow_interval_keeps_its_ends_apart():
    # The error of the slope is 0.0001 √(4/2/5) and t is 4.303, so the ends are 3 ± 0.00027.
    x = np.arange(4.0)
    fit = fl.ols("y ~ x", {"x": x, "y": 3 * x + 1e-4 * np.array([1, -1, -1, 1])}, se="classical")
    assert "interval +2.9997 to +3.0003" in fit.interpret()["x"]
