"""Influence, VIF and the textbook tests against R."""

import numpy as np
import pytest
from reference import assert_matches, assert_vector_matches, fit_case, r_name, results

import fitline as fl

KINDS = ("ols", "wls")


def named(name):
    """The reference results with exactly this name."""
    return [p for p in results(name, *KINDS) if p.id is None or p.id.endswith(f"-{name}")]


@pytest.mark.parametrize("block_rows", [None, 7])
@pytest.mark.parametrize(("case", "result"), named("influence"))
def test_influence_matches_r(case, result, block_rows):
    fit, theirs = fit_case(case, block_rows=block_rows), result["value"]
    ours = fit.influence()
    assert ours["row"].to_list() == theirs["row"]
    for mine, name in {"fitted": "fitted", "residual": "residual", "leverage": "hat"}.items():
        assert_vector_matches(ours[mine], theirs[name])
    measures = {
        "studentized": theirs["studentized_external"],
        "cooks_d": theirs["cooks_distance"],
        "dffits": theirs["dffits"],
        **{f"dfbetas_{term}": theirs["dfbetas"][r_name(term)] for term in fit.coef},
    }
    forced = np.array(theirs["hat"]) > 1 - 1e-9
    for name, values in measures.items():
        assert_vector_matches(ours[name], np.where(forced, np.nan, np.array(values, float)))


@pytest.mark.parametrize(("case", "result"), named("vif"))
def test_generalised_vif_matches_r(case, result):
    ours = fit_case(case).vif()
    for mine, name in {"vif": "gvif", "df": "df", "scaled": "gvif_scaled"}.items():
        assert_matches(dict(zip(ours["term"], ours[mine], strict=True)), result["value"][name])


TESTS = {
    "breusch_pagan_koenker": ("breusch_pagan", 1),
    "breusch_pagan_original": ("breusch_pagan_original", 1),
    "white": ("white", 1),
    "reset": ("reset", 1),
    "durbin_watson": ("durbin_watson", 1),
    "breusch_godfrey_1_chisq": ("breusch_godfrey", 1),
    "breusch_godfrey_1_f": ("breusch_godfrey_f", 1),
    "breusch_godfrey_4_chisq": ("breusch_godfrey", 4),
    "breusch_godfrey_4_f": ("breusch_godfrey_f", 4),
    "jarque_bera": ("jarque_bera", 1),
}


@pytest.mark.parametrize(
    ("case", "result", "test", "order"),
    [
        pytest.param(*p.values, *ours, id=p.id, marks=p.marks)
        for name, ours in TESTS.items()
        for p in named(name)
    ],
)
def test_textbook_tests_match_r(case, result, test, order):
    ours = fit_case(case).diagnostics(order).rows_by_key("test", named=True, unique=True)[test]
    theirs, exact = result["value"], "exact (Pan)" in (result.get("options") or {}).values()
    assert ours["statistic"] == pytest.approx(theirs["statistic"], rel=1e-8)
    assert ours["p"] == pytest.approx(theirs["p"], rel=1e-4 if exact else 1e-7, abs=0)
    assert (ours["df"] if ours["df_resid"] is None else [ours["df"], ours["df_resid"]]) == (
        theirs.get("df")
    )


def test_weighted_influence_follows_the_model_as_written(shared):
    table = fl.ols("y ~ x", shared / "pitfalls/base.csv", weights="w").influence()
    names = ["leverage", "studentized", "cooks_d", "dfbetas_Intercept", "dfbetas_x"]
    expected = [0.2673239828, 3.031994006, 0.9218252574, -0.2190341545, 0.9701751417]
    assert table[names].row(8) == pytest.approx(expected, rel=1e-8)
    assert table["leverage"].sum() == pytest.approx(2)


def test_vif_takes_a_factor_as_one_term(shared):
    table = fl.ols("y ~ x + z + g", shared / "pitfalls/base.csv").vif()
    assert table["vif"].to_list() == pytest.approx([1.060533173, 1.118460613, 1.171377029])


def test_a_row_of_leverage_one_is_named_and_has_no_cooks_distance(shared):
    fit = fl.ols("y ~ x + solo", shared / "pitfalls/base.csv", se="classical")
    assert fit.influence()["cooks_d"].is_nan().arg_true().to_list() == [8]
    assert [(f.kind, f.rows, f.terms) for f in fit.check().findings] == [
        ("influence", [9], ["solo"])
    ]
