"""The finished blocks of an unfinished fit, from which it can resume."""

import hashlib
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from attainable._boards import Board
from attainable._util.atomic import TEMPORARY_PREFIX, translate_os_errors, write_atomically
from attainable._util.errors import InputError
from attainable.records._jobs import Job

STAGING_NAME, FINGERPRINT_NAME = ".unfinished", "fingerprint"


@dataclass(frozen=True)
class CheckpointStore:
    """A file for each block, which ends with the CRC-32 of its content."""

    directory: Path

    def read_block(self, start: int) -> bytes | None:
        """Return None for a block that is missing or damaged, so that it is sampled again."""
        path = self.directory / f"{start}.npz"
        stored = path.read_bytes() if path.exists() else b""
        content = stored[:-4]
        return content if content and zlib.crc32(content).to_bytes(4) == stored[-4:] else None

    def write_block(self, start: int, content: bytes) -> None:
        with write_atomically(self.directory / f"{start}.npz") as temporary_path:
            temporary_path.write_bytes(content + zlib.crc32(content).to_bytes(4))


@contextmanager
def open_checkpoints(output_directory: Path, fingerprint: str, overwrite: bool) -> Iterator[CheckpointStore]:
    """Lock the directory against other runs. The checkpoints outlast an error or a kill, and are removed on success."""
    directory = output_directory / STAGING_NAME
    if directory.is_symlink():
        raise InputError(f"{directory} is a link, and a run needs that name for its checkpoints. Remove the link.")
    with translate_os_errors(output_directory):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(directory / "lock", blocking=False).acquire()
        except Timeout as error:
            raise InputError(
                f"Another run is writing to {output_directory}. Wait for it, or choose another directory."
            ) from error
    with lock:
        if read_fingerprint(output_directory) != fingerprint:
            block_paths = list(directory.glob("[0-9]*.npz"))
            if block_paths and not overwrite:
                raise InputError(
                    f"{output_directory} holds an unfinished run with other input, settings or versions. To finish it, "
                    "repeat its command. To discard it, add --overwrite. Or choose another directory."
                )
            for path in block_paths:
                path.unlink()
            with write_atomically(directory / FINGERPRINT_NAME) as temporary_path:
                temporary_path.write_text(fingerprint)
        for path in directory.glob(f"{TEMPORARY_PREFIX}*"):
            path.unlink()
        yield CheckpointStore(directory)
    with suppress(OSError):
        shutil.rmtree(directory)


def read_fingerprint(output_directory: Path) -> str | None:
    """Return the fingerprint of the unfinished run in the directory, if there is one."""
    path = output_directory / STAGING_NAME / FINGERPRINT_NAME
    return path.read_text(errors="replace") if path.is_file() else None


def compute_fingerprint(job: Job, description: str) -> str:
    """Hash all that the run's files depend on. `description` stands for the settings, the model and the versions."""
    digest = hashlib.sha256(description.encode())
    for name in (field.name for field in fields(Board) if field.name != "provenance"):
        for value in job.histories.get_column(name, object):
            if isinstance(value, np.ndarray):
                digest.update(repr(value.tolist()).encode() if value.dtype == object else value.tobytes())
            else:
                digest.update(repr(value).encode())
    digest.update(job.histories.submission_count.tobytes())
    return digest.hexdigest()
