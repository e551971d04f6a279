"""Readies the process for large jobs, above all by loading the compiled kernels when they pay.

Loading takes about half a second, more than they save on one fit of ten million values. So a
process loads them at its second large job, or at once for a huge one.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from fitline.numerics.extended import rounded

LARGE_JOB = 500_000  # values
HUGE_JOB = 300_000_000
SHORTEST_BLOCK = 1024  # rows

_loaded = False
_seen_large_job = False


def expect(values: int) -> None:
    """Announce a job over this many values."""
    global _seen_large_job
    if values >= HUGE_JOB or (values >= LARGE_JOB and _seen_large_job):
        load()
    _seen_large_job |= values >= LARGE_JOB


def load() -> None:
    global _loaded
    _loaded = _compiled("kernels") is not None


@cache
def _compiled(module: str) -> Any:
    """None if Numba fails in any way, since NumPy can do all that the kernels do."""
    try:
        return import_module(f"fitline.numerics.{module}")
    except Exception:
        return None


def kernels_for(rows: int, module: str = "kernels") -> Any:
    """A module of kernels, if Numba is loaded and they pay on a block this long; else None."""
    return _compiled(module) if _loaded and rows >= SHORTEST_BLOCK else None


def run(kernel: Any, columns: list[Any], shift: Any, root: Any, *rest: np.ndarray) -> None:
    """Calls a kernel on columns that stay where they lie."""
    # `arrays` keeps any converted copies alive while the kernel holds only their addresses.
    arrays = [np.asarray(rounded(column), float) for column in columns]
    arrays = [array if array.flags.aligned else array.copy() for array in arrays]
    places = np.array([(array.ctypes.data, array.strides[0] // 8) for array in arrays], np.int64)
    shift = np.zeros(len(arrays)) if shift is None else np.array(shift, float)
    root = np.empty(0) if root is None else np.require(root, float, ["C", "W"])
    kernel(places, shift, root, len(arrays[0]), *rest)


def reuse_scratch_memory() -> None:
    """Freeing one large block, even untouched, makes glibc keep about that much for reuse.

    Otherwise it hands each block's scratch arrays back to the system, and faulting them in again
    triples the page faults of a first fit of a million rows, adding about a fifth to its time.
    """
    np.empty(31 << 20, np.uint8)
