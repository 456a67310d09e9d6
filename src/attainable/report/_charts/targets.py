"""The chart that ranks boards by when they reach their targets."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped

from attainable._util.errors import InputError
from attainable._util.formatting import format_count
from attainable._util.text import truncate_middle
from attainable.records import Fit
from attainable.records._formatting import format_probability
from attainable.report._charts import chart as charts
from attainable.report._charts.axes import Axis, format_count_tick, to_day_numbers
from attainable.report._charts.chart import Annotation, Chart, Mark, Style, to_segments

MAX_ROWS = 25
MIN_DATED_CHANCE = 0.01  # below it, too few draws reach the target to give a date
_MIN_PENDING_ROWS = 18  # leaves rows for boards that have not reached their target
_MAX_NAME_LENGTH = 28
_MAX_RANGE = 2  # times the longest median wait among the boards that probably reach their target

_REACHED = Style("dots", charts.GREEN, 8)
_PROBABLE, _IMPROBABLE = Style("line", charts.BLUE, 2.5), Style("line", charts.MUTED_COLOR, 1.2, dashes=charts.DASHED)


def build_target_chart(fit: Fit) -> Chart:
    """Draw a row for each of the first boards of `fit.rank_by_target()`, along dates if any of them has dates."""
    ranking = fit.rank_by_target()
    if ranking.empty:
        raise InputError("No board has a target. Fit with target=, or call fit.asking(target=...).")
    rows = _select_rows(ranking[ranking["chance_ever"].notna()]).copy()
    rows.loc[rows["chance_ever"] < MIN_DATED_CHANCE, ["wait_submissions", "date_0.05", "date_0.5", "date_0.95"]] = None
    is_reached, chance = rows["reached"].to_numpy(bool), rows["chance_ever"].to_numpy(float)
    is_probable = chance >= 0.5
    as_of = to_day_numbers(fit.table.histories.as_of[rows["index"].to_numpy()])
    if has_dates := bool(np.isfinite(as_of).any()):
        low, median, high = (to_day_numbers(rows[f"date_{level}"].to_numpy("M8[us]")) for level in (0.05, 0.5, 0.95))
        x = _build_date_axis(as_of, median, high, is_probable & ~is_reached)
    else:
        low = median = high = rows["wait_submissions"].to_numpy(float)
        x = Axis.from_values("Further submissions", np.append(median, 0), "count", format_count_tick)
    y = -np.arange(len(rows), dtype=float)

    marks = []
    for is_selected, style, label in (
        (is_probable & ~is_reached, _PROBABLE, "Probably reachable"),
        (~is_probable, _IMPROBABLE, "Probably out of reach"),
    ):
        if is_selected.any():
            ends = np.fmin(high[is_selected], x.high)  # a date that is too far off to compute runs off the chart
            marks.append(Mark(style, to_segments(low[is_selected], ends), to_segments(*[y[is_selected]] * 2)))
            marks.append(Mark(Style("dots", style.color, 7), median[is_selected], y[is_selected], label))
    if is_reached.any():
        marks.append(Mark(_REACHED, median[is_reached], y[is_reached], "Reached"))
    labels = [
        Annotation(x.low, position, _format_label(row))
        for position, row in zip(y, rows.to_dict("records"), strict=True)
    ]

    note = f"Dots are medians{' and lines are 90% intervals' * has_dates}, given that the target can be reached."
    if omitted_count := len(ranking) - len(rows):
        note += f" Not shown: {format_count(omitted_count, 'more board')}."
    return Chart(
        "When each board reaches its target", x, Axis("", 0.6 - max(len(rows), 1), 0.8, "rows"), marks, note, labels
    )


def _select_rows(ranking: pd.DataFrame) -> pd.DataFrame:
    """Keep the latest boards to have reached their targets, and the next ones."""
    reached_count = int(ranking["reached"].sum())
    pending_count = min(len(ranking) - reached_count, _MIN_PENDING_ROWS)
    start = max(reached_count + pending_count - MAX_ROWS, 0)
    return ranking.iloc[start : start + MAX_ROWS]


def _build_date_axis(
    as_of: Shaped[np.ndarray, " board"],
    median: Shaped[np.ndarray, " board"],
    high: Shaped[np.ndarray, " board"],
    is_expected: Bool[np.ndarray, " board"],
) -> Axis:
    """Cover the intervals, but not the tails of decades that would compress the medians."""
    now = np.nanmax(as_of)
    medians = median[is_expected] if np.isfinite(median[is_expected]).any() else median
    max_wait = np.nanmax(np.append(medians - now, 1))
    return Axis.from_values("Date", [now, *np.minimum(np.append(median, high), now + _MAX_RANGE * max_wait)], "date")


def _format_label(row: dict) -> str:
    name, date, wait = truncate_middle(row["board"], _MAX_NAME_LENGTH), row["date_0.5"], row["wait_submissions"]
    day = "" if pd.isna(date) else str(date.to_datetime64().astype("M8[D]"))
    if row["reached"]:
        return f"{name}: reached {day}".rstrip()
    chance = f"{format_probability(row['chance_ever'])} chance"
    return f"{name}: {chance}" + (f", {day}" if day else "" if np.isnan(wait) else f", after {wait:,.0f}")
