"""A `Track` as text."""

from typing import TYPE_CHECKING

import numpy as np

from attainable._util.formatting import format_count
from attainable._util.text import escape_control_characters
from attainable.records._formatting import (
    PREVIEW_ROW_COUNT,
    format_probability,
    format_range,
    format_result_score,
    format_score,
)
from attainable.records._results import BoardFit

if TYPE_CHECKING:
    from attainable.records._tracks import Track

_PREVIEW_DATE_COUNT = 20


def format_overview(track: "Track") -> str:
    cuts, table = track.schedule.cuts, track.fit.table
    subject = escape_control_characters(track.boards[0].name) if len(track.boards) == 1 else None
    text = (
        f"{subject or format_count(len(track.boards), 'board')}, fitted every {track.schedule.every.text} from "
        f"{track.schedule.format_cut(0)} to {track.schedule.format_cut(len(cuts) - 1)}: "
        f"{format_count(len(table), 'fit')}, "
        f"{int(table.answers.has_estimate.sum()):,} with an estimate."
    )
    if count := int(np.isfinite(track.actual_records).sum()):
        covered = track.is_covered.sum()
        text += f" The 90% interval held the record in {covered:,} of {format_count(count, 'forecast')} now due."
    return f"{text} The last column is the mean gain from extending the horizon by {track.extension}."


def build_preview_rows(track: "Track") -> list[list[str]]:
    """Return text, header first: one board's dates, evenly thinned, or the latest fits of several boards."""
    board_indices, snapshot_indices = track.schedule.board_indices, track.schedule.snapshot_indices
    if len(track.boards) == 1:
        indices = np.unique(np.linspace(len(track.fit) - 1, 0, _PREVIEW_DATE_COUNT).round().astype(int))
        header = ["as of", "best", "limit, 90%", "forecast, 90%", "new record", "actual", f"+{track.extension}"]
        return [header, *([track.schedule.format_cut(snapshot_indices[i]), *_format_cells(track, i)] for i in indices)]
    rows = [["board", "best", "limit, 90%", "limit before", "forecast, 90%", "new record", f"+{track.extension}"]]
    latest = np.flatnonzero(snapshot_indices == snapshot_indices[-1])
    for index in latest[np.argsort(track.fit.table.statuses[latest] != "ok", kind="stable")][:PREVIEW_ROW_COUNT]:
        best, limit, forecast, chance, _, gain = _format_cells(track, index)
        earlier = np.flatnonzero(board_indices[:index] == board_indices[index])
        previous_limit = _format_limit(track.fit[earlier[-1]]) if len(earlier) else ""
        rows.append([track.fit.table.names[index], best, limit, previous_limit, forecast, chance, gain])
    return rows


def _format_cells(track: "Track", index: int) -> list[str]:
    result, actual = track.fit[index], track.actual_records[index]
    cells = [format_result_score(result, result.board.best), _format_limit(result)]
    if not (forecast := result.estimate and result.estimate.forecast):
        return [*cells, "", "", "", ""]
    gain = track.fit.table.answers.extensions.gain[index]
    return [
        *cells,
        format_range(result, forecast.quantiles),
        format_probability(forecast.chance_of_record),
        format_result_score(result, None if np.isnan(actual) else actual),
        format_score(result.board, gain, gain),
    ]


def _format_limit(result: BoardFit) -> str:
    return format_range(result, result.estimate.limit) if result.estimate else result.status
