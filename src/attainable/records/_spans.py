"""Cuts, horizons and intervals, which all take the same forms: a duration, a percentage of the rows, or a date."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from attainable._boards import Board, parse_date
from attainable._tables import DateOrder
from attainable._tables.dates import MICROSECONDS_PER_DAY
from attainable._util.errors import InputError
from attainable.records._arrays import DAY
from attainable.records._forecast.horizons import MAX_DAYS

DateLike = str | date | np.datetime64
SpanLike = DateLike | timedelta | np.timedelta64

_UNIT_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "m": 365.25 / 12, "y": 365.25}
_AMOUNT_PATTERN = re.compile(  # a bare "m" could be minutes or months
    r"([-+]?\d*\.?\d+) *(%|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?|mo(?:nths?)?|y(?:ears?)?)", re.IGNORECASE
)
# No date but a bare year has this form, so the date parser's advice would mislead.
_NUMBER_PATTERN = re.compile(r"[-+]?(?:\d+\.?\d*|\d{1,3}(?:,\d{3})+)(?:e\d+| *[a-z]*)", re.IGNORECASE)
_FORMS_HINT = "Give a duration such as 28d (or h, w, mo, y), a percentage such as 50%, or a date such as 2024-03-01."


@dataclass(frozen=True)
class Span:
    """One of `fraction`, `duration` and `date`.

    As a cut it is measured from a board's first row, and as a horizon from its as-of date.

    Attributes:
        text: As the user wrote it.
        fraction: Of the board's rows.
    """

    text: str
    fraction: float | None = None
    duration: np.timedelta64 | None = None
    date: np.datetime64 | None = None

    @classmethod
    def from_value(cls, value: "SpanLike | Span", name: str, date_order: DateOrder | None = None) -> "Span":
        """Parse the value of the option or parameter `name`."""
        if isinstance(value, Span):
            return value
        if isinstance(value, timedelta | np.timedelta64):
            value = np.format_float_positional(np.timedelta64(value, "us") / DAY, trim="-") + "d"
        text = str(value).strip()
        if not (match := _AMOUNT_PATTERN.fullmatch(text)):
            try:
                return cls(text, date=parse_date(value, name, date_order))
            except InputError as error:
                if not _NUMBER_PATTERN.fullmatch(text):
                    raise InputError(f"{error} {_FORMS_HINT}") from error
                count_hint = " Write a count as digits alone, such as 1000." if name.endswith("ahead") else ""
                raise InputError(f"{name} is {text!r}, which has no known unit. {_FORMS_HINT}{count_hint}") from error
        amount, unit = float(match[1]), match[2][0].lower()
        if not 0 < amount * _UNIT_DAYS.get(unit, 1) < MAX_DAYS:
            raise InputError(
                f"{name} is {text!r}, which is {'too long' if amount > 0 else 'not positive'}. {_FORMS_HINT}"
            )
        if unit == "%":
            return cls(text, fraction=amount / 100)
        return cls(text, duration=np.timedelta64(round(amount * _UNIT_DAYS[unit] * MICROSECONDS_PER_DAY), "us"))

    @classmethod
    def parse_cut(cls, value: "SpanLike | Span", name: str, date_order: DateOrder | None = None) -> "Span":
        cut = cls.from_value(value, name, date_order)
        if cut.fraction is not None and cut.fraction >= 1:
            raise InputError(f"{name} is {cut.text!r}, which leaves no rows after it. {_FORMS_HINT}")
        return cut

    def to_text(self) -> str:
        """Return text that `from_value` reads as the same span under any date order."""
        return self.text if self.date is None else str(self.date)

    def cut_board(self, board: Board) -> Board:
        """Return the board as it stood at this cut. Rows at the cut itself are kept."""
        if not len(board):
            return board
        if self.fraction is not None:
            time = board.times[max(int(self.fraction * len(board) + 1e-9), 1) - 1]
            return replace(board.take_first_rows(count_rows_until(board, time)), as_of=None)
        if not board.has_dates:
            raise InputError(
                f"Board {board.name!r} has no dates, so it cannot be cut at {self.text}. Give a percentage."
            )
        time = board.times[0] + self.duration if self.date is None else self.date
        return replace(board.take_first_rows(count_rows_until(board, time)), as_of=time)


def count_rows_until(board: Board, time: np.generic) -> int:
    return int(board.times.searchsorted(time, side="right"))
