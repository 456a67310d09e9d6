"""Whether a lower or a higher score is better on each board."""

import numpy as np
import pandas as pd

from attainable._boards.metrics import SIGNS, Metric
from attainable._boards.segments import SortedScores
from attainable._boards.submissions import Submissions
from attainable._tables.array_types import GroupArray, GroupFloats, GroupIntegers, GroupMask
from attainable._util.errors import InputError
from attainable._util.formatting import format_list

_MAX_DURATION_TREND = 0.5


def infer_signs(
    boards: pd.DataFrame, metrics: GroupIntegers, rows: Submissions, scores: SortedScores, is_option: bool
) -> tuple[GroupFloats, GroupArray]:
    """1 where lower is better and -1 where higher is, with the reason for each as a template for a note.

    Args:
        boards: As in `ParsedTable`. Its `direction` is from an option if `is_option`, and otherwise from a column.
        metrics: Each board's `Metric` value.
        rows, scores: The submissions, and their order statistics.
        is_option: Whether `--direction` was given.
    """
    metric_signs = np.select([metrics == metric.value for metric in SIGNS], list(SIGNS.values()), np.nan)
    # An error with the wrong sign has been negated or logged, and its name does not say which.
    metric_signs[(metrics == Metric.ERROR.value) & (scores.median < 0)] = np.nan
    metric_signs[(metrics == Metric.NEGATED_ERROR.value) & (scores.median > 0)] = np.nan
    improvement_signs, has_no_scores = boards["improvement_sign"].to_numpy(float), scores.segments.lengths == 0
    evidence = {
        "each team's scores only fall": np.where(improvement_signs > 0, 1, np.nan),
        "each team's scores only rise": np.where(improvement_signs < 0, -1, np.nan),
        "without scores it makes no difference": np.where(has_no_scores, 1, np.nan),
        "the metric is {metric!r}": metric_signs,
        "the scores are durations": np.where(_find_minimized_durations(boards, rows), 1, np.nan),
    }
    has_evidence = [~np.isnan(signs) for signs in evidence.values()]
    evident_signs = np.select(has_evidence, list(evidence.values()), np.nan)
    sources = np.select(has_evidence, range(len(evidence)))

    stated_signs = boards["direction"].to_numpy(float)
    signs = np.where(np.isnan(stated_signs), evident_signs, stated_signs)
    if len(unknown := boards[np.isnan(signs)].sort_index()):
        names = f" on {format_list(unknown.index.tolist())}" if len(boards) > 1 else ""
        raise InputError(
            f"Nothing in {unknown['source'].iloc[0]} shows the direction{names}: is a lower or a higher score better? "
            "Give --direction min or --direction max, or fill a column named direction."
        )
    reasons = np.array([f"since {text}" for text in evidence], dtype=object)[sources]
    reasons[~np.isnan(stated_signs)] = "as given" if is_option else "as the direction column says"
    is_contradicted = is_option & (signs == -evident_signs) & ~has_no_scores
    reasons[is_contradicted] = np.array([f"as given, although {text}" for text in evidence])[sources[is_contradicted]]
    return signs, reasons


def _find_minimized_durations(boards: pd.DataFrame, rows: Submissions) -> GroupMask:
    """Boards of durations, unless those clearly grow over time, as an endurance record does."""
    is_race = (boards["unit"] == "seconds").to_numpy(bool, copy=True)
    if is_race.any():
        ranks = pd.DataFrame({"time": rows.times, "score": rows.scores}).groupby(rows.boards).rank(pct=True)
        ranks -= ranks.groupby(rows.boards).transform("mean")
        covariance, time_variance, score_variance = (
            np.bincount(rows.boards, ranks[first] * ranks[second], len(boards))
            for first, second in (("time", "score"), ("time", "time"), ("score", "score"))
        )
        is_race &= covariance <= _MAX_DURATION_TREND * np.sqrt(time_variance * score_variance)
    return is_race
