"""Every least-squares result that R computed."""

import json

import numpy as np
import polars as pl
import pytest
from reference import (
    FOLDER,
    assert_matches,
    assert_vector_matches,
    by_r_name,
    cases,
    fit_case,
    r_name,
    results,
)

import fitline as fl

PLAIN = ("ols", "wls")
KINDS = (*PLAIN, "iv", "fixed_effects", "fixed_effects_iv")


@pytest.mark.parametrize("case", cases(*KINDS))
def test_coefficients(case):
    fit, expected = fit_case(case), case["results"]["coefficients"]["value"]
    assert_matches(by_r_name(fit.coef, fit), expected)
    assert len(fit.coef) == sum(value is not None for value in expected.values())
    if case["kind"] in PLAIN:
        assert [r_name(name, fit) for name in fit.table()["term"]] == case["terms"]


@pytest.mark.parametrize(("case", "result"), results("sample", *KINDS))
def test_rows_and_left_out_columns(case, result):
    fit, expected = fit_case(case), result["value"]
    assert (fit.stats.n, fit.stats.n_dropped) == (expected["n_used"], len(expected["dropped_rows"]))
    left_out = fit.table().filter(pl.col("estimate").is_null())["term"]
    assert [r_name(name) for name in left_out] == expected["aliased"]
    assert all(name in " ".join(fit.notes) for name in left_out)


@pytest.mark.parametrize(("case", "result"), results("fit", *KINDS))
def test_fit_statistics(case, result):
    stats, expected = fit_case(case).stats, dict(result["value"])
    if case["id"] == "prestige_cell_means":  # it spans a constant, so ours are the centred ones
        centred = fl.ols("prestige ~ type + education", FOLDER / case["data"]).stats
        assert (stats.r2, stats.adj_r2, stats.f) == pytest.approx(
            (centred.r2, centred.adj_r2, centred.f)
        )
        expected |= dict.fromkeys(["r_squared", "adj_r_squared", "f"])
    if f := expected.pop("f", None):
        assert_matches(
            {"statistic": stats.f, "df1": stats.df_model, "df2": stats.df_resid, "p": stats.f_p},
            f,
            1e-7,
        )
    ours = {name.replace("r2", "r_squared"): value for name, value in stats.to_dict().items()}
    ours |= {
        "rss": stats.sigma**2 * stats.df_resid,
        "n_used": stats.n,
        "df_residual": stats.df_resid,
    }
    ours["n_parameters"] = stats.n - stats.df_resid + 1
    assert_matches(ours, expected)


def error_options(given):
    options = {"se": given["type"].removesuffix("_min_G"), "cluster": given.get("cluster")}
    if given["type"] == "CR1_min_G":
        options["smallest_g"] = True
    if given["type"] == "HAC":
        rule = {"fixed": given["lag"], "Newey-West 1994": "nw94"}.get(given["lag_rule"])
        options |= {"lags": rule, "prewhiten": given["prewhite"], "adjust": given["adjust"]}
    return options


@pytest.mark.parametrize(("case", "result"), results("se_", *KINDS))
def test_standard_errors(case, result):
    fit, expected = fit_case(case).with_se(**error_options(result["options"])), result["value"]
    table = fit.table().drop_nulls()
    assert fit.to_dict(check=False)["errors"]["df"] == expected["df"]
    for ours, theirs in [
        ("std_error", "se"),
        ("t", "t"),
        ("p", "p"),
        ("ci_low", "ci_low"),
        ("ci_high", "ci_high"),
    ]:
        found = by_r_name(dict(zip(table["term"], table[ours], strict=True)), fit)
        assert_matches(found, expected[theirs], 1e-7 if ours == "p" else 1e-8)
    names = list(by_r_name(fit.coef, fit))
    order = [names.index(name.removeprefix("fit_")) for name in expected["se"]]
    errors = np.array(list(expected["se"].values()))
    gaps = (fit.vcov[np.ix_(order, order)] - expected["vcov"]) / np.outer(errors, errors)
    assert np.abs(gaps).max() < 1e-8
    if (wald := expected.get("wald_f")) and case["id"] != "prestige_cell_means":
        assert fit.stats.robust_f == pytest.approx(wald["statistic"], rel=1e-8)
        assert fit.stats.robust_f_p == pytest.approx(wald["p"], rel=1e-7, abs=0)


@pytest.mark.parametrize(("case", "result"), results("nw_bandwidth", *PLAIN))
def test_newey_west_bandwidth(case, result):
    for key, prewhiten in [("plain", False), ("prewhitened", True)]:
        fit = fit_case(case, se="HAC", lags="nw94", prewhiten=prewhiten)
        assert f"with {int(result['value'][key])} lag" in fit.summary(check=False)


@pytest.mark.parametrize(("case", "result"), results("anova_type", *PLAIN))
def test_anova(case, result):
    kind = 1 + ("type = 2" in result["call"]) + 2 * ("type = 3" in result["call"])
    if kind == 3 and case["id"] == "prestige_interaction":
        pytest.skip("R's answer is for treatment coding")
    if kind == 3 and case["id"] == "cps_factorial":  # any coding gives the answer of sum coding
        summed = json.loads((FOLDER / "expected/cps_factorial_sum.json").read_text())
        result = summed["results"]["anova_type3"]
    table = fit_case(case).anova(kind)
    for ours, theirs in [("df", "df"), ("sum_sq", "ss"), ("f", "f"), ("p", "p")]:
        found = by_r_name(dict(zip(table["term"], table[ours], strict=True)))
        assert_matches(found, result["value"][theirs], 1e-7 if ours == "p" else 1e-8)


def assert_same_test(test, expected):
    assert_matches(
        {"statistic": test.statistic, "df1": test.df, "df2": test.df_resid}, expected | {"p": None}
    )
    assert test.p == pytest.approx(expected["p"], rel=1e-7, abs=0)


@pytest.mark.parametrize(("case", "result"), results("hypothesis", *PLAIN))
def test_hypotheses(case, result):
    fit = fit_case(case, se=result["options"]["type"])
    texts = [
        text.replace("gendermale", "gender[T.male]").replace("unionyes", "union[T.yes]")
        for text in result["options"]["hypothesis"]
    ]
    assert_same_test(fit.test(*texts), result["value"])


@pytest.mark.parametrize(("case", "result"), results("nested_f", *PLAIN))
def test_nested_models(case, result):
    full = fit_case(case)
    used = f"row() in {full.influence()['row'].to_list()}" if full.stats.n_dropped else None
    assert_same_test(
        full.test_nested(full.refit(result["options"]["restricted_formula"], where=used)),
        result["value"],
    )


@pytest.mark.parametrize(("case", "result"), results("predict_", *PLAIN))
def test_predictions(case, result):
    table = fit_case(case).predict(result["options"]["newdata"], level=result["options"]["level"])
    assert_vector_matches(table["prediction"], result["value"]["mean"])
    for name in ("ci_low", "ci_high", "pi_low", "pi_high"):
        assert_vector_matches(table[name], result["value"][name])
