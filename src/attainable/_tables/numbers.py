"""Numbers as people write them: percent signs, decimal commas, grouped thousands and durations."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from attainable._tables.array_types import RowFloats, RowMask
from attainable._tables.cells import BLANK_PATTERN, cast_column, majority_matches, match_cells, normalize_text
from attainable._tables.columns import raise_on_invalid_cell

NUMBER_PATTERN = r"'?[-+]?[.,]?\d(?:[\d.,'’]| \d{3})*(?:e[-+]?\d+)? ?%?"
_NO_RESULT_PATTERN = r"dn[fsq]|ds?q|n[mt]|error|failed|pending"
_CLOCK_PATTERN = r"(?:(\d+) days?,? )??(?:(\d+):)??(\d+):([0-5]\d(?:[.,]\d+)?)"
_UNIT_SECONDS = {
    "days?": 86_400,
    "h(?:ou)?rs?|h": 3600,
    "min(?:ute)?s?|m": 60,
    "sec(?:ond)?s?|s": 1,
    "milliseconds?|ms": 0.001,
}
# `pt` starts an ISO 8601 duration. In `1,500 ms` the comma groups thousands, so it is not accepted as a decimal mark.
_UNITS_PATTERN = "(?:pt)?" + "".join(
    rf"(?:(\d+(?:\.\d+|,\d\d?)?) ?(?:{unit})\.?,? ?(?:and )?)?" for unit in _UNIT_SECONDS
)
DURATION_PATTERN = f"{_CLOCK_PATTERN}|{_UNITS_PATTERN}"


def _build_numeral_pattern(decimal_mark: str, group_marks: str) -> str:
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group_marks}]\d{{3}})+)"
    return rf"[-+]?(?:{integer}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:e[-+]?\d+)?"


_POINT_PATTERN = _build_numeral_pattern(".", ", '’") + r"|[-+]?inf(?:inity)?"
_COMMA_PATTERN = _build_numeral_pattern(",", ". '’")


class ParsedNumbers(NamedTuple):
    """Numbers in the units in which they were written: `87.3%` is 87.3 and `3:44.5` is 224.5. NaN where blank."""

    values: RowFloats
    is_percent: RowMask
    is_duration: RowMask


def parse_numbers(column: pd.Series) -> RowFloats:
    """A column's numbers, with NaN for a blank, `n/a` or `DNF`. `87%` is 0.87, `3:44.5` is 224.5 and `true` is 1.

    Raises:
        InputError: Naming the line and value of a cell that is not a number, or is ambiguous.
    """
    values, is_percent, _ = parse_numbers_with_units(column)
    return np.where(is_percent, values / 100, values) if is_percent.any() else values


def parse_numbers_with_units(column: pd.Series, *, strict: bool = True) -> ParsedNumbers:
    """Like `parse_numbers`, but keeps percentages as written and marks the percentages and durations."""
    all_false = np.zeros(len(column), dtype=bool)
    if column.dtype.kind == "m":
        return ParsedNumbers(column.dt.total_seconds().to_numpy(dtype=float), all_false, column.notna().to_numpy())
    if column.dtype.kind in "biuf":
        return ParsedNumbers(column.to_numpy(dtype=float, na_value=np.nan), all_false, all_false)
    if not _may_group_with_points(column):
        with suppress(pa.ArrowInvalid):
            return ParsedNumbers(_cast_floats(column), all_false, all_false)
    return _parse_text(column, strict)


def coerce_numbers(column: pd.Series) -> ParsedNumbers:
    """Like `parse_numbers_with_units`, but an invalid cell is NaN and an ambiguous one takes a decimal point."""
    return parse_numbers_with_units(column, strict=False)


def is_numeric_column(column: pd.Series) -> bool:
    """Whether most cells are numbers or percentages. Durations and booleans do not count."""
    return majority_matches(column, NUMBER_PATTERN)


def is_duration_column(column: pd.Series) -> bool:
    """Whether most cells are durations, such as `3:44.5` or `45 minutes`."""
    return column.dtype.kind == "m" or majority_matches(column, DURATION_PATTERN)


def _cast_floats(text: pd.Series) -> RowFloats:
    return cast_column(text, pa.float64())


def _may_group_with_points(column: pd.Series) -> bool:
    """Spreadsheets separate with semicolons where the comma is the decimal mark, and there 1.234 can be 1234."""
    decimal = column.attrs.get("decimal")
    return decimal == "comma" or (decimal is None and column.attrs.get("separator") == ";")


def _parse_text(column: pd.Series, strict: bool) -> ParsedNumbers:
    # MLflow, like other exporters, escapes a leading minus with an apostrophe so that spreadsheets see no formula.
    text = normalize_text(column).str.removeprefix("'")
    is_percent = text.str.endswith("%").to_numpy()
    text = text.str.removesuffix("%").str.rstrip()
    uses_point, uses_comma = _infer_decimal_marks(column, text, strict)
    values, is_duration = np.full(len(text), np.nan), np.zeros(len(text), dtype=bool)
    values[uses_point] = _cast_floats(text[uses_point].str.replace("[, '’]", "", regex=True))
    values[uses_comma] = _cast_floats(text[uses_comma].str.replace("[. '’]", "", regex=True).str.replace(",", "."))

    other_indices = np.flatnonzero(~uses_point & ~uses_comma)
    other_text = text.iloc[other_indices]
    seconds = _parse_durations(other_text)
    is_duration[other_indices] = ~np.isnan(seconds)
    values[other_indices] = np.select([other_text == "true", other_text == "false"], [1, 0], seconds)
    if strict:
        cells = column.iloc[other_indices]
        is_invalid = np.isnan(values[other_indices]) & ~match_cells(other_text, f"{BLANK_PATTERN}|{_NO_RESULT_PATTERN}")
        problem = "is not a number, but a value with its uncertainty. Move the uncertainty to a column of its own."
        raise_on_invalid_cell(cells, is_invalid & match_cells(other_text, r".*\d.*(?:±|\+/?-|\\pm).*"), problem)
        raise_on_invalid_cell(cells, is_invalid, "is not a number. Correct it, or leave the cell empty.")
        if (has_only_m := match_cells(other_text, r"[\d.,]+ ?m")).sum() == is_duration.sum():
            raise_on_invalid_cell(cells, has_only_m, "could be minutes, metres or millions. Write min, or no unit.")
    return ParsedNumbers(values, is_percent & ~np.isnan(values), is_duration)


def _infer_decimal_marks(column: pd.Series, text: pd.Series, strict: bool) -> tuple[RowMask, RowMask]:
    """The cells to read with a decimal point, and those with a comma. Unambiguous cells resolve `1,234`."""
    fits_point, fits_comma = match_cells(text, _POINT_PATTERN), match_cells(text, _COMMA_PATTERN)
    has_comma = text.str.contains(",", regex=False).to_numpy()
    has_mark = has_comma | text.str.contains(".", regex=False).to_numpy()
    shows_point = (fits_point & ~fits_comma & has_mark).any()
    shows_comma = (fits_comma & ~fits_point & has_mark).any()
    decimal = column.attrs.get("decimal")
    if decimal is None and shows_point != shows_comma:
        decimal = "point" if shows_point else "comma"
    if decimal is None and strict:
        flag_hint = "" if "option" in column.attrs else ", or give --decimal comma or --decimal point"  # only for files
        raise_on_invalid_cell(
            column,
            fits_point & fits_comma & (has_mark if shows_comma or _may_group_with_points(column) else has_comma),
            "could hold a decimal mark or a thousands separator. "
            f"Write it without grouping and with a decimal point{flag_hint}.",
        )
    return (fits_point & ~fits_comma, fits_comma) if decimal == "comma" else (fits_point, fits_comma & ~fits_point)


def _parse_durations(text: pd.Series) -> RowFloats:
    """`m:ss`, `h:mm:ss`, `1h 2m 3s` and `45 minutes` in seconds, and NaN for anything else."""
    seconds = np.full(len(text), np.nan)
    has_digits = match_cells(text, r".*\d.*")
    for pattern in (_CLOCK_PATTERN, _UNITS_PATTERN):
        if (is_match := has_digits & match_cells(text, pattern)).any():
            parts = text[is_match].str.replace(r"(\d),(\d)", r"\1.\2", regex=True).str.extract(f"^{pattern}$")
            seconds[is_match] = parts.astype(float).fillna(0).to_numpy() @ [*_UNIT_SECONDS.values()][: parts.shape[1]]
    return seconds.round(9)  # so that 3:44.57 equals 224.57
