"""Rows that would set a board's answer but are probably mistakes.

Each check screens all boards with array operations, and examines only the few candidates one by one.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from attainable._boards.bounds import BoardRules
from attainable._boards.segments import SortedScores
from attainable._tables.array_types import GroupFloats, GroupIntegers, RowFloats, RowMask
from attainable._tables.dates import MICROSECONDS_PER_DAY

_FUTURE_TOLERANCE = 2 * MICROSECONDS_PER_DAY  # for local times in any zone
_MIN_REGULAR_FUTURE_ROWS = 5
_MIN_ISOLATED_DATE_GAP = 9 * 365 * MICROSECONDS_PER_DAY
_MIN_DATE_GAP_RATIO = 8
_MAX_OUTLIER_COUNT = 3
_MIN_OTHER_COUNT = 4
_TOP_COUNT = 10
_UNIT_TOLERANCES = (0.15, 0.4)  # the range of allowed errors in the logarithm of a conversion factor
_KEEP_OUTLIERS_HINT = "Correct or remove it, or give --keep-outliers to accept it."


class Problem(NamedTuple):
    """`text` completes a sentence that starts with the location of `row`, which is an offset into the board."""

    board: int
    row: int
    text: str


class _CheckInputs(NamedTuple):
    """All boards' rows in order of time, with what the checks need to know about each board."""

    times: RowFloats
    scores: RowFloats
    sorted_scores: SortedScores
    bounds: GroupFloats
    rules: BoardRules

    def get_scores(self, board: int) -> RowFloats:
        return self.scores[self.sorted_scores.segments.get_slice(board)]

    def format_score(self, board: int, score: float) -> str:
        return format_input_score(score, self.rules.units[board])


def format_input_score(score: float, unit: str | None) -> str:
    """A score as it was probably typed, so that it can be searched for in the file."""
    if unit == "seconds" and score >= 0:
        return f"{score // 60:.0f}:{score % 60:09.6f}".rstrip("0").rstrip(".") + f" ({score:.15g} s)"
    return f"{score:.15g}{'%' * (unit == 'percent')}"


def find_problems(
    times: RowFloats, scores: RowFloats, sorted_scores: SortedScores, bounds: GroupFloats, rules: BoardRules
) -> dict[int, Problem]:
    """The earliest problem of each board that has one."""
    histories = _CheckInputs(times, scores, sorted_scores, bounds, rules)
    checks: list[Callable[[_CheckInputs], Iterator[Problem]]] = [_find_impossible_scores]
    if not rules.keep_outliers.all():
        checks = [_find_future_dates, _find_isolated_dates, _find_mixed_units, *checks, _find_placeholders]
        checks.append(_find_outliers)
    problems: dict[int, Problem] = {}
    with np.errstate(all="ignore"):  # ratios and logarithms of 0 compare as false
        for check in checks:
            for problem in check(histories):
                is_accepted = rules.keep_outliers[problem.board] and check is not _find_impossible_scores
                if not is_accepted and (problem.board not in problems or problem.row < problems[problem.board].row):
                    problems[problem.board] = problem
    return problems


def _format_date(microseconds: float) -> str:
    return str(np.datetime64(int(microseconds), "us").astype("M8[D]"))


def _find_future_dates(histories: _CheckInputs) -> Iterator[Problem]:
    """A regular series that continues past today is a schedule or a simulation, and not a typo."""
    segments, today = histories.sorted_scores.segments, np.datetime64("now", "us").astype(float) + _FUTURE_TOLERANCE
    last_times = segments.take_values(histories.times, segments.lengths - 1)
    for board in np.flatnonzero(histories.rules.is_dated & (last_times > today)).tolist():
        times = histories.times[segments.get_slice(board)]
        row = int(times.searchsorted(today, side="right"))
        gaps = np.diff(times)
        is_regular = (
            row > 1 and len(times) - row >= _MIN_REGULAR_FUTURE_ROWS and gaps[row - 1] <= 2 * gaps[: row - 1].max()
        )
        if not is_regular:
            yield Problem(board, row, f"the date {_format_date(times[row])} is in the future. {_KEEP_OUTLIERS_HINT}")


def _find_isolated_dates(histories: _CheckInputs) -> Iterator[Problem]:
    """One or two rows, or one repeated date such as 1970-01-01, long before or after all the others."""
    segments, times = histories.sorted_scores.segments, histories.times
    rows, boards = segments.find_pairs(times, lambda time, next_time: next_time - time >= _MIN_ISOLATED_DATE_GAP)
    starts, ends = segments.starts[boards], segments.ends[boards]
    is_early = (rows - starts < 2) | (times[rows] == times[starts])
    is_late = (ends - rows <= 3) | (times[rows + 1] == times[ends - 1])
    is_candidate = histories.rules.is_dated[boards] & (is_early | is_late)
    for row, board in zip(rows[is_candidate], boards[is_candidate], strict=True):
        start, end = segments.starts[board], segments.ends[board]
        is_first = row + 1 - start < end - row - 1
        other_times = np.unique(times[row + 1 : end] if is_first else times[start : row + 1])
        gap, isolated_row = times[row + 1] - times[row], row if is_first else row + 1
        if len(other_times) >= _MIN_OTHER_COUNT and gap > _MIN_DATE_GAP_RATIO * np.diff(other_times).max():
            isolated_row = start if is_first else isolated_row
            text = (
                f"the date {_format_date(times[isolated_row])} is far from the others, which run from "
                f"{_format_date(other_times[0])} to {_format_date(other_times[-1])}. {_KEEP_OUTLIERS_HINT}"
            )
            yield Problem(board, int(isolated_row - start), text)


def _find_impossible_scores(histories: _CheckInputs) -> Iterator[Problem]:
    signs, bounds = histories.rules.signs, histories.bounds
    best = histories.sorted_scores.get_score_at_rank(0, signs)
    for board in np.flatnonzero(
        (signs * best < signs * bounds) & ~np.isclose(best, bounds, rtol=1e-15, atol=0)
    ).tolist():
        scores = histories.get_scores(board)
        row = int((signs[board] * scores < signs[board] * bounds[board]).argmax())
        is_stated = not np.isnan(histories.rules.stated_bounds[board])
        hint = " Is it a percentage among fractions?" * bool(bounds[board] == 1 and 1 < scores[row] <= 100)
        text = (
            f"the score {histories.format_score(board, scores[row])} is better than the bound of {bounds[board]:g} "
            f"allows.{hint} {'Check it, the bound and the direction.' if is_stated else _KEEP_OUTLIERS_HINT}"
        )
        yield Problem(board, row, text)


def _find_mixed_units(histories: _CheckInputs) -> Iterator[Problem]:
    """Two narrow clusters of scores that form one series once one is converted to the other's unit."""
    sorted_scores = histories.sorted_scores
    segments, values = sorted_scores.segments, sorted_scores.values
    rows, boards = segments.find_pairs(values, lambda low, high: (high > 10 * low) & (low > 0))
    gaps = values[rows + 1] / values[rows]
    is_candidate = (gaps < 2000) & (segments.lengths[boards] > 2)
    is_candidate &= gaps > sorted_scores.maximum[boards] / values[rows + 1]
    is_candidate &= (gaps > values[rows] / sorted_scores.minimum[boards]) | (sorted_scores.minimum[boards] <= 0)
    for threshold, board in zip(values[rows[is_candidate]], boards[is_candidate], strict=True):
        scores = histories.get_scores(board)
        positive_rows = np.flatnonzero(scores > 0)
        is_high = scores[positive_rows] > threshold
        if units := _identify_units(scores[positive_rows], is_high, histories.rules.signs[board]):
            switch = int((is_high != is_high[0]).argmax())
            is_first_alone = (is_high == is_high[0]).sum() == 1
            row, other_row = positive_rows[[0, 1] if is_first_alone else [switch, switch - 1]]
            score, other_score = (histories.format_score(board, scores[index]) for index in (row, other_row))
            text = (
                f"the score {score} and its neighbour {other_score} seem to mix {units}. "
                "Write all the board's scores in one unit, or give --keep-outliers to accept them."
            )
            yield Problem(board, int(row), text)


def _identify_units(scores: RowFloats, is_high: RowMask, sign: float) -> str | None:
    """The pair of units whose ratio is the step between two clusters, unless the worse one could be failed runs."""
    worse = scores[is_high == (sign > 0)]
    steps, is_switch = np.abs(np.diff(np.log(scores))), np.diff(is_high)
    typical_step = np.median(steps[~is_switch]) if not is_switch.all() else 0
    is_short = len(scores) <= _MIN_OTHER_COUNT  # among so few rows, a step is often near some factor by chance
    tolerance = np.clip(0 if is_short else 2 * typical_step, *_UNIT_TOLERANCES)
    is_worse_minority = 2 * len(worse) <= len(scores)
    may_be_failures = is_worse_minority and (is_switch.sum() > 1 or len(worse) < 3)
    # Diverged runs can have any loss, and a fixed penalty or a model that learned nothing has one score.
    if typical_step > tolerance or (may_be_failures and sign > 0) or (len(worse) > 1 and np.ptp(worse) == 0):
        return None
    if scores[~is_high].max() < 1 < scores[is_high].min() and scores.max() <= 100:
        factors = [100]
    else:
        factors = [] if may_be_failures or is_short else [60, 100, 1000]
    step_errors = np.abs(np.median(steps[is_switch]) - np.log(factors))
    if not factors or step_errors.min() > (_UNIT_TOLERANCES[0] if may_be_failures else tolerance):
        return None
    return (
        "fractions and percentages"
        if factors == [100]
        else f"units that differ by a factor of {factors[step_errors.argmin()]:,}"
    )


def _find_placeholders(histories: _CheckInputs) -> Iterator[Problem]:
    """A best score of exactly 0, -1 or the bound, however often it occurs, that the other scores do not approach."""
    sorted_scores, signs = histories.sorted_scores, histories.rules.signs
    segments, best = sorted_scores.segments, sorted_scores.get_score_at_rank(0, signs)
    worst = sorted_scores.get_score_at_rank(segments.lengths - 1, signs)
    is_round = (best == histories.bounds) | ((best == np.round(best)) & (signs * best <= 0) & (signs * worst > 0))
    if not is_round.any():
        return
    cumulative_counts = np.r_[0, (sorted_scores.values == best.repeat(segments.lengths)).cumsum()]
    counts = cumulative_counts[segments.ends] - cumulative_counts[segments.starts]
    second, top, median, quartile = (signs * score for score in _get_reference_scores(sorted_scores, counts, signs, 2))
    gap = second - signs * best
    is_round &= (best == histories.bounds) | (second > 0)
    # A full score is often reached from one step below, so it needs a larger gap than a score of 0 does.
    spreads = np.array([2 * (top - second), median - second, quartile - second])
    spread = np.where(best > 0, 2 * spreads[-1], np.where(spreads > 0, spreads, np.inf).min(axis=0))
    is_sentinel = (signs * best < 0) & (second > 0) & (second % 1 != 0)  # such as -1 among positive measurements
    is_far = is_round & ((gap > spread) | is_sentinel) & (quartile > second)
    for board in np.flatnonzero(is_far).tolist():
        row = int((histories.get_scores(board) == best[board]).argmax())
        is_followed = row + counts[board] < segments.lengths[board]
        is_near_floor = signs[board] < 0 < best[board] and -second[board] < best[board] / 2
        if is_followed or (gap[board] > 3 * (quartile[board] - second[board]) and not is_near_floor):
            yield _describe_outlier(histories, board, row, signs[board] * second[board], ", and may be a placeholder")


def _find_outliers(histories: _CheckInputs) -> Iterator[Problem]:
    """Up to three scores far better than all the others. A breakthrough differs in that later rows reproduce it."""
    sorted_scores, signs = histories.sorted_scores, histories.rules.signs
    lengths = sorted_scores.segments.lengths
    for count in range(1, _MAX_OUTLIER_COUNT + 1):
        outlier = sorted_scores.get_score_at_rank(count - 1, signs)
        references = _get_reference_scores(sorted_scores, np.full(len(signs), count), signs, _MIN_OTHER_COUNT)
        second = references[0]
        gap, top_spread, spread = _measure_distances(outlier, references, histories.bounds, signs)
        is_unreproduced = (gap > 0.4) & (gap > 1.5 * spread) & (gap > 4 * top_spread)
        # A benchmark near its floor has a small spread, and one model can solve it.
        ceiling = np.where(np.isnan(histories.bounds), np.where(second <= 1, 1, 100), histories.bounds)
        is_near_floor = (signs < 0) & (second >= 0) & (second < ceiling / 2) & (outlier <= ceiling)
        is_extreme = (gap > 1.5) & (gap > 4 * spread) & ~is_near_floor
        for board in np.flatnonzero(
            (is_unreproduced | is_extreme) & (spread > 0) & (outlier != histories.bounds)
        ).tolist():
            row = int((signs[board] * histories.get_scores(board) <= signs[board] * outlier[board]).argmax())
            later_count = (lengths[board] - row - count) / count
            is_alone = count == 1 and (gap[board] > 2.2 or lengths[board] >= 50)
            if (is_unreproduced[board] and later_count >= (30 if is_near_floor[board] else 10)) or (
                is_extreme[board] and (later_count >= 3 or is_alone)
            ):
                yield _describe_outlier(histories, board, row, second[board])


def _get_reference_scores(
    scores: SortedScores, counts: GroupIntegers, signs: GroupFloats, min_count: int
) -> list[GroupFloats]:
    """Without each board's best `counts` scores: the best, the tenth best, the median and the worse quartile."""
    other_counts = scores.segments.lengths - counts
    offsets = [0, np.minimum(_TOP_COUNT, other_counts) - 1, other_counts // 2, 3 * other_counts // 4]
    has_enough = other_counts >= min_count
    return [np.where(has_enough, scores.get_score_at_rank(counts + offset, signs), np.nan) for offset in offsets]


def _measure_distances(
    outlier: GroupFloats, references: list[GroupFloats], bounds: GroupFloats, signs: GroupFloats
) -> tuple[GroupFloats, GroupFloats, GroupFloats]:
    """From the best other score to the outlier, to the tenth best and to the worse quartile.

    The scale is the logarithm of the distance to the bound, or log-odds for a fraction, on which a search that
    converges by orders of magnitude takes even steps. Where that is undefined, the unit is twice the linear spread.
    """
    second, top, _, quartile = references
    losses = signs * np.array([outlier, second, top, quartile])
    distances = np.where(np.isnan(bounds), losses, losses - signs * bounds)
    has_floor = (signs < 0) & (second > 0)
    transformed = np.where(has_floor & np.isnan(bounds), 0, np.log(distances)) - np.where(has_floor, np.log(-losses), 0)
    linear = losses / (2 * (losses[3] - losses[1]))
    is_logarithmic = np.isfinite(transformed[:2]).all(axis=0)
    values = np.where(is_logarithmic, transformed, linear)
    spread = values[3] - values[1]
    return values[1] - values[0], values[2] - values[1], np.where(is_logarithmic, spread, 2 * spread)


def _describe_outlier(histories: _CheckInputs, board: int, row: int, second: float, remark: str = "") -> Problem:
    score, other_score = (histories.format_score(board, value) for value in (histories.get_scores(board)[row], second))
    text = f"the score {score} is far better than the next best, {other_score}{remark}. {_KEEP_OUTLIERS_HINT}"
    return Problem(board, row, text)
