"""A stepwise search for the best model of each size, by the sweep operator.

It adds the term that explains most for each of its columns. After each, it drops any that now
explains less, as long as that beats the best smaller model so far.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

DEPENDENT = 1e-12  # the share of a column's squared length below which nothing of it is left
PATIENCE = 20  # additions that neither lower the AIC nor beat a smaller model, to end the search
BETTER = 1 - 1e-9  # a sum of squares must be below this share of another to beat it


class CandidateTerm(NamedTuple):
    """A term. Those that it needs come before it."""

    columns: np.ndarray
    needs: frozenset[int]


class _Sweep:
    """Cross-products swept on the model's columns. The last column is the response."""

    def __init__(self, products: np.ndarray, candidates: Sequence[CandidateTerm]) -> None:
        self.swept, self.candidates = products.copy(), candidates
        self.is_in = np.zeros(len(products), bool)
        self.terms: list[int] = []
        widths = np.array([len(each.columns) for each in candidates])
        alike = [np.flatnonzero(widths == width) for width in np.unique(widths)]
        self.batches = [
            (at, np.array([candidates[t].columns for t in at.tolist()])) for at in alike
        ]

    @property
    def size(self) -> int:
        return int(self.is_in.sum())

    @property
    def rss(self) -> float:
        return max(float(self.swept[-1, -1]), 0.0)

    def changes(self) -> tuple[np.ndarray, np.ndarray]:
        """How much adding or dropping each term would move the sum of squares, and the size."""
        moves, ranks = np.zeros((2, len(self.candidates)))
        is_dropped = np.isin(np.arange(len(moves)), self.terms)
        for at, columns in self.batches:
            used = self.is_in[columns] == is_dropped[at, None]
            blocks = self.swept[columns[:, :, None], columns[:, None]]
            values, vectors = np.linalg.eigh(blocks * (used[:, :, None] & used[:, None]))
            along = np.einsum("tij,ti->tj", vectors, self.swept[columns, -1] * used)
            real = np.abs(values) > DEPENDENT
            moves[at] = (along**2 / np.where(real, np.abs(values), np.inf)).sum(axis=1)
            ranks[at] = real.sum(axis=1)
        return moves, ranks

    def add(self, term: int) -> None:
        self.terms.append(term)
        self._enter(self.candidates[term].columns)

    def drop(self, term: int) -> None:
        self.terms.remove(term)
        columns = self.candidates[term].columns
        for column in columns[self.is_in[columns]]:
            self._pivot(column)
        for other in self.terms:  # a column that repeated one of those now has its place
            self._enter(self.candidates[other].columns)

    def _enter(self, columns: np.ndarray) -> None:
        for column in columns[~self.is_in[columns]]:
            if self.swept[column, column] > DEPENDENT:
                self._pivot(column)

    def _pivot(self, column: int) -> None:
        swept, pivot = self.swept, self.swept[column, column]
        ratios = swept[column] / pivot
        blas.dger(-1.0, ratios, swept[column].copy(), a=swept.T, overwrite_a=True)
        swept[column] = swept[:, column] = -ratios if self.is_in[column] else ratios
        swept[column, column] = -1 / pivot
        self.is_in[column] ^= True

    def addable(self) -> list[int]:
        held = set(self.terms)
        return [t for t, own in enumerate(self.candidates) if t not in held and own.needs <= held]

    def droppable(self) -> list[int]:
        needed = {other for term in self.terms for other in self.candidates[term].needs}
        return [term for term in self.terms if term not in needed]


def stepwise(
    products: np.ndarray, candidates: Sequence[CandidateTerm], n: float
) -> list[list[int]]:
    """The best models met, from the smallest, each with its terms in their order of entry."""
    model = _Sweep(products, candidates)
    best, models = np.full(len(products), model.rss), {0: list[int]()}

    def is_recorded() -> bool:
        if is_best := model.rss < BETTER * best[model.size] - DEPENDENT:
            best[model.size :] = np.minimum(best[model.size :], model.rss)
            models[model.size] = list(model.terms)
        return is_best

    least_aic, largest, in_vain = np.inf, 0, 0
    moves, ranks = model.changes()
    while (addable := model.addable()) and in_vain < PATIENCE:
        gains = moves / np.maximum(ranks, 1)
        enough = BETTER * gains[addable].max()
        added = next(term for term in addable if gains[term] >= enough)  # of equals, the first
        model.add(added)
        is_refilling = is_recorded() and model.size <= largest
        aic = n * np.log(max(model.rss, DEPENDENT)) + 2 * model.size
        in_vain = 0 if aic < least_aic else in_vain + (not is_refilling)
        least_aic, largest = min(aic, least_aic), max(model.size, largest)
        while True:
            moves, ranks = model.changes()
            to_beat = BETTER * best.take(model.size - ranks.astype(int), mode="clip") - DEPENDENT
            is_weak = (moves < gains[added] * ranks) & (model.rss + moves < to_beat)
            gaining = [term for term in model.droppable() if is_weak[term]]
            if not gaining:
                break
            model.drop(min(gaining, key=moves.__getitem__))
            if not is_recorded():
                moves, ranks = model.changes()
                break
    return [models[size] for size in sorted(models)]
