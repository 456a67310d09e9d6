"""One NUTS transition with a unit mass matrix, for chains that run in lockstep under `vmap`.

The algorithm is that of NumPyro's tree, whose two nested loops depend on each chain's trajectory. Here
one loop visits the leaves in a fixed order, and a chain whose tree has terminated is masked. With a static depth the
loop is unrolled, so a GPU never synchronises with the host.

A position is a tuple of scalars, so that under `vmap` the arithmetic is elementwise along the batch axis.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, PRNGKeyArray
from numpyro.infer.hmc_util import IntegratorState, velocity_verlet

from attainable._mcmc.config import MAX_ENERGY_ERROR, MAX_TREE_DEPTH, MIN_TREE_DEPTH

Scalar = Float[Array, ""]
Vector = tuple[Scalar, ...]
Potential = Callable[[Vector], Scalar]

CHAIN_AXIS = "chain"
"""The name of the `vmap` axis, which a traced depth needs."""

_MAX_LOG_WEIGHT = 80.0  # keeps a sum of weights finite in float32; reached only by a chain far from the typical set


class Transition(NamedTuple):
    """The result of one NUTS transition.

    Attributes:
        state: The proposal, with its potential energy and gradient. Its momentum is None.
        acceptance: The mean acceptance probability of the visited leaves, for step size adaptation.
        is_divergent: Whether the energy error of a visited leaf exceeded MAX_ENERGY_ERROR.
        leapfrog_steps: The number of visited leaves.
    """

    state: IntegratorState
    acceptance: Scalar
    is_divergent: Bool[Array, ""]
    leapfrog_steps: Int[Array, ""]


class _Checkpoints(NamedTuple):
    """For the U-turn criterion: the start of the current block of leaves, for each size from 2**min_depth."""

    first_momentum: tuple[Float[Array, " level"], ...]
    preceding_sum: tuple[Float[Array, " level"], ...]  # of the momenta before the block


class _Tree(NamedTuple):
    """A trajectory, and the subtree that is doubling it. A weight is a sum of exp(−energy error) over leaves."""

    head: IntegratorState  # the end that is being extended
    tail: IntegratorState
    step_size: Scalar  # negative while the head moves backwards in time
    proposal: IntegratorState
    weight: Scalar
    subtree_proposal: IntegratorState
    subtree_weight: Scalar
    momentum_sum: Vector
    checkpoints: _Checkpoints
    is_active: Bool[Array, ""]
    is_divergent: Bool[Array, ""]
    acceptance_sum: Scalar
    leaf_count: Int[Array, ""]


def build_tree(
    potential: Potential,
    state: IntegratorState,
    step_size: Scalar,
    depth: int | Int[Array, ""],
    key: PRNGKeyArray,
    min_depth: int = MIN_TREE_DEPTH,
) -> Transition:
    """A transition from `state`. The first step is always forwards, which is valid because momentum is symmetric.

    A traced `depth` lets one program serve every attempt. Beyond `min_depth`, the loop then stops as soon as all chains
    on CHAIN_AXIS have terminated.

    U-turns are ignored in trees shallower than `min_depth`, which is 1 in NumPyro. Their leaves are computed in any
    case, and in one dimension a U-turn after a single step is so common that it would cut the ESS to a quarter.
    """
    level_count = depth - min_depth if isinstance(depth, int) else MAX_TREE_DEPTH
    initial_energy = state.potential_energy + _compute_kinetic_energy(None, state.r)
    zero, checkpoint = jnp.zeros_like(initial_energy), (jnp.zeros(level_count),) * len(state.z)
    tree = _Tree(
        head=state,
        tail=state,
        step_size=step_size + zero,
        proposal=state._replace(r=None),
        weight=zero + 1,
        subtree_proposal=state._replace(r=None),
        subtree_weight=zero,
        momentum_sum=state.r,
        checkpoints=_Checkpoints(checkpoint, checkpoint),
        is_active=jnp.bool(True),
        is_divergent=jnp.bool(False),
        acceptance_sum=zero,
        leaf_count=jnp.zeros((), int),
    )
    add_leaf = partial(_add_leaf, potential, initial_energy, key, min_depth)
    if isinstance(depth, int):
        for leaf_number in range(1, 2**depth):
            tree = add_leaf(jnp.int32(leaf_number), tree)
    else:

        def should_continue(carry: tuple[Array, _Tree]) -> Bool[Array, ""]:
            leaf_number, tree = carry
            is_any_active = lax.pmax(tree.is_active.astype(int), CHAIN_AXIS) > 0
            return (leaf_number < 1 << depth) & (is_any_active | (leaf_number < 2**min_depth))

        _, tree = lax.while_loop(should_continue, lambda carry: (carry[0] + 1, add_leaf(*carry)), (jnp.int32(1), tree))
    return Transition(tree.proposal, tree.acceptance_sum / tree.leaf_count, tree.is_divergent, tree.leaf_count)


def _add_leaf(
    potential: Potential,
    initial_energy: Scalar,
    key: PRNGKeyArray,
    min_depth: int,
    leaf_number: Int[Array, ""],
    tree: _Tree,
) -> _Tree:
    """One leapfrog step. Leaves are numbered from 1, so the subtrees are 1, 2 to 3, 4 to 7, and so on."""
    subtree_size = 1 << (31 - lax.clz(leaf_number))
    index = leaf_number - subtree_size
    is_first, is_last = index == 0, index == subtree_size - 1
    # One variate suffices: a subtree's first leaf needs only a direction, and its last leaf nests two choices in one.
    uniform = jax.random.uniform(jax.random.fold_in(key, leaf_number))
    uniform = lax.optimization_barrier(uniform)  # or XLA would hash the key again in every fusion that reads it

    should_reverse = is_first & ~is_last & (uniform < 0.5)
    head, tail = _select_pytree(should_reverse, (tree.tail, tree.head), (tree.head, tree.tail))
    step_size = jnp.where(should_reverse, -tree.step_size, tree.step_size)
    _, leapfrog = velocity_verlet(potential, _compute_kinetic_energy)
    leaf = leapfrog(step_size, None, head)
    energy_error = leaf.potential_energy + _compute_kinetic_energy(None, leaf.r) - initial_energy
    is_divergent = ~(energy_error <= MAX_ENERGY_ERROR)  # NaN included
    leaf_weight = jnp.where(is_divergent, 0, jnp.exp(jnp.minimum(-energy_error, _MAX_LOG_WEIGHT)))

    momentum_sum = jax.tree.map(jnp.add, tree.momentum_sum, leaf.r)
    checkpoints, is_subtree_turning = _update_checkpoints(tree.checkpoints, min_depth, index, leaf.r, tree.momentum_sum)
    is_valid = tree.is_active & ~is_divergent & ~is_subtree_turning
    is_turning = is_last & (2 * subtree_size >= 2**min_depth) & _is_turning(tail.r, leaf.r, momentum_sum)

    # Within a subtree, a leaf is chosen in proportion to its weight. A complete subtree then replaces the proposal
    # with probability min(1, subtree_weight / weight): biased progressive sampling (Betancourt, 2017, appendix A.3.2).
    subtree_weight = jnp.where(is_first, 0, tree.subtree_weight) + leaf_weight
    threshold = uniform * jnp.maximum(subtree_weight, jnp.where(is_last, tree.weight, 0))
    subtree_proposal = _select_pytree(
        is_first | (threshold < leaf_weight), leaf._replace(r=None), tree.subtree_proposal
    )
    return _Tree(
        head=leaf,
        tail=tail,
        step_size=step_size,
        proposal=_select_pytree(is_last & is_valid & (threshold < subtree_weight), subtree_proposal, tree.proposal),
        weight=tree.weight + jnp.where(is_last, subtree_weight, 0),
        subtree_proposal=subtree_proposal,
        subtree_weight=subtree_weight,
        momentum_sum=momentum_sum,
        checkpoints=checkpoints,
        is_active=is_valid & ~is_turning,
        is_divergent=tree.is_divergent | (tree.is_active & is_divergent),
        acceptance_sum=tree.acceptance_sum + jnp.where(tree.is_active, jnp.minimum(leaf_weight, 1), 0),
        leaf_count=tree.leaf_count + tree.is_active,
    )


def _update_checkpoints(
    checkpoints: _Checkpoints, min_depth: int, index: Int[Array, ""], momentum: Vector, preceding_sum: Vector
) -> tuple[_Checkpoints, Bool[Array, ""]]:
    """The checkpoints after the subtree's leaf `index`, and whether a block that ends at this leaf has a U-turn."""
    block_masks = (2**min_depth << np.arange(len(checkpoints.first_momentum[0]), dtype=np.int32)) - 1
    block_sums = jax.tree.map(lambda a, b, c: a + b - c, preceding_sum, momentum, checkpoints.preceding_sum)
    is_turning = _is_turning(checkpoints.first_momentum, momentum, block_sums) & (index & block_masks == block_masks)
    return _select_pytree(
        index & block_masks == 0, _Checkpoints(momentum, preceding_sum), checkpoints
    ), is_turning.any()


def _is_turning(first: Vector, last: Vector, momentum_sum: Vector) -> Bool[Array, "..."]:
    """NumPyro's criterion, from the momenta at both ends."""
    span = jax.tree.map(lambda total, a, b: total - (a + b) / 2, momentum_sum, first, last)
    return (_compute_dot_product(first, span) <= 0) | (_compute_dot_product(last, span) <= 0)


def _compute_kinetic_energy(_inverse_mass_matrix: None, momentum: Vector) -> Scalar:
    return _compute_dot_product(momentum, momentum) / 2


def _compute_dot_product(left: Vector, right: Vector) -> Any:
    return sum(a * b for a, b in zip(left, right, strict=True))


def _select_pytree[T](condition: Bool[Array, "..."], if_true: T, if_false: T) -> T:
    return jax.tree.map(partial(jnp.where, condition), if_true, if_false)
