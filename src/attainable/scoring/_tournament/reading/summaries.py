"""Rows and columns that summarise the forecasts, and must not be scored as people or questions."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from attainable._tables import coerce_numbers, normalize_name, raise_on_invalid_cell
from attainable._tables.cells import match_cells
from attainable._util.errors import InputError
from attainable.scoring._tournament.reading.options import TableOptions

_STATISTIC = r"(?:grand|group|team|crowd|community)?(?:average|avg|mean|median|totals?|sum|overall|std(?:ev)?)"
_SUMMARY_NAME = re.compile(
    rf"(?:{_STATISTIC}|crowd|community|consensus|aggregate|ensemble)(?:forecast|prediction|prob(?:ability)?|ofall)?"
    r"|(?:actual|outcome|resolution|answer|answerkey)s?"
)
_LOSS_NAME = re.compile(r"(?:^|[\W_])(?:brier|loss|error)(?:$|[\W_])", re.IGNORECASE)
_EXTREME_NAME = re.compile(r"(?:min|max)(?:imum)?")  # also first names, so the values alone decide
_STATISTICS = ("mean", "median", "sum", "std", "min", "max")
_ROUNDING_TOLERANCE = 0.0051
_MIN_DISTINCT_VALUES = 8  # with fewer, a person can match the mean of the others by chance


def is_summary_name(name: str) -> bool:
    return bool(_SUMMARY_NAME.fullmatch(normalize_name(name)) or _LOSS_NAME.search(name))


def find_summary_rows(labels: pd.Series) -> Bool[np.ndarray, " row"]:
    """The rows whose question is called `Total`, `Average` or the like."""
    if labels.dtype.kind in "biufmM":
        return np.zeros(len(labels), dtype=bool)
    return match_cells(labels.astype("str").fillna(""), rf"(?i)[\s\pZ]*{_STATISTIC}[:\s\pZ]*")


def validate_last_outcome(outcomes: pd.Series) -> None:
    """Raise if the last row's outcome is the mean of the 0s and 1s above it, which an unlabelled summary row has."""
    if len(outcomes) > 2 and 0 < (last := coerce_numbers(outcomes.iloc[-1:]).values[0]) < 1 and last != 0.5:
        values = coerce_numbers(outcomes.iloc[:-1]).values
        values = values[~np.isnan(values)]
        is_mean = (
            len(values) > 0 and np.isin(values, [0, 0.5, 1]).all() and abs(values.mean() - last) < _ROUNDING_TOLERANCE
        )
        problem = "is the mean of the outcomes above it, so the row seems to be a summary. Remove the row."
        raise_on_invalid_cell(outcomes.iloc[-1:], np.array([is_mean]), problem)


def find_summary_forecasters(
    names: Sequence[str],
    forecaster_index: Int[np.ndarray, " row"],
    question_index: Int[np.ndarray, " row"],
    forecasts: Float[np.ndarray, " row"],
    options: TableOptions,
    notes: list[str],
) -> Bool[np.ndarray, " forecaster"]:
    """Find the forecasters whose name and values both show that they are statistics of the others.

    Raises:
        InputError: If only the name or only the values show it, and there is a budget to divide.
    """
    is_included = np.array([name in options.include for name in names])
    has_summary_name = np.array([is_summary_name(name) for name in names]) & ~is_included
    is_named = has_summary_name | ~is_included & [bool(_EXTREME_NAME.fullmatch(name.lower())) for name in names]
    series = pd.Series(forecasts, question_index)

    def matches_statistic(index: int, is_other: Bool[np.ndarray, " row"], statistics: Sequence[str]) -> bool:
        candidate_forecasts = series[forecaster_index == index]
        if candidate_forecasts.empty or len(np.unique(forecaster_index[is_other])) < 2:
            return False
        expected = series[is_other].groupby(level=0).agg(list(statistics)).reindex(candidate_forecasts.index)
        return bool(expected.sub(candidate_forecasts, axis=0).abs().max().le(_ROUNDING_TOLERANCE).any())

    is_summary = np.zeros(len(names), dtype=bool)
    for index in np.flatnonzero(is_named).tolist():
        is_summary[index] = matches_statistic(index, ~is_named[forecaster_index], _STATISTICS)
        if is_summary[index]:
            notes.append(f"Left out {names[index]!r}: it is a statistic of the other forecasts.")
    reasons = dict.fromkeys(np.flatnonzero(has_summary_name & ~is_summary).tolist(), "is named like a summary")

    # The mean of the others is also the mean of all, which takes one pass for all forecasters.
    is_kept = ~is_summary[forecaster_index]
    is_counted = is_kept & ~np.isnan(forecasts)
    sums, counts = (np.bincount(question_index, values) for values in (np.where(is_counted, forecasts, 0), is_counted))
    deviations = abs(forecasts - (sums / np.maximum(counts, 1))[question_index])
    is_candidate = ~is_summary & (np.bincount(forecaster_index, deviations > _ROUNDING_TOLERANCE, len(names)) == 0)
    is_candidate &= np.bincount(forecaster_index, minlength=len(names)) >= _MIN_DISTINCT_VALUES
    if is_candidate.sum() < len(names) - 1:  # otherwise everyone agrees
        for index in np.flatnonzero(is_candidate & ~is_included)[:1].tolist():
            is_own = forecaster_index == index
            if len(set(forecasts[is_own])) >= _MIN_DISTINCT_VALUES and matches_statistic(
                index, is_kept & ~is_own, ["mean"]
            ):
                reasons[index] = "equals the mean of the others on every question"

    for index, reason in reasons.items():
        problem = f"The forecaster {names[index]!r} {reason}, so it may not be a person."
        if options.has_budget:
            raise InputError(f"{problem} Give --exclude {names[index]!r} or --include {names[index]!r}.")
        notes.append(f"{problem} It was scored; --exclude leaves it out.")
    return is_summary
