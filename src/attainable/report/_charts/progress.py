"""The chart of one board: its submissions and record, the limit, the forecast, and in a backtest what followed."""

from typing import Literal

import numpy as np
from jaxtyping import Float, Int

from attainable._boards import Board
from attainable._util.errors import InputError
from attainable._util.formatting import format_count
from attainable._util.text import truncate_middle
from attainable.records import LEVELS, BoardFit, Forecast
from attainable.records._formatting import format_score
from attainable.report._charts import chart as charts
from attainable.report._charts.axes import Axis, format_count_tick, to_day_numbers
from attainable.report._charts.chart import Annotation, Chart, Mark, Style, sample_indices, to_polygon, to_step_line
from attainable.report._charts.checks import build_model_check_chart
from attainable.report._charts.score_axis import build_score_axis

Along = Literal["date", "submission"]
Positions = Float[np.ndarray, " point"]  # on the x axis

MAX_DOTS = 5000
_MAX_LINEAR_HORIZON = 20  # times the submissions so far; a longer forecast gets a logarithmic axis
_OUTLIER_THRESHOLD = 5  # times the median distance from the best score
_MAX_LABELS, _MAX_LABEL_LENGTH = 7, 26
_MIN_LABEL_SPACING = 0.075  # of the y axis

RECORD, _LATER_RECORD_STYLE = Style("line", charts.BLUE, 1.8), Style("line", charts.ORANGE, 1.8)
FORECAST = Style("line", charts.MUTED_COLOR, 1.1)
LIMIT_90, LIMIT_50 = Style("line", charts.TEXT_COLOR, 1.1), Style("line", charts.SKY, 8)
LIMIT_MEDIAN, _LIMIT_LEVEL = Style("dots", charts.TEXT_COLOR, 5), Style("line", charts.BLUE, 0.9, 0.7, charts.DOTTED)
_TARGET, _BOUND = Style("line", charts.GREEN, 1.2, dashes=charts.DASHED), Style("line", charts.RED, 1, dashes=(8, 3))


def build_board_charts(
    result: BoardFit, full_board: Board | None, include_check: bool, max_dots: int = MAX_DOTS
) -> list[Chart]:
    """Return the progress chart, and with `include_check` the model check if the board has one."""
    check = build_model_check_chart(result) if include_check else None
    return [build_progress_chart(result, full_board, max_dots=max_dots), *([check] if check else [])]


def build_progress_chart(
    result: BoardFit, full_board: Board | None = None, along: Along | None = None, max_dots: int = MAX_DOTS
) -> Chart:
    """In a backtest, `full_board` also has the rows after the cut."""
    board, estimate = result.board, result.estimate
    full_board, forecast = full_board or board, estimate.forecast if estimate else None
    along = along or _choose_time_axis(board, full_board, forecast)
    if along not in ("date", "submission") or (along == "date" and not board.has_dates):
        raise InputError(f"Board {board.name!r} cannot be plotted along {along!r}. Use along='submission'.")
    x, row_positions, forecast_positions = _build_time_axis(board, full_board, forecast, along)
    target = board.target if result.settings.request.target is None else result.settings.request.target
    y = build_score_axis(board, _select_range_scores(result, full_board, target))

    last_row, dot_rows = len(board) - 1, _select_dot_rows(board, y, max_dots)
    marks = []
    if forecast:
        marks += _build_forecast_marks(np.append(row_positions[last_row], forecast_positions), board, forecast)
    if estimate:
        marks += _build_limit_marks(row_positions[last_row], x.high, estimate.limit)
    if len(board):
        marks.append(
            Mark(_get_dot_style(len(dot_rows)), row_positions[dot_rows], board.scores[dot_rows], "Submissions")
        )
        marks.append(Mark(RECORD, *build_record_line(board, row_positions, 0, max_dots), "Record"))
    if len(full_board) > len(board):
        followed = build_record_line(full_board, row_positions, max(last_row, 0), max_dots)
        marks.append(Mark(_LATER_RECORD_STYLE, *followed, "What followed"))

    omissions = _describe_omitted_dots(board, y, len(dot_rows))
    for name, score, style in ("Target", target, _TARGET), ("Bound", board.bound, _BOUND):
        if score is not None and y.is_in_range(score):
            marks.append(Mark(style, [x.low, x.high], [score, score], f"{name}, {format_score(board, score)}"))
        elif score is not None:
            omissions.append(f"the {name.lower()} of {format_score(board, score)}")
    annotations = build_record_labels(full_board, row_positions, x, y)
    return Chart(board.name, x, y, marks, _format_note(result, omissions), annotations)


def build_record_line(board: Board, row_positions: Positions, start_row: int, max_steps: int) -> charts.Vertices:
    """Return the step line of the record from `start_row` to the board's last row."""
    rows = board.record_rows[np.searchsorted(board.record_rows, start_row, side="right") - 1 :]
    rows = rows[sample_indices(len(rows), max_steps)]
    x = row_positions[np.append(np.maximum(rows, start_row), len(board) - 1)]
    return to_step_line(x, board.scores[np.append(rows, rows[-1])])


def build_record_labels(board: Board, row_positions: Positions, x: Axis, y: Axis) -> list[Annotation]:
    """Label the latest visible records, skipping any whose label would overlap a later one's."""
    if board.labels is None:
        return []
    rows = board.record_rows[::-1]
    rows = rows[(board.labels[rows] != "") & y.is_in_range(board.scores[rows]) & x.is_in_range(row_positions[rows])]
    annotations: list[Annotation] = []
    while len(rows) and len(annotations) < _MAX_LABELS:
        position, score = row_positions[rows[0]], board.scores[rows[0]]
        # Nothing is drawn before a record on its better side. In the left half, the label goes after it instead.
        is_before = bool(x.to_fractions(position) > 0.5)
        is_above = is_before == (board.direction == "max")
        text = truncate_middle(board.labels[rows[0]], _MAX_LABEL_LENGTH)
        annotations.append(Annotation(position, score, text, "end" if is_before else "start", is_above))
        rows = rows[np.abs(y.to_fractions(board.scores[rows]) - y.to_fractions(score)) >= _MIN_LABEL_SPACING]
    return annotations


def _format_note(result: BoardFit, omissions: list[str]) -> str:
    """A figure is often shared without its report, so it carries its own caveats."""
    sentences = []
    if result.estimate is None:
        sentences.append(f"No estimate. {result.reason}")
    elif not result.estimate.limit_determined:
        sentences.append("The limit rests mostly on the prior.")
    if omissions:
        sentences.append(f"Not shown: {'; '.join(omissions)}.")
    return " ".join(sentences)


def _choose_time_axis(board: Board, full_board: Board, forecast: Forecast | None) -> Along:
    """Use submissions if the backtest's horizon is a row count."""
    has_count_horizon = len(full_board) > len(board) and board.until is None
    use_dates = board.has_dates and not has_count_horizon and not _is_long_horizon(full_board, forecast)
    return "date" if use_dates else "submission"


def _is_long_horizon(board: Board, forecast: Forecast | None) -> bool:
    return forecast is not None and forecast.ahead[-1] > _MAX_LINEAR_HORIZON * max(len(board), 10)


def _build_time_axis(
    board: Board, full_board: Board, forecast: Forecast | None, along: Along
) -> tuple[Axis, Positions, Positions]:
    """Return the axis, the positions of the rows, and the positions of the forecast's points."""
    if along == "date" and len(full_board):
        rows = to_day_numbers(full_board.times)
        points = to_day_numbers(forecast.dates) if forecast and forecast.dates is not None else np.empty(0)
        return Axis.from_values("Date", [rows[0], rows[-1], *points], "date"), rows, points
    points = len(board) + forecast.ahead if forecast else np.empty(0)
    extent = [1, len(full_board) or 1, *points]
    is_log = _is_long_horizon(full_board, forecast)
    axis = Axis.from_values("Submission", extent, "log" if is_log else "count", format_count_tick)
    return axis, np.arange(1.0, len(full_board) + 1), points


def _select_range_scores(result: BoardFit, full_board: Board, target: float | None) -> list[float]:
    """Return the scores that the y axis must cover: the limit and the better submissions, without outliers."""
    board = result.board if len(result.board) else full_board
    if (best := board.best) is None:
        return []
    limits = result.estimate.limit.values() if result.estimate else ()
    scores = [best, full_board.scores[full_board.record_rows[-1]], *limits]
    future_range = max(scores) - min(scores)

    distances = board.sign * (board.scores - best)
    ordered = np.sort(distances[distances > 0]) if distances.any() else distances
    quartile, median = ordered[(len(ordered) - 1) // 4], ordered[(len(ordered) - 1) // 2]
    early_record = distances[: len(board) // 10 + 1].min()
    cutoff = max(min(early_record, _OUTLIER_THRESHOLD * median), min(quartile, 8 * future_range), 3 * future_range)
    if len(board) < 100 or not future_range:  # each of a few rows matters, and without an estimate only rows are drawn
        cutoff = max(cutoff, 2.5 * median)
    past_range = ordered[-1] if ordered[-1] < 1.5 * cutoff else ordered[ordered <= cutoff].max(initial=0)

    scores.append(best + board.sign * past_range)
    span = future_range + past_range or abs(best)
    for level, max_distance in (target, 3 * span), (board.bound, future_range + span / 2):
        scores += [level] if level is not None and abs(level - best) <= max_distance else []
    return scores


def _select_dot_rows(board: Board, y: Axis, max_dots: int) -> Int[np.ndarray, " dot"]:
    """Above `max_dots`, keep the records and an even sample, which preserves the density."""
    rows = np.flatnonzero(y.is_in_range(board.scores))
    if len(rows) <= max_dots:
        return rows
    record_rows = board.record_rows[y.is_in_range(board.scores[board.record_rows])][-max_dots // 4 :]
    return np.union1d(rows[sample_indices(len(rows), max_dots - len(record_rows))], record_rows)


def _get_dot_style(dot_count: int) -> Style:
    size, opacity = (4.5, 0.75) if dot_count < 100 else (3.5, 0.6) if dot_count < 1000 else (2.5, 0.45)
    return Style("dots", "#8a94a0", size, opacity)


def _describe_omitted_dots(board: Board, y: Axis, dot_count: int) -> list[str]:
    in_range_count = int(y.is_in_range(board.scores).sum())
    counts = {"worse than this range": len(board) - in_range_count, "thinned out": in_range_count - dot_count}
    return [f"{format_count(count, 'submission')} {cause}" for cause, count in counts.items() if count]


def _build_forecast_marks(x: Positions, board: Board, forecast: Forecast) -> list[Mark]:
    paths = dict(zip(LEVELS, np.vstack([np.full(len(LEVELS), board.best), forecast.path]).T, strict=True))
    return [
        Mark(charts.WIDE_BAND, *to_polygon(x, paths[0.05], paths[0.95]), "Forecast, 90%"),
        Mark(charts.NARROW_BAND, *to_polygon(x, paths[0.25], paths[0.75]), "Forecast, 50%"),
        Mark(FORECAST, x, paths[0.5], "Forecast, median"),
    ]


def _build_limit_marks(start: float, end: float, limit: dict[float, float]) -> list[Mark]:
    return [
        Mark(_LIMIT_LEVEL, [start, end], [limit[0.5]] * 2),
        Mark(LIMIT_90, [start] * 2, [limit[0.05], limit[0.95]], "Limit, 90%"),
        Mark(LIMIT_50, [start] * 2, [limit[0.25], limit[0.75]], "Limit, 50%"),
        Mark(LIMIT_MEDIAN, [start], [limit[0.5]], "Limit, median"),
    ]
