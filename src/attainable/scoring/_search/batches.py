"""The host's side of a search: running one family's compiled solver, and reading a `Design` from its results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from attainable._jax.array_api import pad_rows
from attainable._jax.cores import count_usable_cores
from attainable._jax.devices import get_configured_platform
from attainable._jax.threads import map_in_threads
from attainable.scoring._core.priors import stack_priors
from attainable.scoring._core.rule import Rule, build_rule
from attainable.scoring._multiclass import index as multiclass_index
from attainable.scoring._multiclass.normalization import compute_pay
from attainable.scoring._multiclass.rule import AnyRule, MulticlassRule
from attainable.scoring._search import binary, finite_cost, multiclass
from attainable.scoring._search.binary import SearchResult
from attainable.scoring._search.comparison import summarize_rule
from attainable.scoring._search.config import SolverConfig, compile_solver
from attainable.scoring._search.designs import Design, SweepColumns
from attainable.scoring._search.limits import Limits
from attainable.scoring._search.status import SearchStatus

Edges = Float[np.ndarray, "prior edge"]

# A batch runs until its slowest search ends, so only an accelerator gains from a wide one.
_CPU_VMAP_WIDTH, _ACCELERATOR_VMAP_WIDTH = 4, 16384
_MIN_SHARD_SIZE = 16
_RESTART_SCALE = 0.5
_MAX_OVERFITTING = 0.02
_MULTICLASS_RESTARTS = 4
_MIN_LOG2_NODES, _DEFAULT_LOG2_NODES, _MAX_LOG2_NODES = 12, 14, 16


class Cases(NamedTuple):
    """Every pair of a prior and a power, and what they share."""

    priors: Sequence[Any]
    prior_indices: Int[np.ndarray, " case"]
    powers: Float[np.ndarray, " case"]
    limits: Limits
    cost: float | None

    @property
    def pairs(self) -> Float[np.ndarray, "case 2"]:
        return np.column_stack([self.prior_indices, self.powers])


@dataclass(frozen=True)
class FamilySearch:
    """How to search one family. `restarts` of None is the family's default."""

    name: str
    config: SolverConfig
    restarts: int | None
    seed: int

    def build_starts(self, start: Any, default_count: int) -> Any:
        """A stack of `start` and random perturbations of it."""
        random, count = np.random.default_rng(self.seed), self.restarts or default_count

        def perturb_leaf(leaf: Any) -> np.ndarray:
            noise = random.normal(scale=_RESTART_SCALE, size=(count - 1, *np.shape(leaf)))
            return np.asarray(leaf, float) + np.concatenate([np.zeros((1, *np.shape(leaf))), noise])

        return jax.tree.map(perturb_leaf, start)

    @property
    def binary_starts(self) -> Any:
        family = self.config.family
        return family and self.build_starts(family.start, family.restarts)


@dataclass(frozen=True)
class Batch:
    """One family's results, with a row for each case.

    Attributes:
        search: The family.
        cases: The rows.
        result: The columns.
        get_rule: From a row's index to its rule.
        parameter_structure: The pytree structure of `result.parameters`, or None if they are not reported.
        is_worst_case: As for `Design`.
    """

    search: FamilySearch
    cases: Cases
    result: SearchResult
    get_rule: Callable[[int], AnyRule]
    parameter_structure: Any
    is_worst_case: bool = False

    @property
    def columns(self) -> SweepColumns:
        cases, result = self.cases, self.result
        with np.errstate(invalid="ignore"):
            ratio = np.exp((result.log_errors[:, 1] - result.log_errors[:, 0]) / cases.powers)
        metric_columns = (result.log_index, ratio, result.distance, result.max_loss, result.status)
        return SweepColumns(np.full(len(ratio), self.search.name), cases.prior_indices, cases.powers, *metric_columns)

    def build_design(self, row: int) -> Design:
        cases, result = self.cases, _take_rows(self.result, row)
        return Design(
            rule=self.get_rule(row),
            family=self.search.name,
            parameters=self.parameter_structure and self.parameter_structure.unflatten(result.parameters),
            prior=cases.priors[cases.prior_indices[row]],
            power=float(cases.powers[row]),
            log_index=float(result.log_index),
            log_errors=result.log_errors,
            distance=float(result.distance),
            max_loss=float(result.max_loss),
            status=SearchStatus(result.status),
            budget=cases.limits.budget,  # type: ignore[arg-type]
            cost=cases.cost,
            objective=None if self.search.config.objective is None else float(result.objective),
            is_worst_case=self.is_worst_case,
        )


def search_binary(search: FamilySearch, cases: Cases) -> Batch:
    config, limits = search.config, cases.limits

    def solve_all(is_nodewise: bool) -> tuple[Edges, SearchResult]:
        edges, result = _solve_in_shards(search, cases, is_nodewise)
        return edges, result if config.family else result._replace(parameters=[])

    is_nodewise = config.family is None and not config.has_rule_functions
    edges, result = solve_all(is_nodewise)
    # Under a budget the nodewise search ignores the max loss, which is seldom an active constraint then.
    if is_nodewise and None not in (limits.budget, limits.max_loss) and (result.max_loss > limits.max_loss).any():
        is_over = result.max_loss > limits.max_loss
        result = jax.tree.map(lambda new, old: np.where(is_over, new.T, old.T).T, solve_all(False)[1], result)
    batch = _build_binary_batch(search, cases, edges, result)
    if cases.cost is None:
        return batch
    rows = [_refine_at_cost(batch, edges, row) for row in range(len(cases.powers))]
    return _build_binary_batch(search, cases, edges, _stack_rows(rows))


def search_worst_case(search: FamilySearch, cases: Cases) -> Batch:
    """One row, with the worst case's metrics and the rule as normalised under the first prior."""
    solver = compile_solver(binary.solve_minimax, search.config)
    edges, result = solver(stack_priors(cases.priors), cases.pairs, cases.limits, search.binary_starts)
    batch = _build_binary_batch(search, cases, edges, result)
    rule, worst = replace(batch.get_rule(0), name=f"{search.name} worst case"), [batch.columns.ratio.argmin()]
    cases = cases._replace(prior_indices=cases.prior_indices[worst], powers=cases.powers[worst])
    result = _take_rows(result, worst)._replace(max_loss=result.max_loss[:1])
    return Batch(search, cases, result, lambda _: rule, batch.parameter_structure, is_worst_case=True)


def search_multiclass(search: FamilySearch, cases: Cases) -> Batch:
    """Each case is a separate call, since the number of tables depends on the prior's symmetry."""
    solved = [
        _solve_multiclass_case(search, cases.priors[index], power, cases.limits)
        for index, power in zip(cases.prior_indices, cases.powers, strict=True)
    ]
    rules, rows, structures = zip(*solved, strict=True)
    if search.config.family is None or len({prior.is_symmetric or prior.outcome_count for prior in cases.priors}) > 1:
        rows, structures = tuple(row._replace(parameters=[]) for row in rows), (None,)
    return Batch(search, cases, _stack_rows(rows), rules.__getitem__, structures[0])


def _solve_in_shards(search: FamilySearch, cases: Cases, is_nodewise: bool) -> tuple[Edges, SearchResult]:
    """One call on an accelerator. On a CPU a large sweep has one call for each core, with every n-th case."""
    case_count, is_on_cpu = len(cases.powers), (get_configured_platform() or jax.default_backend()) == "cpu"
    thread_count = count_usable_cores() if is_on_cpu else 1
    shard_count = min(max(case_count // _MIN_SHARD_SIZE, 1), thread_count)
    width = min(case_count, _CPU_VMAP_WIDTH if is_on_cpu else _ACCELERATOR_VMAP_WIDTH)
    # Padding to whole batches avoids compiling a remainder.
    pairs = pad_rows(cases.pairs, case_count + -case_count % (shard_count * width))
    solver = compile_solver(binary.solve_cases, search.config, is_nodewise, width)
    priors, starts = stack_priors(cases.priors), search.binary_starts

    def solve_shard(index: int) -> tuple[Edges, SearchResult]:
        return solver(priors, pairs[index::shard_count], cases.limits, starts)

    def interleave_shards(*parts: np.ndarray) -> np.ndarray:
        return np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:]) if shard_count > 1 else parts[0]

    edges, results = zip(*map_in_threads(solve_shard, range(shard_count), thread_count), strict=True)
    return edges[0], _take_rows(jax.tree.map(interleave_shards, *results), slice(case_count))


def _solve_multiclass_case(
    search: FamilySearch, prior: Any, power: float, limits: Limits, log2_nodes: int | None = None
) -> tuple[MulticlassRule, SearchResult, Any]:
    """A search that overfits its quadrature nodes is repeated once on more of them."""
    config, table_count = search.config, 1 if prior.is_symmetric else prior.outcome_count
    table_start = config.family.start if config.family else multiclass.get_default_start(limits)
    tables = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (table_count, *np.shape(leaf))), table_start)
    start = {"log_weights": np.zeros(table_count), "tables": tables}
    if search.name == "convex":
        start["coupling"] = multiclass.initialize_coupling(prior, np.random.default_rng(search.seed))
    concentration = tuple(prior.concentration.tolist()) if config.has_rule_functions else None
    is_small = table_count == 1 and "coupling" not in start and prior.outcome_count <= 4
    log2_nodes = log2_nodes or (_MIN_LOG2_NODES if is_small else _DEFAULT_LOG2_NODES)
    log_p = prior.generate_nodes(log2_nodes, multiclass.SEARCH_SEED)
    starts = search.build_starts(start, _MULTICLASS_RESTARTS if config.family else 1)
    solver = compile_solver(multiclass.solve_multiclass, config, concentration)
    solution: multiclass.MulticlassResult = solver(prior, log_p, power, limits, starts)
    formula = solution.formula
    rule = MulticlassRule(formula, np.float64(1 / compute_pay(formula, prior)), prior, f"{search.name} ℓ={power:g}")
    log_errors = multiclass_index.compute_log_errors(rule, np.float64(power))
    log_index, status, max_loss = log_errors[0], int(solution.status), rule.max_loss
    if limits.budget is not None:
        log_errors = log_errors + power / 4 * np.log(multiclass_index.get_payout_ranges(rule) / limits.budget)
    failures = {
        SearchStatus.OVERFITTED: log_index - solution.log_index > power * _MAX_OVERFITTING,
        SearchStatus.DIVERGENT: not np.isfinite(log_errors[0]),
        SearchStatus.INFEASIBLE: limits.max_loss is not None and max_loss > limits.max_loss,
    }
    status = max(status, *(code * bool(has_failed) for code, has_failed in failures.items()))
    if status == SearchStatus.OVERFITTED and log2_nodes < _MAX_LOG2_NODES:
        return _solve_multiclass_case(search, prior, power, limits, _MAX_LOG2_NODES)
    objective = solution.objective if config.objective else log_errors[0]
    row = SearchResult(np.nan, log_index, log_errors, max_loss, np.nan, objective, status, solution.parameters)
    return rule, row, jax.tree.structure(start)


def _refine_at_cost(batch: Batch, edges: Edges, row: int) -> SearchResult:
    """The better, for the exact expert, of the asymptotic solution and the finite-cost search that starts from it."""
    search, cases = batch.search, batch.cases
    prior, power, limits = cases.priors[cases.prior_indices[row]], cases.powers[row], cases.limits

    def evaluate_candidate(result: SearchResult) -> tuple[SearchResult, float]:
        rule = _build_binary_rule(search, cases, edges, row, result.log_h)
        summary = summarize_rule(rule.name, rule, power, limits.budget, cases.cost)  # type: ignore[arg-type]
        return result._replace(objective=summary.error), summary.expert.flips  # type: ignore[union-attr]

    asymptotic, flip_count = evaluate_candidate(_take_rows(batch.result, row))
    horizon = 2 ** int(np.ceil(np.log2(np.clip(3 * flip_count, finite_cost.MIN_HORIZON, finite_cost.MAX_HORIZON))))
    structure = batch.parameter_structure
    start = structure and structure.unflatten([leaf[None] for leaf in map(np.asarray, asymptotic.parameters)])
    grid = finite_cost.StateGrid.from_prior(prior, power, horizon)
    solver = compile_solver(finite_cost.solve_finite_cost, search.config)
    # Mixtures are rejected, so the batch's stacking has not changed this prior's mesh.
    refined = solver(prior, power, limits, cases.cost, grid, start)
    if refined.status != SearchStatus.CONVERGED:
        return asymptotic
    refined, _ = evaluate_candidate(refined if structure else refined._replace(parameters=[]))
    return min(refined, asymptotic, key=lambda result: (result.status == SearchStatus.INFEASIBLE, result.objective))


def _build_binary_batch(search: FamilySearch, cases: Cases, edges: Edges, result: SearchResult) -> Batch:
    family = search.config.family
    structure = None if family is None else jax.tree.structure(family.start)
    return Batch(
        search, cases, result, lambda row: _build_binary_rule(search, cases, edges, row, result.log_h[row]), structure
    )


def _build_binary_rule(search: FamilySearch, cases: Cases, edges: Edges, row: int, log_h: np.ndarray) -> Rule:
    """The table is copied, so that a rule does not keep a whole sweep in memory."""
    index, name = cases.prior_indices[row], f"{search.name} ℓ={cases.powers[row]:g}"
    rule = build_rule((edges[index].copy(), log_h.copy()), cases.priors[index], name)
    return replace(rule, zero_per_outcome=cases.limits.budget is not None)


def _take_rows(result: SearchResult, rows: Any) -> SearchResult:
    return jax.tree.map(lambda column: column[np.asarray(rows) if isinstance(rows, list) else rows], result)


def _stack_rows(rows: Sequence[SearchResult]) -> SearchResult:
    return jax.tree.map(lambda *values: np.stack(values), *rows)
