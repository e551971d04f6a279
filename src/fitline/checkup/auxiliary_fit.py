"""The model fitted again to the sampled rows, with the changes that the checks try out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.checkup.context import CheckContext
from fitline.checkup.sampling import RUN, CheckSample, SampledRows
from fitline.estimators.autoregression import prais_winsten
from fitline.lazy import lazy

SWEEPS = 10  # over several absorbed effects; an unfinished projection only weakens a test
LEAST_ONE_MINUS_H = 1e-6  # for a row's residual to say anything about its error
WIDE = 100  # columns, past which Cholesky's factor is worth trying before the eigenvectors


class LevelColumn(NamedTuple):
    """A column that has a coefficient for each level: an effect's dummies, or one of its slopes."""

    codes: np.ndarray
    fitted: np.ndarray  # the column, with zeros in the rows that are set aside
    share: np.ndarray  # the column over its level's sum of squares

    @staticmethod
    def of(
        codes: np.ndarray,
        column: np.ndarray,
        is_fitted: np.ndarray,
        earlier: Sequence["LevelColumn"] = (),
    ) -> "LevelColumn":
        """The part of it that is orthogonal to the `earlier` ones, in the levels that have any."""
        least = 1e-16 * np.bincount(codes, column**2 * is_fitted) + 1e-300
        for other in earlier:
            column = column - other.fit_of(column)
        squares = np.bincount(codes, column**2 * is_fitted)
        share = column / np.where(squares > least, squares, np.inf)[codes]
        return LevelColumn(codes, column * is_fitted, share)

    def fit_of(self, column: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, column * self.fitted)[self.codes] * self.share


@dataclass(frozen=True)
class AuxiliaryFit:
    """The first `size` rows are fitted. The rest are set aside, and only predicted."""

    context: CheckContext
    rows: SampledRows
    size: int
    whole: bool  # these two are as in CheckSample
    by_level: bool
    columns: np.ndarray  # weighted, one per array row
    target: np.ndarray  # the weighted response, less any combination of the columns
    root: np.ndarray
    base: "AuxiliaryFit | None" = None  # has the same leading columns, so its work is reused
    logged: bool = False  # whether a finding was cured by logging the response
    dropped: tuple[int, ...] = ()  # the positions of the coefficients that were taken out

    @staticmethod
    def of(
        context: CheckContext, sample: CheckSample, aside: SampledRows | None = None
    ) -> "AuxiliaryFit":
        rows = sample.rows
        if aside:
            others = np.flatnonzero(~np.isin(rows.numbers, aside.numbers))
            rows = SampledRows.joined([rows[others], aside])
        size = len(rows) - len(aside or ())
        fit = AuxiliaryFit(
            context, rows, size, sample.whole, sample.by_level, rows.z, rows.e, rows.root
        )
        if aside and len(fit.z) < len(rows.z):
            # A wild value such as 1e15 squeezes its column's other values out of z.
            terms = [variable.text in context.estimate.names for variable in context.numeric]
            return fit.adding(fit.scaled(rows.values[terms]))
        return fit

    def weighted(self, columns: np.ndarray) -> np.ndarray:
        """Treated as the fit treated its own columns: weighted, or filtered for AR(1) errors."""
        if rho := self.context.estimate.estimator.serial_correlation:
            filtered = np.array(columns, float)
            prais_winsten(filtered, rho)
            if not self.whole:  # a row whose predecessor was not sampled stands in for it
                after_gaps = 1 + np.flatnonzero(np.diff(self.rows.times) >= RUN)
                filtered[:, after_gaps] = (1 - rho) * columns[:, after_gaps]
            columns = filtered
        return columns * self.root

    def adding(self, columns: np.ndarray) -> "AuxiliaryFit":
        """With more columns, given unweighted."""
        weighted = self.weighted(columns)
        sizes = np.linalg.norm(weighted[:, : self.size], axis=1, keepdims=True)
        columns = np.vstack([self.columns, weighted / np.maximum(sizes, 1e-300)])
        return replace(self, columns=columns, base=self)

    def explaining(self, response: np.ndarray) -> "AuxiliaryFit":
        """With another response, given unweighted."""
        return replace(self, target=response * self.root, base=self)

    def dropping(self, *positions: int) -> "AuxiliaryFit":
        """Without the columns of some of the fit's coefficients."""
        estimate, dropped = self.context.estimate, tuple({*self.dropped, *positions})
        own = estimate.solution.bread_factor[list(dropped)]
        own = np.linalg.qr((own / np.hypot.reduce(own, axis=1, keepdims=True)).T)[0]
        unique, columns = own.T @ self.columns[: len(own)], self.columns.copy()
        columns[: len(own)] -= own @ unique
        effects = estimate.solution.effects @ own / estimate.sigma
        target = self.target + effects @ unique
        return replace(self, columns=columns, target=target, base=None, dropped=dropped)

    def setting_aside(self, numbers: np.ndarray | list[int]) -> "AuxiliaryFit":
        """With the rows of these numbers only predicted."""
        aside = np.isin(self.rows.numbers, numbers)
        aside[self.size :] = True
        order = np.argsort(aside, kind="stable")
        return replace(
            self,
            rows=self.rows[order],
            size=int(np.count_nonzero(~aside)),
            columns=self.columns[:, order],
            target=self.target[order],
            root=self.root[order],
            base=None,
        )

    def coefficients(self) -> np.ndarray:
        """The model's coefficients on the fitted rows, if it has only its own columns."""
        estimate, columns = self.context.estimate, self._within(self.columns)[:, : self.size]
        move = np.linalg.lstsq(columns.T, self.target[: self.size])[0]
        factor = estimate.solution.bread_factor
        return estimate.solution.coef + estimate.sigma * (factor @ move[: len(factor)])

    def is_positive(self, place: int) -> bool:
        """Whether this numeric predictor is above zero in every row, sampled or not."""
        if self.rows.values[place].min() <= 0:
            return False
        return self.whole or self.context.least(self.context.numeric[place]) > 0

    def divided_by(self, spread: np.ndarray) -> "AuxiliaryFit":
        """Weighted for errors of this relative size."""
        columns, target, root = (part / spread for part in (self.columns, self.target, self.root))
        return replace(self, columns=columns, target=target, root=root, base=None)

    @lazy
    def _effects(self) -> list[LevelColumn]:
        """The dummies and slopes of each absorbed effect that the sample can estimate."""
        found, fitted = [], np.arange(len(self.root)) < self.size
        for j, effect in enumerate(self.context.estimate.effects):
            if self.whole or (self.by_level and j == 0) or 20 * effect.width <= self.size:
                codes = np.unique(self.rows.groups[j], return_inverse=True)[1]
                own = [LevelColumn.of(codes, self.root, fitted)]
                for q in self.rows.slopes[self.context.slope_spans[j]]:
                    own.append(LevelColumn.of(codes, self.root * q, fitted, own))
                found += own
        return found

    def _within(self, columns: np.ndarray) -> np.ndarray:
        """Less those effects, by alternating projections: `solve_effects` is slower on a sample."""
        if not (effects := self._effects):
            return columns
        columns = columns.copy()
        sweeps = 1 if effects[0].codes is effects[-1].codes else SWEEPS
        for effect in effects * sweeps:
            for column in columns:
                column -= effect.fit_of(column)
        return columns

    @lazy
    def _basis(self) -> np.ndarray:
        if self.base is None:
            return self._orthonormal(self._within(self.columns))
        added = self.base.unexplained(self.columns[len(self.base.columns) :])
        return np.vstack([self.base._basis, self._orthonormal(added)])

    def _orthonormal(self, basis: np.ndarray) -> np.ndarray:
        """Over the fitted rows. The second round tells faint directions from rounding error.

        `Factor` would make a check-up that finds a curve 15 to 30% slower.
        """
        for floor in (0.0, 1e-6):
            products = basis[:, : self.size] @ basis[:, : self.size].T
            if np.abs(products - np.eye(len(basis))).max(initial=0) < 1e-10:
                break
            if len(basis) > WIDE:
                from scipy.linalg import lapack, solve_triangular

                factor, failed = lapack.dpotrf(products, lower=True)
                if not failed and factor.diagonal().min() > 0.1 * factor.diagonal().max():
                    basis = solve_triangular(factor, basis, lower=True, check_finite=False)
                    continue
            sizes, axes = np.linalg.eigh(products)
            sizes = np.maximum(sizes, 1e-14 * max(sizes[-1], 1))
            basis = (axes / np.sqrt(sizes))[:, sizes > floor].T @ basis
        return basis

    def unexplained(self, weighted: np.ndarray) -> np.ndarray:
        """What the fit to the first `size` rows leaves of these columns, in every row."""
        within = self._within(weighted)
        return within - (within[:, : self.size] @ self.z.T) @ self._basis

    @lazy
    def _errors(self) -> np.ndarray:
        return self.unexplained(self.target[None])[0]

    @property
    def z(self) -> np.ndarray:
        return self._basis[:, : self.size]

    @property
    def e(self) -> np.ndarray:
        return self._errors[: self.size]

    @lazy
    def rss(self) -> float:
        return float(self.e @ self.e)

    @property
    def exact(self) -> bool:
        """Whether only rounding error is left, given that the fit's own residuals are about 1."""
        return not self.rss > 1e-18 * self.size

    @lazy
    def _leverages(self) -> np.ndarray:
        shares = self.rows.shares.copy()
        for share, span in zip(shares, self.context.slope_spans, strict=True):
            share *= 1 + (self.rows.slopes[span] ** 2).sum(axis=0)
        absorbed = 1 - (1 - shares).prod(axis=0)
        return np.einsum("ij,ij->j", self._basis, self._basis) + absorbed

    @property
    def leverage(self) -> np.ndarray:
        return self._leverages[: self.size]

    @lazy
    def df(self) -> float:
        return round(self.size - float(self.leverage.sum()), 6)

    @lazy
    def informative(self) -> np.ndarray:
        """The places of the rows that the fit is not forced through."""
        return np.flatnonzero(self.leverage < 1 - LEAST_ONE_MINUS_H)

    @lazy
    def standardised(self) -> np.ndarray:
        """The residuals of the informative rows, each with a variance of 1."""
        one_minus_h = 1 - self.leverage[self.informative]
        return self.e[self.informative] / np.sqrt(one_minus_h * self.rss / self.df)

    @property
    def prediction_errors(self) -> np.ndarray:
        return self._errors[self.size :]

    def prediction_t(self) -> np.ndarray:
        """The t statistic of the prediction of each row that was set aside."""
        variance = max(self.rss, 1e-18 * self.size) / self.df * (1 + self._leverages[self.size :])
        return np.abs(self.prediction_errors) / np.sqrt(variance)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Each array row brought within ±1 in the fitted rows; centred if the model allows."""
        if self.context.has_constant:
            values = values - values[..., : self.size].mean(axis=-1, keepdims=True)
        largest = np.abs(values[..., : self.size]).max(axis=-1, keepdims=True)
        return values / np.where(largest > 0, largest, 1)

    @lazy
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of the earlier and the later row in each pair that is adjacent in time.

        In a panel the pairs lie within its units.
        """
        context, times = self.context, self.rows.times[: self.size]
        if context.estimate.sample.weight_type == "frequency" or (
            context.tied and not context.units
        ):
            return np.empty(0, int), np.empty(0, int)
        units = self.rows.units[: self.size]
        order = np.lexsort((times, units))
        steps = np.diff(times[order])
        adjacent = (steps == 1) if context.tied or self.by_level else (steps < RUN) | self.whole
        adjacent &= np.diff(units[order]) == 0
        return order[:-1][adjacent], order[1:][adjacent]

    @lazy
    def panels(self) -> list[str]:
        """The groupings in which most neighbours share a group."""
        earlier, later = self.neighbours
        return [
            grouping.name
            for grouping, codes in zip(self.context.groupings, self.rows.groups, strict=True)
            if 2 * np.count_nonzero(codes[earlier] == codes[later]) >= len(earlier) > 0
        ]

    def dependence(self, scores: np.ndarray) -> float:
        """How many times correlation between rows inflates the variance of a sum of scores."""
        total, serial = max(float(scores @ scores), 1e-300), 1.0
        if self.context.in_time:  # otherwise sorting the rows by a predictor would hide its curve
            earlier, later = self.neighbours
            rho = min(float(scores[earlier] @ scores[later]) / total, 0.9)
            # Correlation that chance could give is ignored, or every test would lose some power.
            serial = (1 + rho) / (1 - rho) if rho > 2 / np.sqrt(self.size) else 1.0
        declared = self.rows.groups[len(self.rows.shares) :, : self.size]
        return max([serial, *((np.bincount(g, scores) ** 2).sum() / total for g in declared)])
