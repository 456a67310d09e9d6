"""Times as people write them: any order of day, month and year, UTC offsets, bare years and Unix times."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attainable._tables.array_types import RowArray, RowFloats, RowIntegers, RowMask
from attainable._tables.cells import (
    BLANK_PATTERN,
    cast_column,
    infer_arrow_type,
    majority_matches,
    match_cells,
    normalize_text,
)
from attainable._tables.columns import format_cell_location, normalize_name, option_to_series, raise_on_invalid_cell
from attainable._tables.numbers import parse_numbers
from attainable._util.errors import InputError
from attainable._util.read_options import DateOrder

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_PATTERN = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
DATE_PATTERN = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>\d{{1,4}}|{_MONTH_PATTERN})(?:st|nd|rd|th)?(?P<separator>[-/., 年]) ?"
    rf"(?P<second>\d{{1,4}}|{_MONTH_PATTERN})(?:st|nd|rd|th)?"
    r"(?:[-/., 月]+(?P<third>\d{1,4})[.日]?"
    r"(?:[t_, ]+(?:at )?(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<seconds>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<zone_sign>[-+])(?P<zone_hour>[01]?\d):?(?P<zone_minute>[0-5]\d)?)?(?: \(.*\))?)?)?"
)
_COMPACT_PATTERN = r"(\d{4})-?(\d\d)-?(\d\d)[-t_ ](\d\d)-?(\d\d)-?(\d\d)(z?)"
# Rarer formats, rewritten for `DATE_PATTERN`: a bare year, a timestamp as in a file name, and C's `ctime`.
_FORMAT_REWRITES = {
    r"^(\d{4})$": r"\1-01",
    f"^{_COMPACT_PATTERN}$": r"\1-\2-\3 \4:\5:\6\7",
    r"^\w+ (\w+) +(\d+) ([\d:]+(?: utc)?) (\d{4})$": r"\1 \2 \4 \3",
}
_NUMBER_PATTERN = r"[-+]?\d+(?:[.,]\d*)?(?:e[-+]?\d+)?"
_MINUTES_PATTERN = r":[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?"
_CLOCK_PATTERN = rf"(?:[01]?\d|2[0-3]){_MINUTES_PATTERN}|(?:0?[1-9]|1[0-2]){_MINUTES_PATTERN} ?[ap]\.?m\.?"
COUNTER_PATTERN = r"(global)?step|iter(ation)?|(trial|submission)(number|index)?|number|round|attempt|order|epoch"
_MIN_YEAR, _MAX_YEAR = 1700, 2200
MICROSECONDS_PER_DAY = 86_400_000_000
_MAX_OPTION_YEARS_AHEAD = 30
_NOT_A_DATE = "is not a date. Write it like 2024-01-31 or 2024-01-31 14:30+01:00."


class ParsedTimes(NamedTuple):
    """`datetime64[us]` in UTC with NaT where blank, or float64 step numbers with NaN; and how they were read."""

    values: RowArray
    remark: str | None = None


class _Dates(NamedTuple):
    values: RowArray
    is_valid: RowMask


def parse_times(column: pd.Series, order: DateOrder | None = None) -> ParsedTimes:
    """A column's times. One without an offset is taken as UTC.

    Raises:
        InputError: Naming a cell that is not a time, or whose century or order of day and month is ambiguous.
    """
    if column.dtype.kind == "M":
        return ParsedTimes(column.to_numpy("datetime64[us]"))  # which converts any zone to UTC
    if column.dtype.kind in "iufm":
        return _convert_numbers(parse_numbers(column), str(column.name))
    text = column.astype("str")
    if (arrow_type := infer_arrow_type(text.dropna().iloc[:100])) is not None:
        with suppress(pa.ArrowInvalid):
            values = cast_column(text, arrow_type)
            is_dated = pa.types.is_timestamp(arrow_type)
            return ParsedTimes(values) if is_dated else _convert_numbers(values, str(column.name))
    text = normalize_text(text)
    is_blank = match_cells(text, BLANK_PATTERN)
    if (is_blank | match_cells(text, _NUMBER_PATTERN)).all():
        return _convert_numbers(parse_numbers(column), str(column.name))
    values = np.full(len(column), "NaT", dtype="datetime64[us]")
    values[~is_blank], remark = _parse_text(column[~is_blank], text[~is_blank], order)
    return ParsedTimes(values, remark)


def parse_date(text: object, option: str = "The date", order: DateOrder | None = None) -> np.datetime64:
    """One date that a user typed, as `datetime64[us]` in UTC. A bare year or month means its first instant."""
    cell = option_to_series(re.sub(r"^\s*([1-9]\d{3})\s*$", r"\1-01-01", str(text)), option)
    values = parse_times(cell, order).values
    raise_on_invalid_cell(cell, np.array([values.dtype.kind != "M" or np.isnat(values[0])]), _NOT_A_DATE)
    return values[0]


def is_date_column(column: pd.Series) -> bool:
    """Whether most cells are written as dates. Years and Unix times are numbers, and do not count."""
    if column.dtype.kind in "biufmM":
        return column.dtype.kind == "M"
    return majority_matches(column, f"{DATE_PATTERN}|{_COMPACT_PATTERN}") and not majority_matches(
        column, r"-?\d+[.,]\d+|\d{1,3}[-/ ]\d{1,3}"
    )


def join_date_parts(year: pd.Series, month: pd.Series, day: pd.Series | None = None) -> pd.Series:
    """A column of dates as text. A blank month or day is the first, and a blank year is a blank date."""

    def format_part(column: pd.Series, default: str | None) -> pd.Series:
        text = normalize_text(column).str.replace(r"\.0?$", "", regex=True)
        return text.mask(match_cells(text, BLANK_PATTERN), default)

    years = format_part(year, None)
    raise_on_invalid_cell(
        year, ~match_cells(years.fillna("0000"), r"\d{4}"), "is not a year. Write it with four digits."
    )
    dates = years + "-" + format_part(month, "1") + "-" + ("1" if day is None else format_part(day, "1"))
    dates.attrs = year.attrs
    return dates.rename("-".join(str(part.name) for part in (year, month, day) if part is not None))


def parse_times_of_day(column: pd.Series) -> RowArray | None:
    """Each cell's offset from midnight, with 0 for a blank. None unless the column clearly holds clock times.

    A column of run times such as `0:12:30` has the same form, so some cell must have am or pm, or be from 10:00 on.
    """
    if not majority_matches(column, _CLOCK_PATTERN):
        return None
    text = normalize_text(column)
    text = text.mask(match_cells(text, BLANK_PATTERN), "0:00")
    if not (match_cells(text, _CLOCK_PATTERN).all() and match_cells(text, r"[12]\d:.*|.*m\.?").any()):
        return None
    return parse_times("1970-01-01 " + text).values - np.datetime64(0, "us")


def _convert_numbers(values: RowFloats, name: str) -> ParsedTimes:
    """Numbers are dates only if most of them lie in the range of one way of numbering dates.

    The others are converted too, so that a mistyped year is reported and does not turn dates into step numbers.
    """
    values = np.where(np.isfinite(values), values, np.nan)
    steps = ParsedTimes(values, "as numbers that give only the order")
    if np.isnan(values).all() or re.fullmatch(COUNTER_PATTERN, normalize_name(name)):
        return steps
    minimum, maximum = np.nanmin(values), np.nanmax(values)
    is_named_date = re.search("dat[eu]|timestamp|created|submitted|year", normalize_name(name))
    low, high = np.nanquantile(values[:10_000], [0.25, 0.75], method="nearest") if is_named_date else (minimum, maximum)
    if low >= _MIN_YEAR and high < _MAX_YEAR and minimum >= 0 and maximum < 100_000:
        start, end = ((np.floor(values) - 1970 + offset).astype("M8[Y]").astype("M8[us]") for offset in (0, 1))
        return ParsedTimes(start + (end - start) * (values % 1), "as calendar years")
    if minimum >= _MIN_YEAR * 1e4 and maximum < 1e8 and low < _MAX_YEAR * 1e4:
        parts = (values // 1e4, values // 100 % 100, values % 100)
        dates, is_valid = _build_dates(*(np.nan_to_num(part).astype(int) for part in parts))
        if (is_valid | np.isnan(values)).all():
            return ParsedTimes(np.where(is_valid, dates, np.datetime64("NaT", "us")), "as year, month and day")
    if minimum >= 20_000 and maximum < 60_000 and re.search("dat[eu]|time|created|submitted", normalize_name(name)):
        microseconds = np.round((values - 25_569) * MICROSECONDS_PER_DAY, -3)
        return ParsedTimes(microseconds.astype("M8[us]"), "as a spreadsheet's day numbers")
    for unit, per_second in {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}.items():
        if low >= 1e8 * per_second and high < 1e10 * per_second and max(maximum, -minimum) < 9e12 * per_second:
            return ParsedTimes(np.round(values * (1e6 / per_second)).astype("M8[us]"), f"as Unix time in {unit}")
    return steps


def _build_dates(year: RowIntegers, month: RowIntegers, day: RowIntegers, max_years_ahead: int = 0) -> _Dates:
    """A two-digit year is the latest that is at most `max_years_ahead` after this one."""
    max_year = np.datetime64("today", "Y").astype(int) + 1970 + max_years_ahead
    year = np.where(year < 100, max_year - (max_year - year) % 100, year)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    is_valid = (year >= 1000) & (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)
    return _Dates(dates.astype("M8[us]"), is_valid)


class _DateFields:
    """The named groups of `DATE_PATTERN` for every cell."""

    def __init__(self, text: pd.Series) -> None:
        self._groups = pc.extract_regex(pa.array(text, pa.large_string()), f"^{DATE_PATTERN}$")

    def __getitem__(self, name: str) -> pd.Series:
        return pc.struct_field(self._groups, name).to_pandas().fillna("")

    def has_field(self, name: str) -> RowMask:
        return (self[name] != "").to_numpy()

    def parse_integers(self, name: str, default: int = 0) -> RowIntegers:
        codes, cells = pd.factorize(self[name])
        values = [int(cell) if cell.isdigit() else _MONTHS.index(cell[:3]) + 1 if cell else default for cell in cells]
        return np.array(values, dtype=np.int64)[codes]


def _parse_text(column: pd.Series, text: pd.Series, order: DateOrder | None) -> ParsedTimes:
    fields = _DateFields(text)
    if not fields.has_field("first").all():
        fields = _DateFields(text.replace(_FORMAT_REWRITES, regex=True))
    raise_on_invalid_cell(column, ~fields.has_field("first"), _NOT_A_DATE)
    dates, remark = _parse_days(column, fields, order)

    hour, has_meridiem = fields.parse_integers("hour"), fields.has_field("meridiem")
    raise_on_invalid_cell(column, hour > np.where(has_meridiem, 12, 24), _NOT_A_DATE)
    hour = np.where(has_meridiem, hour % 12 + 12 * (fields["meridiem"] == "p").to_numpy(), hour)
    offset = 60 * fields.parse_integers("zone_hour") + fields.parse_integers("zone_minute")
    minutes = 60 * hour + fields.parse_integers("minute") - np.where(fields["zone_sign"] == "-", -offset, offset)
    seconds = 60 * minutes + fields.parse_integers("seconds")
    microseconds = parse_numbers(fields["fraction"].str.slice(0, 6).str.pad(6, "right", "0")).astype(np.int64)
    has_zone = fields.has_field("utc") | fields.has_field("zone_sign")
    if has_zone.any() and (fields.has_field("hour") & ~has_zone).any():
        remark = " and ".join(filter(None, [remark, "as UTC where they give no offset"]))
    return ParsedTimes(dates + (1_000_000 * seconds + microseconds).astype("m8[us]"), remark)


def _parse_days(column: pd.Series, fields: _DateFields, order: DateOrder | None) -> ParsedTimes:
    """Each cell's day. A four-digit year in front or a month's name fixes a cell's order; the others share one."""
    first, second = fields.parse_integers("first"), fields.parse_integers("second")
    third, has_no_day = fields.parse_integers("third", default=1), ~fields.has_field("third")
    first_is_month, second_is_month = (match_cells(fields[name], _MONTH_PATTERN) for name in ("first", "second"))
    raise_on_invalid_cell(column, has_no_day & ((first > 999) == (second > 999)), _NOT_A_DATE)
    years_ahead = _MAX_OPTION_YEARS_AHEAD if "option" in column.attrs else 0  # a score cannot be from the future
    candidates: dict[DateOrder, _Dates] = {
        "dmy": _build_dates(third, second, first, years_ahead),
        "mdy": _build_dates(np.where(has_no_day, second, third), first, np.where(has_no_day, 1, second), years_ahead),
        "ymd": _build_dates(first, second, third, years_ahead),
    }
    fixed_orders: dict[DateOrder, RowMask] = {
        "ymd": first > 99,
        "mdy": first_is_month | has_no_day,
        "dmy": second_is_month,
    }
    is_ambiguous, remarks = ~np.any(list(fixed_orders.values()), axis=0), []
    if is_ambiguous.any():
        subsets = {name: _Dates(*(part[is_ambiguous] for part in dates)) for name, dates in candidates.items()}
        order = order or _infer_date_order(
            column[is_ambiguous], subsets, (fields["separator"][is_ambiguous] == ".").all()
        )
        remarks.append({"dmy": "day first", "mdy": "month first", "ymd": "year first"}[order])
    choices = [candidates[name] for name in fixed_orders]
    dates, is_valid = (
        np.select(list(fixed_orders.values()), [choice[part] for choice in choices], candidates[order or "ymd"][part])
        for part in (0, 1)
    )
    problem = f"is not a date when read {remarks[0]}. Correct it or --date-order." if remarks else _NOT_A_DATE
    raise_on_invalid_cell(column, ~is_valid, problem)
    if (has_short_year := np.max([first, second, third], axis=0) < 100).any():
        years = dates[has_short_year].astype("M8[Y]").astype(int) + 1970
        _validate_century(column[has_short_year], years)
        remarks.append(f"with two-digit years as {years.min()} to {years.max()}")
    return ParsedTimes(dates, ", ".join(remarks) or None)


def _validate_century(column: pd.Series, years: RowIntegers) -> None:
    """Two-digit years are cyclic, so the first year is known only if a clear gap or the order of rows shows it."""
    distinct_years, steps = np.unique(years), np.diff(years)
    wrap_gap = 100 - np.ptp(distinct_years)
    if wrap_gap < min(50, 2 * np.diff(distinct_years).max(initial=0)) and steps.min() < 0 < steps.max():
        position = int(years.argmax())
        raise InputError(
            f"{format_cell_location(column, position)}: {column.iloc[position]!r} could be in {years.max()} or "
            f"{years.max() - 100}, as the century of the two-digit years is ambiguous. Write years with four digits."
        )


def _infer_date_order(column: pd.Series, candidates: dict[DateOrder, _Dates], uses_dots: bool) -> DateOrder:
    """The one order in which every date exists."""
    valid = {order: dates.values for order, dates in candidates.items() if dates.is_valid.all()}
    if not valid:  # the likeliest order lets the caller name the invalid cell
        return max(candidates, key=lambda order: candidates[order].is_valid.sum())
    if uses_dots and "dmy" in valid:  # no country writes the month first with dots
        valid.pop("mdy", None)
    # Most dates with two-digit years also exist with the year first, but are then scattered over decades.
    if "ymd" in valid and any(np.ptp(dates) < np.ptp(valid["ymd"]) for dates in valid.values()):
        del valid["ymd"]
    (order, dates), *alternatives = valid.items()
    for _, other_dates in alternatives:
        if (differs := dates != other_dates).any():
            position = int(differs.argmax())
            raise InputError(
                f"{format_cell_location(column, position)}: {column.iloc[position]!r} could be "
                f"{str(dates[position])[:10]} or {str(other_dates[position])[:10]}, as day and month are ambiguous. "
                f"Give {' or '.join(f'--date-order {name}' for name in valid)}, or write the year first."
            )
    return order
