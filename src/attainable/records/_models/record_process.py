"""The censored record process on which the learning model and each kind of the mixture model are built.

With n rows so far, row i sets a record at the rate pace × (i / n)^(persistence − 1) / n, and is otherwise censored. A
record takes an exponential step, with mean stride, in log(floor − height) − log(height + gap). That is the logit of its
position between a floor and the limit. With no floor, each record closes a random fraction of the gap.

Everything but `sum_steps` is written against the array API: NumPy runs it for a fit, and JAX while a prior is learned.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from attainable.records._arrays import NamespaceArray, get_namespace
from attainable.records._history import Histories
from attainable.records._models.base import Data
from attainable.records._models.events import MAX_STEP_COUNT, OUTLIER_HEIGHT, RecordEvents

_MAX_ODDS = 20  # of the gap to the rest of the room, at the prior's median: a near bound is never taken for the limit
_MAX_REACH_SCALE = 4.0  # several features at their extremes would spread the reach's prior beyond float32


def get_recent_records(histories: Histories) -> Data:
    """Return the latest records' heights, and when each came as a fraction of the rows."""
    records = histories.get_latest_records(MAX_STEP_COUNT + 1)
    return {
        "heights": records.heights.clip(max=OUTLIER_HEIGHT),
        "fractions": records.fractions,
        "is_arrival": records.mask[:, 1:],
        "closeness": 1 / histories.room,
        "floor_height": np.where(histories.is_fraction, histories.best / histories.spread, 0),
    }


def compute_priors(
    parameters: Float[NamespaceArray, "*batch parameter"], closeness: Float[NamespaceArray, "*#batch"]
) -> Data:
    """Return the priors that the unbounded `PARAMETERS` stand for: a normal reach, gamma pace, inverse-gamma stride."""
    xp = get_namespace(parameters)
    values = xp.moveaxis(xp.exp(parameters), -1, 0)
    reach, reach_scale, pace, pace_concentration, stride, stride_concentration, persistence_odds = values
    return {
        "reach_mean": -xp.log(1 / reach + closeness / _MAX_ODDS),
        "reach_scale": xp.minimum(reach_scale, _MAX_REACH_SCALE),
        "pace_shape": 1 + pace_concentration,
        "pace_rate": (1 + pace_concentration) / pace,
        "stride_shape": 1 + stride_concentration,
        "stride_rate": (1 + stride_concentration) * stride,
        "persistence": persistence_odds / (1 + persistence_odds),
    }


def compute_weighted_statistics(
    records: Data, evidence: Float[NamespaceArray, " evidence"], persistence: Float[NamespaceArray, "board *kind"]
) -> Data:
    """Return the records' sufficient statistics. Older records have less weight, because a field changes."""
    xp = get_namespace(evidence)
    arrival_odds, arrival_decay, step_odds, step_decay = xp.exp(evidence)
    arrival_weight, step_weight = arrival_odds / (1 + arrival_odds), step_odds / (1 + step_odds)
    log_fractions, is_arrival = xp.log(records["fractions"][:, 1:]), records["is_arrival"]
    arrival_weights = arrival_weight * is_arrival * xp.exp(arrival_decay * log_fractions)
    is_step = is_arrival * (records["heights"][:, :-1] < OUTLIER_HEIGHT)
    start = records["fractions"][:, 0].reshape(-1, *[1] * (persistence.ndim - 1))
    return {
        "arrivals": arrival_weights.sum(axis=-1),
        "arrival_log_fractions": (arrival_weights * log_fractions).sum(axis=-1),
        "exposure": -arrival_weight * compute_exposure(start, persistence + arrival_decay),
        "step_weights": step_weight * is_step * xp.exp(step_decay * log_fractions),
        "heights": records["heights"],
        "closeness": records["closeness"],
    }


def compute_exposure(ratio: Float[NamespaceArray, "..."], persistence: Float[NamespaceArray, "..."]) -> Any:
    """Return the records expected for each unit of pace, from now until the board has `ratio` times its rows."""
    xp = get_namespace(persistence)
    return (xp.exp(persistence * xp.log(ratio)) - 1) / persistence  # NumPy's power is several times as slow


def compute_gain(
    progress: Float[NamespaceArray, "..."],
    gap: Float[NamespaceArray, "..."],
    inverse_floor: Float[NamespaceArray, "..."] | None = None,
) -> Any:
    """Return the gain that steps summing to `progress` make from height 0."""
    decay = get_namespace(progress).exp(-progress)
    gain = gap * (1 - decay)
    return gain if inverse_floor is None else gain / (1 + decay * (gap * inverse_floor))


def sum_steps(data: Data, log_gap: Float[NamespaceArray, "*batch"]) -> tuple[Any, Any]:
    """Return weighted sums over one board's records, with no floor: of their steps, and of their log Jacobians."""
    log_ratios = jnp.log1p(data["heights"] * jnp.exp(-log_gap)[..., None])
    weights = data["step_weights"]
    # Each record's height starts one step and ends another, so both sums are linear in `log_ratios`.
    start_weights, end_weights = jnp.pad(weights, (0, 1)), jnp.pad(weights, (1, 0))
    total_step = ((start_weights - end_weights) * log_ratios).sum(axis=-1)
    return total_step, -(end_weights * log_ratios).sum(axis=-1) - weights.sum() * log_gap


class RecordProcess(NamedTuple):
    """The process in each posterior draw of one board. Each field broadcasts to (draw, 1)."""

    gap: Any
    pace: Any
    stride: Any
    persistence: Any
    inverse_floor: Any

    def compute_log_likelihood(self, events: RecordEvents, row_count: int) -> Float[np.ndarray, "draw event"]:
        """Return each event's untempered log likelihood."""
        start, before_end, end = (
            self.pace * compute_exposure(count / row_count, self.persistence)
            for count in (events.start_row + 1, events.end_row, events.end_row + 1)
        )
        previous_height, height = (np.minimum(x, OUTLIER_HEIGHT) for x in (events.previous_height, events.height))
        previous_odds, odds = ((1 - x * self.inverse_floor) / (x + self.gap) for x in (previous_height, height))
        slope = 1 / (height + self.gap) + self.inverse_floor / (1 - height * self.inverse_floor)
        log_density = np.log(previous_odds / odds) / self.stride + np.log(slope / self.stride)
        log_arrival = start - before_end + np.log(-np.expm1(before_end - end))
        return np.where(events.is_record, log_arrival + log_density, start - end)

    def sample_heights(self, events: RecordEvents, rng: np.random.Generator) -> Float[np.ndarray, "draw event"]:
        """Return replicas of each event's height, given a record after its `previous_height`."""
        start = np.minimum(events.previous_height, OUTLIER_HEIGHT)
        distances = start + self.gap
        steps = rng.exponential(self.stride, distances.shape)
        return start - compute_gain(steps, distances, self.inverse_floor / (1 - start * self.inverse_floor))
