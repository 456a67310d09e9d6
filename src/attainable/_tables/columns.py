"""Finding columns by name, factorizing them, and locating an invalid cell in an error message."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attainable._tables.array_types import RowIntegers, RowMask
from attainable._tables.cells import map_chunks
from attainable._util.errors import InputError, suggest_name

# These match normalized names.
CASE_ID_PATTERN = r"(row|case|sample|example|item|question|image)(id|index)?|id|idx|index|key|unnamed\d+"
_ID_PATTERN = rf"{CASE_ID_PATTERN}|(row|case|question|game|event|team|run|user|model|submission)?(id|no|number)"
_METADATA_PATTERN = r"k?fold|split|usage|(sample)?weight|date|time(stamp)?|year|season"
_RUN_SAMPLE_SIZE = 10_000


@lru_cache(maxsize=1 << 15, typed=True)
def normalize_name(name: Hashable) -> str:
    """A name without its case, spaces and punctuation: `Team Id`, `team_id` and `TeamId` are equal."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def split_name(name: Hashable) -> list[str]:
    """The lower-case words of a name in snake case, camel case or prose."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", str(name)).lower())


def get_source_name(data: pd.DataFrame | pd.Series) -> str:
    return data.attrs.get("source", "the data")


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The column that a user means by `name`, whatever its case and spacing."""
    source = get_source_name(frame)
    matches = [column for column in frame if str(column) == str(name)]
    matches = matches or [column for column in frame if normalize_name(column) == normalize_name(name) != ""]
    if len(matches) > 1:
        raise InputError(f"{name!r} fits {len(matches)} columns of {source}: {matches}. Rename all but one.")
    if not matches:
        raise InputError(f"There is no column {name!r} in {source}. {suggest_name(str(name), map(str, frame))}")
    return matches[0]


def match_columns(frame: pd.DataFrame, pattern: str) -> list[str]:
    """The columns whose normalized names match `pattern`."""
    return [column for column in frame.columns.tolist() if re.fullmatch(pattern, normalize_name(column))]


def find_first_column(frame: pd.DataFrame, *patterns: str) -> str | None:
    """The first column that matches the first of `patterns` that any column matches."""
    return next((name for pattern in patterns for name in match_columns(frame, pattern)), None)


def is_id_column(name: Hashable) -> bool:
    """Whether a column's name marks it as an identifier or a row index: `id`, `team_id`, `TeamId`, `Unnamed: 0`."""
    return bool(re.fullmatch(_ID_PATTERN, normalize_name(name)) or re.search(r"[\W_](?i:id)$|[a-z](Id|ID)$", str(name)))


def is_metadata_column(name: Hashable) -> bool:
    """Whether a column's name says that it describes the row: an identifier, a fold, a weight or a date."""
    return is_id_column(name) or bool(re.fullmatch(_METADATA_PATTERN, normalize_name(name)))


def format_cell_location(column: pd.Series, position: int) -> str:
    """The location of a cell in its file: `runs.csv, line 12, column 'auc'`."""
    if "option" in column.attrs:
        return column.attrs["option"]
    row = f"{column.index.name or 'row'} {column.index[position]}, column {column.name!r}"
    return f"{get_source_name(column)}, {row}" if "source" in column.attrs else row[0].upper() + row[1:]


def raise_on_invalid_cell(column: pd.Series, is_invalid: RowMask, problem: str) -> None:
    """Raise for the first invalid cell, if there is one. `problem` completes a sentence that starts with its value."""
    if is_invalid.any():
        position = int(is_invalid.argmax())
        raise InputError(f"{format_cell_location(column, position)}: {str(column.iloc[position])[:80]!r} {problem}")


def option_to_series(value: object, option: str) -> pd.Series:
    """An option's value as a column of one cell, so that it is parsed like a file's cells."""
    column = pd.Series([str(value)], dtype="str")
    column.attrs["option"] = option
    return column


def factorize_labels(column: pd.Series, *, compact: bool = False) -> tuple[RowIntegers, list[str]]:
    """Each row's index among the column's distinct values, in order of appearance. An empty cell is named ''.

    With `compact`, the indices may be 32-bit integers, which halves their memory but lets products overflow.
    """
    dtype = np.int32 if compact else np.intp
    if column.dtype == object:  # its cells can be unhashable
        column = column.astype("str")
    if column.dtype != "str":  # only the distinct values need to become text
        codes, distinct_values = pd.factorize(column, use_na_sentinel=False)
        merged_codes, names = factorize_labels(pd.Series(distinct_values).astype("str"))
        return merged_codes[codes], names
    column = column.fillna("") if pa.chunked_array(column).null_count else column
    cells = pa.chunked_array(column)
    if len(cells) > _RUN_SAMPLE_SIZE and _find_run_starts(cells[:_RUN_SAMPLE_SIZE]).mean() < 0.25:
        # A table is often sorted by this column, and comparing neighbours is faster than hashing every cell.
        is_start = _find_run_starts(cells)
        encoded = cells.filter(is_start).combine_chunks().dictionary_encode()
        codes = np.asarray(encoded.indices, dtype=dtype).repeat(np.diff(np.flatnonzero(is_start), append=len(cells)))
        return codes, encoded.dictionary.to_pylist()
    # Several times faster than `pd.factorize`, which first joins the chunks of a long column.
    chunks = map_chunks(column, _encode_dictionary).unify_dictionaries().chunks
    return np.concatenate([chunk.indices for chunk in chunks], dtype=dtype), chunks[-1].dictionary.to_pylist()


def _encode_dictionary(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """One chunk, since unifying takes time in proportion to the chunks and the distinct values."""
    chunks = cells.dictionary_encode().chunks or [pa.array([], cells.type).dictionary_encode()]
    indices = pa.concat_arrays([chunk.indices for chunk in chunks])
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, chunks[-1].dictionary, safe=False)])


def _find_run_starts(cells: pa.ChunkedArray) -> RowMask:
    return np.r_[True, pc.not_equal(cells[1:], cells[:-1]).to_numpy()]


def find_similar_names(names: Sequence[str]) -> list[list[str]]:
    """Groups of distinct names that differ only in case, whitespace or Unicode form."""
    text = pc.utf8_lower(pc.utf8_normalize(pa.array(names, pa.large_string()), "NFKC"))
    keys = pc.replace_substring_regex(text, r"[\s\p{Cf}]+", "")
    if pc.count_distinct(keys).as_py() == len(names):
        return []
    groups = defaultdict(list)
    for key, name in zip(keys.to_pylist(), names, strict=True):
        groups[key].append(name)
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def find_first_rows(codes: RowIntegers) -> RowIntegers:
    """The first row of each code, where codes are in order of appearance."""
    return np.maximum.accumulate(codes).searchsorted(np.arange(codes.max() + 1, dtype=codes.dtype))
