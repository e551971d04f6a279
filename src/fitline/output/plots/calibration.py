"""The chart of observed shares against predicted probabilities."""

from matplotlib.axes import Axes

from fitline.output.plots.style import BLUE, GUIDE, Chart, dress
from fitline.panels.calibration import Calibration
from fitline.text import number
from fitline.wording import listed


def calibration_chart(groups: Calibration, response: str) -> Chart:
    def draw(ax: Axes) -> None:
        dress(ax, "Calibration", "predicted probability", f"observed share of {response}")
        ax.vlines(groups.predicted, groups.low, groups.high, color=BLUE, linewidth=1.4)
        ax.plot(groups.predicted, groups.observed, "o", color=BLUE, markersize=5)
        low = min(groups.low.min(), groups.predicted.min())
        high = max(groups.high.max(), groups.predicted.max())
        ax.plot([low, high], [low, high], **GUIDE)

    pairs = (
        f"{number(observed, 2)} against {number(predicted, 2)}"
        for predicted, observed in zip(groups.predicted, groups.observed, strict=True)
    )
    return Chart(
        draw,
        f"Calibration: the observed share against the predicted probability is {listed(pairs)}.",
        "Rows are grouped by predicted probability. If the probabilities are right, the 95% bars "
        "mostly cross the dashed line. These are the fitted rows, so new ones may do worse.",
    )
