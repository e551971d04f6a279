"""Runs a reducer over a table. States merge in row order, wherever they were computed."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from fitline.engine import threads
from fitline.engine.reducers import Reducer
from fitline.exceptions import FitlineError
from fitline.numerics import tuning
from fitline.sources.table import Block, Part, Table

BLOCK_VALUES = 600_000  # per block: a few megabytes, so that it stays in the processor's cache
SHORTEST_BLOCK = 2048
LONGEST_BLOCK = 65_536

# Called with the tasks done and the tasks in all, during each pass of several tasks.
on_progress: ContextVar[Callable[[int, int], None]] = ContextVar(
    "on_progress", default=lambda done, total: None
)


@dataclass(frozen=True)
class Engine:
    threads: int | None = None
    block_rows: int | None = None
    client: Any = None  # a Dask client
    process: int = field(default_factory=os.getpid, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("threads", "block_rows"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
                raise FitlineError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if self.client is not None and not hasattr(self.client, "submit"):
            raise FitlineError(f"client must be a Dask client, not {self.client!r}.")

    @property
    def live_client(self) -> Any:
        """The client, unless it has closed or belongs to the process that this was forked from."""
        is_running = getattr(self.client, "status", "running") == "running"
        return self.client if is_running and self.process == os.getpid() else None

    def fold(self, reducer: Reducer, table: Table, width: int) -> Any:
        """The state of the whole table. `width`, the columns worked on, sets the block size."""
        with np.errstate(all="ignore"), closing(self._states(reducer, table, width)) as states:
            return reduce(reducer.merge, states)

    def map(self, step: Callable[[Block], Any], table: Table, width: int) -> Iterator[Any]:
        """The result for each block, in order, computed only a little ahead of the caller."""
        for results in self._states(Reducer(lambda block: [step(block)]), table, width):
            yield from results

    def spread(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """`map` on this machine's threads, for work on states and not on rows."""
        if len(items) == 1:
            return map(function, items)
        return threads.pool(self.threads or threads.default_count()).map(function, items)

    def only_block(self, table: Table, width: int) -> Block | None:
        """The table's rows, if they are here in memory and make just one block."""
        first = table.parts[0]
        if self.client is None and len(table.parts) == 1 and isinstance(first, Block):
            return first if first.size <= self.rows_per_block(width) else None
        return None

    def rows_per_block(self, width: int) -> int:
        # Each column of a block has a fixed cost, so wide blocks are allowed to outgrow the cache.
        shortest = SHORTEST_BLOCK * (2 if width <= 600 else 1)
        return self.block_rows or min(max(BLOCK_VALUES // width, shortest), LONGEST_BLOCK)

    def _states(self, reducer: Reducer, table: Table, width: int) -> Any:
        rows = self.rows_per_block(width)
        count = self.threads or threads.default_count()
        table.confirm()
        client = self.live_client
        if table.read_here and (client is None or _is_cancelled(table.parts[0])):
            table, client = table.read_here(), None
        if client is not None:
            job = partial(_fold_on_worker, reducer, rows, table.n_rows * width)
            ahead = 4 * max(sum(client.nthreads().values()), 1)
            yield from _in_order(partial(client.submit, job, pure=False), table.parts, ahead)
        else:
            tuning.count_pass(table.n_rows * width)
            job = partial(_fold_part, reducer, rows)
            # Rows already in memory are shared out, a block or two at a time.
            run = rows * (2 if table.n_rows > 12 * rows else 1)
            tasks = [
                task
                for part in table.parts
                for task in (_blocks(part, run) if isinstance(part, Block) else [part])
            ]
            if len(tasks) == 1:
                yield job(tasks[0])
            else:
                with threads.single_blas.held():
                    yield from _in_order(partial(threads.pool(count).submit, job), tasks, 2 * count)
        if len(table.parts) > 1:
            table.confirm()


def _is_cancelled(future: Any) -> bool:
    """Whether the cluster has forgotten these rows, as it does when it restarts."""
    return future.cancelled()


def _blocks(block: Block, rows: int) -> list[Block]:
    if block.size <= rows:
        return [block]
    return [block.cut(first, first + rows) for first in range(0, block.size, rows)]


def _fold_part(reducer: Reducer, rows: int, part: Part) -> Any:
    with np.errstate(all="ignore"):  # what is not finite is refused by name, not warned of
        return reduce(reducer.merge, map(reducer.step, _blocks(part.load(), rows)))


def _fold_on_worker(reducer: Reducer, rows: int, job_values: int, part: Part) -> Any:
    if job_values >= tuning.HUGE_JOB:
        tuning.load()
    return _fold_part(reducer, rows, part)


def _in_order(submit: Callable[[Any], Any], tasks: Sequence[Any], ahead: int) -> Iterator[Any]:
    """Each task's result in turn, with at most `ahead` under way so that memory stays flat."""
    futures: deque[Any] = deque()
    report = on_progress.get()
    try:
        for done in range(len(tasks)):
            futures.extend(submit(task) for task in tasks[done + len(futures) : done + ahead])
            yield futures.popleft().result()
            report(done + 1, len(tasks))
    finally:
        for future in futures:
            future.cancel()
