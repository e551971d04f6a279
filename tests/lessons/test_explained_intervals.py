import numpy as np
import pytest

import fitline as fl

HOUSES = {"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360], "w": [2, 1, 1, 1, 3]}


def explained(**options):
    return " ".join(str(fl.ols("price ~ size", HOUSES, **options).explain()).split())


def test_it_names_its_t_quantile():
    assert (
        "t(0.975, 3) = the 97.5% quantile of t with 3 degrees of freedom = 3.182446" in explained()
    )


def test_it_gives_the_formula_for_leverage():
    assert "h = 1/n + (x - x̄)² / Sxx h of row 1 = 1/5 + (-10)² / 250 = 0.6 " in explained()


def test_the_leverage_of_a_weighted_row_has_its_weight():
    # The weighted mean is 21.25, and Sxx is 537.5.
    assert "= 2 × (1/8 + (-11.25)² / 537.5) = 0.720930" in explained(weights="w")


@pytest.mark.parametrize(
    ("se", "interval"), [("classical", "[6.130091, 9.069909]"), ("HC3", "[5.52")]
)
def test_it_says_which_interval_the_fit_reports(se, interval):
    words = f"The fit reports the {se} error, so its 95% interval for the slope is {interval}"
    assert words in explained(se=se)


def test_it_plots_the_points_and_the_line():
    ax = fl.ols("price ~ size", HOUSES).explain().plot().axes[0]
    assert ax.collections[-1].get_offsets().T.tolist() == [HOUSES["size"], HOUSES["price"]]
    x, y = ax.lines[0].get_xydata().T
    assert y == pytest.approx(128 + 7.6 * x)


def test_blocks_do_not_change_which_rows_are_plotted():
    x, y = np.random.default_rng(0).normal(size=(2, 3000))
    first, second = (
        fl.ols("y ~ x", {"x": x, "y": y}, block_rows=rows).explain().plot().axes[0].collections[-1]
        for rows in (700, 3000)
    )
    assert len(first.get_offsets()) == 500
    assert first.get_offsets().tolist() == second.get_offsets().tolist()
