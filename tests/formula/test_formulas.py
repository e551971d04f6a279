import contextlib

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline as fl
from fitline.design.terms.catalogue import parse_formula
from fitline.formula.terms import term_name
from fitline.formula.tokens import quote

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=300),
        "x": rng.uniform(1, 9, 300),
        "z": rng.normal(size=300),
        "g": rng.choice(list("abc"), 300),
        "h": rng.choice(list("pqrstuv"), 300),
        "k": rng.choice([2, 10, 30], 300),
        "flag": rng.random(300) < 0.5,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300), "D"),
    }
)


def design_matrix(formula, data=DATA, **options):
    stream = fl.ols(formula, data, se="classical", **options).estimate.stream
    columns = np.hstack(list(stream.map(lambda rows: rows.matrix.stack())))
    return pd.DataFrame(columns.T, columns=stream.design.names).iloc[
        :, int(not stream.design.intercept) : -1
    ]


def terms(text):
    return [term_name(term) for term in parse_formula(f"y ~ {text}").terms]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a*b + c", "a b c a:b"),
        ("(a + b + c)^2", "a b c a:b a:c b:c"),
        ("(a + b + c)**2 - a:c", "a b c a:b b:c"),
        ("a/b/c", "a a:b a:b:c"),
        ("(a + b)/c", "a b a:b:c"),
        ("b:a + a + a:b", "a b:a"),
        ("a*(b + c)", "a b c a:b a:c"),
        ("Solar.R + größe + मूल्य", "Solar.R größe मूल्य"),
        ("I(x^2) + I(x ** 2)", "I(x^2)"),
    ],
)
def test_terms_expand_in_the_order_that_r_gives(text, expected):
    assert terms(text) == expected.split()


@pytest.mark.parametrize(
    ("text", "intercept"),
    [("x", True), ("0 + x", False), ("x - 1", False), ("-1 + x", False), ("0 + x + 1", True)],
)
def test_the_intercept(text, intercept):
    assert parse_formula(f"y ~ {text}").intercept is intercept


@pytest.mark.parametrize(
    "text",
    [
        "x + g + h",
        "0 + h + g + x",
        "x * h",
        "g * h + z",
        "g / x",
        "0 + h:x",
        "(x + z + g)^2",
        "h * x * z",
        "log(x) + log10(x):z + exp(z) + I(x**2 / 3 - z) + C(k)",
        "center(x) + scale(z)",
        "poly(x, 4) + z",
        "poly(x, 2) * g",
        "bs(x, df=6)",
        "bs(x, knots=[3, 5], degree=2)",
        "flag * x",
    ],
)
def test_design_matrices_match_formulaic(text):
    theirs = formulaic.model_matrix(text, DATA)
    ours = design_matrix(f"y ~ {text}", block_rows=128)
    assert ours.shape == theirs.shape
    # formulaic respaces expressions, and takes true and false as numbers.
    ours.columns = [name.replace("[T.True]", "").replace(" ", "") for name in ours.columns]
    in_their_order = ours[[name.replace(" ", "") for name in theirs.columns]]
    np.testing.assert_allclose(in_their_order, theirs.to_numpy(float), atol=1e-11)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("C(g, sum)", "C(g, contr.sum)"),
        ("C(h, Sum) * x", "C(h, contr.sum) * x"),
        ('C(g, baseline="b")', 'C(g, contr.treatment("b"))'),
        ('C(g, Treatment(reference="c"))', 'C(g, contr.treatment("c"))'),
        ("factor(k, ref=10)", "C(k, contr.treatment(10))"),
        ('factor(g, levels=c("c", "a", "b"))', 'C(g, levels=["c", "a", "b"])'),
    ],
)
def test_codings_match_formulaic(ours, theirs):
    np.testing.assert_array_equal(
        design_matrix(f"y ~ {ours}"), formulaic.model_matrix(theirs, DATA).to_numpy(float)
    )


def test_natural_splines_match_r():
    # R 4.5: predict(splines::ns(c(1, 2, 4, 7, 11, 16, 22, 29), df = 3), c(0, 10, 40)) %*% (1:3)
    data = {"x": [1, 2, 4, 7, 11, 16, 22, 29], "y": [0, 1, 0, 3, 1, 5, 2, 2]}
    basis = design_matrix("y ~ 0 + ns(x, df=3)", data).to_numpy()
    fit = fl.ols("y ~ 0 + ns(x, 3)", data | {"y": basis @ [1, 2, 3]})
    assert fit.predict({"x": [0, 10, 40]})["prediction"].to_list() == pytest.approx(
        [0.0329192606547, 0.2393885884332, 4.5763996889580]
    )


def test_an_ordered_categorical_keeps_its_order_and_unused_levels_go():
    data = DATA.assign(g=pd.Categorical(DATA["g"], ["z", "c", "a", "b"], ordered=True))
    assert list(fl.ols("y ~ g", data).coef) == ["Intercept", "g[T.a]", "g[T.b]"]
    gappy = DATA.assign(y=DATA["y"].where(DATA["g"] != "a"))
    assert list(fl.ols("y ~ g", gappy).coef) == ["Intercept", "g[T.c]"]


def test_an_offset_is_taken_from_the_response_and_added_to_predictions():
    fit, moved = fl.ols("y ~ z + offset(2 * x)", DATA), fl.ols("I(y - 2 * x) ~ z", DATA)
    assert fit.coef == pytest.approx(moved.coef)
    # A learned spread follows the prediction, which the offset moves; a constant one cannot.
    for se, limit in [("HC3", "ci_low"), ("classical", "pi_low")]:
        ours, theirs = (model.with_se(se).predict(DATA)[limit] for model in (fit, moved))
        np.testing.assert_allclose(ours, theirs.to_numpy() + 2 * DATA["x"])


def test_a_dot_leaves_out_columns_that_have_another_role():
    fit = fl.ols("log(x) ~ . - h - day", DATA, weights="k", cluster="g")
    assert list(fit.coef) == ["Intercept", "y", "z", "flag[T.True]"]


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("x > 3 & z <= 1", "x > 3 and z <= 1"),
        ('g == "a" or not flag', 'g == "a" or not flag'),
        ('h not in ["p", "q"] & k %in% c(2, 30)', 'h not in ["p", "q"] and k in [2, 30]'),
        ('day >= "2024-03-01"', 'day >= "2024-03-01"'),
        ("row() > 7 & -z^2 < -0.1", "index > 6 and z**2 > 0.1"),
    ],
)
def test_filters_match_pandas(where, query):
    fit = fl.ols("y ~ poly(x, 2)", DATA, where=where, block_rows=64)
    assert fit.coef == pytest.approx(fl.ols("y ~ poly(x, 2)", DATA.query(query)).coef)
    assert fit.stats.n_dropped == 0


def test_600_terms_parse():
    names = [f"x{j}" for j in range(600)]
    assert terms(" + ".join(names)) == names
    assert len(terms(f"I({' + '.join(names)})")) == 1


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ x + dya", r"Did you mean `day`\?\n  y ~ x \+ dya\n {10}\^\^\^"),
        ("y ~ lg(x)", "Did you mean `log`"),
        ("y ~ (x + z", r"Expected `\)`"),
        ("y x", "needs a ~"),
        ("y ~ 2 * x", "2 is not a term"),
        ("y ~ y", "both the response and a predictor"),
        ("y ~ log(g)", "`g` is text"),
        ("y ~ log(z)", r"`log\(z\)` is undefined in row \d+, where `z` is -"),
        ("y ~ poly(k, 3)", "more distinct values"),
        ('y ~ C(g, baseline="zz")', "no level `zz`"),
        ("y ~ poly(x, degre=2)", "Did you mean `degree`"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested more than"),
        ("y ~ " + "*".join(f"x{j}" for j in range(40)), "more than 50,000 terms"),
        ("y ~ " + "x + " * 200_000, "the limit is"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_their_cause(formula, message):
    with pytest.raises(fl.FitlineError, match=message):
        fl.ols(formula, DATA)


PIECES = [
    *"~+-*/:^|()[],=.<&!012 ",
    *DATA.columns,
    '"a"',
    "1e400",
    "0.5",
    "==",
    " in ",
    "`",
    "True",
    "df=",
]
PIECES += [f"{name}(" for name in ["I", "log", "poly", "ns", "bs", "C", "scale", "offset", "row"]]
SOUP = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
EXPRESSIONS = st.recursive(
    st.sampled_from([*DATA.columns, "0", "1", "2", '"a"', "row()", "."]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([*"+-*/:^&|<", "==", " in "]), inner).map("".join),
        st.tuples(
            st.sampled_from([*PIECES[-9:], "(", "-(", "!("]),
            inner,
            st.sampled_from([")", ")", ", 2)"]),
        ).map("".join),
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(st.one_of(st.text(), SOUP, EXPRESSIONS))
def test_any_text_is_fitted_or_refused(text):
    attempts = [
        lambda: fl.ols(text, DATA),
        lambda: fl.ols(f"y ~ {text}", DATA),
        lambda: fl.ols(f"y ~ I({text})", DATA),
        lambda: fl.ols(f"{text} ~ x", DATA),
        lambda: fl.ols("y ~ x", DATA, where=text),
        lambda: fl.ols("y ~ x", DATA, weights=text),
    ]
    for attempt in attempts:
        with contextlib.suppress(fl.FitlineError):
            assert np.isfinite(list(attempt().coef.values())).all()
    with contextlib.suppress(fl.FitlineError):
        assert fl.ols("y ~ x * g + z", DATA).test(text).df >= 1


@given(st.text(min_size=1))
def test_any_name_can_be_quoted(name):
    assert parse_formula(f"{quote(name)} ~ 1").response.value == name


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("day >= 2024-10-11", "date in quotes"),
        ("x == 1 | 2", "not a condition"),
        ('g in ["a", "B"]', "No row has `B`"),
    ],
)
def test_a_filter_that_cannot_mean_what_it_says_is_refused(where, message):
    data = {"y": [1, 2, 4], "x": [1, 2, 3], "g": list("abb"), "day": ["2024-01-01"] * 3}
    with pytest.raises(fl.FitlineError, match=message):
        fl.ols("y ~ x", data, where=where)


def test_labels_that_are_equal_as_numbers_stay_apart():
    data = {"y": [1, 2, 4, 7], "version": ["1.1", "1.10", "1.1", "1.10"]}
    assert list(fl.ols("y ~ C(version)", data).coef.values()) == pytest.approx([2.5, 2])


@pytest.mark.parametrize("spellings", [["USD {}"], ["US${}"], ["{} kg", "{} lb"], ["{}K", "{}M"]])
def test_measures_do_not_become_levels(spellings):
    x = [spellings[row % len(spellings)].format(row + 1) for row in range(24)]
    with pytest.raises(fl.FitlineError, match="with the unit"):
        fl.ols("y ~ x", {"y": list(range(24)), "x": x})


def test_a_filter_may_list_a_spelling_that_does_not_occur():
    data = {"y": [1, 2, 4, 7], "x": [1, 2, 3, 5], "g": list("abbb")}
    fit = fl.ols("y ~ x", data, where='g in ["b", "B"]')
    assert fit.stats.n == 3
    assert any("No row has `B`" in note for note in fit.notes)


def test_categories_that_are_numbers_sort_as_numbers():
    data = {"y": [1, 2, 4, 7], "dose": pd.Categorical([10, 2, 10, 2])}
    assert list(fl.ols("y ~ dose", data).coef) == ["Intercept", "dose[T.10]"]
