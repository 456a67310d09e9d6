"""The article's model against oracles that share no code with it."""

import jax
import numpy as np
import pytest
from numpyro.distributions import Normal, Uniform
from scipy import special, stats

from attainable import records
from attainable.records._models.normal_tail import compute_log_survival

LEVELS = np.array(records.LEVELS)


def lognormal_scores(limit, mu, sigma, count, seed):
    return limit + np.random.default_rng(seed).lognormal(mu, sigma, count)


SCORES = {
    "easy": lognormal_scores(0.3, -2.3, 1.0, 150, seed=4) * np.linspace(1.3, 1, 150),
    "funnel": np.array([0.52, 0.61, 0.47, 0.55, 0.70, 0.49, 0.58, 0.50]),
    "bound-hugging": lognormal_scores(0.0002, -3, 1.5, 120, seed=2),
}


def integrated_cdfs(scores):
    """Of the limit and of sigma, from one likelihood term for each submission and the documented priors."""
    best, spread = scores.min(), np.median(scores) - scores.min()
    reach, log_sigma, z = np.ix_(np.linspace(-16, 8, 121), np.linspace(-3, 2.6, 57), np.linspace(-6, 4, 41))
    gap, sigma = 1 / (np.exp(-reach) / spread + 1 / best), np.exp(log_sigma)
    limit, mu = best - gap, np.log(gap) - sigma * z
    log_density = stats.norm.logpdf(reach, -np.log1p(spread / best), 1.75) + stats.norm.logpdf(log_sigma, -0.2, 0.7)
    log_density = log_density + stats.norm.logpdf(mu, np.log(gap + spread), 1) + log_sigma  # from mu to z
    record = np.inf
    for score in scores:
        if score < record:
            record = score
            log_density += stats.lognorm.logpdf(score - limit, sigma, scale=np.exp(mu))
        else:
            log_density += special.log_ndtr((mu - np.log(record - limit)) / sigma)
    mass = np.exp(log_density - special.logsumexp(log_density))
    of_gap, of_sigma = mass.sum(axis=(1, 2)), mass.sum(axis=(0, 2))
    return {
        "limit": lambda x: 1 - np.interp(np.log(best - x), np.log(gap.ravel()), of_gap.cumsum() - of_gap / 2),
        "sigma": lambda x: np.interp(np.log(x), log_sigma.ravel(), of_sigma.cumsum() - of_sigma / 2),
    }


@pytest.fixture(scope="module")
def oracles():
    return {kind: integrated_cdfs(scores) for kind, scores in SCORES.items()}


@pytest.mark.parametrize("path", ["sharded", "looped on one device", "vmapped in float32", "vmapped in float64"])
def test_quantiles_agree_with_numerical_integration(path, oracles, make_board):
    boards = [make_board(scores, bound=0, name=kind) for kind, scores in SCORES.items()]
    options = {"sharded": {}, "looped": {"devices": jax.devices()[:1]}, "vmapped": {"width": 2}}[path.split()[0]]
    with jax.enable_x64(path.endswith("64")):
        fits = [records.fit(boards, model="stationary", seed=seed, **options) for seed in range(8)]
    for kind, cdfs in oracles.items():
        results = [fit[kind] for fit in fits]
        assert results[0].draws["sigma"].dtype == ("float64" if path.endswith("64") else "float32")
        error = np.sqrt(LEVELS * (1 - LEVELS) / sum(result.posterior.tail_ess for result in results))
        for name, cdf in cdfs.items():
            sampled = np.quantile([result.draws[name] for result in results], LEVELS)
            np.testing.assert_array_less(np.abs(cdf(sampled) - LEVELS), 4 * error, f"{kind} {name}")


def test_simulation_based_calibration_under_a_prior_of_the_users(make_board):
    rng, count = np.random.default_rng(0), 1000
    truths = {
        "limit": rng.uniform(0.1, 0.4, count),
        "mu": rng.normal(-2, 0.5, count),
        "sigma": rng.uniform(0.3, 1.4, count),
    }
    boards = [
        records.Board("", np.arange(60.0), limit + rng.lognormal(mu, sigma, 60), "min")
        for limit, mu, sigma in zip(*truths.values(), strict=True)
    ]
    model = records.Stationary(limit=Uniform(0.1, 0.4), mu=Normal(-2, 0.5), sigma=Uniform(0.3, 1.4))
    fit = records.fit(boards, model=model)
    # Which boards have a second record depends only on the data, so leaving out the others biases no rank.
    assert {result.status for result in fit} <= {"ok", "too_few_records"}
    for name, values in truths.items():
        ranks = [np.mean(r.draws[name] < value) for r, value in zip(fit, values, strict=True) if r.status == "ok"]
        assert stats.kstest(ranks, "uniform").pvalue > 0.005, name

    too_good = make_board([0.5, 0.3, 0.09])
    assert records.fit(too_good, model=model)[0].status == "outside_prior"


def test_default_prior_covers_simulated_limits_and_forecasts_cover_what_follows():
    boards, truth = records.simulate(300, submissions=(100, 1000), seed=5)
    summary = records.fit([board.take_first_rows(len(board) // 2) for board in boards], model="stationary").summary()
    summary = summary.assign(limit=truth["limit"].to_numpy(), final=[board.best for board in boards])
    summary = summary[summary["status"] == "ok"]
    assert len(summary) > 285
    assert 0.85 <= summary["limit"].between(summary["limit_0.05"], summary["limit_0.95"]).mean() <= 0.97
    assert 0.90 <= summary["final"].between(summary["forecast_0.05"], summary["forecast_0.95"]).mean() <= 0.99


def test_forecast_is_the_least_of_further_draws(make_board):
    result = records.fit(make_board(SCORES["easy"], bound=0), model="stationary", ahead=300)[0]
    limit, mu, sigma = (result.draws[name].reshape(-1, 1) for name in ("limit", "mu", "sigma"))
    further = limit + np.random.default_rng(0).lognormal(mu, sigma, (len(mu), 300))
    brute_force = np.minimum(further.min(axis=1), result.board.best)
    forecast = result.estimate.forecast
    assert forecast.chance_of_record == pytest.approx(np.mean(brute_force < result.board.best), abs=0.05)
    for level in (0.05, 0.25):
        assert np.mean(brute_force < forecast.quantiles[level]) == pytest.approx(level, abs=0.04)


def test_log_survival_keeps_its_value_and_slope_deep_in_both_tails():
    z = np.r_[-40, np.linspace(-9, 9, 181), 20, 300].astype(np.float32)
    values, slopes = jax.vmap(jax.value_and_grad(compute_log_survival))(z)
    np.testing.assert_allclose(values, stats.norm.logsf(z), rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(slopes, -np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z)), rtol=1e-5, atol=1e-12)
