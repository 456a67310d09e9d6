"""The rows of many boards as padded matrices, so that a computation over all rows is a few array operations."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike

from attainable._jax.cores import count_usable_cores
from attainable.records._arrays import group_indices

_MIN_PADDED_LENGTH = 16
_MAX_GROUP_CELLS = 2**18  # keeps a group's temporaries in the CPU cache


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of several boards, end to end. Either all of the boards have dates, or none has.

    Attributes:
        errors: `sign * score`, so that lower is better.
        times: `datetime64[us]`, or float64 steps.
        counts: The number of rows of each board.
        source_indices: The index of each row before `drop_penalties`, or None if no row was dropped.
    """

    errors: Float[np.ndarray, " row"]
    times: Shaped[np.ndarray, " row"]
    counts: Int[np.ndarray, " board"]
    source_indices: Int[np.ndarray, " row"] | None = None

    @classmethod
    def from_boards(
        cls, boards: Shaped[np.ndarray, " board"], signs: Float[np.ndarray, " board"], counts: Int[np.ndarray, " board"]
    ) -> "Rows":
        errors = np.concatenate([board.scores for board in boards], dtype=float)
        errors *= signs.repeat(counts)
        times = np.concatenate([board.times for board in boards], dtype="M8[us]" if boards[0].has_dates else float)
        return cls(errors, times, counts)

    @cached_property
    def starts(self) -> Int[np.ndarray, " board"]:
        return self.counts.cumsum() - self.counts

    @cached_property
    def mask(self) -> Bool[np.ndarray, "board row"]:
        return np.arange(compute_padded_lengths(self.counts).max(), dtype=np.int32) < self.counts[:, None].astype("i4")

    @cached_property
    def padded_errors(self) -> Float[np.ndarray, "board row"]:
        return self.pad_values(self.errors)

    @cached_property
    def sorted_errors(self) -> Float[np.ndarray, "board row"]:
        return np.sort(self.padded_errors)

    def pad_values(self, values: Float[np.ndarray, " row"]) -> Float[np.ndarray, "board row"]:
        padded = np.full(self.mask.shape, np.inf)
        padded[self.mask] = values
        return padded

    def find_records(self) -> tuple[Int[np.ndarray, " record"], Int[np.ndarray, " record"]]:
        """Return the board index and the row index of each row that beats every earlier row of its board."""
        running_best = np.minimum.accumulate(self.padded_errors, axis=1)
        is_record = self.mask.copy()
        np.less(running_best[:, 1:], running_best[:, :-1], out=is_record[:, 1:])
        return np.divmod(np.flatnonzero(is_record), is_record.shape[1])

    def drop_penalties(self, max_errors: Float[np.ndarray, " board"]) -> "Rows":
        """Drop the rows whose error exceeds their board's `max_errors`.

        An estimate takes two records. So where the first score is also the best, a penalty before it stays, as a row
        with the board's worst score.
        """
        if np.isposinf(max_errors).all():
            return self
        limits = max_errors.repeat(self.counts)
        is_kept = self.errors <= limits
        first_scores = np.argmax(self.padded_errors <= max_errors[:, None], axis=1)
        is_kept[self.starts[(first_scores == self.padded_errors.argmin(axis=1)) & (self.counts > 0)]] = True
        indices = np.flatnonzero(is_kept)
        counts = np.diff(np.searchsorted(indices, self.starts + self.counts), prepend=0)
        return Rows(np.minimum(self.errors, limits)[indices], self.times[indices], counts, indices)


@dataclass(frozen=True, eq=False)
class RowGroup:
    """Boards that are padded to one length, with +inf. Each matrix is computed on first use.

    The length depends only on a board's own row count, so even the rounding of a sum is independent of other boards.

    Attributes:
        indices: Of the boards, in their `Histories`.
    """

    indices: Int[np.ndarray, " board"]
    rows: Rows
    best_error: Float[np.ndarray, " board"]
    spread: Float[np.ndarray, " board"]

    @property
    def row_count(self) -> Int[np.ndarray, " board"]:
        return self.rows.counts

    @property
    def mask(self) -> Bool[np.ndarray, "board row"]:
        """False for padding."""
        return self.rows.mask

    @cached_property
    def heights(self) -> Float[np.ndarray, "board row"]:
        return (self.rows.padded_errors - self.best_error[:, None]) / self.spread[:, None]

    @cached_property
    def sorted_heights(self) -> Float[np.ndarray, "board row"]:
        return np.sort(self.heights)

    def count_batches(self) -> Int[np.ndarray, " board"]:
        """Count each board's distinct times."""
        rows = self.rows
        is_new = np.append(True, rows.times[1:] != rows.times[:-1])
        is_new[rows.starts] = True
        return np.add.reduceat(is_new, rows.starts, dtype=np.intp)

    def get_height_at_rank(self, ranks: Int[np.ndarray, " board"]) -> Float[np.ndarray, " board"]:
        """Return each board's height at a rank from 0, the best. A rank past the last gives the worst."""
        return self.sorted_heights[np.arange(len(self.indices)), np.minimum(ranks, self.row_count - 1)]

    def get_quantiles(self, levels: ArrayLike) -> Float[np.ndarray, "board level"]:
        """Interpolate each board's heights linearly, as `np.quantile` does."""
        positions = np.multiply.outer(self.row_count - 1, np.asarray(levels, float))
        lower, upper = (
            np.take_along_axis(self.sorted_heights, ranks.astype(int), axis=1)
            for ranks in (np.floor(positions), np.ceil(positions))
        )
        return np.where(upper == lower, lower, lower + (upper - lower) * (positions % 1))


def compute_padded_lengths(row_counts: Int[np.ndarray, " board"]) -> Int[np.ndarray, " board"]:
    """Round up to 2 or 3 times a power of 2."""
    row_counts = np.maximum(row_counts, _MIN_PADDED_LENGTH)
    step = 1 << (np.frexp(row_counts - 1)[1].astype(np.intp) - 2)
    return -(-row_counts // step) * step


def map_groups[Result](
    function: Callable[[Int[np.ndarray, " index"]], Result],
    row_counts: Int[np.ndarray, " board"],
    has_dates: Bool[np.ndarray, " board"],
) -> list[tuple[Int[np.ndarray, " index"], Result]]:
    """Call `function`, on every core, with the indices of each group of boards that can share a `Rows`."""
    lengths = compute_padded_lengths(row_counts)
    groups = [
        indices[start : start + size]
        for indices in group_indices(2 * lengths + has_dates)
        for size in [max(_MAX_GROUP_CELLS // lengths[indices[0]], 1)]
        for start in range(0, len(indices), size)
    ]
    function = np.errstate(all="ignore")(function)  # padding is infinite, and scores may overflow
    if lengths.sum() <= _MAX_GROUP_CELLS:
        return [(indices, function(indices)) for indices in groups]
    with ThreadPoolExecutor(count_usable_cores()) as pool:
        return list(zip(groups, pool.map(function, groups), strict=True))
