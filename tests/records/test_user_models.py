"""Users' own models, with the per-board methods and with the batched ones."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
import pytest
from numpyro.distributions import Gamma

from attainable import InputError, records


class ExponentialErrors(records.RecordModel):
    """Scores are the limit plus exponential errors, so the gap left by the best of n has a known scale."""

    def __call__(self, data):
        gap = self.sample_gap(data)
        rate = numpyro.sample("rate", Gamma(2, 2))
        numpyro.deterministic("constant", 1.0)
        counts = data["is_record"] + data["censored"]
        numpyro.factor("_scores", jnp.sum(data["is_record"] * jnp.log(rate) - counts * rate * (data["records"] + gap)))

    def remaining(self, history, draws, ahead, rng):
        assert (np.diff(ahead, axis=0) >= 0).all()
        return np.minimum(draws["gap"], rng.exponential(1 / draws["rate"]) / ahead)


@dataclass(frozen=True, eq=False)
class CachedLearning(records.Learning):
    """Shares the compiled sampler of its base class, whose `__call__` it keeps."""

    trace_name = "learning"


def test_user_model_is_fitted_and_forecast(make_board):
    scores = 2 + np.random.default_rng(0).exponential(size=300)
    fit = records.fit(make_board(scores), model=ExponentialErrors())
    result = fit[0]
    assert result.estimate.limit[0.05] < 2 < scores.min()
    assert result.room[0.95] < 20 / 300
    assert set(result.draws) == {"limit", "gap", "rate", "constant"}
    gap, rate = result.draws["gap"], result.draws["rate"]
    assert result.estimate.forecast.chance_of_record == pytest.approx(np.mean(1 - np.exp(-300 * rate * gap)), abs=0.03)
    assert fit.asking(target=result.estimate.limit[0.75])[0].target.wait_submissions > 0
    with pytest.raises(InputError, match="Define compute_log_likelihood"):
        fit.to_datatree(log_likelihood=True)


def test_subclass_can_override_data(simulation):
    class Unchanged(CachedLearning):
        def data(self, history):
            return super().data(history)

    class Pessimistic(CachedLearning):
        def data(self, history):
            data = super().data(history)
            return data | {"reach_mean": data["reach_mean"] - 3}

    expected = records.fit(simulation.boards, model="learning").summary()
    pd.testing.assert_frame_equal(records.fit(simulation.boards, model=Unchanged()).summary(), expected)
    assert (records.fit(simulation.boards, model=Pessimistic()).summary()["room_0.5"] < expected["room_0.5"]).all()


def test_subclass_can_override_remaining(simulation):
    class HalfSpeed(CachedLearning):
        def remaining(self, history, draws, ahead, rng):
            return super().remaining(history, draws, ahead / 2, rng)

    actual = records.fit(simulation.boards, model=HalfSpeed(), ahead=100).summary()
    expected = records.fit(simulation.boards, model="learning", ahead=50).summary()
    assert actual["limit_0.5"].equals(expected["limit_0.5"])
    np.testing.assert_allclose(actual["chance_of_record"], expected["chance_of_record"], atol=0.03)


def test_batched_methods_add_answers_and_set_limit_determined(simulation):
    class Summarized(CachedLearning):
        def summarize_draws(self, data, draws):
            return {"mean_pace": draws["pace"].mean(axis=1)}

        def is_limit_determined(self, histories, data, answers):
            return answers["mean_pace"] > 0

    for result in records.fit(simulation.boards, model=Summarized()):
        assert result.estimate.model_answers["mean_pace"] == pytest.approx(result.draws["pace"].mean())
        assert result.estimate.limit_determined
