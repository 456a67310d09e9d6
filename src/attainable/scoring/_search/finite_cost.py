"""The search for the rule that minimises the greedy expert's exact error at a finite cost.

That error is a step function of the rule, since each state either flips or stops. So the decision is relaxed to a
probability, sigmoid(log(gain / cost) / temperature), and the temperature is lowered in stages. After each stage the
unrelaxed error is computed, and the best rule of any stage is kept.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Float

from attainable.scoring._core import payouts
from attainable.scoring._core.arrays import HostOrTraced, MeshValues, Scalar
from attainable.scoring._core.integrals import Integrals
from attainable.scoring._core.mesh import evaluate_polynomials
from attainable.scoring._core.priors import Prior
from attainable.scoring._search import binary
from attainable.scoring._search.config import SolverConfig
from attainable.scoring._search.limits import Limits
from attainable.scoring._search.parametric import Solution, Tolerances, select_best, solve_problem
from attainable.scoring._search.status import SearchStatus

MIN_HORIZON, MAX_HORIZON = 32, 128
_TEMPERATURES = np.array([0.2, 0.1, 0.05, 0.02, 0.008])
_UNRELAXED_TEMPERATURE = 1e-9
_MAX_STAGE_STEPS = 60
_TOLERANCES = Tolerances(target=1e-4, accepted=np.inf, max_iterations=6)


class StateGrid(NamedTuple):
    """The expert's states up to a horizon. Entries with more heads than flips repeat the last valid one.

    Attributes:
        means: The posterior mean.
        errors: The posterior's ℓ-th absolute central moment, relative to the prior's.
    """

    means: Float[HostOrTraced, "flips heads"]
    errors: Float[HostOrTraced, "flips heads"]

    @classmethod
    def from_prior(cls, prior: Prior, power: float, horizon: int) -> "StateGrid":
        from attainable.scoring._expert.backward_induction import compute_absolute_moment

        flips, heads = np.mgrid[: horizon + 2, : horizon + 2]
        a, b = prior.a[0] + np.minimum(heads, flips), prior.b[0] + np.maximum(flips - heads, 0)
        errors = compute_absolute_moment(a, b, power)
        return cls(a / (a + b), errors / errors[0, 0])


def solve_finite_cost(
    config: SolverConfig, prior: Prior, power: Scalar, limits: Limits, cost: Scalar, grid: StateGrid, start: Any
) -> binary.SearchResult:
    """Return one row. `start` holds one start: the family's solution as the cost falls."""
    integrals = binary.build_integrals(config, prior)
    compute_log_h, start = binary.bind_family(config, integrals, power, limits, start)
    compute_error = partial(_compute_relaxed_error, integrals, power, limits, cost, grid)
    optimiser, steps = config.optimiser or optax.lbfgs(), min(config.steps, _MAX_STAGE_STEPS)

    def run_stage(parameters: Any, temperature: Scalar) -> tuple[Any, Solution]:
        compute_objectives = partial(compute_error, temperature)
        problem = binary.build_problem(config, compute_log_h, compute_objectives, integrals, prior, power, limits)
        solution = solve_problem(problem, parameters, optimiser, steps, _TOLERANCES)
        log_h = compute_log_h(solution.parameters)
        # Every point of a step function is a local minimum, so only the constraints can fail.
        status = jnp.where(solution.violation > 0, int(SearchStatus.INFEASIBLE), int(SearchStatus.CONVERGED))
        solution = solution._replace(objective=compute_error(_UNRELAXED_TEMPERATURE, log_h)[0], status=status)
        return solution.parameters, binary.mark_invalid_solution(solution, integrals, limits, log_h)

    _, solutions = jax.lax.scan(run_stage, jax.tree.map(lambda leaf: leaf[0], start), jnp.asarray(_TEMPERATURES))
    best = select_best(solutions)
    return binary.summarize_solution(integrals, power, limits, compute_log_h(best.parameters), best)


def _compute_relaxed_error(
    integrals: Integrals,
    power: Scalar,
    limits: Limits,
    cost: Scalar,
    grid: StateGrid,
    temperature: Scalar | float,
    log_h: MeshValues,
) -> Float[Array, " 1"]:
    """4/ℓ × log of the expected error, on the scale of `binary.compute_log_costs`."""
    kernels = limits.get_expense_kernels(integrals) + integrals.tail_penalty[None]
    log_h -= integrals.compute_log_integrals(kernels, log_h).max()
    rewards = _compute_expected_rewards(integrals, log_h, grid.means) * (1 if limits.budget is None else limits.budget)
    means, errors = grid.means[:-1, :-1], grid.errors[:-1, :-1]
    gains = means * rewards[1:, 1:] + (1 - means) * rewards[1:, :-1] - rewards[:-1, :-1]
    log_ratios = jnp.log(jnp.maximum(gains / cost, 1e-6))
    flip_probabilities = jax.nn.sigmoid(log_ratios / temperature)

    def step_backward(later: Float[Array, " heads"], row: tuple[Array, ...]) -> tuple[Array, None]:
        mean, error, flip_probability = row
        onward = mean * jnp.roll(later, -1) + (1 - mean) * later
        return error + flip_probability * (onward - error), None

    # Past the horizon, the gain falls as 1 / flips², and the error as flips^(−ℓ/2).
    terminal = errors[-1] * jnp.exp(-power / 4 * temperature * jax.nn.softplus(log_ratios[-1] / temperature))
    rows = (means[:-1], errors[:-1], flip_probabilities[:-1])
    return 4 / power * jnp.log(jax.lax.scan(step_backward, terminal, rows, reverse=True)[0][:1])


def _compute_expected_rewards(
    integrals: Integrals, log_h: MeshValues, x: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    mesh = integrals.mesh
    panel, position = mesh.locate_points(jnp.log(x) - jnp.log1p(-x))
    negative, positive = (
        evaluate_polynomials(payouts.integrate_to_polynomials(mesh, slope, integrals.logit_mean), panel, position)
        for slope in payouts.compute_slopes(mesh.z, log_h)
    )
    return x * positive + (1 - x) * negative
