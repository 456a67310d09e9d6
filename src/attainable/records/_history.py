"""Boards with their units removed, which is all that a model sees.

A height is how much worse than the best a score is, in spreads. A spread is the distance from the best score to the
median. So the best has height 0, the median has height 1, and the limit has a negative height, whatever the metric.
A failure penalty has no height: it is removed from the history, and counts only as a submission.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from operator import attrgetter, is_not
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped, UInt64
from numpy.typing import ArrayLike

from attainable._boards import Board
from attainable.records._activity import Activity, measure_activity
from attainable.records._arrays import (
    DAY,
    NOT_A_TIME,
    Indices,
    expand_column_dims,
    scatter_rows,
    search_segments,
    take_rows,
)
from attainable.records._rows import RowGroup, Rows, map_groups
from attainable.records._scales import compute_spreads, compute_ticks, count_scores

_MIN_TREND_DAYS = 120


class Records(NamedTuple):
    """The records of many boards. Each board's are contiguous and in order.

    Attributes:
        rows: The index of each among its history's rows.
        submissions: The index of each among its board's rows, which include failure penalties.
        errors: `sign * score`.
        fractions: The middle of each record's batch, as a fraction of the history's rows.
        dates: NaT for a board without dates.
    """

    rows: Int[np.ndarray, " record"]
    submissions: Int[np.ndarray, " record"]
    errors: Float[np.ndarray, " record"]
    fractions: Float[np.ndarray, " record"]
    dates: Shaped[np.ndarray, " record"]


class LatestRecords(NamedTuple):
    """Each board's latest records, oldest first. Padding comes last, and stands at the end of the history.

    Attributes:
        mask: False for padding.
        rows, fractions: As in `Records`. Padding has `row_count` and 1.
        days: Since the board's first row, or 0 for a board without dates.
    """

    mask: Bool[np.ndarray, "board record"]
    heights: Float[np.ndarray, "board record"]
    rows: Int[np.ndarray, "board record"]
    fractions: Float[np.ndarray, "board record"]
    days: Float[np.ndarray, "board record"]


@dataclass(frozen=True, eq=False)
class Histories:
    """The histories of many boards, as columns.

    Attributes:
        boards: The `Board` objects, in the user's units.
        submission_count, submitted_record_count: The rows and the records, failure penalties included.
        row_count, record_count: The same without failure penalties.
        sign: `sign * score` is lower-is-better.
        best, bound, spread: In the user's units. NaN where the board has none.
        max_error: A row whose `sign * score` is greater is a failure penalty. Infinite if the board has none.
        tick: The step to which the best scores are rounded, in spreads, or 0 where they show none.
        first_date, last_date, as_of: NaT for a board without dates.
        fingerprint: Seeds the board's random numbers. It is independent of the name, the units and other boards.
        record_start: The index of the board's first record in `records`.
    """

    boards: Shaped[np.ndarray, " board"]
    submission_count: Int[np.ndarray, " board"]
    submitted_record_count: Int[np.ndarray, " board"]
    row_count: Int[np.ndarray, " board"]
    record_count: Int[np.ndarray, " board"]
    sign: Float[np.ndarray, " board"]
    best: Float[np.ndarray, " board"]
    bound: Float[np.ndarray, " board"]
    spread: Float[np.ndarray, " board"]
    max_error: Float[np.ndarray, " board"]
    tick: Float[np.ndarray, " board"]
    has_dates: Bool[np.ndarray, " board"]
    first_date: Shaped[np.ndarray, " board"]
    last_date: Shaped[np.ndarray, " board"]
    as_of: Shaped[np.ndarray, " board"]
    fingerprint: UInt64[np.ndarray, " board"]
    record_start: Int[np.ndarray, " board"]
    activity: Activity
    records: Records

    @classmethod
    def from_boards(cls, boards: Sequence[Board], *, exclude_penalties: bool = True) -> "Histories":
        """Scan the rows of one board or more."""
        objects = np.fromiter(boards, object, len(boards))
        counts, signs = np.fromiter(map(len, boards), np.intp), _gather_field(objects, "sign", float)
        has_dates = _gather_field(objects, "has_dates", bool)

        def scan_group(indices: Int[np.ndarray, " index"]) -> _Scan:
            return _scan_rows(Rows.from_boards(objects[indices], signs[indices], counts[indices]), exclude_penalties)

        scans = map_groups(scan_group, counts, has_dates)
        columns = scatter_rows([(indices, scan.columns) for indices, scan in scans], len(boards))
        scan_order = np.concatenate([indices for indices, _ in scans])
        record_starts, record_counts = np.empty_like(counts), columns["record_count"][scan_order]
        record_starts[scan_order] = record_counts.cumsum() - record_counts
        return cls(
            boards=objects,
            submission_count=counts,
            sign=signs,
            best=signs * columns.pop("best_error"),
            bound=_gather_field(objects, "bound", float),
            has_dates=has_dates,
            as_of=np.fmax(_gather_field(objects, "as_of", "M8[us]"), columns["last_date"]),
            record_start=record_starts,
            activity=Activity(**scatter_rows([(indices, scan.activity) for indices, scan in scans], len(boards))),
            # The last record is a sentinel, so that a board without records can be indexed too.
            records=Records(*map(np.concatenate, zip(*(scan.records for _, scan in scans), _NO_RECORD, strict=True))),
            **columns,
        )

    def __len__(self) -> int:
        return len(self.boards)

    def __getitem__(self, index: int) -> "History":
        return History(self.take_boards(np.array([index])))

    def take_boards(self, indices: Indices) -> "Histories":
        return take_rows(self, indices)

    def get_column(self, field: str, dtype: Any = float) -> Shaped[np.ndarray, " board"]:
        """Return a field of every `Board`. None becomes NaN or NaT."""
        return _gather_field(self.boards, field, dtype)

    def has_field(self, field: str) -> Bool[np.ndarray, " board"]:
        """Return whether each `Board` has a value for an optional field."""
        return np.fromiter(map(is_not, map(attrgetter(field), self.boards), repeat(None)), bool, len(self))

    def get_submission_values(
        self, field: str, indices: Int[np.ndarray, " board"], missing: Any
    ) -> Shaped[np.ndarray, " board"]:
        """Return an optional per-row field of each `Board` at an index in `records`, or `missing` at index -1."""
        values = np.full(len(self), missing)
        selected = np.flatnonzero(self.has_field(field) & (indices >= 0))
        rows = self.records.submissions[indices[selected]]
        values[selected] = [getattr(board, field)[row] for board, row in zip(self.boards[selected], rows, strict=True)]
        return values

    @property
    def penalty_count(self) -> Int[np.ndarray, " board"]:
        return self.submission_count - self.row_count

    @property
    def best_record(self) -> Int[np.ndarray, " board"]:
        """The index in `records` of the best score, or -1 for a board without rows."""
        return np.where(self.record_count > 0, self.record_start + self.record_count - 1, -1)

    @property
    def room(self) -> Float[np.ndarray, " board"]:
        """The greatest gain that the bound allows, in spreads."""
        return np.where(np.isnan(self.bound), np.inf, self.to_gains(self.bound))

    @property
    def elapsed_days(self) -> Float[np.ndarray, " board"]:
        """From the first row to the last, or 0 for a board without dates."""
        return np.nan_to_num((self.last_date - self.first_date) / DAY)

    @property
    def is_fraction(self) -> Bool[np.ndarray, " board"]:
        """Whether scores rise from 0 to a bound of 1 or 100, over long enough to show a trend in calendar time."""
        is_bounded = (self.sign < 0) & np.isin(self.bound, (1, 100)) & (self.best > 0)
        return is_bounded & (self.elapsed_days >= _MIN_TREND_DAYS)

    @property
    def growth_per_day(self) -> Float[np.ndarray, " board"]:
        """The recent submissions a day, over the submissions so far. It is 0 for a board without dates."""
        return np.nan_to_num(self.activity.submissions / self.activity.days) / self.submission_count.clip(1)

    @property
    def silent_days(self) -> Float[np.ndarray, " board"]:
        """From the last row to the as-of date."""
        return np.nan_to_num((self.as_of - self.last_date) / DAY)

    @np.errstate(all="ignore")
    def to_gains(self, scores: Float[np.ndarray, "board ..."]) -> Float[np.ndarray, "board ..."]:
        """Return how much better than the best each score is, in spreads."""
        return (
            expand_column_dims(self.sign, scores)
            * (expand_column_dims(self.best, scores) - scores)
            / expand_column_dims(self.spread, scores)
        )

    @np.errstate(all="ignore")
    def to_scores(self, gains: Float[np.ndarray, "board ..."]) -> Float[np.ndarray, "board ..."]:
        """Invert `to_gains`. Rounding never carries a score past the bound."""
        sign, best, spread, bound = (
            expand_column_dims(x, gains) for x in (self.sign, self.best, self.spread, self.bound)
        )
        min_error = np.where(np.isnan(bound), -np.inf, sign * bound)
        return sign * np.maximum(sign * best - spread * gains, min_error) + 0.0  # adding 0.0 turns −0.0 into 0.0

    def find_standing_records(
        self, field: str, positions: Shaped[np.ndarray, "board ..."]
    ) -> Int[np.ndarray, "board ..."]:
        """Return the index in `records` of the last record whose `field` is at most each position, or of the first."""
        starts, counts = (
            expand_column_dims(self.record_start, positions),
            expand_column_dims(self.record_count, positions),
        )
        return starts + (search_segments(getattr(self.records, field), starts, counts, positions) - 1).clip(0)

    def get_record_scores(self, indices: Int[np.ndarray, "board ..."]) -> Float[np.ndarray, "board ..."]:
        return expand_column_dims(self.sign, indices) * self.records.errors[indices]

    def get_record_height_at(self, fraction: float) -> Float[np.ndarray, " board"]:
        """Return the height of the record after that fraction of the rows."""
        indices = self.find_standing_records("rows", fraction * (self.row_count - 1))
        return 0.0 - self.to_gains(self.get_record_scores(indices))

    def get_latest_records(self, max_count: int) -> LatestRecords:
        counts = np.minimum(self.record_count, max_count)[:, None]
        mask = np.arange(max_count) < counts
        indices = np.where(mask, (self.record_start + self.record_count)[:, None] - counts + np.arange(max_count), -1)
        days = np.nan_to_num((self.records.dates[indices] - self.first_date[:, None]) / DAY)
        return LatestRecords(
            mask=mask,
            heights=np.where(mask, 0.0 - self.to_gains(self.get_record_scores(indices)), 0.0),
            rows=np.where(mask, self.records.rows[indices], self.row_count[:, None]),
            fractions=np.where(mask, self.records.fractions[indices], 1.0),
            days=np.where(mask, days, self.elapsed_days[:, None]),
        )

    def map_row_groups(self, function: Callable[[RowGroup], Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Apply `function` to groups of boards, on every core, and return its columns in the order of the boards."""
        parts = map_groups(lambda indices: function(self.gather_rows(indices)), self.row_count, self.has_dates)
        return scatter_rows(parts, len(self))

    def gather_rows(self, indices: Int[np.ndarray, " index"]) -> RowGroup:
        signs = self.sign[indices]
        rows = Rows.from_boards(self.boards[indices], signs, self.submission_count[indices])
        rows = rows.drop_penalties(self.max_error[indices])
        return RowGroup(indices, rows, signs * self.best[indices], self.spread[indices])


@dataclass(frozen=True, eq=False)
class History:
    """One board with two records or more, as the per-board methods of a `RecordModel` receive it.

    Attributes:
        batch: The same history as `Histories` of length 1.
    """

    batch: Histories

    @classmethod
    def from_board(cls, board: Board) -> "History":
        return cls(Histories.from_boards([board]))

    def __len__(self) -> int:
        return int(self.batch.row_count[0])

    @cached_property
    def board(self) -> Board:
        """The board in the user's units, without its failure penalties."""
        board = self.batch.boards[0]
        if len(self) == len(board):
            return board
        rows = self.batch.gather_rows(np.array([0])).rows
        labels, errors = (x if x is None else x[rows.source_indices] for x in (board.labels, board.standard_errors))
        return replace(board, times=rows.times, scores=board.sign * rows.errors, labels=labels, standard_errors=errors)

    @property
    def best(self) -> float:
        return float(self.batch.best[0])

    @property
    def spread(self) -> float:
        return float(self.batch.spread[0])

    @property
    def tick(self) -> float:
        return float(self.batch.tick[0])

    @property
    def room(self) -> float:
        return float(self.batch.room[0])

    @property
    def fingerprint(self) -> int:
        return int(self.batch.fingerprint[0])

    @cached_property
    def heights(self) -> Float[np.ndarray, " row"]:
        return 0.0 - self.gain_at(self.board.scores)

    @property
    def record_rows(self) -> Int[np.ndarray, " record"]:
        return self.board.record_rows

    @property
    def records(self) -> Float[np.ndarray, " record"]:
        """The heights of the records, which fall to 0."""
        return self.heights[self.record_rows]

    def record_at(self, fraction: float) -> float:
        """Return the height of the record after that fraction of the rows."""
        return float(self.batch.get_record_height_at(fraction)[0])

    def gain_at(self, score: ArrayLike) -> Any:
        """Return how much better than the best a score is, in spreads."""
        return self.batch.to_gains(np.asarray(score, float)[None])[0]

    def score_at(self, gain: ArrayLike) -> Any:
        """Return the score that a gain in spreads would reach."""
        return self.batch.to_scores(np.asarray(gain, float)[None])[0]


class _Scan(NamedTuple):
    columns: dict[str, np.ndarray]
    activity: dict[str, np.ndarray]
    records: Records


_NO_RECORD = Records(*(np.array([value]) for value in (0, 0, np.nan, np.nan, NOT_A_TIME)))


def _gather_field(boards: Shaped[np.ndarray, " board"], field: str, dtype: Any) -> Shaped[np.ndarray, " board"]:
    return np.fromiter(map(attrgetter(field), boards), dtype, len(boards))


def _scan_rows(submitted: Rows, exclude_penalties: bool) -> _Scan:
    rows, board_count = submitted, len(submitted.counts)
    best_errors, max_errors = rows.sorted_errors[:, 0], np.full(board_count, np.inf)
    distances = rows.sorted_errors - best_errors[:, None]
    boards, record_rows = rows.find_records()
    submitted_record_counts = np.bincount(boards, minlength=board_count)
    score_counts = count_scores(distances, rows.counts) if exclude_penalties else rows.counts
    if (has_penalties := score_counts < rows.counts).any():
        max_errors[has_penalties] = rows.sorted_errors[has_penalties, score_counts[has_penalties] - 1]
        rows = submitted.drop_penalties(max_errors)
        boards, record_rows = rows.find_records()

    starts, counts = rows.starts[boards], rows.counts[boards]
    indices, times = starts + record_rows, rows.times[starts + record_rows]
    has_dates = times.dtype.kind == "M"
    records = Records(
        rows=record_rows,
        submissions=(indices if rows.source_indices is None else rows.source_indices[indices])
        - submitted.starts[boards],
        errors=rows.errors[indices],
        fractions=(record_rows + 1 + search_segments(rows.times, starts, counts, times)) / (2 * counts),
        dates=times if has_dates else np.full(len(times), NOT_A_TIME),
    )
    fingerprints = _hash_integers(rows.counts + 2**40)
    np.add.at(fingerprints, boards, _hash_integers(record_rows + 1))
    first_dates, last_dates = np.full((2, board_count), NOT_A_TIME)
    has_rows = rows.counts > 0
    if has_dates:
        first_dates[has_rows] = submitted.times[submitted.starts[has_rows]]
        last_dates[has_rows] = submitted.times[(submitted.starts + submitted.counts - 1)[has_rows]]
    spreads = compute_spreads(distances, score_counts)
    columns = {
        "submitted_record_count": submitted_record_counts,
        "row_count": rows.counts,
        "record_count": np.bincount(boards, minlength=board_count),
        "best_error": np.where(has_rows, best_errors, np.nan),
        "spread": spreads,
        "max_error": max_errors,
        "tick": compute_ticks(distances, score_counts) / spreads,
        "first_date": first_dates,
        "last_date": last_dates,
        "fingerprint": fingerprints,
    }
    return _Scan(columns, measure_activity(submitted), records)


def _hash_integers(integers: Int[np.ndarray, " value"]) -> UInt64[np.ndarray, " value"]:
    """Scramble the integers, so that sums of different sets of them differ."""
    words = integers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (words ^ (words >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
