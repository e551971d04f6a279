"""Two-stage least squares, from one triangular factor of [exogenous, instruments, endogenous, y].

The rows of that factor give every column's coordinates in an orthonormal basis whose leading part
spans the exogenous columns and instruments. Cutting off the other rows is the first stage.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.design.design import Design
from fitline.design.stream import Rows, Stream
from fitline.estimators.contract import Estimator, Feature, Figure
from fitline.estimators.estimate import Estimate, FittedRows, Solution
from fitline.estimators.least_squares import finish
from fitline.estimators.reduction import reduce_rows
from fitline.exceptions import DataError
from fitline.notes import Note, Topic
from fitline.numerics.extended import rounded
from fitline.numerics.factor import Factor, Regression
from fitline.numerics.matrix import OptionalArray
from fitline.numerics.triangular import lengths
from fitline.options import Options
from fitline.wording import counted, quoted


class Roles(NamedTuple):
    """Columns of the design's matrix. The exogenous ones start with the constant."""

    exogenous: range
    endogenous: range
    instruments: range

    @staticmethod
    def of(design: Design) -> "Roles":
        split = 1 + sum(term.width for term in design.terms[: len(design.formula.terms)])
        return Roles(
            range(split),
            range(split, design.model_width),
            range(design.model_width, design.width - 1),
        )


@dataclass(frozen=True, eq=False)
class TwoStage(Estimator):
    """Least squares on the predictors' projections on the instruments."""

    name = "two_stage"
    saved_fields = {"joint_factor": "joint_factor"}
    features = frozenset(
        {Feature.R_SQUARED, Feature.ROW_INTERVALS, Feature.RESIDUAL_CHECKS, Feature.SERIAL_CHECK}
    )
    fits_on_basis = True

    joint_factor: np.ndarray  # F, for which FᵀF = AᵀA

    def title(self, estimate: Estimate) -> str:
        return "Two-stage least squares"

    def saved_shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        return {"joint_factor": (width, width)}

    def why_not(self, feature: Feature) -> str:
        if feature in (Feature.INFLUENCE, Feature.LEAVE_ONE_OUT):
            return "with instruments, leaving a row out also changes the first stage"
        if feature in (Feature.ANOVA, Feature.NESTED_TEST):
            return "with instruments the sums of squares do not add up. Use fit.test instead"
        if feature is Feature.ARITHMETIC:
            return "it has instruments, and so takes two stages. Each can be fitted on its own"
        return "that takes least squares with no instruments"

    def figures(self, estimate: Estimate) -> list[Figure]:
        """The classical F of the instruments in each first stage."""
        factor, roles = self.joint_factor, Roles.of(estimate.design)
        instruments = [j for j in roles.instruments if factor[j, j] > 0]
        df = estimate.df_resid + len(roles.endogenous) - len(instruments)
        found = []
        for j in roles.endogenous:
            explained, left = lengths(factor[instruments, j]), lengths(factor[roles.endogenous, j])
            f = (explained / left) ** 2 * df / len(instruments) if left and df > 0 else np.inf
            found.append(Figure(f"first_stage_f[{estimate.design.names[j]}]", float(f)))
        return found


def two_stage(stream: Stream, options: Options, noise: OptionalArray = None) -> Estimate:
    design, roles = stream.design, Roles.of(stream.design)
    response = range(design.width - 1, design.width)
    spans = [roles.exogenous, roles.instruments, roles.endogenous, response]
    order = np.concatenate(spans).astype(int)

    def reordered(rows: Rows) -> Rows:
        return replace(rows, matrix=rows.matrix.arranged(spans))

    reduction = reduce_rows(
        stream.then(reordered), design.intercept, noise=None if noise is None else noise[order]
    )
    back, moments = np.argsort(order), reduction.moments
    # From here on everything is in the design's order; `factor` is triangular only in `order`.
    factor = reduction.triangle.r[np.ix_(back, back)]
    inverse = rounded(reduction.triangle.inverse)[np.ix_(back, back)]
    shift, independent = moments.shift[back], factor.diagonal() > 0
    exogenous = [j for j in roles.exogenous if independent[j]]
    instruments = [j for j in roles.instruments if independent[j]]
    _require_identified(design, factor, instruments)

    # The second stage regresses y on the predictors, both projected on the first stage's basis.
    first_stage = exogenous + instruments
    second_stage = Factor.exact(factor[first_stage]).regress(on=[*exogenous, *roles.endogenous])
    solution = solution_of(second_stage, factor, shift, reduction.precision)
    left_out = [j for j in roles.exogenous[1:] if not independent[j]]
    solution = replace(solution, dependencies=inverse.T[left_out])

    # Z combines the exogenous columns and the instruments, so that the scores are valid.
    basis = (inverse[:, first_stage] @ second_stage.q).T
    combinations = np.vstack([basis, second_stage.residual_combination])
    source = FittedRows(
        replace(moments.stream, steps=stream.steps), combinations, shift, reduction.row_error
    )
    estimate = finish(
        TwoStage(factor), design, solution, moments, reduction.noise[back], options, source
    )
    repeated = [design.names[j] for j in roles.instruments if not independent[j]]
    endogenous = quoted(design.names[j] for j in roles.endogenous)
    used = quoted(design.names[j] for j in instruments)
    notes = [Note(Topic.METHOD, f"{endogenous} instrumented by {used}.")]
    if repeated:
        text = f"Left out of the instruments, as adding nothing to the others: {quoted(repeated)}."
        notes.append(Note(Topic.LEFT_OUT_TERMS, text))
    return replace(estimate, notes=(*notes, *estimate.notes))


def solution_of(
    regression: Regression, factor: np.ndarray, shift: np.ndarray, precision: str
) -> Solution:
    """A regression among the columns of A as a solution. `factor`ᵀ`factor` is AᵀA.

    The residual is measured in `factor`, since a second stage sees only its projection.
    """
    columns, residual = regression.columns, regression.residual_combination
    combinations = np.vstack([regression.basis, residual])
    combinations[:, 0] -= combinations @ shift
    has_intercept = bool(len(columns)) and columns[0] == 0
    residual_length = float(lengths(factor @ residual))
    unshifted_lengths = np.hypot(lengths(factor), shift * factor[0, 0])
    rounding = 1e-14 * np.abs(residual) @ unshifted_lengths
    return Solution(
        columns=columns,
        coef=0.0 - combinations[-1, columns],
        bread_factor=combinations[:-1, columns].T,
        shift=shift,
        basis=regression.basis,
        r=regression.r,
        residual_combination=residual,
        dependencies=np.zeros((0, len(shift))),
        constant=np.eye(1, len(columns))[0] if has_intercept else None,
        residual_length=residual_length if residual_length > rounding else 0.0,
        total_length=float(lengths(factor[1:, -1])),
        precision=precision,
    )


def _require_identified(design: Design, factor: np.ndarray, instruments: list[int]) -> None:
    """Beyond the exogenous terms, the instruments must move each endogenous one separately."""
    roles = Roles.of(design)
    moved = factor[np.ix_(instruments, roles.endogenous)]
    sizes = lengths(factor[1:, roles.endogenous])
    shares = moved / np.where(sizes > 0, sizes, 1)
    rank = np.linalg.matrix_rank(shares, tol=1e-9) if shares.size else 0
    if rank < max(len(roles.endogenous), 1):
        raise DataError(
            f"The model is under-identified: {quoted(design.names[j] for j in roles.endogenous)} "
            f"would take {counted(len(roles.endogenous), 'instrument')}, but "
            f"{quoted(design.names[j] for j in roles.instruments) or 'those given'} "
            f"give {rank} beyond the exogenous terms. Add instruments that move each endogenous "
            "term."
        )
