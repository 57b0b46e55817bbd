"""How every figure looks. Layouts are set in inches, since a layout engine doubles the drawing."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from rich.cells import cell_len, chop_cells

from intentinf.reporting.terminal import printable

logger = logging.getLogger(__name__)

WIDTH = 10.5
INK, MUTED, FAINT, GRID = "#1c2430", "#5b6675", "#c3cad4", "#e9ecf1"
# Okabe and Ito's colours, which colour-blind readers can tell apart; each has its own marker too.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2430")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
BLUE, ORANGE = COLOURS[:2]

_SETTINGS: dict[str, Any] = {
    "font.size": 9.5,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,  # a label's $ is a dollar
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "grid.color": GRID,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.major.size": 0,
    "ytick.major.pad": 6,
    "lines.markersize": 4,
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.fonttype": "none",  # the browser sets the text, in whatever script
    "svg.hashsalt": "intentinf",
}


@dataclass(frozen=True)
class Drawing:
    name: str
    title: str
    caption: str
    figure: Figure
    is_private: bool = False  # it names actions or values of the user's columns, so it stays local


@contextmanager
def house_style(labels: Iterable[str]) -> Iterator[None]:
    others = _fonts_for(labels)
    settings = {**_SETTINGS, "font.family": ["sans-serif", "DejaVu Sans", *others]}
    # Publishers ask for TrueType, but cutting a CJK font down to it takes a second per figure.
    settings["pdf.fonttype"] = 3 if others else 42
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def svg(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return content.getvalue()


def short(label: str, width: int = 28) -> str:
    """One line of at most this many columns. The middle goes, as names often share a start."""
    label = printable(label)
    if cell_len(label) <= width:
        return label
    head = chop_cells(label, (width - 1) // 2)[0]
    tail = chop_cells(label[::-1], width // 2)[0][::-1]
    return f"{head}…{tail}"


def panels(
    count: int,
    columns: int,
    height: float,
    *,
    top: float = 0.0,
    left: float = 0.65,
    below: float = 0.6,
    gap: float = 0.6,
    width: float = WIDTH,
) -> tuple[Figure, list[Axes]]:
    """A grid of axes, each `height` tall, with room for a title above and for labels `below`."""
    rows, title = ceil(count / columns), 0.35
    row_height = title + height + below
    total = top + rows * row_height
    panel_width = (width - left - 0.25 - gap * (columns - 1)) / columns
    figure = Figure((width, total))
    axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + column * (panel_width + gap), (rows - 1 - row) * row_height + below
        axes.append(figure.add_axes((x / width, y / total, panel_width / width, height / total)))
    return figure, axes


def look(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place], "marker": MARKERS[place]}


def offset(place: int, count: int) -> float:
    """Series stand side by side, closer to each other than to the next group."""
    return (place - (count - 1) / 2) / (count + 2)


def legend_height(entries: int, columns: int = 4) -> float:
    return 0.1 + 0.22 * ceil(entries / columns)


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str], columns: int = 4) -> None:
    corner = (0.5 / figure.get_figwidth(), 1.0)
    texts = [short(label, 128 // columns) for label in labels]
    figure.legend(handles, texts, loc="upper left", bbox_to_anchor=corner, ncols=columns)


def key(figure: Figure, names: Sequence[str]) -> None:
    """A legend for series that have the first looks, in order."""
    legend(figure, [Line2D([], [], **look(place)) for place in range(len(names))], names)


def mark(figure: Figure, text: str, side: str) -> None:
    """In a lower corner. A saved figure travels without the page that says what it is."""
    x, y = 0.25 / figure.get_figwidth(), 0.03 / figure.get_figheight()
    figure.text(
        x if side == "left" else 1 - x, y, text, ha=side, va="bottom", color=MUTED, size=7.5
    )


def percent_axis(axis: Any, ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)) -> None:
    axis.set_ticks(ticks)
    axis.set_major_formatter(PercentFormatter(1, decimals=0))


def _fonts_for(labels: Iterable[str]) -> list[str]:
    """Installed families that have the characters which matplotlib's own font lacks."""
    missing = {ord(character) for label in labels for character in printable(label)}
    missing -= get_font(findfont("DejaVu Sans")).get_charmap().keys()
    families = []
    for font in sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
        if not missing:
            break
        if font.style != "normal" or font.weight != 400 or "Last Resort" in font.name:
            continue
        if found := missing & get_font(font.fname).get_charmap().keys():
            families.append(font.name)
            missing -= found
    if missing:
        logger.warning(
            "No installed font has %r, so PDF and PNG figures show boxes for such characters. "
            "Install one that does, such as Noto.",
            "".join(map(chr, sorted(missing)[:8])),
        )
    return families
