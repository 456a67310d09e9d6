"""A fit as netCDF that ArviZ opens, written a block of boards at a time."""

import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

import h5netcdf
import xarray as xr

from attainable._mcmc.results import Posteriors
from attainable._util.atomic import protect_input, write_atomically
from attainable._util.errors import InputError
from attainable._util.format_header import FormatHeader
from attainable._util.strict_json import dump_strict_json
from attainable.records._datatrees import build_board_groups, build_draw_groups
from attainable.records._history import Histories
from attainable.records._table import FitTable

FIT_FORMAT = FormatHeader("attainable fit", 2, "a saved fit", "Give the directory that --out or save_fit wrote.")

_CHUNK_BOARD_COUNT = 16
# From version 2, the file ends with this marker and the CRC-32 of all that precedes it. HDF5 ignores trailing bytes.
# Its own checksums leave out strings and some metadata, and damaged metadata can crash the library.
_TRAILER_MARKER = b"attainable crc32"
_TRAILER_SIZE = len(_TRAILER_MARKER) + 4
_READ_SIZE = 2**22


class PosteriorFile:
    """Call `append` for each block of sampled boards, in order, and then `write_boards`, which completes the file."""

    def __init__(self, path: Path) -> None:
        self._path, self._board_count = path, 0

    def append_draws(self, histories: Histories, posteriors: Posteriors) -> None:
        start, self._board_count = self._board_count, self._board_count + len(histories)
        for name, group in build_draw_groups(histories, posteriors).items():
            if start == 0:
                chunks = {
                    site: {"chunksizes": (*array.shape[:2], min(len(histories), _CHUNK_BOARD_COUNT), *array.shape[3:])}
                    for site, array in group.data_vars.items()
                }
                self._write_group(group, name, unlimited_dims=["board"], encoding=chunks)
                continue
            with self._open_file() as file, h5netcdf.File(file, "a") as stored:
                stored[name].resize_dimension("board", self._board_count)
                stored[name]["board"][start:] = group["board"].values
                for site, array in group.data_vars.items():
                    stored[name][site][:, :, start:] = array.values.view(stored[name][site].dtype)

    def write_boards(self, table: FitTable, run: dict[str, Any]) -> None:
        for name, group in build_board_groups(table).items():
            self._write_group(group, name)
        self._write_group(xr.Dataset(attrs=FIT_FORMAT.to_dict() | {"run": dump_strict_json(run)}), None)
        with self._path.open("r+b") as file:
            file.write(_compute_trailer(file, self._path.stat().st_size))

    def _write_group(self, group: xr.Dataset, name: str | None, **options: Any) -> None:
        mode: Literal["a", "w"] = "a" if self._path.exists() else "w"
        with self._open_file() as file:
            group.to_netcdf(file, mode, group=name, engine="h5netcdf", **options)

    @contextmanager
    def _open_file(self) -> Iterator["_DeferredErrorFile"]:
        self._path.touch()
        with _DeferredErrorFile(self._path, "r+") as file:
            try:
                yield file
            finally:
                if file.error:
                    raise file.error


class _DeferredErrorFile(io.FileIO):
    """Defers the error of a failed write. HDF5 cannot close a file after one, and crashes the process at exit."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


@contextmanager
def write_posterior(path: Path) -> Iterator[PosteriorFile]:
    with write_atomically(path) as temporary_path:
        yield PosteriorFile(temporary_path)


def read_posterior(path: Path) -> tuple[xr.DataTree, dict[str, Any]]:
    """Return the groups, and the description of the run."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. {FIT_FORMAT.hint}")
    protect_input(path)
    damaged = InputError(f"{path} is damaged, or was changed after it was written. Restore it, or fit again.")
    try:
        with path.open("rb") as file:
            content_size = file.seek(max(path.stat().st_size - _TRAILER_SIZE, 0))
            trailer = file.read()
            has_trailer = trailer.startswith(_TRAILER_MARKER)
            is_damaged = has_trailer and trailer != _compute_trailer(file, content_size)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if is_damaged:
        raise damaged
    try:
        tree = xr.load_datatree(
            path, engine="h5netcdf", drop_variables="limit", decode_times=xr.coders.CFDatetimeCoder(time_unit="us")
        )
    except Exception as error:  # h5py raises many types for damaged metadata
        raise InputError(f"{path} is damaged, or is not netCDF. {FIT_FORMAT.hint}") from error
    if FIT_FORMAT.read_version(tree.attrs, path) > 1 and not has_trailer:
        raise damaged
    try:
        return tree, json.loads(tree.attrs["run"])
    except (KeyError, ValueError) as error:
        raise damaged from error


def _compute_trailer(file: BinaryIO, content_size: int) -> bytes:
    """Read the first `content_size` bytes, and leave the file's position after them."""
    checksum = file.seek(0)
    for start in range(0, content_size, _READ_SIZE):
        checksum = zlib.crc32(file.read(min(_READ_SIZE, content_size - start)), checksum)
    return _TRAILER_MARKER + checksum.to_bytes(4)
