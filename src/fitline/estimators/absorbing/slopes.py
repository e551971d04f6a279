"""The slopes of an absorbed effect, as in firm[year].

Within each level the variables are centred and made orthogonal, with a mean square of 1. Each
then acts as one more set of dummies with the same weights, and no offset costs any digits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.design.design import ones
from fitline.design.levels import Grouping
from fitline.design.reader import Reader, group_codes
from fitline.design.screen import Screen, UsableRows
from fitline.engine import Reducer
from fitline.engine.states import GroupSums, Range
from fitline.exceptions import DataError
from fitline.numerics.matrix import Matrix
from fitline.numerics.triangular import EPSILON

LEAST_PIVOT = 1e-14  # of a sum of squares; a smaller remainder is not known from sums alone
ROUNDING = 16 * EPSILON  # values that differ by a smaller share than this are the same


@dataclass(frozen=True)
class LevelSlopes:
    """q = T (1, t - centre), with the T and the centre of the row's level.

    The last axis of `centres` and `transform` runs over the levels. Where a level has too few
    distinct values for a slope, that row of its T is zero.
    """

    names: tuple[str, ...]
    centres: np.ndarray
    transform: np.ndarray  # lower triangular after its first column
    limits: np.ndarray  # the least and the greatest value of each variable

    def at(self, kept: UsableRows, codes: np.ndarray) -> list[np.ndarray]:
        """Each q in these rows, given their levels."""
        centred, basis = self._centred(kept, codes), []
        for j, (constant, *factors) in enumerate(self.transform):
            column = constant.take(codes)
            for factor, values in zip(factors[: j + 1], centred, strict=False):
                column += factor.take(codes) * values
            basis.append(column)
        return basis

    def _centred(self, kept: UsableRows, codes: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self.names, self.centres, strict=True)
        return [kept.columns[name] - centres.take(codes) for name, centres in pairs]

    def in_own_units(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Σ value × q as an intercept, and a slope of each variable, for every level."""
        combined = np.einsum("jl,jkl->kl", values, self.transform)
        return combined[0] - (combined[1:] * self.centres).sum(axis=0), combined[1:]

    @property
    def undetermined(self) -> np.ndarray:
        """For each variable, the levels that have no slope."""
        return np.logical_not(self.transform.any(axis=1))

    def beyond(self, kept: UsableRows, codes: np.ndarray) -> np.ndarray:
        """Which rows lie outside the fitted values, or need a slope that their level lacks."""
        values = np.array([kept.columns[name] for name in self.names], float)
        centres = self.centres[:, codes]
        moved = np.abs(values - centres) > 1e-12 * np.abs(centres)
        outside = (values < self.limits[0, :, None]) | (values > self.limits[1, :, None])
        return (outside | (moved & self.undetermined[:, codes])).any(axis=0)


def learn_slopes(reader: Reader, grouping: Grouping, names: Sequence[str]) -> LevelSlopes:
    """One pass finds each level's means, and the next its sums of squares about them."""
    count = len(names)
    state, ranges = reader.fold(Reducer(partial(_level_totals, reader.screen, grouping, names)))
    weights, *totals = state.dense().T
    centres, sizes = np.split(np.array(totals) / weights, 2)
    transform = np.zeros((count, count + 1, len(grouping)))
    transform[range(count), range(1, count + 1)] = 1 / np.where(sizes > 0, sizes, 1)
    limits = np.array([[own.low for own in ranges], [own.high for own in ranges]])
    slopes = LevelSlopes(tuple(names), centres, transform, limits)
    # Variables as alike as t and t² are orthogonal only after the rounding errors are removed too.
    for _ in range(1 if count == 1 else 3):
        sums = reader.fold(Reducer(partial(_level_products, reader.screen, grouping, slopes)))
        transform = _orthonormal(slopes.transform, sums.dense().T / weights, sizes)
        slopes = LevelSlopes(tuple(names), centres, transform, limits)
    return slopes


def _level_totals(
    screen: Screen, grouping: Grouping, names: Sequence[str], kept: UsableRows
) -> tuple[GroupSums, tuple[Range, ...]]:
    columns = [np.asarray(kept.columns[name], float) for name in names]
    ranges = tuple(map(Range.of, columns))
    for name, column, own in zip(names, columns, ranges, strict=True):
        if np.isinf([own.low, own.high]).any():
            raise DataError(
                f"`{name}` is infinite in row {kept.numbers[np.isinf(column).argmax()]}. Correct "
                "it, or drop such rows with drop_infinite=True (--drop-infinite)."
            )
    matrix = Matrix([ones(kept.size), *columns, *map(np.abs, columns)])
    codes = group_codes(grouping, kept)
    return GroupSums.of(matrix, codes, len(grouping), screen.weights_of(kept)), ranges


def _level_products(
    screen: Screen, grouping: Grouping, slopes: LevelSlopes, kept: UsableRows
) -> GroupSums:
    """The lower triangle of Σ w (1, q)(1, q)ᵀ by rows, without its first entry."""
    codes = group_codes(grouping, kept)
    basis = slopes.at(kept, codes)
    products = [
        product for j, q in enumerate(basis) for product in (q, *(q * r for r in basis[: j + 1]))
    ]
    return GroupSums.of(Matrix(products), codes, len(grouping), screen.weights_of(kept))


def _orthonormal(transform: np.ndarray, products: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Gram-Schmidt in every level at once, by Cholesky's factor of the mean products.

    A direction no larger than the rounding of the variables, of these `sizes`, is left out.
    """
    entries, result = iter(products), np.zeros_like(transform)
    factor: list[tuple[list[np.ndarray], np.ndarray]] = []  # each row, and 1 / its diagonal
    for j, own in enumerate(transform):
        row = [next(entries)]
        for earlier, inverse in factor:
            row.append((next(entries) - sum(map(np.multiply, row, earlier))) * inverse)
        square = next(entries)
        pivot = np.maximum(square - sum(part**2 for part in row), LEAST_PIVOT * square)
        left = own - sum(part * done for part, done in zip(row[1:], result, strict=False))
        left[0] -= row[0]
        is_real = np.sqrt(pivot) > ROUNDING * (np.abs(left[1:]) * sizes).sum(axis=0)
        inverse = is_real / np.sqrt(np.where(is_real, pivot, 1))
        result[j] = left * inverse
        factor.append((row, inverse))
    return result
