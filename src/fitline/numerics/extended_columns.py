"""The primitives of `matrix` in extended precision: no rounding in the shift, weights or sums."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitline.numerics import extended
from fitline.numerics.extended import EXACT_TERMS, Extended, rounded
from fitline.numerics.tuning import kernels_for, run

WIDEST_KERNEL = 100  # columns; beyond, exact BLAS products are faster
OptionalArray = np.ndarray | None


def cross_products(columns: list[Any], shift: OptionalArray, root: OptionalArray) -> Extended:
    if kernels := _kernels(columns):
        upper = np.triu_indices(len(columns))
        lanes = Extended(*np.zeros((2, len(upper[0]), kernels.LANES)))
        run(kernels.cross_products, _parts(columns), shift, root, lanes.high, lanes.low)
        products = Extended(np.zeros((len(columns),) * 2))
        products[upper] = products[upper[::-1]] = lanes.sum(axis=1)
        return products
    first, *others = map(extended.cross_products, _tiles(columns, shift, root))
    return sum(others, first)


def combine(
    columns: list[Any], combinations: Extended, shift: OptionalArray, root: OptionalArray
) -> np.ndarray:
    if kernels := _kernels(columns):
        out = np.zeros((len(combinations), len(columns[0])))
        parts = (np.ascontiguousarray(part) for part in (combinations.high, combinations.low))
        run(kernels.combine, _parts(columns), shift, root, *parts, out)
        return out
    return np.hstack([(combinations @ tile).high for tile in _tiles(columns, shift, root)])


def _kernels(columns: list[Any]) -> Any:
    return len(columns) <= WIDEST_KERNEL and kernels_for(len(columns[0]), "extended_kernels")


def _parts(columns: list[Any]) -> list[np.ndarray]:
    """The high part of each column, and then the low part of each."""
    zeros = np.zeros(len(columns[0]))
    return [*map(rounded, columns), *(c.low if isinstance(c, Extended) else zeros for c in columns)]


def _tiles(columns: list[Any], shift: OptionalArray, root: OptionalArray) -> Iterator[Extended]:
    """Aᵀ, a cacheful of rows at a time."""
    whole = Extended(*np.split(np.array(_parts(columns), float), 2))
    for start in range(0, len(columns[0]), EXACT_TERMS):
        rows = slice(start, start + EXACT_TERMS)
        tile = whole[:, rows] if shift is None else whole[:, rows] - shift[:, None]
        yield tile if root is None else tile * root[rows]
