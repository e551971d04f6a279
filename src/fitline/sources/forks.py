"""Polars waits for ever in a process forked after its threads started, so find that out first."""

import os
import threading
from functools import cache

PATIENCE = 3.0  # seconds
_IMPORTED_IN = os.getpid()


def polars_is_stuck() -> bool:
    return os.getpid() != _IMPORTED_IN and _query_hangs(os.getpid())


@cache
def _query_hangs(process: int) -> bool:
    import polars as pl

    query = pl.LazyFrame({"a": ["x", "y"]}).select(pl.first().unique().sort(), b=pl.len())
    thread = threading.Thread(target=query.collect, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return thread.is_alive()
