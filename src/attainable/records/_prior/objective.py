"""The proper score that a prior is trained to minimise."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, PRNGKeyArray

from attainable.records._arrays import NamespaceArray
from attainable.records._models.base import Data
from attainable.records._prior.examples import UNKNOWN, Examples
from attainable.records._prior.predictive import MAX_RECORD_COUNT, NodePosterior, compute_count_masses

# The nodes and the thresholds are stratified and random, so that a few of each suffice.
_NODE_COUNT, _NODE_RANGE = 8, 5.6
_THRESHOLD_COUNT, _MAX_LOG_GAIN, _THRESHOLD_POWER = 5, 3.0, 2.5
# Whether there is a gain at all, and a gap at all, is scored too, however small it is.
_ANY_GAIN, _ANY_GAIN_WEIGHT, _ANY_GAP_WEIGHT = 1e-6, 0.08, 0.2
_HORIZON_WEIGHTS = np.array([0.6, 0.25, 0.15])
_COUNT_WEIGHT = 0.04  # the count of records is less noisy than their gain, and reduces the variance of `pace`


def compute_losses(
    terms: Data, example: Examples, key: PRNGKeyArray
) -> tuple[Float[Array, "3"], Float[Array, " kind"]]:
    """Return one example's losses for the forecast, the limit and the kind, and the posterior of the kind.

    The first two are the log score of whether log(1 + gain) passes a threshold, integrated over thresholds, given what
    is known of the kind. An unknown outcome has a loss of 0.
    """
    node_offset, threshold_offset = jax.random.uniform(key, (2,))
    nodes = ((jnp.arange(_NODE_COUNT) + node_offset) / _NODE_COUNT - 0.5) * _NODE_RANGE
    levels = (jnp.arange(_THRESHOLD_COUNT) + threshold_offset) / _THRESHOLD_COUNT
    gains = jnp.append(_ANY_GAIN, jnp.expm1(_MAX_LOG_GAIN * levels**_THRESHOLD_POWER + 1e-4))
    widths = _MAX_LOG_GAIN * _THRESHOLD_POWER * levels ** (_THRESHOLD_POWER - 1) / _THRESHOLD_COUNT

    posterior = NodePosterior.from_terms(terms, nodes)
    kind_masses = posterior.masses.sum(axis=0)
    possible_masses = (posterior.masses + 1e-12) * example.is_possible_kind
    posterior = posterior._replace(masses=possible_masses / possible_masses.sum())
    count_parameters = posterior.compute_count_parameters(example.growth, example.rate_variance)
    gain_losses = _score_events(
        posterior.compute_gain_survival(*count_parameters, gains), example.gain[:, None] > gains
    )
    count_losses = _score_counts(posterior, compute_count_masses(*count_parameters), example)
    limit_losses = _score_events(posterior.compute_gap_survival(gains), example.gap > gains)
    losses = [
        (gain_losses @ jnp.append(_ANY_GAIN_WEIGHT, widths) + _COUNT_WEIGHT * count_losses) @ _HORIZON_WEIGHTS,
        (example.gap != UNKNOWN) * (limit_losses @ jnp.append(_ANY_GAP_WEIGHT, widths)),
        -jnp.log(possible_masses.sum() + 1e-6),
    ]
    return jnp.stack(losses), kind_masses


def _score_events(
    probabilities: Float[Array, "*batch"], outcomes: Bool[NamespaceArray, "*batch"]
) -> Float[Array, "*batch"]:
    return -jnp.log(jnp.where(outcomes, probabilities, 1 - probabilities).clip(1e-4, 1))


def _score_counts(
    posterior: NodePosterior, count_masses: Float[Array, "horizon kind count"], example: Examples
) -> Float[Array, " horizon"]:
    positive_gap_masses = posterior.positive_gap_masses.sum(axis=0)
    masses = jnp.einsum("hkc,k->hc", count_masses, positive_gap_masses).at[:, 0].add(1 - positive_gap_masses.sum())
    masses = jnp.column_stack([masses, 1 - masses.sum(axis=1)])
    is_observed = jnp.arange(MAX_RECORD_COUNT + 1) == jnp.minimum(example.record_count, MAX_RECORD_COUNT)[:, None]
    return -jnp.log((masses * is_observed).sum(axis=1) + 1e-3)
