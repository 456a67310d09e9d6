"""A model's data and forecast for many boards, whether it defines the batched methods or the per-board ones."""

import threading
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jaxtyping import Float, Int

from attainable._mcmc.results import Posteriors
from attainable.records._arrays import group_indices, take_rows
from attainable.records._forecast.horizons import Horizon
from attainable.records._forecast.kernel import MODEL_PREFIX, ForecastKernel, KernelInputs
from attainable.records._forecast.noise import Noise, make_noise
from attainable.records._forecast.requests import Queries
from attainable.records._history import Histories, History
from attainable.records._models.base import Data, Draws, RecordModel

_CHUNK_BOARD_COUNT = 8  # keeps the NumPy kernel's (board, point, draw) temporaries in a core's cache
_user_code_lock = threading.Lock()  # blocks run in threads, and a model's per-board methods need not be thread-safe


@dataclass(frozen=True, eq=False)
class Batch:
    """Boards whose data have the same shapes.

    Attributes:
        indices: Of the boards, among those given to `build_batches`.
        data: What the NumPyro model gets, with a leading board axis.
        forecast_data: What the batched methods get. It is `data`, unless the model overrides the per-board method.
    """

    indices: Int[np.ndarray, " board"]
    histories: Histories
    data: Data
    forecast_data: Data


@np.errstate(all="ignore")  # scores at the limits of float64 fail their own diagnostics, and no other board's
def build_batches(model: RecordModel, histories: Histories) -> list[Batch]:
    batches = []
    for indices in group_indices(model.get_padded_lengths(histories)):
        members = histories.take_boards(indices)
        data = model.build_batch(members)
        batch = Batch(indices, members, data, data)
        batches += [batch] if type(model).data is RecordModel.data else _split_by_user_data(model, batch)
    return batches


def forecast_batch(
    kernel: ForecastKernel, batch: Batch, queries: Queries, posteriors: Posteriors, seed: int
) -> dict[str, np.ndarray]:
    """Return the kernel's columns and `limit_determined`. The draws stay on their device if the model allows it."""
    model, gap = kernel.model, posteriors.sites["gap"]
    noise = make_noise(seed, gap.shape[1] * gap.shape[2])
    inputs = KernelInputs.from_queries(batch.histories, queries, kernel.has_extension)
    if type(model).remaining is RecordModel.remaining:
        with np.errstate(over="ignore"):
            data, inputs = jax.tree.map(partial(_cast_floats, dtype=gap.dtype), (batch.forecast_data, inputs))
        columns = posteriors.map_draws(kernel, data, inputs, shared=(noise,), chunk_rows=_CHUNK_BOARD_COUNT)
    else:
        sites = jax.tree.map(partial(_cast_floats, dtype=float), posteriors.to_host().sites)
        rows = []
        for index in range(len(batch.histories)):
            select_row = partial(take_rows, indices=slice(index, index + 1))
            row_sites, row_data, row_inputs = jax.tree.map(select_row, (sites, batch.forecast_data, inputs))
            predict_gains = partial(_call_remaining, model, batch.histories[index], seed)
            rows.append(kernel.compute_columns(predict_gains, row_sites, row_data, row_inputs, noise))
        columns = jax.tree.map(lambda *parts: np.concatenate(parts), *rows)
    answers = {name.removeprefix(MODEL_PREFIX): columns[name] for name in columns if name.startswith(MODEL_PREFIX)}
    is_determined = model.is_limit_determined(batch.histories, batch.forecast_data, answers | {"gap": columns["gap"]})
    return columns | {"limit_determined": is_determined}


def make_board_rng(history: History, seed: int) -> np.random.Generator:
    """Return a new generator, so that results do not depend on earlier calls."""
    return np.random.default_rng((seed, history.fingerprint))


def _split_by_user_data(model: RecordModel, batch: Batch) -> list[Batch]:
    with _user_code_lock:
        rows = [model.data(batch.histories[index]) for index in range(len(batch.histories))]
    indices_by_shape = defaultdict(list)
    for index, row in enumerate(rows):
        indices_by_shape[tuple(map(np.shape, row.values()))].append(index)
    batches = []
    for indices in map(np.array, indices_by_shape.values()):
        data = {name: np.stack([rows[index][name] for index in indices]) for name in rows[indices[0]]}
        forecast_data = take_rows(batch.data, indices) | data
        batches.append(Batch(batch.indices[indices], batch.histories.take_boards(indices), data, forecast_data))
    return batches


def _call_remaining(
    model: RecordModel, history: History, seed: int, data: Data, draws: Draws, noise: Noise, horizon: Horizon
) -> Float[np.ndarray, "1 point draw"]:
    """Adapt the per-board `remaining`, which expects ascending points, to the signature of `predict_gains`."""
    draws = {name: site[0, 0] for name, site in draws.items()}
    submissions = horizon.submissions[0]
    ahead = np.broadcast_to(submissions, (len(submissions), len(draws["gap"])))
    order = ahead.argsort(axis=0, kind="stable")
    with _user_code_lock:
        remaining = model.remaining(history, draws, np.take_along_axis(ahead, order, 0), make_board_rng(history, seed))
    gains = np.empty(ahead.shape)
    np.put_along_axis(gains, order, draws["gap"] - remaining, 0)
    return np.where(ahead > 0, gains, 0)[None]


def _cast_floats(column: np.ndarray, dtype: type | np.dtype) -> np.ndarray:
    return column.astype(dtype, copy=False) if column.dtype.kind == "f" else column
