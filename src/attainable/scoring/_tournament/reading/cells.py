"""Cells to probabilities and lists, for many columns at once."""

import ast
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int

from attainable._tables import (
    coerce_numbers,
    factorize_labels,
    find_blank_cells,
    parse_numbers_with_units,
    raise_on_invalid_cell,
)
from attainable._tables.cells import match_cells
from attainable._util.errors import InputError

MAX_OPTION_COUNT = 5000
_SAMPLE_ROWS = 2000
_LIST_PATTERN = r"(?s)[\s\pZ]*[\[{].*"


class NumberGrid(NamedTuple):
    """Numbers as they were written, so `70%` is 70. A blank cell is NaN."""

    values: Float[np.ndarray, "row column"]
    is_percent: Bool[np.ndarray, "row column"]


def sample_numbers(frame: pd.DataFrame) -> tuple[NumberGrid, Bool[np.ndarray, " column"]]:
    """The first filled cells of each column, with NaN for what is not a numeral, and whether each column is blank.

    One mistyped cell does not hide a column, so it leads to a message about that cell and not to a missing forecaster.
    """
    if len(frame) > _SAMPLE_ROWS:
        samples = {name: column.dropna().iloc[:_SAMPLE_ROWS].reset_index(drop=True) for name, column in frame.items()}
        frame = pd.DataFrame(samples)
    codes, distinct_values = factorize_labels(_stack_columns(frame))
    text = pd.Series(distinct_values, dtype="str").str.strip("<>~≤≥ ")
    values, is_percent, is_duration = coerce_numbers(text)
    values = np.where(text.str.contains(r"\d").to_numpy() & ~is_duration & np.isfinite(values), values, np.nan)
    codes = codes.reshape(frame.shape[::-1]).T
    return NumberGrid(values[codes], is_percent[codes]), find_blank_cells(text)[codes].all(axis=0)


def parse_number_grid(frame: pd.DataFrame) -> NumberGrid:
    """Parse every column in one call, since a call for each of thousands of forecasters would take seconds."""
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return NumberGrid(frame.to_numpy(dtype=float, na_value=np.nan), np.zeros(frame.shape, dtype=bool))
    cells = _stack_columns(frame)
    cells.attrs = frame.attrs
    try:
        values, is_percent, _ = parse_numbers_with_units(cells)
    except InputError:  # parse the columns separately, so that the message names the cell
        values, is_percent, _ = np.hstack([parse_numbers_with_units(column) for _, column in frame.items()])
    return NumberGrid(*(array.reshape(frame.shape[::-1]).T for array in (values, is_percent.astype(bool))))


def raise_on_invalid_grid_cell(frame: pd.DataFrame, is_invalid: Bool[np.ndarray, "row column"], problem: str) -> None:
    if is_invalid.any():
        column_index = is_invalid.any(axis=0).argmax()
        raise_on_invalid_cell(frame.iloc[:, column_index], is_invalid[:, column_index], problem)


def parse_probabilities(
    frame: pd.DataFrame, forecaster_index: Int[np.ndarray, "#row #column"], percent: bool
) -> Float[np.ndarray, "row column"]:
    """NaN where a cell is blank. With `percent`, 70 means 70%. The units are checked for each forecaster."""
    values, has_sign = parse_number_grid(frame)
    forecaster_index = np.broadcast_to(forecaster_index, values.shape)

    def broadcast_any_by_forecaster(is_selected: Bool[np.ndarray, "row column"]) -> Bool[np.ndarray, "row column"]:
        return np.isin(forecaster_index, forecaster_index[is_selected], kind="table")

    if percent:
        if not (has_sign | (values > 1)).any() and not np.isnan(values).all():
            raise InputError("No forecast is above 1, so they seem to be fractions. Drop --percent, or write 0.7%.")
        # A forecaster who writes whole percentages elsewhere may mean 0.1 or 0.5 as one, but hardly 0.8.
        is_below_one = ~has_sign & (values > 0) & (values < 1)
        is_unusual = (
            (values > 0.1) & (values != 0.5) & ~broadcast_any_by_forecaster((values > 1) & (values != values.round()))
        )
        is_ambiguous = is_below_one & (is_unusual | ~broadcast_any_by_forecaster(has_sign | (values >= 1)))
        problem = "may be a fraction, although --percent is given. Multiply it by 100, or add a % sign."
    else:
        is_ambiguous = ~has_sign & (values == 1) & broadcast_any_by_forecaster(has_sign)
        problem = "may mean 1% or 100%, since the same forecaster uses % signs elsewhere. Add a % sign."
    raise_on_invalid_grid_cell(frame, is_ambiguous, problem)
    probabilities = np.where(has_sign | percent, values / 100, values)
    hint = "Give 0 to 100." if percent else "Give 0 to 1, or add --percent if the forecasts are in percent."
    raise_on_invalid_grid_cell(frame, (probabilities < 0) | (probabilities > 1), f"is not a probability. {hint}")
    return probabilities


def format_list_cells(column: pd.Series) -> pd.Series:
    """The column with the lists of a data frame, JSON or Parquet file as text, which is how a CSV file holds them."""
    if column.dtype != object:
        return column
    text = column.map(
        lambda cell: str(np.asarray(cell).tolist()) if isinstance(cell, list | tuple | np.ndarray) else cell
    )
    return text.astype("str")


def has_list_cells(column: pd.Series) -> bool:
    return column.dtype == "str" and bool(_find_list_cells(column).any())


def _find_list_cells(column: pd.Series) -> Bool[np.ndarray, " row"]:
    return match_cells(column.fillna(""), _LIST_PATTERN)


def parse_probability_lists(
    column: pd.Series, forecaster_index: Int[np.ndarray, " row"], percent: bool
) -> tuple[Float[np.ndarray, " value"], Int[np.ndarray, " row"]]:
    """Parse cells such as `0.7` and `[0.2, 0.3, 0.5]`.

    Returns:
        The probabilities of all cells, end to end, with NaN for `None` in a list; and the number in each cell.
    """
    is_list = _find_list_cells(column)
    scalars = parse_probabilities(column[~is_list].to_frame(), forecaster_index[~is_list, np.newaxis], percent)[:, 0]
    lists = pc.split_pattern(pa.array(column[is_list].str.strip("[]{} \t\n"), pa.large_string()), ",")
    lengths = np.zeros(len(column), dtype=int)
    lengths[is_list], lengths[~is_list] = pc.list_value_length(lists), ~np.isnan(scalars)
    is_item = is_list.repeat(lengths)

    # A comma separates items, so it cannot be the decimal mark. Each item keeps its line, for messages.
    items = pd.Series(pc.utf8_trim_whitespace(pc.list_flatten(lists)), dtype="str", name=column.name)
    items.index, items.attrs = column.index[is_list].repeat(lengths[is_list]), column.attrs | {"decimal": "point"}
    items = items.mask(items.isin(["None", "null", "NULL"]))
    values = np.empty(lengths.sum())
    values[is_item] = parse_probabilities(items.to_frame(), np.zeros((1, 1), dtype=int), percent)[:, 0]
    values[~is_item] = scalars[~np.isnan(scalars)]
    return values, lengths


def parse_label_lists(column: pd.Series) -> list[Sequence[str]]:
    """Parse cells such as `["low", "high"]` and `low;high`. A blank cell gives an empty list."""
    codes, distinct_values = factorize_labels(format_list_cells(column))
    label_lists = []
    for code, text in enumerate(distinct_values):
        try:
            labels = _parse_list_literal(text.strip()) if text.lstrip().startswith("[") else re.split("[;|]", text)
            label_lists.append([str(label) for label in labels] if text.strip() else [])
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise_on_invalid_cell(column, codes == code, 'is not a list. Write it like ["low", "high"] or low;high.')
    return [label_lists[code] for code in codes]


def _parse_list_literal(text: str) -> list[object]:
    """Exports write lists in JSON or in Python, whose escapes differ."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return ast.literal_eval(text)


def _stack_columns(frame: pd.DataFrame) -> pd.Series:
    """All cells as text, column after column."""
    if len(frame) <= _SAMPLE_ROWS:  # converting so few cells costs less than building a Series for each column
        return pd.Series(frame.to_numpy(dtype=object).ravel(order="F"), dtype=object).astype("str")
    return pd.concat([column.astype("str") for _, column in frame.items()], ignore_index=True)
