"""A binary rule's loss as a function of the logit, for training classifiers.

The logit is never converted to a probability, which would round to 1 at a logit of 17 in float32. The table is built in
float64 and evaluated in the logits' dtype, so the loss supports every JAX transformation under default settings.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid
from jaxtyping import Float

from attainable._jax.float64 import compile_float64, is_traced, jit_float64
from attainable._util.errors import InputError
from attainable.scoring._core import payouts
from attainable.scoring._core.arrays import HostOrTraced, MeshValues, Scalar
from attainable.scoring._core.mesh import Mesh, evaluate_polynomials, gather_unchecked
from attainable.scoring._core.payouts import MAX_FLOAT_LOGIT
from attainable.scoring._core.validation import to_float_array

MAX_LOG_SLOPE_FLOAT32 = 69
"""The loss continues linearly once its slope reaches e^69 = 1e30, so that it stays finite."""


class LossTable(NamedTuple):
    """The loss for the outcomes 0 and 1, as a polynomial on each panel."""

    edges: Float[HostOrTraced, " edge"]
    inverse_half_widths: Float[HostOrTraced, " panel"]
    polynomials: Float[HostOrTraced, "2 panel degree"]
    end_slopes: Float[HostOrTraced, "2 2"]
    """By outcome and end: the slope with which the loss continues past the table, or 0 if the loss converges."""

    def compute_loss(self, logits: Float[Array, "*shape"], labels: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        z = jnp.clip(logits, -MAX_FLOAT_LOGIT, MAX_FLOAT_LOGIT)
        # In reverse mode, `logits - z` alone would add and subtract the huge end slope, and lose the true gradient.
        excess = jnp.where(z == logits, 0, logits - jax.lax.stop_gradient(z))
        panel = jnp.searchsorted(self.edges[1:-1], z, side="right", method="scan_unrolled")
        position = (z - gather_unchecked(self.edges, panel)) * gather_unchecked(self.inverse_half_widths, panel) - 1

        def compute_outcome_loss(outcome: int) -> Float[Array, "*shape"]:
            slope = jnp.where(logits < 0, self.end_slopes[outcome, 0], self.end_slopes[outcome, 1])
            return evaluate_polynomials(self.polynomials[outcome], panel, position) + scale_values(slope, excess)

        return scale_values(1 - labels, compute_outcome_loss(0)) + scale_values(labels, compute_outcome_loss(1))


def scale_values(factors: Float[Array, "*#shape"], values: Float[Array, "*#shape"]) -> Float[Array, "*shape"]:
    """`factors * values`, in which 0 × ∞ is 0."""
    return factors * jnp.where((factors == 0) & jnp.isinf(values), 0, values)


def build_loss_table(rule_mesh: Mesh, log_h: MeshValues, logit_mean: Scalar, max_log_slope: Scalar) -> LossTable:
    """Integrate from the correct certain forecast, so that small losses keep their relative precision.

    If that forecast's reward is infinite, integrate from the prior's mean: the loss is then minus the reward.
    """
    mesh = payouts.refine_mesh(rule_mesh)
    slopes = -payouts.compute_slopes(mesh.z, rule_mesh.interpolate_values(log_h, mesh.z), max_log_slope)
    is_infinite = jnp.isinf(jax.vmap(payouts.compute_extremes, (None, 0, None))(mesh, slopes, logit_mean))
    origins = jnp.where(jnp.diagonal(is_infinite), logit_mean, np.array([-np.inf, np.inf]))
    ends = jnp.array([[-MAX_FLOAT_LOGIT, MAX_FLOAT_LOGIT]])
    end_slopes = -payouts.compute_slopes(ends, rule_mesh.interpolate_values(log_h, ends), max_log_slope)
    half_widths = mesh.half_widths[:, 0]
    return LossTable(
        mesh.edges,
        1 / jnp.where(half_widths > 0, half_widths, 1),
        jax.vmap(payouts.integrate_to_polynomials, (None, 0, 0))(mesh, slopes, origins),
        jnp.where(is_infinite, end_slopes[:, 0], 0),
    )


@jit_float64
def tabulate_losses(
    meshes: Mesh, log_h: Float[Array, "rule panel node"], means: Float[Array, " rule"], max_log_slope: Scalar
) -> tuple[Array, ...]:
    """The fields of a stack of `LossTable`s."""
    logit_means = jnp.log(means) - jnp.log1p(-means)
    return tuple(jax.vmap(build_loss_table, (0, 0, 0, None))(meshes, log_h, logit_means, max_log_slope))


def get_max_log_slope(dtype: Any) -> float:
    return payouts.MAX_LOG_SLOPE if dtype == np.float64 else MAX_LOG_SLOPE_FLOAT32


def prepare_loss_arguments(logits: Any, labels: Any) -> tuple[Any, Any]:
    """Return arrays, with logits in float32 or float64. Lists and NumPy's integers become float64."""
    if not isinstance(labels, Array):
        labels = to_float_array(labels, "labels")
    if isinstance(logits, Array) or is_traced(labels) or getattr(logits, "dtype", None) == np.float32:
        logits = jnp.asarray(logits)
        return logits.astype(jnp.promote_types(logits.dtype, jnp.float32)), labels
    return to_float_array(logits, "logits"), labels


def raise_shape_error(logits: Any, labels: Any) -> None:
    raise InputError(
        f"The logits have the shape {logits.shape} and the labels {labels.shape}. For two classes, give one logit for "
        "each label. For more, give logits with a last axis of classes, and each label as a class index."
    )


def compile_loss(function: Callable[..., Array]) -> Callable[..., Any]:
    """Compile a function of (parameters, logits, labels): in the dtype of JAX logits, and in float64 for NumPy's."""
    jitted, in_float64 = jax.jit(function), compile_float64(function, None)

    def call_loss(parameters: Any, logits: Any, labels: Any) -> Any:
        if not isinstance(logits, Array):
            return in_float64(parameters, logits, labels)
        parameters, labels = jax.tree.map(lambda leaf: jnp.asarray(leaf, logits.dtype), (parameters, labels))
        return jitted(parameters, logits, labels)

    return call_loss


def _compute_log_loss(_: None, logits: Array, labels: Array) -> Array:
    return scale_values(1 - labels, jax.nn.softplus(logits)) + scale_values(labels, jax.nn.softplus(-logits))


def _compute_quadratic_loss(_: None, logits: Array, labels: Array) -> Array:
    return (1 - labels) * jnp.exp(2 * log_sigmoid(logits)) + labels * jnp.exp(2 * log_sigmoid(-logits))


BINARY_LOSSES = {
    "table": compile_loss(LossTable.compute_loss),
    "log": compile_loss(_compute_log_loss),
    "quadratic": compile_loss(_compute_quadratic_loss),
}
