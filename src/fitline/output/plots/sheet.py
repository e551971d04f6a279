"""Several charts on one figure."""

from collections.abc import Sequence
from math import ceil

from fitline.output.plots.style import PANEL, Chart, Picture, lettering, new_figure, plain
from fitline.text import paragraph


def sheet(charts: Sequence[Chart], title: str, note: str) -> Picture:
    across = len(charts) if len(charts) < 3 else 2 if len(charts) == 4 else 3
    down = ceil(len(charts) / across)
    width = PANEL[0] * across + 2 * (across == 1)
    figure = new_figure(width, PANEL[1] * down + 0.5)
    grid = figure.add_gridspec(down, across, wspace=0.04, hspace=0.04)
    for place, chart in enumerate(charts):
        row, first = divmod(place, across)
        last = first + 1 + (place == len(charts) - 1)  # the last may spread into a free cell
        # Each has a subfigure, so that long names in one do not narrow those above and below.
        chart.draw(figure.add_subfigure(grid[row, first:last]).add_subplot())
    figure.suptitle(plain(title, int(9 * width)), **lettering(12))
    if note:
        figure.supxlabel(paragraph(note), **lettering())
    return figure
