"""From a table to the outcomes and each model's predictions, as arrays."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from attainable._ensembles import layouts
from attainable._ensembles.array_types import ClassValues, ModelValues
from attainable._ensembles.metrics import ACCURACY, AUC, LOG_LOSS, REGRESSION_METRICS, SQUARED_ERROR, BlendMetric
from attainable._tables import (
    RowFilter,
    factorize_labels,
    find_blank_cells,
    find_column,
    format_cell_location,
    get_source_name,
    is_metadata_column,
    is_numeric_column,
    normalize_name,
    parse_numbers,
    raise_on_invalid_cell,
)
from attainable._tables.array_types import RowArray, RowFloats
from attainable._util.errors import InputError, suggest_name
from attainable._util.formatting import format_list

_BINARY_LABELS = [{"0", "1"}, {"-1", "1"}, {"no", "yes"}, {"n", "y"}, {"negative", "positive"}]
_MAX_CLASS_COUNT = 1000
_ROUNDING_ERROR = 0.005  # of a probability written with two decimals


class Predictions(NamedTuple):
    """`y_true` is one-hot for a classification, and `notes` say how the table was read."""

    y_true: ClassValues
    values: ModelValues
    models: list[str]
    metric: BlendMetric
    notes: list[str]


def read_predictions(
    frame: pd.DataFrame, outcome: str, models: Sequence[str], metric: BlendMetric | None, positive: str | None
) -> Predictions:
    outcome = find_column(frame, outcome)
    rows = RowFilter(layouts.convert_to_wide(frame, outcome))
    rows.drop_rows(find_blank_cells(rows.frame[outcome]), "no outcome")
    classes = sorted(set(_normalize_classes(rows.frame[outcome])))
    if len(classes) < 2:
        raise InputError(f"{get_source_name(frame)} needs two or more different outcomes in {outcome!r}. Add rows.")
    columns = _find_model_columns(rows.frame.drop(columns=outcome), classes, models)
    used = [column for model_columns in columns.values() for column in model_columns]
    unused = [column for column in rows.frame if column not in (outcome, *used)]
    rows.drop_rows(np.any([find_blank_cells(rows.frame[column]) for column in used], axis=0), "a prediction is missing")
    if len(rows.frame) < 10:
        raise InputError(
            f"{get_source_name(frame)} has {len(rows.frame)} complete rows. Give at least 10, ideally hundreds."
        )

    outcomes, table = rows.frame[outcome], rows.frame[used]
    if len(used) > len(columns):
        values = np.stack(
            [_parse_class_probabilities(table[model_columns], metric) for model_columns in columns.values()], axis=-1
        )
        y_true, default_metric, meaning = (
            _encode_one_hot(outcomes, classes),
            LOG_LOSS,
            f"probabilities of {format_list(classes)}",
        )
        y_true = np.pad(y_true, ((0, 0), (0, values.shape[1] - len(classes))))
    elif metric not in REGRESSION_METRICS and _has_class_labels(table, classes, metric):
        classes = sorted({*classes, *(label for column in used for label in _normalize_classes(table[column]))})
        values = np.stack([_encode_one_hot(table[column], classes) for column in used], axis=-1)
        y_true, default_metric, meaning = _encode_one_hot(outcomes, classes), ACCURACY, "predicted classes"
    elif metric not in REGRESSION_METRICS and len(classes) == 2:
        event = _choose_positive_class(classes, positive)
        probabilities = np.stack([_parse_probabilities(table[column], metric) for column in used], axis=-1)
        values = np.stack([1 - probabilities, probabilities], axis=1)
        y_true = _encode_one_hot(outcomes, sorted(classes, key=lambda label: label == event))
        default_metric, meaning = LOG_LOSS, f"probabilities of {event!r}"
    else:
        y_true, values = _parse_regression(outcomes, table, classes, metric)
        default_metric, meaning = SQUARED_ERROR, "predicted values"
    if metric in REGRESSION_METRICS and default_metric is not SQUARED_ERROR:
        raise InputError(f"{get_source_name(frame)} holds {meaning}. For their squared error, give --metric brier.")

    metric = metric or default_metric
    if metric is LOG_LOSS:
        is_impossible = np.einsum("rc,rcm->r", y_true, values) == 0
        raise_on_invalid_cell(
            outcomes, is_impossible, "has probability 0 in every model, so log loss is infinite. Give --metric brier."
        )
    notes = [f"Read outcomes from {outcome!r}, and {meaning} from {format_list(list(columns), 10)}."]
    if unused:
        notes.append(f"Did not use {format_list(unused)}; choose models with --model.")
    return Predictions(y_true, values, list(columns), metric, notes + rows.notes)


def _normalize_classes(column: pd.Series) -> RowArray:
    codes, names = factorize_labels(column)
    return np.array(list(map(layouts.normalize_class, names)), dtype=object)[codes]


def _encode_one_hot(column: pd.Series, classes: list[str]) -> ClassValues:
    return np.eye(len(classes))[pd.Index(classes).get_indexer(_normalize_classes(column))]


def _find_model_columns(
    frame: pd.DataFrame, classes: list[str], requested_models: Sequence[str]
) -> dict[str, list[str]]:
    """Each model's one column, or its column for each class."""
    whole_columns = len(classes) > _MAX_CLASS_COUNT or (requested_models and set(requested_models) <= set(frame))
    columns = {} if whole_columns else layouts.group_class_columns(frame, classes)
    if columns and requested_models:
        models_by_key = {normalize_name(model): model for model in columns}
        if unknown := [name for name in requested_models if normalize_name(name) not in models_by_key]:
            raise InputError(
                f"There is no model {unknown[0]!r} in {get_source_name(frame)}. {suggest_name(unknown[0], columns)}"
            )
        columns = {
            models_by_key[normalize_name(name)]: columns[models_by_key[normalize_name(name)]]
            for name in requested_models
        }
    elif not columns:
        candidates = [find_column(frame, name) for name in requested_models] or [
            column for column in frame if not is_metadata_column(column) and _may_predict(frame[column], classes)
        ]
        columns = {column: [column] for column in candidates}
    if len(columns) < 2:
        raise InputError(
            f"A blend needs two or more models, but {get_source_name(frame)} gives "
            f"{format_list(list(columns)) or 'none'}. Give each model a column, or one for each class named like "
            "forest_cat, and choose among them with --model."
        )
    return columns


def _may_predict(column: pd.Series, classes: list[str]) -> bool:
    return bool(
        is_numeric_column(column)
        or np.isin(_normalize_classes(column.iloc[:200]), classes[:_MAX_CLASS_COUNT]).mean() > 0.5
    )


def _has_class_labels(table: pd.DataFrame, classes: list[str], metric: BlendMetric | None) -> bool:
    if len(classes) > _MAX_CLASS_COUNT:
        return False
    if not any(is_numeric_column(table[column]) for column in table):
        return True
    if not all(
        set(_normalize_classes(table[column].iloc[:rows])) <= set(classes) for rows in (100, None) for column in table
    ):
        return False
    if metric is None and len(classes) > 2:
        raise InputError(
            f"The numbers in {get_source_name(table)} could be classes or amounts. "
            "Give --metric accuracy or --metric rmse."
        )
    return True


def _choose_positive_class(classes: list[str], positive: str | None) -> str:
    if positive is None and set(classes) in _BINARY_LABELS:
        return classes[1]
    if positive is None or (event := layouts.normalize_class(str(positive))) not in classes:
        raise InputError(f"The outcomes are {format_list(classes)}. Say which one the models predict with --positive.")
    return event


def _parse_finite_numbers(column: pd.Series) -> RowFloats:
    values = parse_numbers(column)
    raise_on_invalid_cell(
        column, ~(np.abs(values) < 1e100), "is not a finite number below 1e100. Correct it, or leave it empty."
    )
    return values


def _parse_probabilities(column: pd.Series, metric: BlendMetric | None) -> RowFloats:
    values = _parse_finite_numbers(column)
    raise_on_invalid_cell(
        column,
        ((values < 0) | (values > 1)) & (metric is not AUC),
        "is not a probability. Write it from 0 to 1 or with a % sign, leave the column out by naming the others with "
        "--model, or give --metric auc, which takes scores on any scale.",
    )
    return values


def _parse_class_probabilities(table: pd.DataFrame, metric: BlendMetric | None) -> ClassValues:
    values = np.stack([_parse_probabilities(table[column], metric) for column in table], axis=1)
    totals = values.sum(axis=1)
    if (
        metric is not AUC
        and (is_unnormalized := np.abs(totals - 1) > min(0.1, _ROUNDING_ERROR * table.shape[1]) + 1e-9).any()
    ):
        row = int(is_unnormalized.argmax())
        raise InputError(
            f"{format_cell_location(table.iloc[:, 0], row)}: the probabilities in {format_list(list(table))} sum to "
            f"{totals[row]:.4g}, not 1. Correct them, or add the class that is missing."
        )
    return values


def _parse_regression(
    outcomes: pd.Series, table: pd.DataFrame, classes: list[str], metric: BlendMetric | None
) -> tuple[ClassValues, ModelValues]:
    values = np.stack([_parse_finite_numbers(table[column]) for column in table], axis=-1)
    may_be_probabilities = values.min() >= 0 and values.max() <= 1 and all(re.fullmatch(r"-?\d+", x) for x in classes)
    if metric not in REGRESSION_METRICS and (metric or may_be_probabilities or not is_numeric_column(outcomes)):
        raise InputError(
            f"{get_source_name(table)} has {len(classes):,} different outcomes ({format_list(classes)}), but one "
            "number from each model. Correct the outcomes, give each model a column for each class named like "
            "forest_cat or, for a regression, give --metric squared-error."
        )
    return _parse_finite_numbers(outcomes)[:, None], values[:, None]
