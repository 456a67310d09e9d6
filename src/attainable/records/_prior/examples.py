"""What a prior is learned from: a board as it once stood, and what it went on to gain."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from attainable._boards import Board
from attainable.records._arrays import DAY, NamespaceArray, to_timedelta
from attainable.records._forecast.horizons import SubmissionRate
from attainable.records._history import Histories
from attainable.records._models.base import Data
from attainable.records._models.record_process import get_recent_records
from attainable.records._prior.features import FEATURES, compute_features
from attainable.records._prior.mixture import IS_AUTOMATED, IS_S_CURVE, KINDS, find_possible_kinds, find_record_lists
from attainable.records._prior.simulations import sample_log_uniform, simulate_board
from attainable.records._statuses import get_skip_statuses

UNKNOWN = -1

_MIN_ROW_COUNT = 6  # before a cut
_MAX_GROUP_WEIGHT = 10  # boards, so that no one task dominates
# The automated kinds have the narrowest forecasts, so their label needs more evidence.
_MIN_AUTOMATED_PROBABILITY = 0.6
_CHUNK_SIZE = 2048  # cuts whose rows are in memory at once
_SIMULATION_COUNTS = {"independent": 4000, "search": 1500, "learning": 1500, "s_curve": 1500}


class Cut(NamedTuple):
    """A board, and the number of its rows that are seen."""

    board: Board
    row_count: int
    is_by_date: bool
    source_index: int = UNKNOWN
    kind: int = UNKNOWN


class Examples(NamedTuple):
    """Each example has three horizons: the end of its board, and two nearer ones. Gains are in spreads.

    Attributes:
        growth, rate_variance: As for `NodePosterior.compute_count_parameters`.
        record_count: The records that came by each horizon.
        gap: The gain to the true limit, or `UNKNOWN`.
        kind: The index in `KINDS` of a simulated board, or `UNKNOWN`.
        is_possible_kind: False for each kind that the board is known not to be.
        source_index: The index of a real board, or `UNKNOWN`.
    """

    features: Float[NamespaceArray, "example feature"]
    records: Data
    growth: Float[NamespaceArray, "example horizon"]
    rate_variance: Float[NamespaceArray, "example horizon"]
    gain: Float[NamespaceArray, "example horizon"]
    record_count: Int[NamespaceArray, "example horizon"]
    gap: Float[NamespaceArray, " example"]
    kind: Int[NamespaceArray, " example"]
    is_possible_kind: Bool[NamespaceArray, "example kind"]
    source_index: Int[NamespaceArray, " example"]


def sample_cuts(boards: Sequence[Board], cut_count: int, rng: np.random.Generator) -> Iterator[Cut]:
    """Cut each board `cut_count` times. A dated board is seen with and without its dates, by count and by date."""
    for index, board in enumerate(boards):
        undated = replace(board, times=np.unique(board.times, return_inverse=True)[1].astype(float))
        for has_dates, is_by_date, is_perturbed in rng.random((cut_count, 3)) < (0.45 * board.has_dates, 0.75, 0.6):
            variant = board if has_dates else undated
            if is_perturbed:
                variant = _perturb_board(variant, rng)
            last_row = max(int(rng.uniform(0.15, 0.85) * len(variant)), _MIN_ROW_COUNT) - 1
            if last_row < len(variant):
                row_count = int(np.searchsorted(variant.times, variant.times[last_row], side="right"))
                if row_count < len(variant):
                    yield Cut(variant, row_count, has_dates and is_by_date, source_index=index)


def simulate_cuts(rng: np.random.Generator) -> Iterator[Cut]:
    for kind, count in _SIMULATION_COUNTS.items():
        for _ in range(count):
            board = simulate_board(kind, rng)
            row_count = max(int(len(board) * rng.uniform(0.25, 0.65)), _MIN_ROW_COUNT)
            yield Cut(board, row_count, board.has_dates and kind == "s_curve", kind=KINDS.index(kind))


def build_examples(cuts: Iterable[Cut], rng: np.random.Generator) -> Examples | None:
    """Return an example for each cut that would get an estimate, or None if there is no cut."""
    chunks = [_build_chunk(chunk, rng) for chunk in batched(cuts, _CHUNK_SIZE)]
    return concatenate_examples([chunk for chunk in chunks if chunk])


def concatenate_examples(parts: Sequence[Examples]) -> Examples | None:
    return jax.tree.map(lambda *columns: np.concatenate(columns), *parts) if parts else None


def compute_board_weights(boards: Sequence[Board]) -> Float[np.ndarray, " board"]:
    sizes = Counter(board.group for board in boards if board.group is not None)
    return np.array([min(1, _MAX_GROUP_WEIGHT / sizes.get(board.group or "", 1)) for board in boards])


def label_families(
    examples: Examples, families: Shaped[np.ndarray, " example"], kind_masses: Float[np.ndarray, "example kind"]
) -> Examples:
    """Restrict each family to the automated kinds, to the S-curve, or else to learning.

    One cut is weak evidence of a kind, and the mean of a family's thousands is strong. A family of people is an S-curve
    if two thirds of its dated cuts are fractions.
    """
    features = np.asarray(examples.features)
    has_dates, is_fraction = (features[:, FEATURES.index(name)] for name in ("has_dates", "is_fraction"))
    columns = {"automated": kind_masses @ IS_AUTOMATED, "fraction": np.where(has_dates, is_fraction, np.nan)}
    automated_means, fraction_means = pd.DataFrame(columns).groupby(families).transform("mean").to_numpy().T
    is_s_curve = (fraction_means > 2 / 3) & ~find_record_lists(features)
    conditions = [(automated_means > _MIN_AUTOMATED_PROBABILITY)[:, None], is_s_curve[:, None]]
    labels = np.select(conditions, [IS_AUTOMATED, IS_S_CURVE], ~IS_AUTOMATED & ~IS_S_CURVE)
    is_unlabelled = (families != "") & np.all(examples.is_possible_kind, axis=1)
    return examples._replace(is_possible_kind=np.where(is_unlabelled[:, None], labels, examples.is_possible_kind))


def _perturb_board(board: Board, rng: np.random.Generator) -> Board:
    """Start later, drop rows at random and move the bound, so that a few hundred boards are not memorised."""
    is_kept = rng.random(len(board)) < sample_log_uniform(np.clip(14 / len(board), 0.25, 0.8), 1, rng)
    is_kept[: int(rng.uniform(0, 0.3) * len(board))] = False
    scores, bound = board.scores[is_kept], board.bound
    if rng.random() < 0.06:  # some sources give only the best score so far
        scores = board.sign * np.minimum.accumulate(board.sign * scores)
    if bound is not None and not board.has_dates:
        limit = float(board.scores[board.record_rows[-1]]) if board.true_limit is None else board.true_limit
        bound = None if rng.random() < 0.05 else limit + (bound - limit) * rng.lognormal(0, 0.3)
    return Board(
        "",
        board.times[is_kept],
        scores,
        board.direction,
        bound,
        true_limit=board.true_limit,
        kind=board.kind,
    )


@np.errstate(all="ignore")
def _build_chunk(cuts: Sequence[Cut], rng: np.random.Generator) -> Examples | None:
    histories = Histories.from_boards([cut.board.take_first_rows(cut.row_count) for cut in cuts])
    usable = np.flatnonzero(get_skip_statuses(histories) == "ok")
    if not len(usable):
        return None
    histories, (boards, *columns) = (
        histories.take_boards(usable),
        zip(*(cuts[index] for index in usable.tolist()), strict=True),
    )
    train_row_counts, is_by_date, source_indices, kinds = (np.array(column)[:, None] for column in columns)
    full_histories = Histories.from_boards(boards, exclude_penalties=False)

    fractions = np.column_stack([np.ones(len(usable)), rng.uniform((0.4, 0.1), (1, 0.5), (len(usable), 2))])
    ahead = np.ceil(fractions * (full_histories.submission_count[:, None] - train_row_counts))
    days = fractions * np.nan_to_num((full_histories.last_date - histories.last_date) / DAY)[:, None]
    now = full_histories.find_standing_records("rows", train_row_counts - 1)
    by_count = full_histories.find_standing_records("rows", train_row_counts + ahead - 1)
    by_date = full_histories.find_standing_records("dates", histories.last_date[:, None] + to_timedelta(days))
    later = np.where(is_by_date, by_date, by_count)

    rate = SubmissionRate(*(column[:, None] for column in SubmissionRate.from_histories(histories)))
    variance = rate.sampling_variance + rate.compute_drift_variance(days)
    gap = histories.to_gains(histories.get_column("true_limit"))
    return Examples(
        features=compute_features(histories),
        records=get_recent_records(histories),
        growth=np.where(is_by_date, days * histories.growth_per_day[:, None], ahead / train_row_counts),
        rate_variance=np.where(is_by_date, variance, 0),
        gain=histories.to_gains(full_histories.get_record_scores(later)),
        record_count=later - now,
        gap=np.where(np.isnan(gap), UNKNOWN, gap.clip(0)),
        kind=kinds[:, 0],
        is_possible_kind=np.where(kinds == UNKNOWN, find_possible_kinds(histories), kinds == np.arange(len(KINDS))),
        source_index=source_indices[:, 0],
    )
