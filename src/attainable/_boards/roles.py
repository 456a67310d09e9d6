"""Which columns hold the score, the time and the board's name. Where that is ambiguous, the user is asked."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from attainable._boards import pooling
from attainable._boards.exports import Export
from attainable._boards.metrics import Metric, identify_metric, may_name_result
from attainable._boards.settings import SETTING_PATTERN
from attainable._boards.states import STATE_PATTERN
from attainable._tables import (
    coerce_numbers,
    find_column,
    get_source_name,
    is_date_column,
    is_duration_column,
    is_id_column,
    majority_matches,
    match_columns,
    normalize_name,
)
from attainable._tables.array_types import RowFloats
from attainable._tables.dates import COUNTER_PATTERN
from attainable._util.errors import InputError
from attainable._util.formatting import format_list
from attainable._util.read_options import ReadOptions, to_list

_DATE_PATTERN = "date|datum|fecha|datetime|timestamp|(submission|submit|submitted|created)(date|time|at|on)?"
_DATE_PART_PATTERNS = ("year|jahr|année|año", "month|monat|mois|mes", "day|tag|jour|día")
_NUMERIC_DATE_PATTERN = rf"{_DATE_PATTERN}|.*(date|timestamp)|starttime|{_DATE_PART_PATTERNS[0]}|season"
# Columns with a role of their own. `#` normalizes to the empty name.
RESERVED_PATTERN = "|".join(
    [
        r"|ref|rank|place|pos(ition)?|seed|label|standarderror|truelimit|family|group",
        SETTING_PATTERN,
        STATE_PATTERN,
        _NUMERIC_DATE_PATTERN,
        *_DATE_PART_PATTERNS[1:],
    ]
)
# A number with anything around it, such as `~$5`, `12 laps` or `0.81 ± 0.02`, but not a hash such as `3fa9c1`.
_NUMBER_LIKE_PATTERN = r"\W{0,3}\d[\d.,:'’]*+(?:e[-+]?\d+)?(?:[^\W\d_]{1,3}|\W.*)?"
_STATISTIC_PATTERN = r".*(std(ev|err)?|sem?|ci|runtime|time|persecond)"
_SAMPLE_ROW_COUNT = 1000


@dataclass(frozen=True)
class ColumnRoles:
    """`time` is one column; a year, a month and perhaps a day; or none, where the order of rows is the time."""

    score: str
    time: list[str]
    board: list[str]
    other_scores: list[str]


def list_typed_columns(options: ReadOptions) -> list[str]:
    """The usual names of scores and times, except any whose text an option needs unchanged."""
    names = [options.score or "score", options.time or "time", "value", "date", "timestamp", "submissiondate"]
    text_names = normalize_name(" ".join([*to_list(options.board), *to_list(options.where), *to_list(options.label)]))
    return [name for name in names if normalize_name(name) not in text_names]


def assign_roles(frame: pd.DataFrame, export: Export, options: ReadOptions) -> ColumnRoles:
    """Raises one error that lists every ambiguity, so that one more run is enough."""
    errors: list[str] = []

    def collect_errors(choose: Callable[[], list[str]]) -> list[str]:
        try:
            return choose()
        except InputError as error:
            errors.append(str(error))
            return []

    board = collect_errors(lambda: pooling.choose_board_columns(frame, export, options))
    scores = [] if options.score is None else collect_errors(lambda: [find_column(frame, str(options.score))])
    time = collect_errors(lambda: _choose_time_columns(frame.drop(columns=scores), export, options))
    if options.score is None:
        option_names = [normalize_name(name) for name in (options.label, options.standard_error) if name is not None]
        used = [*board, *time, *(column for column in frame if normalize_name(column) in option_names)]
        scores = collect_errors(lambda: _choose_score_columns(frame.drop(columns=used), export))
    if errors and frame.shape[1] == 1 and not len(_sample_values(frame.iloc[:, 0])):
        errors = [
            f"{get_source_name(frame)} has one column, {frame.columns[0][:80]!r}, and no scores in it. "
            "Save it as a table with commas, tabs or semicolons between its columns."
        ]
    if errors:
        raise InputError("\n".join([*errors, *to_list(frame.attrs.get("shape_hint"))]))
    return ColumnRoles(scores[0], time, board, scores[1:])


def _choose_time_columns(frame: pd.DataFrame, export: Export, options: ReadOptions) -> list[str]:
    if options.time is not None:
        return [find_column(frame, options.time)]
    if options.row_order is not None:
        return []
    if export.times:
        return [next(column for pattern in export.times for column in match_columns(frame, pattern))]
    # In a table of races, `Time` is the score.
    named_time = [column for column in match_columns(frame, "time") if not is_duration_column(frame[column])]
    if named_time and is_date_column(frame[named_time[0]]):
        return [find_column(frame, "time")]
    date_columns = [column for column in frame if is_date_column(frame[column])]
    year, month, day = (match_columns(frame, pattern) for pattern in _DATE_PART_PATTERNS)
    if not date_columns and len(year) == len(month) == 1:
        return year + month + day[:1]
    # Beside a score, `time` can be a step number. Beside dates too, it could be a run time.
    if named_time and match_columns(frame, "score") and not match_columns(frame[date_columns], _DATE_PATTERN):
        return [find_column(frame, "time")]
    candidates = (
        match_columns(frame[date_columns], _DATE_PATTERN)
        or date_columns
        or match_columns(frame, _NUMERIC_DATE_PATTERN)
        or named_time
        or match_columns(frame, COUNTER_PATTERN)
    )
    source = get_source_name(frame)
    if len(candidates) > 1:
        raise InputError(
            f"{source} has several candidate time columns: {format_list(candidates)}. Name one with --time."
        )
    if not candidates:
        raise InputError(
            f"{source} has no time column. Name one with --time or, if the rows are in order, "
            "give --row-order oldest-first or --row-order newest-first."
        )
    return candidates


def _choose_score_columns(frame: pd.DataFrame, export: Export) -> list[str]:
    """The score, followed by other columns that a user might have meant."""
    export_score_columns = [columns for pattern in export.scores if (columns := match_columns(frame, pattern))]
    if export_score_columns:
        candidates, alternatives = export_score_columns[0], list(chain(*export_score_columns))
    elif candidates := match_columns(frame, "score"):
        alternatives = [column for column in frame if identify_metric(column) is not Metric.UNKNOWN]
        alternatives = [column for column in alternatives if _is_number_like(frame[column])]
    else:
        candidates = alternatives = _list_score_candidates(frame, export)
    source = get_source_name(frame)
    if len(candidates) > 1:
        raise InputError(
            f"{source} has several candidate score columns: {format_list(candidates, 30)}. Name one with --score."
        )
    if not candidates:
        raise InputError(f"{source} has no score column. Name one with --score: {format_list(list(frame), 30)}.")
    return list(dict.fromkeys(candidates + alternatives))


def _list_score_candidates(frame: pd.DataFrame, export: Export) -> list[str]:
    """Select by name and cell pattern, so that a parse error in the score column cannot select another column."""
    excluded = set(match_columns(frame, f"{RESERVED_PATTERN}|{COUNTER_PATTERN}|{export.ignored}"))
    columns = [column for column in frame if column not in excluded and not is_id_column(column)]
    numeric = [column for column in columns if _is_number_like(frame[column]) and not is_date_column(frame[column])]
    metric_columns = [column for column in columns if identify_metric(column) is not Metric.UNKNOWN]
    metrics = [column for column in metric_columns if column in numeric and not _is_hyperparameter(frame[column])]
    if not metrics:
        return [column for column in columns if column in numeric or column in metric_columns]
    return [
        column
        for column in numeric
        if column in metrics
        or (
            may_name_result(column)
            and not re.fullmatch(_STATISTIC_PATTERN, normalize_name(column))
            and _is_measurement(frame[column])
        )
    ]


def _is_number_like(column: pd.Series) -> bool:
    return majority_matches(column, _NUMBER_LIKE_PATTERN) or is_duration_column(column)


def _sample_values(column: pd.Series) -> RowFloats:
    values = coerce_numbers(column.dropna().iloc[:_SAMPLE_ROW_COUNT]).values
    return values[np.isfinite(values)]


def _is_hyperparameter(column: pd.Series) -> bool:
    """A few round values that repeat, or powers of two, are a run's setting: a `precision` of 16 or 32."""
    values = _sample_values(column)
    distinct_values = np.unique(values)
    is_repeated = len(distinct_values) <= min(5, len(values) / 3) and np.allclose(
        values, values.clip(-1e9, 1e9).round(2)
    )
    return bool(len(values) and (is_repeated or np.isin(distinct_values, [4, 8, 16, 32, 64]).all()))


def _is_measurement(column: pd.Series) -> bool:
    """Whether values are fractional and mostly distinct, unlike `test_size` or `eval_steps`."""
    values = _sample_values(column)
    return not len(values) or bool((values % 1).any() and len(np.unique(values)) > len(values) / 2)
