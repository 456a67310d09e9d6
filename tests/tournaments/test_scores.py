"""`score` on arrays, against scikit-learn, scoringrules and model-diagnostics."""

import numpy as np
import pandas as pd
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from model_diagnostics.scoring import LogLoss, SquaredError, decompose
from scipy import stats
from sklearn import metrics

from attainable import InputError, scoring

PEERS = {
    "brier": (metrics.brier_score_loss, scoringrules.brier_score, SquaredError()),
    "log": (metrics.log_loss, scoringrules.log_score, LogLoss()),
}


def assert_matches_peers(name, outcome, forecast, weights):
    compute_sklearn_loss, compute_losses, scoring_function = PEERS[name]
    score = scoring.score(name, outcome=outcome, forecast=forecast, weights=weights)
    assert score.loss == pytest.approx(compute_sklearn_loss(outcome, forecast, sample_weight=weights), rel=1e-11)
    assert score.loss == pytest.approx(np.average(compute_losses(outcome, forecast), weights=weights), rel=1e-11)
    parts = decompose(y_obs=outcome, y_pred=forecast, weights=weights, scoring_function=scoring_function)
    for part in ("miscalibration", "discrimination", "uncertainty"):
        assert getattr(score, part) == pytest.approx(parts[part][0], rel=1e-9)


def assert_parts_sum_to_loss(score):
    assert min(score.miscalibration, score.discrimination) >= 0
    assert score.loss == pytest.approx(score.miscalibration - score.discrimination + score.uncertainty, abs=1e-9)


def simulate_multiclass(option_count, question_count=300):
    generator = np.random.default_rng(option_count)
    forecast = generator.dirichlet(np.ones(option_count), question_count)
    return generator.multinomial(1, forecast).argmax(axis=1), forecast, generator.random(question_count)


@pytest.mark.parametrize("name", PEERS)
def test_real_forecasts_match_peers(shared_directory, name):
    games = pd.read_csv(shared_directory / "rules" / "nfl_games.csv").query("prob1_outcome != 0.5")
    assert len(games) == 1882
    assert_matches_peers(name, games.prob1_outcome.to_numpy(), games.prob1.to_numpy(), None)


@pytest.mark.parametrize("name", PEERS)
def test_weighted_and_tied_forecasts_match_peers(name):
    generator = np.random.default_rng(0)
    forecast = generator.integers(1, 20, 500) / 20
    assert_matches_peers(name, (generator.random(500) < forecast**2) * 1.0, forecast, generator.random(500))


@pytest.mark.parametrize("option_count", [2, 3, 7])
@pytest.mark.parametrize("name", PEERS)
def test_multiclass_loss_matches_sklearn(name, option_count):
    outcome, forecast, weights = simulate_multiclass(option_count)
    expected = PEERS[name][0](outcome, forecast, sample_weight=weights)
    for labels in (outcome, np.eye(option_count)[outcome]):
        score = scoring.score(name, outcome=labels, forecast=forecast, weights=weights)
        assert score.loss == pytest.approx(expected, rel=1e-11)
        assert_parts_sum_to_loss(score)


@pytest.mark.parametrize(("name", "expected"), [("brier", 2 / 3), ("log", np.log(3))])
def test_calibrated_multiclass_sample_has_no_miscalibration(name, expected):
    score = scoring.score(name, outcome=[0, 0, 1, 2], forecast=[[0.5, 0.25, 0.25]] * 4)
    assert (score.miscalibration, score.uncertainty) == pytest.approx((0, expected), abs=1e-12)


def test_ordered_loss_matches_scoringrules_rps():
    outcome, forecast, _ = simulate_multiclass(5)
    score = scoring.score("brier", outcome=outcome, forecast=forecast, ordered=True)
    assert score.loss == pytest.approx(
        scoringrules.rps_score(np.eye(5)[outcome], forecast, onehot=True).mean(), rel=1e-11
    )
    assert_parts_sum_to_loss(score)


def test_numeric_loss_matches_scoringrules_crps():
    generator = np.random.default_rng(0)
    means, scales, outcome = generator.normal(size=200), generator.uniform(0.5, 2, 200), generator.normal(size=200)
    thresholds = 15 * np.sinh(np.linspace(-2, 2, 1001)) / np.sinh(2)
    cdfs = stats.norm.cdf(thresholds, means[:, None], scales[:, None])
    score = scoring.score("brier", outcome=outcome, forecast=cdfs, thresholds=thresholds)
    assert score.loss == pytest.approx(scoringrules.crps_normal(outcome, means, scales).mean(), rel=1e-3)


@given(st.lists(st.tuples(st.sampled_from([0, 0.5, 1]), st.floats(0, 1)), min_size=1, max_size=30))
def test_parts_sum_to_loss_under_designed_rule(designed_rule, rows):
    outcome, forecast = np.transpose(rows)
    score = scoring.score(designed_rule, outcome=outcome, forecast=forecast)
    assert_parts_sum_to_loss(score)
    if_no, if_yes = designed_rule.payouts(forecast)
    assert score.reward == pytest.approx(np.mean((1 - outcome) * if_no + outcome * if_yes))


def test_murphy_diagram_integrates_to_half_the_brier_score():
    score = scoring.score("brier", outcome=[1, 0, 0.5, 1], forecast=[0.9, 0.3, 0.6, 0.2], weights=[1, 2, 3, 4])
    assert 2 * score.murphy((np.arange(1000) + 0.5) / 1000).loss.mean() == pytest.approx(score.loss)


def test_score_is_unaffected_by_later_changes_to_its_arguments():
    outcome, forecast = np.array([1.0, 0.0]), np.array([0.9, 0.3])
    score = scoring.score("brier", outcome=outcome, forecast=forecast)
    outcome[:], forecast[:] = 0, 1
    assert score.miscalibration == pytest.approx(0.05)


@pytest.mark.parametrize("option_count", [2, 4])
def test_bands_cover_calibrated_forecasts(option_count):
    """The expected bands are quantiles over outcomes that the test draws itself."""
    generator = np.random.default_rng(1)
    forecast = generator.dirichlet(np.ones(option_count), 49)
    scores = [scoring.score("brier", outcome=generator.multinomial(1, forecast), forecast=forecast) for _ in range(400)]
    expected = np.quantile([score.miscalibration for score in scores], [0.05, 0.95])
    assert scores[0].miscalibration_band == pytest.approx(expected, rel=0.15)
    expected_band = np.quantile([score.reliability.calibrated for score in scores], [0.05, 0.95], axis=0)
    assert abs(scores[0].reliability_band - expected_band).mean() < 0.015


@pytest.mark.parametrize("weights", [None, np.tile([1, 9], 200)])
def test_reliability_band_of_repeated_forecast_matches_normal_approximation(weights):
    score = scoring.score("brier", outcome=np.zeros(400), forecast=np.full(400, 0.3), weights=weights)
    effective_count = 400 if weights is None else weights.sum() ** 2 / (weights**2).sum()
    expected = stats.norm.interval(0.9, 0.3, np.sqrt(0.3 * 0.7 / effective_count))
    assert score.reliability_band[:, 0] == pytest.approx(expected, abs=0.005)


def test_overconfidence_exceeds_the_band():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=300)
    score = scoring.score("log", outcome=generator.logistic(size=300) < logits, forecast=1 / (1 + np.exp(-3 * logits)))
    assert score.miscalibration > 2 * score.miscalibration_band[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": [1], "forecast": [0.5, 0.5]}, "do not match"),
        ({"outcome": [], "forecast": []}, "nothing to score"),
        ({"outcome": [1], "forecast": [70]}, "forecast.*70"),
        ({"outcome": [3], "forecast": [[0.2, 0.3, 0.5]]}, "from 0 to 2"),
        ({"outcome": [np.nan], "forecast": [[0.2, 0.3, 0.5]]}, "from 0 to 2"),
        ({"outcome": [1], "forecast": [[0.2, 0.3, 0.9]]}, "1.4"),
        ({"outcome": [1], "forecast": [[0.2, 0.3, 0.9]], "ordered": True}, "sums to 1.4"),
        ({"outcome": [1], "forecast": [[0.2, 0.1]], "thresholds": [0, 2]}, "decreases"),
        ({"outcome": [1], "forecast": [[0.1, 0.2]], "thresholds": [2, 0]}, "increasing"),
    ],
)
def test_score_rejects_invalid_arrays(arguments, message):
    with pytest.raises(InputError, match=message):
        scoring.score("brier", **arguments)
