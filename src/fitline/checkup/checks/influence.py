"""Finds the few rows that steer a fit, even when they mask one another."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from fitline.checkup.auxiliary_fit import Trial
from fitline.checkup.context import ALPHA, Case, source
from fitline.checkup.findings import COEFFICIENTS, PREDICTIONS, UNCERTAINTY, Finding, Shift
from fitline.checkup.sampling import Picked
from fitline.checkup.wording import check_rows, named_rows
from fitline.estimators.estimate import FULL_LEVERAGE
from fitline.inference.statistics import typical_weight
from fitline.lazy import lazy
from fitline.numerics.tails import f_p, t_p
from fitline.numerics.triangular import lengths, orthonormal
from fitline.wording import chance, figure, figures_apart, percent

LARGE_COOK = 0.5
LARGE_SHARE = 0.2  # of the residual sum of squares, in one row
LONE_ROOM = 0.01  # 1 - h, below which a row decides a slope alone
MOST_STRAYS = 10
MOST_SHIFTS = 3
FEWEST_DF = 3  # for one row to be judged against the others


class Deletion(NamedTuple):
    """The fit without a set S of rows, in units of σ. With M = I - H, d = M_SS⁻¹ e_S."""

    inverse: np.ndarray
    misses: np.ndarray  # d: how far the other rows' fit misses each row of S
    rss: float
    df: int


@dataclass(frozen=True)
class Suspects:
    """The extreme rows. Their block of the hat matrix gives the fit without any set of them."""

    case: Case
    rows: Picked

    @lazy
    def _room(self) -> np.ndarray:
        """I - H. The part of several absorbed effects is exact only in a balanced panel."""
        rows = self.rows
        hat = rows.z.T @ rows.z
        for codes, share in zip(rows.groups, rows.shares, strict=False):
            hat += (codes == codes[:, None]) * np.sqrt(np.outer(share, share))
        repeats = max(len(rows.shares) - 1, 0) / self.case.estimate.sample.weight_total
        return np.eye(len(rows)) - hat + repeats * np.outer(rows.root, rows.root)

    @lazy
    def _rounding(self) -> float:
        """The largest miss, in units of σ, that rounding the response to few decimals explains."""
        y = self.rows.response
        steps = (10.0**-d for d in range(7) if (np.abs(y.round(d) - y) <= 1e-12 * np.abs(y)).all())
        return 0.75 * next(steps, 0.0) / self.case.estimate.sigma

    def without(self, members: list[int]) -> Deletion | None:
        """None if the other rows cannot estimate the model."""
        sizes, axes = np.linalg.eigh(self._room[members][:, members])
        if sizes.min(initial=1) < 1 - FULL_LEVERAGE:
            return None
        inverse, e, df = axes / sizes @ axes.T, self.rows.e[members], self.case.estimate.df_resid
        misses = inverse @ e
        # The subtraction cannot resolve less than this.
        noise = 1e-14 * (df + misses @ misses)
        return Deletion(inverse, misses, max(df - e @ misses, noise), df - len(members))

    def joint_p(self, deletion: Deletion) -> float:
        """The F test that the deleted rows follow the model of the others."""
        count, gain = len(deletion.misses), self.case.estimate.df_resid - deletion.rss
        return float(f_p(max(gain, 0) / count / (deletion.rss / deletion.df), count, deletion.df))

    def cook(self, members: list[int], deletion: Deletion) -> float:
        move = self.rows.z[:, members] @ deletion.misses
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
        one_minus_h, df = self._room.diagonal(), self.case.estimate.df_resid
        order = [
            j
            for j in np.argsort(one_minus_h, kind="stable").tolist()
            if one_minus_h[j] > 1 - FULL_LEVERAGE
        ]
        most = min(max(5, df // 10), MOST_STRAYS, df - FEWEST_DF, len(order) - 1)
        tests = [
            (self.joint_p(deletion), count)
            for count in range(1, most + 1)
            if one_minus_h[order[count]] > one_minus_h[order[count - 1]] + 1e-9
            and (deletion := self.without(order[:count]))
        ]
        p, count = min(tests, default=(1.0, 0))
        return order[:count] if tests and p * len(tests) < ALPHA else []

    def _with_largest_residuals(self, members: list[int]) -> list[int]:
        """Deletes the worst row again and again, and keeps all up to the last that stood out."""
        n, total = self.case.estimate.sample.n, self.case.estimate.df_resid
        found, members = list(members), list(members)
        while len(members) < min(MOST_STRAYS, len(self.rows)):
            deletion = self.without(members)
            if deletion is None or deletion.df < max(FEWEST_DF, 0.7 * total):
                break
            links = self._room[members]
            e = self.rows.e - deletion.misses @ links
            one_minus_h = self._room.diagonal() - (links * (deletion.inverse @ links)).sum(axis=0)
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
        gains = deletion.misses**2 / deletion.inverse.diagonal()
        moves = self.rows.z[:, members] @ deletion.inverse / deletion.inverse.diagonal()
        variances = (deletion.rss + gains) / (deletion.df + 1)
        cooks = ((moves * deletion.misses) ** 2).sum(axis=0) / max(len(moves), 1) / variances
        joint = self.cook(members, deletion)
        material = (cooks >= LARGE_COOK) | (gains >= LARGE_SHARE * (deletion.rss + gains))
        material |= (joint >= LARGE_COOK) & (cooks >= joint / len(members) ** 2 / 2)
        clear = t_p(np.sqrt(gains * deletion.df / deletion.rss), deletion.df) < ALPHA
        clear &= np.abs(deletion.misses) / self.rows.root[members] > self._rounding
        clear &= self._far_unweighted(members, gains / deletion.rss, deletion.df)
        failing = np.flatnonzero(~(material & clear))
        return int(failing[gains[failing].argmin()]) if len(failing) else None

    def _far_unweighted(self, members: list[int], shares: np.ndarray, df: int) -> np.ndarray | bool:
        """A sampling weight does not make a row precise, so its miss must stand out without it."""
        estimate = self.case.estimate
        if estimate.sample.weight_type != "sampling":
            return True
        t = np.sqrt(shares * df * typical_weight(estimate)) / self.rows.root[members]
        return estimate.sample.n * t_p(t, df) < ALPHA

    def lone(self) -> list[int]:
        """The rows that decide a slope alone, wherever their response lies.

        Only the numeric predictors themselves count. A rare level of a factor decides nothing but
        its own coefficient, and powers and products push ordinary rows far out.
        """
        estimate = self.case.estimate
        solution = estimate.solution
        if not len(far := np.flatnonzero(self.rows.leverage > 1 - LONE_ROOM)):
            return []
        numeric = [
            coded.start
            for coded in estimate.design.terms
            if len(coded.term) == coded.width == 1 and source(coded.term[0]) in self.case.numeric
        ]
        columns = solution.columns[np.isin(solution.columns, [0, *numeric])]
        if not (slopes := np.count_nonzero(columns)):
            return []
        one_minus_h = 1 - ((orthonormal(solution.r[:, columns]).T @ self.rows.z[:, far]) ** 2).sum(
            axis=0
        )
        # Among normal predictors 1 - h is beta distributed, and near 0 by chance if rows are few.
        n = estimate.sample.n
        by_chance = n * special.betainc(
            (n - len(columns)) / 2, slopes / 2, np.maximum(one_minus_h, 0)
        )
        return far[(one_minus_h < LONE_ROOM / slopes) & (by_chance < ALPHA / 10)].tolist()

    def finding(self, members: list[int]) -> Finding:
        estimate, numbers = self.case.estimate, sorted(self.rows.numbers[members].tolist())
        subject, s = named_rows(numbers).capitalize(), "s" * (len(numbers) == 1)
        them, leverages = "it" if s else "them", self.rows.leverage[members]
        shifts = []
        if (deletion := self.without(members)) is None or deletion.df < 1:
            moved = self._most_moved(self.rows.z[:, members[leverages.argmax()]])
            terms = [estimate.names[j] for j in moved[:1]]
            message = (
                f"{subject} steer{s} the fit: the `{terms[0]}` coefficient rests on {them} alone, "
                "and no other row can confirm it."
            )
            size, measure = float(leverages.max()), "leverage"
            evidence = f"leverage {size:.3g}"
        else:
            shifts, p = self._shifts(members, deletion), self.joint_p(deletion)
            terms = [shift.term for shift in shifts]
            size, measure = self.cook(members, deletion), "Cook's distance"
            share = percent(1 - deletion.rss / estimate.df_resid)
            if p >= ALPHA:
                message = f"{subject} lie{s} so far out that {'it' if s else 'they'} set{s} a slope"
            elif size >= LARGE_COOK:
                message = f"{subject} steer{s} the fit"
            else:
                message = f"{subject} lie{s} far from the fit, with {share} of its squared error"
            message += self._comparison(shifts[0], them) if shifts else "."
            evidence = (
                f"Cook's distance {figure(size)}, leverage {leverages.max():.3g}, {share} of the "
                f"squared error; against the other rows' fit, {chance(p)}"
            )
        return Finding(
            "influence",
            numbers,
            terms,
            message,
            self.case.without_rows(numbers),
            check_rows(numbers),
            evidence,
            size,
            measure,
            [PREDICTIONS, COEFFICIENTS, UNCERTAINTY],
            shifts=shifts,
        )

    def _shifts(self, members: list[int], deletion: Deletion) -> list[Shift]:
        """b - b₍S₎ = σ loadings Z_Sᵀ d, for the coefficients that move most."""
        estimate, move = self.case.estimate, self.rows.z[:, members] @ deletion.misses
        coef = estimate.solution.coef
        without = coef - estimate.sigma * (estimate.solution.bread_factor @ move)
        return [
            Shift(estimate.names[j], float(coef[j]), float(without[j]))
            for j in self._most_moved(move)[:MOST_SHIFTS]
        ]

    def _comparison(self, shift: Shift, them: str) -> str:
        without, within = figures_apart(shift.without_rows, shift.with_rows)
        about = "about " * (len(self.case.effects) > 1)
        return (
            f": without {them} the `{shift.term}` coefficient is {about}{without} instead of "
            f"{within}."
        )

    def _most_moved(self, move: np.ndarray) -> list[int]:
        """The slopes, by how many standard errors they move. The intercept, if there is none."""
        solution = self.case.estimate.solution
        sizes = np.abs(solution.bread_factor @ move) / lengths(solution.bread_factor, axis=1)
        order = np.argsort(-sizes.astype(np.float32), kind="stable").tolist()
        slopes = [j for j in order if solution.columns[j] != 0]
        return [j for j in slopes if sizes[j] >= sizes[slopes[0]] / 2] or order


def still_outlying(cured: Trial, heavy_tails: bool = False) -> bool:
    """Whether the rows set aside still stand out, once the pattern in the rest is allowed for."""
    worst, n = cured.surprises().max(), cured.case.estimate.sample.n
    return bool(n * (np.exp(-worst) if heavy_tails else t_p(worst, cured.df)) < ALPHA / 5)
