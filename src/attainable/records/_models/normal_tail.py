"""The standard normal's log survival function, which is most of the cost of the stationary model's gradient.

`log_ndtr` evaluates several branches, each with its own special functions. Here the value and the derivative share one
polynomial for Mills's ratio, one exponential and one logarithm, and neither overflows in float32.
"""

import math
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.polynomial import chebyshev
from scipy.special import erfcx

Values = Float[Array, "*shape"]

_SCALE, _DEGREE = 3.0, 10  # the relative error of Mills's ratio is then below float32's
_MAX_SERIES_TAIL = 0.01  # below it, log(1 - tail) is a series, because 1 - tail would lose the digits of the tail


@jax.custom_jvp
def compute_log_survival(z: Values) -> Values:
    """Return log P(Z > z)."""
    return _compute_log_survival_and_hazard(z)[0]


@compute_log_survival.defjvp
def _compute_log_survival_jvp(primals: tuple[Values], tangents: tuple[Values]) -> tuple[Values, Values]:
    log_survival, hazard = _compute_log_survival_and_hazard(*primals)
    return log_survival, -hazard * tangents[0]


def _compute_log_survival_and_hazard(z: Values) -> tuple[Values, Values]:
    is_negative, t = z < 0, _SCALE / (_SCALE + jnp.where(z < 0, -z, z))
    # The tail beyond |z| is `scaled_tail * gaussian`.
    scaled_tail = t * jnp.polyval(jnp.asarray(_fit_scaled_tail(), z.dtype), 2 * t - 1, unroll=_DEGREE + 1)
    gaussian = jnp.exp(-z * z / 2)
    tail = scaled_tail * gaussian
    scaled_survival = jnp.where(is_negative, 1 - tail, scaled_tail)
    log_survival = jnp.log(scaled_survival) - jnp.where(is_negative, 0, z * z / 2)
    series = -tail * (1 + tail * (1 / 2 + tail / 3))
    hazard = jnp.where(is_negative, gaussian, 1) / (math.sqrt(2 * math.pi) * scaled_survival)
    return jnp.where(is_negative & (tail < _MAX_SERIES_TAIL), series, log_survival), hazard


@cache
def _fit_scaled_tail() -> Float[np.ndarray, " coefficient"]:
    """Return a polynomial in 2t - 1, highest power first, for P(Z > z) exp(z²/2) / t at t = scale / (scale + z)."""
    nodes = chebyshev.chebpts1(_DEGREE + 1)
    t = (nodes + 1) / 2
    return np.polyfit(nodes, erfcx(_SCALE * (1 / t - 1) / math.sqrt(2)) / (2 * t), _DEGREE)
