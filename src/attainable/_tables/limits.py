"""How much input is accepted. Each limit is checked before the memory that it guards is allocated."""

from typing import NamedTuple
from zipfile import ZipFile

from attainable._util.errors import InputError


class Limit(NamedTuple):
    maximum: int
    unit: str

    def validate_count(self, count: int, source: str) -> None:
        if count > self.maximum:
            raise InputError(
                f"{source} exceeds the maximum of {self.maximum:,} {self.unit}. Split it into smaller files."
            )


FILE_BYTES = Limit(2_000_000_000, "bytes in a file")
UNPACKED_BYTES = Limit(1_000_000_000, "bytes when unpacked")
ROWS = Limit(50_000_000, "rows")
COLUMNS = Limit(20_000, "columns")
BOARDS = Limit(200_000, "boards")
# Cells that a text file does not write, such as absent JSON keys, take no space in it but do in a frame.
OMITTED_CELLS = Limit(20_000_000, "cells that its rows omit")
# Parquet stores a repeated value once, so its declared size says little.
DECODED_BYTES = Limit(2_000_000_000, "bytes when decoded")
# A workbook is held whole, as a grid that extends to its last cell.
WORKBOOK_BYTES = Limit(250_000_000, "unpacked bytes in a workbook")
SHEET_CELLS = Limit(20_000_000, "cells in a sheet")


def get_unpacked_size(archive: ZipFile) -> int:
    """As the archive declares it. `zipfile` never unpacks more."""
    return sum(member.file_size for member in archive.infolist())
