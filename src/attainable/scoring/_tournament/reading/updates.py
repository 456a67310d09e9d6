"""Updated forecasts: the fraction of a question's score that each submission accounts for."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from attainable._tables import (
    find_blank_cells,
    find_column,
    get_source_name,
    match_columns,
    parse_times,
    raise_on_invalid_cell,
)
from attainable._util.errors import InputError
from attainable.scoring._tournament.reading.layouts import Layout
from attainable.scoring._tournament.reading.options import TableOptions
from attainable.scoring._tournament.reading.submissions import Submissions


class ForecastTimes(NamedTuple):
    """Times as numbers, in microseconds if they are dates. NaN marks one that is not given.

    Attributes:
        start: When the forecast was made.
        end: When it was withdrawn.
        open: When the question opened.
        close: When it closed, which may be early if it resolved.
        scheduled_close: When it was due to close.
    """

    start: Float[np.ndarray, " row"]
    end: Float[np.ndarray, " row"]
    open: Float[np.ndarray, " question"]
    close: Float[np.ndarray, " question"]
    scheduled_close: Float[np.ndarray, " question"]


def read_schedule(layout: Layout, options: TableOptions, notes: list[str]) -> ForecastTimes | None:
    """None if the table has no times of forecasts."""
    frame, patterns = layout.frame, options.patterns
    if not options.time:
        if options.updates == "average" or (options.updates and not options.is_export):
            raise InputError(
                f"--updates needs the time of each forecast. Name that column of {get_source_name(frame)} with --time."
            )
        return None
    start_cells = frame[find_column(frame, options.time)]
    start_times = parse_times(start_cells, options.date_order)
    if start_times.remark:
        notes.append(f"The times in the column {start_cells.name!r} were read {start_times.remark}.")

    def parse_optional_times(cells: pd.Series | None, count: int) -> Float[np.ndarray, " time"]:
        if cells is None or find_blank_cells(cells).all():
            return np.full(count, np.nan)
        times = parse_times(cells, options.date_order).values
        if times.dtype.kind != start_times.values.dtype.kind:
            raise InputError(
                f"The columns {start_cells.name!r} and {cells.name!r} mix dates and step numbers. Use one form in both."
            )
        return _to_numbers(times)

    start = _to_numbers(start_times.values)
    has_forecast = frame[layout.value_columns].notna().any(axis=1).to_numpy()
    raise_on_invalid_cell(
        start_cells.astype("str").fillna(""), np.isnan(start) & has_forecast, "is not a time. Fill it in."
    )
    end_cells = next((frame[name] for name in match_columns(frame, patterns.end_time)), None)
    open_time, close, scheduled_close = (
        parse_optional_times(layout.questions.read_column(pattern, "time"), len(layout.questions.names))
        for pattern in (patterns.open_time, patterns.close_time, patterns.scheduled_close_time)
    )
    close = np.where(np.isnan(close), scheduled_close, close)
    scheduled_close = np.where(np.isnan(scheduled_close), close, scheduled_close)
    end = parse_optional_times(end_cells, len(frame))
    return ForecastTimes(start, end, open_time, np.minimum(close, scheduled_close), scheduled_close)


def compute_fractions(
    layout: Layout,
    submissions: Submissions,
    schedule: ForecastTimes | None,
    is_scored: Bool[np.ndarray, " question"],
    options: TableOptions,
    notes: list[str],
) -> Float[np.ndarray, " submission"]:
    """For each submission, the fraction of its question's score that it decides. The rest is paid as a skip."""
    pair_keys = submissions.forecaster_index * len(is_scored) + submissions.question_index
    if schedule is None:
        fractions = is_scored[submissions.question_index].astype(float)
        if not np.diff(np.sort(pair_keys)).all():  # several times faster than the hash table of `duplicated`
            if not options.is_export:
                _raise_on_repeat(layout, submissions.row_index[pd.Index(pair_keys).duplicated().argmax()])
            fractions[pd.Index(pair_keys).duplicated(keep="last")] = 0
            notes.append("The export has no times, so each forecaster's last row for a question was scored.")
        return fractions

    start = schedule.start[submissions.row_index]
    order = np.lexsort((_rank_equal_times(layout, submissions, pair_keys, start, options), start, pair_keys))
    start, end, question_index = (
        start[order],
        schedule.end[submissions.row_index][order],
        submissions.question_index[order],
    )
    is_counted, close = is_scored[question_index], schedule.close[question_index]
    next_start = np.where(np.diff(pair_keys[order], append=-1) == 0, np.roll(start, -1), np.inf)
    is_late = start > close
    counts = {"Forecasts left out for being made after their question closed": (is_counted & is_late).sum()}

    if options.updates == "average":
        open_time, close, scheduled_close = (
            times[question_index] for times in _fill_periods(schedule, question_index, start, is_scored, notes)
        )
        durations = np.fmin(np.minimum(next_start, close), end) - np.maximum(start, open_time)
        # The divisor is the scheduled period. An early close depends on the outcome, so dividing by the actual period
        # would give one outcome more weight, and reward forecasts that are biased towards it.
        periods = scheduled_close - open_time
        fractions = np.maximum(durations, 0) / np.where(periods > 0, periods, np.inf)
        notes.append(
            "Scores are averaged over the time that each question was open. Time without a forecast is paid as a skip."
        )
    else:
        is_last = ~is_late & (np.isinf(next_start) | (next_start > close))
        is_withdrawn = np.where(np.isnan(close), end <= start.max(initial=-np.inf), end < close)
        fractions = (is_last & ~is_withdrawn).astype(float)
        counts["Forecasts replaced by a later one, since only the last counts (see --updates)"] = (
            is_counted & ~is_late & ~is_last
        ).sum()
        counts["Last forecasts that were withdrawn before the close, paid as skips"] = (
            is_counted & is_last & is_withdrawn
        ).sum()
        counts["Questions that closed early, on which only --updates average is proper"] = (
            is_scored & (schedule.close < schedule.scheduled_close)
        ).sum()
    notes.extend(f"{description}: {count:,}." for description, count in counts.items() if count)
    return (fractions * is_counted)[order.argsort()]


def _to_numbers(times: Shaped[np.ndarray, " time"]) -> Float[np.ndarray, " time"]:
    return np.where(np.isnat(times), np.nan, times.astype("int64")) if times.dtype.kind == "M" else times


def _raise_on_repeat(layout: Layout, row_index: int) -> None:
    if (
        layout.forecaster_index.shape[1] == 1
        and layout.key_column.name != layout.value_columns[0]
        and len(layout.forecaster_names) > 1
    ):
        problem = "has already forecast this question. Keep only the forecast that counts"
    else:
        problem = "comes twice. If each row is one person's forecast, name the column of people with --forecaster"
    hint = "For updates, name the column of times with --time; for a row for each option, give --option."
    raise_on_invalid_cell(layout.key_column.iloc[[row_index]], np.array([True]), f"{problem}. {hint}")


def _rank_equal_times(
    layout: Layout,
    submissions: Submissions,
    pair_keys: Int[np.ndarray, " submission"],
    start: Float[np.ndarray, " submission"],
    options: TableOptions,
) -> Int[np.ndarray, " submission"]:
    """Order forecasts that have the same time by their rows, if the other forecasts show that the rows are in order."""
    order = np.lexsort((start, pair_keys))
    is_tied = (np.diff(pair_keys[order]) == 0) & (np.diff(start[order]) == 0)
    if options.is_export or not is_tied.any():
        return submissions.row_index
    in_row_order = np.argsort(pair_keys, kind="stable")
    steps = np.diff(start[in_row_order])[np.diff(pair_keys[in_row_order]) == 0]
    if (steps > 0).any() != (steps < 0).any():
        return submissions.row_index * (1 if (steps > 0).any() else -1)
    ends = np.r_[submissions.starts[1:], len(submissions.values)]
    for first, second in zip(order[:-1][is_tied], order[1:][is_tied], strict=True):
        earlier, later = (submissions.values[submissions.starts[index] : ends[index]] for index in (first, second))
        if not np.array_equal(earlier, later, equal_nan=True):
            problem = (
                "has two different forecasts of one question at the same time. Keep one, or give more exact times."
            )
            raise_on_invalid_cell(layout.key_column.iloc[[submissions.row_index[second]]], np.array([True]), problem)
    return submissions.row_index


def _fill_periods(
    schedule: ForecastTimes,
    question_index: Int[np.ndarray, " submission"],
    start: Float[np.ndarray, " submission"],
    is_scored: Bool[np.ndarray, " question"],
    notes: list[str],
) -> tuple[Float[np.ndarray, " question"], ...]:
    """The open, close and scheduled close times, taken from the forecasts where the table does not give them."""
    times = pd.DataFrame({"question": question_index, "time": start}).drop_duplicates().sort_values("time")
    times["step"] = times.groupby("question")["time"].diff()
    spans = times.groupby("question").agg(first=("time", "min"), last=("time", "max"), step=("step", "median"))
    first, last, step = spans.reindex(range(len(is_scored))).to_numpy().T
    if count := (is_scored & np.isnan(schedule.open)).sum():
        notes.append(f"Questions without an open_time, taken to open at their first forecast: {count:,}.")
    if count := (is_scored & np.isnan(schedule.close)).sum():
        notes.append(
            f"Questions without a close_time, taken to close one median interval after their last forecast: {count:,}."
        )
    default_close = last + np.where(np.isnan(step), 1, step)
    periods = (schedule.open, first), (schedule.close, default_close), (schedule.scheduled_close, default_close)
    return tuple(np.where(np.isnan(given), default, given) for given, default in periods)
