"""What must not change an answer, and what every answer must satisfy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attainable import records

for_each_model = pytest.mark.parametrize("model", ["mixture", "learning", "stationary"])


def fit_quantiles(board, model):
    estimate = records.fit(board, model=model)[0].estimate
    return np.array([[*estimate.limit.values()], [*estimate.forecast.quantiles.values()]])


@for_each_model
@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (1e-12, 0), (1, -50), (-100, 100), (1e150, 0)])
def test_fit_is_equivariant_to_units(model, scale, shift, make_board, improving_scores):
    converted = make_board(scale * improving_scores + shift, "min" if scale > 0 else "max", bound=shift)
    restored = np.sort((fit_quantiles(converted, model) - shift) / scale)
    np.testing.assert_allclose(restored, fit_quantiles(make_board(improving_scores, bound=0), model), rtol=1e-5)


@for_each_model
def test_fit_is_invariant_to_other_boards_and_row_order(model, simulation):
    frame = simulation.to_frame().assign(time=lambda rows: rows["time"].dt.floor("D"))  # so that rows form batches
    together = records.fit(records.from_frame(frame), model=model).summary().set_index("board")
    shuffled = frame.tail(-len(simulation.boards[0]))
    apart = records.fit(records.from_frame(shuffled.sample(frac=1, random_state=0)), model=model).summary()
    pd.testing.assert_frame_equal(apart.set_index("board").sort_index(), together.iloc[1:])


@pytest.mark.parametrize("model", ["mixture", "learning"])
def test_outlier_first_score_barely_changes_estimate(model, make_board, improving_scores):
    scores = improving_scores - improving_scores.min() + 0.066
    typical, outlier = (fit_quantiles(make_board([first, *scores], bound=0), model) for first in (0.4, 136))
    widths = typical[:, -1:] - typical[:, :1]
    np.testing.assert_array_less(np.abs(outlier - typical) / widths, 0.1)


@for_each_model
@pytest.mark.parametrize("count", [30, 300, 3000])
def test_near_symmetric_scores_give_a_wide_interval_and_no_absurd_limit(model, count, make_board):
    scores = np.random.default_rng(count).normal(0.5, 0.05, count)
    optimistic, *_, pessimistic = fit_quantiles(make_board(scores, bound="none"), model)[0]
    assert -8 < optimistic < pessimistic - 0.05 < scores.min()


@for_each_model
@given(
    scores=st.lists(st.integers(0, 60) | st.floats(0, 1e6), min_size=1, max_size=14),
    direction=st.sampled_from(["min", "max"]),
    room=st.none() | st.sampled_from([0, 1e-9, 1, 1e9]),
)
def test_fit_gives_ordered_answer_or_reason(model, scores, direction, room, make_board):
    sign = 1 if direction == "min" else -1
    board = make_board(sign * np.array(scores), direction, bound="none", keep_outliers=True)
    board = replace(board, bound=None if room is None else board.best - sign * room)
    result = records.fit(board, model=model)[0]
    if room == 0 or len(board.record_rows) < 2:
        assert result.status == ("reached_bound" if room == 0 else "too_few_records")
        return
    if (model, room, result.status) == ("stationary", 1e-9, "not_converged"):
        return  # a known limitation: a few rows that almost touch the bound can diverge, and get this reason
    assert result.status == "ok"
    limit = np.sort(sign * np.array([*result.estimate.limit.values()]))
    path = np.sort(sign * result.estimate.forecast.path)
    assert (path <= sign * board.best).all()
    assert (np.diff(path, axis=0) <= 0).all()
    assert (path >= limit).all()
    assert room is None or limit[0] >= sign * board.bound


def test_forecasts_of_rounded_scores_move_in_whole_steps(make_board, improving_scores):
    board = make_board((100 - 100 * improving_scores[:60]).round(), "max", bound=100)
    forecast = records.fit(board)[0].estimate.forecast
    median, upper_quartile = forecast.quantiles[0.5], forecast.quantiles[0.75]
    assert [median, upper_quartile] == pytest.approx([round(median), round(upper_quartile)])
    assert upper_quartile > board.best
