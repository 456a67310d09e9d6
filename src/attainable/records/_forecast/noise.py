"""The random numbers of forecasts: made once from the seed, and shared by all boards.

Each posterior draw owns one entry of each stream. With its noise fixed, a draw's forecast is a closed form in the
horizon, with no random number generator and no rejection loop. Only the distribution at each single horizon is exact:
the forecast reports nothing that depends on two horizons jointly.

The streams are stratified, because an error in them would shift every board's forecast in the same direction.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float32
from scipy.special import gammaln, ndtri

from attainable.records._arrays import NamespaceArray, get_namespace

STREAM_COUNT = 4

# The expected counts at which Poisson variables are tabulated. Rounding to the nearest changes a count by under 3%.
_MIN_COUNT, _MAX_COUNT, _GRID_SIZE = 2.0**-12, 2.0**10, 265
_LOG_STEP = float(np.log(_MAX_COUNT / _MIN_COUNT) / (_GRID_SIZE - 1))
_EXACT_STEP_COUNT = 8  # a sum of more exponentials adds a gamma quantile for the rest


class Noise(NamedTuple):
    """Mutually independent streams.

    Attributes:
        uniform, normal, exponential: For models.
        rate_normal: For the rate of submissions.
        arrival_table, progress_table: For `sample_arrivals` and `sample_progress`.
    """

    uniform: Float32[NamespaceArray, "stream draw"]
    normal: Float32[NamespaceArray, "stream draw"]
    exponential: Float32[NamespaceArray, "stream draw"]
    rate_normal: Float32[NamespaceArray, "2 draw"]
    arrival_table: Float32[NamespaceArray, "draw grid"]
    progress_table: Float32[NamespaceArray, "draw grid"]

    def sample_arrivals(
        self, expected_count: Float[NamespaceArray, "*batch #draw"]
    ) -> Float[NamespaceArray, "*batch draw"]:
        """Return a Poisson count, which for each draw never falls as `expected_count` grows."""
        return _look_up_counts(self.arrival_table, expected_count)

    def sample_progress(
        self, expected_count: Float[NamespaceArray, "*batch #draw"]
    ) -> Float[NamespaceArray, "*batch draw"]:
        """Return the sum of a Poisson count of unit exponentials. It is exactly 0 where the count is 0."""
        return _look_up_counts(self.progress_table, expected_count)


@lru_cache(maxsize=2)
def make_noise(seed: int, draw_count: int) -> Noise:
    rng = np.random.default_rng(seed)
    levels = (np.arange(draw_count) + 0.5) / draw_count

    def shuffle_levels(stream_count: int) -> Float[np.ndarray, "stream draw"]:
        return rng.permuted(np.tile(levels, (stream_count, 1)), axis=1)

    counts = _tabulate_poisson_quantiles(levels)
    record_counts = rng.permutation(counts)
    steps = np.vstack([np.zeros(draw_count), -np.log(shuffle_levels(_EXACT_STEP_COUNT))])
    progress = np.take_along_axis(steps.cumsum(axis=0).T, np.minimum(record_counts, _EXACT_STEP_COUNT), axis=1)
    other_counts = (record_counts - _EXACT_STEP_COUNT).clip(0).astype(np.float32)
    other_normal = ndtri(shuffle_levels(1).T).astype(np.float32)
    progress += other_counts * compute_gamma_quantile(other_normal, 1 / other_counts.clip(1))
    streams = (
        shuffle_levels(STREAM_COUNT),
        ndtri(shuffle_levels(STREAM_COUNT)),
        -np.log(shuffle_levels(STREAM_COUNT)),
        ndtri(shuffle_levels(2)),
        rng.permutation(counts),
        progress,
    )
    return Noise(*(np.ascontiguousarray(stream, np.float32) for stream in streams))


def compute_gamma_quantile(
    normal: Float[NamespaceArray, "..."], variance: Float[NamespaceArray, "..."]
) -> Float[NamespaceArray, "..."]:
    """Map a standard normal to a gamma variable of mean 1, by the Wilson-Hilferty approximation."""
    xp = get_namespace(normal)
    root = xp.maximum(1 - variance / 9 + normal * (xp.sqrt(variance) / 3), 0)
    return root * root * root


def _tabulate_poisson_quantiles(levels: Float[np.ndarray, " draw"]) -> np.ndarray:
    means = np.geomspace(_MIN_COUNT, _MAX_COUNT, _GRID_SIZE)[:, None]
    counts = np.arange(_MAX_COUNT + 8 * _MAX_COUNT**0.5)
    cdfs = np.exp((counts * np.log(means) - means - gammaln(counts + 1)).clip(-100)).cumsum(axis=1)
    cdfs[0] = 1  # the first column stands for every smaller mean, down to 0
    return np.column_stack([np.searchsorted(cdf, levels) for cdf in cdfs])


def _look_up_counts(
    table: Float32[NamespaceArray, "draw grid"], expected_count: Float[NamespaceArray, "..."]
) -> Float[NamespaceArray, "..."]:
    xp = get_namespace(expected_count)
    tabulated = xp.clip(expected_count, _MIN_COUNT, _MAX_COUNT)
    columns = (xp.log(tabulated * (1 / _MIN_COUNT)) * (1 / _LOG_STEP) + 0.5).astype(xp.int32)
    row_starts = xp.arange(table.shape[0], dtype=xp.int32) * _GRID_SIZE
    values = xp.take(table.reshape(-1), columns + row_starts, mode="clip")
    return values + xp.maximum(expected_count - _MAX_COUNT, 0)
