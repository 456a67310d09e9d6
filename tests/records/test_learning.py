"""The learning model, and what it shares with the other built-in models."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from attainable import records


@pytest.mark.parametrize("bound", [0, "none"])
def test_sampled_forecast_matches_importance_sampling(bound, make_board, improving_scores):
    """The oracle shares only the prior: it weights prior draws, and simulates each record."""
    board, rng, size = make_board(improving_scores, bound=bound), np.random.default_rng(0), 400_000
    history = records.History.from_board(board)
    data = records.Learning().data(history)
    gaps = 1 / (np.exp(-rng.normal(data["reach_mean"], data["reach_scale"], size)) + data["closeness"])
    paces = rng.gamma(data["pace_shape"], 1 / data["pace_rate"], size)
    strides = data["stride_rate"] / rng.gamma(data["stride_shape"], size=size)
    distances = data["heights"] + gaps[:, None]
    log_densities = np.diff(np.log(distances)) / strides[:, None] - np.log(strides[:, None] * distances[:, 1:])
    log_weights = log_densities @ data["step_weights"] + data["arrivals"] * np.log(paces) - data["exposure"] * paces
    counts = rng.poisson(paces * (3 ** data["persistence"] - 1) / data["persistence"])
    gains = gaps * -np.expm1(-strides * rng.standard_gamma(counts))

    paths = [
        records.fit(board, model="learning", ahead=240, seed=seed)[0].estimate.forecast.path[-1] for seed in range(10)
    ]
    is_exceeded = gains[:, None] > history.gain_at(np.mean(paths, axis=0))[:5]
    chances = np.average(is_exceeded, axis=0, weights=np.exp(log_weights - log_weights.max()))
    np.testing.assert_allclose(chances, records.LEVELS[:5], atol=0.012)


@pytest.mark.parametrize(("count", "noise"), [(100, 0.01), (400, 0.001), (2000, 0.005)])
def test_forecast_interval_holds_a_straight_line(count, noise, make_board):
    steady_progress = np.linspace(1, 0.6, count) + np.random.default_rng(0).normal(0, noise, count)
    estimate = records.fit(make_board(steady_progress, bound=0), model="learning")[0].estimate
    assert not estimate.limit_determined
    assert estimate.forecast.quantiles[0.05] < 0.2  # where the line leads in as many rows again


@pytest.mark.parametrize("model", ["mixture", "learning", "stationary"])
def test_ensemble_score_draws_the_limit_to_just_beyond_it(model, make_board, improving_scores):
    board = make_board(improving_scores[:40], bound=0)
    plain, no_better, better, much_better = (
        records.fit(replace(board, ensemble_score=ratio and ratio * board.best), model=model)[0].estimate.limit
        for ratio in (None, 1.1, 0.8, 0.3)
    )
    assert much_better[0.5] < better[0.5] < 0.85 * board.best
    assert no_better[0.5] > plain[0.5]
    assert much_better[0.95] < 0.6 * board.best


@pytest.mark.parametrize("model", ["mixture", "learning"])
def test_replicas_surround_observed_gains(model, make_board, improving_scores):
    comparison = records.fit(make_board(improving_scores, bound=0), model=model)[0].compare()
    rank = stats.percentileofscore(comparison.replicas.sum(axis=1), comparison.observed.sum())
    assert np.isin(comparison.observed.round(9), -np.diff(np.minimum.accumulate(improving_scores)).round(9)).all()
    assert 1 < rank < 99
