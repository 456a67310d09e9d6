"""The options of every command that reads leaderboards."""

from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attainable._cli import output
from attainable._util.read_options import OPTION_SCHEMAS, DateOrder, DecimalMark, OptionSchema, ReadOptions, format_flag

if TYPE_CHECKING:
    from attainable._boards import Boards


def _build_option(schema: OptionSchema) -> Any:
    panel = "Settings, which override columns of the same names" if schema.is_setting else "Reading the file"
    return typer.Option(format_flag(schema.key), metavar=schema.metavar, help=schema.help, rich_help_panel=panel)


def _build_parameter(name: str, schema: OptionSchema) -> Parameter:
    value_type, default = (bool, False) if schema.cli_type is bool else (schema.cli_type | None, None)
    annotation = Annotated[value_type, _build_option(schema)]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


SheetOption = Annotated[str | None, _build_option(OPTION_SCHEMAS["sheet"])]
DateOrderOption = Annotated[DateOrder | None, _build_option(OPTION_SCHEMAS["date_order"])]
DecimalOption = Annotated[DecimalMark | None, _build_option(OPTION_SCHEMAS["decimal"])]
_FilesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="Score histories: CSV, TSV, Markdown, JSON Lines, xlsx, Parquet or an Optuna database."
    ),
]


@dataclass(frozen=True, kw_only=True)
class InputOptions(ReadOptions):
    """A command takes these as one parameter, through `expand_option_groups`."""

    files: list[Path]

    __signature__ = Signature(
        [
            Parameter("files", Parameter.KEYWORD_ONLY, annotation=_FilesArgument),
            *(_build_parameter(name, schema) for name, schema in OPTION_SCHEMAS.items()),
        ]
    )

    def load_boards(self) -> "Boards":
        """Read the boards, and print the notes on how they were read to standard error."""
        from attainable._boards.sources import read_files

        boards = read_files(self.files, self)
        output.print_stderr("\n".join(boards.notes))
        return boards
