"""The layout of a table: which forecaster and which question each cell of probabilities belongs to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from attainable._tables import (
    RowFilter,
    find_column,
    find_first_column,
    get_source_name,
    is_numeric_column,
    match_columns,
    normalize_name,
)
from attainable._util.errors import InputError, suggest_name
from attainable._util.formatting import format_list
from attainable.scoring._tournament.reading.exports import InputTables
from attainable.scoring._tournament.reading.forecast_columns import select_forecast_columns, validate_outcome_column
from attainable.scoring._tournament.reading.names import (
    factorize_names,
    factorize_required_names,
    find_common_prefix,
    fold_names,
    normalize_labels,
    validate_distinct_names,
)
from attainable.scoring._tournament.reading.options import TableOptions
from attainable.scoring._tournament.reading.question_table import (
    QuestionTable,
    has_column,
    join_questions,
    match_names,
)
from attainable.scoring._tournament.reading.summaries import find_summary_rows, validate_last_outcome

MAX_FORECASTER_COUNT = 100_000
_PERSON_PATTERN = "(your|full|display)?name|e?mail(address)?|(person|player|entrant|contestant|respondent)(id|name)?"


class Layout(NamedTuple):
    """Where the forecasts are. `forecaster_index` and `question_index` broadcast to the shape of `value_columns`.

    Attributes:
        frame: The rows that count.
        value_columns: The columns of probabilities. With `--options`, each forecaster's columns are adjacent.
        outcome_columns: One column, or one for each option.
        key_column: The column to name when a row repeats another.
        has_listed_forecasters: Whether the user named every forecaster, so that none can be a summary.
    """

    frame: pd.DataFrame
    value_columns: list[str]
    outcome_columns: list[str]
    key_column: pd.Series
    forecaster_names: list[str]
    forecaster_index: Int[np.ndarray, "#row #column"]
    questions: QuestionTable
    question_index: Int[np.ndarray, "#row #column"]
    has_listed_forecasters: bool = False


def resolve_layout(tables: InputTables) -> Layout:
    rows, questions, options = tables
    outcomes = _find_outcome_columns(tables)
    keys = [
        find_column(rows.frame, name) for name in options.question if has_column(rows.frame, name) or questions is None
    ]
    keys = keys or match_columns(rows.frame, options.patterns.question)[:1]
    if questions is None or keys:
        layout = _resolve_question_rows(rows, questions, keys, outcomes, options)
    else:
        key, is_matched = _match_headers(rows.frame, questions, outcomes, options)
        shared_keys = [
            name
            for name in rows.frame
            if has_column(questions, name) and normalize_name(name) != normalize_name(outcomes[0])
        ]
        # Both tables may have a column called `id`, of people in one and of questions in the other.
        if shared_keys and 2 * is_matched.sum() < len(questions):
            layout = _resolve_question_rows(rows, questions, shared_keys[:1], outcomes, options)
        else:
            layout = _resolve_question_columns(rows, questions, key, is_matched, outcomes, options)
    source = get_source_name(layout.frame)
    if len(layout.forecaster_names) > MAX_FORECASTER_COUNT:
        raise InputError(f"{source} exceeds the maximum of {MAX_FORECASTER_COUNT:,} forecasters. Check --forecaster.")
    if not options.is_export:
        # The reader numbers the copies of a repeated column name.
        names = [re.sub(r" \(\d+\)$", "", name) if name in layout.frame else name for name in layout.forecaster_names]
        validate_distinct_names(
            layout.forecaster_names if layout.has_listed_forecasters else names, "forecaster", source
        )
    return layout


def _find_outcome_columns(tables: InputTables) -> list[str]:
    rows, questions, options = tables
    frames = [rows.frame] if questions is None else [questions, rows.frame]
    if options.outcome:
        frame = next((frame for frame in frames if has_column(frame, options.outcome[0])), frames[0])
        return [find_column(frame, name) for name in options.outcome]
    names = [name for frame in frames for name in match_columns(frame, options.patterns.outcome)][:1]
    if not names and len(options.option_sets) == 1:
        names = [f"{name}_outcome" for name in options.option_sets[0]]
        names = [find_column(frames[0], name) for name in names] if has_column(frames[0], names[0]) else []
    if not names and questions is not None and questions.shape[1] == 2:
        names = [questions.columns[1]]
    if not names:
        hint = ", or give a table of resolutions with --questions" if questions is None else ""
        raise InputError(f"Name the column of outcomes in {get_source_name(frames[0])} with --outcome{hint}.")
    return names


def _find_optional_column(frame: pd.DataFrame, name: str | None, pattern: str) -> str | None:
    return find_column(frame, name) if name else find_first_column(frame, pattern)


def _resolve_question_rows(
    rows: RowFilter, questions: pd.DataFrame | None, keys: list[str], outcomes: list[str], options: TableOptions
) -> Layout:
    """A wide table, with a column for each forecaster, or a long one, with a column that names the forecaster."""
    source = get_source_name(rows.frame)
    forecaster = _find_optional_column(rows.frame, options.forecaster, options.patterns.forecaster)
    if not keys and (forecaster or options.option or options.time):
        raise InputError(f"{source} has a row for each forecast. Name its column of questions with --question.")
    label_column = keys[0] if keys else rows.frame.columns[0]
    if not options.is_export and label_column not in outcomes:
        rows.drop_rows(find_summary_rows(rows.frame[label_column]), "it holds a summary")
    if forecaster:
        _exclude_rows(rows, forecaster, options.exclude)
    frame = rows.frame
    if frame.empty:
        raise InputError(f"No row of {source} is left to score.")
    if len(outcomes) == 1 and outcomes[0] in frame and not options.is_export:
        validate_outcome_column(frame, outcomes[0])
        validate_last_outcome(frame[outcomes[0]])

    key_column = _join_key_columns(frame, keys) if keys else frame.iloc[:, 0]
    is_label_optional = not (forecaster or options.option or options.time or questions is not None)
    if keys and is_label_optional and key_column.hasnans:
        key_column = key_column.astype("str").where(key_column.notna(), _format_row_names(frame))
    if not keys or (is_label_optional and fold_names(key_column.astype("str")).is_unique):
        question_index, question_names = np.arange(len(frame)), [""] * len(frame)
    else:
        question_index, question_names = factorize_required_names(key_column, "question")
        if not options.is_export:
            validate_distinct_names(question_names, "question", source)
    sources = [(frame, question_index)]
    if questions is not None:
        question_keys = _join_key_columns(questions, _find_question_keys(questions, keys, options))
        sources.insert(0, join_questions(question_names, questions, question_keys, rows.notes))

    other_roles = [*keys, *outcomes, forecaster, options.option, options.time, options.weight]
    names, value_columns = _select_value_columns(
        frame, other_roles, outcomes[0], forecaster is not None, options, rows.notes
    )
    if forecaster is None:
        forecaster_index = np.arange(len(names)).repeat(len(value_columns) // len(names))[np.newaxis]
    elif len(names) == 1:
        key_column = frame[forecaster]
        row_forecasters, names = factorize_required_names(key_column, "forecaster")
        forecaster_index = row_forecasters[:, np.newaxis]
    else:
        raise InputError(
            f"{source} has a row for each forecast, and probabilities in {format_list(names)}. "
            "Name one column with --forecast, or a column for each option with --options."
        )
    question_table = QuestionTable(question_names, sources)
    return Layout(
        frame,
        value_columns,
        outcomes,
        key_column,
        names,
        forecaster_index,
        question_table,
        question_index[:, np.newaxis],
        has_listed_forecasters=forecaster is None and bool(options.forecast or options.option_sets),
    )


def _select_value_columns(
    frame: pd.DataFrame,
    other_roles: Sequence[str | None],
    outcome: str,
    is_long: bool,
    options: TableOptions,
    notes: list[str],
) -> tuple[list[str], list[str]]:
    """A name for each column, or for each set of `--options`, and all the columns."""
    if options.option_sets:
        column_sets = [[find_column(frame, name) for name in names] for names in options.option_sets]
        names = [find_common_prefix(columns).strip(" _.-") or ",".join(columns) for columns in column_sets]
        if len(set(names)) < len(names):
            names = [",".join(columns) for columns in column_sets]
        columns = [name for columns in column_sets for name in columns]
    elif options.forecast:
        names = columns = list(dict.fromkeys(find_column(frame, name) for name in options.forecast))
    else:
        used = [find_column(frame, name) for name in other_roles if name and has_column(frame, name)]
        used += match_columns(frame, options.patterns.weight) if options.weight is None else []
        if options.time:
            patterns = options.patterns
            for pattern in (patterns.open_time, patterns.close_time, patterns.scheduled_close_time, patterns.end_time):
                used += match_columns(frame, pattern)[:1]
        used += [] if is_long else [find_column(frame, name) for name in options.exclude]
        names = columns = select_forecast_columns(frame.drop(columns=used), outcome, is_long, options, notes)
    if outcome in columns:
        raise InputError(f"The column {outcome!r} cannot hold both the forecasts and the outcomes.")
    if options.exclude and not is_long and (options.option_sets or options.forecast):
        raise InputError("--forecast and --options name every forecaster, so they cannot go with --exclude.")
    return names, columns


def _match_headers(
    frame: pd.DataFrame, questions: pd.DataFrame, outcomes: list[str], options: TableOptions
) -> tuple[str, Bool[np.ndarray, " column"]]:
    """The column of `questions` whose cells match the most column names of `frame`, and which names they match."""
    headers = normalize_labels(frame.columns).tolist()
    candidates = [find_column(questions, name) for name in options.question] or [
        name for name in questions if name not in outcomes
    ]
    matches = [(name, match_names(headers, factorize_names(questions[name])[1]) >= 0) for name in candidates]
    return max(matches, key=lambda match: match[1].sum(), default=("", np.zeros(len(headers), dtype=bool)))


def _resolve_question_columns(
    rows: RowFilter,
    questions: pd.DataFrame,
    key: str,
    is_matched: Bool[np.ndarray, " column"],
    outcomes: list[str],
    options: TableOptions,
) -> Layout:
    """A table with a row for each person, and a column for each question in the column `key` of `questions`."""
    frame, source = rows.frame, get_source_name(rows.frame)
    if options.forecast or options.option or options.option_sets or not is_matched.any():
        raise InputError(
            f"Cannot match {source} with the questions of {get_source_name(questions)}. Name its column of questions "
            "with --question, or, if it has a row for each person, call each column by its question's name."
        )
    value_columns, other_columns = frame.columns[is_matched].tolist(), frame.columns[~is_matched].tolist()
    question_names = normalize_labels(value_columns).tolist()
    question_source = join_questions(question_names, questions, questions[key], rows.notes)
    if len(question_source[0]) < questions[key].count() and (
        unmatched := [
            name for name in other_columns if is_numeric_column(frame[name]) and not normalize_name(name).endswith("id")
        ]
    ):
        unused = questions[key].drop(question_source[0].index).dropna().tolist()
        raise InputError(
            f"The questions {format_list(unused, 3)} of {get_source_name(questions)} have no column in {source}, where "
            f"{format_list(unmatched, 3)} match no question. Spell the names the same in both tables."
        )

    forecaster = _find_optional_column(frame, options.forecaster, options.patterns.forecaster)
    forecaster = forecaster or _find_optional_column(frame, None, _PERSON_PATTERN)
    if (
        forecaster is None
        and other_columns
        and frame[other_columns[0]].is_unique
        and not frame[other_columns[0]].hasnans
    ):
        forecaster = other_columns[0]
    if forecaster is None:
        forecaster = frame.index.name or "row"
        rows.frame = frame.assign(**{forecaster: _format_row_names(frame)})
        rows.notes.append(
            f"Each row is one forecaster, named by its {forecaster}. --forecaster gives a column of names."
        )
    else:
        rows.notes.append(f"Each row is one forecaster, named by the column {forecaster!r}.")
    if unused_columns := [name for name in other_columns if name not in (forecaster, options.time)]:
        rows.notes.append(f"Not used, since they match no question: {format_list(unused_columns)}.")
    _exclude_rows(rows, forecaster, options.exclude)
    row_forecasters, names = factorize_required_names(rows.frame[forecaster], "forecaster")
    return Layout(
        rows.frame,
        value_columns,
        outcomes,
        rows.frame[forecaster],
        names,
        row_forecasters[:, np.newaxis],
        QuestionTable(question_names, [question_source]),
        np.arange(len(value_columns))[np.newaxis],
    )


def _find_question_keys(questions: pd.DataFrame, keys: list[str], options: TableOptions) -> list[str]:
    """The columns of the table of questions that correspond to `keys`."""
    if len(keys) > 1 or has_column(questions, keys[0]):
        return [find_column(questions, name) for name in keys]
    return match_columns(questions, options.patterns.question)[:1] or [questions.columns[0]]


def _join_key_columns(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    if len(names) == 1:
        return frame[names[0]]
    first, *others = (normalize_labels(frame[name].astype("str")) for name in names)
    keys = first.str.cat(others, sep=" / ").rename(" / ".join(names))
    keys.attrs = frame.attrs
    return keys


def _format_row_names(frame: pd.DataFrame) -> pd.Index:
    return f"{frame.index.name or 'row'} " + frame.index.astype("str")


def _exclude_rows(rows: RowFilter, forecaster: str, excluded_names: Sequence[str]) -> None:
    if not excluded_names:
        return
    codes, names = factorize_names(rows.frame[forecaster])
    excluded = normalize_labels(excluded_names).tolist()
    for name in set(excluded) - set(names):
        raise InputError(
            f"--exclude names {name!r}, who is not in the column {forecaster!r}. {suggest_name(name, names)}"
        )
    rows.drop_rows(np.isin(codes, [names.index(name) for name in excluded]), "--exclude names its forecaster")
    if rows.frame.empty:
        raise InputError("--exclude leaves no forecaster.")
