"""Finds the few rows that steer a fit, even when they mask one another."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from fitline.checkup.auxiliary_fit import AuxiliaryFit
from fitline.checkup.context import ALPHA, CheckContext
from fitline.checkup.contract import (
    FEWEST_DF,
)
from fitline.checkup.findings import Shift
from fitline.checkup.sampling import SampledRows
from fitline.design.terms.contract import built_on
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import FULL_LEVERAGE
from fitline.lazy import lazy
from fitline.numerics.tails import f_p, t_p
from fitline.numerics.triangular import lengths, orthonormal

LARGE_COOK = 0.5
LARGE_SHARE = 0.2  # of the residual sum of squares, in one row
DECIDING_ONE_MINUS_H = 0.01  # 1 - h, below which a row decides a slope alone
MOST_OUTLIERS = 10
MOST_SHIFTS = 3


def standard_errors(estimate: Estimate) -> np.ndarray:
    """The classical ones, since a robust error grows with the very rows that are being judged."""
    return estimate.sigma * lengths(estimate.solution.bread_factor, axis=1)


def tidied(estimate: Estimate, coef: np.ndarray) -> np.ndarray:
    """With 0 for each coefficient that is zero but for rounding error."""
    rounding = 1e-12 * (standard_errors(estimate) + np.abs(estimate.solution.coef))
    return np.where(np.abs(coef) < rounding, 0.0, coef)


def slope_shifts(fit: AuxiliaryFit, without: AuxiliaryFit, least: float = 1) -> list[Shift]:
    """The slopes that move by `least` standard errors or more between two fits to the sample.

    The errors are those of a fit to as many rows. The slope that moves most comes first.
    """
    estimate = fit.context.estimate
    coef, move = estimate.solution.coef, without.coefficients() - fit.coefficients()
    sizes = np.abs(move) / standard_errors(estimate) * (fit.size / estimate.sample.n) ** 0.5
    order = np.argsort(-sizes.astype(np.float32), kind="stable").tolist()
    within, others = tidied(estimate, coef), tidied(estimate, without.coefficients())
    return [
        Shift(estimate.names[j], float(within[j]), float(others[j]))
        for j in order
        if sizes[j] >= least and estimate.solution.columns[j] != 0
    ][:MOST_SHIFTS]


class Deletion(NamedTuple):
    """The fit without a set S of rows, in units of σ. With M = I - H, d = M_SS⁻¹ e_S."""

    inverse: np.ndarray
    prediction_errors: np.ndarray  # d: how far the other rows' fit misses each row of S
    rss: float
    df: int


@dataclass(frozen=True)
class CaseDeletion:
    """The extreme rows. Their block of the hat matrix gives the fit without any set of them."""

    context: CheckContext
    rows: SampledRows

    @lazy
    def _residual_maker(self) -> np.ndarray:
        """I - H. The part of several absorbed effects is exact only in a balanced panel."""
        rows = self.rows
        hat = rows.z.T @ rows.z
        spans = self.context.slope_spans
        for codes, share, span in zip(rows.groups, rows.shares, spans, strict=False):
            alike = 1 + rows.slopes[span].T @ rows.slopes[span]
            hat += (codes == codes[:, None]) * np.sqrt(np.outer(share, share)) * alike
        repeats = max(len(rows.shares) - 1, 0) / self.context.estimate.sample.weight_total
        return np.eye(len(rows)) - hat + repeats * np.outer(rows.root, rows.root)

    @lazy
    def _rounding(self) -> float:
        """The largest miss, in units of σ, that rounding the response to few decimals explains."""
        y = self.rows.response
        steps = (10.0**-d for d in range(7) if (np.abs(y.round(d) - y) <= 1e-12 * np.abs(y)).all())
        return 0.75 * next(steps, 0.0) / self.context.estimate.sigma

    def without(self, members: list[int]) -> Deletion | None:
        """None if the other rows cannot estimate the model."""
        df = self.context.estimate.df_resid
        if not members:
            return Deletion(np.empty((0, 0)), np.empty(0), df, df)
        sizes, axes = np.linalg.eigh(self._residual_maker[members][:, members])
        if sizes.min() < 1 - FULL_LEVERAGE:
            return None
        inverse, e = axes / sizes @ axes.T, self.rows.e[members]
        prediction_errors = inverse @ e
        # The subtraction cannot resolve less than this.
        noise = 1e-14 * (df + prediction_errors @ prediction_errors)
        return Deletion(
            inverse, prediction_errors, max(df - e @ prediction_errors, noise), df - len(members)
        )

    def joint_p(self, deletion: Deletion) -> float:
        """The F test that the deleted rows follow the model of the others."""
        count, gain = len(deletion.prediction_errors), self.context.estimate.df_resid - deletion.rss
        return float(f_p(max(gain, 0) / count / (deletion.rss / deletion.df), count, deletion.df))

    def cook(self, members: list[int], deletion: Deletion) -> float:
        move = self.rows.z[:, members] @ deletion.prediction_errors
        return float(move @ move) / max(len(move), 1)

    def outliers(self) -> list[int]:
        """The rows that both depart clearly from the others' fit and change it materially."""
        members = self._with_largest_residuals(self._far_group())
        while members and (weakest := self._weakest(members)) is not None:
            members.pop(weakest)
        return members

    def _far_group(self) -> list[int]:
        """The rows of highest leverage, if together they depart from the rest.

        They are chosen without looking at the response, so few tests share the false alarms.
        """
        one_minus_h, df = self._residual_maker.diagonal(), self.context.estimate.df_resid
        order = [
            j
            for j in np.argsort(one_minus_h, kind="stable").tolist()
            if one_minus_h[j] > 1 - FULL_LEVERAGE
        ]
        most = min(max(5, df // 10), MOST_OUTLIERS, df - FEWEST_DF, len(order) - 1)
        tests = [
            (self.joint_p(deletion), count)
            for count in range(1, most + 1)
            if one_minus_h[order[count]] > one_minus_h[order[count - 1]] + 1e-9
            and (deletion := self.without(order[:count]))
        ]
        p, count = min(tests, default=(1.0, 0))
        return order[:count] if tests and p * len(tests) < ALPHA else []

    def _with_largest_residuals(self, members: list[int]) -> list[int]:
        """Deletes the worst row again and again, and keeps all up to the last that stood out.

        This is Rosner's generalised extreme studentised deviate test, applied to residuals.
        """
        n, total = self.context.estimate.sample.n, self.context.estimate.df_resid
        found, members = list(members), list(members)
        while len(members) < min(MOST_OUTLIERS, len(self.rows)):
            deletion = self.without(members)
            if deletion is None or deletion.df < max(FEWEST_DF, 0.7 * total):
                break
            links = self._residual_maker[members]
            e = self.rows.e - deletion.prediction_errors @ links
            one_minus_h = self._residual_maker.diagonal() - (
                links * (deletion.inverse @ links)
            ).sum(axis=0)
            one_minus_h[members] = 0
            gains = np.where(one_minus_h > 1 - FULL_LEVERAGE, e * e / one_minus_h, 0)
            members.append(int(gains.argmax()))
            left, df = max(deletion.rss - gains.max(), 1e-14 * total), deletion.df - 1
            if n * t_p(np.sqrt(gains.max() * df / left), df) < ALPHA:
                found = list(members)
            elif len(members) >= len(found) + 3 or not gains.max() > 0:
                break
        return found

    def _weakest(self, members: list[int]) -> int | None:
        """The member with the least claim to be one, judged with the others deleted."""
        deletion = self.without(members)
        if deletion is None:
            return len(members) - 1
        gains = deletion.prediction_errors**2 / deletion.inverse.diagonal()
        moves = self.rows.z[:, members] @ deletion.inverse / deletion.inverse.diagonal()
        variances = (deletion.rss + gains) / (deletion.df + 1)
        cooks = (
            ((moves * deletion.prediction_errors) ** 2).sum(axis=0) / max(len(moves), 1) / variances
        )
        joint = self.cook(members, deletion)
        material = (cooks >= LARGE_COOK) | (gains >= LARGE_SHARE * (deletion.rss + gains))
        material |= (joint >= LARGE_COOK) & (cooks >= joint / len(members) ** 2 / 2)
        clear = t_p(np.sqrt(gains * deletion.df / deletion.rss), deletion.df) < ALPHA
        clear &= np.abs(deletion.prediction_errors) / self.rows.root[members] > self._rounding
        clear &= self._far_unweighted(members, gains / deletion.rss, deletion.df)
        failing = np.flatnonzero(~(material & clear))
        return int(failing[gains[failing].argmin()]) if len(failing) else None

    def _far_unweighted(self, members: list[int], shares: np.ndarray, df: int) -> np.ndarray | bool:
        """A sampling weight does not make a row precise, so its miss must stand out without it."""
        estimate = self.context.estimate
        if estimate.sample.weight_type != "sampling":
            return True
        t = np.sqrt(shares * df * estimate.sample.typical_weight) / self.rows.root[members]
        return estimate.sample.n * t_p(t, df) < ALPHA

    def high_leverage(self) -> list[int]:
        """The rows that decide a slope alone, wherever their response lies.

        Only the numeric predictors themselves count. A rare level of a factor decides nothing but
        its own coefficient, and powers and products push ordinary rows far out.
        """
        estimate = self.context.estimate
        solution = estimate.solution
        if not len(far := np.flatnonzero(self.rows.leverage > 1 - DECIDING_ONE_MINUS_H)):
            return []
        numeric = [
            coded.start
            for coded in estimate.design.terms
            if len(coded.term) == coded.width == 1
            and built_on(coded.term[0])[0] in self.context.numeric
        ]
        columns = solution.columns[np.isin(solution.columns, [0, *numeric])]
        if not (slopes := np.count_nonzero(columns)):
            return []
        coordinates = orthonormal(solution.r[:, columns]).T @ self.rows.z[:, far]
        one_minus_h = 1 - (coordinates**2).sum(axis=0)
        # Among normal predictors 1 - h is beta distributed, and near 0 by chance if rows are few.
        n = estimate.sample.n
        by_chance = n * special.betainc(
            (n - len(columns)) / 2, slopes / 2, np.maximum(one_minus_h, 0)
        )
        return far[
            (one_minus_h < DECIDING_ONE_MINUS_H / slopes) & (by_chance < ALPHA / 10)
        ].tolist()

    def shifts(self, members: list[int], deletion: Deletion) -> list[Shift]:
        """b - b₍S₎ = σ L Z_Sᵀ d, with L the bread's factor, for those that move most."""
        estimate, move = self.context.estimate, self.rows.z[:, members] @ deletion.prediction_errors
        coef = estimate.solution.coef
        without = coef - estimate.sigma * (estimate.solution.bread_factor @ move)
        coef, without = (tidied(estimate, values) for values in (coef, without))
        return [
            Shift(estimate.names[j], float(coef[j]), float(without[j]))
            for j in self.most_moved(move)[:MOST_SHIFTS]
        ]

    def steers(self, members: list[int], deletion: Deletion) -> bool:
        """Whether deleting them moves a coefficient by a classical standard error or more."""
        factor = self.context.estimate.solution.bread_factor
        move = self.rows.z[:, members] @ deletion.prediction_errors
        return bool((np.abs(factor @ move) >= lengths(factor, axis=1)).any())

    def most_moved(self, move: np.ndarray) -> list[int]:
        """The slopes, by how many standard errors they move. The intercept, if there is none."""
        solution = self.context.estimate.solution
        sizes = np.abs(solution.bread_factor @ move) / lengths(solution.bread_factor, axis=1)
        order = np.argsort(-sizes.astype(np.float32), kind="stable").tolist()
        slopes = [j for j in order if solution.columns[j] != 0]
        return [j for j in slopes if sizes[j] >= sizes[slopes[0]] / 2] or order
