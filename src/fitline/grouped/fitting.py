"""One fit per group, with its errors: together where that is sound, and otherwise one by one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import Reader, group_codes
from fitline.design.screen import Screen, UsableRows
from fitline.design.stream import Rows, Stream
from fitline.engine import Engine, Reducer
from fitline.estimators.estimate import Sample
from fitline.estimators.least_squares import degenerate_notes
from fitline.estimators.methods import estimate_model
from fitline.estimators.moments import constant_terms
from fitline.estimators.reduction import reduce_rows
from fitline.estimators.residuals import FULL_LEVERAGE
from fitline.exceptions import DataError
from fitline.grouped.factors import GroupFactors, group_factors, group_means
from fitline.grouped.jackknife import (
    LeveragedRows,
    batches_of,
    bias_and_df,
    in_long_blocks,
    is_exact,
    traces_in_a_pass,
)
from fitline.grouped.results import GroupResults
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.covariances.covariance import CANCELLED, Uncertainty
from fitline.inference.covariances.robust import CORRECTIONS, leverage_divisor
from fitline.inference.statistics import statistics
from fitline.methods import METHODS
from fitline.notes import Note, Topic
from fitline.numerics.groups import group_cross_products
from fitline.numerics.matrix import Matrix, OptionalArray
from fitline.prediction.estimability import confounded, confounded_note, relations
from fitline.request import Request
from fitline.sources import Block

MOST_VALUES = 200_000_000  # groups times columns squared
PROBLEMS = (Topic.LEFT_OUT_TERMS, Topic.DEGENERATE_FIT, Topic.STANDARD_ERRORS)
BATCH_ROWS = 1_000_000  # of the groups that are fitted one by one from memory


def fit_groups(stream: Stream, request: Request) -> tuple[GroupResults, Sample, list[Note]]:
    options, formula = request.options, stream.design.formula
    grouping = _learn_groups(stream, options.by)
    stream = in_long_blocks(stream, 2 * len(grouping))
    rows, weights, means, counts = group_means(stream, grouping)
    weight_type = options.weight_type if options.weights else None
    n = weights.round().astype(int) if weight_type == "frequency" else rows.copy()
    for_hac = options.for_newey_west
    results = GroupResults.blank(
        grouping, n, stream.design.model_width, adjusted=not (options.se or for_hac)
    )
    results = replace(results, rows=rows, residual_lengths=np.full(len(rows), np.nan))

    in_series = options.unit and options.unit not in options.by
    kind = options.se or ("" if options.cluster or in_series else "HC3")
    special = (
        for_hac or formula.absorbed or formula.instruments or options.weight_type != "precision"
    )
    solved = np.zeros(len(grouping), bool)
    if METHODS[request.method].batched and not special and kind in ("classical", *CORRECTIONS):
        factors = _solve_together(
            results, stream, group_factors(stream, grouping, rows, means), kind
        )
        results, solved = replace(results, factors=factors), factors.sound
    redundant = cache(partial(_redundant_columns, stream))
    for group, reader in group_readers(
        stream.reader, grouping, np.flatnonzero(~solved & (rows > 0)), rows
    ):
        own = replace(stream, reader=reader)
        _solve_alone(results, group, own, request, redundant)
    for group in np.flatnonzero(rows == 0).tolist():
        results.problems[results.labels[group]] = "Not fitted. All its rows were dropped."

    total, weight, dropped = int(results.n.sum()), float(weights.sum()), counts.dropped
    sample = Sample(total, counts.rows, dropped.unusable, counts.checksum, weight_type, weight)
    return results, sample, dropped.notes(options.where)


def _learn_groups(stream: Stream, by: tuple[str, ...]) -> Grouping:
    """Every group, even one with no usable row, so that none vanishes unreported."""
    design, screen = stream.design, stream.reader.screen
    if design.model_width == 1 and not design.intercept:
        raise DataError("The formula has no term to estimate in each group.")
    grouping = replace(stream.reader, screen=Screen(screen.scope, by, screen.where)).grouping(by)
    if len(grouping) * design.width**2 > MOST_VALUES:
        raise DataError(
            f"`{grouping.name}` has {len(grouping):,} groups: too many for a model of "
            f"{design.model_width:,} columns."
        )
    return grouping


def _solve_together(
    results: GroupResults, stream: Stream, factors: GroupFactors, kind: str
) -> GroupFactors:
    """Fills in the sound groups. The factors that it returns say which they are."""
    k, first, sound = len(factors.inverse) - 1, factors.first, factors.sound
    is_default = results.adjusted_se is not None
    if is_default:
        sound = sound & is_exact(factors.rows, k)
    if not sound.any():
        return replace(factors, sound=sound)
    inverse, shift, df = factors.inverse.transpose(2, 0, 1), factors.shift.T, factors.rows - k
    with np.errstate(all="ignore"):  # the factor of an unsound group is zero
        length = 1 / inverse[:, -1, -1]
        sigma = length / np.sqrt(df)
        basis = sigma[:, None, None] * inverse[:, :-1, :-1]
        slopes = -inverse[:, :-1, -1] * length[:, None]
        bread_factor, coef = basis.copy(), slopes.copy()
        if not first:
            constants = constant_terms(inverse.mT, shift[:, None])
            bread_factor[:, 0] = sigma[:, None] * constants[:, :-1]
            coef[:, 0] = -length * constants[:, -1]
        sizes = np.sqrt(np.einsum("gij,gij->gi", bread_factor, bread_factor))
        variances = bias = np.ones_like(sizes)
        vcov, own_df = basis, df[:, None]
        if kind != "classical":
            directions = bread_factor / sizes[..., None]
            meats, unit_leverage, traces = _sums(
                stream, factors, kind, directions if is_default else None
            )
            variances = np.einsum("gij,gij->gi", directions @ meats, directions)
            vcov = basis @ meats
            sound = sound & (unit_leverage == 0) & (variances >= CANCELLED).all(axis=1)
            if traces:
                bias, own_df = traces[0], np.clip(traces[1], 1, own_df)
        errors = sizes * np.sqrt(variances)
        found = Uncertainty(errors[sound], (errors / np.sqrt(bias))[sound], own_df[sound])
        vcov = vcov @ basis.transpose(0, 2, 1)
    results.record((sound, slice(first, None)), coef[sound], found)
    results.df[sound], results.sigma[sound] = df[sound], sigma[sound]
    results.r2[sound] = 1 - length[sound] ** 2 / factors.totals[sound]
    results.residual_lengths[sound] = length[sound]
    results.shift[sound] = shift[sound]
    results.slopes[sound] = np.pad(slopes[sound], ((0, 0), (first, 0)))
    results.vcov[sound] = np.pad(vcov[sound], ((0, 0), (first, 0), (first, 0)))
    if sound.any():
        results.kinds.append(kind)
    return replace(factors, sound=sound)


def _sums(
    stream: Stream, factors: GroupFactors, kind: str, directions: OptionalArray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each group's meat, its count of rows of leverage 1, and a² and df along any directions."""
    k, batch, others = len(factors.inverse) - 1, None, []
    if directions is not None:
        batch, *others = batches_of(directions)
        stream = in_long_blocks(stream, len(batch) * batch.shape[1] * k // 2)
    meats, unit_leverage, traces = stream.fold(Reducer(partial(_meats, factors, kind, batch)))
    meats *= (factors.rows if kind == "HC1" else factors.rows - k)[:, None, None]
    found = [bias_and_df(*traces)] if traces else []
    found += [bias_and_df(*traces_in_a_pass(stream, factors, other)) for other in others]
    return meats, unit_leverage, [np.hstack(parts) for parts in zip(*found, strict=True)]


def _meats(
    factors: GroupFactors, kind: str, directions: OptionalArray, rows: Rows
) -> tuple[Any, ...]:
    """Each group's Σ ω e² z zᵀ, its count of rows of leverage 1, and any directions' traces."""
    codes, columns = factors.whitened(rows)
    z, e, groups = columns[:-1], columns[-1], len(factors.rows)
    unit_leverage, traces = np.zeros(groups, int), None
    if kind not in ("HC0", "HC1"):
        leverage = np.einsum("ij,ij->j", z, z)
        unit_leverage = np.bincount(codes[leverage > FULL_LEVERAGE], minlength=groups)
        rows_per_parameter = factors.rows.take(codes) / len(z) if kind == "HC4" else 0
        e = e / leverage_divisor(kind, leverage, rows_per_parameter)
        if directions is not None:
            traces = LeveragedRows.of(factors, codes, z, leverage).traces(directions)
    return group_cross_products(Matrix(z), codes, groups, root=e), unit_leverage, traces


def _redundant_columns(stream: Stream) -> set[int]:
    """The columns that repeat earlier ones in all the rows, and so are no part of the model."""
    formula = stream.design.formula
    triangle = reduce_rows(stream, formula.intercept or bool(formula.absorbed)).triangle
    return set(np.flatnonzero(~triangle.independent).tolist())


def _solve_alone(
    results: GroupResults,
    group: int,
    stream: Stream,
    request: Request,
    redundant: Callable[[], set[int]],
) -> None:
    label = results.labels[group]
    try:
        estimate = estimate_model(request.method, stream, request.options)
        covariance = standard_errors(estimate, request.options).chosen
    except DataError as refusal:
        results.problems[label] = f"Not fitted. {refusal}"
        return
    solution, width = estimate.solution, stream.design.model_width
    if not results.about:
        estimator = estimate.estimator
        results.about.update(
            title=estimator.title(estimate), link=estimator.link.name, centre=estimator.centre
        )
    results.n[group], results.df[group] = estimate.sample.n, covariance.df
    stats = statistics(estimate, covariance, {})
    results.sigma[group], results.r2[group] = stats.sigma, stats.r2
    results.record((group, solution.columns), solution.coef, covariance.uncertainty(estimate))
    basis = estimate.sigma * solution.basis[:, :width]
    results.shift[group] = solution.shift[[*range(width), -1]]
    results.residual_lengths[group] = solution.residual_length
    results.slopes[group] = -solution.residual_combination[:width]
    results.vcov[group] = basis.T @ covariance.meat @ basis
    lost = solution.columns[:0]
    if len(solution.dependencies):
        results.relations[label] = relations(estimate)
        if confounded(estimate).any():  # only then is the pass over all the rows needed
            lost = solution.columns[confounded(estimate, redundant())]
            blank = np.full(len(lost), np.nan)
            results.record((group, lost), blank, Uncertainty(blank, blank, blank))
    results.kinds.extend({covariance.kind} - set(results.kinds))
    notes = [*estimate.notes, *degenerate_notes(estimate), *covariance.notes]
    found = [note.text for note in notes if note.topic in PROBLEMS]
    if found := found + confounded_note([stream.design.names[column] for column in lost]):
        results.problems[label] = " ".join(found)


def group_readers(
    reader: Reader, grouping: Grouping, groups: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[int, Reader]]:
    """A reader of each group's rows. Small groups are brought into memory many at a time."""
    large = rows[groups] > BATCH_ROWS // 4
    for group in groups[large].tolist():
        yield group, only_groups(reader, grouping, [group])
    small = groups[~large]
    if not len(small):
        return
    batch_of_group = rows[small].cumsum() // BATCH_ROWS
    for batch in np.split(small, np.flatnonzero(np.diff(batch_of_group)) + 1):
        held = only_groups(reader, grouping, batch).gathered(order=grouping)
        (block,) = held.table.parts
        assert isinstance(block, Block)
        for group, end in zip(batch.tolist(), rows[batch].cumsum().tolist(), strict=True):
            table = replace(
                held.table, parts=[block.cut(end - int(rows[group]), end)], confirm=lambda: None
            )
            yield group, replace(held, table=table, engine=Engine(), filters=())


def only_groups(reader: Reader, grouping: Grouping, groups: np.ndarray | list[int]) -> Reader:
    unwanted = np.ones(len(grouping), bool)
    unwanted[groups] = False

    def in_groups(kept: UsableRows) -> UsableRows:
        if not kept.size:
            return kept
        return kept.without(unwanted.take(group_codes(grouping, kept)), "other group")

    return reader.filtered(in_groups)
