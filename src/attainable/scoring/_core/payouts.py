"""From log R″ to payouts: a forecast x earns ∫ₘˣ (1 − t) R″ dt if the event happens, and −∫ₘˣ t R″ dt if not."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid
from jaxtyping import Bool, Float, Int

from attainable._jax.float64 import jit_float64
from attainable.scoring._core.arrays import MeshValues, Scalar
from attainable.scoring._core.mesh import (
    MAX_LOGIT,
    TO_COEFFICIENTS,
    WEIGHTS,
    Mesh,
    compute_log_variance,
    evaluate_polynomials,
    gather_unchecked,
)
from attainable.scoring._core.priors import Prior

Terms = dict[str, Array]
"""The precomputed arrays that a payout formula reads."""

Forecasts = Float[Array, "*shape"]
Outcomes = Bool[Array, "*#shape"]

MAX_FLOAT_LOGIT = 750.0
"""Past the logit of the smallest float64."""
MAX_LOG_SLOPE = 690

_TO_ANTIDERIVATIVE = np.polynomial.polynomial.polyint(TO_COEFFICIENTS, lbnd=-1).T
# Payouts grow exponentially in z, so they need narrower panels than log R″ does.
_EXTRA_EDGES = np.r_[np.arange(-748.0, -40, 4), np.arange(-40.0, 40), np.arange(40.0, 752, 4)]
_BUCKET_COUNT = 8192


def compute_slopes(
    z: MeshValues, log_h: MeshValues, max_log_slope: Scalar | float = MAX_LOG_SLOPE
) -> Float[Array, "2 panel node"]:
    """d payout / dz for the outcomes 0 and 1."""
    log_slopes = log_sigmoid(jnp.stack([z, -z])) + (compute_log_variance(z) + log_h)[None]
    return jnp.exp(jnp.minimum(log_slopes, max_log_slope)) * np.array([-1.0, 1.0])[:, None, None]


def integrate_to_edges(mesh: Mesh, slope: MeshValues, origin: Scalar) -> Float[Array, " edge"]:
    """∫ slope dz from `origin` to each edge, summed outwards so that a huge tail adds no rounding error elsewhere."""
    increments, is_below = mesh.half_widths[:, 0] * (slope @ WEIGHTS), mesh.midpoints[:, 0] < origin
    upwards = jnp.cumsum(jnp.where(is_below, 0, increments))
    downwards = jax.lax.cumsum(jnp.where(is_below, increments, 0), reverse=True)
    return jnp.pad(upwards, (1, 0)) - jnp.pad(downwards, (0, 1))


def integrate_to_polynomials(mesh: Mesh, slope: MeshValues, origin: Scalar) -> Float[Array, "panel degree"]:
    """∫ slope dz from `origin`, as a polynomial on each panel."""
    coefficients = mesh.half_widths * slope @ _TO_ANTIDERIVATIVE
    return coefficients.at[:, 0].add(integrate_to_edges(mesh, slope, origin)[:-1])


def compute_extremes(mesh: Mesh, slope: MeshValues, origin: Scalar) -> Float[Array, " 2"]:
    """∫ slope dz from `origin` to the forecasts 0 and 1, which may be infinite."""
    values, is_below = integrate_to_edges(mesh, slope, origin), mesh.midpoints[:, 0] < origin
    increments = jnp.where(jnp.stack([is_below, ~is_below]), jnp.abs(jnp.diff(values))[None], 0)
    ends = values[np.array([0, -1])]
    return jnp.where(jax.vmap(mesh.is_divergent)(increments), jnp.sign(ends) * jnp.inf, ends)


def refine_mesh(mesh: Mesh) -> Mesh:
    """A mesh that resolves payouts, with the empty panels moved to its upper end."""
    edges = Mesh.from_edges(mesh.edges, _EXTRA_EDGES).edges
    return Mesh.from_edges(jnp.where(jnp.diff(edges, append=MAX_LOGIT) > 0, edges, MAX_LOGIT))


@jit_float64
def build_payout_table(rule_mesh: Mesh, log_h: MeshValues, prior: Prior) -> Terms:
    """Both payouts as a polynomial on each panel, with a bucket index that finds a forecast's panel in a few steps."""
    mesh, origin = refine_mesh(rule_mesh), prior.logit_mean
    slopes = compute_slopes(mesh.z, rule_mesh.interpolate_values(log_h, mesh.z))
    polynomials = jax.vmap(integrate_to_polynomials, (None, 0, None))(mesh, slopes, origin)
    inner_edges = mesh.edges[1:-1]
    edge_counts = jnp.zeros(_BUCKET_COUNT).at[_get_bucket(inner_edges, origin)].add(inner_edges < MAX_FLOAT_LOGIT)
    return {
        "edges": mesh.edges,
        "origin": origin,
        "first_panels": jnp.cumsum(edge_counts) - edge_counts,
        "max_bucket_size": edge_counts.max(),
        "polynomials": polynomials.reshape(-1, polynomials.shape[-1]),
        "extremes": jax.vmap(compute_extremes, (None, 0, None))(mesh, slopes, origin),
    }


def compute_table_payout(table: Terms, is_positive: Outcomes, forecast: Forecasts) -> Forecasts:
    is_certain = (forecast == 0) | (forecast == 1)
    interior = jnp.where(is_certain, 0.5, forecast)  # an infinite logit would make the gradient NaN
    edges, z = table["edges"], jnp.clip(jnp.log(interior / (1 - interior)), -MAX_FLOAT_LOGIT, MAX_FLOAT_LOGIT)

    def advance_panel(_: Array, panel: Array) -> Array:
        return panel + (gather_unchecked(edges, panel + 1) <= z)

    first_panel = gather_unchecked(table["first_panels"], _get_bucket(z, table["origin"])).astype(jnp.int32)
    panel = jax.lax.fori_loop(0, table["max_bucket_size"].astype(jnp.int32), advance_panel, first_panel)
    left, right = gather_unchecked(edges, panel), gather_unchecked(edges, panel + 1)
    row = panel + is_positive.astype(jnp.int32) * (len(edges) - 1)
    payout = evaluate_polynomials(table["polynomials"], row, 2 * (z - left) / (right - left) - 1)
    for end, (negative_payout, positive_payout) in enumerate(table["extremes"].T):
        payout = jnp.where(forecast == end, jnp.where(is_positive, positive_payout, negative_payout), payout)
    return payout


@jit_float64
def build_formula_terms(mesh: Mesh, log_h: MeshValues, prior: Prior) -> Terms:
    """The prior's mean and R″(½), which determine the log and quadratic rules."""
    return {"mean": prior.mean, "curvature": jnp.exp(mesh.interpolate_values(log_h, jnp.zeros(())))}


def compute_log_payout(terms: Terms, is_positive: Outcomes, forecast: Forecasts) -> Forecasts:
    likelihood, baseline = (jnp.abs(x - (~is_positive).astype(float)) for x in (forecast, terms["mean"]))
    return terms["curvature"] / 4 * jnp.log(likelihood / baseline)


def compute_quadratic_payout(terms: Terms, is_positive: Outcomes, forecast: Forecasts) -> Forecasts:
    mean = terms["mean"]
    return terms["curvature"] * (forecast - mean) * (is_positive.astype(float) - (forecast + mean) / 2)


@jit_float64
def compute_curvature(mesh: Mesh, log_h: MeshValues, forecast: Forecasts) -> Forecasts:
    return jnp.exp(mesh.interpolate_values(log_h, jnp.log(forecast / (1 - forecast))))


def _get_bucket(z: Float[Array, "*shape"], origin: Scalar) -> Int[Array, "*shape"]:
    """Buckets narrow towards the prior's mean, as panels do."""
    distance = jax.lax.stop_gradient(z - origin).astype(jnp.float32)
    warped = jnp.copysign(jnp.sqrt(jnp.sqrt(jnp.abs(distance))), distance)
    return jnp.clip((_BUCKET_COUNT / 2 * (1 + warped / 6)).astype(jnp.int32), 0, _BUCKET_COUNT - 1)
