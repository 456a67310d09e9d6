"""Jitted functions whose traces are kept on disk.

JAX's persistent cache saves compiling, but a new process still has to trace a function to look it up there, and for
NUTS or L-BFGS that takes seconds. An exported trace, stored beside the compiled code, skips this too.
"""

import hashlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any

import jax

from attainable._jax.devices import get_configured_platform
from attainable._util.atomic import write_atomically
from attainable._util.errors import InputError

COMPILER_OPTIONS: dict[str, Any] = {}
"""For XLA, in every program. Tests set them to trade the speed of programs for that of compiling."""

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class CachedJit:
    """`jax.jit(function)`, for a function of array pytrees. A NamedTuple in its result needs `register_result_type`.

    Args:
        function: What to run.
        name: Text that, with this package's source and the arguments' shapes, determines the computation. None where
            users' code takes part, which could change unseen: such a trace is kept only in memory.
        options: For XLA.
    """

    def __init__(self, function: Callable[..., Any], name: str | None, options: dict[str, Any] | None = None) -> None:
        self._function, self._name, self._options = function, name, options or {}
        self._programs: dict[Hashable, Callable[..., Any]] = {}
        self._lock = Lock()

    def __call__(self, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        platform = _get_platform(leaves)
        signature = (platform, structure, *map(jax.typeof, leaves), jax.enable_x64.value)
        if signature not in self._programs:
            with self._lock:  # held through the first call, so that concurrent callers do not all compile
                if signature not in self._programs:
                    function = self._load_function(signature, platform, structure, leaves)
                    program = jax.jit(function, compiler_options=self._options | COMPILER_OPTIONS or None)
                    results = program(*leaves)
                    self._programs[signature] = program
                    return results
        return self._programs[signature](*leaves)

    def _load_function(self, signature: Hashable, platform: str, structure: Any, leaves: list) -> Callable[..., Any]:
        """The function of the flattened arguments: a stored trace where one is allowed, which is created if missing."""
        function = partial(_call_with_leaves, self._function, structure)
        cache_directory = jax.config.values["jax_compilation_cache_dir"]
        if self._name is None or cache_directory is None or "://" in cache_directory:
            return function
        identity = repr((_hash_sources(), self._name, signature))
        path = Path(cache_directory, "traces", hashlib.sha256(identity.encode()).hexdigest())
        if (trace := _read_trace(path)) is None:
            trace = jax.export.export(jax.jit(function), platforms=[platform])(*leaves).serialize()
            with suppress(InputError), write_atomically(path) as temporary_path:  # a full disk costs only speed
                temporary_path.write_bytes(hashlib.sha256(trace).digest() + trace)
        return jax.export.deserialize(trace).call


def register_result_type[Result: type](result_type: Result) -> Result:
    """A class decorator that lets a stored trace return this NamedTuple."""
    name = f"{result_type.__module__}.{result_type.__qualname__}"
    return jax.export.register_namedtuple_serialization(result_type, serialized_name=name)  # type: ignore[return-value]


def _get_platform(leaves: list) -> str:
    """Where `jit` will run a function of these arguments, by the name that `jax.export` uses."""
    arrays = (leaf for leaf in leaves if isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer))
    array = next((array for array in arrays if array.committed), None)
    platform = get_configured_platform() if array is None else next(iter(array.devices())).platform
    return "cpu" if platform == "cpu" else jax.export.default_export_platform()


def _read_trace(path: Path) -> bytearray | None:
    """None for a trace that is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, trace = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return bytearray(trace) if hashlib.sha256(trace).digest() == checksum else None


def _call_with_leaves(function: Callable[..., Any], structure: Any, *leaves: jax.Array) -> Any:
    return function(*jax.tree.unflatten(structure, leaves))


@cache
def _hash_sources() -> str:
    """Changes whenever this package or a library that it traces through does."""
    digest = hashlib.sha256(repr([version(name) for name in ("jax", "jaxlib", "numpyro", "optax")]).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
