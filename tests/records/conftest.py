import numpy as np
import pytest

from attainable import records


@pytest.fixture(scope="session")
def make_board():
    def build_board(scores, direction="min", **settings):
        return records.from_arrays(np.asarray(scores, float), direction=direction, **settings)[0]

    return build_board


@pytest.fixture(scope="session")
def improving_scores():
    """The scores of entrants who learn: 120 losses that fall from about 0.3 to 0.07."""
    rng = np.random.default_rng(3)
    return 0.06 + 0.25 * np.exp(-np.arange(120) / 45) * rng.lognormal(0, 0.5, 120)


@pytest.fixture(scope="session")
def simulation():
    return records.simulate(6, submissions=(60, 400), seed=1)


@pytest.fixture(scope="session")
def simulated_fit(simulation):
    return records.fit(simulation.boards)
