import warnings

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import lfilter
from scipy.stats import rankdata

from attainable._mcmc.convergence import build_posteriors
from attainable._mcmc.diagnostics import diagnose_draws
from attainable._mcmc.posterior import Output
from attainable._mcmc.ranks import compute_doubled_ranks

with warnings.catch_warnings(action="ignore"):
    import arviz


def sample_autoregressive(rng, correlation, draw_count=500):
    return lfilter([1], [1, -correlation], rng.normal(size=(4, draw_count)))


CHAINS = {
    "independent": lambda rng: sample_autoregressive(rng, 0),
    "autocorrelated": lambda rng: sample_autoregressive(rng, 0.95),
    "antithetic": lambda rng: sample_autoregressive(rng, -0.6),
    "heavy tails": lambda rng: rng.standard_cauchy((4, 500)),
    "one chain shifted": lambda rng: sample_autoregressive(rng, 0.3) + np.array([[0], [0], [0], [1]]),
    "one chain scaled": lambda rng: sample_autoregressive(rng, 0.3) * np.array([[1], [1], [1], [3]]),
    "repeated draws": lambda rng: rng.normal(size=(4, 250)).repeat(2, axis=1),
    "atom at the maximum": lambda rng: sample_autoregressive(rng, 0.3).clip(max=1),
    "odd draw count": lambda rng: sample_autoregressive(rng, 0.3, 501),
}
IMPLEMENTATIONS = {"numpy": diagnose_draws, "jax": jax.jit(diagnose_draws)}


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("kind", CHAINS)
def test_diagnostics_match_arviz(kind, implementation):
    draws = CHAINS[kind](np.random.default_rng(0)).astype(np.float32)
    expected = [arviz.rhat(draws), arviz.ess(draws, method="bulk"), arviz.ess(draws, method="tail", prob=(0.05, 0.95))]
    diagnostics = IMPLEMENTATIONS[implementation](draws)
    np.testing.assert_allclose(
        diagnostics[:3], np.array(expected, float), rtol=2e-3 if draws.shape[1] % 2 == 0 else 5e-3
    )  # a draw is dropped


@given(arrays(np.float32, (3, 12), elements=st.sampled_from([-(2.0**127), -2.5, -1, -0.0, 0, 1, 1 + 2**-23, 7])))
def test_ranks_match_scipy(values):
    for rank in (compute_doubled_ranks, jax.jit(compute_doubled_ranks)):
        ranks, sorted_values = rank(values)
        np.testing.assert_array_equal(ranks, 2 * (rankdata(values, axis=-1) - 1))
        np.testing.assert_array_equal(sorted_values, np.sort(values))


def diagnose_sites(latent, deterministic):
    problem_count = len(next(iter((latent | deterministic).values())))
    output = Output(latent, deterministic, {}, np.zeros((problem_count, 4, 500), np.int8), np.zeros(problem_count))
    return build_posteriors(output, problem_count, attempt_count=1)


def test_posterior_reports_its_worst_parameter_and_site():
    rng = np.random.default_rng(1)
    independent, autocorrelated, scaled = (
        CHAINS[kind](rng) for kind in ("independent", "autocorrelated", "one chain scaled")
    )
    vector = np.stack([independent, autocorrelated], axis=-1)
    posteriors = diagnose_sites({"vector": vector[None], "scalar": scaled[None]}, {})
    r_hat, ess, tail_ess, _ = diagnose_draws(np.stack([independent, autocorrelated, scaled]))
    posterior = posteriors[0]
    assert (posterior.r_hat, posterior.ess, posterior.tail_ess) == (r_hat.max(), ess.min(), tail_ess.min())
    assert not posterior.converged
    assert diagnose_sites({"first": independent[None], "second": vector[None]}, {})[0].worst_site == "second"
    assert diagnose_sites({"first": scaled[None], "second": independent[None]}, {})[0].worst_site == "first"


def test_invalid_draws_fail_only_their_own_problem():
    first, second = np.random.default_rng(2).normal(size=(2, 4, 4, 500)).astype(np.float32)
    first[0, 2, 7], second[1], second[2, 0, 0] = np.nan, 1.0, np.inf
    posteriors = diagnose_sites({"first": first, "second": second}, {})
    assert posteriors.converged.tolist() == [False, False, False, True]
    assert posteriors.worst_site[:3].tolist() == ["first", "second", "second"]
    assert posteriors.r_hat[3] == diagnose_sites({"first": first[3:], "second": second[3:]}, {}).r_hat[0]


def test_constant_deterministic_site_is_ignored_unless_nothing_varies():
    draws, constant = np.random.default_rng(3).normal(size=(1, 4, 500)), np.ones((1, 4, 500))
    posterior = diagnose_sites({"varying": draws}, {"constant": constant})[0]
    assert (posterior.converged, posterior.worst_site) == (True, "varying")
    assert not diagnose_sites({}, {"constant": constant})[0].converged
    assert not diagnose_sites({"varying": draws}, {"invalid": np.nan * constant})[0].converged
