"""Operations on every board's rows at once, where each board is one contiguous segment of an array."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from attainable._jax.cores import count_usable_cores
from attainable._tables.array_types import (
    GroupFloats,
    GroupIntegers,
    GroupMask,
    RowArray,
    RowFloats,
    RowIntegers,
    RowMask,
)
from attainable._tables.cells import MIN_THREADED_ROWS

_Block = GroupIntegers | slice

_BLOCK_SIZE = 1 << 15  # values, so that a block stays in the cache


class Segments:
    """Consecutive segments of the given lengths, which may be 0."""

    def __init__(self, lengths: GroupIntegers) -> None:
        self.lengths = lengths
        self.ends = lengths.cumsum()
        self.starts = self.ends - lengths

    def get_slice(self, index: int) -> slice:
        return slice(self.starts[index], self.ends[index])

    def split_array(self, values: RowArray) -> list[RowArray]:
        """A view of each segment."""
        return [values[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def find_pairs(
        self, values: RowArray, predicate: Callable[[RowArray, RowArray], RowMask]
    ) -> tuple[RowIntegers, RowIntegers]:
        """The rows for which `predicate(value, next_value)` holds within a segment, and their segments."""
        blocks = ((start, values[start : start + _BLOCK_SIZE + 1]) for start in range(0, len(values) + 1, _BLOCK_SIZE))
        rows = np.concatenate([start + np.flatnonzero(predicate(block[:-1], block[1:])) for start, block in blocks])
        segments = self.ends.searchsorted(rows, side="right")
        is_inside = rows + 1 < self.ends[segments]
        return rows[is_inside], segments[is_inside]

    def take_values(self, values: RowFloats, offsets: GroupIntegers | int) -> GroupFloats:
        """The value at an offset into each segment, or NaN where the segment has no such row."""
        if not len(values):
            return np.full(len(self.lengths), np.nan)
        has_row = (offsets >= 0) & (offsets < self.lengths)
        return np.where(has_row, values.take(self.starts + offsets, mode="clip"), np.nan)

    def sort_values(self, values: RowFloats) -> RowFloats:
        """A copy with each segment sorted."""
        result = values.copy()

        def sort_block(rows: _Block, length: int) -> None:
            windows = sliding_window_view(result, length, writeable=True)
            block = windows[rows]
            block.sort()
            windows[rows] = block

        self._process_blocks(sort_block, self.lengths > 1)
        return result

    def sort_columns(self, keys: RowArray, columns: Sequence[RowArray], is_selected: GroupMask) -> None:
        """Reorder `columns`, which may include `keys`, in place, so that each selected segment is in order of `keys`.

        A block is reordered while it is in the cache, and no permutation of all the rows is allocated.
        """

        def sort_block(rows: _Block, length: int) -> None:
            order = sliding_window_view(keys, length)[rows].argsort()
            order += length * np.arange(len(order))[:, np.newaxis]
            for column in columns:
                windows = sliding_window_view(column, length, writeable=True)
                windows[rows] = windows[rows].take(order)

        self._process_blocks(sort_block, is_selected)

    def _process_blocks(self, function: Callable[[_Block, int], None], is_selected: GroupMask) -> None:
        """Call `function` with each block of selected segments and their length. Sorting releases the GIL."""
        groups = self._group_by_length(is_selected)
        blocks = [(rows, length) for starts, length in groups for rows in _split_blocks(starts, length)]
        with ThreadPoolExecutor(count_usable_cores()) as pool:
            map_blocks = pool.map if self.lengths.sum() >= MIN_THREADED_ROWS else map
            list(map_blocks(lambda block: function(*block), blocks))

    def _group_by_length(self, is_selected: GroupMask) -> Iterator[tuple[GroupIntegers, int]]:
        """Segments of one length form a matrix, and n rows have fewer than √(2n) distinct lengths."""
        selected = np.flatnonzero(is_selected)
        selected = selected[np.argsort(self.lengths[selected], kind="stable")]
        for group in np.split(selected, np.flatnonzero(np.diff(self.lengths[selected])) + 1) if len(selected) else ():
            yield self.starts[group], int(self.lengths[group[0]])


def _split_blocks(starts: GroupIntegers, length: int) -> list[_Block]:
    """Indices into the windows of one length. A long segment is a slice, which needs no copy."""
    count = _BLOCK_SIZE // length
    if count < 2:
        return [slice(start, start + 1) for start in starts]
    return [starts[index : index + count] for index in range(0, len(starts), count)]


class SortedScores:
    """Order statistics of each board's scores. They are NaN for a board without scores."""

    def __init__(self, scores: RowFloats, segments: Segments) -> None:
        self.segments = segments
        self.values = segments.sort_values(scores)
        self.minimum, self.median, self.maximum = (self.get_quantile(level) for level in (0, 0.5, 1))

    def get_quantile(self, level: float) -> GroupFloats:
        """The nearest order statistic at or below `level`."""
        return self.segments.take_values(self.values, (level * (self.segments.lengths - 1)).astype(int))

    def get_score_at_rank(self, ranks: GroupIntegers | int, signs: GroupFloats) -> GroupFloats:
        """The score at a rank, where 0 is the best."""
        return self.segments.take_values(self.values, np.where(signs > 0, ranks, self.segments.lengths - 1 - ranks))
