from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from attainable import InputError, records
from attainable.records._arrays import DAY


@pytest.fixture(scope="module")
def boards(simulation):
    """The second starts 40 days after the first."""
    first, second = simulation.boards[:2]
    is_kept = second.times > first.times[0] + 40 * DAY
    return [first, replace(second, times=second.times[is_kept], scores=second.scores[is_kept])]


def test_each_snapshot_equals_fit_as_of_its_date(boards):
    track = records.track(boards, "20d", target=0.2)
    assert set(np.diff(track.dates)) == {20 * DAY}
    assert track.dates[-1] == max(board.times[-1] for board in boards)
    snapshots = track.to_dict()["snapshots"]
    assert [len(snapshot["boards"]) for snapshot in snapshots] == [1, 1, 2, 2, 2]
    for snapshot in snapshots:
        expected = records.fit(boards, as_of=snapshot["date"], target=0.2).to_dicts()
        assert snapshot["boards"] == [entry for entry in expected if entry["submissions"]]


def test_later_rows_set_neither_bound_nor_problem_of_earlier_snapshots():
    dates = np.datetime64("2024-01-01") + np.arange(60).astype("m8[D]")
    scores = 0.9 - 0.3 * np.random.default_rng(0).random(60) * np.linspace(1, 0.3, 60)
    clean, mistyped = (
        records.track(
            records.from_frame(pd.DataFrame({"date": dates, "accuracy": [*scores[:-1], last]})), "15d"
        ).to_dict()["snapshots"]
        for last in (0.8, 88.0)
    )
    assert [snapshot["boards"] for snapshot in mistyped[:-1]] == [snapshot["boards"] for snapshot in clean[:-1]]
    assert (mistyped[-2]["boards"][0]["status"], mistyped[-2]["boards"][0]["bound"]) == ("ok", 1)
    assert mistyped[-1]["boards"][0]["status"] != "ok"


def test_summary_has_actual_record_once_horizon_has_passed(boards):
    board = boards[0]
    summary = records.track(board, "20d", until="30d").summary()
    is_due = summary["horizon_date"] <= board.times[-1]
    assert list(is_due) == [True, True, True, False, False]
    expected = [board.scores[board.times <= date].min() for date in summary["horizon_date"][is_due]]
    assert list(summary["actual"].dropna()) == expected
    assert (summary["final"] == board.best).all()


def test_extension_equals_forecast_for_later_deadline(boards):
    row = records.track(boards[0], "45d", until="2024-04-15", extend="30d").summary().iloc[-1]
    short, long = (records.fit(boards[0], until=until)[0].estimate.forecast for until in ("2024-04-15", "2024-05-15"))
    assert row["extended_0.25"] == pytest.approx(long.quantiles[0.25], rel=1e-3)
    assert row["extended_chance_of_record"] == pytest.approx(long.chance_of_record, abs=0.002)
    differences = short.path[-1] - long.path[-1]
    assert differences.min() < row["extension_gain"] < differences.max()


def test_board_without_dates_is_tracked_by_percentage(make_board, improving_scores):
    track = records.track(make_board(improving_scores), "25%", ahead=30)
    assert list(track.summary()["submissions"]) == [30, 60, 90, 120]
    assert list(track.summary()["actual"][:3]) == [improving_scores[:count].min() for count in (60, 90, 120)]
    assert "75%" in repr(track)
    with pytest.raises(InputError, match="such as 10%"):
        records.track(make_board(improving_scores), "7d")


@pytest.mark.parametrize(
    ("every", "message"), [("2024-03-01", "is a date"), ("0d", "not positive"), ("0.01h", "maximum")]
)
def test_track_rejects_invalid_interval(every, message, boards):
    with pytest.raises(InputError, match=message):
        records.track(boards, every)
