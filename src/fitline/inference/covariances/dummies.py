"""An orthonormal basis for the dummies of absorbed effects, which completes the fit's own.

With W this basis, the hat matrix of the model with its dummies written out is ZZᵀ + WWᵀ, apart
from the level means of one effect that may be eliminated first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.design.levels import Grouping
from fitline.design.reader import group_codes
from fitline.estimators.absorbing.cells import weighted_cells
from fitline.estimators.estimate import Estimate
from fitline.estimators.residuals import Residuals


@dataclass(frozen=True)
class DummyBasis:
    """A row of W is the sum of one row from each table, chosen by the row's levels."""

    groupings: tuple[Grouping, ...]
    tables: tuple[np.ndarray, ...]

    @property
    def width(self) -> int:
        return self.tables[0].shape[1]

    def at(self, block: Residuals, rows: slice | np.ndarray) -> np.ndarray:
        """W at these rows of a block, one column per array row."""
        levels = (group_codes(grouping, block.rows.kept)[rows] for grouping in self.groupings)
        first, *others = (table[own] for table, own in zip(self.tables, levels, strict=True))
        basis = sum(others, first).T
        return basis if block.root is None else basis * block.root[rows]


def dummy_basis(
    estimate: Estimate, effects: Sequence[Grouping], eliminated: Grouping | None = None
) -> DummyBasis:
    """W = D G^(-1/2), where D holds the dummies less their means in each eliminated level."""
    groupings = (*effects, eliminated) if eliminated else tuple(effects)
    cells = weighted_cells(estimate.stream, groupings)
    codes, sizes = cells.codes.astype(np.int64), [len(grouping) for grouping in groupings]

    def weights_between(a: int, b: int) -> np.ndarray:
        table = np.bincount(codes[a] * sizes[b] + codes[b], cells.weights, sizes[a] * sizes[b])
        return table.reshape(sizes[a], sizes[b])

    own = range(len(effects))
    gram = np.block([[weights_between(a, b) for b in own] for a in own])
    scale = gram.diagonal() ** -0.5
    if eliminated:
        shared = np.hstack([weights_between(-1, b) for b in own])
        means = shared / np.bincount(codes[-1], cells.weights)[:, None]
        gram = gram - shared.T @ means
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    independent = values > 1e-11
    root = scale[:, None] * vectors[:, independent] / np.sqrt(values[independent])
    tables = np.split(root, np.cumsum(sizes[: len(effects)])[:-1])
    return DummyBasis(groupings, (*tables, -means @ root) if eliminated else tuple(tables))
