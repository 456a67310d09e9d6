import numpy as np
import pytest
from scipy import stats

from attainable import scoring
from attainable.files.rules import load_rule, save_rule


@pytest.fixture(scope="module")
def separable_design():
    return scoring.design(outcomes=3)


@pytest.fixture(scope="module")
def convex_design():
    return scoring.design(outcomes=3, family="convex", steps=60)


def estimate_index(rule, power, sample_count=100_000):
    """By Monte Carlo, from rewards alone: tr(HΣ) is the limit of 2n² times the gain from one more draw."""
    p, step = np.random.default_rng(0).dirichlet(rule.prior.concentration, sample_count), 1e-4
    p = p[p.min(axis=1) > 1e-5]
    rewards = rule.expected_reward(p)
    step_sizes = np.minimum(step, p.min(axis=1, keepdims=True) / 10)
    updated = [rule.expected_reward(p + step_sizes * (vertex - p)) for vertex in np.eye(rule.outcome_count)]
    trace = 2 * ((p.T * updated).sum(axis=0) - rewards) / step_sizes[:, 0] ** 2
    variance = (1 - (p**2).sum(axis=1)) / 2
    return (variance ** (power / 2) * (trace / rewards.mean()) ** (-power / 4)).mean()


def simulate_expert(rule, cost, expert_count=600):
    """The mean of ‖error‖² / 2 for greedy experts who draw from the true probabilities."""
    random, vertices = np.random.default_rng(0), np.eye(rule.outcome_count)
    truth = random.dirichlet(rule.prior.concentration, expert_count)
    counts, active = np.tile(rule.prior.concentration, (expert_count, 1)), np.arange(expert_count)
    while len(active):
        total = counts[active].sum(axis=1, keepdims=True)
        mean = counts[active] / total
        updated = rule.expected_reward((counts[active][:, None] + vertices) / (total[:, None] + 1))
        active = active[(mean * updated).sum(axis=1) - rule.expected_reward(mean) >= cost]
        counts[active] += random.multinomial(1, truth[active])
    mean = counts / counts.sum(axis=1, keepdims=True)
    return (1 - (mean**2).sum(axis=1)) / 2 / (counts.sum(axis=1) + 1)  # the posterior's expectation of it


@pytest.mark.parametrize(("power", "bound"), [(1, 0.2625), (2, 0.0765)])
def test_three_outcome_design_meets_bound_by_monte_carlo(power, bound):
    design = scoring.design(power, outcomes=3)
    assert design.converged
    assert design.index <= bound
    assert estimate_index(design.rule, power) == pytest.approx(design.index, rel=0.005)


def test_simulated_expert_confirms_index():
    design, cost = scoring.design(2, outcomes=3), 1e-4
    errors, log_errors = (simulate_expert(rule, cost) for rule in (design.rule, scoring.log().for_outcomes(3)))
    assert errors.mean() == pytest.approx(np.sqrt(2 * cost) * design.index, rel=0.03, abs=3 * stats.sem(errors))
    assert errors.mean() < 0.9 * log_errors.mean()


def test_design_for_ten_sparse_outcomes_beats_log_rule():
    design = scoring.design(2, prior=scoring.dirichlet_prior([0.2] * 10))
    assert design.converged
    assert design.savings["log"].error > 0


def test_separable_design_is_not_flat(separable_design):
    assert separable_design.misreport.cost > 0.02 * scoring.quadratic().for_outcomes(3).find_cheapest_misreport().cost


def test_convex_design_improves_on_separable(separable_design, convex_design):
    assert convex_design.index < separable_design.index
    assert estimate_index(convex_design.rule, 1) == pytest.approx(convex_design.index, rel=0.005)


def test_sweep_shows_error_that_separability_adds():
    sweep = scoring.sweep([1], families=["free", "convex"], outcomes=3, steps=60)
    assert sweep.columns.family.tolist() == ["convex", "free"]
    assert sweep.columns.ratio == pytest.approx([1, sweep[0].index / sweep[1].index])


def test_designed_rules_are_proper_after_loading(tmp_path, separable_design, convex_design):
    beliefs = np.random.default_rng(0).dirichlet([1, 1, 1], 200)
    for design in (separable_design, convex_design):
        save_rule(design.rule, tmp_path / "rule.json", overwrite=True)
        payouts = load_rule(tmp_path / "rule.json").payouts(beliefs)
        np.testing.assert_array_equal(payouts, design.rule.payouts(beliefs))
        assert ((beliefs @ payouts).argmax(axis=1) == np.arange(200)).all()


def test_designed_rule_extends_to_other_outcome_counts(separable_design):
    x = np.linspace(0.05, 0.95, 19)
    two_outcomes = separable_design.rule.for_outcomes(2).reward(outcome=1, forecast=np.c_[1 - x, x])
    np.testing.assert_allclose(separable_design.rule.to_binary().reward(outcome=1, forecast=x), two_outcomes, atol=1e-6)


def test_budget_design_under_asymmetric_prior_beats_brier():
    design = scoring.design(prior=scoring.dirichlet_prior([1, 2, 6]), budget=10, steps=10)
    counts = np.array([(i, j, 50 - i - j) for i in range(51) for j in range(51 - i)])
    payouts = design.rule.payouts(counts / 50, budget=10)
    assert design.savings["brier"].error > 0.01
    assert (payouts.min(), payouts.max()) == pytest.approx((0, 10), abs=0.1)
    assert ((counts @ payouts).argmax(axis=1) == np.arange(len(counts))).all()
    assert design.comparison[0].error / design.comparison[1].error == pytest.approx(1 - design.savings["brier"].error)
    assert estimate_index(design.rule, 1) == pytest.approx(design.index, rel=0.005)
