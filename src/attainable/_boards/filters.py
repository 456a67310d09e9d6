"""`--where`, `--since` and `--before`."""

import csv
import operator
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from attainable._boards.metrics import has_fraction_scale, is_percent_name
from attainable._tables import (
    RowFilter,
    factorize_labels,
    find_column,
    get_source_name,
    is_date_column,
    match_cells,
    normalize_text,
    option_to_series,
    parse_date,
    parse_numbers_with_units,
    parse_times,
    raise_on_invalid_cell,
)
from attainable._tables.array_types import RowArray, RowMask
from attainable._tables.dates import DATE_PATTERN
from attainable._util.errors import InputError
from attainable._util.formatting import format_list
from attainable._util.read_options import DateOrder, ReadOptions, to_list

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


class Condition(NamedTuple):
    text: str
    column: str
    operator: str
    value: str


def parse_conditions(frame: pd.DataFrame, options: ReadOptions) -> list[Condition]:
    conditions = []
    for text in to_list(options.where):
        if not (parts := re.fullmatch(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", text, re.DOTALL)):
            raise InputError(
                f"--where {text!r} is not a valid condition. Write COLUMN=VALUE, or use !=, <, <=, > or >=."
            )
        column = find_column(frame, parts[1].strip())
        conditions.append(Condition(text, column, parts[2].replace("==", "="), parts[3].strip()))
    return conditions


def apply_conditions(rows: RowFilter, conditions: list[Condition], date_order: DateOrder | None) -> None:
    table = rows.frame
    for condition in conditions:
        if condition.operator in _COMPARISONS:
            is_kept = _compare_column(rows.frame[condition.column], condition, date_order)
        else:
            names, absent_values = _resolve_values(table[condition.column], condition)
            rows.notes += [f"--where {condition.text}: no row has {value!r} to leave out." for value in absent_values]
            codes, cells = factorize_labels(rows.frame[condition.column])
            is_kept = np.array([cell in names for cell in cells])[codes] == (condition.operator == "=")
        if not is_kept.any():
            raise InputError(
                f"No row of {get_source_name(table)} meets every --where: none is left after {condition.text!r}. "
                "Loosen or drop a condition."
            )
        rows.drop_rows(~is_kept, f"not {condition.text}")


def find_rows_outside_period(times: RowArray, options: ReadOptions) -> RowMask:
    is_outside = np.zeros(len(times), dtype=bool)
    for flag, limit, excludes in (("--since", options.since, operator.lt), ("--before", options.before, operator.ge)):
        if limit is not None:
            is_outside |= excludes(times, _parse_operand(option_to_series(limit, flag), times, options.date_order))
    return is_outside


def _compare_column(column: pd.Series, condition: Condition, date_order: DateOrder | None) -> RowMask:
    cell = option_to_series(condition.value, "--where")
    is_date = match_cells(normalize_text(cell), DATE_PATTERN)[0] and not match_cells(cell, r"[\d.,]{1,7}|\d+[.,]\d+")[0]
    if is_date or is_date_column(column):
        values, in_percent = parse_times(column, date_order).values, False
    else:
        values, is_percent, _ = parse_numbers_with_units(column)
        in_percent = bool(is_percent.any()) or is_percent_name(str(column.name))
    return _COMPARISONS[condition.operator](values, _parse_operand(cell, values, date_order, in_percent))


def _parse_operand(cell: pd.Series, values: RowArray, date_order: DateOrder | None, in_percent: bool = False) -> Any:
    """An option's value in the type and unit of `values`."""
    if values.dtype.kind == "M":
        return parse_date(cell.iloc[0], cell.attrs["option"], date_order)
    is_number = match_cells(cell, r"[-+]?[\d.,:]+(?:[eE][-+]?\d+)?(?: ?[%a-z]+)?")
    raise_on_invalid_cell(cell, ~is_number, "is not a number, but the column holds only numbers.")
    (value,), (is_percent,), _ = parse_numbers_with_units(cell)
    if not is_percent or not len(finite_values := values[np.isfinite(values)]):
        return value
    return value / 100 if has_fraction_scale(np.median(finite_values), np.array(in_percent)) else value


def _resolve_values(column: pd.Series, condition: Condition) -> tuple[set[str], list[str]]:
    """The cells that a value or a comma-separated list of values means, and the values that match no cell."""
    cells = factorize_labels(column)[1]
    exact_cells: dict[str, list[str]] = {}
    similar_cells: dict[str | float, list[str]] = {}
    for cell in cells:
        exact_cells.setdefault(cell.strip(), []).append(cell)
        similar_cells.setdefault(_normalize_value(cell), []).append(cell)

    def find_cells(value: str) -> list[str]:
        """Boards may differ only in case, or be `7` and `007`, so an exact match excludes the similar ones."""
        return exact_cells.get(value) or similar_cells.get(_normalize_value(value), [])

    values = [condition.value]
    if "," in condition.value and not find_cells(condition.value):
        values = [
            value.strip() for value in next(csv.reader([" ".join(condition.value.splitlines())], skipinitialspace=True))
        ]
    absent_values = [value for value in values if not find_cells(value)]
    if absent_values and condition.operator == "=":
        raise InputError(
            f"--where: {absent_values[0]!r} is not in {column.name!r}, which has {format_list(sorted(cells), 20)}."
        )
    return {cell for value in values for cell in find_cells(value)}, absent_values


def _normalize_value(value: str) -> str | float:
    try:
        return float(value) if value.strip().lower() != "nan" else "nan"
    except ValueError:
        return value.strip().casefold()
