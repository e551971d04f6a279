"""Logs, curves, interactions and bad rows compete, and the one that made the data is reported."""

import numpy as np
import polars as pl
import pytest

import fitline as fl


def columns(n=300):
    """x, z and the errors."""
    return np.random.default_rng(0).normal(size=(3, n))


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


def only_finding(fit, kind):
    assert kinds(fit) == [kind]
    return fit.check().findings[0]


def after(fit, finding):
    return eval(finding.remedy, {"fit": fit})


def test_giants_need_logs_and_not_deleting():
    x, _, e = columns(80)
    fit = fl.ols("brain ~ body", {"body": np.exp(3 * x), "brain": np.exp(2 * x + e / 2)})
    finding = only_finding(fit, "curvature")
    assert finding.remedy == "fit.refit('log(brain) ~ log(body)')"
    assert "ratios, not differences" in finding.advice
    assert kinds(after(fit, finding)) == []


def test_the_gain_of_logs_is_that_of_box_and_cox():
    x, z, e = columns()
    y = np.exp(x + z + e / 3)
    fit = fl.ols("y ~ p + q", {"p": np.exp(x / 2), "q": np.exp(z / 2), "y": y})
    design = np.column_stack([np.ones(300), x, z])
    logged = np.linalg.lstsq(design, np.log(y))[1][0] * np.exp(2 * np.log(y).mean())
    design[:, 1:] = np.exp(design[:, 1:] / 2)
    assert only_finding(fit, "curvature").size == pytest.approx(
        1 - logged / np.linalg.lstsq(design, y)[1][0]
    )


def test_a_response_that_is_often_zero_is_never_logged():
    x, z, e = columns()
    fit = fl.ols("y ~ x", {"x": x, "y": np.exp(5 + x + e) * (z > -1)})
    assert "log1p" not in str([finding.remedy for finding in fit.check().findings])


def test_sorting_the_rows_hides_no_wave():
    _, _, e = columns()
    x = np.linspace(0, 1, 300)
    fit = fl.ols("y ~ x", {"x": x, "y": np.cos(6 * np.pi * x) + e / 2})
    assert only_finding(fit, "curvature").remedy.startswith("fit.refit('y ~ ns(x, df=")


def test_codes_that_act_as_levels_become_a_factor():
    _, _, e = columns()
    code = np.arange(300) % 6
    fit = fl.ols("y ~ code", {"code": code, "y": np.array([0, 2, -1, 2, -1, 1])[code] + e})
    assert only_finding(fit, "curvature").remedy == "fit.refit('y ~ C(code)')"


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_a_product_is_an_interaction_and_no_curve(correlation):
    x, z, e = columns()
    z = z + correlation * x
    fit = fl.ols("y ~ x + z", {"x": x, "z": z, "y": 3 * x + 3 * z + x * z + e})
    finding = only_finding(fit, "interaction")
    assert finding.remedy == "fit.refit('y ~ x + z + x:z')"
    assert finding.size == pytest.approx(1 - after(fit, finding).stats.mse / fit.stats.mse)


def test_a_level_with_its_own_slope_is_no_group_of_bad_rows():
    x, z, e = columns()
    data = {"x": x + 5, "g": np.where(z > 1, "b", "a"), "y": x + 40 * x * (z > 1) + e}
    assert kinds(fl.ols("y ~ x + g", data)) == ["interaction"]


@pytest.mark.parametrize("rows", [300, 30_000])
def test_a_tenth_of_prices_ten_times_too_large_lead_to_a_robust_fit(rows, tmp_path):
    x, z, e = columns(rows)
    wrong = z > np.quantile(z, 0.9)
    data = pl.DataFrame({"size": 20 + 4 * x, "price": (280 + 30 * x + 15 * e) * (1 + 9 * wrong)})
    fit = fl.ols("price ~ size", data)
    finding = only_finding(fit, "influence")
    assert finding.remedy == "fit.refit(method='robust')"
    assert not finding.allowed_for
    assert wrong[np.array(finding.rows) - 1].all()
    slope = np.polyfit(data["size"].filter(~wrong), data["price"].filter(~wrong), 1)[0]
    assert finding.shifts[0].without_rows == pytest.approx(slope, rel=1e-9 if rows == 300 else 0.02)
    data.write_parquet(path := tmp_path / "prices.parquet")
    assert str(fl.ols("price ~ size", path, block_rows=77).check()) == str(fit.check())


@pytest.mark.parametrize("count", [8, 25, 50])
def test_far_rows_that_mask_one_another_are_all_named(count):
    x, z, e = columns(200)
    y = x + z + e
    x[:count], y[:count] = 10 + x[:count] / 3, e[:count] - 10
    fit = fl.ols("y ~ x + z", {"x": x, "z": z, "y": y})
    assert only_finding(fit, "influence").rows == list(range(1, count + 1))


def test_a_far_row_that_moves_no_coefficient_does_not_steer():
    x, _, e = columns(200)
    x[5], e[5] = 0, 9
    assert "steer" not in only_finding(fl.ols("y ~ x", {"x": x, "y": e}), "influence").message


def test_a_slope_that_is_zero_but_for_rounding_prints_as_zero():
    data = {"x": [0.1, 0.2, 0.3, 0.4, 0.5, 3], "y": [1.1, 1.3, 1.2, 1.3, 1.1, 9]}
    assert "is 0 instead of" in only_finding(fl.ols("y ~ x", data), "influence").message


def test_spread_is_compared_across_the_levels_of_a_lone_factor():
    _, _, e = columns(56)
    level = np.arange(56) % 8
    data = {"g": np.array(list("abcdefgh"))[level], "y": e * np.where(level % 2, 8, 1)}
    assert only_finding(fl.ols("y ~ g", data), "unequal_variance").terms == ["g"]


def test_a_falling_spread_names_its_predictor_first():
    x, _, e = columns()
    finding = only_finding(fl.ols("y ~ x", {"x": x, "y": e * np.exp(-x / 2)}), "unequal_variance")
    assert "as widely where `x` is low as where it is high." in finding.message


def test_a_square_held_in_another_column_is_no_overlap():
    x, z, e = columns()
    data = {"age": 40 + 5 * x, "agesq": (40 + 5 * x) ** 2, "twin": x + z / 100, "y": e}
    assert kinds(fl.ols("y ~ agesq + age", data)) == []
    assert kinds(fl.ols("y ~ agesq + age + twin", data)) == ["collinearity"]


def test_overlap_that_a_first_stage_causes_is_no_finding():
    x, z, e = columns(3000)
    data = {"w": x, "z": z, "x": x + z / 6 + e[::-1], "y": e}
    assert "collinearity" not in kinds(fl.ols("y ~ w | x ~ z", data))


def test_overlap_gets_a_joint_test_and_no_control_is_dropped():
    x, z, e = columns()
    data = {"a": x, "b": x + z / 20, "y": x / 5 + e, "firm": np.arange(300) // 10}
    fit = fl.ols("y ~ a + b | firm", data)
    finding = only_finding(fit, "collinearity")
    assert finding.remedy is None
    assert f"p = {fit.test('a = 0', 'b = 0').p:.1g}" in finding.advice
