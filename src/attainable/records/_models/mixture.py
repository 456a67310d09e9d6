"""The default model: a mixture of four kinds of board, each a censored record process with its own learned prior."""

from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jaxtyping import Float, PRNGKeyArray
from numpyro.distributions import Normal

from attainable.records._arrays import NamespaceArray, get_namespace
from attainable.records._forecast.horizons import Horizon
from attainable.records._forecast.noise import Noise
from attainable.records._history import Histories, History
from attainable.records._models.base import Data, Draws, compute_log_gap
from attainable.records._models.kinds import compute_kind_terms, compute_prior_stride_rate, condition_on_gap
from attainable.records._models.learned_model import LearnedModel
from attainable.records._models.record_process import RecordProcess, compute_exposure, compute_gain, get_recent_records
from attainable.records._prior import MixturePrior, load_builtin_prior
from attainable.records._prior.mixture import KINDS

_SEARCH, _S_CURVE = KINDS.index("search"), KINDS.index("s_curve")
_GAMMA_PROPOSAL_COUNT = 2  # each is accepted with probability 0.95 at shape 1, and 0.99 at shape 3


@dataclass(frozen=True, eq=False)
class Mixture(LearnedModel):
    """A censored record model that infers which kind of board it has.

    The kinds are independent draws, an adaptive search that saturates, entrants who learn from each other, and a field
    that climbs an S-curve in calendar time. Each has the learning model's `pace` and `stride`, and a probability that
    the best score so far is the last attainable one. NUTS samples the gap's prior quantile with all of these
    integrated out, and they are then drawn exactly, given each draw.

    Attributes:
        prior: From `learn_prior`. It turns the board's features into each kind's weight and priors.
        limit: A prior on the limit in the user's units, to use in place of the learned one.
    """

    name = "mixture"
    prior: MixturePrior = field(default_factory=load_builtin_prior)  # type: ignore[assignment]

    def build_batch(self, histories: Histories) -> Data:
        parameters = self.prior.compute_parameters(histories)
        terms = compute_kind_terms(parameters, self.prior.evidence, get_recent_records(histories))
        is_beaten = histories.to_gains(histories.get_column("ensemble_score")) > 0
        terms["at_limit_probability"] *= ~is_beaten[:, None] & (self.limit is None)
        terms["is_search_tool"] = histories.has_field("kind").astype(float)
        if self.limit is not None:
            return terms | self.build_default_gap_batch(histories)
        gap_data = self.build_gap_batch(histories, terms["reach_mean"].T, terms["reach_scale"].T)
        return terms | {name: column.T for name, column in gap_data.items()}

    def __call__(self, data: Data) -> None:
        if self.limit is None:
            # The kinds share one standard normal. In the reach itself their priors would be separate modes.
            log_gaps = _compute_log_gaps(data, numpyro.sample("_reach_z", Normal()))
        else:
            log_gaps = self.sample_log_gap(data)[None]
        log_likelihoods = condition_on_gap(data, log_gaps).log_likelihood
        numpyro.factor("_records", jax.nn.logsumexp(data["kind_logits"] + log_likelihoods))

    def sample_conditionals(self, data: Data, sites: Draws, key: PRNGKeyArray) -> Draws:
        """Draw the sites that the model integrates out, from their posterior given each draw of NUTS."""
        log_gaps = (
            _compute_log_gaps(data, sites["_reach_z"]) if self.limit is None else jnp.log(sites["gap"])[..., None]
        )
        conditional = condition_on_gap(data, log_gaps)
        pace = data["posterior_pace_shape"], data["posterior_pace_rate"]
        stride = data["posterior_stride_shape"], conditional.stride_rate
        return _sample_kind_sites(data, log_gaps, data["kind_logits"] + conditional.log_likelihood, pace, stride, key)

    def sample_prior(self, data: Data, draw_count: int, seed: int) -> Draws:
        reach_key, key = jax.random.split(jax.random.key(~seed % 2**32))
        if self.limit is None:
            log_gaps = _compute_log_gaps(data, jax.random.normal(reach_key, (draw_count,)))
        else:
            log_gaps = jnp.log(super().sample_prior(data, draw_count, seed)["gap"])[:, None]
        pace, stride = (
            (data["pace_shape"], data["pace_rate"]),
            (data["stride_shape"], compute_prior_stride_rate(data, jnp.exp(log_gaps))),
        )
        return jax.device_get(_sample_kind_sites(data, log_gaps, data["kind_logits"], pace, stride, key))

    def predict_gains(
        self, data: Data, draws: Draws, noise: Noise, horizon: Horizon
    ) -> Float[NamespaceArray, "board point draw"]:
        xp, kind, growth = get_namespace(draws["gap"]), draws["kind"], horizon.growth
        is_s_curve = kind == _S_CURVE
        if horizon.given_days is not None:
            # An S-curve rises with the calendar, however few submissions come.
            submissions = horizon.given_submissions + horizon.given_days * horizon.rate.per_day
            growth = xp.where(is_s_curve, submissions * (horizon.rate.score_fraction / horizon.rate.row_count), growth)
        persistence = xp.take_along_axis(data["persistence"][:, None], kind.astype(xp.int32), axis=-1)
        progress = draws["stride"] * noise.sample_progress(draws["pace"] * compute_exposure(1 + growth, persistence))
        return compute_gain(progress, draws["gap"], is_s_curve * data["inverse_floor"][:, _S_CURVE, None, None])

    def summarize_draws(self, data: Data, draws: Draws) -> dict[str, Float[NamespaceArray, "board ..."]]:
        xp, draw_count = get_namespace(draws["gap"]), draws["gap"].shape[-1]
        # A search tool's study that improves as people's boards do is still a search.
        is_search = (data["is_search_tool"][:, None] > 0) & (draws["kind"] > _SEARCH)
        kinds = xp.where(is_search, _SEARCH, draws["kind"])
        kind_counts = [xp.count_nonzero(kinds == index, axis=-1) for index in range(len(KINDS))]
        return {
            "kind_probabilities": xp.stack(kind_counts, axis=-1) / draw_count,
            "chance_at_limit": xp.count_nonzero(draws["gap"] == 0, axis=-1) / draw_count,
        }

    def get_process(self, history: History, draws: Draws) -> RecordProcess:
        data, kind = self.data(history), draws["kind"].astype(int)[:, None]
        gap, pace, stride = (draws[name][:, None] for name in ("latent_gap", "pace", "stride"))
        return RecordProcess(gap, pace, stride, data["persistence"][kind], data["inverse_floor"][kind])


def _compute_log_gaps(data: Data, reach_z: Float[NamespaceArray, "*batch"]) -> Float[Array, "*batch kind"]:
    return compute_log_gap(data["reach_mean"] + data["reach_scale"] * jnp.expand_dims(reach_z, -1), data["closeness"])


def _sample_kind_sites(
    data: Data,
    log_gaps: Float[Array, "*batch #kind"],
    kind_logits: Float[Array, "*#batch kind"],
    pace: tuple[Float[NamespaceArray, " kind"], Float[NamespaceArray, " kind"]],
    stride: tuple[Float[NamespaceArray, " kind"], Float[NamespaceArray, "*#batch kind"]],
    key: PRNGKeyArray,
) -> Draws:
    """`pace` and `stride` are the shape and the rate of a gamma and of an inverse-gamma distribution."""
    kind_key, limit_key, pace_key, stride_key = jax.random.split(key, 4)
    kind = _sample_categorical(kind_key, kind_logits, log_gaps.shape[:-1])

    def select_kind(values: Float[NamespaceArray, "*#batch kind"]) -> Float[Array, "*batch"]:
        columns = jnp.unstack(jnp.broadcast_to(values, (*jnp.shape(values)[:-1], len(KINDS))), axis=-1)
        return sum((jnp.where(kind == index, column, 0) for index, column in enumerate(columns)), jnp.zeros(()))

    gap = jnp.exp(select_kind(log_gaps))
    is_at_limit = jax.random.bernoulli(limit_key, select_kind(data["at_limit_probability"]))
    return {
        "gap": jnp.where(is_at_limit, 0, gap),
        "latent_gap": gap,
        "kind": kind.astype(np.int8),
        "pace": sample_gamma(pace_key, select_kind(pace[0])) / select_kind(pace[1]),
        "stride": select_kind(stride[1]) / sample_gamma(stride_key, select_kind(stride[0])),
    }


def _sample_categorical(key: PRNGKeyArray, logits: Float[Array, "*#batch kind"], shape: tuple[int, ...]) -> Array:
    """By inversion, because the argmax in `jax.random.categorical` is slow on a CPU."""
    columns = jnp.unstack(jnp.asarray(logits), axis=-1)
    max_logit = reduce(jnp.maximum, columns)
    *cumulative_weights, total = accumulate(jnp.exp(column - max_logit) for column in columns)
    threshold = jax.random.uniform(key, shape) * total
    return reduce(jnp.add, ((threshold >= weight).astype(int) for weight in cumulative_weights))


def sample_gamma(key: PRNGKeyArray, shape: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Marsaglia and Tsang's method for shapes of 1 or more, with a fixed number of proposals and so no loop.

    Where every proposal is rejected, the result is shape − 1/3.
    """
    center = shape - 1 / 3
    result = jnp.ones_like(center)
    for normal_key, uniform_key in jax.random.split(key, (_GAMMA_PROPOSAL_COUNT, 2)):
        # Without the barrier, XLA generates the variates again in each fusion that reads them.
        variates = jax.random.normal(normal_key, shape.shape), jax.random.uniform(uniform_key, shape.shape)
        normal, uniform = jax.lax.optimization_barrier(variates)
        cube = (1 + normal * jax.lax.rsqrt(9 * center)) ** 3
        log_ratio = normal**2 / 2 + center * (1 - cube + jnp.log(jnp.maximum(cube, 1e-30)))
        result = jnp.where((jnp.log(uniform) < log_ratio) & (cube > 0), cube, result)
    return center * result
