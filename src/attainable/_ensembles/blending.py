"""Cross-validating a blend, and turning its gain into an ensemble score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from attainable._ensembles.array_types import ClassValues, ModelValues
from attainable._ensembles.metrics import BlendMetric, get_metric
from attainable._ensembles.predictions import read_predictions
from attainable._tables import (
    TableSource,
    load_table,
    option_to_series,
    parse_numbers_with_units,
    raise_on_invalid_cell,
)
from attainable._tables.array_types import RowIntegers
from attainable._util.errors import InputError, validate_seed
from attainable._util.read_options import DecimalMark


@dataclass(frozen=True)
class ModelResult:
    """One model's score, and its weight in the blend that is fitted to all rows."""

    name: str
    score: float
    weight: float


@dataclass(frozen=True)
class Ensemble:
    """What a blend scores on rows that its weights were not fitted to.

    Attributes:
        models: Best first.
        best_score: The best single model's.
        average_score: That of equal weights, which need no fitting.
        blend_score: That of fitted weights, out of sample.
        gain: By how much the blend beats the best model. Negative if it is worse.
        gain_error: The standard error of the gain.
        ensemble_score: What to pass to `fit`: the blend's score, carried over to the board if its `best` was given.
        notes: How the table was read, and which rows were left out.
    """

    task: Literal["binary", "multiclass", "regression"]
    metric: str
    direction: Literal["min", "max"]
    rows: int
    folds: int
    models: list[ModelResult]
    best_score: float
    average_score: float
    blend_score: float
    gain: float
    gain_error: float
    ensemble_score: float
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The fields of `--json`."""
        return {
            "task": self.task,
            "metric": self.metric,
            "direction": self.direction,
            "rows": self.rows,
            "folds": self.folds,
            "models": [{"name": model.name, "score": model.score, "weight": model.weight} for model in self.models],
            "best_score": self.best_score,
            "average_score": self.average_score,
            "blend_score": self.blend_score,
            "gain": self.gain,
            "gain_error": self.gain_error,
            "ensemble_score": self.ensemble_score,
            "notes": list(self.notes),
        }

    def format_gain(self) -> str:
        """The gain in a sentence."""
        best = self.models[0].name
        if not self.gain > 1e-9 * self.best_score:
            return f"Blending gains nothing over {best!r} out of sample."
        caveat = "" if self.gain > 2 * self.gain_error or np.isinf(self.gain) else ", which could be chance"
        error = f" ± {self.gain_error:.2g}" if np.isfinite(self.gain_error) else ""
        return f"Blending gains {self.gain:.3g}{error} in {self.metric} over {best!r} out of sample{caveat}."

    def __repr__(self) -> str:
        return f"{self.format_gain()} The ensemble score is {self.ensemble_score:.6g}."


def ensemble(
    predictions: TableSource,
    *,
    outcome: str | ArrayLike,
    metric: str | None = None,
    models: Sequence[str] = (),
    positive: str | None = None,
    best: float | str | None = None,
    folds: int = 10,
    seed: int = 0,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
) -> Ensemble:
    """Find what a weighted average of several models' predictions gains over the best of them.

    Every row is predicted with weights fitted to the other folds, so the gain is out of sample.

    Args:
        predictions: A file or frame with a row for each case and a column for each model, or for each model and
            class (`forest_cat`). Or a mapping from names to arrays, in which a (rows, classes) array has its
            classes in sorted order, as `predict_proba` gives them.
        outcome: The column of what happened, or its values.
        metric: "log-loss", "brier", "accuracy", "auc", "squared-error" or "rmse". By default log loss for
            probabilities, accuracy for predicted classes, and squared error for amounts.
        models: Which to blend. By default, all.
        positive: The class whose probability is given, where the labels do not show it.
        best: The board's best score. The ensemble score then closes the same fraction of its distance to a perfect
            score.
        folds: How many parts the rows are split into.
        seed: Of that split.
        sheet: The sheet of a workbook, or the file of a zip archive, where there are several.
        decimal: "point" or "comma", where a number such as 1,234 is ambiguous.

    Returns:
        The scores, the weights and the `ensemble_score` for `fit`.

    Raises:
        InputError: If the input is bad, or is ambiguous in a way that an option resolves.

    Example:
        >>> import numpy as np
        >>> from attainable.records import ensemble
        >>> y_true = np.arange(20.0)
        >>> result = ensemble({"high": y_true + 1, "low": y_true - 1}, outcome=y_true)
        >>> result.best_score, round(result.ensemble_score, 9)
        (1.0, 0.0)
    """
    validate_seed(seed)
    if not isinstance(folds, Integral) or folds < 2:
        raise InputError(f"--folds is {folds}. Give 2 or more.")
    blend_metric = None if metric is None else get_metric(metric)
    table, column = _load_with_outcomes(predictions, outcome, sheet, decimal)
    y_true, values, names, blend_metric, notes = read_predictions(table, column, models, blend_metric, positive)
    sign = 1 if blend_metric.direction == "min" else -1

    scores = np.array([blend_metric.compute_score(y_true, column) for column in np.moveaxis(values, -1, 0)])
    ranking = np.argsort(sign * scores, kind="stable")
    transformed = blend_metric.transform(values)
    fold = _assign_folds(y_true, transformed[..., np.argsort(names)], min(folds, len(y_true)), seed)
    weights = blend_metric.fit_weights(y_true, transformed)
    blend = np.empty_like(y_true)
    training_masks = [fold != index for index in range(fold.max() + 1)]
    for is_training in training_masks:
        blend[~is_training] = transformed[~is_training] @ blend_metric.fit_weights(
            y_true[is_training], transformed[is_training]
        )

    best_model, best_score, blend_score = (
        values[..., ranking[0]],
        scores[ranking[0]],
        blend_metric.compute_score(y_true, blend),
    )
    with np.errstate(invalid="ignore"):  # the best log loss can be infinite
        gains = [
            blend_metric.compute_score(y_true[is_training], best_model[is_training])
            - blend_metric.compute_score(y_true[is_training], blend[is_training])
            for is_training in training_masks
        ]
        jackknife_error = np.std(gains) * np.sqrt(len(gains) - 1)
    return Ensemble(
        task="regression" if y_true.shape[1] == 1 else "binary" if y_true.shape[1] == 2 else "multiclass",
        metric=blend_metric.name,
        direction=blend_metric.direction,
        rows=len(y_true),
        folds=len(training_masks),
        models=[ModelResult(names[index], float(scores[index]), float(weights[index])) for index in ranking],
        best_score=float(best_score),
        average_score=float(blend_metric.compute_score(y_true, transformed.mean(axis=-1))),
        blend_score=float(blend_score),
        gain=float(sign * (best_score - blend_score)),
        gain_error=float(jackknife_error),
        ensemble_score=float(
            blend_score if best is None else _rescale_gain(best, best_score, blend_score, blend_metric)
        ),
        notes=notes,
    )


def _load_with_outcomes(
    predictions: TableSource, outcome: str | ArrayLike, sheet: str | None, decimal: Any
) -> tuple[pd.DataFrame, str]:
    """A table that holds the outcomes too, and the name of their column."""
    source = _convert_arrays(predictions, outcome) if isinstance(predictions, Mapping) else predictions
    table = load_table(source, sheet=sheet, decimal=decimal)
    if isinstance(outcome, str):
        return table, outcome
    if np.shape(outcome) != (len(table),):
        raise InputError(f"There are {len(table)} rows, but outcomes of shape {np.shape(outcome)}. Give one for each.")
    # A column that was passed as the outcome must not stay behind as a perfect model.
    column = str(getattr(outcome, "name", None) or "outcome")
    return table.assign(**{column: np.asarray(outcome)}), column


def _convert_arrays(predictions: Mapping[str, ArrayLike], outcome: str | ArrayLike) -> pd.DataFrame:
    arrays = {name: np.asarray(array) for name, array in predictions.items()}
    classes = np.unique(arrays.get(outcome, np.empty(0)) if isinstance(outcome, str) else np.asarray(outcome))
    columns = {}
    for name, array in arrays.items():
        if array.shape[:1] != next(iter(arrays.values())).shape[:1] or not array.ndim:
            raise InputError(f"{name!r} has the shape {array.shape}. Give every model one row for each outcome.")
        if array.shape[1:] in ((), (1,)):
            columns[name] = array.ravel()
        elif array.shape[1:] == classes.shape:
            columns |= {f"{name}_{label}": column for label, column in zip(classes, array.T, strict=True)}
        else:
            raise InputError(
                f"{name!r} has the shape {array.shape}. Give it a column for each of {len(classes)} classes."
            )
    return pd.DataFrame(columns)


def _assign_folds(y_true: ClassValues, values: ModelValues, folds: int, seed: int) -> RowIntegers:
    """Stratified random folds. Rows are first sorted by their content, so that their order has no effect."""
    rng = np.random.default_rng(seed)
    content = np.column_stack([y_true, values.reshape(len(y_true), -1)])
    order = rng.permutation(np.argsort(content @ rng.random(content.shape[1])))
    order = order[np.argsort(y_true[order].argmax(axis=1), kind="stable")]
    return np.argsort(order) % folds


def _rescale_gain(best: float | str, single: float, blend: float, metric: BlendMetric) -> float:
    """The score that is to the board's `best` as the blend is to the best single model, measured from perfection."""
    cell = option_to_series(best, "--best")
    values, percent, _ = parse_numbers_with_units(cell)
    max_score = 100 if metric.direction == "max" else np.inf
    raise_on_invalid_cell(
        cell,
        ~(np.abs(values) < np.inf) | (values > max_score),
        f"is not a valid {metric.name} score. Give the board's best score.",
    )
    if np.isinf(single):
        raise InputError("Every model's log loss is infinite, so no gain carries over. Give --metric brier.")
    unit_perfect = 0 if metric.direction == "min" else 1
    perfect = unit_perfect * (100 if percent[0] or values[0] > 1 else 1)
    remaining = 1 if single == unit_perfect else (blend - unit_perfect) / (single - unit_perfect)
    return perfect + remaining * (values[0] - perfect)
