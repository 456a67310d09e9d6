"""The sampler's settings for each attempt, and the thresholds of convergence."""

from typing import NamedTuple

from jax import Array
from jaxtyping import Float, Int

Count = int | Int[Array, ""]

CHAIN_COUNT = 4
DEFAULT_DRAW_COUNT, MIN_DRAW_COUNT = 500, 200  # for each chain; fewer draws could not reach MIN_ESS reliably
MIN_TREE_DEPTH, MAX_TREE_DEPTH = 2, 8
MAX_ENERGY_ERROR = 1000.0  # NumPyro's threshold for a divergence

MAX_R_HAT, MIN_ESS = 1.01, 400
MAX_DIVERGENCES = 10  # tolerated only in the last attempt; before it, one divergence causes a retry


class SamplerConfig(NamedTuple):
    """Python numbers in a GPU's program. A CPU's traces them as scalar arrays, so that it serves every attempt."""

    whitening_round_count: Count
    warmup_count: Count
    thinning: Count
    tree_depth: Count
    target_acceptance: float | Float[Array, ""]


# A problem is sampled with each configuration in turn until its diagnostics pass. The first has shallow trees, which
# are all that a well-whitened posterior needs, and which can be unrolled.
RETRY_SCHEDULE = (
    SamplerConfig(whitening_round_count=3, warmup_count=30, thinning=1, tree_depth=2, target_acceptance=0.85),
    SamplerConfig(whitening_round_count=5, warmup_count=50, thinning=1, tree_depth=3, target_acceptance=0.92),
    SamplerConfig(whitening_round_count=8, warmup_count=100, thinning=1, tree_depth=4, target_acceptance=0.97),
    SamplerConfig(whitening_round_count=20, warmup_count=300, thinning=3, tree_depth=6, target_acceptance=0.98),
    SamplerConfig(
        whitening_round_count=20, warmup_count=1000, thinning=12, tree_depth=MAX_TREE_DEPTH, target_acceptance=0.999
    ),
)
