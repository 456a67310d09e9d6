"""The batched histories against direct computations on one board, and failure penalties."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attainable import records
from attainable.records import Board, Histories
from attainable.records._arrays import search_segments

SCORES = np.array([0.41, 0.33, 0.36, 0.29, 0.35, 0.27, 0.31, 0.24, 0.3, 0.26])


def build_board(scores, direction="min", **fields):
    return Board("", np.arange(float(len(scores))), np.asarray(scores, float), direction, **fields)


@given(st.lists(st.lists(st.integers(0, 30), max_size=70), min_size=1, max_size=6), st.sampled_from(["min", "max"]))
def test_histories_agree_with_each_board_alone(score_lists, direction):
    boards = [build_board(scores, direction) for scores in score_lists]
    histories = Histories.from_boards(boards)
    assert list(histories.record_count) == [len(board.record_rows) for board in boards]
    indices = np.flatnonzero(histories.record_count >= 2)
    histories = histories.take_boards(indices)
    latest = histories.get_latest_records(3)
    rows = histories.map_row_groups(lambda group: {"quantiles": group.get_quantiles([0.25, 1])})
    for index, board in enumerate(histories.boards):
        distances = np.abs(board.scores - board.best)
        spread = np.median(distances) or np.median(distances[distances > 0])
        assert (histories.best[index], histories.spread[index]) == (board.best, spread)
        assert list(latest.rows[index, latest.mask[index]]) == list(board.record_rows[-3:])
        assert latest.heights[index, latest.mask[index]] == pytest.approx(distances[board.record_rows[-3:]] / spread)
        assert rows["quantiles"][index] == pytest.approx(np.quantile(distances / spread, [0.25, 1]))
        first_half = distances[: (len(board) - 1) // 2 + 1]
        assert histories.get_record_height_at(0.5)[index] == pytest.approx(first_half.min() / spread)


@given(st.lists(st.lists(st.integers(0, 9), max_size=20).map(sorted), min_size=1), st.integers(-1, 10))
def test_search_segments_agrees_with_searchsorted(segments, query):
    lengths = np.array([len(segment) for segment in segments])
    values = np.concatenate([*segments, [0]])
    counts = search_segments(values, lengths.cumsum() - lengths, lengths, np.array(query))
    assert list(counts) == [np.searchsorted(segment, query, side="right") for segment in segments]


def test_histories_find_tick_and_middle_of_batch():
    board = replace(build_board([90, 92, 93, 92, 91.5, 91.5], "max"), times=np.array([0.0, 1, 2, 2, 2, 2]))
    histories = Histories.from_boards([board, build_board(np.sqrt([7, 5, 3, 2]))])
    assert histories.tick * histories.spread == pytest.approx([0.5, 0])
    assert histories.get_latest_records(3).fractions[0] == pytest.approx([1 / 6, 2 / 6, 4.5 / 6])


@pytest.mark.parametrize(
    ("positions", "penalties"),
    [
        ([0, 0], [1e10, 1e10]),
        ([4], [np.finfo(float).max]),
        ([3] * 30, [999] * 30),
        (list(range(10)) * 2, [100] * 20),
        ([0, 2, 5, 5, 9], [999, 1e10, 999, 999, 999]),
        ([1, 4, 8], [3e4, 2e9, 7e5]),
    ],
    ids=["leading", "largest float", "long run", "majority", "two values", "diverged runs"],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_penalties_count_only_as_submissions(positions, penalties, sign):
    direction = "min" if sign > 0 else "max"
    clean = build_board(sign * SCORES, direction, bound=0.0)
    penalized = build_board(sign * np.insert(SCORES, positions, penalties), direction, bound=0.0)
    expected, actual = records.fit([clean, penalized]).to_dicts()
    assert (actual["submissions"], actual["penalties"]) == (len(SCORES) + len(penalties), len(penalties))
    assert actual["limit"] == expected["limit"]
    assert [*actual["forecast"].values()] == pytest.approx([*expected["forecast"].values()], rel=1e-2)
    np.testing.assert_array_equal(records.History.from_board(penalized).board.scores, clean.scores)


def test_leading_penalty_stays_if_first_score_is_best():
    result = records.fit(build_board([1e10, 1e10, *np.sort(SCORES)], bound=0.0))[0]
    assert result.status == "ok"
    assert result.table.histories.spread[0] == pytest.approx(np.median(SCORES) - SCORES.min())


def test_heavy_tails_and_converged_searches_have_no_penalties():
    rng = np.random.default_rng(0)
    boards = [build_board(rng.lognormal(0, 2, count)) for count in (5, 10, 30, 300) for _ in range(100)]
    boards += [build_board(np.abs(rng.standard_cauchy(50))) for _ in range(100)]
    boards += [build_board(0.8 ** np.arange(100.0) * rng.random(100) ** 2) for _ in range(100)]
    boards += [build_board([0.5, 0.4, 0.3, 0.2, 0.1 + 1e-9, 0.1]), build_board([0.5, 0.5, 0.5, 0.3, 0.3, 0.29])]
    assert not Histories.from_boards(boards).penalty_count.any()


def test_real_boards_have_almost_no_penalties(shared_directory):
    boards = records.read(shared_directory / "leaderboards" / "searches.csv")
    assert np.mean(Histories.from_boards(list(boards)).penalty_count > 0) <= 0.01
