"""A sample of the fitted rows, few enough to draw."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fitline.design.screen import UsableRows
from fitline.design.stream import Stream
from fitline.engine import Reducer
from fitline.questions.inputs import Input
from fitline.questions.profiles import observed

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and keep step with no cycle in the rows


class PlottedRows(NamedTuple):
    predicted: np.ndarray
    actual: np.ndarray
    inputs: np.ndarray  # one array row for each input; a factor has its levels' positions


def sampled_rows(
    stream: Stream,
    predict: Callable[[UsableRows], np.ndarray],
    inputs: Sequence[Input],
    share: float,
) -> PlottedRows:
    """About this share of the rows, chosen by their numbers alone."""
    design, empty = stream.design, np.empty((2 + len(inputs), 0))

    def step(kept: UsableRows) -> list[np.ndarray]:
        rows = kept.without(kept.numbers * _GOLDEN % 1 >= share, "not sampled")
        if not rows.size:
            return [empty]
        columns = (observed(design, each, rows) for each in inputs)
        return [np.array([predict(rows), design.response(rows), *columns], float)]

    found = np.hstack(stream.reader.fold(Reducer(step), design.width))
    found = found[:, np.isfinite(found[0])]
    return PlottedRows(found[0], found[1], found[2:])
