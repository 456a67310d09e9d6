"""The censored three-parameter lognormal of Sevilla and Lindbloom, as DrivenData applied it to competitions."""

import math
from dataclasses import dataclass
from functools import cache

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jaxtyping import Float
from numpyro.distributions import Distribution, Normal, TransformedDistribution
from numpyro.distributions.transforms import AffineTransform, ComposeTransform, ExpTransform, SoftplusTransform
from scipy.special import log_ndtr, ndtri, ndtri_exp

from attainable.records._arrays import NamespaceArray, get_namespace
from attainable.records._forecast.horizons import Horizon
from attainable.records._forecast.noise import Noise
from attainable.records._history import Histories, History
from attainable.records._models.base import Data, Draws, PredictiveCheck, RecordModel
from attainable.records._models.events import RecordEvents
from attainable.records._models.normal_tail import compute_log_survival

_MAX_CHECK_RANKS = 500
# A table is ten times as fast as `ndtri`, and its rounding changes the number of submissions by under 0.2%.
_MIN_LOG_HAZARD, _LOG_HAZARD_STEP, _TABLE_SIZE = -44.0, 0.003, 16_000


@dataclass(frozen=True, eq=False)
class Stationary(RecordModel):
    """Every score is the limit plus an independent lognormal error. One that sets no record is censored at the record.

    Attributes:
        limit: A prior on the limit, in the user's units.
        mu: A prior on the mean of the log error, in the user's units.
        sigma: A prior on its standard deviation.

    Example:
        >>> from numpyro.distributions import Uniform
        >>> model = Stationary(limit=Uniform(0.05, 0.6))
    """

    name = "stationary"
    mu: Distribution | None = None
    sigma: Distribution | None = None

    def build_batch(self, histories: Histories) -> Data:
        return super().build_batch(histories) | {"log_spread": np.log(histories.spread)}

    def __call__(self, data: Data) -> None:
        log_gap = self.sample_log_gap(data)
        inverse_gap = jnp.exp(-log_gap)
        log_precision = self._sample_log_precision()
        precision = jnp.exp(log_precision)  # 1 / sigma
        # The data constrain the best record's z-score far better than mu, so that is what is sampled. By default
        # the median error is expected within a factor of e of the gap plus one spread.
        prior = Normal(-jnp.log1p(inverse_gap) * precision, precision)
        best_z = numpyro.sample("_best_z", prior if self.mu is None else prior.mask(False))
        mu = numpyro.deterministic("mu", data["log_spread"] + log_gap - best_z / precision)
        if self.mu is not None:
            numpyro.factor("_mu", self.mu.log_prob(mu) - log_precision)

        log_ratios = jnp.log1p(data["records"] * inverse_gap)  # of each record's error to the best's
        z = best_z + log_ratios * precision
        terms = data["censored"] * compute_log_survival(z) - data["is_record"] * (z * z / 2 + log_ratios)
        numpyro.factor("_scores", terms.sum() + data["is_record"].sum() * (log_precision - log_gap))

    def _sample_log_precision(self) -> Array:
        """By default sigma is LogNormal(-0.2, 0.7), sampled as the cube root of its inverse, which is nearer normal."""
        if self.sigma is not None:
            return -jnp.log(numpyro.sample("sigma", self.sigma))
        # The inverse softplus is linear over the usual roots, and makes the coordinate unbounded.
        to_root = ComposeTransform(
            [AffineTransform(math.log(4), 1 / 3), ExpTransform(), SoftplusTransform().inv, AffineTransform(-4, 1)]
        )
        log_precision = to_root.inv(numpyro.sample("_root", TransformedDistribution(Normal(0.2, 0.7), to_root)))
        numpyro.deterministic("sigma", jnp.exp(-log_precision))
        return log_precision

    def predict_gains(
        self, data: Data, draws: Draws, noise: Noise, horizon: Horizon
    ) -> Float[NamespaceArray, "board point draw"]:
        # The least of m uniform draws is 1 − exp(−E / m), with E exponential.
        xp = get_namespace(draws["gap"])
        log_hazard = xp.log(noise.exponential[0]) - xp.log(horizon.submissions)
        position = xp.clip((log_hazard - _MIN_LOG_HAZARD) * (1 / _LOG_HAZARD_STEP) + 0.5, 0, _TABLE_SIZE - 1)
        least_z = xp.take(xp.asarray(_tabulate_normal_quantiles()), position.astype(xp.int32), mode="clip")
        return draws["gap"] - xp.exp(draws["mu"] - data["log_spread"][:, None, None] + draws["sigma"] * least_z)

    def compare(self, history: History, draws: Draws, rng: np.random.Generator) -> PredictiveCheck:
        ranks = np.linspace(0, len(history) - 1, min(len(history), _MAX_CHECK_RANKS)).round().astype(int)
        # A sample's order statistics at those ranks, without drawing the whole sample.
        spacings = rng.gamma(np.diff([-1, *ranks, len(history)]), size=(len(draws["gap"]), len(ranks) + 1)).cumsum(1)
        heights = _to_heights(history, draws, ndtri(spacings[:, :-1] / spacings[:, -1:]))
        observed = history.score_at(-np.sort(history.heights)[ranks])
        return PredictiveCheck("Score", np.sort(observed), np.sort(history.score_at(-heights)))

    def compute_log_likelihood(
        self, history: History, draws: Draws, events: RecordEvents
    ) -> Float[np.ndarray, "draw event"]:
        censored = events.end_row - events.start_row - events.is_record
        z, scale = (
            _to_z(history, draws, events.height),
            draws["sigma"][:, None] * (events.height + draws["gap"][:, None]),
        )
        log_density = -z * z / 2 - np.log(scale * math.sqrt(2 * math.pi))
        return censored * log_ndtr(-_to_z(history, draws, events.previous_height)) + events.is_record * log_density

    def sample_record_heights(
        self, history: History, draws: Draws, events: RecordEvents, rng: np.random.Generator
    ) -> Float[np.ndarray, "draw event"]:
        log_record_probability = log_ndtr(_to_z(history, draws, events.previous_height))
        z = ndtri_exp(log_record_probability - rng.exponential(size=log_record_probability.shape))
        return _to_heights(history, draws, z)


def _to_z(history: History, draws: Draws, heights: Float[np.ndarray, " value"]) -> Float[np.ndarray, "draw value"]:
    gap, mu, sigma = (draws[name][:, None] for name in ("gap", "mu", "sigma"))
    return (np.log((heights + gap) * history.spread) - mu) / sigma


def _to_heights(history: History, draws: Draws, z: Float[np.ndarray, "draw value"]) -> Float[np.ndarray, "draw value"]:
    gap, mu, sigma = (draws[name][:, None] for name in ("gap", "mu", "sigma"))
    return np.exp(mu + sigma * z) / history.spread - gap


@cache
def _tabulate_normal_quantiles() -> Float[np.ndarray, " grid"]:
    """Return the z-score at each log cumulative hazard. The last is infinite, and stands for no submission."""
    hazards = np.exp(_MIN_LOG_HAZARD + _LOG_HAZARD_STEP * np.arange(_TABLE_SIZE - 1))
    return np.append(-ndtri_exp(-hazards), np.inf).astype(np.float32)
