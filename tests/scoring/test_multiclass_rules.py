import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn import metrics

from attainable import InputError, scoring

NAMES = ["log", "brier", "spherical", "hs", "optimal:inf"]


def sample_questions(outcome_count, row_count, seed=0):
    random = np.random.default_rng(seed)
    return random.integers(outcome_count, size=row_count), random.dirichlet(np.full(outcome_count, 0.5), row_count)


@pytest.mark.parametrize(("outcome_count", "row_count"), [(3, 70_001), (10, 500)])
def test_forecast_loss_matches_scikit_learn(outcome_count, row_count):
    outcome, forecast = sample_questions(outcome_count, row_count)
    for name, metric in [("log", metrics.log_loss), ("brier", metrics.brier_score_loss)]:
        losses = scoring.named(name).for_outcomes(outcome_count).forecast_loss(outcome=outcome, forecast=forecast)
        assert losses.mean() == pytest.approx(metric(outcome, forecast), rel=1e-12)


def test_for_outcomes_sums_binary_rule_over_outcomes(max_loss_rule):
    outcome, forecast = sample_questions(3, 200)
    binary = max_loss_rule.under(scoring.beta_prior(1, 2))
    expected = binary.reward(outcome=np.eye(3)[outcome], forecast=forecast).mean(axis=1)
    np.testing.assert_allclose(
        max_loss_rule.for_outcomes(3).reward(outcome=outcome, forecast=forecast), expected, atol=1e-8
    )


@pytest.mark.parametrize("name", NAMES)
def test_multiclass_rule_is_normalized(name):
    rule = scoring.named(name).for_outcomes(3).under(scoring.dirichlet_prior([1, 2, 5]))
    rewards = rule.expected_reward(np.random.default_rng(0).dirichlet([1, 2, 5], 60_000))
    assert rule.payouts(rule.prior.mean).ravel() == pytest.approx([0, 0, 0], abs=1e-12)
    assert abs(rewards.mean() - 1) < 4 * stats.sem(rewards)


@pytest.mark.parametrize("name", NAMES)
@given(seed=st.integers(0, 2**32))
def test_multiclass_rule_is_strictly_proper(name, seed):
    rule, (_, beliefs) = scoring.named(name).for_outcomes(3), sample_questions(3, 30, seed)
    assert ((beliefs @ rule.payouts(beliefs)).argmax(axis=1) == np.arange(30)).all()


@pytest.mark.parametrize("name", ["brier", "spherical", "optimal:inf"])
def test_multiclass_pay_spans_budget(name):
    counts = np.array([(i, j, 40 - i - j) for i in range(41) for j in range(41 - i)])
    payouts = scoring.named(name).for_outcomes(3).payouts(counts / 40, budget=50)
    assert payouts.max() == pytest.approx(50)
    assert 0 <= payouts.min() < (1e-9 if name != "optimal:inf" else 0.03 * 50)  # a duality gap
    assert ((counts @ payouts).argmax(axis=1) == np.arange(len(counts))).all()


def test_separable_loss_is_independent_of_array_length():
    rule, (outcome, forecast) = scoring.hs().for_outcomes(3), sample_questions(3, 70_001)
    outcome[:2], forecast[:2] = [0, 1], [1, 0, 0]
    expected = rule.forecast_loss(outcome=outcome[:500], forecast=forecast[:500])
    np.testing.assert_allclose(rule.forecast_loss(outcome=outcome, forecast=forecast)[:500], expected, 1e-7, 1e-9)
    outcome[69_000] = 3
    with pytest.raises(InputError, match="position 69000 is 3"):
        rule.forecast_loss(outcome=outcome, forecast=forecast)


def test_certain_wrong_forecast_loses_without_limit():
    for name in ("log", "hs"):
        rule = scoring.named(name).for_outcomes(3)
        assert rule.forecast_loss(outcome=[0, 1], forecast=[[1, 0, 0]]).tolist() == pytest.approx([0, np.inf])
        assert not rule.is_bounded


def test_index_for_three_outcomes_matches_reference_values():
    indices = [scoring.index(name, [1, 2], outcomes=3) for name in ("log", "brier")]
    np.testing.assert_allclose(indices, [[0.29843052, 0.09104926], [0.31664929, 0.10094142]], rtol=1e-6)


@pytest.mark.parametrize("name", ["log", "brier", "spherical", "hs", "optimal:2"])
def test_general_index_for_two_outcomes_equals_binary_index(name):
    rule = scoring.named(name).for_outcomes(2).under(scoring.dirichlet_prior([2, 5]))
    expected = scoring.index(scoring.named(name), [1, 4], scoring.beta_prior(2, 5))
    np.testing.assert_allclose(scoring.index(rule, [1, 4]), expected, rtol=1e-5)


def test_index_for_ten_outcomes_matches_closed_form():
    concentration = np.linspace(0.3, 3, 10)
    mean, total = concentration / concentration.sum(), concentration.sum()
    marginals = [stats.beta(a, total - a) for a in concentration]
    pay = sum(integrate.quad(lambda x, m=m: x * np.log(x) * m.pdf(x), 0, 1)[0] for m in marginals) - mean @ np.log(mean)
    expected = (1 - mean @ mean) * total / (total + 1) / 2 * np.sqrt(pay / 9)
    assert scoring.index("log", 2, scoring.dirichlet_prior(concentration)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": 3, "forecast": [0.2, 0.3, 0.5]}, "from 0 to 2"),
        ({"outcome": 0.5, "forecast": [0.2, 0.3, 0.5]}, "index of an outcome"),
        ({"outcome": 0, "forecast": [0.2, 0.3, 0.6]}, r"sums to 1\.1"),
        ({"outcome": 0, "forecast": [20, 30, 50]}, "percentages"),
        ({"outcome": 0, "forecast": [0.5, 0.5]}, "3 probabilities"),
    ],
)
def test_multiclass_reward_rejects_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        scoring.log().for_outcomes(3).reward(**arguments)
