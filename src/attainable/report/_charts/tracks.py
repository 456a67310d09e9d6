"""Charts of one board's fits at regular dates."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from attainable._boards import Board
from attainable.report._charts import chart as charts
from attainable.report._charts import progress
from attainable.report._charts.axes import Axis, format_count_tick, to_day_numbers
from attainable.report._charts.chart import Chart, Mark, Style, to_polygon
from attainable.report._charts.score_axis import build_score_axis

_MAX_DOTTED_SNAPSHOTS = 60

_LIMIT_BAND, _LIMIT = (
    Style("area", charts.SKY, opacity=0.3),
    Style("line", charts.TEXT_COLOR, 1.2, dashes=charts.DASHED),
)
_ACTUAL = Style("dots", charts.ORANGE, 4.5)


def build_track_charts(board: Board, summary: pd.DataFrame, extension: str) -> list[Chart]:
    """Return how the estimates moved, and what a horizon later by `extension` would gain.

    `summary` holds the board's rows of `Track.summary()`.
    """
    if summary["date"].notna().any():
        positions, row_positions = to_day_numbers(summary["date"].to_numpy()), to_day_numbers(board.times)
        x = Axis.from_values("Date of the fit", positions, "date")
    else:
        positions, row_positions = summary["submissions"].to_numpy(float), np.arange(1.0, len(board) + 1)
        x = Axis.from_values("Submissions at the fit", positions, "count", format_count_tick)
    summary = summary.assign(position=positions)
    return [_build_history_chart(board, summary, row_positions, x), _build_extension_chart(summary, extension, x)]


def _build_history_chart(
    board: Board, summary: pd.DataFrame, row_positions: Shaped[np.ndarray, " row"], x: Axis
) -> Chart:
    limits, forecasts = summary.dropna(subset="limit_0.5"), summary.dropna(subset="forecast_0.5")
    y = build_score_axis(board, _select_range_scores(summary, limits))
    marks = []
    for rows, name, band, line in (
        (limits, "limit", _LIMIT_BAND, _LIMIT),
        (forecasts, "forecast", charts.NARROW_BAND, progress.FORECAST),
    ):
        if len(rows):
            positions, low, median, high = (
                rows[["position", f"{name}_0.05", f"{name}_0.5", f"{name}_0.95"]].to_numpy().T
            )
            if len(rows) == 1:  # a band needs a width
                positions = positions + np.array([-0.02, 0.02]) * (x.high - x.low)
                low, median, high = np.repeat([low, median, high], 2, axis=1)
            marks.append(Mark(band, *to_polygon(positions, low, high), f"{name.capitalize()}, 90%"))
            marks.append(Mark(line, positions, median, f"{name.capitalize()}, median"))
    annotations = []
    if len(board):
        step_x, step_y = progress.build_record_line(board, row_positions, 0, progress.MAX_DOTS)
        end = max(step_x[-1], summary["position"].max())
        marks.append(Mark(progress.RECORD, np.append(step_x, end), np.append(step_y, step_y[-1]), "Record"))
        annotations = progress.build_record_labels(board, row_positions, x, y)
    if summary["actual"].notna().any():
        marks.append(Mark(_ACTUAL, summary["position"], summary["actual"], "Record at that fit's horizon"))

    sentences = ["Each forecast is drawn at the date of its fit." if len(limits) else "No fit has an estimate."]
    if not y.is_in_range(limits[["limit_0.05", "limit_0.95"]].to_numpy()).all():
        sentences.append("Early intervals run off the chart.")
    return Chart(board.name, x, y, marks, " ".join(sentences), annotations)


def _select_range_scores(summary: pd.DataFrame, limits: pd.DataFrame) -> Float[np.ndarray, " score"]:
    """Early fits have poor records and wide intervals, which would compress the later ones."""
    rows = limits if len(limits) else summary
    intervals = limits[["limit_0.05", "limit_0.95"]].iloc[len(limits) // 2 :]
    return np.concatenate([rows["best"].iloc[len(rows) // 10 :], summary["final"], intervals.to_numpy().ravel()])


def _build_extension_chart(summary: pd.DataFrame, extension: str, x: Axis) -> Chart:
    positions, gains = summary["position"], summary["extension_gain"]
    line = charts.get_series_style(2)
    marks = [Mark(line, positions, gains)]
    if len(summary) <= _MAX_DOTTED_SNAPSHOTS:
        marks.append(Mark(Style("dots", line.color, 4), positions, gains))
    y = Axis.from_values("Mean further gain in the record", np.append(gains.iloc[len(gains) // 10 :], 0))
    return Chart(f"What extending the horizon by {extension} would gain", x, y, marks)
