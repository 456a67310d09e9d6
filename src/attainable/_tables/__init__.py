"""Tables as people save them: files into frames, and columns into numbers, times and names. Imports no JAX."""

from attainable._tables.cells import find_blank_cells, majority_matches, match_cells, normalize_text
from attainable._tables.columns import (
    factorize_labels,
    find_column,
    find_first_column,
    find_first_rows,
    find_similar_names,
    format_cell_location,
    get_source_name,
    is_id_column,
    is_metadata_column,
    match_columns,
    normalize_name,
    option_to_series,
    raise_on_invalid_cell,
    split_name,
)
from attainable._tables.dates import is_date_column, parse_date, parse_times
from attainable._tables.formats import read_table
from attainable._tables.frames import TableSource, as_table, load_table
from attainable._tables.numbers import (
    ParsedNumbers,
    coerce_numbers,
    is_duration_column,
    is_numeric_column,
    parse_numbers,
    parse_numbers_with_units,
)
from attainable._tables.reshaping import collapse_groups, factorize_rows, pivot_to_wide, validate_unique_rows
from attainable._tables.selection import RowFilter
from attainable._util.read_options import DateOrder

__all__ = [
    "DateOrder",
    "ParsedNumbers",
    "RowFilter",
    "TableSource",
    "as_table",
    "coerce_numbers",
    "collapse_groups",
    "factorize_labels",
    "factorize_rows",
    "find_blank_cells",
    "find_column",
    "find_first_column",
    "find_first_rows",
    "find_similar_names",
    "format_cell_location",
    "get_source_name",
    "is_date_column",
    "is_duration_column",
    "is_id_column",
    "is_metadata_column",
    "is_numeric_column",
    "load_table",
    "majority_matches",
    "match_cells",
    "match_columns",
    "normalize_name",
    "normalize_text",
    "option_to_series",
    "parse_date",
    "parse_numbers",
    "parse_numbers_with_units",
    "parse_times",
    "pivot_to_wide",
    "raise_on_invalid_cell",
    "read_table",
    "split_name",
    "validate_unique_rows",
]
