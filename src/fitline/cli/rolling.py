"""fitline rolling"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import polars as pl

from fitline import api
from fitline.cli.options import flag, given, option_group, reading_options
from fitline.exceptions import FitlineError
from fitline.frames import stacked
from fitline.options import MODELLING, RollingOptions, declared
from fitline.output.files import replacing, require_distinct, write_frames
from fitline.text import printable

if TYPE_CHECKING:
    from fitline.windows.fitting import RollingFits

MOST_PLOTTED = 200_000  # rows kept for the picture


@click.command()
@click.argument("file")
@click.argument("formula")
@click.option("--window", metavar="ROWS|SPAN", help="Rows, or a span such as 90d, 12mo or 2y.")
@click.option("--expanding", is_flag=True, help="Fit all the rows so far, in place of --window.")
@click.option("-o", "--output", metavar="OUT", help="Write to a .csv or .parquet file.")
@click.option("--plot", metavar="OUT", help="Draw the coefficients, as .png or .svg.")
@option_group(flag("time"), flag("by"))
@option_group(*(flag(name) for name in declared(RollingOptions) if name in MODELLING))
@reading_options
def rolling(
    file: str,
    formula: str,
    window: str | None,
    expanding: bool,
    output: str | None,
    plot: str | None,
    **flags: Any,
) -> None:
    """Fit FORMULA to the window that ends at each row of FILE, as CSV.

    \b
    Example:
      fitline rolling returns.csv "stock ~ market" --window 90d --time date --plot beta.png
    """
    if (window is not None) == expanding:
        raise FitlineError("Give either --window, as in --window 250, or --expanding.")
    kind = Path(plot or "").suffix.lower()[1:]
    if plot and kind not in ("png", "svg"):
        raise FitlineError(f"Cannot write {plot}: a plot's name must end in .png or .svg.")
    output = None if output == "-" else output
    require_distinct([file], [output, plot])
    fits = api.rolling_fits(formula.strip(), file, window, given(flags))
    sample: list[tuple[Any, ...]] = []
    write_frames(_frames(fits, sample if plot else None), output)
    for note in fits.notes:
        click.echo(f"Note: {printable(note.text)}", err=True)
    if plot:
        from fitline.output.plots.rolling import rolling_sheet
        from fitline.output.plots.style import image_bytes

        frames, times, groups = zip(*sample, strict=True)
        time, by = fits.keys.shown(np.concatenate(times), np.concatenate(groups))
        title = f"{formula.strip()}, {f'window of {window}' if window else 'expanding'}"
        picture = image_bytes(rolling_sheet(stacked(frames), title, time, by), kind)
        with replacing(plot) as image:
            image.write(picture)


def _frames(fits: "RollingFits", sample: list[tuple[Any, ...]] | None) -> Iterator[pl.DataFrame]:
    """The result's blocks. On the way, `sample` gains some of their rows, times and groups."""
    share, random = MOST_PLOTTED / fits.stream.reader.table.n_rows, np.random.default_rng(0)
    for frame, start, rows in fits.blocks():
        if sample is not None:
            rows = rows.take(random.random(rows.size) < share)
            sample.append((frame[rows.places - start], rows.times, rows.groups))
        yield frame
