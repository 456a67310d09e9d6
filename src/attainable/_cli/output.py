"""Terminal output. Nothing here interprets markup, so users' text stays text."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from attainable._util.errors import InputError
from attainable._util.strict_json import dump_strict_json
from attainable._util.text import escape_control_characters, wrap_words
from attainable._util.text_tables import format_table


def print_stdout(message: str) -> None:
    _write_stdout(_format_message(message, sys.stdout))


def print_stderr(message: str) -> None:
    try:
        print(_format_message(message, sys.stderr), file=sys.stderr, flush=True)
    except OSError:  # a lost note must not stop the command
        discard_stream(sys.stderr)


def print_json(value: dict[str, Any]) -> None:
    _write_stdout(dump_strict_json(value))


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Print a header and rows. In a pipe each row is one line, unless `COLUMNS` is set."""
    _write_stdout(format_table(rows, shutil.get_terminal_size((sys.maxsize, 0)).columns))


@contextmanager
def show_progress(board_count: int) -> Iterator[Callable[[int], None]]:
    """Yield the function that advances a progress bar. The bar shows only on a terminal, and is erased at the end."""
    if not _is_terminal(sys.stderr):
        yield lambda finished_count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Fitting boards", total=board_count)
        yield lambda finished_count: bar.advance(task, finished_count)


def get_command_line() -> str:
    return shlex.join(["attainable", *sys.argv[1:]])


def discard_stream(stream: TextIO) -> None:
    """Redirect a failed stream to the null device, so that Python's flush at exit does not fail again."""
    with suppress(OSError), open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def _write_stdout(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise  # Typer exits quietly, as a command should when `head` has read enough
    except OSError as error:
        discard_stream(sys.stdout)
        raise InputError(f"Cannot write standard output: {error.strerror}. Free some space or redirect it.") from error


def _format_message(message: str, stream: TextIO | None) -> str:
    """Escape control characters. On a terminal, also wrap lines between words."""
    lines = list(map(escape_control_characters, message.split("\n")))
    if _is_terminal(stream):
        width = shutil.get_terminal_size().columns
        lines = [wrap_words(line, width) for line in lines]
    return "\n".join(lines)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()
