"""`to_datatree`, and ArviZ's workflow on it."""

import warnings

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpyro.distributions import Normal, Uniform
from scipy import stats

from attainable import records
from attainable.records._models import MODELS
from attainable.records._models.events import RecordEvents

ALL_GROUPS = {"log_likelihood": True, "prior": True, "posterior_predictive": True}


@pytest.fixture(scope="module")
def board(make_board, improving_scores):
    return make_board(improving_scores[20:], bound=0)


@pytest.fixture(scope="module")
def trees(board):
    return {model: records.fit(board, model=model).to_datatree(**ALL_GROUPS) for model in MODELS}


def test_to_datatree_holds_draws_and_rows(simulated_fit, simulation):
    tree = simulated_fit[1:3].to_datatree()
    assert set(tree.children) == {"posterior", "sample_stats", "constant_data", "observed_data"}
    np.testing.assert_array_equal(tree["posterior"]["limit"].sel(board="board-3"), simulated_fit[2].draws["limit"])
    assert list(tree["observed_data"]["score"]) == [*simulation.boards[1].scores, *simulation.boards[2].scores]


def test_stationary_log_likelihood_sums_over_submissions(board, trees):
    limit, mu, sigma = (
        trees["stationary"]["posterior"][name].values.astype(float) for name in ("limit", "mu", "sigma")
    )
    errors, standing = stats.lognorm(sigma, limit, np.exp(mu)), np.minimum.accumulate(board.scores)[:-1]
    expected = np.where(board.scores[1:] < standing, errors.logpdf(board.scores[1:]), errors.logsf(standing)).sum(-1)
    actual = trees["stationary"]["log_likelihood"]["record_score"].sum("record")
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_next_record_has_normalized_likelihood_and_matching_replicas(name, board):
    """Over every wait and height, and no record at all, the probabilities sum to 1. So models are comparable."""
    fit = records.fit(board, model=name)
    model, history = fit.settings.model, fit.table.histories[0]
    index = np.argsort(fit[0].draws["gap"].ravel())[1500]
    draws = {key: site.reshape(-1, *site.shape[2:])[[index]].astype(float) for key, site in fit[0].draws.items()}
    previous, span = 0.2, 0.2 + draws["gap"][0]
    edges = previous - span * (1 - np.cos(np.linspace(0, np.pi, 1001))) / 2
    heights, widths = (edges[1:] + edges[:-1]) / 2, -np.diff(edges)

    def build_events(end_row, heights, is_record):
        return RecordEvents(*np.broadcast_arrays(60, end_row, previous, heights, is_record, 0.0, 0.0))

    def compute_likelihood(*arguments):
        return np.exp(model.compute_log_likelihood(history, draws, build_events(*arguments)))[0]

    masses = sum(compute_likelihood(row, heights, True) * widths for row in range(61, 66))
    assert masses.sum() + compute_likelihood(65, heights[:1], False)[0] == pytest.approx(1, abs=0.01)
    events = build_events(61, np.zeros(4000), True)
    replicas = model.sample_record_heights(history, draws, events, np.random.default_rng(0))
    assert replicas.mean() == pytest.approx(heights @ masses / masses.sum(), abs=0.02 * span)


def test_arviz_compares_models_on_same_observations(trees, board):
    for tree in trees.values():
        assert list(tree["observed_data"]["record_score"].values) == list(board.scores[board.record_rows[1:]])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # ArviZ warns of few observations
        comparison = arviz.compare(trees)
    assert set(comparison.index) == set(MODELS)


def test_loo_prefers_learning_for_steady_progress(make_board):
    board = make_board(np.linspace(1, 0.5, 40) + np.random.default_rng(0).normal(0, 0.005, 40), bound=0)
    trees = [records.fit(board, model=name).to_datatree(log_likelihood=True) for name in ("learning", "stationary")]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        learning, stationary = (arviz.loo(tree).elpd for tree in trees)
    assert learning > stationary + 5


@pytest.mark.parametrize("name", MODELS)
def test_arviz_plots_predictive_check_and_prior(name, trees):
    assert arviz.plot_ppc_dist(trees[name], kind="ecdf", num_samples=3).viz["figure"].item().axes
    assert arviz.plot_prior_posterior(trees[name], var_names="limit").viz["figure"].item().axes
    plt.close("all")


def test_prior_group_follows_user_priors(board):
    model = records.Stationary(limit=Uniform(0.01, 0.05), mu=Normal(-2, 0.3))
    prior = model.sample_prior(model.data(history := records.History.from_board(board)), 2000, seed=0)
    assert stats.kstest(history.score_at(prior["gap"]), stats.uniform(0.01, 0.04).cdf).statistic < 0.05
    assert stats.kstest(prior["mu"], stats.norm(-2, 0.3).cdf).statistic < 0.05
