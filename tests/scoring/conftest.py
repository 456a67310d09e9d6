import jax
import pytest

from attainable import scoring


@pytest.fixture(autouse=True)
def default_jax():
    """Results must be correct without float64, and without the rank promotion that hides shape errors."""
    assert not jax.config.jax_enable_x64
    with jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture(scope="module")
def max_loss_rule():
    """A designed rule that is asymmetric, bounded and has no formula."""
    return scoring.design(1, prior=scoring.beta_prior(2, 5), max_loss=15).rule


@pytest.fixture(scope="module")
def budget_rule():
    """A designed rule whose outcomes each have their own zero, and whose floor on curvature is active."""
    return scoring.design(2, prior=scoring.beta_prior(1, 9), budget=100).rule


@pytest.fixture(scope="session")
def configs(pytestconfig):
    return pytestconfig.rootpath / "configs"
