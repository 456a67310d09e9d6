"""The options of the leaderboard reader. They are here so that the command line can list them without pandas."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_args, get_origin

from attainable._util.errors import InputError, suggest_name

if TYPE_CHECKING:
    import numpy as np

DateOrder = Literal["dmy", "mdy", "ymd"]
RowOrder = Literal["oldest-first", "newest-first"]
DecimalMark = Literal["point", "comma"]
MAX_AHEAD = 10**12


class OptionSchema(NamedTuple):
    """The released interface of one option.

    Attributes:
        key: The Python keyword and the key in run.json. With hyphens, it is the command-line flag.
        metavar: The value's name in `--help`.
        help: The description in `--help`.
        cli_type: The type that the command line parses.
        is_setting: Whether a column named `key` gives the same value for each board.
    """

    key: str
    metavar: str | None
    help: str
    cli_type: Any = str
    is_setting: bool = False


# ruff: noqa: RUF009 (these calls return dataclass fields)
def _define_option(*schema: Any, **keywords: Any) -> Any:
    return field(default=None, metadata={"schema": OptionSchema(*schema, **keywords)})


def _define_setting(*schema: Any) -> Any:
    return _define_option(*schema, is_setting=True)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read` and `from_frame`. One that is None is inferred from the table, or asked for."""

    score: str | None = _define_option("score", "COL", "The column of scores.")
    time: str | None = _define_option("time", "COL", "The column of dates or step numbers.")
    board: str | Sequence[str] | None = _define_option(
        "board", "COL", "A column that names the board, or none. Repeatable.", list[str]
    )
    label: str | None = _define_option("label", "COL", "The column that names each submission.")
    standard_error: float | str | None = _define_option(
        "standard_error", "X|COL", "The standard error of every score, or a column of them."
    )
    direction: str | None = _define_setting("direction", "min|max", "Whether a lower or a higher score is better.")
    bound: float | str | None = _define_setting("bound", "X", "The best score that the metric allows, or none.")
    ahead: int | str | None = _define_setting(
        "ahead", "N|28d|50%", "How far to forecast. By default, as many submissions as the board has now."
    )
    target: float | str | None = _define_setting("target", "X", "Estimate the chance of reaching this score.")
    ensemble_score: float | str | None = _define_setting(
        "ensemble_score", "X", "The score of a blend of the top entries, from `attainable ensemble`."
    )
    where: str | Sequence[str] | None = _define_option(
        "where", "COL=A,B", "Keep only rows with one of these values; also !=, <, <=, > and >=. Repeatable.", list[str]
    )
    since: "str | float | date | np.datetime64 | None" = _define_option(
        "since", "DATE", "Keep only rows from this time on."
    )
    before: "str | float | date | np.datetime64 | None" = _define_option(
        "before", "DATE", "Keep only rows before this time."
    )
    keep_outliers: bool | None = _define_option(
        "keep_outliers", None, "Accept scores and dates that look like mistakes.", bool
    )
    date_order: DateOrder | None = _define_option("date_order", None, "How to read dates like 03/04/21.", DateOrder)
    row_order: RowOrder | None = _define_option("row_order", None, "Use the order of rows as the time.", RowOrder)
    decimal: DecimalMark | None = _define_option(
        "decimal", None, "The decimal mark in numbers like 1,234.", DecimalMark
    )
    sheet: str | None = _define_option("sheet", "NAME", "The sheet, zipped file or Markdown table to read.")

    def __post_init__(self) -> None:
        for name, schema in OPTION_SCHEMAS.items():
            choices = get_args(schema.cli_type) if get_origin(schema.cli_type) is Literal else None
            if choices and (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{format_flag(schema.key)} cannot be {value!r}. Choose from: {', '.join(choices)}.")
        if self.time is not None and self.row_order is not None:
            raise InputError("--time and --row-order both give the order of rows. Give only one.")

    @classmethod
    def from_kwargs(cls, keywords: Mapping[str, Any]) -> Self:
        names = {schema.key: name for name, schema in OPTION_SCHEMAS.items()}
        for key in keywords.keys() - names:
            raise InputError(f"There is no option {key!r}. {suggest_name(key, names)}")
        return cls(**{names[key]: value for key, value in keywords.items()})

    def to_dict(self) -> dict[str, Any]:
        """The options that are set, as JSON values."""
        values = {schema.key: getattr(self, name) for name, schema in OPTION_SCHEMAS.items()}
        return {
            key: value if isinstance(value, str | int) else list(value) if isinstance(value, Sequence) else str(value)
            for key, value in values.items()
            if value is not None and value is not False
        }


OPTION_SCHEMAS: dict[str, OptionSchema] = {option.name: option.metadata["schema"] for option in fields(ReadOptions)}


def format_flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def to_list(value: str | Sequence[str] | None) -> list[str]:
    """The values of a repeatable option."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [str(value)]


def parse_count(value: object) -> int | None:
    """Return the integer that `value` spells, or None for another form of `ahead`, such as "28d"."""
    text = str(value).strip()
    return int(text) if re.fullmatch(r"[-+]?\d{1,100}", text) else None
