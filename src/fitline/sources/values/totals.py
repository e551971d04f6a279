"""Notice a row of totals under a table, which would wreck a fit if taken as an observation."""

import re
from collections.abc import Sequence
from math import isclose

import numpy as np
import polars as pl

from fitline.exceptions import DataError
from fitline.sources.options import ReadOptions, override
from fitline.sources.pieces import Origin
from fitline.sources.values.cells import read_cell
from fitline.sources.values.decide import FORMS
from fitline.wording import quoted

_LABEL = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale|合計|合计|итого) ?:?", re.I
)
_LOOSE_LABEL = re.compile(r"^\W*(\w+ )?totals?\b", re.I)
FEWEST_TERMS = 3  # below this a value equals the sum of the others too easily
SHORT = 2_000  # rows of text that are added up even when no label suggests it
ROUNDING = 1e-3  # totals are often of values that had more digits than were saved


def without_totals(
    frame: pl.DataFrame, last_row: Sequence[str], origin: Origin, options: ReadOptions
) -> pl.DataFrame:
    """The end of a table, less its last row if that is labelled as totals and adds up.

    `last_row` has that row's cells in every column. One sign without the other is refused.
    """
    if options.totals is False or frame.is_empty():
        return frame
    if options.totals:
        origin.notes.append(f"The last row of {origin.name} is left out, as totals.")
        return frame.head(-1)
    label = next((cell.strip() for cell in last_row if _LABEL.fullmatch(cell.strip())), None)
    hint = label or next((cell.strip() for cell in last_row if _LOOSE_LABEL.search(cell)), None)
    sums = [column.name for column in frame if _adds_up(column, bool(hint))]
    if hint and sums:
        origin.notes.append(
            f"The last row of {origin.name} is left out: it says `{hint}` and holds the sum of "
            f"{quoted(sums)}. To keep it, pass {override('totals', False)}."
        )
        return frame.head(-1)
    has_gap = not all(cell.strip() for cell in last_row)
    # A sum can match by chance, so without a label it takes three signs.
    if label or (sums and len(sums) + has_gap + (frame.height > 6) >= 3):
        sign = f"says `{label}`" if label else f"holds the sum of {quoted(sums)}"
        raise DataError(
            f"The last row of {origin.name} {sign}, so it may be a row of totals. Pass "
            f"{override('totals', True)} to leave it out, or "
            f"{override('totals', False)} to keep it."
        )
    return frame


def _adds_up(column: pl.Series, labelled: bool) -> bool:
    """Whether the last value is the sum of the others, with either decimal mark."""
    if column.dtype.is_numeric() or column.dtype == pl.Duration:
        readings = [column.to_physical().cast(pl.Float64).to_numpy()]
    elif read_cell(column[-1] or "").form in FORMS["number"] and (labelled or len(column) < SHORT):
        cells = [read_cell(text or "") for text in column]
        readings = list(np.array([(cell.value, cell.other_value) for cell in cells]).T)
    else:
        return False
    for values in readings:
        above, total = values[:-1], float(values[-1])
        terms = above[np.isfinite(above) & (above != 0)]
        with np.errstate(all="ignore"):
            matches = isclose(terms.sum(), total, rel_tol=ROUNDING if labelled else 1e-12)
        stands_out = len(terms) >= FEWEST_TERMS and abs(total) > np.abs(terms).max()
        if matches and total and (stands_out or (labelled and len(terms) > 1)):
            return True
    return False
