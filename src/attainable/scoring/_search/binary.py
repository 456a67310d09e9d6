"""The compiled searches for binary rules: from stacked priors and (prior index, power) pairs to columns of results."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from attainable._jax.float64 import jit_float64
from attainable._jax.trace_cache import register_result_type
from attainable.scoring._core import payouts
from attainable.scoring._core.arrays import HostOrTraced, MeshValues, Scalar
from attainable.scoring._core.index_results import compute_log_errors
from attainable.scoring._core.integrals import Integrals
from attainable.scoring._core.mesh import LOGIT_99_PERCENT
from attainable.scoring._core.priors import Prior, build_mesh
from attainable.scoring._core.rule import Rule
from attainable.scoring._search.config import SolverConfig
from attainable.scoring._search.free import search_all_rules
from attainable.scoring._search.limits import Limits, LossConstraint
from attainable.scoring._search.parametric import (
    Problem,
    Solution,
    Tolerances,
    select_best,
    select_optimiser,
    solve_problem,
)
from attainable.scoring._search.status import SearchStatus
from attainable.scoring.families import LogCurvatureFunction, spline

Pairs = Float[Array, "case 2"]


@register_result_type
class SearchResult(NamedTuple):
    """The columns of a batch of searches.

    Attributes:
        log_h: The normalised rule.
        log_index: Its log Ind^ℓ.
        log_errors: As for `IndexResult.from_log_errors`, at the same expense.
        max_loss: The rule's.
        distance: As for `Design`.
        objective: The value that was minimised.
        status: A `SearchStatus`.
        parameters: The leaves of the family's parameters.
    """

    log_h: Float[HostOrTraced, "case ..."]
    log_index: Float[HostOrTraced, " case"]
    log_errors: Float[HostOrTraced, "case 4"]
    max_loss: Float[HostOrTraced, " case"]
    distance: Float[HostOrTraced, " case"]
    objective: Float[HostOrTraced, " case"]
    status: Int[HostOrTraced, " case"]
    parameters: list[Float[HostOrTraced, "case ..."]]


def solve_cases(
    config: SolverConfig, is_nodewise: bool, width: int, priors: Prior, pairs: Pairs, limits: Limits, starts: Any
) -> tuple[Float[Array, "prior edge"], SearchResult]:
    """The best rule for each pair: each prior's mesh, and the results.

    The free family is searched node by node if `is_nodewise`, and otherwise through `build_flexible_family`.
    `width` pairs are searched in lockstep.
    """
    tables = jax.vmap(partial(build_integrals, config))(priors)

    def solve_case(pair: Float[Array, " 2"]) -> SearchResult:
        (integrals, prior), power = _get_case((tables, priors), pair)
        if is_nodewise:
            log_h, status = search_all_rules(integrals, power, limits, config.optimiser, config.steps)
            objective = compute_log_costs(integrals, power, limits, log_h).max()
            return summarize_solution(integrals, power, limits, log_h, Solution((), objective, jnp.zeros(()), status))
        compute_log_h, case_starts = bind_family(config, integrals, power, limits, starts)
        compute_objectives = partial(compute_log_costs, integrals, power, limits)
        problem = build_problem(config, compute_log_h, compute_objectives, integrals, prior, power, limits)
        best = _solve_from_starts(config, problem, compute_log_h, case_starts, integrals, limits)
        return summarize_solution(integrals, power, limits, compute_log_h(best.parameters), best)

    return tables.mesh.edges, jax.lax.map(solve_case, pairs, batch_size=width if width > 1 else None)


def solve_minimax(
    config: SolverConfig, priors: Prior, pairs: Pairs, limits: Limits, starts: Any
) -> tuple[Float[Array, "prior edge"], SearchResult]:
    """As `solve_cases`, but every row describes one rule: that with the best worst ratio to the optimum."""
    mesh = build_mesh(priors, config.family.breakpoints if config.family else ())
    tables = jax.vmap(Integrals.from_prior, (0, None))(priors, mesh)
    (first, first_prior), first_power = _get_case((tables, priors), pairs[0])
    cases = jax.vmap(partial(_get_case, tables))(pairs)

    expense_only = Limits(limits.budget, None, jnp.zeros(()))
    optima, _ = jax.vmap(partial(search_all_rules, limits=expense_only))(*cases)
    min_costs = jax.vmap(compute_log_costs, (0, 0, None, 0))(*cases, limits, optima).max(axis=1, keepdims=True)

    def compute_regrets(log_h: MeshValues) -> Float[Array, " objective"]:
        return (jax.vmap(compute_log_costs, (0, 0, None, None))(*cases, limits, log_h) - min_costs).ravel()

    if config.family is None:
        basis = optima[:: len(pairs) // len(priors.a)]  # one for each prior
        if limits.max_loss is not None or limits.budget is not None:
            powers = jnp.stack([pairs[:, 1].min(), pairs[:, 1].max()])
            basis = jnp.concatenate([*jax.vmap(lambda power: _search_basis(first, power, limits))(powers), basis])
        compute_log_h, starts = build_flexible_family(first, basis)
    else:
        compute_log_h = config.family.bind_logits(mesh.z)
    problem = build_problem(config, compute_log_h, compute_regrets, first, first_prior, first_power, limits)
    best = _solve_from_starts(config, problem, compute_log_h, starts, first, limits)
    log_h = compute_log_h(best.parameters)
    return tables.mesh.edges, jax.vmap(summarize_solution, (0, 0, None, None, None))(*cases, limits, log_h, best)


def build_integrals(config: SolverConfig, prior: Prior) -> Integrals:
    return Integrals.from_prior(prior, build_mesh(prior, config.family.breakpoints if config.family else ()))


def bind_family(
    config: SolverConfig, integrals: Integrals, power: Scalar, limits: Limits, starts: Any
) -> tuple[LogCurvatureFunction, Any]:
    """The family on this mesh, and its stack of starts."""
    if config.family is None:
        return build_flexible_family(integrals, _search_basis(integrals, power, limits))
    return config.family.bind_logits(integrals.mesh.z), starts


def build_flexible_family(
    integrals: Integrals, basis: Float[Array, "rule panel node"]
) -> tuple[LogCurvatureFunction, Any]:
    """A spline plus a combination of nodewise optima, which supply the kinks and jumps. It starts at the first one."""
    compute_spline = spline().bind_logits(integrals.mesh.z)
    start = spline().start | {"weights": jnp.eye(len(basis))[0]}

    def compute_log_h(parameters: dict[str, Array]) -> MeshValues:
        return compute_spline(parameters) + jnp.tensordot(parameters["weights"], basis, 1)

    return compute_log_h, jax.tree.map(lambda leaf: jnp.asarray(leaf, float)[None], start)


def build_problem(
    config: SolverConfig,
    compute_log_h: LogCurvatureFunction,
    compute_objectives: Callable[[MeshValues], Float[Array, " objective"]],
    integrals: Integrals,
    prior: Prior,
    power: Scalar,
    limits: Limits,
) -> Problem:
    def evaluate_parameters(parameters: Any) -> tuple[Array, Array]:
        log_h = compute_log_h(parameters)
        values = compute_objectives(log_h), limits.compute_violations(integrals, log_h)
        if not config.has_rule_functions:
            return values
        log_h -= integrals.with_tail_penalty().compute_log_pay(log_h)
        rule = Rule(integrals.mesh, log_h, prior, "candidate", zero_per_outcome=limits.budget is not None)
        return config.apply_rule_functions(rule, power, *values)

    return evaluate_parameters


def compute_log_costs(
    integrals: Integrals, power: Scalar, limits: Limits, log_h: MeshValues
) -> Float[Array, " kernel"]:
    """log of each expense needed to reach a fixed error, up to a constant. Its curvature is similar at all powers."""
    kernels = limits.get_expense_kernels(integrals) + integrals.tail_penalty[None]
    log_error = integrals.with_tail_penalty().compute_log_error(log_h, power)
    return 4 / power * log_error + integrals.compute_log_integrals(kernels, log_h)


def mark_invalid_solution(solution: Solution, integrals: Integrals, limits: Limits, log_h: MeshValues) -> Solution:
    """Give a solution whose integrals cannot be trusted an infinite objective, and the status that says why."""
    is_finite = jnp.isfinite(limits.compute_log_expense(integrals, log_h, check_tails=True))
    failure = jnp.where(is_finite, int(SearchStatus.UNRESOLVED), int(SearchStatus.DIVERGENT))
    is_valid = is_finite & integrals.is_resolved(log_h)
    return solution._replace(
        objective=jnp.where(is_valid, solution.objective, jnp.inf),
        status=jnp.maximum(solution.status, jnp.where(is_valid, 0, failure)),
    )


def summarize_solution(
    integrals: Integrals, power: Scalar, limits: Limits, log_h: MeshValues, solution: Solution
) -> SearchResult:
    """Return one row."""
    log_h = integrals.normalize_curvature(log_h)
    log_errors = compute_log_errors(integrals, log_h, power)
    log_index = log_errors[0]
    if limits.budget is None:
        optimum = integrals.normalize_curvature(integrals.compute_optimum(power))
        rules, origins = jnp.stack([log_h, optimum]), jnp.full(2, integrals.logit_mean)
    else:
        rules = jnp.stack([log_h, integrals.compute_budget_optimum(power), jnp.zeros_like(log_h)])
        rules += jnp.log(limits.budget) - jax.vmap(integrals.compute_log_range)(rules)[:, None, None]
        log_errors = jnp.append(jax.vmap(lambda rule: integrals.compute_log_error(rule, power, True))(rules), jnp.nan)
        origins = jnp.array([jnp.inf, -jnp.inf])
    mesh = integrals.mesh
    slopes = payouts.compute_slopes(mesh.z, rules[0]) - payouts.compute_slopes(mesh.z, rules[1])
    differences = jax.vmap(payouts.integrate_to_edges, (None, 0, 0))(mesh, slopes, origins)
    distance = jnp.where(jnp.abs(mesh.edges) <= LOGIT_99_PERCENT, jnp.abs(differences).max(axis=0), 0).max()
    max_loss = jnp.exp(integrals.compute_log_losses(log_h, check_tails=True).max())
    status = jnp.maximum(solution.status, jnp.where(jnp.isfinite(log_index), 0, int(SearchStatus.DIVERGENT)))
    parameters = jax.tree.leaves(solution.parameters)
    return SearchResult(log_h, log_index, log_errors, max_loss, distance, solution.objective, status, parameters)


@jit_float64
def compute_min_feasible_losses(priors: Prior) -> Float[Array, " prior"]:
    def compute_min_loss(prior: Prior) -> Scalar:
        return LossConstraint(Integrals.from_prior(prior, build_mesh(prior)), jnp.array(jnp.inf)).min_feasible_loss

    return jax.vmap(compute_min_loss)(priors)


def _search_basis(integrals: Integrals, power: Scalar, limits: Limits) -> Float[Array, "rule panel node"]:
    """The nodewise optima under the max loss and under the budget. The first satisfies the max loss."""
    variants = [limits] if limits.budget is None or limits.max_loss is None else [limits._replace(budget=None), limits]
    return jnp.stack([search_all_rules(integrals, power, variant)[0] for variant in variants])


def _solve_from_starts(
    config: SolverConfig,
    problem: Problem,
    compute_log_h: LogCurvatureFunction,
    starts: Any,
    integrals: Integrals,
    limits: Limits,
) -> Solution:
    def solve_start(start: Any) -> Solution:
        optimiser = config.optimiser or select_optimiser(start)
        solution = solve_problem(problem, start, optimiser, config.steps, Tolerances())
        return mark_invalid_solution(solution, integrals, limits, compute_log_h(solution.parameters))

    return select_best(jax.vmap(solve_start)(starts))


def _get_case(stack: Any, pair: Float[Array, " 2"]) -> tuple[Any, Scalar]:
    return jax.tree.map(lambda leaf: leaf[pair[0].astype(int)], stack), pair[1]
