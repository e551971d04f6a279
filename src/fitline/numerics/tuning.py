"""Readies the process for large jobs, above all by loading the compiled kernels when they pay.

Loading takes about half a second, more than they save on one fit of ten million values. So a
process loads them at its second large job, or at once for a huge one.
"""

from importlib import import_module
from typing import Any

import numpy as np

LARGE_JOB = 500_000  # values
HUGE_JOB = 300_000_000
SHORTEST_BLOCK = 1024  # rows

_loaded: Any = None
_seen_large_job = False


def expect(values: int) -> None:
    """Announce a job over this many values."""
    global _seen_large_job
    if values >= HUGE_JOB or (values >= LARGE_JOB and _seen_large_job):
        load()
    _seen_large_job |= values >= LARGE_JOB


def load() -> None:
    global _loaded
    _loaded = import_module("fitline.numerics.kernels")


def kernels_for(rows: int) -> Any:
    """The kernels, if they are loaded and pay on a block this long; otherwise None."""
    return _loaded if rows >= SHORTEST_BLOCK else None


def reuse_scratch_memory() -> None:
    """Freeing one large block, even untouched, makes glibc keep about that much for reuse.

    Otherwise it hands each block's scratch arrays back to the system, and faulting them in again
    takes up to a fifth of a pass.
    """
    np.empty(31 << 20, np.uint8)
