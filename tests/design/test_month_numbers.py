"""Months written as 202401 count as the same months written as dates. The series is synthetic."""

import numpy as np
import pytest

import fitline as fl


def series(months):
    pairs = [(year, month) for year in range(2012, 2023) for month in months]
    y = np.arange(len(pairs)) + np.random.default_rng(0).normal(size=len(pairs))
    numbers = [100 * year + month for year, month in pairs]
    return {"number": numbers, "date": [f"{year}-{month:02}-01" for year, month in pairs], "y": y}


@pytest.mark.parametrize("months", [range(1, 13), (3, 6, 9, 12), (1, 4, 7, 10)])
def test_they_fit_and_forecast_as_dates_do(months, tmp_path):
    data, formula = series(months), "y ~ trend() + season() + lag(y)"
    fit, dated = (fl.ols(formula, data, time=time) for time in ("number", "date"))
    assert fit.coef == pytest.approx(dated.coef)
    fit.save(tmp_path / "model.json")
    ahead = fl.load(tmp_path / "model.json").forecast(2)
    assert ahead["time"].to_list() == [202300 + month for month in months[:2]]
    assert ahead["pi_high"].to_list() == pytest.approx(dated.forecast(2)["pi_high"].to_list())
    assert fit.backtest(origins=2)["mae"][0] == pytest.approx(dated.backtest(origins=2)["mae"][0])


def test_a_count_that_passes_through_such_numbers_stays_a_count():
    data = {"t": np.arange(202405, 202435), "y": np.random.default_rng(0).normal(size=30)}
    assert fl.ols("y ~ lag(y)", data, time="t").forecast(1)["time"][0] == 202435
