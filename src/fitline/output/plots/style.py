"""Colours, figures that need no pyplot, users' text kept plain, and figures as images."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from fitline.output.names import distinct, without_middle
from fitline.text import printable

# Okabe and Ito's colours, which stay apart under each common kind of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY = "#CC79A7", "#56B4E9"
INK, GREY, FAINT = "#1F2933", "#6B7480", "#E6E9ED"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)

GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3))}
PANEL = (4.6, 3.4)  # inches
SMALL = 8.5  # points
_WIDE_FONTS = (
    "Noto Sans CJK JP",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Noto Sans Devanagari",
)


@contextmanager
def _any_glyph() -> Iterator[None]:
    """A letter that no installed font has is drawn as a box, which says as much as a warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Picture(Figure):
    """A Figure unknown to pyplot, so it needs no closing. It still shows itself in a notebook."""

    def draw(self, renderer: Any) -> None:
        with _any_glyph():
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        with _any_glyph():
            super().savefig(*args, **options)

    def show(self, warn: bool = True) -> None:
        """Open a window, as `pyplot.show` does."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            adopt: Any = lambda *_, **__: self  # noqa: E731
            pyplot.figure(FigureClass=adopt)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        return image_bytes(self, "png", dpi=100)


def new_figure(width: float = PANEL[0], height: float = PANEL[1]) -> Picture:
    """An empty figure, sized in inches, that lays out its own axes."""
    return Picture(figsize=(width, height), layout="constrained", facecolor="white")


def plain(text: str, most: int = 48) -> str:
    """Users' text as Matplotlib must be given it to draw it as typed, cut to `most` characters."""
    text = without_middle(printable(text), most)
    if mpl.rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    # A legend skips a label that starts with an underscore, so a space of no width goes first.
    return f"\u200b{text}" if text.startswith("_") else text


def plain_names(names: Sequence[str], most: int = 28) -> list[str]:
    """`plain` for names that stand together, and must still be told apart."""
    return [plain(name, most) for name in distinct([printable(name) for name in names], most)]


@cache
def _installed_wide_fonts() -> list[str]:
    return sorted(set(_WIDE_FONTS).intersection(get_font_names()), key=_WIDE_FONTS.index)


def lettering(size: float = SMALL) -> dict[str, Any]:
    """Text properties for `plain` text: no TeX, and fonts for other scripts where installed."""
    family = [*mpl.rcParams["font.family"], *_installed_wide_fonts()]
    return {"fontsize": size, "color": INK, "usetex": False, "fontfamily": family}


def dress(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    """Gives an axis its titles, which may hold users' text, and the common look."""
    ax.set_title(plain(title), loc="left", pad=16, fontweight="bold", **lettering(10))
    ax.set_xlabel(plain(x, 52), **lettering(9))
    ax.set_ylabel(plain(y, 38), **lettering(9))
    ax.set_facecolor("white")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=SMALL, length=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(SMALL)
    ax.grid(color=FAINT, linewidth=0.6)
    ax.set_axisbelow(True)


_SETTINGS = threading.Lock()  # Matplotlib's settings are shared by all threads


def image_bytes(figure: Figure, kind: str, dpi: int = 160) -> bytes:
    """The figure as "png" or "svg": the same bytes each time. SVG leaves fonts to the viewer."""
    file = io.BytesIO()
    metadata = {"Date": None, "Creator": None} if kind == "svg" else {"Software": None}
    with (
        _SETTINGS,
        mpl.rc_context(
            {"svg.fonttype": "none", "svg.hashsalt": "fitline", "svg.image_inline": True}
        ),
    ):
        figure.savefig(file, format=kind, dpi=dpi, metadata=metadata)
    return file.getvalue()


def _laid_out(figure: Figure) -> Figure:
    """Fixes the layout for SVG. Left to `savefig`, that takes a whole extra drawing."""
    if engine := figure.get_layout_engine():
        FigureCanvasSVG(figure)
        with _any_glyph():
            engine.execute(figure)
        figure.set_layout_engine(None)
    return figure


def data_uri(figure: Figure, dpi: int = 160) -> str:
    """The `src` of an <img> of the figure, whose layout it fixes. Rasterize many points."""
    svg = image_bytes(_laid_out(figure), "svg", dpi)
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def key(ax: Axes) -> None:
    """A legend of what has a label, in one line above the axes, where it hides no row."""
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        frameon=False,
        fontsize=8,
        labelcolor=INK,
        borderpad=0.1,
        borderaxespad=0.1,
        handlelength=1.5,
        handletextpad=0.5,
        columnspacing=1,
    ).set_in_layout(False)


@dataclass(frozen=True)
class Chart:
    """One panel: how to draw it, and what it shows in words."""

    draw: Callable[[Axes], None]
    description: str  # for a reader who cannot see it
    caption: str  # how to read it
    height: float = PANEL[1]

    def figure(self) -> Picture:
        figure = new_figure(PANEL[0], self.height)
        self.draw(figure.add_subplot())
        return figure
