"""Reads the future predictors that the user gives."""

from typing import Any

import numpy as np

from fitline.design.design import Design
from fitline.design.reader import Reader, require_columns
from fitline.design.screen import Screen, UsableRows
from fitline.design.series.shifting import places_in_series
from fitline.design.source import Source
from fitline.exceptions import DataError
from fitline.prediction.forecasting.recent import Entries, Recent, known, repeated, series_of
from fitline.prediction.forecasting.timing import Clock
from fitline.prediction.opening import fitted_fields, require_kind, require_sign


def read_future(
    design: Design, recent: Recent, names: list[str], source: Source, reading: dict[str, Any]
) -> tuple[Clock, dict[str, Entries]]:
    """Rows are placed by their time if they have one, and otherwise follow each series in turn."""
    clock, kinds = recent.clock, design.scope.kinds
    wanted = [*names, *clock.keys]
    texts = [name for name in wanted if kinds[name] == "text"]
    numbers = [name for name in wanted if name not in texts]
    roles = {"labels": texts, "texts": texts, "numbers": numbers, "earlier": fitted_fields(design)}
    table = source.open(wanted, reading, **roles)
    present = [name for name in names if name in table.fields]
    if not present or not table.n_rows:
        return clock, {}
    require_columns(table, [clock.unit] if clock.unit else [])
    keys = tuple(name for name in clock.keys if name in table.fields)
    reader = Reader(table, source.engine, Screen(design.scope, keys), lambda _: table)
    for name in (*present, *filter(None, [clock.time])):
        if name in table.fields:
            require_sign(table, name, design.signs.get(name, ""))
            require_kind(reader, name, kinds[name])
    rows = UsableRows.all_of(reader.gathered().table.parts[0].load())

    series = series_of(clock, recent.units, rows)
    if clock.time and clock.time in table.fields:
        times = rows.columns[clock.time]
        clock = clock.through(times)
        periods = clock.calendar.periods_of(times)
    else:
        periods = recent.ends[series] + 1 + places_in_series(series)
    is_ahead = (series >= 0) & (periods > recent.ends[series]) & (periods == np.rint(periods))
    periods = np.where(is_ahead, periods, 0).astype(np.int64)
    placed = Entries(series, periods, rows.numbers).only(is_ahead)
    if len(twice := repeated(placed)):
        raise DataError(
            f"Row {placed.values[twice[0]]} of {table.name} repeats "
            f"{clock.label(placed.periods[twice[0]])}. Give one row for each future period."
        )
    return clock, {
        name: known(Entries(series, periods, rows.columns[name]), is_ahead) for name in present
    }
