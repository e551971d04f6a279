"""What `repair` takes unasked, and look-alikes that the checks must not be taken in by."""

import numpy as np
import pytest

import fitline as fl


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


def far_group(rng, n=80):
    """A tenth of the rows lie far out in x, and reverse its slope."""
    x, e = rng.normal(size=(2, n))
    x[: n // 10] += 12
    return {"x": x, "y": np.where(x > 6, -8, x) + 0.5 * e, "g": np.arange(n) % 20}


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}])
def test_repair_gives_up_rows_that_reverse_a_slope(rng, options):
    repaired = fl.ols("y ~ x", far_group(rng), **options).repair()
    assert repaired.request.method == "robust"
    assert repaired.coef["x"] == pytest.approx(1, abs=0.2)


def test_repair_of_groups_with_stray_rows_keeps_the_groups(rng):
    fits = fl.ols_by("y ~ x", far_group(rng, 160) | {"g": np.arange(160) % 2}, by="g")
    assert fits.repair().groups == fits.groups


def test_repair_gives_up_rows_in_another_unit(rng):
    x, e = rng.normal(size=(2, 200))
    y = (20 + 3 * x + e) * np.where(np.arange(200) % 10, 1, 10)
    assert fl.ols("y ~ x", {"x": x, "y": y}).repair().coef["x"] == pytest.approx(3, abs=0.2)


def test_repair_keeps_the_mean_if_most_rows_obey_an_exact_rule(rng):
    x = rng.normal(size=100)
    fit = fl.ols(
        "y ~ x", {"x": x, "y": x + np.where(np.arange(100) % 5, 0, rng.uniform(4, 6, 100))}
    )
    assert "influence" in kinds(fit)
    assert fit.repair().request.method == "ols"


def test_repair_fits_no_remedy_twice(rng, monkeypatch):
    x, e = rng.normal(size=(2, 200))
    fit, refit, calls = fl.ols("y ~ x", {"x": x, "y": x**2 + e}), fl.Fit.refit, []
    monkeypatch.setattr(fl.Fit, "refit", lambda *a, **k: calls.append(a[1]) or refit(*a, **k))
    fit.repair()
    assert calls == ["y ~ x + I(x^2)"]


def test_groups_may_reverse_a_faint_slope(rng):
    group, (x, e) = np.arange(150) % 3, rng.normal(size=(2, 150))
    x, y = x + 2 * group, x + 0.5 * e - 0.9 * group
    fit = fl.ols("y ~ x", {"x": x, "y": y, "kind": np.array(["a", "b", "c"])[group]})
    assert -2 < fit.coef["x"] / fit.se["x"] < -1
    assert kinds(fit) == ["omitted_variable"]


def test_a_part_of_the_response_is_no_omitted_variable(rng):
    x, u, v = rng.normal(size=(3, 200))
    total, people = 2 * x + u, x + 0.3 * v
    data = {"x": x, "y": total - people, "total": total}
    assert "omitted_variable" in kinds(fl.ols("y ~ x", data))  # with no `people`, it cannot be told
    assert "omitted_variable" not in kinds(fl.ols("y ~ x", data | {"people": np.exp(people)}))


@pytest.mark.parametrize(("name", "is_unit"), [("firm", True), ("age", False)])
def test_a_measurement_is_no_unit(rng, name, is_unit):
    codes = np.repeat(np.arange(30), rng.integers(4, 20, 30))
    x, e = rng.normal(size=(2, len(codes)))
    data = {"x": x, "y": x + e + rng.normal(size=30)[codes], name: 20 + codes}
    assert ("clustering" in kinds(fl.ols("y ~ x", data))) == is_unit


def test_the_top_doses_of_a_saturating_curve_are_no_bad_rows(rng):
    dose = np.repeat(0.1 * 2.0 ** np.arange(8), 20)
    y = 2 * dose / (dose + 4) + 0.02 * rng.normal(size=160)
    found = kinds(fl.ols("y ~ dose", {"dose": dose, "y": y}))
    assert (found[0], "influence" in found) == ("curvature", False)


def test_a_curve_found_beside_a_season_is_offered_with_it(rng):
    t = np.arange(120)
    y = 3 * np.sin(2 * np.pi * t / 12) + (t / 30 - 2) ** 2 + 0.5 * rng.normal(size=120)
    season, curve = fl.ols("y ~ t", {"t": t, "y": y}, time="t").check().findings
    assert season.remedy.formula == "y ~ t + season(12)"
    assert curve.remedy.formula == "y ~ t + season(12) + I(t^2)"
