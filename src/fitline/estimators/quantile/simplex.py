"""The exact minimiser of Σ w ρ(y - z·b) over rows in memory, where ρ(e) = e (q - 1[e < 0]).

Some minimiser passes through k rows, the basis. Each step frees one of them and follows that edge
for as long as the loss falls, past any number of other rows (Barrodale and Roberts, 1973).

Ties cannot make it cycle, because it solves for y + ε u, with u random and ε infinitely small: a
row whose residual is zero lies on the side that its residual in u says.
"""

from typing import NamedTuple

import numpy as np

from fitline.exceptions import DataError

ROUNDING = 1e-13  # relative to a residual's terms
FLAT = 1e-13  # an edge is level if its slope is this small beside the terms of the slope
PARALLEL = 1e-11  # a row keeps its residual along an edge if their cosine is this small
REFRESH = 32  # steps between fresh inverses of the basis
UNFILLED = -1  # a place in the basis that no row has taken yet


class Points(NamedTuple):
    """The rows of a problem. The last axis of each array runs over them."""

    z: np.ndarray
    y: np.ndarray
    jitter: np.ndarray  # u
    weights: np.ndarray
    numbers: np.ndarray  # in the user's table; 0 for the mean of a pool of rows


class Vertex(NamedTuple):
    coef: np.ndarray
    jitter_coef: np.ndarray  # the change in `coef` for each unit of ε
    numbers: np.ndarray  # of the rows that it passes through
    inverse: np.ndarray  # from a change in their y to the change in `coef`


def check_loss(residuals: np.ndarray, q: float) -> np.ndarray:
    """ρ(e): q |e| above the fit, and (1 - q) |e| below it."""
    return residuals * (q - (residuals < 0))


class Simplex:
    """The fit as it moves from vertex to vertex, beginning at the coefficients `start`."""

    def __init__(self, points: Points, q: float, start: np.ndarray) -> None:
        self.points, self.q, k = points, q, len(start)
        self.sizes = np.sqrt(np.einsum("ij,ij->j", points.z, points.z))
        self.total_size = points.weights @ self.sizes
        self.basis, self.inverse = np.full(k, UNFILLED), np.eye(k)
        self.residuals, self.jitter = points.y - start @ points.z, points.jitter.copy()
        scale = (np.hypot.reduce(start) + typical_size(points.y)) / k
        self.rounding = ROUNDING * (np.abs(points.y) + scale * self.sizes)
        self.residuals[np.abs(self.residuals) <= self.rounding] = 0
        self.sides = np.sign(np.where(self.residuals == 0, self.jitter, self.residuals))
        self._refresh()

    def minimise(self, preference: np.ndarray) -> Vertex:
        """The minimiser. If there are several, it is the one with the greatest preference·b."""
        for step in range(1, 1000 + 500 * len(self.basis)):
            if (edge := self._best_edge(preference)) is None:
                self._refresh()  # so that optimality never rests on updated sums
                if (edge := self._best_edge(preference)) is None:
                    return self._vertex()
            self._follow(*edge)
            if step % REFRESH == 0:
                self._refresh()
        raise unconverged()

    def _pulls(self, rows: np.ndarray | slice, sides: np.ndarray) -> np.ndarray:
        """w ρ'(e) for rows on these sides, and zero for a row of the basis."""
        return self.points.weights[rows] * np.abs(sides) * (self.q - (sides < 0))

    def _refresh(self) -> None:
        if (self.basis != UNFILLED).all():
            self.inverse = np.linalg.inv(self.points.z[:, self.basis].T)
        self.pull = self.points.z @ self._pulls(slice(None), self.sides)

    def _best_edge(self, preference: np.ndarray) -> tuple[int, int, float] | None:
        """The place in the basis to free, which way its fit moves, and how fast the loss falls."""
        pull, lengths = self.pull @ self.inverse, np.sqrt((self.inverse**2).sum(axis=0))
        if (unfilled := self.basis == UNFILLED).any():
            place = int(np.where(unfilled, np.abs(pull) / lengths, -1).argmax())
            way = 1 if pull[place] > 0 else -1
            return place, way, abs(pull[place]) - FLAT * self.total_size * lengths[place]
        weights, level = self.points.weights[self.basis], FLAT * self.total_size
        falls = np.array([pull - weights * (1 - self.q), -pull - weights * self.q]) / lengths
        merits = falls
        if falls.max() <= level:
            gains = np.outer([1, -1], preference @ self.inverse / lengths)
            merits = np.where(falls >= -level, gains, 0)
            if merits.max() <= PARALLEL:
                return None
        down, place = divmod(int(merits.argmax()), len(weights))
        return place, -1 if down else 1, (falls[down, place] - level) * lengths[place]

    def _follow(self, place: int, way: int, fall: float) -> None:
        """Moves along an edge to the row at which the loss stops falling, which joins the basis."""
        z, direction = self.points.z, way * self.inverse[:, place]
        rates = direction @ z
        ahead = np.flatnonzero(
            rates * self.sides > PARALLEL * np.hypot.reduce(direction) * self.sizes
        )
        if not len(ahead):
            raise unconverged()
        rate, residuals, rounding = rates[ahead], self.residuals[ahead], self.rounding[ahead]
        speed = np.abs(rate)
        distances = residuals * (np.abs(residuals) > rounding) / rate
        rises = self.points.weights[ahead] * speed
        distance = distances[first_to_reach(distances, rises, fall)]
        gaps, slack = distances - distance, rounding / speed + ROUNDING * abs(distance)
        passed, tied = np.flatnonzero(gaps < -slack), np.flatnonzero(np.abs(gaps) <= slack)
        order = self.jitter[ahead[tied]] / rate[tied]
        last = first_to_reach(order, rises[tied], fall - rises[passed].sum())
        entering, leaving = ahead[tied[last]], self.basis[place]

        self.residuals -= distance * rates
        self.residuals[ahead[tied]] = 0
        self.jitter -= order[last] * rates
        crossed = ahead[np.concatenate([passed, tied[order < order[last]]])]
        self.pull -= z[:, crossed] @ (self.points.weights[crossed] * self.sides[crossed])
        self.sides[crossed] *= -1
        self._place(entering, 0)
        if leaving != UNFILLED:
            self._place(leaving, -way)
        self.basis[place] = entering
        through = z[:, entering] @ self.inverse
        pivot = self.inverse[:, place] / through[place]
        self.inverse -= np.outer(pivot, through)
        self.inverse[:, place] = pivot

    def _place(self, row: int, side: int) -> None:
        """Moves a row into the basis, which is side 0, or out of it."""
        outside = side or self.sides[row]
        pull = self.points.weights[row] * (self.q - (outside < 0)) * self.points.z[:, row]
        self.pull += pull if side else -pull
        self.sides[row] = side

    def _vertex(self) -> Vertex:
        points, basis = self.points, self.basis
        targets = np.array([points.y[basis], points.jitter[basis]]).T
        coef, jitter_coef = np.linalg.solve(points.z[:, basis].T, targets).T
        return Vertex(coef, jitter_coef, points.numbers[basis], self.inverse.copy())


def typical_size(values: np.ndarray) -> float:
    """The median size of the values that are not zero."""
    sizes = np.abs(values[values != 0])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if len(sizes) else 0.0


def first_to_reach(values: np.ndarray, amounts: np.ndarray, total: float) -> int:
    """The place of the least value at which the amounts, in order of value, add up to `total`."""
    if len(values) == 1:
        return 0
    count = 256 + int(3 * max(total, 0) / amounts.mean()) if len(values) > 512 else 512
    while True:
        if count < len(values):  # a step usually passes few rows, so sort only the nearest
            nearest = np.argpartition(values, count)[:count]
            nearest = nearest[values[nearest].argsort()]
        else:
            nearest = values.argsort()
        reached = int(amounts[nearest].cumsum().searchsorted(total))
        if reached < len(nearest) or count >= len(values):
            return int(nearest[min(reached, len(nearest) - 1)])
        count *= 8


def unconverged() -> DataError:
    return DataError(
        "The quantile fit did not reach a minimum that could be verified. Look for terms that "
        "nearly repeat one another, or weights of wildly different sizes."
    )
