"""Other libraries' errors, as refusals in the user's terms."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from fitline.exceptions import DataError, FitlineError


@contextmanager
def refusing(source: str, what: str = "cannot be read") -> Iterator[None]:
    """Turn whatever a reading library raises into a refusal that names the source."""
    try:
        yield
    except (FitlineError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise DataError(f"{source} {what}: {reason or type(error).__name__}.") from error
