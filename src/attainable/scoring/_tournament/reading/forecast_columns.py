"""Which columns hold forecasts, if the user has not said. A name alone never removes a column of probabilities."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from attainable._tables import (
    find_column,
    get_source_name,
    is_metadata_column,
    match_columns,
    normalize_name,
    parse_numbers,
    raise_on_invalid_cell,
)
from attainable._util.errors import InputError
from attainable._util.formatting import format_list
from attainable.scoring._tournament.reading.cells import sample_numbers
from attainable.scoring._tournament.reading.options import TableOptions
from attainable.scoring._tournament.reading.summaries import is_summary_name

_FORECAST_PATTERN = "probability|forecast"
_OUTCOME_PATTERN = r".*outcome.*|resolution|result"
_COUNTER_PATTERN = r"round|week|day|month|(is)?resolved|notes?|comments?"
_RANGE_PATTERN = "range(min|max)|zeropoint"
_MAX_PAIRED_COLUMNS = 100
_MIN_DISTINCT_VALUES = 4  # with fewer, columns can sum to 1 by chance


def select_forecast_columns(
    frame: pd.DataFrame, outcome: str, is_long: bool, options: TableOptions, notes: list[str]
) -> list[str]:
    """Select the columns of `frame` in which most numbers are probabilities.

    Raises:
        InputError: For a column that may or may not be a forecaster.
    """
    names = match_columns(frame, _FORECAST_PATTERN)[:1]
    if not names:
        names = _select_by_values(frame, outcome, is_long, options)
    elif (
        options.has_budget
        and not is_long
        and (others := _select_by_values(frame.drop(columns=names), outcome, is_long, options))
    ):
        raise InputError(
            f"{get_source_name(frame)} has probabilities in {format_list(others)} as well as in {names[0]!r}. "
            "Name each forecaster with --forecast."
        )
    if not names:
        raise InputError(
            f"No column of {get_source_name(frame)} holds probabilities from 0 to 1. "
            "Name the forecasts with --forecast, and add --percent if they run from 0 to 100."
        )
    notes.append(f"Forecasts were taken from: {format_list(names, 10)}.")
    question_pattern = f"{options.patterns.question_type}|{options.patterns.options}|{_RANGE_PATTERN}"
    if unused := frame.columns.difference([*names, *match_columns(frame, question_pattern)], sort=False).tolist():
        notes.append(f"Not used: {format_list(unused, 10)}. Name a column with --forecast to score it.")
    return names


def read_past_forecasts(frame: pd.DataFrame, name: str | None, notes: list[str]) -> Float[np.ndarray, " row"]:
    """The filled cells of one column, to fit a prior to."""
    if not name:
        names = match_columns(frame, _FORECAST_PATTERN)[:1]
        if not names:
            (values, is_percent), _ = sample_numbers(frame)
            names = frame.columns[_has_fractions(np.where(is_percent, values / 100, values))].tolist()
        if len(names) != 1:
            raise InputError(
                f"{get_source_name(frame)} has probabilities in {format_list(names, 30) or 'no column'}. "
                "Name one column with --prior-column."
            )
        notes.append(f"Forecasts were taken from: {format_list(names)}.")
    column = frame[find_column(frame, name or names[0])]
    values = parse_numbers(column)
    problem = "cannot come from a Beta prior. Give values between 0 and 1, or as 70%."
    raise_on_invalid_cell(column, (values <= 0) | (values >= 1), problem)
    if blank_count := np.isnan(values).sum():
        notes.append(f"Left out {blank_count:,} blank cells.")
    return values[~np.isnan(values)]


def validate_outcome_column(frame: pd.DataFrame, outcome: str) -> None:
    """Raise if the column `outcome` holds probabilities while another holds outcomes, as when they are swapped."""
    (values, is_percent), _ = sample_numbers(frame[[outcome]])
    values = np.where(is_percent, values / 100, values)
    if 2 * ((values > 0) & (values < 1) & (values != 0.5)).sum() <= np.isfinite(values).sum():
        return
    for name, column in frame.items():
        cells = column.dropna().iloc[:100].astype("str")
        if len(cells) and cells.str.fullmatch(r"\s*(?:[01](?:\.0)?|yes|no|true|false)\s*", case=False).all():
            raise InputError(
                f"{get_source_name(frame)}: the outcome column {outcome!r} holds probabilities, and {name!r} holds "
                f"only outcomes, so they seem to be swapped. Give --outcome {name!r}, or remove that column."
            )


def _select_by_values(frame: pd.DataFrame, outcome: str, is_long: bool, options: TableOptions) -> list[str]:
    keys = [normalize_name(name) for name in frame]
    outcome_keys = {key for key in keys if re.fullmatch(_OUTCOME_PATTERN, key)}
    # In FiveThirtyEight's files, `prob2` forecasts `prob2_outcome`.
    frame = frame.loc[:, [key not in outcome_keys and f"{key}outcome" not in outcome_keys for key in keys]]
    (numbers, has_sign), is_blank = sample_numbers(frame)
    values = np.where(has_sign | options.percent, numbers / 100, numbers)
    is_missing = np.isnan(numbers)
    number_counts = (~is_missing).sum(axis=0)
    is_selected = _has_probabilities(values)
    is_whole = (is_missing | (numbers == numbers.round()) & ~has_sign).all(axis=0)
    is_flag = is_whole & is_selected & (is_missing | (numbers <= 1)).all(axis=0)

    has_label_name = np.array(
        [is_metadata_column(name) or bool(re.fullmatch(_COUNTER_PATTERN, normalize_name(name))) for name in frame], bool
    )
    # A forecaster may be called Day, so the name counts only if the values could number the rows.
    steps = np.nan_to_num(np.diff(numbers, axis=0))
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    is_label = has_label_name & is_whole & (is_sorted | is_flag | ~is_selected)
    is_included = frame.columns.isin([find_column(frame, name) for name in options.include if not is_long])
    is_selected = is_selected & ~is_label | is_included
    is_unclassified = ~is_label & ~is_selected & ~np.array([is_summary_name(name) for name in frame], bool)
    may_be_percent = (
        is_unclassified & (number_counts > 0) & (is_missing | (numbers >= 0) & (numbers <= 100)).all(axis=0)
    )
    if not options.has_budget:  # in these layouts, a column of points or counts is not another forecaster
        has_named_forecast = normalize_name(outcome).removesuffix("outcome") in keys
        may_be_percent &= is_selected.any() and not (is_long or has_named_forecast)

    reasons = {
        "is empty, so it may be someone who skipped every question": is_unclassified & is_blank & options.has_budget,
        "may hold forecasts in percent, which need a % sign or --percent": may_be_percent,
        "holds only 0 and 1, so it may be a flag": is_flag
        & is_selected
        & (number_counts > 2)
        & (is_selected.sum() > 1),
        "may be a forecaster or a label": has_label_name & is_whole & is_selected,
    }
    for reason, is_ambiguous in reasons.items():
        if (is_ambiguous & ~is_included).any():
            name = frame.columns[is_ambiguous & ~is_included][0]
            raise InputError(
                f"{get_source_name(frame)}: the column {name!r} {reason}. "
                "Name it with --exclude or --include, or name each forecaster with --forecast."
            )
    return _remove_complements(
        frame.columns[is_selected].tolist(), values[:, is_selected], outcome, get_source_name(frame), options.has_budget
    )


def _has_probabilities(values: Float[np.ndarray, "row column"]) -> Bool[np.ndarray, " column"]:
    return 2 * ((values >= 0) & (values <= 1)).sum(axis=0) > (~np.isnan(values)).sum(axis=0)


def _has_fractions(values: Float[np.ndarray, "row column"]) -> Bool[np.ndarray, " column"]:
    return _has_probabilities(values) & ((values > 0) & (values < 1)).any(axis=0)


def _remove_complements(
    names: list[str], values: Float[np.ndarray, "row column"], outcome: str, source: str, has_budget: bool
) -> list[str]:
    """Columns that sum to 1 are one forecast of several options. Keep the one that the outcome is named after."""
    if len(names) > _MAX_PAIRED_COLUMNS:
        return names
    values = values[~np.isnan(values).any(axis=1)][:50]
    pairs = list(combinations(range(len(names)), 2))
    runs = [range(start, end + 1) for start, end in pairs if end > start + 1]
    removed_names = set()
    for group in [*pairs, *runs] if len(values) else []:
        tolerance = 1e-6 if len(group) == 2 else 0.0051 * len(group)
        if not (abs(values[:, group].sum(axis=1) - 1) <= tolerance).all():
            continue
        group_names = [names[index] for index in group]
        others = [name for name in group_names if not normalize_name(outcome).startswith(normalize_name(name))]
        has_named_option = len(others) == len(group) - 1
        is_conclusive = len(set(values[:, group[0]])) >= _MIN_DISTINCT_VALUES
        # Among many forecasters and few questions, some arbitrary pair sums to 1 by chance.
        is_adjacent = group[-1] - group[0] == len(group) - 1
        is_plausible = has_named_option or len(group) == len(names) or (is_adjacent and len(values) > 2)
        if is_conclusive and has_named_option:
            removed_names.update(others)
        elif is_conclusive or (has_budget and is_plausible and (values[:, group] != 0.5).any()):
            raise InputError(
                f"In {source}, {format_list(group_names)} add up to 1, so they seem to be one forecast of several "
                f"options. Give --options {','.join(group_names)}, or name the forecasters with --forecast."
            )
    return [name for name in names if name not in removed_names]
