"""Detecting a column that divides a table, or a board of it, into several boards."""

import re

import numpy as np
import pandas as pd

from attainable._boards.exports import OPTUNA, Export
from attainable._boards.submissions import Submissions
from attainable._tables import (
    factorize_labels,
    factorize_rows,
    find_column,
    get_source_name,
    majority_matches,
    match_columns,
    normalize_name,
    split_name,
)
from attainable._tables.array_types import RowFloats, RowIntegers
from attainable._util.errors import InputError
from attainable._util.formatting import format_list
from attainable._util.read_options import ReadOptions, to_list

METRIC_PATTERN = "metric(name)?"
# Scores can be alike across these and still be separate boards, so their names are enough to ask.
_BOARD_PATTERN = (
    "(params?|config|tags|userattrs)?"
    "(metric|benchmark|task|dataset|competition|contest|study|experiment|leaderboard|event|discipline|split|phase|track"
    "|gender|sex)(id|name)?"
)
# Scores differ between entrants on one board.
_ENTRANT_PATTERN = (
    "team|user|owner|author|athlete|runner|player|participant|submitter|organi[sz]ation|lab|country"
    "|model|method|algorithm|architecture|optimi[sz]er|"
)
_MAX_SAMPLE_ROWS = 20_000
_MIN_WINDOW_ROWS, _MAX_WINDOW_ROWS = 5, 10
_MAX_BOUNDARY_COUNT = 100


def choose_board_columns(frame: pd.DataFrame, export: Export, options: ReadOptions) -> list[str]:
    """The columns that name boards. Raises if the name of another column suggests that it divides them further."""
    names = to_list(options.board)
    is_final = is_board_list_final(frame, options)
    columns = list(dict.fromkeys(find_column(frame, name) for name in names if not (is_final and name == "none")))
    if is_final:
        return columns
    columns = columns or match_columns(frame, "board")
    searched = match_columns(frame, "param.*") if export is OPTUNA else []
    candidate_columns = [
        column
        for column in match_columns(frame, METRIC_PATTERN if names else _BOARD_PATTERN)
        if column not in (*columns, *searched) and _varies_within_boards(frame, columns, column)
    ]
    if candidate_columns:
        raise InputError(format_ambiguity_error(frame, columns, candidate_columns))
    return columns


def is_board_list_final(frame: pd.DataFrame, options: ReadOptions) -> bool:
    """`--board none` states that no other column separates boards."""
    return "none" in to_list(options.board) and not match_columns(frame, "none")


def format_ambiguity_error(frame: pd.DataFrame, board_columns: list[str], candidate_columns: list[str]) -> str:
    columns = board_columns + candidate_columns
    names = sorted(map(" | ".join, frame[columns].astype("str").drop_duplicates().fillna("").to_numpy()))
    flags = " ".join(f"--board {column!r}" for column in columns)
    confirmation = " ".join([*(f"--board {column!r}" for column in board_columns), "--board none"])
    return (
        f"{get_source_name(frame)} seems to hold several boards: {format_list(names, 20)}. "
        f"Give {flags}, keep one with --where, or give {confirmation} if they are one."
    )


def find_separating_columns(frame: pd.DataFrame, rows: Submissions, export: Export, is_one_search: bool) -> list[str]:
    """The columns of `frame`, whatever their names, whose values have separate histories of scores within a board.

    Args:
        frame: The candidate columns, aligned with `rows`.
        rows: The submissions.
        export: The table's format.
        is_one_search: Whether rows are runs, whose parameters are expected to affect the score.
    """
    columns = [
        column
        for column in frame
        if not re.fullmatch(export.ignored if export is OPTUNA else "", normalize_name(column))
        and not re.fullmatch(
            _ENTRANT_PATTERN,
            next((word for word in split_name(column)[::-1] if word not in ("id", "name", "type", "family")), ""),
        )
    ]
    if not columns or len(frame) < 4:
        return []
    sample = _sample_rows(rows)
    boards, times, scores = rows.boards[sample], rows.times[sample], rows.scores[sample]
    candidate_columns = []
    for name, column in frame[columns].iloc[sample].items():
        levels, labels = factorize_labels(column)
        if not 2 <= len(labels) <= len(sample) / 2 or (
            is_one_search and majority_matches(column, r"[-+\d.,e]+|true|false")
        ):
            continue
        groups = pd.factorize(boards * np.int64(len(labels)) + levels)[0]
        group_count = groups.max() + 1
        if not len(np.unique(boards)) < group_count <= len(sample) / 2:
            continue
        if (
            _measure_separation(boards, groups, scores) > (3 if is_one_search else 1)
            or _measure_level_shift(boards, groups, scores) > (3 if export.is_tracker else 1)
            or (not is_one_search and _is_paired(boards, groups, times))
        ):
            candidate_columns.append(str(name))
    return candidate_columns


def _varies_within_boards(frame: pd.DataFrame, board_columns: list[str], column: str) -> bool:
    if majority_matches(frame[column], r"-?\d*[.,]\d+|\d+:[\d:.,]+"):  # a numeric `metric` or `split` is a measurement
        return False
    filled = frame.loc[frame[column].notna(), [*board_columns, column]]
    board_count = factorize_rows(filled, board_columns).max(initial=0) if board_columns else 0
    return factorize_rows(filled, list(filled)).max(initial=0) > board_count


def _sample_rows(rows: Submissions) -> RowIntegers:
    """Row indices by board and time: of whole boards where there are many, and evenly spaced within large ones."""
    step = -(-len(rows.boards) // _MAX_SAMPLE_ROWS)
    board_count = rows.boards.max() + 1
    is_sampled = np.arange(board_count) % min(step, max(1, board_count // 20)) == 0
    sample = np.flatnonzero(is_sampled[rows.boards])
    if len(sample) > 2 * _MAX_SAMPLE_ROWS:  # a fixed stride could skip every other level
        sample = np.random.default_rng(0).choice(sample, _MAX_SAMPLE_ROWS, replace=False, shuffle=False)
    return sample[np.lexsort((rows.scores[sample], rows.times[sample], rows.boards[sample]))]


def _measure_separation(boards: RowIntegers, groups: RowIntegers, scores: RowFloats) -> float:
    """How much more consecutive scores differ between groups than within one. Above 1, chance is an unlikely cause.

    Differences between neighbours in time are small under any smooth trend, so progress alone does not separate.
    """
    table = pd.DataFrame({"board": boards, "group": groups, "score": scores.clip(-1e150, 1e150)})
    table = table[table.groupby("group").score.transform("nunique") > 1]  # a constant is a penalty, or a single row
    table = table[table.groupby("board").group.transform("nunique") > 1]
    if table.empty:
        return 0
    table["score"] /= table.groupby("board").score.transform("std")
    is_crossing = (table.board.diff() == 0) & (table.group.diff() != 0)
    between, within = table.score.diff()[is_crossing].abs(), table.groupby("group").score.diff().abs()
    # Groups that never alternate meet once, and heavy-tailed progress can be that one step.
    is_alternating = len(between) > table.group.nunique() - table.board.nunique()
    scale = within.quantile(0.75) * (2 + 3 / len(between) ** 0.5) if is_alternating else 3.5 * within.quantile(0.95)
    return between.median() / scale if scale > 0 else 0


def _measure_level_shift(boards: RowIntegers, groups: RowIntegers, scores: RowFloats) -> float:
    """The gap between the scores before and after a change of group, relative to their spread on each side.

    One step between noisy groups is inconclusive, so this compares windows of rows. A linear trend gives under 0.5.
    """
    edges = np.r_[0, np.flatnonzero(np.diff(groups)) + 1, len(groups)]
    starts, lengths = edges[1:-1], np.diff(edges).clip(max=_MAX_WINDOW_ROWS)
    row_counts = np.minimum(lengths[:-1], lengths[1:])
    is_boundary = (row_counts >= _MIN_WINDOW_ROWS) & (boards[starts - 1] == boards[starts])
    ratios = []
    for index in np.flatnonzero(is_boundary)[:_MAX_BOUNDARY_COUNT]:
        start, row_count = starts[index], row_counts[index]
        windows = scores[start - row_count : start + row_count].clip(-1e150, 1e150).reshape(2, -1)
        quantiles = np.quantile(windows, [0.1, 0.9], axis=1)
        if (quantiles[0] < quantiles[1]).all():  # a constant is a penalty
            scales = [quantiles, np.log(quantiles)] if (quantiles > 0).all() else [quantiles]
            ratio = max((low.max() - high.min()) / max((high - low).max(), 1e-150) for low, high in scales)
            ratios.append(ratio * row_count / _MAX_WINDOW_ROWS)
    return float(np.median(ratios)) if ratios else 0


def _is_paired(boards: RowIntegers, groups: RowIntegers, times: RowFloats) -> bool:
    """Whether nearly every time has one row of each of several groups, as when each run is scored on two splits."""
    batches = np.r_[0, ((np.diff(boards) != 0) | (np.diff(times) != 0)).cumsum()]
    group_counts = np.bincount(boards[np.unique(groups, return_index=True)[1]])
    is_complete = (np.bincount(batches)[batches] == group_counts[boards]) & (group_counts[boards] > 1)
    is_repeated = pd.Index(batches * len(groups) + groups).duplicated()
    return bool(batches[-1] >= 3 and is_complete.mean() > 0.8 and not is_repeated.any())
