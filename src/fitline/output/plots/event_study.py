"""The event-study chart: a term's coefficients along its periods."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fitline.inference.events import EventStudy
from fitline.output.plots.style import BLUE, GREY, GUIDE, INK, Chart, dress, lettering, plain
from fitline.text import degrees, number
from fitline.wording import counted, listed, quoted

MOST_LABELS = 6  # of periods that are not numbers


def event_study(study: EventStudy, response: str, kind: str) -> Chart:
    """`kind` names the standard errors."""
    at, (middle, low, high), held = study.places, study.values, study.is_reference
    leads = _leads_in_words(study)

    def draw(ax: Axes) -> None:
        dress(ax, "Event study", study.time, f"{response}, with 95% interval ({kind})")
        ax.axhline(0, color=GREY, linewidth=0.9)
        if study.start is not None:
            ax.axvline(study.start, **GUIDE)
        ax.vlines(at, low, high, color=BLUE, linewidth=1.6)
        ax.plot(at[~held], middle[~held], "o", color=BLUE, markersize=4.5)
        ax.plot(at[held], middle[held], "o", color=INK, markerfacecolor="white", markersize=6)
        ax.text(0, 1.02, leads, transform=ax.transAxes, va="bottom", **lettering())
        if not study.is_numeric:
            _label_periods(ax, at, study.labels)
        elif (at % 1 == 0).all():
            ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
            ax.xaxis.set_major_formatter("{x:.0f}")

    readings = (
        f"{label} is the reference" if reference else f"{label}: {number(value, 3)}"
        for label, value, reference in zip(study.labels, middle, held, strict=True)
    )
    caption = f"The coefficients of `{study.term}`. A hollow point is a reference, held at zero."
    if study.leads:
        caption += (
            " The leads lie left of the dashed line. Leads away from zero say that the groups were "
            "already moving apart; leads near zero do not prove that they were not."
        )
    if study.forced:
        caption += f" {quoted(study.forced)} had to be held at zero too, which moves the others."
    if study.omitted:
        caption += f" Not drawn: {quoted(study.omitted)}."
    description = f"Event study of {response} along {study.time}: {listed(readings)}. {leads}."
    return Chart(draw, description, caption)


def _leads_in_words(study: EventStudy) -> str:
    if not study.leads:
        return "No leads to test"
    leads, test = counted(study.leads, "lead"), study.test
    if np.isnan(test.p):
        return f"These errors cannot test the {leads}"
    return (
        f"Test of the {leads}: F({study.leads}, {degrees(test.df_resid)}) = "
        f"{test.statistic:.3g}, p = {test.p:.2g}"
    )


def _label_periods(ax: Axes, places: np.ndarray, labels: Sequence[str]) -> None:
    every = -(-len(labels) // MOST_LABELS)
    names = [plain(label, 12) for label in labels[::every]]
    ax.set_xticks(places[::every], names, rotation=30, ha="right", **lettering())
