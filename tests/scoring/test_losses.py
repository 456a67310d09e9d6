import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import optimize, special
from sklearn import datasets, linear_model, model_selection, preprocessing

from attainable import InputError, scoring

LOGITS = np.array([-1e4, -100, -40, -17, -3, -0.2, 0, 1, 17, 40, 100, 1e4], np.float32)


@pytest.fixture(params=["log", "brier", "optimal:1", "capped"])
def rule(request, max_loss_rule):
    return max_loss_rule if request.param == "capped" else scoring.named(request.param)


def test_index_of_family_member_has_gradient_without_float64():
    def compute_index(parameters):
        return scoring.index(scoring.families.beta().rule(parameters))

    expected = (compute_index({"a": 0.501, "b": 0.25}) - compute_index({"a": 0.499, "b": 0.25})) / 0.002
    for transform in (jax.grad, lambda function: jax.jit(jax.grad(function))):
        assert transform(compute_index)({"a": 0.5, "b": 0.25})["a"] == pytest.approx(expected, rel=1e-4)


def test_reward_gradient_is_finite_where_float32_sigmoid_saturates(max_loss_rule):
    assert np.isfinite(jax.grad(lambda z: max_loss_rule.reward(outcome=1, forecast=jax.nn.sigmoid(z)))(17.0))


def test_binary_loss_matches_forecast_loss(rule):
    logits, labels = np.linspace(-12, 12, 12), np.resize([0, 1, 0.25], 12)
    expected = rule.forecast_loss(outcome=labels, forecast=special.expit(logits))
    np.testing.assert_allclose(rule.loss(logits=logits, labels=labels), expected, rtol=1e-7, atol=1e-12)
    np.testing.assert_allclose(rule.loss(logits=jnp.asarray(logits), labels=labels), expected, rtol=2e-5, atol=1e-12)


@pytest.mark.parametrize("label", [0, 1])
def test_binary_loss_gradient_is_stable_in_float32(rule, label):
    losses, gradients = jax.jvp(
        lambda z: rule.loss(logits=z, labels=np.full(12, label)), (LOGITS,), (np.ones(12, "f"),)
    )
    assert (losses.dtype, np.isfinite(losses).all(), np.isfinite(gradients).all()) == (np.float32, True, True)
    reverse_mode = jax.grad(lambda z: rule.loss(logits=z, labels=np.full(12, label)).sum())(LOGITS)
    np.testing.assert_allclose(reverse_mode, gradients, rtol=1e-4, atol=1e-30)
    z, scale = LOGITS[3:9].astype(float), {"log": 4, "quadratic": 2}.get(rule.form, rule.curvature(0.5))
    x = special.expit(z)
    expected = (x - label) * x * (1 - x) * rule.curvature(x) * scale / rule.curvature(0.5)
    np.testing.assert_allclose(gradients[3:9], expected, rtol=1e-4, atol=1e-30)


def test_log_loss_matches_optax():
    logits, labels = jax.random.normal(jax.random.key(0), (6, 4)) * 30, np.arange(6) % 4
    expected = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    np.testing.assert_allclose(scoring.log().loss(logits=logits, labels=labels), expected, rtol=1e-6, atol=1e-5)
    expected = optax.sigmoid_binary_cross_entropy(logits[:, 0], labels % 2)
    np.testing.assert_allclose(scoring.log().loss(logits=logits[:, 0], labels=labels % 2), expected, rtol=1e-6)


def test_multiclass_loss_is_stable_in_float32(rule):
    logits, labels = np.c_[LOGITS, np.zeros(12, "f"), LOGITS[::-1] / 3], np.arange(12) % 3
    expected = rule.for_outcomes(3).forecast_loss(outcome=labels, forecast=special.softmax(logits.astype(float), 1))
    np.testing.assert_allclose(rule.loss(logits=logits, labels=labels)[2:10], expected[2:10], rtol=1e-4, atol=1e-7)
    gradients = jax.jit(jax.grad(lambda z, y: rule.loss(logits=z, labels=y).mean()))(logits, labels)
    forward_mode = jax.jit(jax.jacfwd(lambda z, y: rule.loss(logits=z, labels=y).mean()))(logits, labels)
    assert np.isfinite(gradients).all()
    scale = np.abs(forward_mode).max(axis=1, keepdims=True) + 1e-6
    np.testing.assert_allclose(gradients / scale, forward_mode / scale, atol=1e-3)


@pytest.mark.parametrize(
    ("logits", "labels", "message"),
    [([0.0, 1.0], [1, 2], "label at position 1 is 2"), ([[0.0] * 3], [3], "from 0 to 2"), ([0.0] * 3, [1, 0], "shape")],
)
def test_loss_rejects_invalid_labels(logits, labels, message):
    with pytest.raises(InputError, match=message):
        scoring.log().loss(logits=logits, labels=labels)


@pytest.mark.parametrize(
    "options", [{}, {"power": 16}, {"max_loss": 10}, {"budget": 1, "prior": scoring.beta_prior(1, 9)}]
)
def test_logistic_regression_converges_under_designed_rule(options):
    features, labels = datasets.load_breast_cancer(return_X_y=True)
    features, rule = (
        np.c_[preprocessing.scale(features), np.ones(len(labels))].astype("f"),
        scoring.design(**options).rule,
    )

    @jax.jit
    @jax.value_and_grad
    def compute_loss(weights):
        return rule.loss(logits=features @ weights, labels=labels).mean() + 0.01 * weights @ weights

    result = optimize.minimize(lambda w: jax.tree.map(np.float64, compute_loss(w)), np.zeros(31), jac=True)
    assert np.abs(result.jac).max() < 2e-3
    assert ((features @ result.x > 0) == labels).mean() > 0.97


@pytest.mark.parametrize("load_data", [datasets.load_breast_cancer, datasets.load_iris])
def test_make_scorer_matches_scikit_learn(load_data):
    data = load_data()
    scorers = {"ours": scoring.make_scorer("log"), "theirs": "neg_log_loss"}
    features, labels = preprocessing.scale(data.data), data.target_names[data.target]
    scores = model_selection.cross_validate(linear_model.LogisticRegression(), features, labels, scoring=scorers, cv=2)
    np.testing.assert_allclose(scores["test_ours"], scores["test_theirs"], rtol=1e-9)
