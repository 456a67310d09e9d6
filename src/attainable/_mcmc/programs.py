"""The sampler as compiled programs, one for CPU cores and one for accelerators, and the layout of their arguments."""

from functools import lru_cache, partial
from itertools import cycle
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Shaped, UInt32

from attainable._jax.array_api import pad_rows
from attainable._jax.threads import map_in_threads
from attainable._jax.trace_cache import CachedJit
from attainable._mcmc.config import RETRY_SCHEDULE, SamplerConfig
from attainable._mcmc.posterior import Model, Output, sample_posteriors

Data = dict[str, Shaped[np.ndarray, "problem ..."]]
KeyWords = UInt32[np.ndarray, "problem 2"]

CPU_OPTIONS = {
    "xla_backend_optimization_level": 1,  # higher levels compile for longer, and these small loops run no faster
    "xla_cpu_experimental_ynn_fusion_type": "",  # a library call inside a loop prevents compiling it as one kernel
}
# XLA compiles a whole loop into one native kernel only if most of its arrays have at most 16 elements: 4 problems of 4
# chains. That is twice as fast as either one chain at a time or a wider batch.
CPU_VMAP_WIDTH = 4
_GROUPS_PER_CALL = 8  # enough to amortise the cost of a call


class CpuProgram:
    """Any attempt: a loop over groups of CPU_VMAP_WIDTH problems, with the configuration as an argument.

    It is compiled for one device, and called from a thread for each. So a slow problem occupies only one core.
    """

    def __init__(self, model: Model, name: str | None, devices: tuple[jax.Device, ...], draw_count: int) -> None:
        self._device, self._thread_count = devices[0], len(devices)
        sample_groups = partial(_sample_groups, jax.jit(partial(sample_posteriors, model, draw_count)))
        self._compiled = CachedJit(sample_groups, name and f"{name}, {draw_count} draws, loop", CPU_OPTIONS)

    def sample_rows(self, config: SamplerConfig, data: Data, key_words: KeyWords) -> Output:
        """The output on the host, with no padding."""
        groups_per_thread = len(key_words) // (CPU_VMAP_WIDTH * self._thread_count)
        calls = _split_rows((data, key_words), CPU_VMAP_WIDTH * min(max(groups_per_thread // 2, 1), _GROUPS_PER_CALL))
        outputs = map_in_threads(partial(self._run_call, config), calls, self._thread_count)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *outputs)

    def _run_call(self, config: SamplerConfig, rows: tuple[Data, KeyWords]) -> Output:
        row_count, call_size = len(rows[1]), _GROUPS_PER_CALL * CPU_VMAP_WIDTH
        is_used = np.arange(0, call_size, CPU_VMAP_WIDTH) < row_count
        groups = jax.tree.map(lambda x: pad_rows(x, call_size).reshape(_GROUPS_PER_CALL, -1, *x.shape[1:]), rows)
        with jax.default_device(self._device):
            output = self._compiled(jax.tree.map(np.asarray, config), is_used, *groups)
        return jax.tree.map(lambda array: np.asarray(array).reshape(-1, *array.shape[2:])[:row_count], output)


class DeviceProgram:
    """The first attempt only: one wide `vmap`, with a static configuration and an unrolled tree.

    Calls take the devices in turn, and none is sharded: collectives that several threads launch can deadlock.
    """

    def __init__(self, model: Model, name: str | None, devices: tuple[jax.Device, ...], draw_count: int) -> None:
        self._devices = cycle(devices)
        self._compiled = CachedJit(
            partial(sample_posteriors, model, draw_count, RETRY_SCHEDULE[0]),
            name and f"{name}, {draw_count} draws, unrolled",
            CPU_OPTIONS if devices[0].platform == "cpu" else None,
        )

    def sample_rows(self, vmap_width: int, data: Data, key_words: KeyWords) -> Output:
        """The output on one device, padded to a multiple of `vmap_width`. Does not wait for it."""
        device = next(self._devices)
        with jax.default_device(device):  # or a model's constants would allocate on the first GPU
            outputs = [
                self._compiled(*jax.device_put(jax.tree.map(lambda x: pad_rows(x, vmap_width), rows), device))
                for rows in _split_rows((data, key_words), vmap_width)
            ]
        return outputs[0] if len(outputs) == 1 else _concatenate_outputs(outputs)


@lru_cache(maxsize=64)
def get_program(program_type: type, *arguments: Any) -> Any:
    return program_type(*arguments)


def _sample_groups(sample: Any, config: SamplerConfig, is_used: Bool[jax.Array, " group"], *rows: Any) -> Output:
    def sample_group(group: tuple) -> Output:
        is_used, *inputs = group
        shapes = jax.eval_shape(sample, config, *inputs)
        return lax.cond(is_used, lambda: sample(config, *inputs), lambda: jax.tree.map(jnp.zeros_like, shapes))

    return lax.map(sample_group, (is_used, *rows))


def _split_rows(columns: tuple[Data, KeyWords], row_count: int) -> list[tuple[Data, KeyWords]]:
    row_slices = (slice(start, start + row_count) for start in range(0, len(columns[1]), row_count))
    return [jax.tree.map(itemgetter(row_slice), columns) for row_slice in row_slices]


@jax.jit
def _concatenate_outputs(outputs: list[Output]) -> Output:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *outputs)
