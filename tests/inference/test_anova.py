"""Type 3 sums of squares, against dropping a term's columns from a sum-coded matrix."""

from functools import reduce

import numpy as np
import pytest

import fitline as fl

rng = np.random.default_rng(0)
DATA = {  # synthetic, and unbalanced
    "x": rng.normal(2, size=90),
    "z": rng.normal(-1, size=90),
    "g": rng.choice(list("abc"), 90, p=[0.4, 0.35, 0.25]),
    "h": rng.choice(list("uv"), 90),
    "k": rng.choice(list("pq"), 90),
    "w": rng.uniform(1, 4, 90),
}
DATA["y"] = 5 + DATA["x"] * (DATA["g"] == "a") + (DATA["h"] == "u") + rng.normal(size=90)


def columns(variable):
    """A capital letter is a factor with all its levels, and a small one is sum-coded."""
    values = DATA[variable.lower()]
    if variable in "xz":
        return values[:, None]
    dummies = (values[:, None] == np.unique(values)).astype(float)
    return dummies if variable.isupper() else dummies[:, :-1] - dummies[:, -1:]


def by_dropping(terms):
    def crossed(a, b):
        return (a[:, :, None] * b[:, None]).reshape(90, -1)

    root = np.sqrt(DATA["w"])
    blocks = [reduce(crossed, map(columns, term.strip("1")), root[:, None]) for term in terms]

    def rss(blocks):
        return np.linalg.lstsq(np.hstack(blocks), root * DATA["y"])[1][0]

    full = rss(blocks)
    return [*(rss(blocks[:j] + blocks[j + 1 :]) - full for j in range(len(terms))), full]


@pytest.mark.parametrize(
    "coded", ["g", "C(g, sum)", 'C(g, baseline="c")', 'C(g, sum, baseline="a")']
)
@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ {} + x", "1 g x"),
        ("y ~ {} * h", "1 g h gh"),
        ("y ~ x * {} + h", "1 x g h xg"),
        ("y ~ {} * h * x", "1 g h x gh gx hx ghx"),
        ("y ~ k * {} * h", "1 k g h kg kh gh kgh"),
        ("y ~ 0 + h * {}", "H g hg"),
        ("y ~ h / {} + x:k", "1 h Hg xK"),
    ],
)
def test_type_3_is_that_of_sum_coding(formula, terms, coded):
    table = fl.ols(formula.format(coded), DATA, weights="w").anova(3)
    np.testing.assert_allclose(table["sum_sq"], by_dropping(terms.split()), rtol=1e-7)
    summed = fl.ols(formula.format("C(g, sum)"), DATA, weights="w").anova(3)
    np.testing.assert_allclose(table.drop("term"), summed.drop("term"), rtol=1e-7)


def test_type_3_with_absorbed_effects_and_after_saving(tmp_path):
    fl.ols("y ~ g * h | k", DATA, weights="w", se="classical").save(tmp_path / "model.json")
    table = fl.load(tmp_path / "model.json").anova(3)
    np.testing.assert_allclose(table["sum_sq"], by_dropping(["1", "k", "g", "h", "gh"])[2:])


def test_type_3_is_refused_where_the_model_itself_depends_on_coding():
    with pytest.raises(fl.FitlineError, match="Without the term `x`"):
        fl.ols("y ~ x:z + x:g", DATA).anova(3)


@pytest.mark.parametrize("options", [{}, {"se": "HC1"}, {"cluster": "firm"}])
def test_robust_columns_are_the_fits_own_tests(options):
    fit = fl.ols("y ~ x + g", DATA | {"firm": np.arange(90) % 9}, **options)
    for term, *found in fit.anova().select("term", "robust_f", "robust_p", "robust_df").rows()[:2]:
        test = fit.test(term)
        assert found == pytest.approx([test.statistic, test.p, test.df_resid])
