"""A seeded sample of the random cases in `crossed` and `hard_errors`."""

import crossed
import hard_errors
import pytest

# The first seed of each estimator, and the first of least squares with two absorbed effects.
FIRST = {
    (case.method, case.method == "ols" and len(case.effects) == 2): seed
    for seed in reversed(range(40))
    for case in [crossed.draw(seed)]
}


@pytest.mark.parametrize("seed", FIRST.values(), ids=map(str, FIRST))
def test_crossed_features_agree_with_the_textbook_however_they_are_run(seed):
    assert [name for name, agreed in crossed.judge(seed).items() if not agreed] == []


def test_the_textbook_catches_a_slightly_different_model():
    case = crossed.draw(FIRST["ols", False])
    fit = case.fit(case.table.with_columns(y=case.table["y"] * (1 + 1e-7)))
    verdicts = crossed.agreement(case, crossed.against_textbook(case, fit))
    assert not verdicts["coefficients"]


@pytest.mark.parametrize("compiled", [False, True])
def test_robust_errors_of_hard_designs_keep_ten_digits(compiled):
    assert min(hard_errors.judge(seed, compiled)[0] for seed in range(8)) >= 10
