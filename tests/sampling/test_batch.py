"""The sampler on models that have nothing to do with leaderboards."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.distributions import Normal
from scipy import integrate, stats

from attainable._mcmc.batch import Sampler
from attainable._mcmc.config import RETRY_SCHEDULE
from attainable._mcmc.diagnostics import diagnose_draws
from attainable._mcmc.keys import derive_seeds
from attainable._mcmc.posterior import sample_posteriors
from attainable._mcmc.results import Posteriors


def define_funnel(data):
    neck = numpyro.sample("neck", Normal(0, 1.5))
    body = numpyro.sample("body", Normal(data["curvature"] * neck**2, jnp.exp(neck)))
    numpyro.factor("_improper", data["slope"] * jnp.abs(body))


class Mixture:
    """One latent site. The component is marginalised, and then drawn from its conditional distribution."""

    def __call__(self, data):
        x = numpyro.sample("_x", Normal(0, 3))
        log_likelihoods = numpyro.deterministic("_log_likelihoods", Normal(data["means"], 0.8).log_prob(x))
        numpyro.factor("_mixture", jax.nn.logsumexp(log_likelihoods))
        numpyro.deterministic("x", x)
        numpyro.deterministic("constant", data["means"][0])

    def sample_conditionals(self, data, sites, key):
        return {"component": jax.random.categorical(key, sites["_log_likelihoods"]), "_unused": sites["_x"]}


MIXTURE = Mixture()


def sample_funnels(curvature, slope=0.0, identifiers=None):
    curvature, slope = np.broadcast_arrays(np.array(curvature, float), slope)
    seeds = derive_seeds(0, np.arange(len(curvature)) if identifiers is None else identifiers)
    return Sampler(define_funnel, None, tuple(jax.devices("cpu"))).sample_posteriors(
        {"curvature": curvature, "slope": slope}, seeds
    )


def sample_mixtures(means, vmap_width=None):
    sampler = Sampler(MIXTURE, None, tuple(jax.devices("cpu")), vmap_width, draw_count=400)
    return sampler.sample_posteriors({"means": np.array(means, float)}, derive_seeds(0, np.arange(len(means))))


@pytest.mark.parametrize(("curvature", "is_well_whitened"), [(0, True), (0.3, False)])
def test_funnel_draws_are_exact_whatever_the_quality_of_the_map(curvature, is_well_whitened):
    posteriors = sample_funnels([curvature] * 10)
    assert posteriors.converged.all()
    assert (np.median(posteriors.attempts) == 1) == is_well_whitened
    neck, body = (posteriors.sites[name][..., ::5].ravel() for name in ("neck", "body"))
    assert stats.kstest(neck / 1.5, "norm").pvalue > 0.001
    assert stats.kstest((body - curvature * neck**2) / np.exp(neck), "norm").pvalue > 0.001


def test_invalid_problem_uses_every_attempt_and_fails_alone():
    posteriors = sample_funnels([0, np.nan, 0], slope=[0, 0, 50.0])
    assert posteriors.converged.tolist() == [True, False, False]
    assert posteriors.attempts.tolist() == [1, len(RETRY_SCHEDULE), len(RETRY_SCHEDULE)]


def test_draws_do_not_depend_on_other_problems_or_on_position():
    curvatures = np.where(np.arange(40) % 10 == 3, 0.3, 0)
    posteriors = sample_funnels(curvatures)
    assert posteriors.attempts.max() > 1
    for indices in ([37], [33, 13, 20, 3]):
        subset = sample_funnels(curvatures[indices], identifiers=indices)
        np.testing.assert_equal(vars(subset), vars(posteriors.take_rows(indices)))


@pytest.mark.parametrize("vmap_width", [None, 16])
def test_bimodal_posterior_and_conditionals_match_numerical_integration(vmap_width):
    means = np.array([-1.0, 2.5])
    posteriors = sample_mixtures([means] * 12, vmap_width).to_host()
    assert posteriors.converged.all()
    assert np.median(posteriors.attempts) == 1
    assert {name: site.shape for name, site in posteriors.sites.items()} == dict.fromkeys(
        ["x", "constant", "component"], (12, 4, 400)
    )
    grid = np.linspace(-8, 8, 4001)
    densities = stats.norm.pdf(grid, means[:, None], 0.8) * stats.norm.pdf(grid, 0, 3)
    cdf = integrate.cumulative_trapezoid(densities.sum(axis=0), grid, initial=0)
    x, component = (posteriors.sites[name][..., ::8].ravel() for name in ("x", "component"))
    assert stats.kstest(np.interp(x, grid, cdf / cdf[-1]), "uniform").pvalue > 0.001
    assert stats.binomtest(component.sum(), component.size, densities[1].sum() / densities.sum()).pvalue > 0.001
    assert x[component == 1].mean() == pytest.approx(np.average(grid, weights=densities[1]), abs=0.1)


def test_device_path_pads_draws_and_merges_retries():
    means = [[0, 1]] * 33 + [[np.nan, 0], [-3, 3]]
    on_device, on_host = sample_mixtures(means, vmap_width=16), sample_mixtures(means)
    assert isinstance(on_device.sites["x"], jax.Array)
    assert (len(on_device), len(on_device.sites["x"])) == (35, 48)
    assert on_device.attempts[33] == len(RETRY_SCHEDULE)
    np.testing.assert_equal(vars(on_device[34]), vars(on_host[34]))  # retried, by the same program
    assert on_device.attempts[34] > 1
    on_host = on_device.to_host()
    np.testing.assert_allclose(on_device.ess[:33], diagnose_draws(on_host.sites["x"][:33]).ess, rtol=1e-3)

    def compute_shifted_mean(sites, offsets):
        return sites["x"].mean(axis=(1, 2)) + offsets

    expected = on_host.sites["x"].mean(axis=(1, 2)) + np.arange(35)
    for posteriors in (on_device, on_host):
        np.testing.assert_allclose(posteriors.map_draws(compute_shifted_mean, np.arange(35)), expected, rtol=1e-5)


def test_first_attempt_has_no_data_dependent_loop():
    """On a GPU, each iteration of such a loop would synchronise with the host."""
    data, seeds = {"curvature": np.zeros(2), "slope": np.zeros(2)}, np.zeros((2, 2), np.uint32)
    program = str(jax.make_jaxpr(sample_posteriors, (0, 1, 2))(define_funnel, 500, RETRY_SCHEDULE[0], data, seeds))
    assert "length=530" in program
    assert program.count("while[") == 1  # Newton's method, whose trip count depends only on the round
    assert "cond[" not in program


def test_posteriors_round_trip_through_bytes_and_rows():
    posteriors = sample_funnels([0, 0, 0])
    copies = [
        Posteriors.from_bytes(posteriors.to_bytes()),
        Posteriors.from_batches([posteriors.take_rows(slice(1)), posteriors.take_rows(np.array([1, 2]))]),
    ]
    for copy in copies:
        np.testing.assert_equal(vars(copy), vars(posteriors))


@pytest.mark.parametrize(("gibibytes", "draw_count", "expected"), [(80, 500, 4096), (4, 500, 2048), (80, 50_000, 512)])
def test_gpu_block_size_is_limited_by_memory(gibibytes, draw_count, expected):
    gpu = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": gibibytes * 2**30})
    assert Sampler(define_funnel, None, (gpu,), draw_count=draw_count).block_size == expected


@pytest.mark.parametrize(("elements_per_problem", "expected"), [(24, 4096), (64, 2048), (4096, 32), (10**6, 1)])
def test_gpu_width_falls_as_the_data_grow(elements_per_problem, expected):
    gpu = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 80 * 2**30})
    assert Sampler(define_funnel, None, (gpu,))._select_width(elements_per_problem) == expected
