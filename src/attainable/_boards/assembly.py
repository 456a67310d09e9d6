"""From parsed tables to boards. Every step works on all the boards at once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from attainable._boards import settings
from attainable._boards.board import Board
from attainable._boards.bounds import BOUND_REASONS, BoardRules, infer_bounds
from attainable._boards.collection import Boards
from attainable._boards.directions import infer_signs
from attainable._boards.merging import merge_tables
from attainable._boards.metrics import has_fraction_scale, identify_metric, is_percent_name, may_be_negative
from attainable._boards.parsing import OUTSIDE_PERIOD, ParsedTable
from attainable._boards.plausibility import Problem, find_problems, format_input_score
from attainable._boards.provenance import Provenance, to_optional_list
from attainable._boards.segments import Segments, SortedScores
from attainable._boards.submissions import Submissions
from attainable._tables import limits
from attainable._tables.array_types import GroupArray, GroupFloats, GroupIntegers, RowArray
from attainable._util.errors import InputError
from attainable._util.formatting import format_count, format_list
from attainable._util.read_options import ReadOptions

_OPTIONAL_COLUMNS = [*settings.SETTING_PARSERS, "improvement_sign", "true_limit", "group", "family"]
_MAX_DROPPED_BEST_NOTES = 3


def assemble_boards(parsed_tables: Iterable[ParsedTable], options: ReadOptions) -> Boards:
    """Boards in order of name."""
    option_settings = settings.parse_option_settings(options)
    tables = _collect_tables(parsed_tables)
    rows, boards = merge_tables(tables, options)
    limits.BOARDS.validate_count(len(boards), "The input")
    boards = boards.reindex(columns=list(dict.fromkeys([*boards, *_OPTIONAL_COLUMNS])))
    for key, cell in option_settings.items():
        boards[key], boards[f"{key}_is_percent"] = cell.values[0], cell.is_percent[0]

    rows, segments = rows.group_by_board(len(boards))
    scores = SortedScores(rows.scores, segments)
    metric_codes, metric_names = pd.factorize(boards["metric"])
    metrics = np.array([identify_metric(name).value for name in metric_names])[metric_codes]
    signs, direction_reasons = infer_signs(boards, metrics, rows, scores, "direction" in option_settings)
    rows = rows.sort_by_time(segments, signs)

    units = np.array(to_optional_list(boards["unit"]), dtype=object)
    boards["has_percent_name"] = np.array(list(map(is_percent_name, metric_names)))[metric_codes]
    is_percent = (units == "percent") | boards["has_percent_name"].to_numpy()
    _convert_percent_settings(boards, has_fraction_scale(scores.median, is_percent))
    rules = BoardRules(
        signs=signs,
        stated_bounds=boards["bound"].mask(boards["has_bound_column"] & boards["bound"].isna(), np.inf).to_numpy(float),
        metrics=metrics,
        units=units,
        is_percent=is_percent,
        may_be_negative=np.array(list(map(may_be_negative, metric_names)))[metric_codes],
        is_dated=boards["is_dated"].to_numpy(bool),
        keep_outliers=np.full(len(boards), bool(options.keep_outliers)),
    )
    bounds, bound_reasons = infer_bounds(scores, rules)
    problems = find_problems(rows.times, rows.scores, scores, bounds, rules)
    provenance = Provenance(rules, bounds, segments.starts, rows.positions, [table.lines for table in tables])

    notes = [
        *_merge_notes(tables, len(rows.scores)),
        *_describe_dropped_bests(tables, boards.index, scores.get_score_at_rank(0, signs), rules),
        *_count_reasons(np.where(signs > 0, "Lower is better, ", "Higher is better, ") + direction_reasons, boards, 0),
        *_count_reasons(_get_bound_reasons(rules, bound_reasons, "bound" in option_settings), boards, bounds),
    ]
    metadata = {"options": options.to_dict(), "tables": [table.metadata for table in tables]}
    return Boards(_build_boards(boards, rows, segments, provenance, problems), notes, metadata)


def _collect_tables(parsed_tables: Iterable[ParsedTable]) -> list[ParsedTable]:
    """The row limit is checked after each table, before the next is read."""
    tables, row_count = [], 0
    for table in parsed_tables:
        tables.append(table)
        row_count += table.metadata["data_rows"]
        limits.ROWS.validate_count(row_count, "The input")
    has_rows_outside = any(OUTSIDE_PERIOD in table.metadata["left_out"] for table in tables)
    if has_rows_outside and not any(table.metadata["scored_rows"] for table in tables):
        raise InputError("No row with a score is within --since and --before. Widen the period.")
    return tables


def _convert_percent_settings(boards: pd.DataFrame, has_fractions: GroupArray) -> None:
    """A setting of `90%` is 0.9 on a board whose scores are fractions."""
    for key in settings.SETTING_PARSERS:
        if (name := f"{key}_is_percent") in boards and (is_converted := has_fractions & boards[name].eq(True)).any():
            boards[key] = boards[key].mask(is_converted, boards[key] / 100)


def _build_boards(
    boards: pd.DataFrame, rows: Submissions, segments: Segments, provenance: Provenance, problems: dict[int, Problem]
) -> list[Board]:
    def split_column(values: RowArray | None) -> Iterable[Any]:
        if values is None:
            return repeat(None, len(boards))
        values = values.view()
        values.flags.writeable = False
        return segments.split_array(values)

    is_dated = provenance.rules.is_dated
    times = split_column(
        rows.times.astype(np.int64, copy=False).view("M8[us]")
        if is_dated.all()
        else rows.times.astype(float, copy=False)
    )
    if is_dated.any() and not is_dated.all():
        times = [values.astype("M8[us]") if dated else values for values, dated in zip(times, is_dated, strict=True)]
    problem_texts, problem_rows = np.full(len(boards), None), np.zeros(len(boards), dtype=int)
    for index, problem in problems.items():
        problem_texts[index], problem_rows[index] = provenance.format_problem(index, problem), problem.row
    columns: dict[str, Iterable[Any]] = {
        "name": boards.index.tolist(),
        "times": times,
        "scores": split_column(rows.scores),
        "labels": split_column(rows.labels),
        "standard_errors": split_column(rows.standard_errors),
        "direction": np.array(["max", "min"], dtype=object)[(provenance.rules.signs > 0).astype(int)],
        "bound": to_optional_list(provenance.bounds),
        "ahead": to_optional_list(boards["ahead"].astype("Int64")),
        **{
            name: to_optional_list(boards[name])
            for name in ("target", "ensemble_score", "unit", "true_limit", "group", "family", "kind")
        },
        "has_percent_name": boards["has_percent_name"].tolist(),
        "problem": problem_texts,
        "problem_row": problem_rows.tolist(),
        "provenance": zip(repeat(provenance), range(len(boards))),
    }
    arguments = [columns.get(field.name, repeat(field.default)) for field in fields(Board)]
    return sorted(map(Board, *arguments), key=attrgetter("name"))


def _merge_notes(tables: list[ParsedTable], row_count: int) -> Iterator[str]:
    """Each note once, with the names of its files unless it is about them all."""
    file_names = defaultdict(list)
    for table in tables:
        for note in table.notes:
            file_names[note].append(table.lines.file_name)
    for note, names in file_names.items():
        yield note if len(names) == len(tables) else f"{format_list(names)}: {note}"
    if repeat_count := sum(table.metadata["scored_rows"] for table in tables) - row_count:
        yield f"Left out {format_count(repeat_count, 'row')} that an earlier file has too, where the files overlap."


def _describe_dropped_bests(
    tables: list[ParsedTable], names: pd.Index, best: GroupFloats, rules: BoardRules
) -> list[str]:
    notes: list[str] = []
    board_count = 0
    for table in tables:
        for dropped in table.dropped_rows:
            boards = names.get_indexer(table.boards.index)[dropped.boards]
            losses = pd.Series(rules.signs[boards] * dropped.scores)
            is_better = (losses < (rules.signs * best)[boards]).to_numpy()
            best_rows = losses[is_better].groupby(boards[is_better]).idxmin()
            board_count += len(best_rows)
            notes += [
                f"A row that was left out would have been the best{f' of {names[board]!r}' * (len(names) > 1)}: "
                f"{format_input_score(dropped.scores[row], rules.units[board])} in "
                f"{dropped.lines.format_location(row)} ({dropped.reason})."
                for board, row in best_rows[: _MAX_DROPPED_BEST_NOTES - len(notes)].items()
            ]
    if board_count > len(notes):
        notes.append(f"The same is true of {format_count(board_count - len(notes), 'more dropped row')}.")
    return notes


def _get_bound_reasons(rules: BoardRules, inferred_reasons: GroupIntegers, is_option: bool) -> GroupArray:
    reasons = np.array(BOUND_REASONS, dtype=object)[inferred_reasons]
    stated = rules.stated_bounds
    reasons[np.isinf(stated)] = "No bound, as given" if is_option else "No bound, as the bound column gives none"
    reasons[np.isfinite(stated)] = (
        "The bound is {bound:g}, as given" if is_option else "The bound comes from the bound column"
    )
    return reasons


def _count_reasons(templates: GroupArray, boards: pd.DataFrame, bounds: GroupFloats | int) -> Iterator[str]:
    """A note for each distinct reason, with its number of boards unless it applies to all."""
    bounds = np.broadcast_to(np.nan_to_num(bounds), len(boards))
    counts = Counter[str]()
    for (template, metric, bound), count in Counter(
        zip(templates, boards["metric"].tolist(), bounds.tolist(), strict=True)
    ).items():
        counts[template.format(metric=metric, bound=bound)] += count
    for reason, count in sorted(counts.items()):
        yield f"{reason}." if count == len(boards) else f"{reason} ({format_count(count, 'board')})."
