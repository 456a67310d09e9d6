"""Gauss–Legendre panels in z = logit(x), in which the powers of x and 1 − x that make up a rule are smooth."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid
from jaxtyping import Bool, Float, Int

from attainable._jax.trace_cache import register_result_type
from attainable.scoring._core.arrays import HostOrTraced, MeshValues, Scalar

ORDER = 10
NODES, WEIGHTS = np.polynomial.legendre.leggauss(ORDER)
TO_COEFFICIENTS = np.linalg.inv(np.vander(NODES, increasing=True))
"""Maps a panel's values to the monomial coefficients of their interpolating polynomial."""

_TO_HIGHEST_LEGENDRE_TERMS = np.linalg.inv(np.polynomial.legendre.legvander(NODES, ORDER - 1))[-2:].T

MAX_LOGIT = 4096.0
"""Far past the smallest float, since integrals are taken in logarithms: x^0.01 is 1e-18 here."""

JUMP_WIDTH = 1e-10
"""The width of the two panels that touch the prior's mean. A jump in the payouts is spread across them."""

LOGIT_99_PERCENT = float(np.log(0.99 / 0.01))

_FIXED_EDGES = np.r_[
    np.arange(0.25, 3, 0.25),
    np.arange(3, 8, 0.5),
    LOGIT_99_PERCENT,
    [8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 64, 96, 128, 256, 512, 1024, 2048, MAX_LOGIT],
]
_MEAN_OFFSETS = 0.25 ** np.arange(1, 12)
_COMPONENT_OFFSETS = np.array([1, 2, 3, 4.5, 6.5, 9])


@register_result_type
class Mesh(NamedTuple):
    """Sorted panel edges in z."""

    edges: Float[HostOrTraced, " edge"]

    @classmethod
    def from_edges(cls, *edges: Float[HostOrTraced, "..."]) -> "Mesh":
        """Duplicate edges are kept, as empty panels, so that the shape is static."""
        return cls(jnp.sort(jnp.concatenate([jnp.ravel(part) for part in edges])))

    @classmethod
    def from_components(
        cls, means: Float[Array, " prior"], modes: Float[Array, " component"], scales: Float[Array, " component"]
    ) -> "Mesh":
        """A mesh that resolves each component of a prior, and is graded towards each mean, where optima have a kink."""
        scales = jnp.minimum(scales, 1)
        near = jnp.append(scales.min() * _MEAN_OFFSETS, JUMP_WIDTH)[None]
        across = scales[:, None] * _COMPONENT_OFFSETS[None]
        means, modes = means.reshape(-1, 1), modes.reshape(-1, 1)
        return cls.from_edges(
            np.r_[-_FIXED_EDGES, 0, _FIXED_EDGES], means, means - near, means + near, modes - across, modes + across
        )

    @property
    def midpoints(self) -> Float[Array, "panel 1"]:
        return (self.edges[1:, None] + self.edges[:-1, None]) / 2

    @property
    def half_widths(self) -> Float[Array, "panel 1"]:
        return (self.edges[1:, None] - self.edges[:-1, None]) / 2

    @property
    def z(self) -> MeshValues:
        return self.midpoints + self.half_widths * NODES[None]

    @property
    def weights(self) -> MeshValues:
        return self.half_widths * WEIGHTS[None]

    @property
    def is_tail(self) -> Bool[Array, "panel 1"]:
        """The panels in which any convergent integrand is negligible."""
        return jnp.abs(self.midpoints) > MAX_LOGIT / 2

    def locate_points(self, z: Float[Array, "*shape"]) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
        """The index of the panel that contains each z, and its position there, from −1 to 1."""
        z = jnp.clip(z, -MAX_LOGIT, np.nextafter(MAX_LOGIT, 0))
        panel = jnp.searchsorted(self.edges[1:-1], z, side="right", method="scan_unrolled")
        left, right = self.edges[panel], self.edges[panel + 1]
        return panel, 2 * (z - left) / jnp.where(right > left, right - left, 1) - 1

    def interpolate_values(self, values: MeshValues, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        offset = values[:, 0]  # subtracted first, as the matrix would amplify its rounding error
        panel, position = self.locate_points(z)
        return offset[panel] + evaluate_polynomials((values - offset[:, None]) @ TO_COEFFICIENTS.T, panel, position)

    def compute_log_integral(self, log_values: MeshValues, check_tails: bool = False) -> Scalar:
        """log ∫ exp(log_values) dz. With `check_tails`, infinite if the integral diverges."""
        peak = jax.lax.stop_gradient(log_values.max())
        panel_sums = (self.weights * jnp.exp(log_values - peak)).sum(axis=1)
        result = peak + jnp.log(panel_sums.sum())
        return jnp.where(self.is_divergent(panel_sums), jnp.inf, result) if check_tails else result

    def is_resolved(self, log_values: MeshValues) -> Bool[Array, ""]:
        """Whether the highest Legendre terms of exp(log_values) are small. The quadrature error is their square."""
        values = self.half_widths * jnp.exp(log_values - log_values.max())
        return jnp.abs(values @ _TO_HIGHEST_LEGENDRE_TERMS).sum() < 1e-3 * (values @ WEIGHTS).sum()

    def is_divergent(self, panel_sums: Float[Array, " panel"]) -> Bool[Array, ""]:
        """Whether the tail panels hold more than 1e-6 of an integral."""
        return jnp.sum(panel_sums, where=self.is_tail[:, 0]) > 1e-6 * panel_sums.sum()


def gather_unchecked(values: Float[Array, " row"], rows: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    """`values[rows]`, without the bounds checks that would double its time."""
    return jnp.asarray(values).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def evaluate_polynomials(
    coefficients: Float[Array, "panel degree"], panel: Int[Array, "*shape"], position: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """Horner's rule, which XLA fuses into a single pass over the points."""
    result = jnp.zeros_like(position)
    for column in coefficients.T[::-1]:
        result = result * position + gather_unchecked(column, panel)
    return result


def compute_log_variance(z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """log x(1 − x), which is also log dx/dz."""
    return 2 * log_sigmoid(z) - z


def compute_log_norm(z: Float[Array, "*shape"], order: Scalar | float) -> Float[Array, "*shape"]:
    """log of the `order`-norm of (x, 1 − x)."""
    return jnp.logaddexp(order * log_sigmoid(z), order * log_sigmoid(-z)) / order
