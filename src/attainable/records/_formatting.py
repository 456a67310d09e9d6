"""Results as text, for the terminal, notebooks and the report alike."""

import math
from collections import Counter
from html import escape
from typing import Protocol

import numpy as np
import pandas as pd

from attainable._boards import Board
from attainable._util.formatting import format_count
from attainable._util.text import escape_control_characters, truncate_middle
from attainable._util.text_tables import format_html_table, format_table
from attainable.records._arrays import DAY
from attainable.records._estimates import BoardRow, Estimate, Forecast, Quantiles, SignificantGain, Target
from attainable.records._table import FitTable

PREVIEW_ROW_COUNT = 10
_MAX_REPR_WIDTH = 120
_MAX_NAME_LENGTH = 40
KIND_DESCRIPTIONS = {
    "independent": "independent draws",
    "search": "an adaptive search that saturates",
    "learning": "entrants who learn from each other",
    "s_curve": "a field that climbs an S-curve",
}
_UNIT_SUFFIXES = {"percent": "%", "seconds": " s", None: ""}
_MIN_REPORTED_PROBABILITY = 0.01
MAX_REPORTED_DAYS = 36_500  # an estimated date over a century away is not shown


class HasTable(Protocol):
    """A `Fit`."""

    table: FitTable


def format_board(result: BoardRow) -> str:
    return "\n".join([f"{escape_control_characters(result.board.name)}:", *format_summary(result)])


def format_summary(result: BoardRow) -> list[str]:
    """Return sentences with everything that is known of one board, the forecast first."""
    board, estimate, room = result.board, result.estimate, result.room
    if estimate is None or room is None:
        sentences = [f"No estimate ({result.status}). {result.reason}", *_format_progress(result)]
        return [*sentences, _format_target(result, result.target, None)] if result.target else sentences
    sentences = [
        _format_forecast(result, estimate.forecast),
        *_format_progress(result),
        f"The best attainable score is about {format_interval(result, estimate.limit, ' (90% interval: ')}.",
        _format_room(result, estimate, room[0.5]),
        *_format_evidence(estimate),
    ]
    if board.ensemble_score is not None and result.settings.model.limit is None:
        sentences.append(_format_ensemble(board, board.ensemble_score))
    if estimate.target:
        sentences.insert(1, _format_target(result, estimate.target, estimate.forecast))
    if estimate.significant_gain:
        sentences.append(_format_significant_gain(result, estimate.significant_gain))
    return sentences + _format_as_of(result)


def format_fit(fit: HasTable) -> str:
    if not len(fit.table):
        return format_overview(fit)
    if len(fit.table) == 1:
        return format_board(BoardRow(fit.table, 0))
    return f"{format_overview(fit)}\n90% intervals:\n{format_table(build_preview_rows(fit), _MAX_REPR_WIDTH)}"


def format_overview(fit: HasTable) -> str:
    statuses = Counter(fit.table.statuses.tolist())
    estimated_count = statuses.pop("ok", 0)
    determined_count = int(fit.table.answers.limit_determined.sum())
    text = f"{format_count(len(fit.table), 'board')}: {estimated_count:,} with an estimate."
    if determined_count:
        text += f" The data determine the limit on {determined_count:,}."
    if undetermined_count := estimated_count - determined_count:
        text += f" On {undetermined_count:,} the limit is not determined: the data narrow its prior too little."
    if kinds := Counter(filter(None, fit.table.answers.kind.tolist())):
        text += f" Likeliest kinds: {', '.join(f'{count:,} {name}' for name, count in kinds.most_common())}."
    if statuses:
        text += f" Without an estimate: {', '.join(f'{count:,} {name}' for name, count in statuses.most_common())}."
    as_of = fit.table.histories.as_of[fit.table.answers.has_estimate]
    if len(as_of := as_of[~np.isnat(as_of)]):
        first, last = format_date(as_of.min()), format_date(as_of.max())
        text += f" Forecasts are as of {first if first == last else f'dates from {first} to {last}'}."
    return text


def build_preview_rows(fit: HasTable) -> list[list[str]]:
    """Return a header and the first few boards as text, those with an estimate first."""
    rows, has_repeated_names = [], not pd.Index(fit.table.names).is_unique  # as the snapshots of a track have
    for index in np.argsort(fit.table.statuses != "ok", kind="stable")[:PREVIEW_ROW_COUNT]:
        result = BoardRow(fit.table, index)
        row = {"board": result.board.name}
        if has_repeated_names:
            row["as of"] = format_date(result.as_of) or f"row {len(result.board):,}"
        row["best"] = format_result_score(result, result.board.best)
        if result.best_label:
            row["label"] = format_name(result.best_label)
        row["limit"] = result.status
        if estimate := result.estimate:
            row["limit"] = format_range(result, estimate.limit)
            row["set by"] = "data" if estimate.limit_determined else "prior"
            if forecast := estimate.forecast:
                row["forecast"] = format_range(result, forecast.quantiles)
                row["new record"] = format_probability(forecast.chance_of_record)
            if estimate.significant_gain and estimate.significant_gain.chance_by_horizon is not None:
                row["beyond noise"] = format_probability(estimate.significant_gain.chance_by_horizon)
        rows.append(row)
    table = pd.DataFrame(rows).fillna("")
    return [list(table), *table.to_numpy().tolist()]


def build_ranking_rows(fit: HasTable, ranking: pd.DataFrame) -> list[list[str]]:
    """Return the first few rows of `Fit.rank_by_target` as text, header first."""
    rows = [["board", "target", "by horizon", "ever", "when", "90% interval"]]
    for index in ranking["index"][:PREVIEW_ROW_COUNT]:
        result = BoardRow(fit.table, index)
        target, forecast = result.target, result.estimate and result.estimate.forecast
        cells = ["", "", result.status, ""]
        if target and target.reached:
            label = format_name(target.reached_label or "")
            cells = ["", "reached", format_date(target.reached_date), f"(by {label})" if label else ""]
        elif target and _is_beyond_bound(result.board, target.score):
            cells = ["", "", "beyond the bound", ""]
        elif target:
            by_horizon = format_probability(forecast.chance_of_target or 0) if forecast else ""
            cells = [by_horizon, format_probability(target.chance_ever), *_format_wait_cells(target)]
        score = format_score(result.board, fit.table.answers.targets.score[index])
        rows.append([result.board.name, score, *cells])
    return rows


def format_html(fit: HasTable) -> str:
    if len(fit.table) <= 1:
        return "".join(f"<p>{escape(line)}</p>" for line in format_fit(fit).split("\n"))
    return f"<p>{escape(format_overview(fit))}</p><p>90% intervals:</p>{format_html_table(build_preview_rows(fit))}"


def format_interval(result: BoardRow, quantiles: Quantiles, opening: str = " (") -> str:
    return f"{format_result_score(result, quantiles[0.5])}{opening}{format_range(result, quantiles)})"


def format_range(result: BoardRow, quantiles: Quantiles) -> str:
    return f"{format_result_score(result, quantiles[0.05])} to {format_result_score(result, quantiles[0.95])}"


def format_result_score(result: BoardRow, value: float | None) -> str:
    """Format a score as the board writes them, with enough digits to tell the limit from the best."""
    if value is None:
        return ""
    room = result.room
    return format_score(result.board, value, (room[0.5] or room[0.95]) if room else 0)


def format_score(board: Board, value: float, resolution: float = 0) -> str:
    """Format a score with two digits of `resolution`, and three significant digits at least; or else with six."""
    size = abs(value) or 1
    if not math.isfinite(size):
        return str(value)
    exponent = math.floor(math.log10(size))
    digits = min(max(exponent - math.floor(math.log10(resolution)) + 2, 3), 12) if 0 < resolution < math.inf else 6
    if not 1e-5 <= size < 1e12:
        return f"{value:.{digits}g}"
    decimals = max(digits - 1 - exponent, 0)
    if board.unit == "seconds" and value >= 60:
        minutes, seconds = divmod(round(value, decimals), 60)
        start = f"{minutes // 60:.0f}:{minutes % 60:02.0f}" if minutes >= 60 else f"{minutes:.0f}"
        return f"{start}:{seconds:0{decimals + 3 if decimals else 2}.{decimals}f}"
    text = f"{value:.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text) + _UNIT_SUFFIXES[board.unit]


def format_probability(probability: float) -> str:
    """A few thousand draws cannot establish certainty."""
    return "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{probability:.0%}"


def format_date(date: np.datetime64 | None, resolution_days: float = np.inf) -> str:
    """Return the day, with the time where `resolution_days` is under two days."""
    if date is None:
        return ""
    return str(date.astype("M8[m]" if resolution_days < 2 else "M8[D]")).replace("T", " ")


def format_name(name: str) -> str:
    return truncate_middle(escape_control_characters(name), _MAX_NAME_LENGTH)


def _format_duration(days: float) -> str:
    amounts = {"year": days / 365.25, "day": days, "hour": days * 24, "minute": days * 1440}
    unit = next((unit for unit, amount in amounts.items() if amount >= 2), "minute")
    return format_count(max(round(amounts[unit]), 1), unit)


def _format_label(label: str | None) -> str:
    return f", by {escape_control_characters(label)}" if label else ""


def _format_progress(result: BoardRow) -> list[str]:
    board, histories = result.board, result.table.histories
    if (best := board.best) is None:
        return []
    text = (
        f"The best so far is {format_score(board, best)} ({'lower' if board.direction == 'min' else 'higher'} is "
        f"better){_format_label(result.best_label)}, after {format_count(len(board), 'submission')} and "
        f"{format_count(len(board.record_rows), 'record')}."
    )
    if penalty_count := len(board) - int(histories.row_count[result.index]):
        worst = format_score(board, board.sign * histories.max_error[result.index])
        text += f" Counted as failures, and not as scores: {format_count(penalty_count, 'row')} far worse than {worst}."
    return [text]


def _format_room(result: BoardRow, estimate: Estimate, median_room: float) -> str:
    chance = estimate.chance_at_limit or 0
    if chance > 0.5:
        return f"The best score is probably the limit already: the chance is {format_probability(chance)}."
    text = f"That leaves about {format_result_score(result, median_room)} of room."
    return f"{text} The chance that none is left is {format_probability(chance)}." if chance >= 0.05 else text


def _format_evidence(estimate: Estimate) -> list[str]:
    sentences = [
        "The data determine the limit: they rule out over two thirds of the room that the prior allows."
        if estimate.limit_determined
        else "The limit is not determined: the data leave open much of the room that the prior allows."
    ]
    if estimate.kind_probabilities:
        first, second, *_ = (
            f"{KIND_DESCRIPTIONS[kind]} ({format_probability(probability)})"
            for kind, probability in Counter(estimate.kind_probabilities).most_common()
        )
        is_clear = max(estimate.kind_probabilities.values()) >= 0.8
        sentences.append(f"The scores look most like {first}{'' if is_clear else f', and next like {second}'}.")
    return sentences


def _format_ensemble(board: Board, ensemble_score: float) -> str:
    text = f"The prior allows for an ensemble score of {format_score(board, ensemble_score)}"
    is_poor = board.sign * ensemble_score > np.median(board.sign * board.scores)
    return f"{text}, which is worse than most submissions: check its units." if is_poor else f"{text}."


def _format_as_of(result: BoardRow) -> list[str]:
    if result.as_of is None:
        return []
    silent_days = (result.as_of - result.board.times[-1]) / DAY
    relation = f"{_format_duration(silent_days)} after" if silent_days else "the date of"
    return [f"Forecasts are as of {format_date(result.as_of)}, {relation} the last submission."]


def _format_forecast(result: BoardRow, forecast: Forecast | None) -> str:
    if forecast is None:
        return "There is no forecast, because the date asked for has passed."
    ahead = format_count(int(forecast.ahead[-1]), "more submission")
    horizon = f"After {ahead}"
    if forecast.dates is not None and result.as_of is not None:
        days = (forecast.dates[-1] - result.as_of) / DAY
        if forecast.until is not None:
            horizon = f"By {format_date(forecast.until, days)}, after about {ahead}"
        elif days < MAX_REPORTED_DAYS:
            horizon = f"By about {format_date(forecast.dates[-1], days)}, after {ahead}"
    return (
        f"{horizon}, the record should be about {format_interval(result, forecast.quantiles, ' (90% interval: ')}. "
        f"The chance of a new record by then is {format_probability(forecast.chance_of_record)}."
    )


def _format_chances(by_horizon: float | None, ever: float) -> str:
    by_then = "" if by_horizon is None else f"{format_probability(by_horizon)} by the horizon, and "
    return f"{by_then}{format_probability(ever)} with no deadline"


def _format_significant_gain(result: BoardRow, gain: SignificantGain) -> str:
    return (
        f"With a standard error of {format_result_score(result, gain.standard_error)}, the test set could tell a score "
        f"of {format_result_score(result, gain.score)} from noise. The chance of such a gain is "
        f"{_format_chances(gain.chance_by_horizon, gain.chance_ever)}."
    )


def _is_beyond_bound(board: Board, score: float) -> bool:
    return board.bound is not None and board.sign * score < board.sign * board.bound


def _format_target(result: BoardRow, target: Target, forecast: Forecast | None) -> str:
    score = format_score(result.board, target.score)
    if target.reached:
        date = f", on {format_date(target.reached_date)}" if target.reached_date is not None else ""
        return f"The target of {score} has already been reached{date}{_format_label(target.reached_label)}."
    if _is_beyond_bound(result.board, target.score):
        return f"The target of {score} is beyond the bound of {result.board.bound:g}. Check its units, and the bound."
    chances = _format_chances(forecast.chance_of_target if forecast else None, target.chance_ever)
    text = f"The chance of reaching {score} is {chances}."
    if target.chance_ever < _MIN_REPORTED_PROBABILITY:
        return text
    if target.wait_submissions is None:
        return f"{text} Even if it can be reached, it would likely take over a thousand times the submissions so far."
    text += f" If it can be reached, the likely wait is {format_count(target.wait_submissions, 'submission')}"
    if target.wait_days is None:
        return f"{text}."
    date, interval = _format_wait_cells(target)
    return f"{text}, or {_format_duration(target.wait_days)}: until {date} (90% interval: {interval})."


def _format_wait_cells(target: Target) -> tuple[str, str]:
    """Return the median wait, as a date if there is one, and its 90% interval."""
    if target.chance_ever < _MIN_REPORTED_PROBABILITY:
        return "", ""
    if target.dates is None or target.wait_days is None:
        is_counted = target.dates is None and target.wait_submissions is not None
        return f"in {format_count(target.wait_submissions or 0, 'submission')}" if is_counted else "far off", ""
    earliest, median, latest = target.dates.values()
    start = format_date(earliest, target.wait_days)
    if latest is None or median is None or (latest - median) / DAY > MAX_REPORTED_DAYS:
        return format_date(median, target.wait_days), f"{start} onwards"
    return format_date(median, target.wait_days), f"{start} to {format_date(latest, target.wait_days)}"
