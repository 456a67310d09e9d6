"""Thread pools for calls that release the GIL: NumPy kernels and compiled programs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jax


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> list[Result]:
    """Callers share a pool, so concurrent blocks do not oversubscribe the cores. `function` must not call this."""
    if len(items) == 1:
        return [function(items[0])]
    return list(_get_executor(thread_count).map(bind_jax_settings(function), items))


def bind_jax_settings[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Return `function` with the calling thread's precision and default device, which are thread-local settings."""
    uses_x64, device = jax.enable_x64.value, jax.default_device.value

    def call_function(*arguments: Any) -> Result:
        with jax.enable_x64(uses_x64), jax.default_device(device):
            return function(*arguments)

    return call_function


@cache
def _get_executor(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, "attainable-kernel")
