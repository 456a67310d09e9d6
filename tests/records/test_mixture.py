"""The default model: its posterior against direct integration, and what it says of each kind of board."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpyro.distributions import Uniform
from scipy import integrate, stats

from attainable import records
from attainable.records._models.mixture import sample_gamma
from attainable.records._prior.mixture import KINDS
from attainable.records._prior.predictive import NodePosterior
from attainable.records._prior.simulations import simulate_board


def compute_node_posterior(board):
    history = records.History.from_board(board)
    return history, NodePosterior.from_terms(records.Mixture().data(history), np.linspace(-6, 6, 400))


def integrate_likelihood(data, kind, gap):
    """The tempered likelihood, from the model's definition, with the pace and the stride integrated numerically."""
    heights, weights, inverse_floor = data["heights"], data["step_weights"], data["inverse_floor"][kind]
    steps = np.diff(np.log((1 - heights * inverse_floor) / (heights + gap)))
    slopes = 1 / (heights[1:] + gap) + inverse_floor / (1 - heights[1:] * inverse_floor)
    strides, paces = np.geomspace(1e-4, 1e3, 2000), np.geomspace(1e-4, 1e3, 2000)
    step_likelihoods = np.exp((stats.expon.logpdf(steps, scale=strides[:, None]) + np.log(slopes)) @ weights)
    stride_prior = stats.invgamma(
        data["stride_shape"][kind], scale=data["stride_rate"][kind] / (1 if inverse_floor else 1 + gap)
    )
    pace_prior = stats.gamma(data["pace_shape"][kind], scale=1 / data["pace_rate"][kind])
    log_timing = data["persistence"][kind] * data["arrival_log_fractions"]
    arrival_likelihoods = paces ** data["arrivals"] * np.exp(log_timing - data["exposure"][kind] * paces)
    return integrate.trapezoid(step_likelihoods * stride_prior.pdf(strides), strides) * integrate.trapezoid(
        arrival_likelihoods * pace_prior.pdf(paces), paces
    )


def test_closed_form_matches_numerical_integration(make_board, improving_scores):
    data = records.Mixture().data(records.History.from_board(make_board(improving_scores[:20], bound=0)))
    posterior = NodePosterior.from_terms(data, np.linspace(-2, 2, 5))
    expected = np.array(
        [[integrate_likelihood(data, *pair) for pair in enumerate(gaps)] for gaps in np.array(posterior.gaps)]
    )
    expected *= np.exp(data["kind_logits"]) * stats.norm.pdf(posterior.nodes)[:, None]
    np.testing.assert_allclose(posterior.masses, expected / expected.sum(), rtol=2e-3)


@pytest.mark.parametrize("bound", [0, "none"])
@pytest.mark.parametrize("row_count", [12, 120])
def test_sampled_answers_match_closed_form(bound, row_count, make_board, improving_scores):
    board = make_board(improving_scores[:row_count], bound=bound)
    history, posterior = compute_node_posterior(board)
    estimate = records.fit(board, ahead=row_count, draws=5000)[0].estimate
    levels = np.array(records.LEVELS[:4])
    gains, gaps = (
        history.gain_at([*quantiles.values()])[:4] for quantiles in (estimate.forecast.quantiles, estimate.limit)
    )
    count_parameters = posterior.compute_count_parameters(np.ones(1), np.zeros(1))
    is_gain = gains > 0  # a quantile of 0 lies inside the atom at no gain
    survival = posterior.compute_gain_survival(*count_parameters, gains[is_gain])[0]
    np.testing.assert_allclose(survival, levels[is_gain], atol=0.02)
    np.testing.assert_allclose(posterior.compute_gap_survival(gaps), levels, atol=0.02)
    np.testing.assert_allclose(
        [*estimate.kind_probabilities.values()], np.sum(np.array(posterior.masses), 0), atol=0.02
    )
    assert estimate.chance_at_limit == pytest.approx(1 - float(posterior.positive_gap_masses.sum()), abs=0.01)


@pytest.mark.parametrize("shape", [1.0, 2.5, 40.0])
def test_sample_gamma_matches_scipy(shape):
    draws = sample_gamma(jax.random.key(0), np.full(400_000, shape, np.float32))
    assert stats.kstest(np.asarray(draws), stats.gamma(shape).cdf).statistic < 0.004


@pytest.mark.parametrize(("submissions", "max_width"), [((30, 100), 0.4), ((300, 1000), 0.4), ((2000, 5000), 0.2)])
def test_limit_is_covered_and_narrow_on_independent_scores(submissions, max_width):
    boards, truth = records.simulate(200, submissions=submissions, seed=11)
    summary = records.fit(boards).summary().join(truth, on="board").dropna(subset="limit_0.5")
    assert summary["limit"].between(summary["limit_0.05"], summary["limit_0.95"]).mean() >= 0.85
    assert ((summary["limit_0.95"] - summary["limit_0.05"]) / summary["best"]).median() <= max_width
    assert (summary["kind"] == "independent").mean() > 0.8
    # Among independent scores, the best of twice as many is in the later half as often as not.
    assert summary["chance_of_record"].mean() == pytest.approx(0.5, abs=0.15)
    if submissions[0] >= 2000:
        assert summary["limit_determined"].mean() > 0.6


@pytest.mark.parametrize("kind", KINDS)
def test_kind_is_recovered_from_simulated_boards(kind):
    rng = np.random.default_rng(7)
    boards = [replace(simulate_board(kind, rng), name=str(index)) for index in range(60)]
    summary = records.fit(
        [board.take_first_rows(2 * len(board) // 3) for board in boards if len(board) >= 60]
    ).summary()
    assert summary["kind"].mode()[0] == kind


def test_search_tool_rules_out_kinds_of_people(make_board, improving_scores):
    board = make_board(improving_scores, bound=0)
    unknown, known = (records.fit(replace(board, kind=kind))[0].estimate for kind in (None, "search"))
    assert unknown.kind_probabilities["learning"] > 0.1
    assert (known.kind, known.kind_probabilities["learning"], known.kind_probabilities["s_curve"]) == ("search", 0, 0)


def test_best_score_can_be_the_limit(make_board):
    """A search over a small table, which has returned to its best entry again and again."""
    table = np.sort(np.random.default_rng(0).uniform(0.1, 0.5, 12))
    scores = [*table[[7, 9, 4, 11, 2, 5, 0]], *np.random.default_rng(1).choice(table[[0, 0, 0, 1, 2, 3, 5, 8]], 90)]
    result = records.fit(make_board(scores, bound=0))[0]
    assert result.estimate.chance_at_limit > 0.5
    assert result.estimate.limit[0.5] == result.board.best
    assert "probably the limit already" in repr(result)


@pytest.mark.parametrize(("count", "noise"), [(100, 0.01), (400, 0.001), (2000, 0.005)])
def test_limit_is_not_determined_while_progress_goes_on(count, noise, make_board):
    steady_progress = np.linspace(1, 0.6, count) + np.random.default_rng(0).normal(0, noise, count)
    # In as many rows again, the line would reach 0.2.
    result = records.fit(make_board(steady_progress, bound=0), target=0.2)[0]
    assert (result.status, result.estimate.limit_determined) == ("ok", False)
    assert "not determined" in repr(result)
    assert result.estimate.target.chance_ever > 0.25
    assert result.estimate.forecast.chance_of_target > 0.01


def test_narrow_user_prior_is_not_credited_to_the_data(make_board, improving_scores):
    board = make_board(improving_scores, bound=0)
    estimate = records.fit(board, model=records.Mixture(limit=Uniform(0.060, 0.061)))[0].estimate
    assert 0.060 <= estimate.limit[0.05] < estimate.limit[0.95] <= 0.061
    assert (estimate.limit_determined, estimate.chance_at_limit) == (False, 0)


def test_benchmark_near_its_floor_may_go_far(shared_directory):
    boards = records.read(shared_directory / "leaderboards/benchmarks.csv", before="2024-07-01")
    estimate = records.fit(boards["OTIS Mock AIME 2024-2025"], target=0.9)[0].estimate  # it reached 0.96
    assert estimate.kind == "s_curve"
    assert estimate.target.chance_ever > 0.1
