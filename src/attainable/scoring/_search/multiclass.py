"""The compiled search for rules with several outcomes.

The error is an average over quasi-Monte Carlo nodes, but the separable part's expected pay is exact, through each
outcome's marginal prior. So curvature between the nodes always counts towards the expected pay.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.nn import log_sigmoid, logsumexp
from jaxtyping import Float, Int

from attainable._jax.trace_cache import register_result_type
from attainable.scoring._core import payouts
from attainable.scoring._core.arrays import HostOrTraced, Scalar
from attainable.scoring._core.integrals import Integrals
from attainable.scoring._core.mesh import NODES, compute_log_variance
from attainable.scoring._multiclass import formulas
from attainable.scoring._multiclass.dirichlet import Dirichlet
from attainable.scoring._multiclass.formulas import Coupling, Rows, TableFormula
from attainable.scoring._multiclass.index import compute_log_error
from attainable.scoring._multiclass.normalization import compute_coupling_pay
from attainable.scoring._multiclass.payout_range import bound_max_losses
from attainable.scoring._multiclass.rule import MulticlassRule
from attainable.scoring._search.binary import build_integrals
from attainable.scoring._search.config import SolverConfig
from attainable.scoring._search.limits import Limits, compute_floor_shape
from attainable.scoring._search.parametric import Tolerances, select_best, solve_problem
from attainable.scoring.families import Family, LogCurvatureFunction, spline

SEARCH_SEED = 0
_TOLERANCES = Tolerances(target=1e-4, accepted=1e-3, max_iterations=12)
# If R″ ∝ x^a near 0, a correct certain forecast has a finite reward for a > −2, and every loss is finite for a > −1.
_MIN_TAIL_EXPONENT, _MIN_BOUNDED_TAIL_EXPONENT = -1.9, -0.95
_TAIL_SCALE = 2.5
_RANGE_TEMPERATURE = 1e-3
_BLOCK_COUNT, _PLANE_COUNT = 1, 32

Tables = Float[Array, "table panel node"]


@register_result_type
class MulticlassResult(NamedTuple):
    """A rule whose expected pay on the search's nodes is 1. The other fields are as in `SearchResult`."""

    formula: TableFormula
    log_index: Float[HostOrTraced, ""]
    objective: Float[HostOrTraced, ""]
    status: Int[HostOrTraced, ""]
    parameters: list[Float[HostOrTraced, "..."]]


def get_default_start(limits: Limits) -> dict[str, Any]:
    """The start of the `free` family: R″ ∝ x^−1.4, or x^−0.7 if the losses must be finite.

    Where R″ is negligible its logarithm has no gradient, so a start with a flat tail can end at a false minimum.
    """
    exponents = np.array([-0.7 if limits.is_bounded else -1.4, 0])
    tails = np.log(np.expm1((exponents - _get_min_tail_exponent(limits)) / _TAIL_SCALE))
    return {"coefficients": spline().start["coefficients"], "kink": 0.0, "tails": tails}


def initialize_coupling(prior: Dirichlet, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Random planes, as functions of the standardised probabilities, with a small weight."""
    shape = (_BLOCK_COUNT, _PLANE_COUNT)
    slopes = random.normal(size=(*shape, prior.outcome_count)) * 4 / np.sqrt(prior.outcome_count)
    return {"log_weights": np.full(_BLOCK_COUNT, -3.0), "slopes": slopes, "offsets": random.normal(size=shape)}


def solve_multiclass(
    config: SolverConfig,
    concentration: tuple[float, ...] | None,
    prior: Dirichlet,
    log_p: Rows,
    power: Scalar,
    limits: Limits,
    starts: dict[str, Any],
) -> MulticlassResult:
    """Search from each start, and return the best rule.

    Args:
        config: Its family gives each table's R″.
        concentration: The prior's, as constants, if a user's function needs them.
        prior: Over the true probabilities.
        log_p: The nodes.
        power: ℓ.
        limits: The floor is added to the family's R″.
        starts: A stack of `log_weights` and `tables`, each with a row for each table, and optionally `coupling`.
    """
    table_count, outcome_count = starts["log_weights"].shape[1], prior.outcome_count
    marginals = prior.get_marginals(table_count)
    integrals = jax.vmap(lambda marginal: build_integrals(config, marginal))(marginals)
    node_z = formulas.split_by_table(formulas.compute_outcome_logits(log_p), table_count)
    mesh_z = jax.vmap(lambda table: table.mesh.z)(integrals)
    z = jnp.concatenate([mesh_z.reshape(table_count, -1), node_z.reshape(table_count, -1)], axis=1)
    compute_log_h = _bind_tables(config.family, z, marginals, limits)
    floor_shape, node_variance = compute_floor_shape(z), jnp.exp(compute_log_variance(node_z))
    log_variance, p = formulas.compute_log_total_variance(log_p), jnp.exp(log_p)
    measure_tables = _TableMeasure(integrals, outcome_count, limits)
    brier_expense, brier_losses = measure_tables(jnp.zeros_like(mesh_z))
    log_floor = jnp.log(limits.min_curvature + 1e-300) - brier_expense.max() - jax.nn.relu(brier_losses.max(initial=0))

    def split_points(values: Float[Array, "table point"]) -> tuple[Tables, Array]:
        return values[:, : mesh_z[0].size].reshape(mesh_z.shape), values[:, mesh_z[0].size :].reshape(node_z.shape)

    def evaluate_member(parameters: dict[str, Any]) -> tuple[TableFormula, Scalar, Array, Array]:
        """The normalised formula, its log Ind^ℓ, the objectives and the constraints."""
        log_h = compute_log_h(parameters["tables"]) + parameters["log_weights"][:, None]
        log_h -= measure_tables(split_points(log_h)[0])[0].max()
        coupling, coupling_pay = None, jnp.zeros(())
        if "coupling" in parameters:
            coupling = _build_coupling(parameters["coupling"], prior)
            coupling_pay = compute_coupling_pay(coupling, prior.mean, p)
        floor = log_floor + jnp.log1p(coupling_pay) - jnp.log1p(-limits.min_curvature) + floor_shape
        h = jnp.exp(split_points(log_h)[1]) + jnp.exp(split_points(floor)[1])
        tables = jnp.logaddexp(split_points(log_h)[0], split_points(floor)[0])
        log_trace = formulas.add_coupling(jnp.log((h * node_variance).sum(axis=(0, 1))), coupling, log_p)
        log_error = compute_log_error(log_variance, log_trace, power)
        log_expenses, violations = measure_tables(tables)
        log_pay = jnp.log(jnp.exp(measure_tables.compute_log_pay(tables)) + coupling_pay)
        if coupling is not None:
            coupling, log_expenses = coupling._replace(log_weights=coupling.log_weights - log_pay), log_pay[None]
        formula = TableFormula(integrals.mesh, tables - log_pay, coupling)
        return formula, log_error + power / 4 * log_pay, 4 / power * log_error + log_expenses, violations

    def evaluate_parameters(parameters: dict[str, Any]) -> tuple[Array, Array]:
        formula, _, objectives, violations = evaluate_member(parameters)
        if not config.has_rule_functions:
            return objectives, violations
        rule = MulticlassRule(formula, jnp.ones(()), Dirichlet(np.array(concentration)), "candidate")
        return config.apply_rule_functions(rule, power, objectives, violations)

    optimiser = config.optimiser or optax.lbfgs(memory_size=20)
    best = select_best(
        jax.lax.map(
            lambda start: solve_problem(evaluate_parameters, start, optimiser, config.steps, _TOLERANCES), starts
        )
    )
    formula, log_index, _, _ = evaluate_member(best.parameters)
    return MulticlassResult(formula, log_index, best.objective, best.status, jax.tree.leaves(best.parameters))


class _TableMeasure(NamedTuple):
    """The expense and the maximum losses of a separable rule."""

    integrals: Integrals
    outcome_count: int
    limits: Limits

    def __call__(self, log_h: Tables) -> tuple[Float[Array, " objective"], Float[Array, " constraint"]]:
        """The logarithms of the expenses, and of the maximum losses over their limit."""
        log_pay = self.compute_log_pay(log_h)
        if not self.limits.is_bounded:
            return log_pay[None], jnp.zeros(0)
        ranges, baselines = self._compute_ranges(log_h - log_pay)
        max_loss = self.limits.max_loss
        violations = jnp.zeros(0) if max_loss is None else jnp.log((ranges - baselines) / max_loss)
        return (log_pay[None] if self.limits.budget is None else log_pay + jnp.log(ranges)), violations

    def compute_log_pay(self, log_h: Tables) -> Scalar:
        log_pays = jax.vmap(lambda table, values: table.with_tail_penalty().compute_log_pay(values))(
            self.integrals, log_h
        )
        return logsumexp(log_pays) + np.log(self.outcome_count / len(log_h))

    def _compute_ranges(self, log_h: Tables) -> tuple[Float[Array, " table"], Float[Array, " table"]]:
        """A smooth bound on the loss when each outcome happens, and the loss on forecasting the prior's mean."""

        def integrate_table(table: Integrals, values: Array) -> tuple[Array, ...]:
            mesh = table.mesh
            slopes = payouts.compute_slopes(mesh.z, values + table.tail_penalty, max_log_slope=30)
            polynomials = -payouts.integrate_to_polynomials(mesh, slopes[0], jnp.array(-jnp.inf))
            negative = polynomials @ np.vander(NODES, polynomials.shape[1], increasing=True).T
            masses, (is_below, is_above) = jnp.abs(slopes) * mesh.weights[None], table.side_masks
            at_mean = (masses[1] * is_above).sum(), (masses[0] * is_below).sum()
            is_inner = jnp.abs(mesh.z) < 20  # the polynomials are inaccurate on the wide outer panels
            negative = jnp.where(is_inner, negative, jnp.where(mesh.z > 0, masses[0].sum(), 0))
            return masses[1].sum(), negative.ravel(), jax.nn.sigmoid(mesh.z).ravel(), *at_mean

        positive, negative, x, positive_at_mean, negative_at_mean = jax.vmap(integrate_table)(self.integrals, log_h)
        temperature = _RANGE_TEMPERATURE * positive.mean() / np.sqrt(self.outcome_count)
        baselines = positive_at_mean - negative_at_mean + self.outcome_count * negative_at_mean.mean()
        return bound_max_losses(positive, negative, x, self.outcome_count, temperature), baselines


def _get_min_tail_exponent(limits: Limits) -> float:
    return _MIN_BOUNDED_TAIL_EXPONENT if limits.is_bounded else _MIN_TAIL_EXPONENT


def _bind_tables(
    family: Family | None, z: Float[Array, "table point"], marginals: Any, limits: Limits
) -> LogCurvatureFunction:
    """The `free` family is a spline in the standardised logit, with a kink at the prior's mean and power-law tails."""
    if family is not None:
        return lambda parameters: jax.vmap(lambda row, logits: family.bind_logits(logits)(row))(parameters, z)
    a, b = marginals.a, marginals.b
    # The spline's knots are densest within one standard deviation of the mean.
    u = (z - jnp.log(a / b)) * 2.5 / jnp.sqrt(1 / jnp.maximum(a, 0.5) + 1 / jnp.maximum(b, 0.5))
    splines, kink = [spline().bind_logits(row) for row in u], jnp.exp(-jnp.abs(u))
    tails = jnp.stack([log_sigmoid(z), log_sigmoid(-z)], axis=1)

    def compute_log_h(parameters: dict[str, Array]) -> Float[Array, "table point"]:
        exponents = _get_min_tail_exponent(limits) + _TAIL_SCALE * jax.nn.softplus(parameters["tails"])
        rows = [
            compute_spline(spline().start | {"coefficients": coefficients})
            for compute_spline, coefficients in zip(splines, parameters["coefficients"], strict=True)
        ]
        return jnp.stack(rows) + parameters["kink"][:, None] * kink + (exponents[:, :, None] * tails).sum(axis=1)

    return compute_log_h


def _build_coupling(parameters: dict[str, Array], prior: Dirichlet) -> Coupling:
    mean = prior.mean
    slopes = parameters["slopes"] / jnp.sqrt(mean * (1 - mean) / (prior.concentration.sum() + 1))[None, None]
    return Coupling(parameters["log_weights"], slopes, parameters["offsets"] - slopes @ mean)
