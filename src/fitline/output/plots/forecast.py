"""The chart of a series with its forecast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fitline.output.plots.scatter import dates_across
from fitline.output.plots.style import BLUE, INK, PALETTE, Chart, dress, key, plain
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
            labels = "observed", "forecast", f"{100 * level:g}% interval"
            _draw_series(ax, outlooks[0], INK, BLUE, labels)
            key(ax)
        else:
            for outlook, colour in zip(outlooks, PALETTE, strict=False):
                _draw_series(ax, outlook, colour, colour, (plain(outlook.name, 18), "", ""))
            ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
        if outlooks[0].times.dtype.kind == "M":
            dates_across(ax)
        else:
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
            ax.ticklabel_format(axis="x", useOffset=False)

    first = outlooks[0]
    return Chart(
        draw,
        f"{title}: it reaches {number(first.prediction[-1], 3)} in {len(first.times)} steps.",
        f"If the model holds, each future value lies in the band with {100 * level:g}% chance.",
    )


def _draw_series(ax: Axes, outlook: Outlook, past: str, future: str, labels: Sequence[str]) -> None:
    """`labels` are those of the observations, the forecast and the band."""
    _, past_times, observed, times, *ahead = outlook
    ax.plot(past_times, observed, color=past, linewidth=1.2, label=labels[0])
    # The forecast and its band start from the last observation.
    times = np.append(past_times[-1:], times)
    prediction, low, high = (np.append(observed[-1:], values) for values in ahead)
    style = "-" if past != future else (0, (3, 1.5))
    ax.plot(times, prediction, color=future, linewidth=1.6, linestyle=style, label=labels[1])
    if np.isfinite(outlook.low).any():
        ax.fill_between(times, low, high, color=future, alpha=0.2, linewidth=0, label=labels[2])
