"""The mixture's posterior given the gap. The pace and the stride are conjugate, so it has a closed form."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array
from jaxtyping import Float

from attainable.records._arrays import NamespaceArray, get_namespace
from attainable.records._models.base import Data
from attainable.records._models.record_process import compute_priors, compute_weighted_statistics, sum_steps
from attainable.records._prior.base import PARAMETERS
from attainable.records._prior.mixture import IS_S_CURVE

_MIN_FLOOR_MARGIN = 0.05  # spreads below the first record


class GapConditional(NamedTuple):
    """Each kind given a gap.

    Attributes:
        log_likelihood: Of the records, with the pace and the stride integrated out, up to a constant.
        stride_rate: Of the stride's inverse-gamma posterior.
    """

    log_likelihood: Float[Array, "*batch kind"]
    stride_rate: Float[Array, "*batch kind"]


def compute_kind_terms(
    parameters: Float[NamespaceArray, "board kind parameter"],
    evidence: Float[NamespaceArray, " evidence"],
    records: Data,
) -> Data:
    """Return each kind's priors, and every part of its posterior that does not depend on the gap."""
    xp = get_namespace(parameters)
    special = scipy.special if xp is np else jax.scipy.special
    terms = compute_priors(parameters[..., : len(PARAMETERS)], records["closeness"][:, None])
    terms |= compute_weighted_statistics(records, evidence, terms["persistence"])
    logits, at_limit_logit, log_floor_margin = xp.moveaxis(parameters[..., len(PARAMETERS) :], -1, 0)

    min_floor = xp.maximum(records["heights"][:, 0], records["floor_height"])
    inverse_floor = IS_S_CURVE / (min_floor[:, None] + _MIN_FLOOR_MARGIN + xp.exp(log_floor_margin))
    log_floor_distances = xp.log1p(-records["heights"] * inverse_floor[:, IS_S_CURVE])
    weights = terms["step_weights"]
    floor_steps = IS_S_CURVE * (weights * xp.diff(log_floor_distances)).sum(axis=-1, keepdims=True)
    floor_jacobians = IS_S_CURVE * -(weights * log_floor_distances[:, 1:]).sum(axis=-1, keepdims=True)

    pace_shape, pace_rate = terms["pace_shape"] + terms["arrivals"][:, None], terms["pace_rate"] + terms["exposure"]
    stride_shape = terms["stride_shape"] + weights.sum(axis=-1, keepdims=True)
    log_evidence = (
        terms["persistence"] * terms["arrival_log_fractions"][:, None]
        + (special.gammaln(pace_shape) - pace_shape * xp.log(pace_rate))
        - (special.gammaln(terms["pace_shape"]) - terms["pace_shape"] * xp.log(terms["pace_rate"]))
        + special.gammaln(stride_shape)
        - (special.gammaln(terms["stride_shape"]) - terms["stride_shape"] * xp.log(terms["stride_rate"]))
        + floor_jacobians
    )
    return terms | {
        "kind_logits": logits,
        "at_limit_probability": special.expit(at_limit_logit),
        "inverse_floor": inverse_floor,
        "floor_steps": floor_steps,
        "log_evidence": log_evidence,
        "posterior_pace_shape": pace_shape,
        "posterior_pace_rate": pace_rate,
        "posterior_stride_shape": stride_shape,
    }


def compute_prior_stride_rate(terms: Data, gap: Float[Array, "*batch #kind"]) -> Float[Array, "*batch kind"]:
    """Shorten the stride as the gap grows, so that a distant limit does not make each record's gain larger.

    An S-curve's gains do grow with its gap.
    """
    return terms["stride_rate"] / (1 + gap * ~IS_S_CURVE)


def condition_on_gap(terms: Data, log_gap: Float[Array, "*batch #kind"]) -> GapConditional:
    """`terms` are one board's."""
    gap, (total_step, log_jacobian) = jnp.exp(log_gap), sum_steps(terms, log_gap)
    stride_rate = compute_prior_stride_rate(terms, gap) + terms["floor_steps"] + total_step
    # One logarithm serves both cases: an S-curve's Jacobian, and the normaliser of another kind's prior on the stride.
    log_scales = jnp.log1p(gap * jnp.where(IS_S_CURVE, terms["inverse_floor"], 1))
    log_likelihood = (
        terms["log_evidence"]
        + log_jacobian
        + jnp.where(IS_S_CURVE, terms["step_weights"].sum(), -terms["stride_shape"]) * log_scales
        - terms["posterior_stride_shape"] * jnp.log(stride_rate)
    )
    return GapConditional(log_likelihood, stride_rate)
