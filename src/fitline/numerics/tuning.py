"""Readies the process for large jobs, above all by loading the compiled kernels when they pay.

Loading takes about half a second, more than they save on a few fits of ten million values. So a
process loads them at the start of the job that brings its passes to HUGE_JOB values in all. Values
are counted, and not seconds, so that a program gives the same last digits each time that it runs.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from fitline.numerics.extended import rounded

LARGE_JOB = 500_000  # values
HUGE_JOB = 300_000_000
SHORTEST_BLOCK = 1024  # rows

_FLOAT = np.dtype(float)
_loaded = False
_passed_over = 0  # values


def expect(values: int) -> None:
    """Announce a job over this many values."""
    if values >= LARGE_JOB and values + _passed_over >= HUGE_JOB:
        load()


def count_pass(values: int) -> None:
    global _passed_over
    _passed_over += values if values >= LARGE_JOB else 0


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


def run(kernel: Any, columns: list[Any], shift: Any, root: Any, *rest: Any) -> None:
    """Calls a kernel on columns that stay where they lie."""
    # `arrays` keeps any converted copies alive while the kernel holds only their addresses.
    arrays = [np.require(rounded(c), float, "A") if _needs_copy(c) else c for c in columns]
    places = np.array([(array.ctypes.data, array.strides[0] // 8) for array in arrays], np.int64)
    shift = np.zeros(len(arrays)) if shift is None else np.array(shift, float)
    root = np.empty(0) if root is None else np.require(root, float, ["C", "W"])
    kernel(places, shift, root, len(arrays[0]), *rest)


def _needs_copy(column: Any) -> bool:
    return not (type(column) is np.ndarray and column.dtype == _FLOAT and column.flags.aligned)


def reuse_scratch_memory() -> None:
    """Freeing one large block, even untouched, makes glibc keep about that much for reuse.

    Otherwise it hands each block's scratch arrays back to the system, and faulting them in again
    triples the page faults of a first fit of a million rows, adding about a fifth to its time.
    """
    np.empty(31 << 20, np.uint8)
