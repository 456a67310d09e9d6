"""How forecasts compare with the records that followed: coverage, pinball loss, and the losses of baselines."""

import numpy as np
from jaxtyping import Float, Shaped

from attainable.records._forecast.kernel import LEVELS
from attainable.records._history import Histories
from attainable.records._prior import load_builtin_prior
from attainable.records._table import FitTable

BASELINES = {
    "no_gain": "the record stays as it is",
    "trend": "the record goes on as over the later half of the past, for each doubling of submissions",
    "fixed": "the same quantiles of gain for every board, as they were among the prior's boards",
}
_COVERAGES = ("limit_covered", "path_covered", "forecast_covered", "beaten")
TOLERANCE = 1e-9  # spreads


def find_actual_records(table: FitTable, full: Histories) -> Float[np.ndarray, "board point"]:
    """Return the record that stood at each point of each path, on the same boards with their later rows."""
    paths = table.answers.paths
    by_count = full.find_standing_records("submissions", table.histories.submission_count[:, None] + paths.ahead - 1)
    by_date = full.find_standing_records("dates", paths.dates)
    return full.get_record_scores(np.where(np.isnat(table.answers.until)[:, None], by_count, by_date))


def compute_metrics(table: FitTable, full: Histories) -> dict[str, Shaped[np.ndarray, " board"]]:
    histories, paths = table.histories, table.answers.paths
    actual = histories.to_gains(find_actual_records(table, full))
    gain, path = actual[:, -1], to_ascending_gains(table, paths.quantiles)
    limit = to_ascending_gains(table, table.answers.limit)
    is_inside = (path[..., 0] - TOLERANCE <= actual) & (actual <= path[..., -1] + TOLERANCE)
    is_beaten = gain > limit[:, -1] + TOLERANCE
    trend = histories.get_record_height_at(0.5) * np.log2(1 + paths.ahead[:, -1] / histories.submission_count)
    prior = getattr(table.settings.model, "prior", None)
    typical_gains = getattr(prior, "typical_gains", load_builtin_prior().typical_gains)
    baselines = {"no_gain": 0.0, "trend": trend[:, None], "fixed": typical_gains}
    coverages = (limit[:, 0] - TOLERANCE <= gain) & ~is_beaten, is_inside.all(axis=1), is_inside[:, -1], is_beaten
    return {
        **dict(zip(_COVERAGES, coverages, strict=True)),
        "loss": _compute_pinball_loss(gain, path[:, -1]),
        **{
            f"loss_{name}": _compute_pinball_loss(gain, np.minimum(gains, histories.room[:, None]))
            for name, gains in baselines.items()
        },
    }


def to_ascending_gains(
    table: FitTable, quantiles: Float[np.ndarray, "board ... level"]
) -> Float[np.ndarray, "board ... level"]:
    return np.sort(table.histories.to_gains(quantiles))


def _compute_pinball_loss(
    gains: Float[np.ndarray, " board"], quantiles: Float[np.ndarray, "board #level"]
) -> Float[np.ndarray, " board"]:
    """The loss is of log(1 + gain), so that no one board dominates. An increasing transformation keeps it proper."""
    residuals, levels = np.log1p(gains)[:, None] - np.log1p(quantiles), np.array(LEVELS)
    return np.maximum(levels * residuals, (levels - 1) * residuals).mean(axis=1)
