"""The array arguments of `score`, validated and copied into a block."""

import numpy as np
from jaxtyping import Float, Int, Real
from numpy.typing import ArrayLike

from attainable._util.errors import InputError
from attainable.scoring._core.validation import (
    SUM_TOLERANCE,
    to_float_array,
    validate_distributions,
    validate_probabilities,
)
from attainable.scoring._tournament.table import ForecastBlock, QuestionType


def build_forecast_block(
    outcome: ArrayLike, forecast: ArrayLike, weights: ArrayLike | None, ordered: bool, thresholds: ArrayLike | None
) -> ForecastBlock:
    """The arguments are those of `score`. The block shares no memory with them, because it is read lazily."""
    forecast = to_float_array(forecast, "forecast")
    is_indexed = isinstance(outcome, np.ndarray) and outcome.dtype.kind in "iu" and outcome.ndim < forecast.ndim
    outcome = np.asarray(outcome) if is_indexed else to_float_array(outcome, "outcome")
    weights = (
        np.broadcast_to(1.0, forecast.shape[:1]) if weights is None else np.array(to_float_array(weights, "weights"))
    )
    outcome_shapes = [forecast.shape[:1]] + [forecast.shape] * (thresholds is None)
    has_valid_rank = forecast.ndim == 2 or (forecast.ndim == 1 and thresholds is None)
    if not has_valid_rank or outcome.shape not in outcome_shapes or weights.shape != forecast.shape[:1]:
        raise InputError(
            f"The shapes of outcome {outcome.shape}, forecast {forecast.shape} and weights {weights.shape} do not "
            "match. Give one outcome, one weight and one probability, or row of probabilities, for each question."
        )
    if not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
        raise InputError("There is nothing to score. Give at least one question, and finite weights of 0 or more.")

    grid = None if thresholds is None else to_float_array(thresholds, "thresholds").copy()
    question_type: QuestionType
    if forecast.ndim == 1:
        validate_probabilities(outcome, "outcome")
        validate_probabilities(forecast, "forecast")
        question_type, outcome, forecast = "binary", outcome[:, np.newaxis], forecast[:, np.newaxis]
    elif grid is not None:
        _validate_cdfs(outcome, forecast, grid)
        question_type, outcome = "numeric", (outcome[:, np.newaxis] <= grid).astype(float)
    else:
        option_count = forecast.shape[1]
        outcome = _to_option_indices(outcome, option_count) if outcome.ndim == 1 else outcome
        question_type = "ordered" if ordered else "multiple_choice"
        if ordered or option_count == 2:  # otherwise the multiclass rule validates the rows
            outcome = np.eye(option_count)[outcome] if outcome.ndim == 1 else outcome
            validate_distributions(outcome, "outcome")
            validate_distributions(forecast, "forecast")
        if option_count == 2:  # as in scikit-learn, the second class is the event
            question_type, outcome, forecast = "binary", outcome[:, 1:], forecast[:, 1:]

    forecast, outcome, weights = (
        (forecast.copy(), outcome.copy(), weights)
        if weights.all()
        else (array[weights > 0] for array in (forecast, outcome, weights))
    )
    forecaster_index = np.broadcast_to(0, len(weights))
    return ForecastBlock(
        question_type, forecast, outcome, weights, forecaster_index, np.arange(len(weights), dtype=np.int32), grid
    )


def _to_option_indices(outcome: Real[np.ndarray, " row"], option_count: int) -> Int[np.ndarray, " row"]:
    if option_count < 2:
        raise InputError("Each row of forecast has one probability. Give a flat array, or a column for each option.")
    with np.errstate(invalid="ignore"):
        indices = outcome.astype(np.int32)
    if (is_invalid := (indices != outcome) | (indices < 0) | (indices >= option_count)).any():
        row = is_invalid.argmax()
        raise InputError(f"outcome[{row}] is {outcome[row]:g}. Give an option index from 0 to {option_count - 1}.")
    return indices


def _validate_cdfs(
    outcome: Float[np.ndarray, " row"], cdfs: Float[np.ndarray, "row value"], thresholds: Float[np.ndarray, " value"]
) -> None:
    is_grid = thresholds.shape == cdfs.shape[1:] and np.isfinite(thresholds).all() and (np.diff(thresholds) > 0).all()
    if not is_grid or len(thresholds) < 2:
        raise InputError("thresholds must be two or more finite, increasing values, one for each column of forecast.")
    if np.isnan(outcome).any():
        raise InputError(f"outcome[{np.isnan(outcome).argmax()}] is NaN. Leave out the unresolved questions.")
    validate_probabilities(cdfs, "forecast")
    if (decreases := (np.diff(cdfs) < -SUM_TOLERANCE).any(axis=1)).any():
        raise InputError(f"forecast[{decreases.argmax()}] decreases. With thresholds, each row must be a CDF.")
