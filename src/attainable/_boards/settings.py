"""A board's direction, bound, horizon, target and ensemble score, from options and from columns.

Each is a float for every board, NaN where none is given: a direction is its sign, and "no bound" is infinite.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from attainable._boards.board import Board
from attainable._boards.metrics import has_fraction_scale
from attainable._boards.segments import Segments, SortedScores
from attainable._tables import (
    ParsedNumbers,
    collapse_groups,
    factorize_labels,
    find_first_rows,
    match_cells,
    match_columns,
    normalize_name,
    normalize_text,
    option_to_series,
    parse_numbers_with_units,
    raise_on_invalid_cell,
)
from attainable._tables.array_types import GroupArray, RowIntegers
from attainable._tables.cells import BLANK_PATTERN, is_constant_column
from attainable._util.errors import InputError
from attainable._util.read_options import MAX_AHEAD, ReadOptions, format_flag


def _parse_directions(cells: pd.Series) -> ParsedNumbers:
    text = normalize_text(cells)
    is_min, is_max = (
        match_cells(text, rf"{word}(?:imi[sz]e|imum)?|{comparative}(?:[-_ ]is[-_ ]better)?")
        for word, comparative in (("min", "lower"), ("max", "higher"))
    )
    is_invalid = ~(is_min | is_max | match_cells(text, BLANK_PATTERN))
    raise_on_invalid_cell(cells, is_invalid, "is not a valid direction. Use min if lower is better, or max.")
    return parse_numbers_with_units(pd.Series(np.select([is_min, is_max], [1, -1], np.nan)))


def _parse_scores(cells: pd.Series) -> ParsedNumbers:
    numbers = parse_numbers_with_units(cells)
    raise_on_invalid_cell(cells, np.isinf(numbers.values), "is not a finite score. Correct it, or leave it out.")
    return numbers


def _parse_bounds(cells: pd.Series) -> ParsedNumbers:
    numbers = parse_numbers_with_units(cells)
    is_none = np.isinf(numbers.values) | (normalize_text(cells) == "none").to_numpy()
    return numbers._replace(values=np.where(is_none, np.inf, numbers.values))


def _parse_counts(cells: pd.Series) -> ParsedNumbers:
    values, is_percent, is_duration = numbers = parse_numbers_with_units(cells)
    problem = "is not a submission count. Give a duration or a percentage as the horizon of the fit, with --until."
    raise_on_invalid_cell(cells, is_percent | is_duration, problem)
    is_count = (values >= 0) & (values <= MAX_AHEAD) & (values == np.floor(values))
    problem = f"is not a submission count. Give a whole number from 0 to {MAX_AHEAD:,}."
    raise_on_invalid_cell(cells, ~is_count & ~np.isnan(values), problem)
    return numbers


# The keys are the released names of the options and columns.
SETTING_PARSERS: dict[str, Callable[[pd.Series], ParsedNumbers]] = {
    "direction": _parse_directions,
    "bound": _parse_bounds,
    "ahead": _parse_counts,
    "target": _parse_scores,
    "ensemble_score": _parse_scores,
}
SETTING_PATTERN = "|".join(map(normalize_name, SETTING_PARSERS))


def parse_option_settings(options: ReadOptions) -> dict[str, ParsedNumbers]:
    """The settings that options give, each as one cell."""
    settings = {}
    for key, value in options.to_dict().items():
        if key in SETTING_PARSERS:
            cell = option_to_series(value, format_flag(key))
            settings[key] = SETTING_PARSERS[key](cell)
            raise_on_invalid_cell(cell, np.isnan(settings[key].values), "is not a value. Give one, or omit the option.")
    return settings


def parse_target(text: str, boards: Sequence[Board]) -> float:
    """`--target` for boards that were read earlier, with the value that it would have had when they were read."""
    (score,), (is_percent,), _ = parse_option_settings(ReadOptions(target=text))["target"]
    if not (is_percent and (boards := [board for board in boards if len(board)])):
        return float(score)
    segments = Segments(np.array([len(board) for board in boards]))
    medians = SortedScores(np.concatenate([board.scores for board in boards]), segments).median
    in_percent = np.array([board.unit == "percent" or board.has_percent_name for board in boards])
    has_fractions = has_fraction_scale(medians, in_percent)
    if has_fractions.any() != has_fractions.all():
        raise InputError(f"--target is {text!r}, but only some boards hold fractions. Give it without a percent sign.")
    return float(score / 100 if has_fractions.all() else score)


def find_setting_columns(frame: pd.DataFrame) -> dict[str, str]:
    return {key: columns[0] for key in SETTING_PARSERS if (columns := match_columns(frame, normalize_name(key)))}


def parse_setting_column(column: pd.Series, key: str, boards: RowIntegers, board_count: int) -> dict[str, GroupArray]:
    """Each board's value, and whether it has a percent sign. Its rows may be blank, but may not disagree."""
    if is_constant_column(column):
        values, is_percent, _ = SETTING_PARSERS[key](column.iloc[:1])
        return {key: values.repeat(board_count), f"{key}_is_percent": is_percent.repeat(board_count)}
    codes, _ = factorize_labels(column)
    values, is_percent, _ = SETTING_PARSERS[key](column.iloc[find_first_rows(codes)])
    problem = f"differs from another row of its board. Give each board one value, or set all with {format_flag(key)}."
    has_percent = np.zeros(board_count, dtype=bool)
    if is_percent.any():
        has_percent[boards[is_percent[codes]]] = True
    return {key: collapse_groups(column, values[codes], boards, problem), f"{key}_is_percent": has_percent}
