"""A SciPy sparse matrix as a table, made dense a part at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fitline.design.source import Source
from fitline.engine import Engine
from fitline.sources import Block, Field, Table

PART_VALUES = 2_000_000


@dataclass(frozen=True)
class SparseSource(Source):
    """The columns x1, x2, ... of `matrix`, and beside them those of `data`."""

    matrix: Any = field(default=None, repr=False)

    def open(self, wanted: Sequence[str], reading: dict[str, Any], **roles: Any) -> Table:
        matrix, (rows, width) = self.matrix.tocsr(), self.matrix.shape
        names = [f"x{j + 1}" for j in range(width)]
        fields, whole = dict.fromkeys(names, Field("number")), Block({}, 0, rows)
        if self.data:
            others = Source(self.data, Engine()).open([], reading, **roles | {"everything": True})
            fields, whole = fields | dict(others.fields), others.parts[0].load()
        size = max(PART_VALUES // max(width, 1), 2048)
        parts = [
            _Part(matrix[first : first + size], names, whole.cut(first, first + size))
            for first in range(0, rows, size)
        ]
        return Table("X", fields, list(fields), parts, rows)


@dataclass(frozen=True)
class _Part:
    rows: Any
    names: list[str]
    others: Block

    def load(self) -> Block:
        columns = dict(zip(self.names, self.rows.toarray().T, strict=True))
        return replace(self.others, columns=columns | dict(self.others.columns))


def beside(X: Any, columns: dict[str, Any], engine: Engine) -> SparseSource:
    """X with further columns. Those of `columns` that only stand in for X's own are left out."""
    return SparseSource(dict(list(columns.items())[X.shape[1] :]), engine, matrix=X)
