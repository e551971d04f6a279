"""Several charts on one figure."""

from collections.abc import Sequence
from math import ceil

from fitline.render.figures.style import PANEL, Chart, Picture, lettering, new_figure, plain
from fitline.render.text import paragraph


def sheet(charts: Sequence[Chart], title: str, note: str) -> Picture:
    across = len(charts) if len(charts) < 3 else 2 if len(charts) == 4 else 3
    down = ceil(len(charts) / across)
    width = PANEL[0] * across + 2 * (across == 1)
    figure = new_figure(width, PANEL[1] * down + 0.5)
    # Each chart has a subfigure, so that long names in one do not narrow those above and below.
    for chart, cell in zip(
        charts, figure.subfigures(down, across, squeeze=False).flat, strict=False
    ):
        chart.draw(cell.add_subplot())
    figure.suptitle(plain(title, int(9 * width)), **lettering(12))
    if note:
        figure.supxlabel(paragraph(note), **lettering())
    return figure
