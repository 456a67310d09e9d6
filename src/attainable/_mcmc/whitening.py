"""A smooth, invertible map from a standard normal to an approximation of a curved, funnel-shaped posterior.

The first coordinate is the funnel's axis. At each of a few values of it, Newton's method finds the mode and curvature
of the other coordinates, and so Laplace's approximation to the axis's marginal. The values then move to that
marginal's quantiles, and a spline through the results is the map. NUTS samples through the map with its Jacobian, so a
poor map costs speed, never correctness.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri
from jaxtyping import Float, Int

from attainable._mcmc.tree import Potential, Scalar, Vector

Spline = Float[Array, "segment 4 output"]
"""Cubic coefficients. The outputs are the axis, the conditional mode, and the upper triangle of the scale factor."""

_KNOT_COUNT = 16
_UNIVARIATE_KNOT_COUNT = 64  # a knot then costs one evaluation, and the map can follow a density with several modes
_CELL_COUNT = 128  # approximately; of the grid on which the axis's marginal is integrated
_MAX_KNOT = 4.5  # in standard deviations
_INITIAL_RADIUS = 12.0  # of the first round's interval along the axis
# Beyond about this many standard deviations, the map of the other coordinates is logarithmic. A potential that rises
# exponentially, as it does in a log scale parameter, then rises as a polynomial, and a leapfrog step seldom diverges.
_LINEAR_RADIUS, _CENTRAL_SLOPE = 2.7, 1.12
_INITIAL_NEWTON_STEPS, _NEWTON_STEPS = 6, 2  # in the first round, and in each later one


class _ConditionalGaussian(NamedTuple):
    """The normal approximation to the other coordinates at one value of the axis."""

    potential: Scalar
    mode: Float[Array, " other"]
    factor: Float[Array, "other other"]  # upper triangular; factor @ factor.T is the covariance
    newton_step: Float[Array, " other"]


def fit_map(potential: Potential, start: Float[Array, " coordinate"], round_count: int | Int[Array, ""]) -> Spline:
    """Fit the map in `round_count` rounds, each of which moves the knots to the latest estimate of their quantiles."""
    upper_triangle = np.triu_indices(start.size - 1)
    knot_count = _UNIVARIATE_KNOT_COUNT if start.size == 1 else _KNOT_COUNT

    def refine_knots(round_index: Int[Array, ""], state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        axis, initial_modes, _ = state
        step_count = jnp.where(round_index == 0, _INITIAL_NEWTON_STEPS, _NEWTON_STEPS)
        gaussians = jax.vmap(partial(_find_mode, potential, step_count))(axis, initial_modes)
        log_scales = jnp.log(jnp.diagonal(gaussians.factor, axis1=1, axis2=2))
        control_points = jnp.column_stack([axis, gaussians.mode, gaussians.factor[:, *upper_triangle]])
        quantiles = _compute_quantiles(axis, log_scales.sum(axis=1) - gaussians.potential)
        return quantiles, _interpolate_rows(quantiles, axis, gaussians.mode), control_points

    state = (
        start[0] + jnp.linspace(-_INITIAL_RADIUS, _INITIAL_RADIUS, knot_count),
        jnp.tile(start[1:], (knot_count, 1)),
        jnp.ones((knot_count, start.size + upper_triangle[0].size)),
    )
    return _build_spline(lax.fori_loop(0, round_count, refine_knots, state)[2], start.size)


def apply_map(spline: Spline, z: Vector) -> tuple[Vector, Scalar]:
    """The unconstrained point for the whitened point `z`, and the log-determinant of the map there."""
    knot_count = len(spline) - 1
    knot_spacing = 2 * _MAX_KNOT / (knot_count - 1)
    knot_position = (z[0] + _MAX_KNOT) / knot_spacing + 1
    clipped_position = jnp.clip(knot_position, 0, knot_count + 1)
    segment = jnp.minimum(clipped_position.astype(int), knot_count)
    t = clipped_position - segment
    constant, linear, square, cube = lax.dynamic_index_in_dim(spline, segment, 0, False, allow_negative_indices=False)
    values = [constant[i] + t * (linear[i] + t * (square[i] + t * cube[i])) for i in range(spline.shape[-1])]
    derivative = linear[0] + t * (2 * square[0] + 3 * t * cube[0])

    point, determinant = values[: len(z)], derivative / knot_spacing
    point[0] += derivative * (knot_position - clipped_position)
    offsets = [_CENTRAL_SLOPE * _LINEAR_RADIUS * jnp.arcsinh(other / _LINEAR_RADIUS) for other in z[1:]]
    for other in z[1:]:
        determinant *= _CENTRAL_SLOPE * lax.rsqrt(1 + (other / _LINEAR_RADIUS) ** 2)
    for entry, row, column in zip(values[len(z) :], *np.triu_indices(len(z) - 1), strict=True):
        point[row + 1] += entry * offsets[column]
        if row == column:
            determinant *= entry
    return tuple(point), jnp.log(determinant)


def _build_spline(points: Float[Array, "knot output"], dimension: int) -> Spline:
    """A uniform cubic B-spline, which increases wherever its control points do."""
    # A B-spline smooths its control points, and in a narrow neck would miss the mode. This correction inverts that.
    modes = slice(1, dimension)
    second_differences, central_differences = jnp.diff(points, 2, axis=0), points[2:] - points[:-2]
    slopes = central_differences[:, modes] / central_differences[:, :1]
    points = points.at[1:-1, modes].add((second_differences[:, :1] * slopes - second_differences[:, modes]) / 6)
    # Beyond the outer knots the axis is linear, and the other outputs are constant.
    offsets = jnp.arange(1.0, 3.0)
    before = points[np.array([0, 0])].at[:, 0].add(offsets[::-1] * (points[0, 0] - points[1, 0]))
    after = points[np.array([-1, -1])].at[:, 0].add(offsets * (points[-1, 0] - points[-2, 0]))
    points = jnp.concatenate([before, points, after])
    a, b, c, d = points[:-3], points[1:-2], points[2:-1], points[3:]
    return jnp.stack([(a + 4 * b + c) / 6, (c - a) / 2, (a + c) / 2 - b, (d - a) / 6 + (b - c) / 2], axis=1)


def _find_mode(
    potential: Potential, step_count: Int[Array, ""], axis: Scalar, initial_mode: Float[Array, " other"]
) -> _ConditionalGaussian:
    """Newton's method in a trust region."""

    def compute_conditional_potential(others: Float[Array, " other"]) -> Scalar:
        return potential((axis, *others))

    def take_step(_: Array, state: tuple[_ConditionalGaussian, Scalar]) -> tuple[_ConditionalGaussian, Scalar]:
        best, radius = state
        step_length = jnp.abs(best.newton_step).max(initial=1e-6)
        trial = best.mode + best.newton_step * jnp.minimum(1, radius / step_length)
        (value, gradient), derivative = jax.linearize(jax.value_and_grad(compute_conditional_potential), trial)
        factor = _compute_inverse_root(jax.vmap(derivative)(jnp.eye(trial.size))[1])
        newton_step = -(factor * (factor * gradient[:, None]).sum(axis=0)).sum(axis=1)
        is_accepted = (value <= best.potential + 1e-3) & jnp.isfinite(value + newton_step.sum())
        candidate = _ConditionalGaussian(value, trial, factor, newton_step)
        best = jax.tree.map(partial(jnp.where, is_accepted), candidate, best)
        return best, jnp.where(is_accepted, 1.5 * radius, jnp.minimum(radius, step_length) / 4)

    infinity = jnp.asarray(jnp.inf, initial_mode.dtype)
    initial = _ConditionalGaussian(infinity, initial_mode, jnp.eye(initial_mode.size), jnp.zeros_like(initial_mode))
    if initial_mode.size == 0:
        return initial._replace(potential=jnp.fmin(potential((axis,)), infinity))  # NaN becomes infinity
    return lax.fori_loop(0, step_count, take_step, (initial, jnp.ones_like(axis)))[0]


def _compute_inverse_root(hessian: Float[Array, "other other"]) -> Float[Array, "other other"]:
    """Gram–Schmidt in the Hessian's inner product. Unlike Cholesky it tolerates negative curvature, and it fuses."""
    columns, column_indices = jnp.eye(len(hessian)), np.arange(len(hessian))
    for index in column_indices:
        column = columns[:, index]
        products = (columns * (hessian * column).sum(axis=1)[:, None]).sum(axis=0)
        curvature = jnp.abs(products[index]) + 1e-6
        columns -= column[:, None] * jnp.where(column_indices > index, products / curvature, 0)
        columns *= jnp.where(column_indices == index, lax.rsqrt(curvature), 1)
    return columns


def _compute_quantiles(axis: Float[Array, " knot"], log_density: Float[Array, " knot"]) -> Float[Array, " knot"]:
    """The knots' quantiles under the density, whose logarithm is taken to be piecewise linear."""
    log_density = jnp.maximum(log_density - log_density.max(), -1e4)
    # A margin beyond each end lets an interval that was too narrow grow.
    margin = (axis[-1] - axis[0]) / 4
    nodes = jnp.concatenate([axis[:1] - margin, axis, axis[-1:] + margin])
    edges = jnp.append(
        nodes[:-1, None] + jnp.diff(nodes)[:, None] * np.arange(0, 1, axis.size / _CELL_COUNT), nodes[-1]
    )
    cell_log_density = _interpolate_rows((edges[1:] + edges[:-1]) / 2, axis, log_density).clip(max=0)
    mass = jnp.exp(cell_log_density - cell_log_density.max()) * jnp.diff(edges) + 1e-30
    # Each tail is summed from its own end, where float32 can still distinguish it from zero.
    below, above = jnp.cumsum(mass)[:-1], jnp.cumsum(mass[::-1])[-2::-1]
    deviates = ndtri(jnp.minimum(below, above) / mass.sum()) * jnp.sign(above - below)
    deviates += 1e-4 * jnp.linspace(-1, 1, deviates.size)
    knots = jnp.linspace(-_MAX_KNOT, _MAX_KNOT, axis.size)
    quantiles = _interpolate_rows(jnp.clip(knots, deviates[0], deviates[-1]), deviates, edges[1:-1])
    return quantiles + 0.01 * (quantiles[-1] - quantiles[0]) * knots / _MAX_KNOT  # strictly increasing, so invertible


def _interpolate_rows(
    x: Float[Array, " point"], nodes: Float[Array, " node"], values: Float[Array, "node *column"]
) -> Float[Array, "point *column"]:
    """Linear in the rows of `values`, and beyond the ends as well, where `jnp.interp` is constant."""
    left = (x[:, None] >= nodes[1:-1]).sum(axis=1)
    fraction = (x - nodes[left]) / (nodes[left + 1] - nodes[left])
    return values[left] + jnp.expand_dims(fraction, range(1, values.ndim)) * (values[left + 1] - values[left])
