"""The steps of the reader, and the blocks of forecasts that they end in."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int

from attainable._tables import TableSource, format_cell_location, get_source_name, parse_numbers, raise_on_invalid_cell
from attainable._util.errors import InputError
from attainable._util.formatting import format_list
from attainable.scoring._tournament.reading.exports import load_tables
from attainable.scoring._tournament.reading.layouts import Layout, resolve_layout
from attainable.scoring._tournament.reading.names import resolve_included_names
from attainable.scoring._tournament.reading.options import TableOptions
from attainable.scoring._tournament.reading.outcomes import (
    BINARY,
    NUMERIC,
    ORDERED,
    QUESTION_TYPES,
    Outcomes,
    read_outcomes,
)
from attainable.scoring._tournament.reading.question_table import BINARY_WORDS
from attainable.scoring._tournament.reading.similar_names import validate_similar_names
from attainable.scoring._tournament.reading.submissions import OptionTable, Submissions, read_submissions
from attainable.scoring._tournament.reading.summaries import find_summary_forecasters
from attainable.scoring._tournament.reading.updates import compute_fractions, read_schedule
from attainable.scoring._tournament.table import ForecastBlock, ForecastTable, OutcomeBlock

_ROUNDING_ERROR = 0.005  # of a whole percentage
_MAX_SUM_ERROR = 0.05


def read_forecast_table(
    source: TableSource,
    question_source: TableSource | None,
    options: TableOptions,
    *,
    sheet: str | None,
    decimal: str | None,
) -> ForecastTable:
    """The arguments are those of `score_table`."""
    tables = load_tables(source, question_source, options, sheet, decimal)
    options, notes = tables.options, tables.rows.notes
    layout = resolve_layout(tables)
    if options.include:
        options = replace(options, include=resolve_included_names(options.include, layout.forecaster_names))
    schedule = read_schedule(layout, options, notes)
    submissions, option_table = read_submissions(layout, None if schedule is None else schedule.start, options)
    outcomes = read_outcomes(layout, option_table, options, notes)
    weights = _read_weights(layout, outcomes, option_table, options, notes)
    fractions = compute_fractions(layout, submissions, schedule, weights > 0, options, notes)

    is_person = np.ones(len(layout.forecaster_names), dtype=bool)
    if not (options.is_export or layout.has_listed_forecasters):
        if options.has_budget:
            validate_similar_names(
                layout.forecaster_names, submissions.forecaster_index, submissions.question_index, options.include
            )
        rows = np.flatnonzero(fractions > 0)
        forecasts = submissions.values[submissions.starts[rows]]
        indices = submissions.forecaster_index[rows], submissions.question_index[rows]
        is_person = ~find_summary_forecasters(layout.forecaster_names, *indices, forecasts, options, notes)
    row_weights = fractions * weights[submissions.question_index] * is_person[submissions.forecaster_index]
    if not row_weights.any():
        raise InputError(
            f"{get_source_name(layout.frame)} has no forecast of a resolved question, made before its close."
        )

    forecast_blocks, outcome_blocks = [], []
    for type_code, option_count, is_member in _group_questions(outcomes, option_table, weights > 0):
        rows = np.flatnonzero(is_member[submissions.question_index] & (row_weights > 0))
        question_index, positions = submissions.question_index[rows], np.arange(option_count)
        question_options = option_table.starts[is_member, np.newaxis] + positions
        outcome, member_index = outcomes.values[question_options], is_member.cumsum()[question_index] - 1
        forecast, row_outcome = (
            submissions.values[submissions.starts[rows, np.newaxis] + positions],
            outcome[member_index],
        )
        if option_count > 1:
            if option_table.row_option_index is None and not options.option_sets:
                row_outcome = _merge_unavailable_options(forecast, row_outcome)
            forecast = _validate_forecasts(forecast, type_code, layout, submissions, rows, options, notes)
        if type_code == BINARY and option_count == 2:  # the event is the first option, unless that is "no"
            is_negative = np.array([BINARY_WORDS.get(label, label) == "0" for label in option_table.labels])
            event_index = is_negative[option_table.label_index[question_options[:, :1]]].astype(int)
            outcome = np.take_along_axis(outcome, event_index, axis=1)
            forecast, row_outcome = (
                np.take_along_axis(forecast, event_index[member_index], axis=1),
                outcome[member_index],
            )
        outcome_blocks.append(OutcomeBlock(QUESTION_TYPES[type_code], outcome, weights[is_member]))
        if len(rows):
            indices = (
                is_person.cumsum()[submissions.forecaster_index[rows]] - 1,
                (weights > 0).cumsum()[question_index] - 1,
            )
            forecast_blocks.append(
                ForecastBlock(QUESTION_TYPES[type_code], forecast, row_outcome, row_weights[rows], *indices)
            )
        if type_code == ORDERED and not option_table.is_order_given:
            example = format_list(option_table.get_labels(int(is_member.argmax())), 10)
            notes.append(
                f"Ordered options were taken in order of appearance, as in {example}. An options column sets the order."
            )
    names = [name for name, is_kept in zip(layout.forecaster_names, is_person, strict=True) if is_kept]
    return ForecastTable(names, forecast_blocks, outcome_blocks, notes)


def _read_weights(
    layout: Layout, outcomes: Outcomes, option_table: OptionTable, options: TableOptions, notes: list[str]
) -> Float[np.ndarray, " question"]:
    """The weight of each question, which is 0 for one that is not scored."""
    first_values = outcomes.values[option_table.starts]
    is_resolved = ~np.isnan(first_values)
    weights = is_resolved.astype(float)
    if (cells := layout.questions.read_column(options.patterns.weight, "weight", options.weight)) is not None:
        values = parse_numbers(cells)
        is_valid = np.isfinite(values) & (values >= 0)
        raise_on_invalid_cell(cells, is_resolved & ~is_valid, "is not a weight. Give a number of 0 or more.")
        weights = np.where(is_resolved, values, 0)
        notes.append(f"Questions are weighted by the column {cells.name!r}.")
    if not weights.any():
        column = layout.outcome_columns[0]
        raise InputError(f"No question has an outcome in the column {column!r} and a weight above 0. Fill some in.")
    counts = {
        "Questions left out for being annulled": outcomes.is_annulled,
        "Questions left out for having no outcome yet": ~is_resolved & ~outcomes.is_annulled,
        "Questions left out for having a weight of 0": is_resolved & (weights == 0),
        "Outcomes between 0 and 1, which earn that fraction of each payout": (
            np.bincount(option_table.question_index, outcomes.values % 1 > 0) > 0
        ),
    }
    notes.extend(f"{description}: {mask.sum():,}." for description, mask in counts.items() if mask.any())
    return weights


def _group_questions(
    outcomes: Outcomes, option_table: OptionTable, is_scored: Bool[np.ndarray, " question"]
) -> Iterator[tuple[int, int, Bool[np.ndarray, " question"]]]:
    """Each combination of a type and a number of options, with the scored questions that have it."""
    keys = option_table.counts * len(QUESTION_TYPES) + outcomes.type_codes
    for key in np.unique(keys[is_scored]).tolist():
        option_count, type_code = divmod(key, len(QUESTION_TYPES))
        yield type_code, option_count, is_scored & (keys == key)


def _merge_unavailable_options(
    forecast: Float[np.ndarray, "row option"], outcome: Float[np.ndarray, "row option"]
) -> Float[np.ndarray, "row option"]:
    """In a Metaculus list, None marks an option that did not exist yet. The last option, Other, then covered it."""
    moved = np.where(np.isnan(forecast), outcome, 0)
    outcome = outcome - moved
    outcome[:, -1] += moved.sum(axis=1)
    return outcome


def _validate_forecasts(
    forecast: Float[np.ndarray, "row option"],
    type_code: int,
    layout: Layout,
    submissions: Submissions,
    rows: Int[np.ndarray, " row"],
    options: TableOptions,
    notes: list[str],
) -> Float[np.ndarray, "row option"]:
    """Check that each row is a CDF or a distribution. Returns it with gaps filled and rounding error removed."""

    def format_location(is_invalid: Bool[np.ndarray, " row"]) -> str:
        submission = rows[is_invalid.argmax()]
        location = format_cell_location(layout.frame[layout.value_columns[0]], submissions.row_index[submission])
        return f"{location}: the forecast by {layout.forecaster_names[submissions.forecaster_index[submission]]!r}"

    if type_code == NUMERIC:
        if (is_invalid := ~(np.diff(forecast) >= -1e-6).all(axis=1)).any():
            raise InputError(
                f"{format_location(is_invalid)} is not a CDF. Give P(outcome ≤ threshold) at every threshold."
            )
        return forecast
    if type_code == BINARY:
        forecast = np.where(np.isnan(forecast), 1 - forecast[:, ::-1], forecast)
    forecast = np.nan_to_num(forecast)
    sums = forecast.sum(axis=1)
    is_invalid = abs(sums - 1) > min(_ROUNDING_ERROR * forecast.shape[1], _MAX_SUM_ERROR) + 1e-9
    if options.is_export and is_invalid.any():  # the platform accepted them, and their author cannot correct them
        notes.append(
            f"Forecasts of {forecast.shape[1]} options that were rescaled to add up to 1: {is_invalid.sum():,}."
        )
        forecast[sums == 0] = 1
    elif is_invalid.any():
        raise InputError(
            f"{format_location(is_invalid)} adds up to {sums[is_invalid][0]:.4g} over its options. "
            "Give a probability for each option, so that they add up to 1."
        )
    return forecast / forecast.sum(axis=1, keepdims=True)
