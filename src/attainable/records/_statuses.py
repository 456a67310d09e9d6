"""Why a board may have no estimate."""

from typing import Literal

import numpy as np
from jaxtyping import Bool, Shaped

from attainable._boards import Board
from attainable.records._history import Histories
from attainable.records._models.base import RecordModel

Status = Literal[
    "ok",
    "no_scores",
    "suspect_data",
    "beyond_bound",
    "reached_bound",
    "too_few_records",
    "outside_prior",
    "not_converged",
]

# A board's own `problem` replaces these, and is the reason for "suspect_data".
REASONS: dict[Status, str] = {
    "no_scores": "None of its rows has a score.",
    "beyond_bound": "A score or ensemble score is better than the bound allows. Check it, the bound and the direction.",
    "reached_bound": "The best score is at the bound, so no score can beat it.",
    "too_few_records": "The earliest score is still the best, and an estimate needs at least 2 records.",
    "outside_prior": "The best score is already better than any limit that the prior allows. Widen the prior.",
    "not_converged": "The sampler failed its diagnostics on every attempt, so its draws cannot be trusted.",
}

_MIN_ROOM = 1e-18  # spreads; a smaller gap is lost to rounding


@np.errstate(all="ignore")
def get_skip_statuses(histories: Histories, model: RecordModel | None = None) -> Shaped[np.ndarray, " board"]:
    """Return the `Status` that keeps each board from being sampled, or "ok" if none does."""
    sign, best, bound = histories.sign, histories.best, histories.bound
    is_at_bound = np.abs(best - bound) <= 1e-15 * np.abs(bound)
    is_beyond_bound = (sign * best < sign * bound) & ~is_at_bound
    is_beyond_bound[is_beyond_bound] = [not _has_impossible_score(board) for board in histories.boards[is_beyond_bound]]
    conditions: list[tuple[Status, Bool[np.ndarray, " board"]]] = [
        ("no_scores", histories.submission_count == 0),
        ("beyond_bound", is_beyond_bound),
        ("suspect_data", histories.has_field("problem")),
        ("reached_bound", is_at_bound),
        ("beyond_bound", sign * histories.get_column("ensemble_score") < sign * bound),
        ("too_few_records", histories.record_count < 2),
        ("reached_bound", histories.room < _MIN_ROOM),
    ]
    if model is not None:
        conditions.append(("outside_prior", np.greater_equal(*model.get_gap_range(histories))))
    statuses = np.full(len(histories), "ok", object)
    for status, condition in reversed(conditions):
        statuses[condition] = status
    return statuses


def _has_impossible_score(board: Board) -> bool:
    """Whether the reader flagged the board under a bound that it inferred, so that `keep_outliers` would accept it."""
    if board.problem is None or board.provenance is None:
        return False
    provenance, index = board.provenance
    return bool(np.isnan(provenance.rules.stated_bounds[index]))
