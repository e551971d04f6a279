"""The chart of a series with its forecast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from fitline.output.plots.style import BLUE, INK, PALETTE, Chart, dress, key, lettering, plain
from fitline.text import number


class Outlook(NamedTuple):
    """One series: what was observed, and what is forecast."""

    name: str  # of its unit; empty for a single series
    past_times: np.ndarray
    observed: np.ndarray
    times: np.ndarray
    prediction: np.ndarray
    low: np.ndarray
    high: np.ndarray


def forecast_chart(
    outlooks: Sequence[Outlook], title: str, time: str, response: str, level: float
) -> Chart:
    def draw(ax: Axes) -> None:
        dress(ax, title, time, response)
        if len(outlooks) == 1:
            _draw_series(ax, outlooks[0], INK, BLUE, f"{100 * level:g}% interval")
            key(ax)
        else:
            for outlook, colour in zip(outlooks, PALETTE, strict=False):
                _draw_series(ax, outlook, colour, colour)
                end = outlook.times[-1], outlook.prediction[-1]
                words = lettering() | {"color": colour, "textcoords": "offset points"}
                ax.annotate(plain(outlook.name, 18), end, (4, 0), va="center", **words)
        if outlooks[0].times.dtype.kind == "M":
            locator = AutoDateLocator()
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        else:
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
            ax.ticklabel_format(axis="x", useOffset=False)

    first = outlooks[0]
    return Chart(
        draw,
        f"{title}: it reaches {number(first.prediction[-1], 3)} in {len(first.times)} steps.",
        f"If the model holds, each future value lies in the band with {100 * level:g}% chance.",
    )


def _draw_series(ax: Axes, outlook: Outlook, past: str, future: str, band: str = "") -> None:
    _, past_times, observed, times, *ahead = outlook
    ax.plot(past_times, observed, color=past, linewidth=1.2, label="observed")
    # The forecast and its band start from the last observation.
    times = np.append(past_times[-1:], times)
    prediction, low, high = (np.append(observed[-1:], values) for values in ahead)
    style = "-" if band else (0, (3, 1.5))
    ax.plot(times, prediction, color=future, linewidth=1.6, linestyle=style, label="forecast")
    if np.isfinite(outlook.low).any():
        ax.fill_between(times, low, high, color=future, alpha=0.2, linewidth=0, label=band)
