"""The results of one fit per group, with their errors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import Reader, group_codes
from fitline.design.screen import Kept, Screen
from fitline.design.stream import Rows, Stream
from fitline.engine import Engine, Reducer
from fitline.errors import DataError
from fitline.estimators.dispatch import estimate_model
from fitline.estimators.estimate import FULL_LEVERAGE, Sample
from fitline.estimators.grouped import GroupFactors, group_factors, group_means
from fitline.estimators.least_squares import degenerate_notes
from fitline.inference.choice import standard_errors
from fitline.inference.robust import CORRECTIONS, leverage_divisor
from fitline.inference.statistics import statistics
from fitline.numerics.groups import group_cross_products
from fitline.numerics.matrix import Matrix
from fitline.request import NEWEY_WEST, Request
from fitline.sources import Block

MOST_VALUES = 200_000_000  # groups times columns squared
BATCH_ROWS = 1_000_000  # of the groups that are fitted one by one from memory


@dataclass(frozen=True)
class GroupResults:
    """One row for each group, and one column for each of the design's; NaN where there is none.

    For a row a of the design less `shift`, the prediction is a·slopes plus the last entry of
    `shift`, and its variance is aᵀ vcov a.
    """

    grouping: Grouping
    n: np.ndarray
    df: np.ndarray
    sigma: np.ndarray
    r2: np.ndarray
    coef: np.ndarray
    se: np.ndarray
    shift: np.ndarray
    slopes: np.ndarray
    vcov: np.ndarray
    problems: dict[str, str]  # by the group's label
    kinds: list[str]  # of standard error

    @staticmethod
    def blank(grouping: Grouping, n: np.ndarray, width: int) -> "GroupResults":
        shapes = [(), (), (), (width,), (width,), (width + 1,), (width,), (width, width)]
        df, sigma, r2, coef, se, shift, slopes, vcov = (
            np.full((len(n), *shape), np.nan) for shape in shapes
        )
        return GroupResults(grouping, n, df, sigma, r2, coef, se, shift, slopes, vcov, {}, [])


def fit_groups(stream: Stream, request: Request) -> tuple[GroupResults, Sample, list[str]]:
    options, formula = request.options, stream.design.formula
    grouping = _learn_groups(stream, options.by)
    if stream.reader.engine.block_rows is None and len(grouping) > 30_000:
        # Each block reports on every group, so it should have more rows than there are groups.
        engine = replace(stream.reader.engine, block_rows=2 * len(grouping))
        stream = replace(stream, reader=replace(stream.reader, engine=engine))
    rows, weights, means, checksum, dropped = group_means(stream, grouping)
    weight_type = options.weight_type if options.weights else None
    n = weights.round().astype(int) if weight_type == "frequency" else rows.copy()
    results = GroupResults.blank(grouping, n, stream.design.model_width)

    kind = options.se or ("" if options.cluster else "HC3")
    for_hac = any(getattr(options, name) is not None for name in NEWEY_WEST)
    special = (
        for_hac or formula.absorbed or formula.instruments or options.weight_type != "precision"
    )
    solved = np.zeros(len(grouping), bool)
    if not special and kind in ("classical", *CORRECTIONS):
        solved = _solve_together(
            results, stream, group_factors(stream, grouping, rows, means), kind
        )
    labels = [] if solved.all() else grouping.labels()
    for group, reader in _readers(
        stream.reader, grouping, np.flatnonzero(~solved & (rows > 0)), rows
    ):
        _solve_alone(results, group, labels[group], replace(stream, reader=reader), request)
    for group in np.flatnonzero(rows == 0).tolist():
        results.problems[labels[group]] = "Not fitted. All its rows were dropped."

    counts = int(results.n.sum()), int(rows.sum()), dropped.unusable
    sample = Sample(*counts, checksum, weight_type, float(weights.sum()))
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
) -> np.ndarray:
    """Fills in the sound groups, and says which they are."""
    k, sound, first = len(factors.inverse) - 1, factors.sound, factors.first
    meats = np.broadcast_to(np.eye(k), (len(sound), k, k))
    if kind != "classical":
        meats, forced = stream.fold(Reducer(partial(_meats, factors, kind)))
        meats *= (factors.rows if kind == "HC1" else factors.rows - k)[:, None, None]
        sound = sound & (forced == 0)
    inverse, shift = factors.inverse.transpose(2, 0, 1)[sound], factors.shift.T[sound]
    df, length = factors.rows[sound] - k, 1 / inverse[:, -1, -1]
    sigma = length / np.sqrt(df)
    basis, slopes = (
        sigma[:, None, None] * inverse[:, :-1, :-1],
        -inverse[:, :-1, -1] * length[:, None],
    )
    loadings, coef = basis.copy(), slopes.copy()
    if not first:
        loadings[:, 0] -= np.einsum("gi,gij->gj", shift[:, :-1], basis)
        coef[:, 0] += shift[:, -1] - np.einsum("gi,gi->g", shift[:, :-1], slopes)
    results.df[sound], results.sigma[sound], results.r2[sound] = (
        df,
        sigma,
        1 - length**2 / factors.totals[sound],
    )
    results.coef[sound, first:] = coef
    results.se[sound, first:] = np.sqrt(((loadings @ meats[sound]) * loadings).sum(axis=2))
    results.shift[sound], results.slopes[sound] = shift, np.pad(slopes, ((0, 0), (first, 0)))
    results.vcov[sound] = np.pad(
        basis @ meats[sound] @ basis.transpose(0, 2, 1), ((0, 0), (first, 0), (first, 0))
    )
    results.kinds.append(kind)
    return sound


def _meats(factors: GroupFactors, kind: str, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each group's Σ ω e² z zᵀ, and its count of rows with leverage 1."""
    codes, columns = factors.whitened(rows)
    z, e, groups = columns[:-1], columns[-1], len(factors.rows)
    forced = np.zeros(groups, int)
    if kind not in ("HC0", "HC1"):
        leverage = np.einsum("ij,ij->j", z, z)
        forced = np.bincount(codes[leverage > FULL_LEVERAGE], minlength=groups)
        e = e / leverage_divisor(
            kind, leverage, factors.rows.take(codes) / len(z) if kind == "HC4" else 0
        )
    return group_cross_products(Matrix(z), codes, groups, root=e), forced


def _solve_alone(
    results: GroupResults, group: int, label: str, stream: Stream, request: Request
) -> None:
    try:
        estimate = estimate_model(stream, request)
        covariance = standard_errors(estimate, request.options).chosen
    except DataError as refusal:
        results.problems[label] = f"Not fitted. {refusal}"
        return
    solution, width = estimate.solution, stream.design.model_width
    results.n[group], results.df[group] = estimate.sample.n, covariance.df
    stats = statistics(estimate, covariance, {})
    results.sigma[group], results.r2[group] = stats.sigma, stats.r2
    results.coef[group, solution.columns] = solution.coef
    results.se[group, solution.columns] = covariance.std_errors(estimate)
    basis = estimate.sigma * solution.basis[:, :width]
    results.shift[group], results.slopes[group] = (
        solution.shift[[*range(width), -1]],
        -solution.misfit[:width],
    )
    results.vcov[group] = basis.T @ covariance.meat @ basis
    results.kinds.extend({covariance.kind} - set(results.kinds))
    left_out = [note for note in estimate.notes if "eft out" in note and "filter" not in note]
    degenerate = degenerate_notes(estimate)[:1] if not estimate.sigma > 0 else []
    if found := [*left_out, *degenerate, *(covariance.notes if covariance.kind != "HAC" else ())]:
        results.problems[label] = " ".join(found)


def _readers(
    reader: Reader, grouping: Grouping, groups: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[int, Reader]]:
    """A reader of each group's rows. Small groups are brought into memory many at a time."""
    large = rows[groups] > BATCH_ROWS // 4
    for group in groups[large].tolist():
        yield group, only_groups(reader, grouping, [group])
    small = groups[~large]
    for batch in (
        np.split(small, np.flatnonzero(np.diff(rows[small].cumsum() // BATCH_ROWS)) + 1)
        if len(small)
        else ()
    ):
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

    def in_groups(kept: Kept) -> Kept:
        return (
            kept.without(unwanted.take(group_codes(grouping, kept)), "other group")
            if kept.size
            else kept
        )

    return reader.filtered(in_groups)
