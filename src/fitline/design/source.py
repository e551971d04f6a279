"""The user's data, together with the engine that runs over it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fitline.engine import Engine
from fitline.numerics import tuning
from fitline.sources import ReadOptions, Table, open_table


@dataclass(frozen=True)
class Source:
    """The user's data, and how to run over it."""

    data: Any = field(repr=False)
    engine: Engine
    covariance: Any = field(default=None, repr=False)  # of the errors, for GLS

    def open(self, wanted: Sequence[str], reading: dict[str, Any], **roles: Any) -> Table:
        """`roles` are open_table's `everything`, `labels`, `texts` and `conventions`."""
        options = ReadOptions(**reading) if reading else _DEFAULT_READING
        table = open_table(self.data, wanted, options=options, client=self.engine.client, **roles)
        tuning.expect(table.n_rows * len(table.fields))
        return table


_DEFAULT_READING = ReadOptions()
