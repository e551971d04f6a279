"""The F test of one model against a larger one."""

from math import isclose

import numpy as np

from fitline.engine import Reducer
from fitline.errors import FitlineError
from fitline.estimators.estimate import Estimate, Residuals
from fitline.inference.wald import FTest
from fitline.numerics.matrix import Matrix
from fitline.numerics.tails import f_p


def nested_test(one: Estimate, other: Estimate) -> FTest:
    """The classical F = ((RSS₀ - RSS₁)/q) / (RSS₁/df₁), for a smaller model within a larger."""
    small, large = sorted([one, other], key=lambda estimate: estimate.n_parameters)
    _require_comparable(small, large)
    extra = large.n_parameters - small.n_parameters
    misfits = small.solution.residual_length, large.solution.residual_length
    if not extra or misfits[0] < misfits[1] * (1 - 1e-10) or not _contains(large, small):
        raise FitlineError(
            f"`{small.design.text}` is not nested in `{large.design.text}`, so an F test cannot "
            "compare them."
        )
    f = (
        max((misfits[0] / misfits[1]) ** 2 - 1, 0) * large.df_resid / extra
        if large.sigma > 0
        else np.nan
    )
    hypothesis = f"{small.design.text} against {large.design.text}"
    return FTest(
        hypothesis, f, extra, large.df_resid, float(f_p(f, extra, large.df_resid)), "classical"
    )


def _require_comparable(small: Estimate, large: Estimate) -> None:
    a, b = small.sample, large.sample
    if (a.rows, a.row_checksum) != (b.rows, b.row_checksum):
        raise FitlineError(
            f"The two fits used different rows ({a.rows:,} and {b.rows:,} of them). Fit both on "
            "the rows that are complete for the larger model."
        )
    if small.design.formula.response != large.design.formula.response:
        raise FitlineError(
            "The two fits have different responses, so an F test cannot compare them."
        )
    if a.weight_type != b.weight_type or not isclose(a.weight_total, b.weight_total, rel_tol=1e-10):
        raise FitlineError("The two fits have different weights, so an F test cannot compare them.")
    if small.log_variance is large.log_variance is None and _totals_differ(small, large):
        raise FitlineError(
            "The two fits used different rows: their responses do not hold the same values."
        )
    if a.weight_type == "sampling" or any(
        e.design.formula.instruments or e.log_variance is not None for e in (small, large)
    ):
        raise FitlineError(
            "This F test holds only for least squares with precision or frequency weights. Use "
            "fit.test instead."
        )


def _totals_differ(small: Estimate, large: Estimate) -> bool:
    """Whether two total sums of squares that ought to be the same are not."""
    kinds = {
        (e.design.formula.offsets, e.absorbed is None and e.solution.constant is None)
        for e in (small, large)
    }
    one, other = ((e.absorbed or e.solution).total_length for e in (small, large))
    return len(kinds) == 1 and not isclose(one, other, rel_tol=1e-8)


def _contains(large: Estimate, small: Estimate) -> bool:
    """Whether the larger model's predictors can give the smaller's, judged from the two factors."""
    if not set(small.design.formula.absorbed) <= set(large.design.formula.absorbed):
        return False
    if (
        small.solution.constant is not None
        and large.solution.constant is None
        and not large.absorbed
    ):
        return False
    same_target = small.design.formula.offsets == large.design.formula.offsets
    spans = [{frozenset(term.term) for term in e.design.terms} for e in (small, large)]
    if spans[0] <= spans[1] and same_target:
        return True
    return _spans_numerically(large, small)


def _spans_numerically(large: Estimate, small: Estimate) -> bool:
    """For terms that differ in name, as x within poly(x, 2): one pass tries the small design."""
    design, solution = small.design, small.solution
    if large.absorbed:
        return False
    needed = [name for variable in design.formula.variables for name in variable.columns()]
    large = large.over(large.stream.having(needed))
    other = large.design

    def step(block: Residuals) -> np.ndarray:
        kept = block.rows.kept
        z = design.rows(kept)[0].combine(solution.basis, solution.shift, block.root)
        gap = np.zeros(block.size) + design.offset(kept) - other.offset(kept)
        return block.products([*block.z, *z, *Matrix([gap]).stack(root=block.root)])

    products, k = large.fold(Reducer(step)), len(large.solution.coef)
    inside, whole = (products[:k, k:] ** 2).sum(axis=0), products.diagonal()[k:]
    return bool((inside >= whole * (1 - 1e-8)).all())
