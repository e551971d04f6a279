"""The coefficients of rolling fits along time, with their bands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from scipy.special import stdtrit

from fitline.exceptions import FitlineError
from fitline.output.plots.scatter import dates_across
from fitline.output.plots.sheet import sheet
from fitline.output.plots.style import GUIDE, PALETTE, Chart, Picture, dress, key, plain
from fitline.wording import did_you_mean

MOST_PANELS = 12
MOST_POINTS = 4000  # of one line
CAPTION = (
    "Each point is the fit of the window that ends there. The 95% bands are classical, and "
    "neighbouring windows share most of their rows."
)


def terms_of(fits: Any) -> list[str]:
    """The columns of coefficients in a result of `rolling`."""
    names = fits.columns if isinstance(fits, pl.DataFrame) else []
    if names[:2] != ["n", "r2"] or len(names) < 4 or not names[-1].startswith("classical_se_"):
        raise FitlineError("This plot takes the frame that rolling returns, with all its columns.")
    return names[2 : 1 + len(names) // 2]


def rolling(fits: pl.DataFrame, term: str | None, time: Any = None, by: Any = None) -> Chart:
    """One term, by default the first slope. `time` and `by` have a value for each row."""
    terms = terms_of(fits)
    term = term or next((name for name in terms if name != "Intercept"), terms[0])
    if term not in terms:
        raise FitlineError(f"`{term}` is not a term of these fits.{did_you_mean(term, terms)}")
    estimates = fits[term].to_numpy()
    errors = fits[:, 2 + len(terms) + terms.index(term)].to_numpy()
    df = fits["n"].to_numpy() - len(terms)
    times = np.arange(1, len(fits) + 1) if time is None else _per_row(time, "time", len(fits))
    if times.dtype.kind not in "iufM":
        raise FitlineError("time must hold numbers or dates.")
    groups = np.zeros(len(fits)) if by is None else _per_row(by, "by", len(fits)).astype(str)
    has_window = fits["n"].is_not_null().to_numpy()
    labels = np.unique(groups[has_window])
    shown = labels[: len(PALETTE) - 1]
    title = term + (f" (first {len(shown)} of {len(labels):,} groups)" * (len(labels) > len(shown)))

    def draw(ax: Axes) -> None:
        dress(ax, title, "row" if time is None else getattr(time, "name", "") or "", "coefficient")
        ax.axhline(0, **GUIDE)
        reaches = []
        for label, colour in zip(shown, PALETTE, strict=False):
            rows = np.flatnonzero(has_window & (groups == label))
            rows = rows[np.argsort(times[rows], kind="stable")][:: len(rows) // MOST_POINTS + 1]
            middle, half = estimates[rows], errors[rows] * stdtrit(df[rows], 0.975)
            ax.fill_between(
                times[rows], middle - half, middle + half, color=colour, alpha=0.2, lw=0
            )
            name = None if by is None else plain(str(label), 16)
            ax.plot(times[rows], middle, color=colour, linewidth=1.2, label=name)
            reaches.append(np.array([middle - half, middle + half]))
        _frame_the_bulk(ax, reaches)
        if times.dtype.kind == "M":
            dates_across(ax)
        if by is not None and len(shown):
            key(ax)

    return Chart(draw, f"The coefficient of {term} in each window.", CAPTION)


def rolling_sheet(fits: pl.DataFrame, title: str, time: Any = None, by: Any = None) -> Picture:
    terms = terms_of(fits)
    charts = [rolling(fits, term, time, by) for term in terms[:MOST_PANELS]]
    more = f" These are the first {MOST_PANELS} of {len(terms)} terms." * (len(terms) > MOST_PANELS)
    return sheet(charts, title, CAPTION + more)


def _per_row(values: Any, name: str, rows: int) -> np.ndarray:
    if np.ndim(values) != 1 or len(values) != rows:
        raise FitlineError(
            f"{name} must be the column itself, with a value for each of {rows:,} rows."
        )
    if getattr(getattr(values, "dtype", None), "tz", None):  # pandas would give objects
        return np.asarray(values, "M8[us]")
    return (pl.Series(values) if isinstance(values, list) else values).__array__()


def _frame_the_bulk(ax: Axes, reaches: Sequence[np.ndarray]) -> None:
    """The first windows of an expanding fit have bands so wide that they would flatten the rest."""
    bands = np.hstack([np.empty((2, 0)), *reaches])
    bands = bands[:, np.isfinite(bands).all(axis=0)]
    if bands.size:
        low, high = min(np.quantile(bands[0], 0.05), 0), max(np.quantile(bands[1], 0.95), 0)
        bottom, top = ax.get_ylim()
        if top - bottom > 4 * (high - low) > 0:
            ax.set_ylim(max(bottom, 2 * low - high), min(top, 2 * high - low))
