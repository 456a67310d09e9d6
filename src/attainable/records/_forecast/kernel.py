"""From posterior draws to quantiles and probabilities, in spreads: one pure function of a batch of boards.

It is written against the array API, and runs in NumPy on a CPU and as one compiled call on a GPU. Every loop has a
fixed trip count.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from attainable.records._arrays import NamespaceArray, get_namespace
from attainable.records._forecast.horizons import MAX_DAYS, Horizon, SubmissionRate
from attainable.records._forecast.noise import Noise
from attainable.records._forecast.requests import Queries
from attainable.records._history import Histories
from attainable.records._models.base import Data, Draws, RecordModel

LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
WAIT_LEVELS = (0.05, 0.5, 0.95)
# The path's points, as fractions of the horizon. They are densest at first, where the bands widen fastest.
PATH_FRACTIONS = np.arange(1, 11) ** 2 / 100
MAX_WAIT_RATIO = 1000  # times the submissions so far
MODEL_PREFIX, CHECK_PREFIX = "model:", "check:"

_BISECTION_STEPS = 6  # with interpolation, the error is then below the Monte Carlo error
_CHECK_DRAW_COUNT = 40  # for each chain
_MIN_TICK = 2.0**-80  # stands for no tick, since rounding to it changes nothing

GainPredictor = Callable[[Data, Draws, Noise, Horizon], Float[NamespaceArray, "board point draw"]]


class KernelInputs(NamedTuple):
    """The queries in spreads.

    Attributes:
        point_submissions, point_days: The path's points, followed by the extended horizon if there is one.
        target_gain, significant_gain: Infinite where the board has none.
    """

    rate: SubmissionRate
    tick: Float[NamespaceArray, " board"]
    point_submissions: Float[NamespaceArray, "board point"]
    point_days: Float[NamespaceArray, "board point"]
    target_gain: Float[NamespaceArray, " board"]
    significant_gain: Float[NamespaceArray, " board"]

    @classmethod
    def from_queries(cls, histories: Histories, queries: Queries, has_extension: bool) -> "KernelInputs":
        submissions, days = np.ceil(np.outer(queries.ahead, PATH_FRACTIONS)), np.outer(queries.days, PATH_FRACTIONS)
        if has_extension:
            submissions = np.column_stack([submissions, queries.ahead + queries.extension_submissions])
            days = np.column_stack([days, queries.days + queries.extension_days])
        # A gain of whole ticks may fall short of its target by rounding.
        target_gain, significant_gain = (
            np.where(np.isnan(scores), np.inf, histories.to_gains(scores) * (1 - 1e-6))
            for scores in (queries.target, queries.get_significant_scores(histories))
        )
        rate, tick = SubmissionRate.from_histories(histories), np.maximum(histories.tick, _MIN_TICK)
        return cls(rate, tick, submissions, days, target_gain, significant_gain)


@dataclass(frozen=True)
class ForecastKernel:
    """The function, with its static options. An option adds work and columns, and changes no other column.

    Attributes:
        has_days: Whether any board's horizon is a duration.
        has_target: Whether any board has a target.
        has_extension: Whether the request has an extension.
        keeps_check_draws: Whether to return a few of the draws, for `RecordModel.compare`.
    """

    model: RecordModel
    has_days: bool
    has_target: bool
    has_extension: bool
    keeps_check_draws: bool

    def __call__(self, sites: Draws, data: Data, inputs: KernelInputs, noise: Noise) -> dict[str, Any]:
        """`sites` are shaped (board, chain, draw, ...). Each column of the result has a leading board axis."""
        return self.compute_columns(self.model.predict_gains, sites, data, inputs, noise)

    @np.errstate(all="ignore")  # the draws of a board that did not converge may not be finite
    def compute_columns(
        self, predict_gains: GainPredictor, sites: Draws, data: Data, inputs: KernelInputs, noise: Noise
    ) -> dict[str, Any]:
        draws = {name: site.reshape(len(site), -1, *site.shape[3:]) for name, site in sites.items()}
        gap, last = draws["gap"], len(PATH_FRACTIONS) - 1
        simulator = _Simulator(
            predict_gains, data, {name: site[:, None] for name, site in draws.items()}, inputs, noise
        )
        horizon = simulator.make_horizon(inputs.point_submissions, inputs.point_days if self.has_days else None)
        gains = simulator.simulate_gains(horizon)
        final_gains = gains[:, last]
        columns = {
            "gap": compute_quantiles(gap),
            "path": compute_quantiles(gains),
            "path_ahead": compute_quantiles(horizon.total_submissions, (0.5,))[..., 0],
            "chance_of_record": _compute_probability(final_gains > 0),
            "chance_of_significant_gain": _compute_probability(final_gains >= inputs.significant_gain[:, None]),
            "chance_of_significant_gain_ever": _compute_probability(gap >= inputs.significant_gain[:, None]),
            **{MODEL_PREFIX + name: column for name, column in self.model.summarize_draws(data, draws).items()},
        }
        if self.has_target:
            chance_ever = _compute_probability(gap >= inputs.target_gain[:, None])
            waits = simulator.find_waits(chance_ever)
            columns |= {
                "chance_of_target": _compute_probability(final_gains >= inputs.target_gain[:, None]),
                "chance_of_target_ever": chance_ever,
                "wait_submissions": waits[:, 0],
                "wait_days": waits[:, 1:],
            }
        if self.has_extension:
            columns["extension_gain"] = (gains[:, -1] - final_gains).mean(axis=-1)
            columns["extended_chance_of_record"] = _compute_probability(gains[:, -1] > 0)
        if self.keeps_check_draws:
            columns |= {CHECK_PREFIX + name: site for name, site in thin_draws(sites).items()}
        return columns


@dataclass(frozen=True, eq=False)
class _Simulator:
    predict_gains: GainPredictor
    data: Data
    draws: Draws
    inputs: KernelInputs
    noise: Noise

    def make_horizon(
        self, submissions: Float[NamespaceArray, "board point"], days: Float[NamespaceArray, "board point"] | None
    ) -> Horizon:
        rate = SubmissionRate(*(column[:, None, None] for column in self.inputs.rate))
        return Horizon(submissions[..., None], None if days is None else days[..., None], rate, self.noise)

    def simulate_gains(self, horizon: Horizon) -> Float[NamespaceArray, "board point draw"]:
        gains = self.predict_gains(self.data, self.draws, self.noise, horizon)
        return round_gains(gains, self.inputs.tick[:, None, None], self.draws["gap"])

    def find_waits(self, chance_ever: Float[NamespaceArray, " board"]) -> Float[NamespaceArray, "board wait"]:
        """Return the horizons at which the chance of the target reaches given fractions of `chance_ever`.

        The first is the median in submissions, and the rest are days at `WAIT_LEVELS`. NaN where the target is already
        reached, or the horizon is past `MAX_WAIT_RATIO`.
        """
        xp, is_pending = get_namespace(chance_ever), (chance_ever > 0) & (self.inputs.target_gain > 0)
        if xp is not np:
            return xp.where(is_pending[:, None], self._bisect_waits(chance_ever), xp.nan)
        # NumPy's shapes may depend on the data, so it can skip the other boards.
        waits = np.full((len(chance_ever), 1 + len(WAIT_LEVELS)), np.nan)
        if is_pending.any():
            data, draws, inputs = jax.tree.map(itemgetter(is_pending), (self.data, self.draws, self.inputs))
            pending = replace(self, data=data, draws=draws, inputs=inputs)
            waits[is_pending] = pending._bisect_waits(chance_ever[is_pending])
        return waits

    def _bisect_waits(self, chance_ever: Float[NamespaceArray, " board"]) -> Float[NamespaceArray, "board wait"]:
        """Bisect a grid of log horizons, whose last cell stands for all those past the maximum."""
        xp, rate = get_namespace(chance_ever), self.inputs.rate
        is_count = xp.arange(1 + len(WAIT_LEVELS)) == 0
        goals = chance_ever[:, None] * xp.asarray((0.5, *WAIT_LEVELS), chance_ever.dtype)
        goals *= 1 - 1e-6  # a chance that equals its goal reaches it, however the two were rounded
        units = xp.where(is_count, 1, 1 / xp.maximum(rate.per_day, 1e-20)[:, None])
        max_waits = units * (MAX_WAIT_RATIO * rate.row_count / rate.score_fraction)[:, None]
        max_waits = xp.where(is_count, max_waits, xp.minimum(max_waits, MAX_DAYS))
        min_waits, last_cell = xp.minimum(units, max_waits) / 100, 2**_BISECTION_STEPS - 1

        def to_waits(position: Float[NamespaceArray, "board wait"]) -> Float[NamespaceArray, "board wait"]:
            return min_waits * (max_waits / min_waits) ** (position / last_cell)

        cell, lower_excess, upper_excess = xp.zeros_like(max_waits), -goals, chance_ever[:, None] - goals
        for bit in reversed(range(_BISECTION_STEPS)):
            waits = to_waits(cell + 2**bit)
            gains = self.simulate_gains(self.make_horizon(xp.where(is_count, waits, 0), xp.where(is_count, 0, waits)))
            excess = _compute_probability(gains >= self.inputs.target_gain[:, None, None]) - goals
            cell, lower_excess = xp.where(excess < 0, cell + 2**bit, cell), xp.where(excess < 0, excess, lower_excess)
            upper_excess = xp.where(excess < 0, upper_excess, excess)
        return xp.where(cell < last_cell, to_waits(cell + lower_excess / (lower_excess - upper_excess)), xp.nan)


def compute_quantiles(draws: Float[NamespaceArray, "... draw"], levels: tuple[float, ...] = LEVELS) -> Any:
    """Each quantile is one of the draws, and the choice is the same from either end."""
    return get_namespace(draws).sort(draws)[..., np.rint(np.multiply(levels, draws.shape[-1] - 1)).astype(int)]


def round_gains(
    gains: Float[NamespaceArray, "..."], tick: Float[NamespaceArray, "..."], gap: Float[NamespaceArray, "..."]
) -> Any:
    """Round as the board rounds its scores, and never past the limit."""
    xp, tick = get_namespace(gains), get_namespace(gains).maximum(tick, _MIN_TICK)
    return xp.minimum(xp.maximum(xp.rint(gains / tick), 0) * tick, gap)


def thin_draws(sites: Draws) -> Draws:
    """Keep enough of the draws, shaped (board, chain, draw, ...), for `RecordModel.compare`."""
    return {name: site[:, :, :: max(site.shape[2] // _CHECK_DRAW_COUNT, 1)] for name, site in sites.items()}


def _compute_probability(events: Bool[NamespaceArray, "... draw"]) -> Float[NamespaceArray, "..."]:
    xp = get_namespace(events)
    return xp.sum(events, axis=-1, dtype=xp.int32).astype(xp.float32) / events.shape[-1]
