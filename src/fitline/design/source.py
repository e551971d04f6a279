"""The user's data, together with the engine that runs over it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import polars as pl

from fitline.engine import Engine
from fitline.exceptions import DataError
from fitline.numerics import tuning
from fitline.sources import ReadOptions, Table, open_table
from fitline.sources.databases.connections import query_result
from fitline.sources.databases.results import QueryResult, is_cursor
from fitline.sources.frames import is_arrow_table, is_dask_frame, is_pandas_frame
from fitline.sources.inputs import Inputs
from fitline.sources.locations.addresses import require_local
from fitline.sources.paths import is_open_file, names_paths, paths_of, seen_from, working_folder


@dataclass(frozen=True)
class Source:
    """The user's data, and how to run over it."""

    data: Any = field(repr=False)
    engine: Engine
    covariance: Any = field(default=None, repr=False)  # of the errors, for GLS
    folder: str | None = field(default=None, repr=False, kw_only=True)  # where its paths start
    files: Inputs = field(default=Inputs(), repr=False, kw_only=True)
    # The rows of each query that has run, which refits share. A cursor's are under None.
    results: dict[str | None, QueryResult] = field(default_factory=dict, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if not self.files.identities and (names_paths(self.data) or is_open_file(self.data)):
            object.__setattr__(self, "files", Inputs.of(self.data))
            object.__setattr__(self, "folder", self.folder or working_folder())

    def inputs(self) -> Inputs:
        """The files that the data was read from, wherever the working directory is now."""
        return self.files

    @property
    def is_rereadable(self) -> bool:
        """Whether opening it again uses up no stream, runs no query and downloads nothing."""
        data = self.data
        if self.results:
            return True
        if names_paths(data):
            texts = data if isinstance(data, list | tuple) else [data]
            return bool(self.files.identities) and all(map(self._names_files, texts))
        if isinstance(data, Mapping):
            return not any(isinstance(column, Iterator) for column in data.values())
        if isinstance(data, pl.DataFrame | np.ndarray | list | tuple):
            return True
        return is_pandas_frame(data) or is_arrow_table(data) or is_dask_frame(data)

    def _names_files(self, text: Any) -> bool:
        """Standard input, a named pipe and an address are no files."""
        anchored = seen_from(self.folder, os.fspath(text))
        paths = paths_of(anchored if isinstance(anchored, str) else anchored[0])
        return text != "-" and bool(paths) and all(path.is_file() for path in paths)

    def with_errors(self, errors: Any) -> Self:
        """The same, with the covariance's file among its inputs if `errors` names one."""
        require_local(errors, "The covariance of the errors")
        if isinstance(errors, os.PathLike) or (isinstance(errors, str) and "." in errors):
            return replace(self, files=self.files | Inputs.of(errors))
        return self

    def open(self, wanted: Sequence[str], reading: dict[str, Any], **roles: Any) -> Table:
        """`roles` are open_table's `everything`, `labels`, `ids` and the like."""
        options = ReadOptions(**reading) if reading else _DEFAULT_READING
        data = seen_from(self.folder, self.data)
        if options.query or is_cursor(data):
            if options.query not in self.results:
                self.results[options.query] = query_result(data, options.query)
            data = self.results[options.query]
        table = open_table(data, wanted, options=options, client=self.engine.live_client, **roles)
        if not hasattr(table.parts[0], "load"):  # futures, which end with their client
            table = replace(
                table, read_here=cache(partial(self._read_here, wanted, options, roles))
            )
        tuning.expect(table.n_rows * len(table.fields))
        return table

    def _read_here(self, wanted: Sequence[str], options: ReadOptions, roles: Any) -> Table:
        try:
            return open_table(seen_from(self.folder, self.data), wanted, options=options, **roles)
        except DataError as problem:
            raise DataError(
                "The Dask client that held the rows has closed, and they cannot be read here. "
                f"Ask for this result before closing the client. {problem}"
            ) from None


_DEFAULT_READING = ReadOptions()
