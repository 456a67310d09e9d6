"""The features of a board from which the mixture model's prior is computed.

None depends on the scores' units, except those of a fraction, which use its floor of 0.
Statistics of the order of scores use a fixed number of evenly spaced rows, so their cost does not grow with the board.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import logit

from attainable.records._history import Histories
from attainable.records._rows import RowGroup

# The keys of a stored prior.
FEATURES = (
    "log_row_count",
    "inverse_row_count",
    "far_room",
    "near_room",
    "is_unbounded",
    "second_height",
    "third_height",
    "top_height",
    "lower_quartile",
    "upper_quartile",
    "upper_decile",
    "best_tie_count",
    "has_best_tie",
    "tie_fraction",
    "has_ties",
    "has_batches",
    "trend",
    "trend_z",
    "straightness",
    "straight_record_count",
    "late_trend",
    "late_median",
    "autocorrelation",
    "autocorrelation_z",
    "roughness",
    "record_excess",
    "record_excess_z",
    "record_fraction",
    "last_record_position",
    "late_record_count",
    "last_half_gain",
    "last_quarter_gain",
    "has_dates",
    "log_duration",
    "is_fraction",
    "logit_position",
    "logit_slope",
    "logit_progress",
)

_SAMPLE_SIZE = 96
_POSITIONS = (np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE
_TIE_ORDER = np.random.default_rng(0).permutation(2 * _SAMPLE_SIZE)  # so that ties show no trend
_TREND_RECORD_COUNT = 24
_MAX_GAIN = 5.0  # spreads


def compute_features(histories: Histories) -> Float[np.ndarray, "board feature"]:
    """Return each board's features, in the order of `FEATURES`."""
    rows = histories.map_row_groups(lambda group: _compute_height_features(group) | _compute_order_features(group))
    row_count, closeness = histories.row_count, 1 / histories.room
    doubling_days = 1 / np.where(histories.has_dates, histories.growth_per_day, np.inf)
    # 0 unless the scores improve almost without exception, and 1 if they also show no ties and no sign of slowing.
    steadiness = (2 * rows["lower_quartile"]).clip(max=1) * (1 - 2 * rows["tie_fraction"]).clip(0)
    straightness = (-10 * rows["trend"] - 9).clip(0) * steadiness**2
    columns = rows | _compute_record_features(histories) | _compute_logit_features(histories, doubling_days)
    columns |= {
        "log_row_count": np.log(row_count),
        "inverse_row_count": 1 / row_count,
        "far_room": -np.log(closeness + 0.02),
        "near_room": -np.log(closeness + 1),
        "is_unbounded": closeness == 0,
        "has_batches": rows["batch_count"] < row_count,
        "record_fraction": histories.record_count / rows["batch_count"],
        "straightness": straightness,
        "straight_record_count": np.sqrt(straightness) * np.log1p((histories.record_count / 24) ** 2),
        "has_dates": histories.has_dates,
        "log_duration": np.log1p(doubling_days / 30),
    }
    return np.column_stack([columns[name] for name in FEATURES])


def _compute_height_features(group: RowGroup) -> dict[str, np.ndarray]:
    count, ordered, has_next = group.row_count, group.sorted_heights, group.mask[:, 1:]
    lower_quartile, upper_quartile, upper_decile = group.get_quantiles([0.25, 0.75, 0.9]).T
    tie_count = np.count_nonzero((ordered[:, 1:] == ordered[:, :-1]) & has_next, axis=1)
    best_tie_count = np.count_nonzero(ordered == 0, axis=1)
    return {
        "second_height": np.log(ordered[:, 1] + 0.01),
        "third_height": np.log(group.get_height_at_rank(np.full_like(count, 2)) + 0.01),
        "top_height": np.log(group.get_height_at_rank(np.sqrt(count).astype(int)) + 0.003),
        "lower_quartile": lower_quartile,
        "upper_quartile": np.log(upper_quartile.clip(1, 30)),
        "upper_decile": np.log(upper_decile.clip(1, 100)),
        "best_tie_count": np.log(best_tie_count),
        "has_best_tie": best_tie_count > 1,
        "tie_fraction": tie_count / (count - 1),
        "has_ties": tie_count > 0,
        "batch_count": group.count_batches(),
    }


def _compute_order_features(group: RowGroup) -> dict[str, np.ndarray]:
    """Return statistics of consecutive pairs of rows. Each `_z` is in standard errors under independence."""
    count, half = group.row_count, _SAMPLE_SIZE // 2
    first_rows = (_POSITIONS * (count[:, None] - 1)).astype(int)
    rows = np.hstack([first_rows, first_rows + 1])
    heights = np.take_along_axis(group.heights, rows, axis=1).clip(max=1e6)
    ranks = np.empty_like(heights)
    order = _TIE_ORDER[np.argsort(heights[:, _TIE_ORDER], kind="stable")]
    np.put_along_axis(ranks, order, np.arange(2.0 * _SAMPLE_SIZE), axis=1)
    is_late = np.tile(np.arange(_SAMPLE_SIZE) >= half, 2)
    trend = _compute_correlation(ranks, rows)
    first, second = np.hsplit(heights / (1 + heights), 2)
    root_count = np.sqrt(np.minimum(count, _SAMPLE_SIZE))
    return {
        "trend": trend,
        "trend_z": (-trend * root_count).clip(-1, 4),
        "late_trend": _compute_correlation(ranks[:, is_late], rows[:, is_late]),
        "late_median": np.log(np.sort(heights[:, -32:])[:, 16].clip(max=10) + 0.03),
        "autocorrelation": _compute_correlation(first, second),
        "autocorrelation_z": (_compute_correlation(*np.hsplit(ranks, 2)) * root_count).clip(-2, 5),
        "roughness": np.log(np.sort(np.abs(first - second))[:, half] + 0.005),
    }


def _compute_record_features(histories: Histories) -> dict[str, np.ndarray]:
    row_count, record_count = histories.row_count, histories.record_count
    expected_count = np.log(row_count) + np.euler_gamma  # among independent scores
    late_count = histories.best_record - histories.find_standing_records("rows", (row_count - 1) / 2)
    return {
        "record_excess": np.log(record_count / expected_count),
        "record_excess_z": ((record_count - expected_count) / np.sqrt((np.log(row_count) - 1).clip(0.5))).clip(-2, 5),
        "last_record_position": (histories.records.rows[histories.best_record] + 1) / row_count,
        "late_record_count": np.log1p(late_count),
        "last_half_gain": np.log(histories.get_record_height_at(0.5).clip(max=_MAX_GAIN) + 0.02),
        "last_quarter_gain": np.log(histories.get_record_height_at(0.75).clip(max=_MAX_GAIN) + 0.02),
    }


@np.errstate(all="ignore")
def _compute_logit_features(histories: Histories, doubling_days: Float[np.ndarray, " board"]) -> dict[str, np.ndarray]:
    """Return the best score's logit, and the slope of the records' logits by date. Each is 0 unless `is_fraction`."""
    records = histories.get_latest_records(_TREND_RECORD_COUNT)
    logits = logit((histories.to_scores(-records.heights) / histories.bound[:, None]).clip(0.005, 0.995))
    days = records.mask * (records.days - np.average(records.days, 1, records.mask, keepdims=True))
    slopes = np.vecdot(days, logits) / np.vecdot(days, days)
    columns = {
        "is_fraction": 1,
        "logit_position": logits[:, -1],
        "logit_slope": np.log((365 * slopes).clip(0.05, 5)),
        "logit_progress": np.log((doubling_days * slopes).clip(0.05, 10)),
    }
    return {name: np.where(histories.is_fraction, np.nan_to_num(column), 0) for name, column in columns.items()}


def _compute_correlation(first: Float[np.ndarray, "board row"], second: Float[np.ndarray, "board row"]) -> np.ndarray:
    first, second = (values - values.mean(axis=1, keepdims=True) for values in (first, second))
    return np.vecdot(first, second) / np.sqrt(np.vecdot(first, first) * np.vecdot(second, second) + 1e-9)
