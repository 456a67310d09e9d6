"""From a file to a frame. The file's first bytes determine its format."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import IO

import pandas as pd
import pyarrow as pa

from attainable._tables import limits
from attainable._tables.delimited import read_delimited
from attainable._tables.json_lines import JSON_START_PATTERN, read_json
from attainable._tables.layout import choose_table
from attainable._tables.markdown import is_markdown, read_markdown
from attainable._tables.parquet import read_parquet
from attainable._tables.text_files import BLOCK_BYTES, iterate_blocks, scan_text
from attainable._tables.workbooks import read_workbook
from attainable._util.errors import InputError


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    typed_columns: Collection[str] = (),
) -> pd.DataFrame:
    """Read CSV, TSV, Markdown or JSON Lines (plain, zipped or gzipped), xlsx or Parquet.

    Args:
        path: The file.
        sheet: Which sheet of a workbook, file of a zip archive or Markdown table, where there are several.
        decimal: "point" or "comma", for `parse_numbers` to use where the values are ambiguous.
        typed_columns: Columns that may be converted to numbers or timestamps during parsing, which is faster.

    Returns:
        The rows that are not empty, indexed by their line in the file. Columns are text, unless the format has types
        of its own, and empty cells are missing. `parse_numbers`, `parse_times` and `factorize_labels` accept either.
    """
    path = Path(path)
    source = str(path)
    try:
        limits.FILE_BYTES.validate_count(path.stat().st_size, source)
        with path.open("rb") as file:
            stream = file if file.seekable() else io.BytesIO(b"".join(iterate_blocks(file, source)))
            frame = _read_stream(stream, sheet, () if decimal == "comma" else typed_columns, source)
    except MemoryError as error:
        raise InputError(f"{source} does not fit in memory. Split it, or save it as Parquet.") from error
    except UnicodeError as error:
        raise InputError(f"{source} mixes encodings, or is truncated. Save it again as UTF-8.") from error
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {source}: {cause}. Check the path.") from error
        raise InputError(f"{source} is damaged, truncated or locked ({error}). Download or save it again.") from error
    if frame.empty:
        raise InputError(f"{source} has no rows of data. Export it again, with at least one row below the header.")
    frame.attrs |= {"source": source, "decimal": decimal}
    return frame


def _read_stream(stream: IO[bytes], sheet: str | None, typed_columns: Collection[str], source: str) -> pd.DataFrame:
    signature = stream.read(4)
    stream.seek(0)
    if signature == b"PAR1":
        frame = read_parquet(stream, source)
        frame.attrs["notes"] = _describe_unused_sheet(sheet)
        return frame
    if signature == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{source} is an old or password-protected workbook. Save it as plain xlsx or CSV.")
    if signature.startswith(b"\x1f\x8b"):
        return _read_text(gzip.open(stream), sheet, typed_columns, source)  # type: ignore[arg-type]
    if signature in (b"PK\x03\x04", b"PK\x05\x06"):
        return _read_archive(stream, sheet, typed_columns, source)
    return _read_text(stream, sheet, typed_columns, source)


def _read_text(stream: IO[bytes], sheet: str | None, typed_columns: Collection[str], source: str) -> pd.DataFrame:
    file = scan_text(stream, source)
    sample = file.read_text(BLOCK_BYTES)
    if not sample.strip():
        raise InputError(f"{source} is empty. Export it again.")
    if re.match(JSON_START_PATTERN, sample):
        frame = read_json(file)
    elif is_markdown(sample):
        frame, sheet = read_markdown(file, sheet), None
    else:
        frame = read_delimited(file, sample, typed_columns)
    frame.attrs["notes"] = file.notes + _describe_unused_sheet(sheet)
    return frame


def _describe_unused_sheet(sheet: str | None) -> list[str]:
    """This is not an error, since the option may be meant for other files of the same command."""
    return [] if sheet is None else [f"Ignored --sheet {sheet!r}, since the file has no sheets."]


def _read_archive(stream: IO[bytes], sheet: str | None, typed_columns: Collection[str], source: str) -> pd.DataFrame:
    with zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return read_workbook(stream, archive, sheet, source)
        limits.UNPACKED_BYTES.validate_count(limits.get_unpacked_size(archive), source)
        names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)|/$", name)]
        tables = [name for name in names if PurePosixPath(name.lower()).suffix not in (".md", ".pdf", ".zip")]
        tables = tables or [name for name in names if name.lower().endswith(".md")]
        with archive.open(choose_table(tables, sheet, source)) as member:
            if member.name.lower().endswith((".xlsx", ".parquet")):
                return _read_stream(member, None, typed_columns, source)
            return _read_text(member, None, typed_columns, source)
