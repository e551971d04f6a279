"""A shared pool of threads, each with a single-threaded BLAS."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from fitline.numerics.tuning import reuse_scratch_memory

MOST_THREADS = 8  # by default: each holds a block, and memory bandwidth is the limit by then


def default_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


@cache
def pool(count: int) -> ThreadPoolExecutor:
    reuse_scratch_memory()
    return ThreadPoolExecutor(count, "fitline")


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _BlasLimit:
    """BLAS's thread count is process-wide: the first pass in sets it, the last out restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.passes = 0
        self.limit: Any = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.passes:
                self.limit = _controller().limit(limits=1, user_api="blas")
                # Other threads may not set limits until this one has left a `with` block.
                with _controller().limit():
                    pass
            self.passes += 1
        try:
            yield
        finally:
            with self.lock:
                self.passes -= 1
                if not self.passes:
                    with self.limit:  # restores the count, and again lets other threads set it
                        pass


single_blas = _BlasLimit()


def blas_for(rows: int, width: int) -> AbstractContextManager[None]:
    """Holds BLAS to one thread between the passes over a long, narrow table too.

    Its threads gain nothing on the small products there, and then spin through the next pass.
    """
    return single_blas.held() if rows >= 100_000 and width <= 100 else nullcontext()


def _forget_parent() -> None:
    """A forked child inherits the pools but not their threads."""
    pool.cache_clear()
    single_blas.lock, single_blas.passes = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
