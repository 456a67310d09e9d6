"""Array operations on columns that have a leading board axis."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import ArrayLike, Float, Int, Shaped

# A NumPy or JAX array, in code that runs on both. No static type has the operations that the two share.
if TYPE_CHECKING:
    NamespaceArray = Any
else:
    NamespaceArray = ArrayLike

DAY = np.timedelta64(1, "D").astype("m8[us]")
NOT_A_TIME = np.datetime64("NaT", "us")

Indices = Int[np.ndarray, " index"] | slice
_MISSING_VALUES: dict[str, Any] = {"f": np.nan, "M": NOT_A_TIME, "O": None}


def get_namespace(array: Any) -> Any:
    """Return `numpy` for a NumPy array, and `jax.numpy` for a JAX array or tracer."""
    return array.__array_namespace__()


def expand_column_dims(
    column: Shaped[np.ndarray, " board"], array: Shaped[np.ndarray, "board ..."]
) -> Shaped[np.ndarray, "board ..."]:
    """Append axes to `column` so that it broadcasts against `array`."""
    return column.reshape(-1, *[1] * (np.ndim(array) - 1))


def to_timedelta(days: Float[np.ndarray, "..."]) -> Shaped[np.ndarray, "..."]:
    """Round `days` to whole seconds. NaN becomes NaT."""
    return np.rint(days * 86_400).astype("m8[s]")


def search_segments(
    values: Shaped[np.ndarray, " value"],
    starts: Int[np.ndarray, "..."],
    lengths: Int[np.ndarray, "..."],
    queries: Shaped[np.ndarray, "..."],
) -> Int[np.ndarray, "..."]:
    """Count the elements of the ascending segment `values[start : start + length]` that are at most each query."""
    counts = np.zeros(np.broadcast_shapes(starts.shape, queries.shape), np.intp)
    for bit in reversed(range(int(lengths.max(initial=0)).bit_length())):
        candidates = counts + (1 << bit)
        is_within = (candidates <= lengths) & (values.take(starts + candidates - 1, mode="clip") <= queries)
        counts = np.where(is_within, candidates, counts)
    return counts


def take_rows(columns: Any, indices: Indices) -> Any:
    """Index the leading axis of each array in nested dataclasses and dicts. Other values are shared."""
    if isinstance(columns, np.ndarray):
        return columns[indices]
    if isinstance(columns, dict):
        return {name: take_rows(column, indices) for name, column in columns.items()}
    if is_dataclass(columns) and not isinstance(columns, type):
        return replace(columns, **{f.name: take_rows(getattr(columns, f.name), indices) for f in fields(columns)})
    return columns


def scatter_rows(parts: Sequence[tuple[Indices, Mapping[str, np.ndarray]]], row_count: int) -> dict[str, np.ndarray]:
    """Write each part's columns to its indices. A row that no part has is NaN, NaT, None, False or 0."""
    merged: dict[str, np.ndarray] = {}
    for indices, columns in parts:
        for name, column in columns.items():
            if name not in merged:
                missing = _MISSING_VALUES.get(column.dtype.kind, 0)
                merged[name] = np.full((row_count, *column.shape[1:]), missing, column.dtype)
            merged[name][indices] = column
    return merged


def group_indices(keys: Int[np.ndarray, " row"]) -> list[Int[np.ndarray, " index"]]:
    """Return the ascending indices of each distinct key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
