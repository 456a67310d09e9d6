"""Many posteriors of one model: a first attempt on all of them, then retries on the few that failed."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import UInt64

from attainable._jax.devices import format_devices, get_cpu_devices
from attainable._jax.distributed import get_process_count
from attainable._mcmc.config import CHAIN_COUNT, DEFAULT_DRAW_COUNT, RETRY_SCHEDULE
from attainable._mcmc.convergence import build_posteriors
from attainable._mcmc.keys import derive_seeds
from attainable._mcmc.posterior import Model, Output
from attainable._mcmc.programs import CpuProgram, Data, DeviceProgram, get_program
from attainable._mcmc.results import Posteriors

Seeds = UInt64[np.ndarray, " problem"]

_CPU_BLOCK_SIZE = 256  # for each core, at the default number of draws
_GPU_VMAP_WIDTH = 4096  # one width, so that it compiles once and a problem's draws do not depend on the size of its job
_MAX_GPU_COLUMN_SIZE = 32 * _GPU_VMAP_WIDTH  # problems with longer arrays get a narrower program, to bound its memory
_GPU_BYTES_PER_DRAW = 400  # an upper bound: the diagnostics' temporaries for a few sites, in each block in flight
_models_by_name: dict[str, Model] = {}  # models of one name have the same trace, so they share the first one's programs


@dataclass(frozen=True)
class Sampler:
    """NUTS for one model.

    Attributes:
        model: A NumPyro model of one argument, a problem's data.
        name: Identifies the model in the cache on disk. None for users' own code.
        devices: Where the first attempt runs.
        vmap_width: The number of problems that a device samples in lockstep. On a CPU, any value above 1 selects the
            GPU's code path, which is slower there.
        draw_count: The number of draws in each chain.
    """

    model: Model
    name: str | None
    devices: tuple[jax.Device, ...]
    vmap_width: int | None = None
    draw_count: int = DEFAULT_DRAW_COUNT

    @property
    def block_size(self) -> int:
        """The number of problems in a call of `sample_posteriors` that keeps the devices busy."""
        if self.uses_device_program:
            return self._select_width()
        return len(self.devices) * max(_CPU_BLOCK_SIZE * DEFAULT_DRAW_COUNT // self.draw_count, 32)

    @property
    def concurrent_block_count(self) -> int:
        """How many calls should overlap, so that the host's stages of one run while the devices sample another."""
        return 2 + (len(self.devices) if self.uses_device_program else 1)

    @property
    def description(self) -> str:
        return format_devices(self.devices, get_process_count())

    def sample_posteriors(self, data: Data, seeds: Seeds) -> Posteriors:
        """Sample every problem, and retry those that fail their diagnostics with the next configuration."""
        return self._sample_from_attempt(data, seeds, 0)

    def _sample_from_attempt(self, data: Data, seeds: Seeds, attempt_index: int) -> Posteriors:
        posteriors = build_posteriors(self._run_attempt(data, seeds, attempt_index), len(seeds), attempt_index + 1)
        indices = np.flatnonzero(~posteriors.converged | (posteriors.divergences > 0))
        if len(indices) == 0 or attempt_index + 1 == len(RETRY_SCHEDULE):
            return posteriors
        retries = self._sample_from_attempt(jax.tree.map(itemgetter(indices), data), seeds[indices], attempt_index + 1)
        return posteriors.replace_rows(indices, retries)

    @property
    def _is_on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    @property
    def uses_device_program(self) -> bool:
        return not self._is_on_cpu or (self.vmap_width or 1) > 1

    def _select_width(self, elements_per_problem: int = 1) -> int:
        if self.vmap_width:
            return self.vmap_width
        memory_limit = (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**32)
        max_width = memory_limit // 2 // (_GPU_BYTES_PER_DRAW * CHAIN_COUNT * self.draw_count)
        max_width = min(max_width, _MAX_GPU_COLUMN_SIZE // elements_per_problem)
        return min(_GPU_VMAP_WIDTH, 2 ** max(0, max_width.bit_length() - 1))

    def _run_attempt(self, data: Data, seeds: Seeds, attempt_index: int) -> Output:
        key_words = derive_seeds(attempt_index, seeds).astype("<u8").view("<u4").reshape(-1, 2)
        if attempt_index == 0 and self.uses_device_program:
            width = self._select_width(max(column.size // len(seeds) for column in jax.tree.leaves(data)))
            return self._get_program(DeviceProgram, self.devices).sample_rows(width, data, key_words)
        # Retries are few and long, which suits CPU cores: a GPU would synchronise with the host at every leapfrog step.
        program = self._get_program(CpuProgram, self.devices if self._is_on_cpu else get_cpu_devices())
        return program.sample_rows(RETRY_SCHEDULE[attempt_index], data, key_words)

    def _get_program(self, program_type: type, devices: tuple[jax.Device, ...]) -> Any:
        model = _models_by_name.setdefault(self.name, self.model) if self.name else self.model
        return get_program(program_type, model, self.name, devices, self.draw_count)
