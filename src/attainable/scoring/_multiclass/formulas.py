"""The loss of each form of multiclass rule, and tr(HΣ), from log probabilities.

H is the Hessian of the expected reward R, and Σ = diag(p) − ppᵀ. One more draw is worth tr(HΣ) / 2n² to an expert.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import logsumexp
from jaxtyping import Float

from attainable._jax.trace_cache import register_result_type
from attainable.scoring._core.arrays import HostOrTraced
from attainable.scoring._core.logit_losses import LossTable, scale_values
from attainable.scoring._core.mesh import Mesh, compute_log_variance

Rows = Float[Array, "row outcome"]
RowValues = Float[Array, " row"]


@register_result_type
class Coupling(NamedTuple):
    """The non-separable part of R: the sum over blocks of weight × logsumexp(slopes @ p + offsets).

    It is convex whatever its parameters, and one large block approximates any convex function.
    """

    log_weights: Float[HostOrTraced, " block"]
    slopes: Float[HostOrTraced, "block plane outcome"]
    offsets: Float[HostOrTraced, "block plane"]

    def compute_activations(self, p: Rows) -> Float[Array, "row block plane"]:
        return jnp.einsum("rk,bjk->rbj", p, self.slopes) + self.offsets[None]

    def compute_potential(self, p: Rows) -> RowValues:
        return logsumexp(self.compute_activations(p), axis=-1) @ jnp.exp(self.log_weights)

    @property
    def vertex_log_softmax(self) -> Float[Array, "outcome block plane"]:
        return jax.nn.log_softmax(jnp.moveaxis(self.slopes, -1, 0) + self.offsets[None])

    def compute_loss(self, log_p: Rows, labels: Rows) -> RowValues:
        """The Bregman divergence of logsumexp is the Kullback–Leibler divergence between softmaxes."""
        log_softmax = jax.nn.log_softmax(self.compute_activations(jnp.exp(log_p)))
        targets = jnp.einsum("rk,kbj->rbj", labels, self.vertex_log_softmax)
        return (jnp.exp(log_softmax) * (log_softmax - targets)).sum(axis=-1) @ jnp.exp(self.log_weights)

    def compute_max_losses(self) -> Float[Array, " outcome"]:
        """An upper bound on `compute_loss` for each outcome."""
        return -self.vertex_log_softmax.min(axis=-1) @ jnp.exp(self.log_weights)

    def compute_trace(self, p: Rows) -> RowValues:
        softmax = jax.nn.softmax(self.compute_activations(p))
        means = jnp.einsum("rk,bjk->rbj", p, self.slopes)
        variances = jnp.einsum("rk,bjk->rbj", p, self.slopes**2) - means**2
        gradients = jnp.einsum("rbj,bjk->rbk", softmax, self.slopes)
        gradient_variances = (p[:, None] * gradients**2).sum(axis=-1) - (softmax * means).sum(axis=-1) ** 2
        return jnp.maximum(((softmax * variances).sum(axis=-1) - gradient_variances) @ jnp.exp(self.log_weights), 0)


class LogFormula(NamedTuple):
    """R = Σ p log p."""

    def compute_loss(self, log_p: Rows, labels: Rows) -> RowValues:
        return -scale_values(labels, log_p).sum(axis=-1)

    def compute_log_trace(self, log_p: Rows) -> RowValues:
        return jnp.full(len(log_p), jnp.log(log_p.shape[-1] - 1.0))


class QuadraticFormula(NamedTuple):
    """R = Σ p²."""

    def compute_loss(self, log_p: Rows, labels: Rows) -> RowValues:
        return (labels * jnp.expm1(log_p) ** 2 + (1 - labels) * jnp.exp(2 * log_p)).sum(axis=-1)

    def compute_log_trace(self, log_p: Rows) -> RowValues:
        return jnp.log(4) + compute_log_total_variance(log_p)


class SphericalFormula(NamedTuple):
    """R = ‖p‖."""

    def compute_loss(self, log_p: Rows, labels: Rows) -> RowValues:
        p = jnp.exp(log_p)
        return 1 - (labels * p).sum(axis=-1) / jnp.linalg.norm(p, axis=-1)

    def compute_log_trace(self, log_p: Rows) -> RowValues:
        p = jnp.exp(log_p)
        squared_norm = (p**2).sum(axis=-1)
        radial_variance = (p * (p - squared_norm[:, None]) ** 2).sum(axis=-1) / squared_norm
        trace = 2 * jnp.exp(compute_log_total_variance(log_p))
        return jnp.log(trace - jnp.minimum(radial_variance, 0.99 * trace)) - jnp.log(squared_norm) / 2


@register_result_type
class TableFormula(NamedTuple):
    """R = Σ φᵢ(pᵢ), plus any coupling. log φᵢ″ has one table for each outcome, or a single one that all share."""

    meshes: Mesh
    log_h: Float[HostOrTraced, "table panel node"]
    coupling: Coupling | None = None

    def compute_log_trace(self, log_p: Rows) -> RowValues:
        z = compute_outcome_logits(log_p)
        columns = split_by_table(z, len(self.log_h))
        log_h = jax.vmap(Mesh.interpolate_values)(self.meshes, self.log_h, columns)
        return add_coupling(logsumexp(log_h + compute_log_variance(columns), axis=(0, 1)), self.coupling, log_p)


class TableLoss(NamedTuple):
    """The loss of a `TableFormula`: the sum over the outcomes of a binary loss."""

    tables: LossTable
    coupling: Coupling | None

    def compute_loss(self, log_p: Rows, labels: Rows) -> RowValues:
        columns = (split_by_table(x, len(self.tables.edges)) for x in (compute_outcome_logits(log_p), labels))
        loss = jax.vmap(LossTable.compute_loss)(self.tables, *columns).sum(axis=(0, 1))
        return loss if self.coupling is None else loss + self.coupling.compute_loss(log_p, labels)


NamedFormula = LogFormula | QuadraticFormula | SphericalFormula
NAMED_FORMULAS: dict[str, NamedFormula] = {
    "log": LogFormula(),
    "quadratic": QuadraticFormula(),
    "spherical": SphericalFormula(),
}


def split_by_table(values: Rows, table_count: int) -> Float[Array, "table outcome_per_table row"]:
    return values.T.reshape(table_count, values.shape[1] // table_count, len(values))


def add_coupling(log_trace: RowValues, coupling: Coupling | None, log_p: Rows) -> RowValues:
    if coupling is None:
        return log_trace
    return jnp.logaddexp(log_trace, jnp.log(coupling.compute_trace(jnp.exp(log_p)) + 1e-300))


def compute_outcome_logits(log_p: Rows) -> Rows:
    """log p − log(1 − p). For the largest p, 1 − p is the sum of the others, which has no cancellation error."""
    is_largest = jnp.arange(log_p.shape[-1])[None] == log_p.argmax(axis=-1, keepdims=True)
    others = jnp.where(is_largest, -jnp.inf, log_p)
    complement = jnp.where(is_largest, logsumexp(others, axis=-1, keepdims=True), jnp.log1p(-jnp.exp(others)))
    return log_p - complement


def compute_log_total_variance(log_p: Rows) -> RowValues:
    """log v, where v = tr(Σ) / 2. With two outcomes, v = x(1 − x)."""
    return logsumexp(compute_log_variance(compute_outcome_logits(log_p)), axis=-1) - jnp.log(2)
