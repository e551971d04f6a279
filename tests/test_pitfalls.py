"""Inputs on which other tools go wrong. Expected values are from exact arithmetic or R."""

import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitline as fl


@pytest.fixture
def folder(shared):
    return shared / "pitfalls"


@pytest.fixture
def base(folder):
    return pl.read_csv(folder / "base.csv")


def ols(formula, data, **options):
    return fl.ols(formula, data, **{"se": "classical"} | options)


def near(*values, rel=1e-8):
    return pytest.approx(list(values), rel=rel, abs=0)


def coef(fit):
    return list(fit.coef.values())


def se(fit):
    return list(fit.se.values())


def noted(fit, *words):
    """Whether one note holds every word, and reaches the summary."""
    summary = " ".join(fit.summary(check=False).split())
    return any(all(word in note for word in words) and note in summary for note in fit.notes)


def test_a_column_that_is_the_sum_of_two_others(base):
    fit = ols("y ~ x + z + total", base)
    assert coef(fit) == near(1.097091034, 1.051323295, 0.761076888)
    assert se(fit) == near(0.3312904958, 0.03646319171, 0.05537667233)
    assert [fit.stats.r2, fit.stats.df_resid] == near(0.9920068544, 9)
    assert noted(fit, "`total`", "`x`", "`z`")
    assert fit.table().row(3) == ("total", *[None] * 7)


@pytest.mark.parametrize("block_rows", [None, 1, 3, 5])
def test_timestamps(folder, block_rows):
    sec, ms, day = (
        ols(f"y ~ {name}", folder / "clock.csv", block_rows=block_rows)
        for name in ("sec", "ms", "day")
    )
    assert coef(sec) + se(sec) == near(-42359071.37, 0.0244047619, 4471675.896, 0.002576310768)
    assert coef(ms) + se(ms) == near(-117644.0845, 6.779100529e-08, 12421.41186, 7.1564188e-09)
    assert [sec.stats.r2, ms.stats.r2] == near(0.93732575, 0.93732575)
    assert sec.notes == ms.notes == []
    assert [day.coef["day"], day.se["day"]] == near(0.177672956, 0.018264278, rel=1e-6)
    assert noted(day, "`day`", "per day")


def test_money_next_to_a_fraction(folder):
    fit = ols("y ~ revenue + rate", folder / "scales.csv")
    assert coef(fit) == near(0.5242555169, 2.611845023e-07, 95.48269007)
    assert se(fit) == near(0.1009110908, 1.369051321e-08, 1.657937406)
    assert fit.notes == []


def test_float32_is_squared_in_double_precision(base):
    fit = ols("y ~ u + I(u**2)", base.with_columns(u=(pl.col("x") + 5000).cast(pl.Float32)))
    assert coef(fit)[1:] + se(fit)[1:] == near(
        373.9662587, -0.03723776224, 543.1803972, 0.05424751542
    )


def test_integer_powers_do_not_overflow(folder):
    data = pl.read_csv(folder / "powers.csv").with_columns(pl.col("m").cast(pl.Int32))
    cube, square = ols("y ~ I(n**3)", data), ols("y ~ I(m**2)", data)
    assert coef(cube) + se(cube) == near(4.1407068, 6.720638617e-19, 0.4354113108, 1.473663797e-20)
    assert coef(square) + se(square) == near(
        0.3664285714, 6.817086835e-09, 0.9711920831, 2.932924041e-10
    )


def test_r_squared_and_the_intercept(base):
    for fit in (ols("y ~ x", base), fl.ols_arrays(base["x"].to_numpy(), base["y"], se="classical")):
        assert [*coef(fit), *se(fit), fit.stats.r2] == near(
            3.795454545, 1.104545455, 1.187044098, 0.1612875325, 0.8242506563
        )
    origin, cells = ols("y ~ 0 + x", base), ols("y ~ 0 + g + x", base)
    assert [*coef(origin), *se(origin), origin.stats.r2] == near(1.56, 0.1025752325, 0.9546005902)
    assert noted(origin, "uncentred")
    assert cells.coef == pytest.approx({"g[a]": 3.115, "g[b]": 4.595, "g[c]": 4.35, "x": 1.07})
    assert [cells.stats.r2] == near(0.8472284887)


@pytest.mark.parametrize("kind", ["classical", None])
def test_nothing_left_to_explain(base, kind):
    exact = ols("total ~ x + z", base, se=kind)
    assert coef(exact) == pytest.approx([0, 1, 1], abs=1e-12)
    assert exact.stats.r2 == 1
    assert noted(exact, "exact")
    assert math.isnan(exact.table()["p"][0])
    constant = ols("k ~ x", base.with_columns(k=0.1), se=kind)
    assert coef(constant) == pytest.approx([0.1, 0], abs=1e-16)
    assert noted(constant, "`k`", "constant")
    assert np.isnan([constant.stats.r2, constant.stats.f, *constant.table()["p"]]).all()


def test_too_few_rows(base):
    fit = ols("y ~ x + z", base.head(3))
    assert coef(fit) == near(0.55, 1.3, 0.75)
    assert np.isnan([*se(fit), *fit.table()["p"]]).all()
    assert noted(fit, "0 residual degrees of freedom")
    with pytest.raises(fl.FitlineError, match=r"2 rows.*3 coefficients"):
        ols("y ~ x + z", base.head(2))


def test_infinite_values(base):
    for formula in ("y ~ log(x0)", "log(x0) ~ y"):
        with pytest.raises(fl.FitlineError, match=r"`log\(x0\)` is -inf in row 1\b"):
            ols(formula, base)
    fit = ols("y ~ log(x0)", base, drop_infinite=True)
    assert [fit.stats.n, *coef(fit), *se(fit)] == near(
        11, 4.385933636, 4.533958076, 1.671390557, 0.9591799831
    )


def test_numbers_stored_as_text(folder):
    with pytest.raises(fl.FitlineError, match=r"price.*\?"):
        ols("y ~ price", folder / "text.csv")
    fit = ols("y ~ price", folder / "text.csv", missing="?")
    assert [fit.stats.n, *coef(fit), *se(fit)] == near(
        11, 8.33136289, 0.2431855501, 10.42070926, 0.9153981092
    )


def test_responses_that_are_not_floats(folder):
    fit = ols("won ~ x", folder / "base.csv")
    assert fit.coef["Intercept"] == pytest.approx(0, abs=1e-12)
    assert [fit.coef["x"], fit.se["x"]] == near(0.07692307692, 0.03880961378)
    with pytest.raises(fl.FitlineError, match="`g` is text"):
        ols("g ~ x", folder / "base.csv")


def test_awkward_column_names(folder):
    path, formula = folder / "names.csv", "`net sales` ~ class + `2024 spend` + `a-b` + C"
    expected = {
        "Intercept": 1.359642698,
        "class": 1.056983688,
        "2024 spend": 0.7252237407,
        "a-b": -0.06974484042,
        "C[T.b]": 0.6039228467,
        "C[T.c]": -0.06041755162,
    }
    assert ols(formula, path).coef == pytest.approx(expected, rel=1e-8)
    assert ols("`net sales` ~ .", path).coef == pytest.approx(expected, rel=1e-8)
    assert coef(ols(formula + "(C)", path)) == near(*expected.values())
    for bare, name in [
        ("net sales ~ class", "net sales"),
        ("class ~ 2024 spend", "2024 spend"),
        ("class ~ a-b", "a-b"),
    ]:
        with pytest.raises(fl.FitlineError, match=f"`{name}`"):
            ols(bare, path)


def test_a_formula_reads_the_data_and_nothing_else(base, capsys):
    with pytest.raises(fl.FitlineError, match="`print`"):
        ols("y ~ I(x + (print('ran') or 0))", base)
    assert capsys.readouterr().out == ""
    ghost = np.arange(12)  # noqa: F841
    with pytest.raises(fl.FitlineError, match="`ghost` is not a column"):
        ols("y ~ ghost", base)


def test_weights_stay_with_their_rows(folder):
    frame = pd.read_csv(folder / "base.csv")
    for data in (frame, frame.set_axis([*range(6)] * 2)):
        fit = ols("y ~ xm", data, weights="w")
        assert [fit.stats.n, fit.stats.n_dropped, *coef(fit), *se(fit)] == near(
            11, 1, 3.825014476, 1.097876858, 1.621945182, 0.1982193916
        )
        assert noted(fit, "`xm`", "row 4")
    with pytest.raises(fl.FitlineError, match="index"):
        ols("y ~ x", frame, weights=frame["w"].sort_values())
    with pytest.raises(fl.FitlineError, match="index"):
        fl.ols_arrays(frame[["x"]], frame["y"], weights=frame["w"].sort_values())


def test_zero_weights(base):
    fit = ols("y ~ x", base, weights="w0")
    assert coef(fit) + se(fit) == near(4.9388833, 0.9751509054, 2.104188127, 0.2615967989)
    assert [fit.stats.n, fit.stats.df_resid, fit.stats.r2, fit.stats.loglik] == near(
        8, 6, 0.698426511, -17.69931797
    )
    assert se(fit.with_se("hc1")) == near(1.429420135, 0.2193074529)


def test_leverage_one_under_hc3(base):
    for data, row in [(base, 9), (base.reverse(), 4)]:
        fit = fl.ols("y ~ x + solo", data, se="HC3")
        assert coef(fit) + se(fit)[:2] == near(
            3.887917223, 1.051201602, 3.051268358, 1.061728784, 0.1788910977
        )
        assert math.isnan(fit.se["solo"])
        assert noted(fit, f"row {row} ")


def test_two_way_clustering_with_a_negative_variance(folder):
    fit = ols("y ~ x", folder / "twoway.csv", se="CR1", cluster=["firm", "year"])
    assert coef(fit) + se(fit) == near(1.841763943, 1.3307393, 0.3299201843, 0.07074316977)
    assert noted(fit, "repaired", "3 and 4")


def test_newey_west_on_rows_out_of_time_order(base):
    for data in (base, base.reverse(), base.sort("t")):
        assert se(ols("y ~ x", data, se="HAC", lags=2, time="t")) == near(1.141531581, 0.1706630875)
    fit = ols("y ~ x", base, se="HAC", lags=2)
    assert se(fit) == near(0.5104976745, 0.07898981513)
    assert noted(fit, "row order was taken as time")


def test_predicting_on_new_rows(base):
    fit, new = ols("y ~ x + g", base), pd.DataFrame({"x": [5, None, 13], "g": ["c", "a", "c"]})
    listed = new.assign(g=pd.Categorical(new["g"], ["c", "b", "a", "zz"]))
    for rows in (new, new[["g", "x"]], listed):
        found = fit.predict(rows).select("prediction", "pi_low", "pi_high", "extrapolated").rows()
        assert found[1] == (None,) * 4
        assert [*found[0][:3], *found[2][:3]] == near(
            9.7, 4.421501817, 14.97849818, 18.26, 12.63117314, 23.88882686
        )
        assert (found[0][3], found[2][3]) == (False, True)
    assert fit.predict(new.head(1))["prediction"].to_list() == near(9.7)
    with pytest.raises(fl.FitlineError, match="`g` is `d`"):
        fit.predict({"x": [5], "g": ["d"]})


def test_a_saved_model_predicts_in_a_new_process_and_does_not_grow(base, tmp_path):
    small, large = tmp_path / "small.json", tmp_path / "large.json"
    ols("y ~ x + g", base).save(small)
    ols("y ~ x + g", pl.concat([base] * 500)).save(large)
    code = (
        "import sys, fitline; print(fitline.load(sys.argv[1]).predict({'x': [5], 'g': "
        "['c']}).write_json())"
    )
    (row,) = json.loads(subprocess.check_output([sys.executable, "-c", code, small]))
    assert [row["prediction"], row["pi_low"]] == near(9.7, 4.421501817)
    # The verdict is saved too, and there is more to say of 6,000 rows than of 12.
    files = [json.loads(path.read_text()) for path in (small, large)]
    sizes = [len(json.dumps(file | {"model": file["model"] | {"checkup": None}})) for file in files]
    assert sizes[1] < 1.1 * sizes[0]
    assert large.stat().st_size < 2 * small.stat().st_size


def test_transforms_remember_the_fitted_rows(base):
    new = {"x": [13, 20]}
    assert ols("y ~ scale(x)", base).predict(new)["prediction"].to_list() == near(
        18.15454545, 25.88636364
    )
    assert ols("y ~ poly(x, 2)", base).predict(new)["prediction"].to_list() == near(
        17.025, 19.54353147
    )
    with pytest.raises(fl.FitlineError, match="center"):
        ols("y ~ I(x - mean(x))", base)
    fit = ols("y ~ center(xm)", base)
    assert [*coef(fit), se(fit)[0]] == near(11.08181818, 1.136315087, 0.5887563423)


def test_weighted_prediction_intervals_and_sequential_sums_of_squares(base):
    fit = ols("y ~ x", base, weights="w")
    assert list(fit.predict({"x": [13]}).row(0)[3:5]) == near(10.68160567, 25.18249654)
    for found in (fit.predict({"x": [13], "w": [4]}), fit.predict({"x": [13]}, weights=4)):
        assert list(found.row(0)[3:5]) == near(13.58760318, 22.27649903)
    assert ols("y ~ x + g", base).anova(type=1)["sum_sq"].to_list() == near(
        174.462955, 4.863545, 32.336, rel=1e-6
    )
