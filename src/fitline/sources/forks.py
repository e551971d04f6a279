"""A process forked after Polars started lacks its threads, and would wait for them for ever."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from fitline.exceptions import FitlineError

_IMPORTED_IN = os.getpid()
_THREADS = Path("/proc/self/task")
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC, among the flags in /proc/self/stat


def require_polars(work: str) -> None:
    """Refuses `work`, a verb phrase, where it would wait for Polars' threads."""
    if polars_is_stuck():
        raise FitlineError(
            f"This process was forked after Polars had started, so it cannot {work}. Start it "
            'with multiprocessing.get_context("spawn").'
        )


def polars_is_stuck() -> bool:
    return _is_stuck(os.getpid())


@cache
def _is_stuck(process: int) -> bool:
    if not _THREADS.is_dir():  # only Linux lists them, so elsewhere no fork is trusted
        return process != _IMPORTED_IN
    flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    if process == _IMPORTED_IN and not flags & _FORKED_WITHOUT_EXEC:
        return False
    before = set(_THREADS.iterdir())
    pl.thread_pool_size()  # starts the threads, unless Polars believes that it has them
    return not any(thread not in before or _is_polars(thread) for thread in _THREADS.iterdir())


def _is_polars(thread: Path) -> bool:
    with suppress(OSError):  # the thread has ended
        return bool(re.match(rb"polars-\d", (thread / "comm").read_bytes()))
    return False
