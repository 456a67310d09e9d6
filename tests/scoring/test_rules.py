import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from attainable import InputError, scoring

FORECASTS = np.r_[1e-9, 1e-4, np.linspace(0.01, 0.99, 41), 1 - 1e-6]
TEXTBOOK = {
    "log": np.log,
    "quadratic": lambda x: -((1 - x) ** 2),
    "spherical": lambda x: x / np.hypot(x, 1 - x),
    "hs": lambda x: -np.sqrt((1 - x) / x),
    "optimal:inf": lambda x: 48 * x**4 - 128 * x**3 + 96 * x**2,
}
shapes = st.floats(0.3, 30)


def integrate_expected_reward(rule, a, b):
    """By tanh-sinh quadrature, on each side of the mean and from its own end, where the density may be singular."""

    def integrate_side(a, b, expected):
        return integrate.tanhsinh(
            lambda x: expected(x) * stats.beta.pdf(x, a, b), 1e-200, a / (a + b), minlevel=5, rtol=1e-8
        )

    lower = integrate_side(a, b, rule.expected_reward)
    return lower.integral + integrate_side(b, a, lambda x: rule.expected_reward(1 - x)).integral


@pytest.mark.parametrize("name", TEXTBOOK)
def test_named_rule_matches_textbook_formula(name):
    f = TEXTBOOK[name]
    scale = 2 * integrate.quad(lambda x: x * (f(x) - f(0.5)), 0, 1, epsabs=1e-13)[0]
    expected = (np.array([f(1 - FORECASTS), f(FORECASTS)]) - f(0.5)) / scale
    np.testing.assert_allclose(scoring.named(name).payouts(FORECASTS), expected, rtol=1e-8, atol=1e-10)


def test_optimal_matches_published_integral():
    def integrate_payout(x):
        slope = (lambda t: (t**-7 * (1 - t) ** 6) ** 0.2) if x < 0.5 else (lambda t: (t / (1 - t) ** 2) ** 0.2)
        return integrate.quad(slope, 0.5, x)[0]

    ratios = [scoring.optimal(1).reward(outcome=1, forecast=x) / integrate_payout(x) for x in (0.01, 0.2, 0.6, 0.99)]
    assert ratios == pytest.approx([ratios[0]] * 4, rel=1e-8)


@given(st.sampled_from(["log", "brier", "spherical", "optimal:1", "optimal:30"]), shapes, shapes)
def test_rules_are_normalised_under_any_prior(name, a, b):
    rule = scoring.named(name, scoring.beta_prior(a, b))
    assert rule.payouts(a / (a + b)).ravel() == pytest.approx([0, 0], abs=1e-9)
    assert integrate_expected_reward(rule, a, b) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("name", scoring.families.BUILTIN_FAMILIES)
@given(seed=st.integers(0, 2**32), a=st.floats(1, 9), b=st.floats(1, 9))
def test_family_member_is_proper_and_normalised(name, seed, a, b):
    family, random = scoring.families.parse_family(name), np.random.default_rng(seed)
    parameters = jax.tree.map(lambda leaf: leaf + random.uniform(-1.4, 2, np.shape(leaf)), family.start)
    rule = family.rule(parameters, scoring.beta_prior(a, b))
    beliefs = np.linspace(0.02, 0.98, 25)
    expectations = rule.reward(outcome=beliefs[:, None], forecast=beliefs[None])
    assert (expectations.argmax(axis=1) == np.arange(25)).all()
    assert integrate_expected_reward(rule, a, b) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "exponent", "same"), [("power", 1, "log"), ("power", 3, "brier"), ("pseudospherical", 2, "spherical")]
)
def test_family_contains_classic_rule(name, exponent, same):
    member = scoring.families.parse_family(name).rule({"exponent": exponent})
    np.testing.assert_allclose(member.payouts(FORECASTS), scoring.named(same).payouts(FORECASTS), 1e-9, 1e-11)


def test_renormalising_matches_building_under_the_prior():
    prior = scoring.parse_prior("3*beta:1,9 + beta:5,5")
    moved, built = scoring.spherical().under(prior), scoring.spherical(prior)
    assert prior.mean == pytest.approx(0.2)
    np.testing.assert_allclose(moved.payouts(FORECASTS), built.payouts(FORECASTS), rtol=1e-9)


def test_certainty_is_never_clipped():
    assert scoring.log().payouts([0, 1])[[0, 1], [1, 0]].tolist() == [-np.inf, -np.inf]
    assert scoring.hs().reward(outcome=[0, 0.5], forecast=0).tolist() == [pytest.approx(1 / (1 - np.pi / 4)), -np.inf]
    assert scoring.quadratic().max_loss == pytest.approx(9)
    assert scoring.log().reward(outcome=1, forecast=1e-300) == pytest.approx(np.log(2e-300) / (np.log(2) - 0.5))


@pytest.mark.parametrize("name", ["log", "brier", "optimal:2"])
def test_reward_is_independent_of_array_length(name):
    rule, random = scoring.named(name), np.random.default_rng(0)
    forecast, outcome = random.random(600_001)[1:], random.integers(2, size=600_000).astype(float)
    forecast[:4], outcome[:4], outcome[-1] = [0, 0, 1, 1], [0, 1, 0, 1], 0.5
    sample = np.r_[:10, 10:600_000:997, -1]
    expected = rule.reward(outcome=outcome[sample], forecast=forecast[sample])
    np.testing.assert_allclose(rule.reward(outcome=outcome, forecast=forecast)[sample], expected, rtol=1e-12)
    forecast[400_000] = 1.5
    with pytest.raises(InputError, match=r"position 400000 is 1\.5"):
        rule.reward(outcome=outcome, forecast=forecast)


def test_reward_works_under_jit_grad_and_vmap(max_loss_rule):
    def compute_slope(rule, forecast):
        return jax.grad(lambda x: rule.reward(outcome=1, forecast=x))(forecast)

    forecasts = np.array([0.125, 0.5, 0.875])
    slopes = jax.jit(jax.vmap(compute_slope, (None, 0)))(max_loss_rule, jnp.asarray(forecasts))
    np.testing.assert_allclose(slopes, (1 - forecasts) * max_loss_rule.curvature(forecasts), rtol=1e-5)


def test_invalid_forecast_is_nan_under_jit():
    assert np.isnan(jax.jit(lambda x: scoring.quadratic().reward(outcome=1, forecast=x))(1.5))


def test_pay_spans_budget_and_is_proper(max_loss_rule):
    table = max_loss_rule.payout_table(budget=50)
    assert (table[["if_yes", "if_no"]].min(axis=None), table[["if_yes", "if_no"]].max(axis=None)) == (0, 50)
    assert table.forecast[(0.7 * table.if_yes + 0.3 * table.if_no).idxmax()] == 0.7


def test_custom_functions_reproduce_named_rules():
    by_reward = scoring.from_reward(lambda x: x / jnp.hypot(x, 1 - x))
    np.testing.assert_allclose(by_reward.payouts(FORECASTS), scoring.spherical().payouts(FORECASTS), 1e-6, 1e-9)
    steep = scoring.from_reward(lambda x: x**4 / (x**5 + (1 - x) ** 5) ** 0.8)
    assert steep.curvature(0.5) > 10 * steep.curvature(0.1)  # slopes that vanish at the ends are valid
    by_entropy = scoring.from_expected_reward(lambda x: x * jnp.log(x) + (1 - x) * jnp.log(1 - x))
    np.testing.assert_allclose(by_entropy.payouts(FORECASTS), scoring.log().payouts(FORECASTS), 1e-6, 1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scoring.from_reward(lambda x: x), "not proper: someone who believes"),
        (lambda: scoring.from_expected_reward(lambda x: (0.8 - x) ** 3), r"not strictly proper.*near x = 0\.80"),
        (lambda: scoring.from_reward(lambda x: 0.5 * (x > 0.9) - (1 - x) ** 2), r"jump or a kink near x = 0\.(1|09)"),
        (lambda: scoring.from_expected_reward(lambda x: x * x - jnp.maximum(x - 0.8, 0)), r"kink near x = 0\.8"),
        (lambda: scoring.families.beta().rule({"a": 1, "b": -3}), "cannot be normalised.*towards x = 1"),
        (lambda: scoring.families.beta().rule({"a": 1e5, "b": 2e5}), "too abruptly"),
        (lambda: scoring.from_log_curvature(jnp.log, breakpoints=[1]), "strictly between 0 and 1"),
        (lambda: scoring.named("sperical"), "Did you mean 'spherical'"),
        (lambda: scoring.named("optimal:x"), "needs a power"),
        (lambda: scoring.optimal(0), "above 0"),
        (lambda: scoring.log().reward(outcome=1, forecast=70), "divide percentages by 100"),
        (lambda: scoring.log().reward(outcome=[1, None], forecast=0.5), "outcome at position 1 is nan"),
        (lambda: scoring.log().reward(outcome=[1, 0], forecast=[0.5] * 3), "shape"),
        (lambda: scoring.log().reward(outcome="yes", forecast=0.5), "Give numbers"),
        (lambda: scoring.log().pay(outcome=1, forecast=0.5, budget=1), "--max-loss"),
        (lambda: scoring.quadratic().pay(outcome=1, forecast=0.5, budget=-1), "positive amount"),
    ],
)
def test_rule_rejects_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_from_log_curvature_integrates_across_breakpoint():
    rule = scoring.from_log_curvature(lambda x: jnp.log(jnp.where(x < 0.3, 4.0, 1.0)), breakpoints=[0.3])
    # With h = 1 above 0.3: the pay is 1/24 + 3 ∫₀^0.3 t²/2 dt, and forecasting 0 loses 3/8 + 3 ∫₀^0.3 (1 − t) dt.
    pay = 1 / 24 + 0.3**3 / 2
    assert rule.curvature([0.2999, 0.3001]) == pytest.approx([4 / pay, 1 / pay])
    assert rule.max_loss == pytest.approx((3 / 8 + 3 * 0.255) / pay)


@given(belief=st.floats(0, 1), forecast=st.floats(0, 1))
def test_designed_pay_is_proper(max_loss_rule, budget_rule, belief, forecast):
    for rule in (max_loss_rule, budget_rule):
        honest, other = rule.pay(outcome=belief, forecast=[belief, forecast], budget=100)
        assert honest >= other - 1e-9


def test_find_cheapest_misreport_matches_closed_form():
    assert scoring.quadratic().find_cheapest_misreport(100).cost == pytest.approx(100 * 0.1**2)
    misreport = scoring.log().find_cheapest_misreport()
    divergence = stats.entropy(*([x, 1 - x] for x in misreport[:2]))
    assert (abs(misreport.belief - 0.5), misreport.cost) == pytest.approx((0.07, divergence / (np.log(2) - 0.5)))
