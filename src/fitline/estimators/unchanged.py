"""The check, made on every later pass, that a fit's rows are still those that it was fitted to."""

from typing import NamedTuple

import numpy as np

from fitline.design.reader import changed_error
from fitline.design.stream import Stream

TOLERANCE = 1e-8  # of the residual sum of squares


class Fingerprint(NamedTuple):
    """What an edit to the rows would alter. A fit by group has an entry for each group."""

    rows: int | np.ndarray  # their count, or a checksum of their numbers
    squares: float | np.ndarray  # the residual sum of squares, in any one unit


def require_unchanged(
    stream: Stream, fitted: Fingerprint, found: Fingerprint, rounding: float | np.ndarray = 0.0
) -> None:
    """Refuses unless a pass found the same rows, with the same residual sum of squares.

    `rounding` is the error that arithmetic alone can leave in that sum, in its own unit.
    """
    allowed = TOLERANCE * np.abs(fitted.squares) + rounding
    same_squares = np.abs(found.squares - fitted.squares) <= allowed
    if not np.logical_and(found.rows == fitted.rows, same_squares).all():
        raise changed_error(stream.reader.table)
