"""What one gradient of the stationary model costs on one core, and how far above that each stage of a fit runs.

Usage: python benchmarks/floor.py

Times are CPU times. The gradient is vectorised over as many chains as the sampler's is.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import peers_jax
from numpyro.infer.util import potential_energy
from timing import measure_seconds

import attainable
from attainable import records
from attainable._mcmc.batch import Sampler
from attainable._mcmc.config import CHAIN_COUNT
from attainable._mcmc.keys import derive_seeds
from attainable._mcmc.programs import CPU_OPTIONS, CPU_VMAP_WIDTH

GRADIENT_COUNT = 20_000
BATCH_SIZE = CPU_VMAP_WIDTH * CHAIN_COUNT


def main() -> None:
    attainable.configure("cpu")
    numpyro.enable_validation(False)
    model, boards = records.Stationary(), peers_jax.select_boards(records.simulate(600).boards, 512)
    data, seeds = peers_jax.build_data(boards), derive_seeds(0, np.arange(len(boards)))
    sampler = Sampler(model, model.trace_name, tuple(jax.devices()))

    def descend_gradient(data: dict) -> dict:
        def take_step(_: jax.Array, point: dict) -> dict:
            gradient = jax.grad(lambda point: potential_energy(model, (data,), {}, point))(point)
            return jax.tree.map(lambda x, slope: x - 1e-6 * slope, point, gradient)

        start = dict.fromkeys(("_reach", "_root", "_best_z"), -jnp.ones(()))
        return jax.lax.fori_loop(0, GRADIENT_COUNT, take_step, start)

    descend_batch = jax.jit(jax.vmap(descend_gradient), compiler_options=CPU_OPTIONS)
    batch_data = {name: column[:BATCH_SIZE] for name, column in data.items()}
    floor = (
        measure_seconds(lambda: jax.block_until_ready(descend_batch(batch_data)), 4).cpu / GRADIENT_COUNT / BATCH_SIZE
    )
    step_count = sampler._run_attempt(data, seeds, 0).leapfrog_steps.sum()
    stages = {
        "with whitening and NUTS": lambda: sampler._run_attempt(data, seeds, 0),
        "with diagnostics and retries": lambda: sampler.sample_posteriors(data, seeds),
        "with preparation and forecasts": lambda: records.fit(boards, model="stationary").summary(),
    }
    costs = {"the gradient alone": floor} | {
        name: measure_seconds(run, 4).cpu / step_count for name, run in stages.items()
    }
    print(f"{'16 records, for each leapfrog step':36}{'µs':>6}{'× floor':>9}")
    for name, cost in costs.items():
        print(f"{name:36}{cost * 1e6:6.2f}{cost / floor:9.1f}")


if __name__ == "__main__":
    main()
