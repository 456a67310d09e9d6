"""Where a table starts in a grid of cells, below any titles, and the frame that it becomes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import median_low

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attainable._tables import limits
from attainable._util.errors import InputError, suggest_name

Row = Sequence[str]
SAMPLE_ROW_COUNT = 200
_BATCH_ROW_COUNT = 50_000
_NUMERIC_CELL = re.compile(r"[-+−]?[.,]?\d[-+\d.,:/%\sTZeE]*")


class SeveralTablesError(InputError):
    """A file holds several tables. A caller that `--sheet` does not reach gives its own `hint`."""

    def __init__(self, source: str, tables: list[str], hint: str = "Name one with --sheet, or save it alone.") -> None:
        super().__init__(source, tables, hint)
        self.source, self.tables, self._hint = source, tables, hint

    def __str__(self) -> str:
        return f"{self.source} holds several tables: {self.tables[:30]}. {self._hint}"


def find_header(rows: Sequence[Row]) -> int | None:
    """The widest row above the first full row with a numeric cell, or else that row itself."""
    filled = {number: cells for number, row in enumerate(rows) if (cells := [c.strip() for c in row if c.strip()])}
    if not filled:
        return None
    typical_width = median_low(map(len, filled.values()))
    numeric_rows = (
        n for n, cells in filled.items() if len(cells) >= typical_width and any(map(_NUMERIC_CELL.fullmatch, cells))
    )
    first = next(numeric_rows, len(rows))
    above = {number: cells for number, cells in filled.items() if number < first}
    # A title that was merged across the columns can repeat one value in each.
    widths = {number: len(cells) if len(set(cells)) > 1 else 1 for number, cells in above.items()}
    if above and len(above[widest := max(above, key=widths.__getitem__)]) > typical_width / 2:
        return widest
    return None if all(map(_NUMERIC_CELL.fullmatch, filled[first])) else first


def build_column_names(header: Row, source: str) -> list[str]:
    """Distinct names. Every copy of a repeated name is numbered, so that none is picked by chance."""
    limits.COLUMNS.validate_count(len(header), source)
    names = [cell.strip() or f"Unnamed: {number}" for number, cell in enumerate(header)]
    name_counts, copy_counts = Counter(names), Counter[str]()
    for position, name in enumerate(names):
        if name_counts[name] > 1:
            copy_counts[name] += 1
            names[position] = f"{name} ({copy_counts[name]})"
    return names


def build_frame(rows: Iterable[tuple[int, Row]], names: list[str], source: str) -> pd.DataFrame:
    """Text columns from numbered rows. Short rows are padded; a row longer than the header raises InputError."""
    schema, numbers, batches = pa.schema(dict.fromkeys(names, pa.large_string())), [], []
    filled = ((number, row) for number, row in rows if "".join(row).strip())
    while batch := list(islice(filled, _BATCH_ROW_COUNT)):
        numbers += [number for number, _ in batch]
        cells = zip(*(_pad_row(row, len(names), number, source) for number, row in batch), strict=True)
        columns = [pa.array(column, pa.large_string()) for column in cells]
        batches.append(pa.record_batch([pc.if_else(pc.equal(text, ""), None, text) for text in columns], schema))
    return pa.Table.from_batches(batches, schema).to_pandas().set_axis(pd.Index(numbers, dtype="int64", name="line"))


def _pad_row(row: Row, width: int, line: int, source: str) -> Row:
    if len(row) == width:
        return row
    if "".join(row[width:]).strip():
        raise InputError(
            f"{source}, line {line}: there are {len(row)} fields, but the header has {width}. "
            "Put quotes around any value that holds the separator, such as a decimal comma."
        )
    return [*row[:width], *[""] * (width - len(row))]


def choose_table(tables: list[str], sheet: str | None, source: str) -> str:
    if not tables:
        raise InputError(f"{source} holds no table. Export it again.")
    if sheet is None and len(tables) > 1:
        raise SeveralTablesError(source, tables)
    if sheet is not None and sheet not in tables:
        raise InputError(f"There is no {sheet!r} in {source}. {suggest_name(sheet, tables)}")
    return sheet or tables[0]
