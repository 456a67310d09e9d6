"""The released fields of a fit, from which both the JSON and the tables are built."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped

from attainable._mcmc.results import DIAGNOSTICS
from attainable.records._forecast.kernel import LEVELS, WAIT_LEVELS
from attainable.records._prior.mixture import KINDS
from attainable.records._table import FitTable


class Field(NamedTuple):
    """A column, or a group of named fields. It is null where it is not present, not finite or NaT.

    Attributes:
        is_optional: Whether a table leaves the field out when no board has it.
    """

    values: "Shaped[np.ndarray, ' board'] | Mapping[Any, Field]"
    is_present: Bool[np.ndarray, " board"] | None = None
    is_optional: bool = False


def build_columns(table: FitTable) -> dict[str, Field]:
    """Return the fields of each board in `attainable fit --json`, other than the lists."""
    histories, answers = table.histories, table.answers
    paths, targets, gains, extensions = answers.paths, answers.targets, answers.significant_gains, answers.extensions
    target_fields = {
        "score": Field(targets.score),
        "chance_ever": Field(targets.chance_ever),
        "wait_submissions": Field(np.nan_to_num(targets.wait_submissions).astype(int), targets.wait_submissions >= 0),
        "wait_days": Field(targets.wait_days),
        "chance_by_horizon": Field(targets.chance_by_horizon),
        "date": group_by_level(targets.dates, histories.has_dates, WAIT_LEVELS),
        "reached": Field(targets.reached),
        "reached_date": Field(targets.reached_date),
        "reached_label": Field(targets.reached_label),
    }
    gain_fields = {
        "score": Field(gains.score),
        "standard_error": Field(gains.standard_error),
        "chance_by_horizon": Field(gains.chance_by_horizon),
        "chance_ever": Field(gains.chance_ever),
    }
    extension_fields = {
        "forecast": group_by_level(extensions.quantiles, paths.is_present),
        "gain": Field(extensions.gain),
        "chance_of_record": Field(extensions.chance_of_record),
    }
    has_kind = answers.kind.astype(bool)
    kind_fields = dict(zip(KINDS, map(Field, answers.kind_probabilities.T), strict=True))
    columns = {
        "board": Field(table.names),
        "direction": Field(np.where(histories.sign > 0, "min", "max")),
        "status": Field(table.statuses),
        "reason": Field(table.reasons),
        "submissions": Field(histories.submission_count),
        "records": Field(histories.submitted_record_count),
        "best": Field(histories.best),
        "bound": Field(histories.bound),
        "limit": group_by_level(answers.limit, answers.has_estimate),
        "limit_determined": Field(answers.limit_determined),
        "room": group_by_level(answers.room, answers.has_estimate),
        "ahead": Field(paths.ahead[:, -1], paths.is_present),
        "submissions_per_day": Field(answers.submissions_per_day),
        "forecast": group_by_level(paths.quantiles[:, -1], paths.is_present),
        "chance_of_record": Field(paths.chance_of_record),
        "target": Field(target_fields, targets.is_present, is_optional=True),
        **{name: Field(table.get_diagnostic(name), table.posterior_indices >= 0) for name in DIAGNOSTICS},
        "kind": Field(answers.kind, has_kind, is_optional=True),
        "kind_probabilities": Field(kind_fields, has_kind, is_optional=True),
        "chance_at_limit": Field(answers.chance_at_limit, has_kind, is_optional=True),
        "as_of": Field(histories.as_of),
        "penalties": Field(histories.penalty_count),
        "best_label": Field(answers.best_label, answers.best_label.astype(bool), is_optional=True),
        "significant_gain": Field(gain_fields, gains.is_present, is_optional=True),
    }
    if table.settings.request.extension is not None:
        columns["extension"] = Field(extension_fields, paths.is_present)
    return columns


def group_by_level(
    quantiles: Shaped[np.ndarray, "board level"],
    is_present: Bool[np.ndarray, " board"],
    levels: Sequence[float] = LEVELS,
) -> Field:
    return Field(dict(zip(levels, map(Field, quantiles.T), strict=True)), is_present)


def build_entries(table: FitTable) -> list[dict[str, Any]]:
    """Return each board's entry in `attainable fit --json`."""
    columns = build_columns(table) | {"record_labels": _build_record_labels(table), "path": _build_paths(table)}
    return to_python(Field(columns))


def build_path_frame(table: FitTable) -> pd.DataFrame:
    paths = table.answers.paths
    points = {
        "board": table.names.repeat(paths.mask.sum(axis=1)),
        "ahead": paths.ahead[paths.mask],
        "date": paths.dates[paths.mask],
    }
    return pd.DataFrame(points | dict(zip(map(str, LEVELS), paths.quantiles[paths.mask].T, strict=True)))


def to_python(field: Field) -> list[Any]:
    """Return a JSON value for each board: a scalar for a column, and a dict for a group."""
    values, is_present = field.values, field.is_present
    items: list[Any]
    if isinstance(values, Mapping):
        keys = list(values)
        items = [dict(zip(keys, row, strict=False)) for row in zip(*map(to_python, values.values()), strict=True)]
    else:
        if values.dtype.kind in "fM":
            is_present = np.isfinite(values) & (True if is_present is None else is_present)
        items = (np.datetime_as_string(values, "s") if values.dtype.kind == "M" else values).tolist()
    for index in () if is_present is None else np.flatnonzero(~is_present).tolist():
        items[index] = None
    return items


def to_frame(columns: Mapping[str, Field]) -> pd.DataFrame:
    """Return a table in which a group's fields are named like `limit_0.05`."""
    return pd.DataFrame(_flatten_fields(columns, "", np.True_))


def _flatten_fields(
    columns: Mapping[Any, Field], prefix: str, is_parent_present: Any
) -> dict[str, Shaped[np.ndarray, " board"]]:
    flat: dict[str, Shaped[np.ndarray, " board"]] = {}
    for name, (values, is_present, is_optional) in columns.items():
        is_present = is_parent_present if is_present is None else is_present & is_parent_present
        if is_optional and not is_present.any():
            continue
        if isinstance(values, Mapping):
            flat |= _flatten_fields(values, f"{prefix}{name}_", is_present)
        elif is_present.all():
            flat[f"{prefix}{name}"] = values
        else:
            missing: Any = {"i": np.nan, "f": np.nan, "M": np.datetime64("NaT", "us")}.get(values.dtype.kind)
            flat[f"{prefix}{name}"] = np.where(is_present, values, missing)
    return flat


def _build_paths(table: FitTable) -> Field:
    """Return each board's path as lists. Only the few boards whose points repeat need a step of their own."""
    paths = table.answers.paths
    partial_indices = np.flatnonzero(paths.is_present & ~paths.mask.all(axis=1))

    def to_lists(
        matrix: Shaped[np.ndarray, "board point"], is_present: Bool[np.ndarray, " board"] | None = None
    ) -> Field:
        lists = np.fromiter(matrix.tolist(), object, len(matrix))
        for index in partial_indices:
            lists[index] = matrix[index, paths.mask[index]].tolist()
        return Field(lists, is_present)

    fields = {
        "ahead": to_lists(paths.ahead),
        "date": to_lists(np.datetime_as_string(paths.dates, "s"), table.histories.has_dates),
        **{str(level): to_lists(paths.quantiles[..., index]) for index, level in enumerate(LEVELS)},
    }
    return Field(fields, paths.is_present)


def _build_record_labels(table: FitTable) -> Field:
    lists = np.full(len(table), None)
    for index in np.flatnonzero(table.histories.has_field("labels")):
        board = table.histories.boards[index]
        lists[index] = board.labels[board.record_rows].tolist()
    return Field(lists)
