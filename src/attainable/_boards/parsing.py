"""From one table to its submissions, and what it states about each board."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from attainable._boards import filters, kaggle, mlflow_runs, optuna_trials, pooling, settings
from attainable._boards.exports import KAGGLE_LEADERBOARD, MLFLOW, OPTUNA, Export, identify_export
from attainable._boards.metrics import Metric, has_fraction_scale, identify_metric, is_percent_name
from attainable._boards.roles import RESERVED_PATTERN, ColumnRoles, assign_roles
from attainable._boards.states import find_unfinished_runs
from attainable._boards.submissions import Submissions, TableLines
from attainable._tables import (
    ParsedNumbers,
    RowFilter,
    coerce_numbers,
    factorize_labels,
    factorize_rows,
    find_column,
    find_first_rows,
    find_similar_names,
    get_source_name,
    limits,
    match_columns,
    normalize_name,
    option_to_series,
    parse_numbers_with_units,
    parse_times,
    raise_on_invalid_cell,
)
from attainable._tables.array_types import GroupArray, GroupMask, RowArray, RowFloats, RowIntegers, RowMask
from attainable._tables.dates import COUNTER_PATTERN, ParsedTimes, join_date_parts, parse_times_of_day
from attainable._util.errors import InputError
from attainable._util.formatting import format_list
from attainable._util.read_options import ReadOptions, format_flag

OUTSIDE_PERIOD = "outside --since and --before"
_TIME_OF_DAY_PATTERN = "time(ofday|utc)?|uhrzeit|heure|hora"
_MAX_FINITE_SCORE = 1.79e308  # MLflow stores infinity as the largest float


class DroppedRows(NamedTuple):
    """Rows that were dropped for one reason. Their scores are NaN where they are not finite numbers."""

    reason: str
    boards: RowIntegers
    scores: RowFloats
    lines: TableLines


@dataclass(frozen=True)
class ParsedTable:
    """One table's rows that count, unsorted.

    Attributes:
        boards: A row for every board that the table names, indexed by name: its `metric` name, `unit`, `kind`,
            `is_dated` and `improvement_sign`, and any settings, `true_limit` and `group` that columns give.
        notes, metadata: How the table was read, as sentences and as the data that run.json stores.
    """

    rows: Submissions
    boards: pd.DataFrame
    lines: TableLines
    dropped_rows: list[DroppedRows]
    notes: list[str]
    metadata: dict[str, Any]


def parse_table(frame: pd.DataFrame, default_name: str, options: ReadOptions) -> ParsedTable:
    """`default_name` names the board if no column does."""
    return _TableParser(optuna_trials.merge_header_rows(frame), options).parse_rows(default_name)


class _TableParser:
    def __init__(self, frame: pd.DataFrame, options: ReadOptions) -> None:
        self._table, self._options, self._export = frame, options, identify_export(frame)
        self._source = get_source_name(frame)
        self._file_name = Path(self._source).name if "source" in frame.attrs else None
        self._notes: list[str] = []
        self._dropped_rows: list[DroppedRows] = []
        self._filter = RowFilter(frame)
        kaggle.validate_not_snapshot(frame, self._export)
        self._conditions = filters.parse_conditions(frame, options)
        if self._frame.empty:
            raise InputError(f"{self._source} has no rows of data. Export it again, with at least one row.")
        filters.apply_conditions(self._filter, self._conditions, options.date_order)
        self._roles = assign_roles(self._frame, self._export, options)

    @property
    def _frame(self) -> pd.DataFrame:
        """The rows that have not been dropped."""
        return self._filter.frame

    def parse_rows(self, default_name: str) -> ParsedTable:
        export, roles = self._export, self._roles
        boards, names = self._name_boards(default_name)
        board_columns = self._parse_board_columns(boards, len(names))
        boards, times, numbers = self._parse_submissions(boards)
        is_dated = times.dtype.kind == "M"
        rows = Submissions(boards, times.view(np.int64) if is_dated else times, numbers.values)
        if export is MLFLOW and is_dated:
            is_summary = mlflow_runs.find_summary_runs(self._frame, rows.scores, rows.times)
            numbers = ParsedNumbers(*self._filter.drop_rows(is_summary, "the parent run repeats a child", *numbers))
            rows = replace(rows.take_rows(~is_summary), positions=None)
        self._validate_not_pooled(rows)

        units = _infer_units(self._frame[roles.score], numbers, rows.boards, len(names))
        board_columns |= {"unit": units, "is_dated": is_dated, "kind": "search" if export.is_search else None}
        if export is KAGGLE_LEADERBOARD:
            teams = kaggle.factorize_teams(self._frame)
            board_columns["improvement_sign"] = kaggle.infer_improvement_signs(teams, rows, len(names))
        standard_errors = self._parse_standard_errors(rows, units, board_columns["metric"])
        rows = replace(rows, labels=self._parse_labels(), standard_errors=standard_errors)

        if similar_names := [name for group in find_similar_names(names) for name in group]:
            self._notes.append(
                f"Did not merge boards whose names differ only in spaces or case: {format_list(similar_names, 4)}."
            )
        export_notes = (
            mlflow_runs.build_notes(self._table) if export is MLFLOW else kaggle.build_notes(self._table, export)
        )
        return ParsedTable(
            rows,
            pd.DataFrame(board_columns, index=pd.Index(names, dtype=object)),
            TableLines(self._file_name, self._frame.index),
            self._dropped_rows,
            self._notes + self._filter.notes + export_notes,
            {
                "source": self._source,
                "export": export.name or None,
                "score_column": roles.score,
                "time_column": "-".join(roles.time) or None,
                "board_columns": roles.board,
                "data_rows": len(self._table),
                "scored_rows": len(self._frame),
                "left_out": self._filter.dropped_row_counts,
            },
        )

    def _name_boards(self, default_name: str) -> tuple[RowIntegers, list[str]]:
        columns = self._roles.board
        if not columns:
            return np.zeros(len(self._frame), dtype=np.intp), [default_name]
        if len(columns) == 1:
            self._filter.drop_rows(self._frame[columns[0]].isna().to_numpy(), "no board name")
            if self._frame.empty:
                raise InputError(f"{self._source} names no board in {columns[0]!r}. Fill it, or give --board none.")
            boards, names = factorize_labels(self._frame[columns[0]], compact=True)
        else:
            boards = factorize_rows(self._frame, columns)
            cells = self._frame[columns].iloc[find_first_rows(boards)].astype("str").fillna("")
            codes, names = factorize_labels(cells.iloc[:, 0].str.cat(cells.iloc[:, 1:].to_numpy(object), sep=" | "))
            boards = codes[boards]
        limits.BOARDS.validate_count(len(names), self._source)
        return boards, names

    def _parse_board_columns(self, boards: RowIntegers, board_count: int) -> dict[str, Any]:
        """Values that belong to a board. They are read before rows are dropped, as a dropped row may state them."""
        frame, roles, option_values = self._frame, self._roles, self._options.to_dict()
        columns: dict[str, Any] = {"metric": _get_metric_names(frame, roles.score, boards, board_count)}
        for key, column in settings.find_setting_columns(frame).items() if self._export.has_settings else ():
            if column in (roles.score, *roles.time, *roles.board):
                continue
            if key in option_values:
                self._notes.append(f"{format_flag(key)} overrides the column {column!r} for every board.")
            else:
                columns |= settings.parse_setting_column(frame[column], key, boards, board_count)
        for column in match_columns(frame, "truelimit")[:1]:
            values = coerce_numbers(_take_first_cells(frame[column], boards, board_count)).values
            columns["true_limit"] = np.where(np.isfinite(values), values, np.nan)
        for name in ("group", "family"):
            for column in match_columns(frame, name)[:1]:
                columns[name] = _take_first_cells(frame[column], boards, board_count).astype("str").to_numpy(object)
        return columns

    def _parse_submissions(self, boards: RowIntegers) -> tuple[RowIntegers, RowArray, ParsedNumbers]:
        """The board, time and score of each row that counts. A row that is dropped may hold anything."""
        roles, options, rows = self._roles, self._options, self._filter
        is_optuna_time = self._export is OPTUNA and "".join(roles.time) in match_columns(self._frame, "datetime.+")
        if is_optuna_time:
            corrected = optuna_trials.correct_clock_changes(self._frame, roles.time[0], boards, options.date_order)
            if corrected is not None:
                rows.frame = corrected
                self._notes.append("The trials' clock goes backwards, so they were put in order of number.")

        (boards,) = self._drop_scored_rows(*find_unfinished_runs(self._frame, roles.score, self._conditions), boards)
        (boards,) = self._drop_scored_rows(self._find_infeasible_rows(), "the trial breaks a constraint", boards)
        numbers = parse_numbers_with_units(self._frame[roles.score])
        is_finite = (numbers.values < _MAX_FINITE_SCORE) & (numbers.values > -_MAX_FINITE_SCORE)
        boards, *columns = rows.drop_rows(~is_finite, "no score, or none that is finite", boards, *numbers)
        times, remark = self._parse_times(boards)
        self._notes.insert(0, _describe_roles(roles, self._export, options, remark))
        boards, times, *columns = self._drop_scored_rows(np.isnan(times), "no time", boards, times, *columns)
        is_outside = filters.find_rows_outside_period(times, options)
        boards, times, *columns = rows.drop_rows(is_outside, OUTSIDE_PERIOD, boards, times, *columns)
        return boards, times, ParsedNumbers(*columns)

    def _drop_scored_rows(
        self, is_dropped: RowMask, reason: str, boards: RowIntegers, *aligned: RowArray
    ) -> list[RowArray]:
        """Drop rows, and keep their scores, so that a note can say if one would have been the best."""
        if is_dropped.any():
            cells = self._frame[self._roles.score][is_dropped]
            scores = coerce_numbers(cells).values
            scores = np.where(np.abs(scores) < _MAX_FINITE_SCORE, scores, np.nan)
            self._dropped_rows.append(
                DroppedRows(reason, boards[is_dropped], scores, TableLines(self._file_name, cells.index))
            )
        return self._filter.drop_rows(is_dropped, reason, boards, *aligned)

    def _find_infeasible_rows(self) -> RowMask:
        frame = self._frame
        is_infeasible = (
            optuna_trials.find_infeasible_trials(frame) if self._export is OPTUNA else np.zeros(len(frame), dtype=bool)
        )
        for column in match_columns(frame, "(is)?feasible"):  # Ax
            is_infeasible |= coerce_numbers(frame[column]).values == 0
        return is_infeasible

    def _parse_times(self, boards: RowIntegers) -> ParsedTimes:
        columns, options = [self._frame[name] for name in self._roles.time], self._options
        if columns:
            times = parse_times(join_date_parts(*columns) if len(columns) > 1 else columns[0], options.date_order)
            return times if options.time is not None or self._export.times else self._add_times_of_day(times)
        if options.since is not None or options.before is not None:
            raise InputError("--since and --before need a time column, not --row-order. Name one with --time.")
        ranks = pd.Series(boards).groupby(boards).cumcount(ascending=options.row_order == "oldest-first")
        return ParsedTimes(ranks.to_numpy() + 1.0)

    def _add_times_of_day(self, times: ParsedTimes) -> ParsedTimes:
        """Dates without a time of day get it from a column of clock times, if there is one."""
        dates, roles = times.values, self._roles
        used = (roles.score, *roles.time, *roles.board)
        names = [name for name in match_columns(self._frame, _TIME_OF_DAY_PATTERN) if name not in used]
        if len(names) != 1 or dates.dtype.kind != "M" or (dates > dates.astype("M8[D]")).any():
            return times
        if (offsets := parse_times_of_day(self._frame[names[0]])) is None:
            return times
        remarks = filter(None, [times.remark, f"with the time of day from {names[0]!r}"])
        return ParsedTimes(dates + offsets, ", ".join(remarks))

    def _validate_not_pooled(self, rows: Submissions) -> None:
        frame, roles, options = self._frame, self._roles, self._options
        if pooling.is_board_list_final(frame, options):
            return
        used = {roles.score, *roles.time, *roles.board, *roles.other_scores, *match_columns(frame, RESERVED_PATTERN)}
        label = normalize_name(options.label or "")
        candidates = [column for column in frame if column not in used and normalize_name(column) != label]
        if not candidates:
            return
        # Trials that are numbered once are one search, whatever their parameters.
        is_one_search = self._export.is_tracker or (
            bool(match_columns(frame[roles.time], COUNTER_PATTERN))
            and not pd.MultiIndex.from_arrays([rows.boards[:10_000], rows.times[:10_000]]).has_duplicates
        )
        candidate_columns = pooling.find_separating_columns(frame[candidates], rows, self._export, is_one_search)
        if candidate_columns:
            raise InputError(pooling.format_ambiguity_error(frame, roles.board, candidate_columns))

    def _find_optional_column(self, name: object, default_pattern: str) -> pd.Series | None:
        if name is not None:
            return self._frame[find_column(self._frame, str(name))]
        columns = [column for column in match_columns(self._frame, default_pattern) if column != self._roles.score]
        return self._frame[columns[0]] if columns else None

    def _parse_labels(self) -> RowArray | None:
        if (column := self._find_optional_column(self._options.label, "label")) is None:
            return None
        codes, labels = factorize_labels(column)
        return np.array(labels, dtype=object)[codes]

    def _parse_standard_errors(self, rows: Submissions, units: GroupArray, metrics: GroupArray) -> RowFloats | None:
        """In the units of the scores."""
        option = self._options.standard_error
        column: pd.Series | None = option_to_series(option, "--standard-error")
        if option is None or str(option) in self._frame or np.isnan(coerce_numbers(column).values[0]):
            column = self._find_optional_column(option, "standarderror")
        if column is None:
            return None
        values, is_percent, _ = parse_numbers_with_units(column)
        raise_on_invalid_cell(
            column, (values < 0) | np.isinf(values), "is not a standard error. Give a number from 0 up."
        )
        has_fractions = np.zeros(len(rows.scores), dtype=bool)
        if is_percent.any():
            medians = pd.Series(rows.scores).groupby(rows.boards).transform("median").to_numpy()
            in_percent = (units == "percent") | np.array(list(map(is_percent_name, metrics)))
            has_fractions = has_fraction_scale(medians, in_percent[rows.boards])
        return np.where(is_percent & has_fractions, values / 100, values)


def _take_first_cells(column: pd.Series, boards: RowIntegers, board_count: int) -> pd.Series:
    """Each board's first cell that is not empty."""
    if not column.hasnans:
        return column.iloc[find_first_rows(boards)]
    filled_rows = np.flatnonzero(column.notna())[::-1]
    first_rows = np.full(board_count, np.flatnonzero(column.isna())[0])
    first_rows[boards[filled_rows]] = filled_rows
    return column.iloc[first_rows]


def _get_metric_names(frame: pd.DataFrame, score_column: str, boards: RowIntegers, board_count: int) -> GroupArray:
    """The score column's name or, if that is generic, the board's one value in a `metric` column."""
    names = np.full(board_count, score_column, dtype=object)
    columns = [column for column in match_columns(frame, pooling.METRIC_PATTERN) if column != score_column]
    if columns and identify_metric(score_column) is Metric.SCORE:
        codes, metrics = factorize_labels(frame[columns[0]])
        pair_boards, pair_codes = np.divmod(pd.unique(boards * np.int64(len(metrics)) + codes), len(metrics))
        is_only = np.bincount(pair_boards)[pair_boards] == 1
        names[pair_boards[is_only]] = np.array([metric or score_column for metric in metrics], dtype=object)[
            pair_codes[is_only]
        ]
    return names


def _infer_units(column: pd.Series, numbers: ParsedNumbers, boards: RowIntegers, board_count: int) -> GroupArray:
    def find_boards(rows: RowMask) -> GroupMask:
        return np.bincount(boards[rows], minlength=board_count) > 0

    scores, is_percent, is_duration = numbers
    has_percent = find_boards(is_percent)
    if has_percent.any():
        is_above_one = has_percent & ~find_boards(is_percent & (scores <= 1))
        raise_on_invalid_cell(
            column,
            is_above_one[boards] & ~is_percent & (scores > 0) & (scores <= 1),
            "could be a fraction among its board's percentages. Write all its scores in one way.",
        )
    return np.array([None, "seconds", "percent"])[np.where(has_percent, 2, find_boards(is_duration))]


def _describe_roles(roles: ColumnRoles, export: Export, options: ReadOptions, time_remark: str | None) -> str:
    score = f"scores from {roles.score!r}"
    if roles.other_scores:
        score += f" (there is also {format_list(roles.other_scores)}; choose with --score)"
    time = f"times from {format_list(roles.time)}" if roles.time else f"rows {options.row_order}".replace("-", " ")
    parts = [score, f"{time} (read {time_remark})" if time_remark else time]
    if roles.board:
        parts.append(f"boards from {format_list(roles.board)}")
    return f"Read {f'as {export.name}, with ' if export.name else ''}{', '.join(parts)}."
