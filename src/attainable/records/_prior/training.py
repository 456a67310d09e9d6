"""Learn the prior under which the mixture model would best have forecast a collection of boards."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array, lax
from jaxtyping import Float, PRNGKeyArray, UInt32

from attainable._boards import Board
from attainable._jax.trace_cache import CachedJit
from attainable._util.errors import InputError, validate_seed
from attainable.records._arrays import NamespaceArray
from attainable.records._forecast.kernel import LEVELS
from attainable.records._jobs import validate_boards
from attainable.records._models.kinds import compute_kind_terms
from attainable.records._prior.base import EVIDENCE, Prior
from attainable.records._prior.examples import (
    UNKNOWN,
    Examples,
    build_examples,
    compute_board_weights,
    concatenate_examples,
    label_families,
    sample_cuts,
    simulate_cuts,
)
from attainable.records._prior.features import FEATURES
from attainable.records._prior.mixture import (
    HIDDEN_SIZE,
    IS_AUTOMATED,
    MIXTURE_PARAMETERS,
    MixturePrior,
    Network,
    standardize_features,
)
from attainable.records._prior.objective import compute_losses

MIN_BOARD_COUNT, MAX_BOARD_COUNT = 5, 4000  # a larger collection is sampled

_CUT_COUNT, _MAX_CUTS_PER_BOARD = 36_000, 100
_STEP_COUNT, _REAL_BATCH_SIZE, _SIMULATED_BATCH_SIZE = 600, 96, 32
_LEARNING_RATE, _FEATURE_NOISE, _DROPOUT_RATE = 0.01, 0.1, 0.35
# The direct connection's weights are multiplied by these, so a larger scale is a weaker penalty. The kind is learned
# from labels, which are far less noisy than gains.
_DIRECT_SCALE, _DIRECT_KIND_SCALE = 0.35, 2.0
_OUTPUT_PENALTY, _HIDDEN_PENALTY, _BIAS_PENALTY = 2e-3, 2e-3, 3e-4
_MAX_FEATURE_DEVIATIONS = 5  # too few boards lie further out to show what the prior should be there
_FAMILY_BALANCE = 0.4  # 0 would weight every board alike, and 1 every family
_HALF_WEIGHT_BOARD_COUNT = 30  # fewer real boards count for less against the simulated ones

# The arrays are too small for library calls, and wide vectors save a quarter of the time where the CPU has them.
_COMPILER_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_prefer_vector_width": 512}

# The weights of `compute_losses`: of the forecast, the limit and the kind.
_REAL_WEIGHTS = np.array([1, 0.7, 0.15])
# A row for each simulated kind. Real boards set the forecasts of the two kinds that they show most often.
_SIMULATED_WEIGHTS = np.array([[0.1, 0.2, 0.17], [0.02, 0.02, 0.01], [0.07, 0.01, 0.02], [0.04, 0.4, 0.08]])

# A row for each of `KINDS`, and a column for each of `MIXTURE_PARAMETERS`.
_INITIAL_BIAS = np.array(
    [
        [-1.2, 0, 0.0, 2, -0.5, 0, -2, 0, -2.0, 0],
        [-1.0, 0, 0.5, 1, -0.5, 0, -1, 0, -1.5, 0],
        [1.0, 0, 1.0, 1, -0.5, 0, 0, 0, -4.0, 0],
        [2.0, 0, 1.3, 1, -1.3, 0, 1, 0, -4.0, -1],
    ]
)
_INITIAL_EVIDENCE = {"arrival_weight": -1.0, "step_weight": -1.0}


class Weights(NamedTuple):
    """What is trained.

    Attributes:
        shared_weights: Added to the output weights of both automated kinds, or of both kinds of people, so that each
            learns from the other's boards.
    """

    network: Network
    shared_weights: Float[NamespaceArray, "hidden+feature 2 parameter"]
    evidence: Float[NamespaceArray, " evidence"]

    def merge_network(self) -> Network:
        scales = np.ones((HIDDEN_SIZE + len(FEATURES), *_INITIAL_BIAS.shape))
        scales[HIDDEN_SIZE:] = np.where(np.array(MIXTURE_PARAMETERS) == "weight", _DIRECT_KIND_SCALE, _DIRECT_SCALE)
        shared_weights = jnp.take(self.shared_weights, IS_AUTOMATED.astype(int), axis=1)
        output_weights = scales * (self.network.output_weights.reshape(scales.shape) + shared_weights)
        return self.network._replace(output_weights=output_weights.reshape(len(scales), -1))


def learn_prior(boards: Iterable[Board], *, credit: str | None = None, seed: int = 0) -> Prior:
    """Fit the default model's prior to finished or long-running boards.

    Each board is cut at many points. The prior minimises a proper score of what followed, by count and by date, and of
    the limit where a board has a `true_limit`.

    Args:
        boards: Five or more with some records each. Some dozens are needed to learn much.
        credit: Whom the boards came from, to be stored with the prior.
        seed: The same seed gives the same prior.

    Example:
        >>> from attainable import records
        >>> prior = records.learn_prior(records.simulate(20, submissions=60).boards)
        >>> records.fit(records.simulate(1, seed=1).boards, prior=prior)[0].estimate.kind
        'independent'
    """
    rng = np.random.default_rng(validate_seed(seed))
    ordered = sorted((b for b in validate_boards(boards) if len(b) and b.problem is None), key=lambda board: board.name)
    sample = [ordered[index] for index in rng.permutation(len(ordered))[:MAX_BOARD_COUNT]]
    cut_count = min(_CUT_COUNT // max(len(sample), 1), _MAX_CUTS_PER_BOARD)
    real = build_examples(sample_cuts(sample, cut_count, rng), rng)
    board_count = 0 if real is None else len(np.unique(real.source_index))
    if real is None or board_count < MIN_BOARD_COUNT:
        raise InputError(
            f"Learning a prior needs {MIN_BOARD_COUNT} boards with further rows after their first 6 rows and 2 "
            f"records, and found {board_count}. Give more boards, or use the default prior."
        )
    simulated = build_examples(simulate_cuts(rng), rng)
    assert simulated is not None
    about = {"boards": board_count, "forecasts": len(real.gain), "seed": seed, "credit": credit}
    families = np.array([board.family or "" for board in sample])[real.source_index]
    weights = compute_board_weights(sample)[real.source_index]
    weights = weights / pd.Series(weights).groupby(families).transform("sum").to_numpy() ** _FAMILY_BALANCE
    prior, kind_masses = train_prior(real, weights, simulated, about, rng)
    if np.any(families != ""):
        prior, _ = train_prior(label_families(real, families, kind_masses), weights, simulated, about, rng)
    return prior


def train_prior(
    real: Examples,
    real_weights: Float[np.ndarray, " example"],
    simulated: Examples,
    about: dict,
    rng: np.random.Generator,
) -> tuple[MixturePrior, Float[np.ndarray, "example kind"]]:
    """Return the prior, and each real example's posterior of the kind, which is NaN if no late batch drew it."""
    examples = concatenate_examples([real, simulated])
    assert examples is not None
    features = np.asarray(examples.features)
    means, deviations = features.mean(axis=0), features.std(axis=0).clip(0.05)
    limits = means + np.outer([-_MAX_FEATURE_DEVIATIONS, _MAX_FEATURE_DEVIATIONS], deviations)
    minima, maxima = limits.clip(features.min(axis=0), features.max(axis=0))
    ranges = np.column_stack([minima, means, deviations, maxima]).round(3)
    examples = examples._replace(features=standardize_features(features, ranges))
    real_indices = rng.choice(len(real.gain), (_STEP_COUNT, _REAL_BATCH_SIZE), p=real_weights / real_weights.sum())
    simulated_indices = len(real.gain) + rng.integers(len(simulated.gain), size=(_STEP_COUNT, _SIMULATED_BATCH_SIZE))
    indices = np.hstack([real_indices, simulated_indices])
    # The batches have fixed shapes, so every collection runs the same compiled program.
    batches = jax.tree.map(lambda x: x.astype(np.int32 if x.dtype.kind == "i" else np.float32)[indices], examples)
    real_weight = np.float32(about["boards"] / (about["boards"] + _HALF_WEIGHT_BOARD_COUNT))
    *parameters, kind_masses = _train(batches, real_weight, np.uint32(rng.integers(2**32)))
    evidence, network = jax.tree.map(lambda array: np.asarray(array, float).round(4) + 0.0, parameters)
    example_masses, late_steps = np.full((len(features), len(_INITIAL_BIAS)), np.nan), slice(_STEP_COUNT // 2, None)
    example_masses[indices[late_steps]] = np.asarray(kind_masses)[late_steps]
    prior = MixturePrior(evidence, np.quantile(real.gain, LEVELS).round(3), about, network, ranges)
    return prior, example_masses[: len(real.gain)]


def _compute_loss(
    weights: Weights, batch: Examples, real_weight: Array, key: PRNGKeyArray
) -> tuple[Float[Array, ""], Float[Array, "example kind"]]:
    noise_key, dropout_key, loss_key = jax.random.split(key, 3)
    size = len(batch.gain)
    features = batch.features + _FEATURE_NOISE * jax.random.normal(noise_key, batch.features.shape)
    dropout_scales = jax.random.bernoulli(dropout_key, 1 - _DROPOUT_RATE, (size, HIDDEN_SIZE)) / (1 - _DROPOUT_RATE)
    parameters = weights.merge_network().compute_parameters(features, batch.records["closeness"], dropout_scales)
    terms = compute_kind_terms(parameters, weights.evidence, batch.records)
    losses, kind_masses = jax.vmap(compute_losses)(terms, batch, jax.random.split(loss_key, size))
    loss_weights = jnp.where(
        batch.kind[:, None] == UNKNOWN,
        real_weight * _REAL_WEIGHTS / _REAL_BATCH_SIZE,
        jnp.asarray(_SIMULATED_WEIGHTS)[batch.kind] / _SIMULATED_BATCH_SIZE,
    )
    network = weights.network
    penalty = (
        _HIDDEN_PENALTY * (jnp.square(network.hidden_weights).sum() + jnp.square(weights.shared_weights).sum())
        + _OUTPUT_PENALTY * jnp.square(network.output_weights).sum()
        + _BIAS_PENALTY * jnp.square(network.output_bias - _INITIAL_BIAS).sum()
    )
    return (losses * loss_weights).sum() + penalty, kind_masses


def _initialize_weights(key: PRNGKeyArray) -> Weights:
    input_size = HIDDEN_SIZE + len(FEATURES)
    network = Network(
        hidden_weights=jax.random.normal(key, (len(FEATURES), HIDDEN_SIZE)) * 0.5 / len(FEATURES) ** 0.5,
        hidden_bias=jnp.zeros(HIDDEN_SIZE),
        output_weights=jnp.zeros((input_size, _INITIAL_BIAS.size)),
        output_bias=jnp.asarray(_INITIAL_BIAS),
    )
    evidence = jnp.array([_INITIAL_EVIDENCE.get(name, 0.0) for name in EVIDENCE])
    return Weights(network, jnp.zeros((input_size, 2, _INITIAL_BIAS.shape[1])), evidence)


def _minimize_loss(
    batches: Examples, real_weight: Float[Array, ""], seed: UInt32[Array, ""]
) -> tuple[Float[Array, " evidence"], Network, Float[Array, "step example kind"]]:
    """Return the evidence, the network, and each example's posterior of the kind."""
    schedule = optax.cosine_decay_schedule(_LEARNING_RATE, _STEP_COUNT)
    optimizer = optax.chain(optax.zero_nans(), optax.clip_by_global_norm(1), optax.adam(schedule))

    def apply_update(carry: tuple, inputs: tuple[Examples, PRNGKeyArray]) -> tuple[tuple, Array]:
        (weights, state), (batch, key) = carry, inputs
        gradients, kind_masses = jax.grad(_compute_loss, has_aux=True)(weights, batch, real_weight, key)
        updates, state = optimizer.update(gradients, state)
        return (optax.apply_updates(weights, updates), state), kind_masses

    initial_key, step_key = jax.random.split(jax.random.key(seed))
    weights = _initialize_weights(initial_key)
    inputs = batches, jax.random.split(step_key, _STEP_COUNT)
    (weights, _), kind_masses = lax.scan(apply_update, (weights, optimizer.init(weights)), inputs)
    return weights.evidence, weights.merge_network(), kind_masses


_train = CachedJit(_minimize_loss, "learn a prior", _COMPILER_OPTIONS)
