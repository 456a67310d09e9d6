"""Running row-independent kernels, written once against the array API, in NumPy on a CPU and in JAX on a GPU.

XLA sorts many times more slowly than NumPy on a CPU, and on a GPU the draws are too large to copy to the host.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jaxtyping import Shaped

from attainable._jax.cores import count_usable_cores
from attainable._jax.threads import map_in_threads
from attainable._jax.trace_cache import CachedJit

AnyArray = np.ndarray | jax.Array

_CHUNK_ROWS = 32  # of 2,000 draws each: a kernel's temporaries then stay in a core's cache


def map_rows(
    kernel: Callable[..., Any], *columns: Any, shared: tuple[Any, ...] = (), chunk_rows: int = _CHUNK_ROWS
) -> Any:
    """`kernel(*columns)` as NumPy arrays, where every array in and out has a leading row axis.

    If all of the columns are NumPy arrays, the kernel runs on chunks of rows, on every core. If any is a JAX array, it
    runs as one compiled call on that array's devices, and the NumPy columns are padded to that array's length. The
    result has as many rows as the shortest column.

    Args:
        kernel: Its hash is the key of the compiled program, so pass a module-level function or a frozen dataclass.
        columns: Pytrees of arrays.
        shared: Further arguments, which have no row axis.
        chunk_rows: The number of rows in each NumPy call.
    """
    leaves = jax.tree.leaves(columns)
    row_count = min(len(leaf) for leaf in leaves)
    if (device_array := next((leaf for leaf in leaves if isinstance(leaf, jax.Array)), None)) is not None:
        padded_columns = jax.tree.map(lambda column: pad_rows(column, len(device_array)), columns)
        results = jax.device_get(_compile_kernel(kernel)(*padded_columns, *shared))
        return jax.tree.map(lambda result: result[:row_count], results)

    def run_chunk(start: int) -> Any:
        with np.errstate(all="ignore"):  # as in JAX, a kernel reports invalid values as NaN
            return kernel(*jax.tree.map(lambda column: column[start : start + chunk_rows], columns), *shared)

    chunks = map_in_threads(run_chunk, range(0, max(row_count, 1), chunk_rows), count_usable_cores())
    return jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)


def pad_rows(column: Shaped[AnyArray, "row ..."], row_count: int) -> Shaped[AnyArray, "padded_row ..."]:
    """Repeat the last row, which keeps the padding within any function's domain."""
    return column if len(column) == row_count else column[np.minimum(np.arange(row_count), len(column) - 1)]


@lru_cache(maxsize=64)
def _compile_kernel(kernel: Callable[..., Any]) -> CachedJit:
    return CachedJit(kernel, None)
