"""The pipeline from boards to a table of answers, a block of boards at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Int, Shaped

from attainable._boards import Board
from attainable._jax.devices import select_devices
from attainable._jax.distributed import all_gather, get_process_count, get_process_index
from attainable._jax.threads import bind_jax_settings
from attainable._mcmc.batch import Sampler
from attainable._mcmc.keys import derive_seeds
from attainable._mcmc.posterior import format_potential
from attainable._mcmc.results import Posteriors
from attainable._util.errors import InputError
from attainable.records._arrays import scatter_rows, take_rows
from attainable.records._batches import build_batches, forecast_batch
from attainable.records._forecast.kernel import CHECK_PREFIX, ForecastKernel
from attainable.records._forecast.requests import Queries
from attainable.records._history import Histories
from attainable.records._settings import Settings
from attainable.records._statuses import get_skip_statuses
from attainable.records._table import FitTable, make_kernel

Progress = Callable[[int], object]
DrawWriter = Callable[[Histories, Posteriors], None]

_MAX_CHECKED_BOARDS = 5000  # a larger fit on a GPU that does not keep its draws copies none of them to the host


class Checkpoints(Protocol):
    """Finished blocks, keyed by the number of sampled boards before them."""

    def read_block(self, start: int, /) -> bytes | None: ...
    def write_block(self, start: int, block: bytes, /) -> None: ...


@dataclass(frozen=True, eq=False)
class Block:
    """The results of some sampled boards, on the host."""

    posteriors: Posteriors
    columns: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.posteriors)

    @classmethod
    def from_parts(cls, parts: Sequence[tuple[Int[np.ndarray, " index"], "Block"]]) -> "Block":
        """Combine blocks whose indices together are 0 to n - 1."""
        if len(parts) == 1:
            return parts[0][1]
        indices = np.concatenate([indices for indices, _ in parts])
        posteriors = Posteriors.from_batches([block.posteriors for _, block in parts])
        if (np.diff(indices) < 0).any():
            posteriors = posteriors.take_rows(indices.argsort())
        return cls(posteriors, scatter_rows([(indices, block.columns) for indices, block in parts], len(indices)))

    def to_bytes(self) -> bytes:
        posteriors = np.frombuffer(self.posteriors.to_bytes(), np.uint8)
        np.savez(buffer := BytesIO(), allow_pickle=False, posteriors=posteriors, **self.columns)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Block":
        with np.load(BytesIO(content)) as archive:
            columns = dict(archive)
        return cls(Posteriors.from_bytes(columns.pop("posteriors").tobytes()), columns)


@dataclass(frozen=True, eq=False)
class Job:
    """A fit that has been validated and has yet to run.

    Attributes:
        statuses: "ok" for each board that will be sampled.
    """

    settings: Settings
    histories: Histories
    statuses: Shaped[np.ndarray, " board"]
    queries: Queries
    sampler: Sampler

    @classmethod
    def from_boards(
        cls, boards: Any, settings: Settings, devices: Sequence[jax.Device] | None = None, width: int | None = None
    ) -> "Job":
        if width is not None and width < 1:
            raise InputError(f"width is {width}. Give 1 or more.")
        model, histories = settings.model, Histories.from_boards(validate_boards(boards))
        settings.request.validate_horizon(histories)
        statuses = get_skip_statuses(histories, model)
        devices = tuple(devices or select_devices(int(np.count_nonzero(statuses == "ok"))))
        sampler = Sampler(model, model.trace_name, devices, width, settings.draw_count)
        return cls(settings, histories, statuses, Queries.from_request(settings.request, histories), sampler)

    def __len__(self) -> int:
        return len(self.statuses)

    def fit_boards(
        self,
        keep_draws: bool,
        progress: Progress | None = None,
        checkpoints: Checkpoints | None = None,
        write_draws: DrawWriter | None = None,
    ) -> FitTable:
        """Sample and forecast. Unless they are to be kept, memory holds the draws of only a few blocks.

        Args:
            keep_draws: Whether the result has the draws.
            progress: Called with the number of boards that need no sampling, and then with the size of each block.
            checkpoints: In a cluster, only the first process has them.
            write_draws: Called with each block of sampled boards, in order.
        """
        sampled = np.flatnonzero(self.statuses == "ok")
        is_large_on_device = self.sampler.uses_device_program and len(sampled) > _MAX_CHECKED_BOARDS
        keeps_check_draws = not keep_draws and not is_large_on_device
        kernel = make_kernel(self.settings, self.queries, keeps_check_draws)
        # Every process of a cluster sends its draws if the first one writes them.
        is_writing = bool(all_gather(b"1" if write_draws or checkpoints is not None else b"")[0])
        run = _Run(self, sampled, kernel, keep_draws, keep_draws or is_writing, checkpoints, write_draws)
        progress = progress or (lambda _: None)
        progress(len(self) - len(sampled))
        parts, start = [], 0
        for block in run.iterate_blocks():
            parts.append((np.arange(start, start := start + len(block)), block))
            progress(len(block))
        return self._build_table(sampled, Block.from_parts(parts) if parts else None)

    def get_model_source(self) -> str:
        """Return text that changes if the user's own model does: its data and density for the first board."""
        model, sampled = self.settings.model, np.flatnonzero(self.statuses == "ok")
        if model.trace_name or not len(sampled):
            return model.name
        data = model.data(self.histories[sampled[0]])
        return f"{data}{format_potential(model, data)}"

    def _build_table(self, sampled: Int[np.ndarray, " index"], results: Block | None) -> FitTable:
        statuses, posterior_indices = self.statuses.copy(), np.full(len(self), -1)
        posterior_indices[sampled] = np.arange(len(sampled))
        columns = {} if results is None else dict(results.columns)
        check_draws = {
            k.removeprefix(CHECK_PREFIX): columns.pop(k) for k in list(columns) if k.startswith(CHECK_PREFIX)
        }
        if results is not None:
            statuses[sampled[~results.posteriors.converged]] = "not_converged"
        return FitTable(
            self.settings,
            self.sampler.description,
            self.histories,
            statuses,
            None if results is None else results.posteriors,
            posterior_indices,
            check_draws,
            scatter_rows([(sampled, columns)], len(self)),
        )


@dataclass(frozen=True, eq=False)
class _Run:
    """One execution of a job. Blocks are computed in threads, and the calling thread stores them in order."""

    job: Job
    sampled: Int[np.ndarray, " index"]
    kernel: ForecastKernel
    keeps_draws: bool
    copies_draws: bool
    checkpoints: Checkpoints | None
    write_draws: DrawWriter | None

    def iterate_blocks(self) -> Iterator[Block]:
        start = 0
        while start < len(self.sampled) and (content := self._read_checkpoint(start)):
            block = self._store_block(start, Block.from_bytes(content))
            start += len(block)
            yield block
        starts = range(start, len(self.sampled), self._block_size)
        shards = _map_with_prefetch(self._compute_shard, starts, self.job.sampler.concurrent_block_count)
        for start, parts in zip(starts, shards, strict=True):
            block = Block.from_parts(parts) if get_process_count() == 1 else _gather_shards(parts)
            if self.checkpoints is not None:
                self.checkpoints.write_block(start, block.to_bytes())
            yield self._store_block(start, block)

    @property
    def _block_size(self) -> int:
        return self.job.sampler.block_size * get_process_count()

    def _read_checkpoint(self, start: int) -> bytes:
        return all_gather((self.checkpoints is not None and self.checkpoints.read_block(start)) or b"")[0]

    def _compute_shard(self, start: int) -> list[tuple[np.ndarray, Block]]:
        """Sample and forecast this process's part of a block."""
        job, model, seed = self.job, self.job.settings.model, self.job.settings.seed
        shard = self.sampled[start : start + self._block_size][get_process_index() :: get_process_count()]
        parts = []
        for batch in build_batches(model, job.histories.take_boards(shard)):
            posteriors = job.sampler.sample_posteriors(batch.data, derive_seeds(seed, batch.histories.fingerprint))
            if "gap" not in posteriors.sites:
                raise InputError(
                    f"{type(model).__name__} has no site named 'gap'. Begin it with self.sample_gap(data)."
                )
            queries = take_rows(job.queries, shard[batch.indices])
            columns = forecast_batch(self.kernel, batch, queries, posteriors, seed)
            on_host = posteriors.to_host() if self.copies_draws else _drop_draws(posteriors)
            parts.append((batch.indices, Block(on_host, columns)))
        return parts

    def _store_block(self, start: int, block: Block) -> Block:
        if self.write_draws:
            self.write_draws(self.job.histories.take_boards(self.sampled[start : start + len(block)]), block.posteriors)
        return block if self.keeps_draws else replace(block, posteriors=_drop_draws(block.posteriors))


def validate_boards(boards: Any) -> list[Board]:
    board_list = list(boards) if isinstance(boards, Iterable) else [boards]
    if not board_list or not all(issubclass(kind, Board) for kind in set(map(type, board_list))):
        raise InputError(
            f"Expected one board or more, not this {type(boards).__name__}. "
            "Make them with records.read, from_frame, from_arrays or from_study."
        )
    return board_list


def _map_with_prefetch[Result](function: Callable[[int], Result], items: range, thread_count: int) -> Iterator[Result]:
    """Yield `function(item)` in order, while threads compute a bounded number of the following results."""
    if len(items) <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count, "attainable-block") as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(bind_jax_settings(function), item))
            if len(pending) == thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _gather_shards(parts: list[tuple[np.ndarray, Block]]) -> Block:
    """Exchange every process's results for one block. A process has none if the block is smaller than the cluster."""
    messages = all_gather(Block.from_parts(parts).to_bytes() if parts else b"")
    shards = [Block.from_bytes(message) for message in messages if message]
    return Block.from_parts(
        [(rank + len(messages) * np.arange(len(shard)), shard) for rank, shard in enumerate(shards)]
    )


def _drop_draws(posteriors: Posteriors) -> Posteriors:
    return replace(posteriors, sites={}, diverged=np.empty((len(posteriors), 0, 0), np.int8))
