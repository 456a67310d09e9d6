"""From a NumPyro model and the data of some problems to their posterior draws, as pure functions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from jax import Array, lax
from jaxtyping import Float, Int, Int8, PRNGKeyArray, Shaped, UInt32
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import constrain_fn, potential_energy

from attainable._jax.array_api import AnyArray
from attainable._jax.trace_cache import register_result_type
from attainable._mcmc.chain import Chain, run_chain
from attainable._mcmc.config import CHAIN_COUNT, SamplerConfig
from attainable._mcmc.keys import wrap_key
from attainable._mcmc.tree import CHAIN_AXIS, Potential, Scalar, Vector
from attainable._mcmc.whitening import Spline, apply_map, fit_map

Model = Callable[[Any], None]
"""A NumPyro model of one problem's data. Its first latent site is the axis of the whitening map.

It may have a method `sample_conditionals(data, sites, key)`, like Stan's generated quantities. That receives every
latent and deterministic site, shaped (chain, draw, ...), and returns sites that are kept but not diagnosed.
"""

Sites = dict[str, Shaped[AnyArray, "problem chain draw ..."]]


@register_result_type
class Output(NamedTuple):
    """What a sampling program returns, before it is diagnosed.

    Attributes:
        latent, deterministic: The sites to diagnose.
        conditional: The results of `sample_conditionals`.
    """

    latent: Sites
    deterministic: Sites
    conditional: Sites
    diverged: Int8[AnyArray, "problem chain draw"]
    leapfrog_steps: Int[AnyArray, " problem"]


class _Layout(NamedTuple):
    """The model's latent sites as one unconstrained vector, in the model's own order."""

    start: Float[Array, " coordinate"]  # the priors' means
    shapes: dict[str, tuple[int, ...]]

    def unflatten_point(self, point: Vector) -> dict[str, Array]:
        coordinates = iter(point)
        return {
            name: jnp.stack([next(coordinates) for _ in range(math.prod(shape))]).reshape(shape)
            if shape
            else next(coordinates)
            for name, shape in self.shapes.items()
        }


@numpyro.validation_enabled(False)
def sample_posteriors(
    model: Model, draw_count: int, config: SamplerConfig, data: Any, seeds: UInt32[Array, "problem 2"]
) -> Output:
    """Every chain of every problem in lockstep."""
    splines = jax.vmap(partial(whiten_posterior, model, config))(data)
    chain_keys, conditional_keys = jax.vmap(_split_seed)(seeds)
    # One flat batch axis, because XLA vectorises only the innermost axis on a CPU.
    chain_data, chain_splines = jax.tree.map(lambda array: jnp.repeat(array, CHAIN_COUNT, axis=0), (data, splines))
    run_chains = jax.vmap(partial(_run_whitened_chain, model, config, draw_count), axis_name=CHAIN_AXIS)
    chains = run_chains(chain_data, chain_splines, chain_keys.ravel())
    chains = jax.tree.map(lambda array: array.reshape(-1, CHAIN_COUNT, *array.shape[1:]), chains)
    return jax.vmap(partial(_collect_output, model))(data, splines, chains, conditional_keys)


def whiten_posterior(model: Model, config: SamplerConfig, data: Any) -> Spline:
    """The map from a standard normal to an approximation of one problem's posterior."""
    layout = _get_layout(model, data)
    return fit_map(_build_potential(model, data, layout), layout.start, config.whitening_round_count)


def format_potential(model: Model, data: Any) -> str:
    """The model's log density as the text of a program, constants included."""

    def evaluate_at_start(data: Any) -> Scalar:
        layout = _get_layout(model, data)
        return _build_potential(model, data, layout)(tuple(layout.start))

    return jax.jit(evaluate_at_start).lower(data).as_text()


def _split_seed(seed: UInt32[Array, "2"]) -> tuple[PRNGKeyArray, PRNGKeyArray]:
    """A key for each chain, and one for `sample_conditionals`."""
    keys = jax.random.split(wrap_key(seed), CHAIN_COUNT + 1)
    return keys[:-1], keys[-1]


def _run_whitened_chain(
    model: Model,
    config: SamplerConfig,
    draw_count: int,
    data: Any,
    spline: Spline,
    key: PRNGKeyArray,
) -> Chain:
    layout = _get_layout(model, data)
    potential = _build_potential(model, data, layout)

    @jax.jit
    def compute_whitened_potential(z: Vector) -> Scalar:
        point, log_determinant = apply_map(spline, z)
        # Without the barrier, XLA evaluates the map again inside each of the model's loops.
        return potential(lax.optimization_barrier(point)) - log_determinant

    return run_chain(compute_whitened_potential, layout.start.size, config, draw_count, key)


def _collect_output(model: Model, data: Any, spline: Spline, chains: Chain, key: PRNGKeyArray) -> Output:
    layout = _get_layout(model, data)

    def constrain_draw(z: Vector) -> dict[str, Array]:
        return constrain_fn(
            model, (data,), {}, layout.unflatten_point(apply_map(spline, z)[0]), return_deterministic=True
        )

    sites = jax.vmap(jax.vmap(constrain_draw))(chains.draws)
    sample_conditionals = getattr(model, "sample_conditionals", None)
    conditional_sites = sample_conditionals(data, dict(sites), key) if sample_conditionals else {}
    diagnosed_names = [name for name in sites if not name.startswith("_")] or list(layout.shapes)
    return Output(
        latent={name: sites[name] for name in diagnosed_names if name in layout.shapes},
        deterministic={name: sites[name] for name in diagnosed_names if name not in layout.shapes},
        conditional={name: site for name, site in conditional_sites.items() if not name.startswith("_")},
        diverged=chains.diverged,
        leapfrog_steps=chains.leapfrog_steps.sum(),
    )


def _build_potential(model: Model, data: Any, layout: _Layout) -> Potential:
    """Jitted, so that it is traced once though differentiated in several places."""
    return jax.jit(lambda point: potential_energy(model, (data,), {}, layout.unflatten_point(point)))


def _get_layout(model: Model, data: Any) -> _Layout:
    trace = handlers.trace(handlers.substitute(model, substitute_fn=_get_central_value)).get_trace(data)
    values = {
        name: biject_to(site["fn"].support).inv(site["value"])
        for name, site in trace.items()
        if site["type"] == "sample" and not site["is_observed"]
    }
    # The mean of Normal(0, 1) is an integer.
    start = jnp.concatenate([jnp.ravel(value) for value in values.values()], dtype=float)
    return _Layout(jnp.where(jnp.isfinite(start), start, 0), {name: jnp.shape(value) for name, value in values.items()})


def _get_central_value(site: dict[str, Any]) -> Array | None:
    """Under `jit`, NumPyro's `init_to_mean` samples the prior instead, which takes long to compile."""
    if site["type"] != "sample" or site["is_observed"]:
        return None
    try:
        return site["fn"].mean
    except NotImplementedError:
        to_support = biject_to(site["fn"].support)
        return to_support(jnp.zeros(to_support.inverse_shape(site["fn"].shape())))
