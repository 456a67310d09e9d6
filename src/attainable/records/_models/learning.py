"""Entrants who learn: records keep coming, and each one closes a random fraction of the gap."""

from dataclasses import dataclass, field

import jax.numpy as jnp
import numpyro
from jaxtyping import Float
from numpyro.distributions import Gamma, InverseGamma

from attainable.records._arrays import NamespaceArray
from attainable.records._forecast.horizons import Horizon
from attainable.records._forecast.noise import Noise
from attainable.records._history import Histories, History
from attainable.records._models.base import Data, Draws
from attainable.records._models.learned_model import LearnedModel
from attainable.records._models.record_process import (
    RecordProcess,
    compute_exposure,
    compute_gain,
    compute_priors,
    compute_weighted_statistics,
    get_recent_records,
    sum_steps,
)
from attainable.records._prior import Prior, load_builtin_prior


@dataclass(frozen=True, eq=False)
class Learning(LearnedModel):
    """A censored record model for entrants who learn.

    With n submissions so far, submission i sets a record at the rate `pace` × (i / n)^(persistence − 1) / n, and is
    otherwise censored. A record multiplies the distance to the limit by exp(−step), where steps are exponential with
    mean `stride`. Older records have less weight, because a field changes.

    Attributes:
        prior: From `learn_prior`. It turns the board's features into priors for the gap, the pace and the stride.
        limit: A prior on the limit in the user's units, to use in place of the learned one.
    """

    name = "learning"
    prior: Prior = field(default_factory=lambda: load_builtin_prior("learning"))

    def build_batch(self, histories: Histories) -> Data:
        records = get_recent_records(histories)
        terms = compute_priors(self.prior.compute_learning_parameters(histories), records["closeness"])
        terms |= compute_weighted_statistics(records, self.prior.evidence, terms["persistence"])
        return terms | self.build_gap_batch(histories, terms["reach_mean"], terms["reach_scale"])

    def __call__(self, data: Data) -> None:
        log_gap = self.sample_log_gap(data)
        pace = numpyro.sample("pace", Gamma(data["pace_shape"], data["pace_rate"]))
        stride = numpyro.sample("stride", InverseGamma(data["stride_shape"], data["stride_rate"]))
        numpyro.factor("_arrivals", data["arrivals"] * jnp.log(pace) - data["exposure"] * pace)
        total_step, log_jacobian = sum_steps(data, log_gap)
        numpyro.factor("_steps", log_jacobian - data["step_weights"].sum() * jnp.log(stride) - total_step / stride)

    def predict_gains(
        self, data: Data, draws: Draws, noise: Noise, horizon: Horizon
    ) -> Float[NamespaceArray, "board point draw"]:
        exposure = compute_exposure(1 + horizon.growth, data["persistence"][:, None, None])
        return compute_gain(draws["stride"] * noise.sample_progress(draws["pace"] * exposure), draws["gap"])

    def get_process(self, history: History, draws: Draws) -> RecordProcess:
        gap, pace, stride = (draws[name][:, None] for name in ("gap", "pace", "stride"))
        return RecordProcess(gap, pace, stride, self.data(history)["persistence"], 0.0)
