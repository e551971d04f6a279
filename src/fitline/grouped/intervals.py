"""The intervals of predictions by group, under the default errors."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.design.stream import Stream
from fitline.estimators.methods import estimate_model
from fitline.grouped.fitting import group_readers
from fitline.grouped.jackknife import GroupMoments
from fitline.grouped.results import GroupResults
from fitline.inference.covariances.choice import standard_errors
from fitline.inference.covariances.covariance import CANCELLED, Covariance
from fitline.numerics.groups import group_combine
from fitline.numerics.tails import t_criticals
from fitline.request import Request


@dataclass(frozen=True)
class LoneGroup:
    """A group that was fitted on its own. A shifted row a has z = basis a."""

    group: int
    basis: np.ndarray
    covariance: Covariance


@dataclass(frozen=True)
class GroupReferences:
    """What refers the mean of each group's predictions to that group's own distribution."""

    together: GroupMoments | None
    alone: tuple[LoneGroup, ...]

    @staticmethod
    def learn(stream: Stream, request: Request, results: GroupResults) -> "GroupReferences":
        lone, together, alone = ~np.isnan(results.df), None, []
        if (factors := results.factors) is not None and factors.sound.any():
            fewest_df = results.uncertainty.df[:, factors.first :].min(axis=1)
            together, lone = GroupMoments.learn(stream, factors, fewest_df), lone & ~factors.sound
        for group, reader in group_readers(
            stream.reader, results.grouping, np.flatnonzero(lone), results.rows
        ):
            estimate = estimate_model(
                request.method, replace(stream, reader=reader), request.options
            )
            covariance = standard_errors(estimate, request.options).chosen.detached().borrowing()
            unit = estimate.sample.typical_weight**0.5  # the group's sigma is that of a typical row
            basis = unit * estimate.solution.basis[:, : stream.design.model_width]
            alone.append(LoneGroup(group, basis, covariance))
        return GroupReferences(together, tuple(alone))

    def margins(
        self, results: GroupResults, codes: np.ndarray, shifted: np.ndarray, level: float
    ) -> np.ndarray:
        """Half the width of the interval for the mean at each shifted row."""
        margins = np.full(len(codes), np.nan)
        if self.together:
            leverage, bias, df = self.together.along(codes, shifted)
            variances, most_df = mean_variances(results, codes, shifted), results.df[codes]
            classical = results.sigma[codes] ** 2 * leverage
            cancelled = variances < CANCELLED * classical  # then the pooled variance is borrowed
            df = np.where(cancelled, most_df, np.clip(df, 1, most_df))
            variances = np.where(cancelled, classical, variances / bias)
            margins = t_criticals(level, df) * np.sqrt(variances)
        if self.alone:
            order = np.argsort(codes)
            groups = np.array([lone.group for lone in self.alone])
            starts, ends = codes[order].searchsorted([groups, groups + 1])
            for at in np.flatnonzero(ends > starts):
                lone, rows = self.alone[at], order[starts[at] : ends[at]]
                z = lone.basis @ shifted[:, rows]
                margins[rows] = results.sigma[lone.group] * lone.covariance.margins(z, level)
        return margins


def mean_variances(results: GroupResults, codes: np.ndarray, shifted: np.ndarray) -> np.ndarray:
    """aᵀ vcov a for each shifted row a."""
    return np.einsum("ij,ij->j", shifted, group_combine(results.vcov, shifted, codes))
