"""The mixture's limit and forecast in closed form, so that a prior can be scored and differentiated without sampling.

Given the kind and the gap, the count of further records is negative binomial, and so is the count of steps that fall
short of a gain. The gap is summed over a few nodes. Every function takes one board's terms.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from attainable.records._arrays import NamespaceArray
from attainable.records._models.base import Data, compute_log_gap
from attainable.records._models.kinds import condition_on_gap
from attainable.records._models.record_process import compute_exposure
from attainable.records._prior.mixture import IS_S_CURVE

MAX_RECORD_COUNT = 24  # the series over counts ends here
_MAX_MEAN_COUNT = 8.0  # more records than this are merged into fewer and longer steps, so that the series holds them
_COUNTS = np.arange(MAX_RECORD_COUNT, dtype=np.float32)
_INCLUSIVE_SUM = np.triu(np.ones((MAX_RECORD_COUNT, MAX_RECORD_COUNT), np.float32))  # faster than cumsum on a CPU


class NodePosterior(NamedTuple):
    """The joint posterior of the kind and the gap.

    Attributes:
        nodes: Evenly spaced values of the reach, in standard deviations of each kind's prior.
        masses: The posterior probability of each node and kind.
    """

    terms: Data
    nodes: Float[NamespaceArray, " node"]
    masses: Float[Array, "node kind"]
    gaps: Float[Array, "node kind"]
    stride_rates: Float[Array, "node kind"]

    @classmethod
    def from_terms(cls, terms: Data, nodes: Float[Array, " node"]) -> "NodePosterior":
        log_gaps = compute_log_gap(terms["reach_mean"] + terms["reach_scale"] * nodes[:, None], terms["closeness"])
        conditional = condition_on_gap(terms, log_gaps)
        log_masses = terms["kind_logits"] - nodes[:, None] ** 2 / 2 + conditional.log_likelihood
        return cls(terms, nodes, jax.nn.softmax(log_masses, axis=None), jnp.exp(log_gaps), conditional.stride_rate)

    @property
    def positive_gap_masses(self) -> Float[Array, "node kind"]:
        """`masses`, less the probability that the best score is the limit."""
        return self.masses * (1 - self.terms["at_limit_probability"])

    def compute_gap_survival(self, gains: Float[Array, " gain"]) -> Float[Array, " gain"]:
        """Return the probability that the gap exceeds each gain. Each node's mass is uniform over its cell."""
        reaches = -jnp.log(jnp.maximum(1 / gains - self.terms["closeness"], 1e-9))
        deviates = (reaches[:, None, None] - self.terms["reach_mean"]) / self.terms["reach_scale"]
        fractions = ((self.nodes[:, None] - deviates) / (self.nodes[1] - self.nodes[0]) + 0.5).clip(0, 1)
        return (fractions * self.positive_gap_masses).sum(axis=(1, 2))

    def compute_count_parameters(
        self, growth: Float[Array, " horizon"], rate_variance: Float[NamespaceArray, " #horizon"]
    ) -> tuple[Float[Array, "horizon kind"], Float[Array, "#horizon kind"]]:
        """Return the mean and the negative binomial's shape of the count of further records.

        Args:
            growth: The expected further rows, over the rows so far.
            rate_variance: The relative variance of that number, which is 0 for a horizon that is a count.
        """
        terms, variance = self.terms, jnp.outer(rate_variance, ~IS_S_CURVE)
        paces = terms["posterior_pace_shape"] / terms["posterior_pace_rate"]
        shapes = 1 / ((1 + variance) / terms["posterior_pace_shape"] + variance)
        return paces * compute_exposure(1 + growth[:, None], terms["persistence"]), shapes

    def compute_gain_survival(
        self,
        means: Float[Array, "horizon kind"],
        count_shapes: Float[Array, "#horizon kind"],
        gains: Float[Array, " gain"],
    ) -> Float[Array, "horizon gain"]:
        """Return the probability that the record improves by more than each gain."""
        merge_factors = (1 + (means.max(axis=0) / _MAX_MEAN_COUNT).clip(max=1e6) ** 4) ** 0.25
        count_masses = compute_count_masses(means / merge_factors, count_shapes)
        gains, shapes = gains[:, None, None], self.terms["posterior_stride_shape"]
        is_possible = gains < 0.9999 * self.gaps
        distances = jnp.log1p(gains * self.terms["inverse_floor"])
        distances -= jnp.log1p(-jnp.where(is_possible, gains / self.gaps, 0.5))
        ratios = distances / (distances + merge_factors * self.stride_rates)
        weights = jnp.where(is_possible, jnp.exp(shapes * jnp.log1p(-ratios)), 0) * self.positive_gap_masses
        # A gain is made if there are more records than steps that fall short of it.
        short_masses = (weights[..., None] * jnp.exp(jnp.log(ratios)[..., None] * _COUNTS)).sum(axis=1)
        count_survival = (1 - count_masses @ _INCLUSIVE_SUM).clip(0)
        return jnp.einsum("gkc,hkc->hg", short_masses * jnp.exp(_compute_log_coefficients(shapes)), count_survival)


def compute_count_masses(
    means: Float[Array, "*batch"], shapes: Float[Array, "*#batch"]
) -> Float[Array, "*batch count"]:
    """Return the negative binomial probability of each count below `MAX_RECORD_COUNT`."""
    log_masses = _compute_log_coefficients(shapes) + _COUNTS * jnp.log(means / (means + shapes) + 1e-12)[..., None]
    return jnp.exp(log_masses - (shapes * jnp.log1p(means / shapes))[..., None])


def _compute_log_coefficients(shapes: Float[Array, "*batch"]) -> Float[Array, "*batch count"]:
    """Return the negative binomial's log Γ(shape + count) / (Γ(shape) count!)."""
    return jnp.log((shapes[..., None] + _COUNTS[:-1]) / _COUNTS[1:]) @ _INCLUSIVE_SUM[1:]
