"""Charts drawn by Matplotlib, without pyplot or rcParams, so that no global state changes."""

from collections.abc import Sequence
from io import BytesIO
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import NullLocator
from matplotlib.transforms import offset_copy

from attainable._util.atomic import write_atomically
from attainable._util.text import escape_control_characters
from attainable.report._charts.chart import GRID_COLOR, MUTED_COLOR, TEXT_COLOR, Annotation, Chart, Mark
from attainable.report._render.fonts import set_plain_text

_PANEL_WIDTH, _PANEL_HEIGHT = 7.2, 5.2  # inches
_ROW_HEIGHT, _ROWS_MARGIN = 0.36, 1.9  # inches, for a y axis of rows
_DPI = 150
_MAX_COLUMN_COUNT = 2
_SMALL_FONT_SIZE, _TITLE_FONT_SIZE = 8.5, 11.5  # points
_MAX_LABEL_WIDTH = 200  # points


class NotebookFigure(Figure):
    """A notebook displays a plain Figure only after pyplot has started its backend."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := BytesIO(), format="png", dpi=100)
        return png.getvalue()


def draw_charts(charts: Sequence[Chart], axes: Sequence[Axes] | Axes | None = None) -> Figure:
    """Draw one chart in each of `axes`, or by default in a grid of a new figure."""
    if axes is None:
        axes = _create_axes(charts, min(_MAX_COLUMN_COUNT, len(charts)))
    elif isinstance(axes, Axes):
        axes = [axes]
    for chart, ax in zip(charts, axes, strict=False):
        _draw_chart(chart, ax)
    return axes[0].get_figure(root=True)  # type: ignore[return-value]


def save_figure(figure: Figure, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=_DPI)


def _create_axes(charts: Sequence[Chart], column_count: int) -> list[Axes]:
    row_count = ceil(len(charts) / column_count)
    height = max(
        _ROWS_MARGIN + _ROW_HEIGHT * (chart.y.high - chart.y.low) if chart.y.scale == "rows" else _PANEL_HEIGHT
        for chart in charts
    )
    layout = ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.12)
    figure = NotebookFigure((_PANEL_WIDTH * column_count, height * row_count), layout=layout)
    # These margins approximate the final layout, since text is fitted to the axes before it runs.
    grid = figure.add_gridspec(row_count, column_count, left=0.1 / column_count, right=1, wspace=0.11)
    return [figure.add_subplot(grid[index]) for index in range(len(charts))]


def _draw_chart(chart: Chart, ax: Axes) -> None:
    ax.set(xscale="log" if chart.x.scale == "log" else "linear", yscale="log" if chart.y.scale == "log" else "linear")
    ax.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high), axisbelow=True)
    for axis, figure_axis in (chart.x, ax.xaxis), (chart.y, ax.yaxis):
        locator, formatter = axis.build_tickers()
        figure_axis.set(major_locator=locator, major_formatter=formatter, minor_locator=NullLocator())
        figure_axis.label.set(color=MUTED_COLOR, fontsize=9.5)
        figure_axis.offsetText.set(color=MUTED_COLOR, fontsize=_SMALL_FONT_SIZE)
        set_plain_text(figure_axis.label, axis.label)
    ax.grid(color=GRID_COLOR, linewidth=0.8)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, pad=5, labelsize=9, labelcolor=MUTED_COLOR)

    width = 72 * ax.bbox.width / ax.figure.dpi  # points
    title = ax.set_title("", loc="left", fontsize=_TITLE_FONT_SIZE, color=TEXT_COLOR, pad=9)
    set_plain_text(title, chart.title, 0.87 * width)
    artists = [(mark.label, _draw_mark(mark, ax)) for mark in chart.marks]
    for annotation in chart.annotations:
        _draw_annotation(annotation, ax, 0.87 * width)
    _draw_legend([(label, artist) for label, artist in artists if label], chart.note, ax, width)


def _draw_mark(mark: Mark, ax: Axes) -> Artist:
    style, x, y = mark.style, np.asarray(mark.x, float), np.asarray(mark.y, float)
    properties: dict[str, Any] = {"color": style.color, "alpha": style.opacity, "zorder": 2, "label": mark.label}
    if style.shape == "area":
        return ax.fill(x, y, linewidth=0, **properties)[0]
    if style.shape == "dots":
        return ax.plot(x, y, "o", markersize=style.size, markeredgewidth=0, **properties)[0]
    dashes = (0, style.dashes) if style.dashes else "-"
    return ax.plot(x, y, linewidth=style.size, linestyle=dashes, solid_capstyle="butt", **properties)[0]


def _draw_annotation(annotation: Annotation, ax: Axes, max_width: float) -> None:
    is_start = annotation.anchor == "start"
    text = ax.annotate(
        "",
        (annotation.x, annotation.y),
        (3 if is_start else -3, 4 if annotation.is_above else -4),
        textcoords="offset points",
        ha="left" if is_start else "right",
        va="bottom" if annotation.is_above else "top",
        size=8,
        color=TEXT_COLOR,
        bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
        in_layout=False,
    )
    set_plain_text(text, annotation.text, max_width)


def _draw_legend(entries: list[tuple[str, Artist]], note: str, ax: Axes, width: float) -> None:
    """Draw the legend and the note below the axes, where they cover no data."""
    labels = [label for label, _ in entries]
    column_count = _choose_legend_column_count(labels, width)
    if entries:
        legend = ax.legend(
            [artist for _, artist in entries],
            ["label"] * len(entries),
            loc="upper left",
            bbox_to_anchor=(0, 0),
            bbox_transform=offset_copy(ax.transAxes, ax.get_figure(root=True), y=-38, units="points"),
            ncols=column_count,
            fontsize=_SMALL_FONT_SIZE,
            labelcolor=TEXT_COLOR,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            columnspacing=1.4,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            set_plain_text(text, label, min(_MAX_LABEL_WIDTH, width - 30))
    if note:
        offset = 41 + 1.52 * _SMALL_FONT_SIZE * ceil(len(entries) / column_count)
        caption = ax.annotate("", (0, 0), (0, -offset), "axes fraction", "offset points", va="top", size=8)
        set_plain_text(caption, note)  # for its fonts
        caption.set(text=fill(escape_control_characters(note), int(width / 5) + 1), color=MUTED_COLOR)


def _choose_legend_column_count(labels: list[str], width: float) -> int:
    """Use one row if that fits in `width` points, and otherwise as near to three rows as fits."""
    label_widths = np.minimum([4.6 * len(label) for label in labels], _MAX_LABEL_WIDTH)
    for count in (len(labels), *range(ceil(len(labels) / 3), 1, -1)):
        if count and sum(column.max() + 38 for column in np.array_split(label_widths, count)) <= width + 12:
            return count
    return 1
