"""Forecasters' mean losses and rewards, and the decomposition of a loss."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from attainable._util.errors import InputError, validate_seed
from attainable.scoring._core.builtin_rules import resolve_rule
from attainable.scoring._multiclass.rule import AnyRule
from attainable.scoring._tournament.arrays import build_forecast_block
from attainable.scoring._tournament.calibration import Calibration, Events, Reliability
from attainable.scoring._tournament.scorers import build_scorer
from attainable.scoring._tournament.table import ForecastBlock

MEAN_NAMES = ("loss", "miscalibration", "discrimination", "uncertainty", "reward")


class Murphy(NamedTuple):
    """At each threshold, the mean loss of a user who acts whenever the forecast exceeds it."""

    threshold: Float[np.ndarray, " threshold"]
    loss: Float[np.ndarray, " threshold"]


class Decomposition(NamedTuple):
    miscalibration: Float[np.ndarray, " forecaster"]
    discrimination: Float[np.ndarray, " forecaster"]
    uncertainty: Float[np.ndarray, " forecaster"]


class ScoreBatch:
    """The weighted means of every forecaster, each computed on first use. They are NaN for one who has no forecast."""

    def __init__(self, rule: AnyRule, blocks: Sequence[ForecastBlock], forecaster_count: int, seed: int) -> None:
        self._rule, self._forecaster_count, self._seed = rule, forecaster_count, seed
        self._scored_blocks = [
            (block, build_scorer(rule, block.question_type, block.forecast.shape[1], block.thresholds))
            for block in blocks
        ]

    @cached_property
    def weight(self) -> Float[np.ndarray, " forecaster"]:
        return self._sum_rows(block.weight for block, _ in self._scored_blocks)

    @cached_property
    def loss(self) -> Float[np.ndarray, " forecaster"]:
        losses = (
            block.weight * scorer.compute_loss(block.outcome, block.forecast) for block, scorer in self._scored_blocks
        )
        return self._divide_by_weight(self._sum_rows(losses))

    @cached_property
    def weighted_rewards(self) -> list[Float[np.ndarray, " row"]]:
        """For each block."""
        return [
            block.weight * scorer.compute_reward(block.outcome, block.forecast) for block, scorer in self._scored_blocks
        ]

    @cached_property
    def reward(self) -> Float[np.ndarray, " forecaster"]:
        return self._divide_by_weight(self._sum_rows(self.weighted_rewards))

    @cached_property
    def decomposition(self) -> Decomposition:
        uncertainty = self._divide_by_weight(self.calibration.compute_base_rate_loss())
        recalibrated_loss = self._divide_by_weight(self.calibration.compute_recalibrated_loss())
        with np.errstate(invalid="ignore"):
            if any(block.question_type == "multiple_choice" for block, _ in self._scored_blocks):
                # Under rules other than Brier's, a multiclass loss differs from the loss of its events.
                difference = self.loss - self._divide_by_weight(self.calibration.compute_loss())
                recalibrated_loss += np.where(np.isfinite(difference), difference, 0)
            recalibrated_loss = np.minimum.reduce([recalibrated_loss, self.loss, uncertainty])
            return Decomposition(self.loss - recalibrated_loss, uncertainty - recalibrated_loss, uncertainty)

    @cached_property
    def miscalibration_band(self) -> Float[np.ndarray, "level forecaster"]:
        return self._divide_by_weight(self.calibration.simulate_miscalibration_band())

    @cached_property
    def calibration(self) -> Calibration:
        parts = [self._flatten_events(index) for index in range(len(self._scored_blocks))]
        events = Events(*map(np.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
        return Calibration(self._rule.to_binary(), events, self._forecaster_count, self._seed)

    def _flatten_events(self, block_index: int) -> Events:
        block, scorer = self._scored_blocks[block_index]
        events = scorer.to_events(block.outcome, block.forecast)
        return Events(
            forecaster_index=block.forecaster_index.repeat(len(events.weight)),
            forecast=events.forecast.ravel(),
            outcome=events.outcome.ravel(),
            weight=np.outer(block.weight, events.weight).ravel(),
            offset=events.offset.ravel(),
            question_index=block.question_index.repeat(len(events.weight)),
        )

    def _sum_rows(self, block_values: Iterable[Float[np.ndarray, " row"]]) -> Float[np.ndarray, " forecaster"]:
        totals = np.zeros(self._forecaster_count)
        for (block, _), values in zip(self._scored_blocks, block_values, strict=True):
            totals += values.sum() if len(totals) == 1 else np.bincount(block.forecaster_index, values, len(totals))
        return totals

    def _divide_by_weight(
        self, totals: Float[np.ndarray, "*level forecaster"]
    ) -> Float[np.ndarray, "*level forecaster"]:
        return totals / np.where(self.weight > 0, self.weight, np.nan)


class Score:
    """One forecaster's weighted means, where loss = miscalibration − discrimination + uncertainty."""

    def __init__(self, batch: ScoreBatch, forecaster_index: int) -> None:
        self._batch, self._index = batch, forecaster_index

    def __repr__(self) -> str:
        return f"Score({', '.join(f'{name}={getattr(self, name):.6g}' for name in MEAN_NAMES)})"

    @property
    def loss(self) -> float:
        """0 for a certain, correct forecast. For the Brier and log rules it is in scikit-learn's units."""
        return float(self._batch.loss[self._index])

    @property
    def reward(self) -> float:
        """The normalised reward: 0 for a skip, and higher is better."""
        return float(self._batch.reward[self._index])

    @property
    def miscalibration(self) -> float:
        """The part of the loss that recalibrating the forecasts would remove."""
        return float(self._batch.decomposition.miscalibration[self._index])

    @property
    def discrimination(self) -> float:
        """The loss of the base rate, minus the loss of the recalibrated forecasts."""
        return float(self._batch.decomposition.discrimination[self._index])

    @property
    def uncertainty(self) -> float:
        """The loss of always forecasting the base rate."""
        return float(self._batch.decomposition.uncertainty[self._index])

    @property
    def miscalibration_band(self) -> tuple[float, float]:
        """The 90% interval of `miscalibration` for a perfectly calibrated forecaster who gives the same forecasts."""
        lower, upper = self._batch.miscalibration_band[:, self._index].tolist()
        return lower, upper

    @property
    def reliability(self) -> Reliability:
        """The points of a reliability diagram."""
        return self._batch.calibration.get_reliability(self._index)

    @cached_property
    def reliability_band(self) -> Float[np.ndarray, "2 point"]:
        """The pointwise 90% band of `reliability.calibrated` for a perfectly calibrated forecaster: lower, upper."""
        return self._batch.calibration.simulate_reliability_band(self._index)

    def murphy(self, thresholds: ArrayLike | None = None) -> Murphy:
        """The points of a Murphy diagram. A false positive costs the threshold, and a false negative 1 minus it."""
        thresholds = np.linspace(0, 1, 201) if thresholds is None else np.asarray(thresholds, float)
        forecast, _, observed, weight = self.reliability
        fractions = np.array([observed, 1 - observed]) * weight / weight.sum()
        positives, negatives = np.pad(fractions.cumsum(axis=1), ((0, 0), (1, 0)))
        indices = np.searchsorted(forecast, thresholds, side="right")
        losses = (1 - thresholds) * positives[indices] + thresholds * (negatives[-1] - negatives[indices])
        return Murphy(thresholds, losses)


def score(
    rule: AnyRule | str,
    *,
    outcome: ArrayLike,
    forecast: ArrayLike,
    weights: ArrayLike | None = None,
    ordered: bool = False,
    thresholds: ArrayLike | None = None,
    seed: int = 0,
) -> Score:
    """Score one forecaster. `miscalibration`, `discrimination` and `uncertainty` are computed on first use.

    Args:
        rule: A rule, or a name such as `brier`.
        outcome: For binary questions, 1 or 0; a value in between counts as that fraction of each. For questions with
            options, the index of the correct option, or a row of indicators. With `thresholds`, the observed value.
        forecast: A probability for each question, or a row of probabilities for each. They are never clipped.
        weights: The weight of each question.
        ordered: Whether the options are ordered. Under Brier's rule the loss is then the ranked probability score.
        thresholds: Increasing values at which each row of `forecast` gives the CDF. Under Brier's rule the loss is then
            the CRPS over their range.
        seed: For the simulation of the bands.

    Example:
        >>> from attainable import scoring
        >>> round(scoring.score("brier", outcome=[1, 0], forecast=[0.9, 0.3]).loss, 3)
        0.05
        >>> round(scoring.score("brier", outcome=[2], forecast=[[0.1, 0.3, 0.6]], ordered=True).loss, 3)
        0.17
    """
    block = build_forecast_block(outcome, forecast, weights, ordered, thresholds)
    batch = ScoreBatch(resolve_rule(rule), [block], 1, validate_seed(seed))
    if np.isnan(batch.loss[0]):  # computing the loss also validates the probabilities
        raise InputError("The loss is undefined, because it is +inf for one forecast and -inf for another.")
    return Score(batch, 0)
