"""The dates at which `track` fits each board."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int

from attainable._boards import Board
from attainable._util.errors import InputError
from attainable.records._arrays import DAY, NOT_A_TIME
from attainable.records._formatting import format_date
from attainable.records._spans import Span, SpanLike

MAX_SNAPSHOTS, MAX_FITS = 10_000, 1_000_000


@dataclass(frozen=True, eq=False)
class Schedule:
    """Which boards are fitted at which cuts.

    Attributes:
        every: The interval between cuts.
        boards: The whole boards.
        snapshot_indices, board_indices: For each fit, its index in `cuts` and in `boards`. The first ascends.
    """

    every: Span
    cuts: list[Span]
    boards: list[Board]
    snapshot_indices: Int[np.ndarray, " fit"]
    board_indices: Int[np.ndarray, " fit"]

    def format_cut(self, snapshot_index: int) -> str:
        cut, duration = self.cuts[snapshot_index], self.every.duration
        return cut.text if duration is None else format_date(cut.date, 2 * duration / DAY)


def build_schedule(boards: list[Board], every: SpanLike) -> Schedule:
    interval = parse_interval(every, "every")
    indices = np.flatnonzero(list(map(len, boards)))
    if not len(indices):
        raise InputError("No board has a score, so there is nothing to track.")
    if interval.fraction is None:
        cuts, is_included = _list_dates([boards[index] for index in indices], interval)
    else:
        count = _validate_snapshot_count(np.ceil(1 / interval.fraction - 1e-9), interval)
        fractions = 1 - interval.fraction * np.arange(count)[::-1]
        cuts = [Span(f"{100 * fraction:.6g}%", fraction=fraction) for fraction in fractions]
        is_included = np.broadcast_to(True, (count, len(indices)))
    if (fit_count := np.count_nonzero(is_included)) > MAX_FITS:
        raise InputError(
            f"every is {interval.text!r}, which needs {fit_count:,} fits, and the maximum is {MAX_FITS:,}. "
            "Give a longer interval, or fewer boards."
        )
    snapshot_indices, board_indices = np.nonzero(is_included)
    return Schedule(interval, cuts, boards, snapshot_indices, indices[board_indices])


def parse_interval(value: SpanLike, name: str) -> Span:
    span = Span.from_value(value, name)
    if span.date is not None:
        raise InputError(f"{name} is {span.text!r}, which is a date. Give a duration such as 7d, or a percentage.")
    return span


def _list_dates(boards: list[Board], interval: Span) -> tuple[list[Span], Bool[np.ndarray, "snapshot board"]]:
    """Return the cuts, and whether each board has a row at each."""
    if undated := [board.name for board in boards if not board.has_dates]:
        raise InputError(f"Board {undated[0]!r} has no dates. Give every as a percentage of its rows, such as 10%.")
    starts = np.array([board.times[0] for board in boards])
    end = max(np.fmax(board.times[-1], NOT_A_TIME if board.as_of is None else board.as_of) for board in boards)
    # Dates are whole seconds, as they are printed.
    end = (end + np.timedelta64(999_999, "us")).astype("M8[s]").astype("M8[us]")
    step = max(np.timedelta64(interval.duration, "s"), np.timedelta64(1, "s"))
    count = _validate_snapshot_count(max(np.ceil((end - starts.min()) / step), 1), interval)
    dates = end - step * np.arange(count)[::-1]
    return [Span(str(date.astype("M8[s]")), date=date) for date in dates], starts <= dates[:, None]


def _validate_snapshot_count(count: float, interval: Span) -> int:
    if count > MAX_SNAPSHOTS:
        raise InputError(
            f"every is {interval.text!r}, which gives {count:,.0f} snapshots, and the maximum is {MAX_SNAPSHOTS:,}. "
            "Give a longer interval."
        )
    return int(count)
