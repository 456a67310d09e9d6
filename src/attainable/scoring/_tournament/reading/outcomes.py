"""The type and the outcome of each question."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from attainable._tables import (
    collapse_groups,
    factorize_labels,
    find_blank_cells,
    format_cell_location,
    normalize_name,
    parse_numbers,
    parse_times,
    raise_on_invalid_cell,
)
from attainable._util.errors import InputError
from attainable._util.formatting import format_list
from attainable.scoring._tournament.reading.layouts import Layout
from attainable.scoring._tournament.reading.names import factorize_names
from attainable.scoring._tournament.reading.options import TableOptions
from attainable.scoring._tournament.reading.question_table import BINARY_WORDS, QuestionColumn, QuestionTable
from attainable.scoring._tournament.reading.submissions import OptionTable
from attainable.scoring._tournament.table import QuestionType

QUESTION_TYPES: tuple[QuestionType, ...] = ("binary", "multiple_choice", "ordered", "numeric")
BINARY, MULTIPLE_CHOICE, ORDERED, NUMERIC = range(len(QUESTION_TYPES))
_TYPE_CODES = {
    "binary": BINARY,
    "multiplechoice": MULTIPLE_CHOICE,
    "categorical": MULTIPLE_CHOICE,
    "ordered": ORDERED,
    "ordinal": ORDERED,
    **dict.fromkeys(("numeric", "continuous", "discrete", "date"), NUMERIC),
}
_ANNULLED_PATTERN = r"annull?ed|ambiguous|void(?:ed)?|cancell?ed|invalid"
_UNRESOLVED_PATTERN = r"unresolved|pending|open|tbd"
_OUT_OF_RANGE = {"above_upper_bound": np.inf, "below_lower_bound": -np.inf}
_SUM_TOLERANCE = 0.011


class Outcomes(NamedTuple):
    """`values` has an entry for each option or threshold, which is NaN if its question has no outcome."""

    type_codes: Int[np.ndarray, " question"]
    values: Float[np.ndarray, " option"]
    is_annulled: Bool[np.ndarray, " question"]


def read_outcomes(layout: Layout, option_table: OptionTable, options: TableOptions, notes: list[str]) -> Outcomes:
    questions, option_questions = layout.questions, option_table.question_index
    type_codes = _read_types(questions, option_table.counts, options)
    columns = [column for name in layout.outcome_columns if (column := questions.find_column("", name))]
    if len(columns) > 1:
        _validate_outcome_order(layout)
        indicator_columns = [column.collapse_rows(len(type_codes), "outcome") for column in columns]
        values = np.column_stack([_parse_binary(cells) for cells in indicator_columns]).ravel()
        cells = indicator_columns[0]
    elif _has_option_indicators(columns[0], layout, option_table):
        assert option_table.row_option_index is not None
        problem = "differs from the outcome in an earlier row for this option. Make them agree."
        row_values = collapse_groups(
            columns[0].cells, _parse_binary(columns[0].cells), option_table.row_option_index, problem
        )
        values = np.r_[row_values, np.full(len(option_questions) - len(row_values), np.nan)]
        cells = columns[0].cells.iloc[np.unique(columns[0].question_index, return_index=True)[1]]
    else:
        cells = columns[0].collapse_rows(len(type_codes), "outcome")
        if options.option_sets and (type_codes != NUMERIC).all():
            cells = _replace_class_indices(cells, option_table, notes)
        values = _match_outcomes(cells, type_codes, option_table)
        is_numeric = type_codes == NUMERIC
        if is_numeric.any():
            values[is_numeric[option_questions]] = _compare_thresholds(
                cells, is_numeric, questions, option_table, options
            )

    is_resolved = np.bincount(option_questions, ~np.isnan(values)) > 0
    values = np.where(is_resolved[option_questions], np.nan_to_num(values), np.nan)
    sums = np.bincount(option_questions, values)
    has_options = (type_codes != NUMERIC) & (option_table.counts > 1)
    problem = "is in a question whose outcomes do not add up to 1. Mark exactly one option as correct."
    raise_on_invalid_cell(cells, has_options & (abs(sums - 1) > _SUM_TOLERANCE), problem)
    values /= np.where(has_options, sums, 1)[option_questions]
    return Outcomes(type_codes, values, ~is_resolved & _match_cells(cells, _ANNULLED_PATTERN))


def _read_types(
    questions: QuestionTable, counts: Int[np.ndarray, " question"], options: TableOptions
) -> Int[np.ndarray, " question"]:
    """A question with one probability is binary, and one with several is multiple choice unless a column says more."""
    stated = np.full(len(counts), -1)
    column = questions.find_column(options.patterns.question_type)
    # A `type` column may instead hold topics.
    if column and any(normalize_name(name) in _TYPE_CODES for name in factorize_labels(column.cells)[1]):
        cells = column.collapse_rows(len(counts), "type")
        codes, names = factorize_labels(cells)
        stated = np.array([_TYPE_CODES.get(normalize_name(name), -1) for name in names])[codes]
        problem = f"is not a type of question. Choose from: {', '.join(QUESTION_TYPES)}."
        raise_on_invalid_cell(cells, (stated < 0) & ~find_blank_cells(cells), problem)
        raise_on_invalid_cell(
            cells, (stated == BINARY) & (counts > 2), "is the type of a question with more than two options."
        )
    type_codes = np.where((stated == ORDERED) | options.ordered, ORDERED, MULTIPLE_CHOICE)
    return np.select([stated == NUMERIC, counts <= 2], [NUMERIC, BINARY], type_codes)


def _match_cells(cells: pd.Series, pattern: str) -> Bool[np.ndarray, " row"]:
    if cells.dtype.kind in "biuf":
        return np.zeros(len(cells), dtype=bool)
    codes, labels = factorize_labels(cells)
    return pd.Series(labels, dtype="str").str.strip().str.lower().str.fullmatch(pattern).to_numpy()[codes]


def _find_unresolved(cells: pd.Series) -> Bool[np.ndarray, " row"]:
    return find_blank_cells(cells) | _match_cells(cells, f"{_ANNULLED_PATTERN}|{_UNRESOLVED_PATTERN}")


def _parse_binary(cells: pd.Series) -> Float[np.ndarray, " row"]:
    """1 for yes, 0 for no, a value in between for a tie, and NaN for no outcome."""
    codes = pd.factorize(cells, use_na_sentinel=False)[0]
    cells = numeric_cells = cells[~pd.Index(codes).duplicated()]
    if cells.dtype.kind not in "biuf":
        text = cells.astype("str").mask(_find_unresolved(cells))
        numeric_cells = text.mask((words := text.str.strip().str.lower()).isin(BINARY_WORDS), words.map(BINARY_WORDS))
    hint = "Write 1 for yes, 0 for no, 0.5 for a tie, or annulled. For several options, see --option and --options."
    is_word = _match_cells(numeric_cells, r"[^\d]+") & ~_match_cells(numeric_cells, "none")
    raise_on_invalid_cell(cells, is_word, f"is not an outcome. {hint}")
    values = parse_numbers(numeric_cells)
    raise_on_invalid_cell(cells, (values < 0) | (values > 1), f"is not an outcome. {hint}")
    return values[codes]


def _validate_outcome_order(layout: Layout) -> None:
    """`prob2_outcome` must not be paired with `probtie`."""
    option_keys = [normalize_name(name) for name in layout.value_columns[: len(layout.outcome_columns)]]
    for key, name in zip(option_keys, layout.outcome_columns, strict=True):
        if not normalize_name(name).startswith(key) and normalize_name(name).startswith(tuple(option_keys)):
            raise InputError(
                f"--outcome pairs {name!r} with another option's column. List them in the order of --options."
            )


def _has_option_indicators(column: QuestionColumn, layout: Layout, option_table: OptionTable) -> bool:
    """Whether the outcome column marks each option's row with 0 or 1, instead of naming the winner."""
    if option_table.row_option_index is None or column.question_index is not layout.questions.sources[-1][1]:
        return False
    codes, labels = factorize_names(column.cells, ignore_case=True)
    is_resolved = ~_find_unresolved(pd.Series(labels, dtype="str"))
    is_indicator = np.array([label in BINARY_WORDS or bool(re.fullmatch(r"[01]|0[.,]\d+", label)) for label in labels])
    distinct_counts = pd.Series(codes).where(is_resolved[codes]).groupby(column.question_index).nunique()
    return bool((is_indicator | ~is_resolved).all() and (distinct_counts > 1).any())


def _replace_class_indices(cells: pd.Series, option_table: OptionTable, notes: list[str]) -> pd.Series:
    """Replace indices into `--options` with the options' labels, if the values show whether they start at 0 or 1."""
    labels, is_resolved = option_table.labels, ~_find_unresolved(cells)
    codes, names = factorize_names(cells[is_resolved])
    has_numeric_label = any(spelling.isdecimal() for pair in option_table.aliases for spelling in pair)
    if has_numeric_label or not names or not all(re.fullmatch(r"[0-9]{1,4}", name) for name in names):
        return cells
    indices = np.array(list(map(int, names)))
    # Only 0 and 1 may mean no and yes.
    starts = [start for start in (0, 1) if start <= indices.min() and 1 < indices.max() < start + len(labels)]
    if len(starts) != 1:
        return cells
    notes.append(f"The outcomes were read as indices into --options: {starts[0]} is {labels[0]!r}.")
    cells = cells.astype("str")
    cells[is_resolved] = np.array(labels)[indices - starts[0]][codes]
    return cells


def _match_outcomes(
    cells: pd.Series, type_codes: Int[np.ndarray, " question"], option_table: OptionTable
) -> Float[np.ndarray, " option"]:
    """1 for the option that `cells` names and 0 for the others. The values of numeric questions are left as NaN."""
    counts, option_questions = option_table.counts, option_table.question_index
    binary_labels = [BINARY_WORDS.get(label, label or "1") for label in option_table.labels]
    is_negative, is_positive = (
        np.array([numeral == digit for numeral in binary_labels])[option_table.label_index] for digit in "01"
    )
    has_binary_labels = np.bincount(option_questions, ~is_negative & ~is_positive) == 0
    is_yes_no = (
        (type_codes == BINARY) & has_binary_labels & ((counts == 1) | (np.bincount(option_questions, is_negative) == 1))
    )
    values = np.full(len(option_questions), np.nan)

    is_named = ~is_yes_no & (type_codes != NUMERIC)
    if is_named.any():
        codes, names = factorize_names(cells, ignore_case=True)
        label_indices = {label: index for index, label in enumerate(option_table.labels) if label}
        label_indices = {alias: label_indices[label] for alias, label in option_table.aliases if alias} | label_indices
        winners = np.array([label_indices.get(name, -1) for name in names])[codes]
        is_winner = option_table.label_index == winners[option_questions]
        has_winner = np.bincount(option_questions, is_winner) > 0
        # An option may itself be called `None` or `Cancelled`.
        is_named &= has_winner | ~_find_unresolved(cells)
        # If only one option is forecast, another may win, or the outcome may say yes or no.
        is_yes_no |= (
            is_named & (counts == 1) & ~has_winner & _match_cells(cells, "|".join([*BINARY_WORDS, r"[01](\.0)?"]))
        )
        is_unknown = is_named & (counts > 1) & ~has_winner
        if is_unknown.any():
            labels = option_table.get_labels(int(is_unknown.argmax()))
            hint = f"They are {format_list(labels, 10)}." if any(labels) else "List them in a column called options."
            raise_on_invalid_cell(cells, is_unknown, f"is not one of the question's options. {hint}")
        values = np.where(is_named[option_questions], is_winner, np.nan)

    probabilities = np.full(len(counts), np.nan)
    probabilities[is_yes_no] = _parse_binary(cells[is_yes_no])
    yes_no_values = np.where(is_negative, 1 - probabilities[option_questions], probabilities[option_questions])
    return np.where(is_yes_no[option_questions], yes_no_values, values)


def _compare_thresholds(
    cells: pd.Series,
    is_numeric: Bool[np.ndarray, " question"],
    questions: QuestionTable,
    option_table: OptionTable,
    options: TableOptions,
) -> Float[np.ndarray, " threshold"]:
    """Whether the outcome of each numeric question is at most each of its thresholds."""
    is_resolved = is_numeric & ~_find_unresolved(cells)
    raise_on_invalid_cell(
        cells,
        is_resolved & (option_table.counts < 2),
        "resolves a numeric question that has no CDF. Give a list of probabilities.",
    )
    outcomes = np.full(len(cells), np.nan)
    for word, value in _OUT_OF_RANGE.items():
        outcomes[is_resolved & _match_cells(cells, word)] = value
    is_in_range = is_resolved & np.isnan(outcomes)
    outcomes[is_in_range] = _parse_quantities(cells[is_in_range], options)

    ranges = _read_ranges(questions, is_resolved, options)
    label_lists = np.split(np.array(option_table.labels, object)[option_table.label_index], option_table.starts[1:])
    comparisons = []
    for index in np.flatnonzero(is_numeric):
        labels, outcome = label_lists[index], outcomes[index]
        if np.isnan(outcome):
            comparisons.append(np.full(len(labels), np.nan))
            continue
        thresholds = (
            _parse_thresholds(labels, options) if all(labels) else _build_threshold_grid(len(labels), *ranges[index])
        )
        if not (np.diff(thresholds) > 0).all():
            raise InputError(
                f"{format_cell_location(cells, int(index))}: this numeric question has no increasing thresholds. "
                "Give them as its options, or give the columns range_min and range_max."
            )
        tolerance = 1e-9 * np.diff(thresholds).min()
        is_below = outcome <= thresholds + tolerance
        if not all(labels):  # in Metaculus's convention, the first value is the probability of falling below the range
            is_below[0] = outcome < thresholds[0] - tolerance
        comparisons.append(is_below.astype(float))
    return np.concatenate(comparisons)


def _parse_quantities(cells: pd.Series, options: TableOptions) -> Float[np.ndarray, " row"]:
    """Numbers, with ISO dates as Unix times in seconds."""
    is_date = _match_cells(cells, r"\d{4}-\d\d-\d\d.*")
    values = np.zeros(len(cells))
    values[~is_date] = parse_numbers(cells[~is_date])
    raise_on_invalid_cell(cells, ~is_date & np.isinf(values), "is not a finite number. Correct it.")
    if is_date.any():
        values[is_date] = parse_times(cells[is_date], options.date_order).values.astype("int64") / 1e6
    return values


def _parse_thresholds(
    labels: Shaped[np.ndarray, " threshold"], options: TableOptions
) -> Float[np.ndarray, " threshold"]:
    cells = pd.Series(labels, dtype="str")
    cells.attrs["option"] = "A threshold of a numeric question"
    return _parse_quantities(cells, options)


def _read_ranges(
    questions: QuestionTable, is_needed: Bool[np.ndarray, " question"], options: TableOptions
) -> Float[np.ndarray, "question 3"]:
    """The minimum, the maximum and the zero point of each question's grid, which is NaN for a linear one."""
    ranges = np.full((len(is_needed), 3), np.nan)
    for index, pattern in enumerate(("rangemin|lowerbound", "rangemax|upperbound", "zeropoint")):
        if (cells := questions.read_column(pattern, "range")) is not None:
            ranges[is_needed, index] = _parse_quantities(cells[is_needed], options)
    # Metaculus's download lists the grid in place of its zero point. On a geometric grid, the distance of the middle
    # point from the zero point is the geometric mean of the distances of the ends.
    if (grids := questions.read_column("continuousrange", "range")) is not None:
        is_listed = is_needed & np.isnan(ranges[:, 2]) & ~find_blank_cells(grids)
        middles = grids[is_listed].map(_extract_middle_item).astype("str")
        lower, upper, middle = *ranges[is_listed, :2].T, _parse_quantities(middles, options)
        is_geometric = abs((middle - lower) / (upper - lower) - 0.5) > 0.01
        ranges[is_listed, 2] = (lower * upper - middle**2) / np.where(is_geometric, lower + upper - 2 * middle, np.nan)
    return ranges


def _extract_middle_item(text: str) -> str | None:
    """None for a list of even length, which is a discrete question's and linear."""
    items = text.split(",")
    return re.sub(r"np\.float64|[\[\]()'\" ]", "", items[len(items) // 2]) if len(items) % 2 else None


def _build_threshold_grid(count: int, lower: float, upper: float, zero_point: float) -> Float[np.ndarray, " threshold"]:
    if np.isnan(zero_point):
        return np.linspace(lower, upper, count)
    if not (lower - zero_point) * (upper - zero_point) > 0:
        return np.full(count, np.nan)
    return zero_point + np.geomspace(lower - zero_point, upper - zero_point, count)
