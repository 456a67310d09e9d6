"""What a record model must provide, and the prior on the limit that all of them share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jaxtyping import Bool, Float, Int
from numpyro.distributions import Distribution, Normal
from scipy.special import ndtri

from attainable._util.errors import InputError
from attainable.records._arrays import NamespaceArray
from attainable.records._forecast.horizons import Horizon, SubmissionRate
from attainable.records._forecast.noise import Noise, make_noise
from attainable.records._history import Histories, History
from attainable.records._models.events import RecordEvents
from attainable.records._models.prior_draws import sample_prior_sites

Data = dict[str, Any]
Draws = dict[str, Any]  # for each site, the draws of all chains along one axis

_ENSEMBLE_MARGIN = 1.3  # the limit is expected a little beyond the ensemble's score
_ENSEMBLE_SCALE = 0.4
_DEFAULT_REACH_SCALE = 1.75
_LIMIT_SAMPLE_SIZE = 10_000
_MAX_HEIGHT = 1e15  # keeps a square within float32


class PredictiveCheck(NamedTuple):
    """Observed values beside the model's replicas of them, in the user's units, each sorted along the last axis."""

    label: str
    observed: Float[np.ndarray, " value"]
    replicas: Float[np.ndarray, "draw value"]


@dataclass(frozen=True, eq=False)
class RecordModel(ABC):
    """A NumPyro model of one board's records, and its forecast of the records to come.

    To write your own, subclass this or a built-in model, and work in the spreads of a `History`. Define `__call__`, and
    either `remaining`, for one board in NumPy, or `predict_gains`, which is batched and also runs on a GPU. Likewise
    override `data` or the batched `build_batch`. A per-board method that you define takes precedence.

    Attributes:
        limit: A prior on the limit in the user's units, which replaces the model's own and the ensemble's.
    """

    name: ClassVar[str] = "custom"
    limit: Distribution | None = field(default=None, kw_only=True)

    @abstractmethod
    def __call__(self, data: Data) -> None:
        """The NumPyro model. It needs a site `gap`, from the best score to the limit, which `sample_gap` makes.

        Sample the gap first: the sampler takes the first site for the axis of the posterior's funnel. Sites whose names
        start with an underscore are neither kept nor diagnosed.
        """

    def data(self, history: History) -> Data:
        """Return the arrays that `__call__` gets. Each set of shapes is compiled once, so pad them to a few lengths."""
        return {name: column[0] for name, column in self.build_batch(history.batch).items()}

    def build_batch(self, histories: Histories) -> Data:
        """Return `data` for boards that have equal `get_padded_lengths`, with a leading board axis.

        By default: `records`, their heights; `is_record`, 0 for padding; `censored`, the number of submissions that
        failed to beat each record; and what `sample_gap` needs.
        """
        records = histories.get_latest_records(int(self.get_padded_lengths(histories).max()))
        censored = np.diff(records.rows, append=histories.row_count[:, None]) - 1
        data = {
            "records": records.heights.clip(max=_MAX_HEIGHT),
            "is_record": records.mask.astype(float),
            "censored": np.where(records.mask, censored, 0.0),
        }
        return data | self.build_default_gap_batch(histories)

    def get_padded_lengths(self, histories: Histories) -> Int[np.ndarray, " board"]:
        """Return a key that is equal for boards whose data have the same shapes: by default 16, 64, 256 and so on."""
        return 4 ** np.maximum((np.frexp(histories.record_count - 1)[1].astype(int) + 1) // 2, 2)

    def remaining(
        self, history: History, draws: Draws, ahead: Float[np.ndarray, "point draw"], rng: np.random.Generator
    ) -> Float[np.ndarray, "point draw"]:
        """Return the gap that is left after `ahead` more submissions. `ahead` is non-decreasing along axis 0."""
        rate = SubmissionRate(*(column[:, None, None] for column in SubmissionRate.from_histories(history.batch)))
        noise = make_noise(int(rng.integers(2)), ahead.shape[1])
        horizon = Horizon(ahead[None] / rate.score_fraction, None, rate, noise)
        batch_draws = {name: site[None, None] for name, site in draws.items()}
        with np.errstate(divide="ignore"):
            gains = self.predict_gains(self.build_batch(history.batch), batch_draws, noise, horizon)[0]
        return draws["gap"] - np.clip(gains, 0, draws["gap"])

    def predict_gains(
        self, data: Data, draws: Draws, noise: Noise, horizon: Horizon
    ) -> Float[NamespaceArray, "board point draw"]:
        """Return the record's gain over the best score, in spreads. The caller clips it to between 0 and the gap.

        It must be pure and use only the array API, since it runs in NumPy on a CPU and under `jax.jit` on a GPU.

        Args:
            data: From `build_batch`.
            draws: Each site, shaped (board, 1, draw, ...).
            noise: The only source of randomness.
            horizon: The points to forecast. They are in no order, and each is to be treated on its own.
        """
        raise InputError(f"{type(self).__name__} has no forecast. Define remaining(history, draws, ahead, rng).")

    def summarize_draws(self, data: Data, draws: Draws) -> dict[str, Float[NamespaceArray, "board ..."]]:
        """Return the model's own answers, from draws shaped (board, draw, ...). It runs where `predict_gains` does."""
        return {}

    def is_limit_determined(self, histories: Histories, data: Data, answers: Data) -> Bool[np.ndarray, " board"]:
        """Return whether the data rule out over two thirds of the gap that the prior's 90% interval allows.

        The fraction is of log(1 + gap). The prior is `limit` if there is one. Otherwise it is the default of
        `build_batch`, since a learned prior has already seen the board's features.

        Args:
            histories, data: Of the same boards.
            answers: The results of `summarize_draws`, and under "gap" its quantiles, shaped (board, level).
        """
        return np.log1p(answers["gap"][:, -1]) < np.log1p(self._compute_prior_max_gap(histories)) / 3

    def compare(self, history: History, draws: Draws, rng: np.random.Generator) -> PredictiveCheck | None:
        """Return a posterior predictive check, for plotting."""
        return None

    def compute_log_likelihood(
        self, history: History, draws: Draws, events: RecordEvents
    ) -> Float[np.ndarray, "draw event"]:
        """Return the log probability of each event's rows, plus the log density of its record's height.

        No row after `start_row` and before `end_row` sets a record, and `end_row` sets one if `is_record`.
        """
        raise InputError(f"{type(self).__name__} has no pointwise log likelihood. Define compute_log_likelihood.")

    def sample_record_heights(
        self, history: History, draws: Draws, events: RecordEvents, rng: np.random.Generator
    ) -> Float[np.ndarray, "draw event"]:
        """Return replicas of each event's `height`, given that a submission beats `previous_height`."""
        raise InputError(f"{type(self).__name__} has no posterior predictive. Define sample_record_heights.")

    def sample_prior(self, data: Data, draw_count: int, seed: int) -> Draws:
        """Return one board's prior draws. By default only the factors `_limit` and `_mu` are part of the prior."""
        return sample_prior_sites(self, data, draw_count, seed, ("_limit", "_mu") if self.user_priors else ())

    @property
    def user_priors(self) -> dict[str, str]:
        """The distributions that the user gave, as text."""
        return {
            name: f"{type(prior).__name__}({', '.join(f'{key}={value}' for key, value in prior.get_args().items())})"
            for name, prior in vars(self).items()
            if isinstance(prior, Distribution)
        }

    @property
    def trace_name(self) -> str | None:
        """Identifies `__call__` in the cache on disk, unless the user's own code or priors take part."""
        return None if self.user_priors or not type(self).__module__.startswith("attainable.") else self.name

    def get_gap_range(self, histories: Histories) -> tuple[Float[np.ndarray, " board"], Float[np.ndarray, " board"]]:
        """Return the least and the greatest gap that the bound and the prior allow."""
        if self.limit is None:
            return np.zeros(len(histories)), histories.room
        ends = getattr(self.limit.support, "lower_bound", -np.inf), getattr(self.limit.support, "upper_bound", np.inf)
        near, far = np.sort(histories.to_gains(np.array([ends], float))).T
        return np.maximum(near, 0.0), np.minimum(far, histories.room)

    def build_gap_batch(
        self,
        histories: Histories,
        reach_mean: Float[NamespaceArray, "#board"],
        reach_scale: Float[NamespaceArray, "#board"],
    ) -> Data:
        """Return what `sample_gap` needs for a normal prior on the reach, moved by any ensemble score."""
        (floor, ceiling), room = self.get_gap_range(histories), histories.room
        ensemble_gain = np.clip(histories.to_gains(histories.get_column("ensemble_score")), 0, 0.99 * room)
        observed, unobserved = _ENSEMBLE_MARGIN * ensemble_gain / (1 - ensemble_gain / room), np.exp(reach_mean) / 2
        total, has_ensemble = observed + unobserved, ~np.isnan(ensemble_gain)
        ensemble_scale = (observed * _ENSEMBLE_SCALE + unobserved * reach_scale) / total
        data = {
            "reach_mean": np.where(has_ensemble, np.log(total), reach_mean),
            "reach_scale": np.where(has_ensemble, ensemble_scale, reach_scale),
            "closeness": 1 / (ceiling - floor),
        }
        if self.limit is not None:
            data |= {"floor": floor, "best": histories.best, "gain_unit": -histories.sign * histories.spread}
        return data

    def _compute_prior_max_gap(self, histories: Histories) -> Float[np.ndarray, " board"]:
        """Return the gap's 95% quantile before any score but the best and the median is seen."""
        if self.limit is None:
            data = self.build_default_gap_batch(histories)
            return 1 / (np.exp(-data["reach_mean"] - ndtri(0.95) * data["reach_scale"]) + data["closeness"])
        limits = np.sort(self.limit.sample(jax.random.key(0), (_LIMIT_SAMPLE_SIZE,)))
        ends = np.sort(histories.to_scores(np.column_stack(self.get_gap_range(histories))))
        first, last = np.searchsorted(limits, ends).T
        indices = first + (last - first) * np.where(histories.sign > 0, 0.05, 0.95)
        return histories.to_gains(limits.take(indices.astype(int), mode="clip")).clip(0)

    def build_default_gap_batch(self, histories: Histories) -> Data:
        """The gap is about one spread, or half of the room where the bound is nearer than that."""
        return self.build_gap_batch(histories, -np.log1p(1 / histories.room), _DEFAULT_REACH_SCALE)

    def sample_gap(self, data: Data) -> Array:
        """Sample the gap through an unbounded reach: its logarithm where the bound is far, and its logit where near."""
        return jnp.exp(self.sample_log_gap(data))

    def sample_log_gap(self, data: Data) -> Array:
        """Sample the gap's logarithm, whose derivatives stay within float32 however near the bound is."""
        prior = Normal(data["reach_mean"], data["reach_scale"])
        reach = numpyro.sample("_reach", prior if self.limit is None else prior.mask(False))
        log_gap = compute_log_gap(reach, data["closeness"])
        if self.limit is not None:
            log_slope, gap = 2 * log_gap - reach, jnp.exp(log_gap) + data["floor"]
            numpyro.factor("_limit", self.limit.log_prob(data["best"] + data["gain_unit"] * gap) + log_slope)
            log_gap = jnp.log(gap)
        numpyro.deterministic("gap", jnp.exp(log_gap))
        return log_gap


def compute_log_gap(
    reach: Float[NamespaceArray, "..."], closeness: Float[NamespaceArray, "..."]
) -> Float[Array, "..."]:
    return reach - jnp.log1p(closeness * jnp.exp(reach))
