"""The scale of each board's scores: its failure penalties, its spread and its tick.

Each function takes distances from the best score, ascending along each row and padded with +inf.
"""

import numpy as np
from jaxtyping import Float, Int

# A jump is the ratio of one distance to the next smaller one. The rows above a jump are penalties if they repeat one or
# two values, or if the jump is too large for a heavy tail. Distinct scores below the jump are the evidence: k of them
# precede a jump of r by chance about once in r**(k - 1) boards.
_MIN_JUMP, _MIN_LARGE_JUMP = 50, 1000
_MAX_PENALTY_VALUES = 2
_TICK_SAMPLE_SIZE = 64  # only the best scores are inspected for rounding


def count_scores(
    distances: Float[np.ndarray, "board row"], row_counts: Int[np.ndarray, " board"]
) -> Int[np.ndarray, " board"]:
    """Count the rows that are not failure penalties, such as 1e10 or a run of 999s."""
    score_counts = row_counts.copy()
    lower, upper = distances[:, :-1], distances[:, 1:]
    boards, ranks = np.divmod(np.flatnonzero(upper > _MIN_JUMP * lower), lower.shape[1])
    is_jump = (lower[boards, ranks] > 0) & (ranks + 1 < row_counts[boards])
    boards, ranks = boards[is_jump], ranks[is_jump]

    candidate_boards, suspect_indices = np.unique(boards, return_inverse=True)
    value_ranks = np.cumsum(upper[candidate_boards] > lower[candidate_boards], axis=1)
    values_below = value_ranks[suspect_indices, ranks]
    values_above = value_ranks[suspect_indices, row_counts[boards] - 2] + 1 - values_below
    rows_above = row_counts[boards] - ranks - 1
    is_repeated = (values_above <= _MAX_PENALTY_VALUES) & (rows_above > values_above)
    is_large = upper[boards, ranks] > _MIN_LARGE_JUMP * lower[boards, ranks]
    is_minority = rows_above <= ranks + 1
    min_values_below = np.select(
        [is_repeated & is_large, is_repeated, is_large & is_minority, is_large], [2, 4, 4, 8], np.inf
    )
    is_penalty = values_below >= min_values_below
    np.minimum.at(score_counts, boards[is_penalty], ranks[is_penalty] + 1)
    return score_counts


def compute_spreads(
    distances: Float[np.ndarray, "board row"], row_counts: Int[np.ndarray, " board"]
) -> Float[np.ndarray, " board"]:
    """Return the median distance or, where half of the rows tie with the best, the median of the positive ones."""
    boards = np.arange(len(distances))
    is_tied = distances[boards, row_counts // 2] == 0
    starts = np.zeros_like(row_counts)
    starts[is_tied] = np.count_nonzero(distances[is_tied] == 0, axis=1)
    lower, upper = (np.minimum((starts + row_counts - offset) // 2, row_counts - 1) for offset in (1, 0))
    return (distances[boards, lower] + distances[boards, upper]) / 2


def compute_ticks(
    distances: Float[np.ndarray, "board row"], row_counts: Int[np.ndarray, " board"]
) -> Float[np.ndarray, " board"]:
    """Return the step to which the best scores are rounded, or 0 where they show none."""
    sample_sizes = np.minimum(row_counts, _TICK_SAMPLE_SIZE)
    best = distances[:, :_TICK_SAMPLE_SIZE]
    best = np.minimum(best, best[np.arange(len(best)), sample_sizes - 1, None])  # padding repeats the last distance
    differences = np.diff(best)
    value_counts = 1 + np.count_nonzero(differences > 0, axis=1)
    steps = np.maximum(differences.min(axis=1, where=differences > 0, initial=np.inf), 1e-9 * best[:, -1])
    multiples = best / steps[:, None]
    is_lattice = np.abs(multiples - multiples.round()).max(axis=1) < 0.02
    # A step that is coarse enough to matter leaves ties.
    return np.where(is_lattice & (value_counts >= 3) & (value_counts < sample_sizes), steps, 0.0)
