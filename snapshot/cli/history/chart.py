"""Draws a history: a panel for each path, and a line for each value that it matches."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

try:
    import matplotlib
except ModuleNotFoundError as error:
    raise ImportError("--plot needs matplotlib: pip install 'ray-snapshot[plot]'") from error
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from snapshot.cli import output
from snapshot.cli.formatting import shortened
from snapshot.cli.history.series import Group
from snapshot.core.log import visible
from snapshot.pipeline.history import STEP

# pgf goes through LaTeX, which would take a snapshot's text for commands.
FORMATS = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"})

_MOST_PANELS = 12
_MOST_LINES = 1000
_NAMED_LINES = 10
"""There are no more colours than these to tell lines apart."""
_MOST_CATEGORIES = 12
_MARKED_POINTS = 40
_LARGEST = 1e300
"""Past this, matplotlib's own arithmetic overflows."""
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "svg.fonttype": "none",
}


def image_of(steps: Sequence[int], groups: Sequence[Group], form: str) -> bytes:
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        _draw(steps, groups).savefig(image, format=form, dpi=110)
    return image.getvalue()


def _draw(steps: Sequence[int], groups: Sequence[Group]) -> Figure:
    asked = [group for group in groups if group.column.is_asked_for]
    shown = [group for group in asked or groups if _has_numbers(group) or _categories(group)]
    if not shown:
        raise ValueError("there is nothing to plot: name a path or a metadata key that has numbers")
    del shown[_MOST_PANELS:]
    titles = {group.title for group in shown}
    if left_out := [group.title for group in asked or groups if group.title not in titles]:
        output.complain(f"warning: the chart leaves out {shortened(', '.join(left_out), 200)}")
    figure = Figure(figsize=(9, 0.6 + 2.7 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for panel, group in zip(panels, shown, strict=True):
        _draw_panel(panel, steps, group)
    panels[-1].set_xlabel(STEP)
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return figure


def _draw_panel(panel: Any, steps: Sequence[int], group: Group) -> None:
    categories = {} if _has_numbers(group) else _categories(group)
    heights = {
        name: [_height(c, categories) for c in cells] for name, cells in group.series.items()
    }
    heights = {name: ys for name, ys in heights.items() if not all(map(math.isnan, ys))}
    style = {"linewidth": 1.5} if len(heights) <= _NAMED_LINES else {"linewidth": 0.8, "alpha": 0.6}
    lines = []
    for ys in islice(heights.values(), _MOST_LINES):
        drawstyle = "steps-post" if categories else "default"
        marks = {"marker": "o", "markersize": 3, "markevery": _marked(ys)}
        lines += panel.plot(steps, ys, drawstyle=drawstyle, **marks, **style)
    if categories:
        panel.set_yticks(list(categories.values()), [_label(text, 30) for text in categories])
    title = _label(group.title)
    if len(heights) > _NAMED_LINES:
        cut = f"the first {_MOST_LINES:,} of " if len(heights) > _MOST_LINES else ""
        title += f" ({cut}{len(heights):,} lines)"
    elif list(heights) != [group.title]:
        # A label that starts with "_" would be left out, so each text is set afterwards.
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        legend = panel.legend(lines, ["line"] * len(lines), frameon=False, fontsize=8, **place)
        for text, name in zip(legend.get_texts(), heights, strict=True):
            text.set_text(_label(name, 48))
    panel.set_title(title, loc="left")


def _has_numbers(group: Group) -> bool:
    cells = (cell for cells in group.series.values() for cell in cells)
    return not all(math.isnan(_height(cell, {})) for cell in cells)


def _categories(group: Group) -> dict[str, int]:
    """A height for each of its texts, if they are few."""
    texts = {cell: None for cells in group.series.values() for cell in cells if type(cell) is str}
    return {text: n for n, text in enumerate(texts)} if len(texts) <= _MOST_CATEGORIES else {}


def _height(cell: Any, categories: Mapping[str, int]) -> float:
    """NaN leaves a gap in the line."""
    if isinstance(cell, int | float):
        return float(cell) if abs(cell) < _LARGEST else math.nan
    return categories.get(cell, math.nan)


def _marked(heights: Sequence[float]) -> list[bool]:
    """In a long history, only the points that no line would show."""
    gaps = [True, *map(math.isnan, heights), True]
    is_short = len(heights) <= _MARKED_POINTS
    return [is_short or (gaps[n] and gaps[n + 2]) for n in range(len(heights))]


def _label(text: str, length: int = 80) -> str:
    """The middle of a long one goes, since the names of lines differ near their ends."""
    text, half = visible(text), length // 2
    return text if len(text) <= length else f"{text[: half - 3]}...{text[-half:]}"
