"""The parts of a report, and the one self-contained HTML file that they become."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from attainable._util.atomic import write_atomically
from attainable._util.text import escape_control_characters
from attainable._util.version import __version__
from attainable.report._charts.chart import Chart
from attainable.report._render.svg import render_figure

MAX_ROWS_WITHOUT_SCRIPTS = 500


class Cell(NamedTuple):
    """`subtitle` is set smaller, below `text`. A column sorts by `value`, or by its text if no cell has a value."""

    text: str = ""
    value: float | None = None
    subtitle: str = ""


class Row(NamedTuple):
    """A row with `sentences` or `charts` opens to show them. Each of its `tags` is a filter, and can be searched."""

    cells: Sequence[Cell]
    sentences: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    tags: Sequence[str] = ()


class FigureTemplate(NamedTuple):
    """The detail of rows that have no sentences or charts. `values[row][i]` replaces `{i}` in `html`, unescaped."""

    html: str
    values: Sequence[Sequence[int | str] | None]


class Table(NamedTuple):
    """With a plural `row_noun`, the table can be searched, filtered and sorted, and its rows can be opened."""

    columns: Sequence[str]
    rows: Sequence[Row]
    row_noun: str = ""
    open_row_count: int = 0
    figure_template: FigureTemplate | None = None


@dataclass(frozen=True)
class Section:
    heading: str = ""
    sentences: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    table: Table | None = None


@dataclass(frozen=True)
class Page:
    """A report. The first sentence of `summary` answers `question`."""

    question: str
    title: str
    summary: Sequence[str]
    sections: Sequence[Section]
    footer: str = ""

    def write_html(self, path: Path, *, overwrite: bool = True) -> None:
        style, script = _read_template("page.css"), _read_template("page.js")
        chunks = (
            _get_environment()
            .get_template("page.html")
            .generate(
                page=self,
                style=Markup(style),
                script=Markup(script),
                policy=f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
                f"style-src {_format_csp_hash(style)}; script-src {_format_csp_hash(script)}",
                serialize_table=_serialize_table,
                max_rows_without_scripts=MAX_ROWS_WITHOUT_SCRIPTS,
                version=__version__,
            )
        )
        # The hashes are of text with these line ends, and a name may hold an unpaired surrogate.
        with (
            write_atomically(path, overwrite=overwrite) as temporary_path,
            temporary_path.open("w", encoding="utf-8", errors="replace", newline="\n") as file,
        ):
            file.writelines(chunks)


def _serialize_table(table: Table) -> Markup:
    """Return the table as columns of JSON, from which page.js builds only the rows that are visible."""
    render_detail = _get_environment().get_template("macros.html").module.render_detail  # type: ignore[attr-defined]
    rows_by_tag: dict[str, list[int]] = {}
    for index, row in enumerate(table.rows):
        for tag in row.tags:
            rows_by_tag.setdefault(tag, []).append(index)
    content = {
        "columns": [_serialize_column(cells) for cells in zip(*(row.cells for row in table.rows), strict=True)],
        "tags": [[escape_control_characters(tag), indices] for tag, indices in sorted(rows_by_tag.items())],
        "details": {index: render_detail(row) for index, row in enumerate(table.rows) if row.sentences or row.charts},
        "figureTemplate": table.figure_template and table.figure_template._asdict(),
        "openRowCount": table.open_row_count,
    }
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    # Only these sequences change how the rest of a <script> is parsed; users' text can hold either.
    return Markup(text.replace("</", "<\\/").replace("<!--", "\\u003c!--"))


def _serialize_column(cells: Sequence[Cell]) -> dict[str, Any]:
    """Replace the values by their ranks, which sort the same and are shorter. Rank 0 marks a missing value."""
    texts, values, subtitles = zip(*cells, strict=True)
    numbers = np.array(values, float)
    ranks = np.where(np.isnan(numbers), 0, np.unique(numbers, return_inverse=True)[1] + 1)
    return {
        "texts": _escape_texts(texts),
        "subtitles": _escape_texts(subtitles) if any(subtitles) else [],
        "ranks": ranks.tolist() if ranks.any() else None,
    }


def _escape_texts(texts: Sequence[str]) -> Sequence[str]:
    return texts if "".join(texts).isprintable() else list(map(escape_control_characters, texts))


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_read_template),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_control_characters(value) if type(value) is str else value,
    )
    environment.globals["render_figure"] = render_figure
    return environment


def _read_template(name: str) -> str:
    return files("attainable.report._pages").joinpath("templates", name).read_text(encoding="utf-8")


def _format_csp_hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
