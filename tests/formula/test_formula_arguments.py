"""A formula means all that it says, or is refused. The data is synthetic."""

import re
from pathlib import Path

import numpy as np
import pytest

import fitline as fl
from fitline.formula.rewriting import with_terms

DATA = {
    "y": [5, 3, 8, 6, 2, 9, 4, 7, 1, 8, 6, 3],
    "x": [1, 2, 4, 7, 11, 16, 22, 29, 37, 46, 56, 67],
    "z": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8],
    "w": [2, 7, 1, 8, 2, 8, 1, 8, 2, 8, 4, 5],
    "p": [0, 0, 0, 0, 0, 1, 2, 4, 7, 11, 16, 22],
    "u": [0, 0, 0, 0, 1, 2, 4, 7, 9, 9, 9, 9],
    "g": list("abc") * 4,
}


def fit(formula, **options):
    return fl.ols(formula, DATA, se="classical", **options)


def row_of(term, row):
    stream = fit(f"y ~ {term}").estimate.stream
    return np.hstack(list(stream.map(lambda rows: rows.matrix.stack())))[1:-1, row - 1]


# From R 4.6.1, as in poly(x, z, degree=2)[2, ].
@pytest.mark.parametrize(
    ("term", "row", "expected"),
    [
        (
            "poly(x, z, degree=2)",
            2,
            [-0.3083990312911, 0.2768838018161, -0.3965257928591, 0.1222881703997, 0.3818679333279],
        ),
        ("poly(x, z)", 2, [-0.3083990312911, -0.3965257928591]),
        ("poly(x, z, degree=3, raw=TRUE)", 4, [7, 49, 343, 1, 7, 49, 1, 7, 1]),
        ("ns(p, df=3)", 7, [-0.1924446608230, 0.5950518713563, -0.3307214354897]),
        ("ns(-p, df=3)", 7, [0.68642350656078, 0.20035932270279, 0.04133139569276]),
        ("ns(u, df=4)", 7, [0.5198629298008, 0.2298865856571, 0.1843645787036, -0.1591765097]),
        ("bs(p, df=5)", 7, [0.246857142857, 0.681257082099, 0.0705852527829, 0.00130052226082, 0]),
    ],
)
def test_several_variables_and_tied_knots_match_r(term, row, expected):
    assert row_of(term, row) == pytest.approx(expected, rel=1e-10)


def test_three_variables_are_named_and_ordered_as_in_r():
    labels = [name.split("[")[1][:-1] for name in list(fit("y ~ poly(x, z, w, 2)").coef)[1:]]
    assert " ".join(labels) == "1.0.0 2.0.0 0.1.0 1.1.0 0.2.0 0.0.1 1.0.1 0.1.1 0.0.2"


def test_a_surface_is_saved_and_predicts_as_its_powers_do(tmp_path):
    fit("y ~ poly(x, log(z), degree=2)").save(tmp_path / "model.json")
    written_out = fit("y ~ x * log(z) + I(x^2) + I(log(z)^2)")
    new = {"x": [5, 80], "z": [2, 20]}
    found = fl.load(tmp_path / "model.json").predict(new)["prediction"]
    assert found.to_list() == pytest.approx(written_out.predict(new)["prediction"].to_list())


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("ns(x, z, df=2)", "`df` twice"),
        ("poly(x, 3, degree=2)", "`degree` twice"),
        ("poly(x, x, degree=2)", "`x` twice"),
        ("poly(x, nonesuch, degree=2)", "`nonesuch` is not a column"),
        ("poly(x, z, w, degree=200)", "limit is 200"),
        ('C(g, ref="a", baseline="b")', "`baseline` twice"),
        ('C(g, Treatment("a"), baseline="b")', "`baseline` twice"),
        ('C(g, Treatment(nonesuch="a"))', "takes only a level"),
        ("bs(x, degree=2, 5)", "needs its name"),
        ("ns(x, df=5, knots=[9, 20])", "df 3, not 5"),
        ("ns(I(x > 60), df=3)", "strictly between"),
        ("x | C(g, sum)", "has no coding"),
        ("x | p ~ 0 + z", "Both stages"),
        ("x | p ~ z + offset(w)", "cannot be an instrument"),
        ("x - z", "I(x - z)"),
        ("(x - z) + w", "I(x - z)"),
        ("log(x) - log(z)", "I(log(x) - log(z))"),
        ("-z + x", "I(-z)"),
        ("x + z - x:z", "I(a - b)"),
        (". - log(x)", "`log(x)` is not among"),
        ("x - offset(z)", "offset(-(z))"),
        ("x | p ~ z - w", "I(z - w)"),
        ("x + x:p | p ~ z", "`x:p` is made from the endogenous `p`"),
        ("I(p^2) | p ~ z", "Move it among the endogenous terms"),
        ("p | log1p(p) ~ z", "`p` is made from"),
        ("x | p ~ z + z:p", "Make the instruments from exogenous columns"),
        ("x + w:p | x:p ~ z", "`w:p` is made from the endogenous `p`"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(fl.FitlineError, match=re.escape(message)):
        fit(f"y ~ {terms}")


@pytest.mark.parametrize(
    ("terms", "width"),
    [
        ("x * z - z:x", 3),
        ("x - 1", 1),
        (". - g - u - y", 5),
        (". - g | g", 5),
        ("(. - g - u - p)^2 - x:z", 6),
        ("ns(x, df=3, knots=[9, 20])", 4),
        ("poly(x, 2, TRUE)", 3),
        ('C(g, baseline="b", coding=Treatment())', 3),
        ("x | p + x:p ~ z + x:z", 4),
        ("x | I(p / x) ~ I(z / x)", 3),
        ("offset(p) | p ~ z", 2),
        ("0 + x | p ~ 0 + z", 2),
    ],
)
def test_what_loses_nothing_is_accepted(terms, width):
    assert len(fit(f"y ~ {terms}").coef) == width


@pytest.mark.parametrize("terms", [". + log(x)", ". - u + x", "x * z + log(x)", "z + x + log(x)"])
@pytest.mark.parametrize("removed", ["x", "log(x)"])
def test_a_remedy_that_removes_a_term_can_be_fitted(terms, removed):
    remedy = with_terms(fit(f"y ~ {terms}").design.formula, [], [removed])
    assert removed not in fit(remedy).coef


def test_a_formula_saved_before_it_was_refused_means_what_it_did():
    loaded = fl.load(Path(__file__).parents[1] / "saved" / "refused" / "format-1.json")
    assert loaded.formula == 'y - w ~ poly(x, z, degree=2) + C(g, ref="c", baseline="b") + z - w'
    meant = fit('y - w ~ poly(x, 2) + C(g, baseline="b") + z')
    assert list(loaded.coef.values()) == pytest.approx(list(meant.coef.values()))
    found, expected = (model.predict(DATA)["prediction"].to_list() for model in (loaded, meant))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "typed", "fitted"),
    [
        ("y ~ x * z", "z:x = 0", "x:z = 0"),
        ("y ~ x * z", "2 * `z:x` = z", "2 * x:z = z"),
        ("y ~ x * g", "g[T.b] : x = g[T.c]:x", "x:g[T.b] = x:g[T.c]"),
        ("y ~ x * log(z) * w", "w:x:log(z) + w:x", "x:log(z):w + x:w"),
    ],
)
def test_an_interaction_is_named_in_any_order(formula, typed, fitted):
    model = fit(formula)
    assert model.test(typed).statistic == model.test(fitted).statistic
