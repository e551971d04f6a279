"""Finds the few rows that steer a fit, even when they mask one another."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from fitline.design.screen import name_rows
from fitline.diagnostics.case import ALPHA, Case
from fitline.diagnostics.findings import COEFFICIENTS, PREDICTIONS, UNCERTAINTY, Finding, Shift
from fitline.diagnostics.scan import Picked
from fitline.diagnostics.trial import Trial
from fitline.diagnostics.wording import chance, figure, figures_apart, percent
from fitline.engine.states import RowSet
from fitline.estimators.estimate import FULL_LEVERAGE
from fitline.lazy import lazy
from fitline.numerics.tails import f_p, t_p
from fitline.numerics.triangular import lengths, orthonormal

LARGE_COOK = 0.5
LARGE_SHARE = 0.2  # of the residual sum of squares, in one row
LONE_ROOM = 0.01  # 1 - h, below which a row decides a slope alone
MOST_FAR, MOST_STRAYS = 5, 10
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
        room, df = self._room.diagonal(), self.case.estimate.df_resid
        order = [j for j in np.argsort(room, kind="stable").tolist() if room[j] > 1 - FULL_LEVERAGE]
        tests = [
            (self.joint_p(deletion), count)
            for count in range(1, min(MOST_FAR, df - FEWEST_DF, len(order) - 1) + 1)
            if room[order[count]] > room[order[count - 1]] + 1e-9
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
            room = self._room.diagonal() - (links * (deletion.inverse @ links)).sum(axis=0)
            room[members] = 0
            gains = np.where(room > 1 - FULL_LEVERAGE, e * e / room, 0)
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
        failing = np.flatnonzero(~(material & clear))
        return int(failing[gains[failing].argmin()]) if len(failing) else None

    def lone(self) -> list[int]:
        """The rows that decide a slope alone, wherever their response lies.

        Only numeric terms count: a rare level of a factor decides nothing but its own coefficient.
        """
        estimate, levels = self.case.estimate, self.case.estimate.design.levels
        solution = estimate.solution
        if not len(far := np.flatnonzero(self.rows.leverage > 1 - LONE_ROOM)):
            return []
        numeric = [
            column
            for term in estimate.design.terms
            if not any(variable.text in levels for variable in term.term)
            for column in term.span
        ]
        columns = solution.columns[np.isin(solution.columns, [0, *numeric])]
        if not (slopes := np.count_nonzero(columns)):
            return []
        room = 1 - ((orthonormal(solution.r[:, columns]).T @ self.rows.z[:, far]) ** 2).sum(axis=0)
        # Among normal predictors 1 - h is beta distributed, and near 0 by chance if rows are few.
        n = estimate.sample.n
        by_chance = n * special.betainc((n - len(columns)) / 2, slopes / 2, np.maximum(room, 0))
        return far[(room < LONE_ROOM / slopes) & (by_chance < ALPHA / 10)].tolist()

    def finding(self, members: list[int]) -> Finding:
        estimate, request = self.case.estimate, self.case.request
        numbers = sorted(self.rows.numbers[members].tolist())
        one = len(numbers) == 1
        subject = name_rows(RowSet.of(np.array(numbers))).capitalize()
        leverage = float(self.rows.leverage[members].max())
        harms, shifts = [PREDICTIONS, COEFFICIENTS, UNCERTAINTY], []
        if (deletion := self.without(members)) is None or deletion.df < 1:
            farthest = members[int(self.rows.leverage[members].argmax())]
            terms = [estimate.names[j] for j in self._most_moved(self.rows.z[:, farthest])[:1]]
            message = (
                f"{subject} {'steers' if one else 'steer'} the fit: the `{terms[0]}` coefficient "
                f"rests on {'this row' if one else 'these rows'} alone, and no other can confirm "
                "it."
            )
            evidence, size, measure = f"leverage {leverage:.3g}", leverage, "leverage"
        else:
            move = self.rows.z[:, members] @ deletion.misses
            coef, changes = estimate.solution.coef, estimate.solution.loadings @ move
            shifts = [
                Shift(
                    estimate.names[j], float(coef[j]), float(coef[j] - estimate.sigma * changes[j])
                )
                for j in self._most_moved(move)[:3]
            ]
            terms, p = [shift.term for shift in shifts], self.joint_p(deletion)
            size, measure = self.cook(members, deletion), "Cook's distance"
            share = 1 - deletion.rss / estimate.df_resid
            if size >= LARGE_COOK:
                message = f"{subject} {'steers' if one else 'steer'} the fit"
            elif p < ALPHA:
                message = f"{subject} {'lies' if one else 'lie'} far from the fit, with "
                message += f"{percent(share)} of all the squared error"
            else:
                message = f"{subject} {'lies' if one else 'lie'} far enough out to decide a slope"
            message += self._comparison(shifts, "it" if one else "them")
            evidence = (
                f"Cook's distance {figure(size)}, leverage {leverage:.3g}, {percent(share)} of the "
                f"squared error; against the other rows' fit, {chance(p)}"
            )
        others, where = f"row() not in {numbers}", request.options.where
        return Finding(
            "influence",
            numbers,
            terms,
            message,
            request.remedy(where=f"({where}) & {others}" if where else others),
            f"Check {'that row' if one else 'those rows'} for mistakes, and compare the fit "
            f"without {'it' if one else 'them'}:",
            evidence,
            size,
            measure,
            harms,
            shifts=shifts,
        )

    def _comparison(self, shifts: list[Shift], them: str) -> str:
        if not shifts:
            return "."
        without, within = figures_apart(shifts[0].without_rows, shifts[0].with_rows)
        about = "about " * (len(self.case.effects) > 1)
        return (
            f": without {them} the `{shifts[0].term}` coefficient is {about}{without} instead of "
            f"{within}."
        )

    def _most_moved(self, move: np.ndarray) -> list[int]:
        """The slopes, by how many standard errors they move. The intercept, if there is none."""
        solution = self.case.estimate.solution
        sizes = np.abs(solution.loadings @ move) / lengths(solution.loadings, axis=1)
        order = np.argsort(-sizes.astype(np.float32), kind="stable").tolist()
        slopes = [j for j in order if solution.columns[j] != 0]
        return [j for j in slopes if sizes[j] >= sizes[slopes[0]] / 2] or order


def still_outlying(cured: Trial, heavy_tails: bool) -> bool:
    """Whether the rows set aside still stand out, once the pattern in the rest is allowed for."""
    worst, n = cured.surprises().max(), cured.case.estimate.sample.n
    return bool(n * (np.exp(-worst) if heavy_tails else t_p(worst, cured.df)) < ALPHA / 5)
