"""Horizons, as-of dates, targets and the noise that forecasts share."""

from dataclasses import replace
from datetime import timedelta
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from attainable import InputError, records
from attainable.records._arrays import DAY
from attainable.records._forecast.horizons import Horizon, SubmissionRate
from attainable.records._forecast.noise import make_noise


@pytest.fixture(scope="module")
def accelerating_board(improving_scores):
    """A submission every 10 days, and then 4 a day."""
    hours = np.concatenate([np.arange(40) * 240, 9600 + np.arange(80) * 6]).astype("m8[h]")
    return records.from_arrays(improving_scores, np.datetime64("2023-01-01") + hours, direction="min", bound=0)[0]


def sample_counts(boards, days):
    rate = SubmissionRate.from_histories(records.Histories.from_boards(boards))
    days = np.reshape(days, (-1, 1, 1)).astype(float)
    rate = SubmissionRate(*(column[:, None, None] for column in rate))
    return Horizon(0 * days, days, rate, make_noise(0, 2000)).submissions[:, 0]


@pytest.mark.parametrize("mean", [0, 0.01, 0.7, 5, 20, 400, 1e5])
def test_noise_has_poisson_and_compound_poisson_distributions(mean):
    noise, rng = make_noise(1, 2000), np.random.default_rng(0)
    counts = rng.poisson(mean, 50_000)
    for sample, expected in (noise.sample_arrivals, counts), (noise.sample_progress, rng.standard_gamma(counts)):
        actual = sample(np.array([mean], np.float32))
        assert np.mean(actual == 0) == pytest.approx(np.exp(-mean), abs=0.012)
        levels = [0.05, 0.25, 0.5, 0.75, 0.95]
        assert np.quantile(actual, levels) == pytest.approx(np.quantile(expected, levels), rel=0.08, abs=0.05)
        assert (sample(np.array([2 * mean], np.float32)) >= actual).all()


def test_noise_streams_are_independent():
    noise = make_noise(0, 2000)
    streams = np.vstack([*noise[:4], noise.arrival_table[:, 200], noise.progress_table[:, 200]])
    assert np.abs(np.triu(stats.spearmanr(streams.T).statistic, 1)).max() < 0.09


def test_asking_equals_new_fit(simulated_fit, simulation):
    asked = simulated_fit.asking(ahead=5000, target=0.1)
    pd.testing.assert_frame_equal(asked.summary(), records.fit(simulation.boards, ahead=5000, target=0.1).summary())
    ends = simulated_fit.forecast(ahead=5000).groupby("board").last()
    assert (ends["ahead"] == 5000).all()
    assert list(ends["0.5"]) == list(asked.summary()["forecast_0.5"])
    assert (ends["0.5"].to_numpy() < simulated_fit.summary()["forecast_0.5"]).all()
    assert list(simulated_fit.forecast(ahead=0)["0.05"]) == [board.best for board in simulation.boards]
    assert simulated_fit[:1].asking(ahead=3).to_dicts()[0]["path"]["ahead"] == [1, 2, 3]


def test_date_horizon_uses_recent_rate(accelerating_board):
    until = accelerating_board.times[-1] + 50 * DAY
    fit = records.fit(accelerating_board, until=until)
    by_date, by_count = fit[0].estimate.forecast, fit.asking(ahead=200)[0].estimate.forecast
    assert fit[0].to_dict()["submissions_per_day"] == pytest.approx(4)
    assert sample_counts([accelerating_board], 50).mean() == pytest.approx(200, rel=0.02)
    assert by_date.dates[-1] == by_count.dates[-1] == until
    assert by_date.chance_of_record == pytest.approx(by_count.chance_of_record, abs=0.06)


def test_horizon_forms_agree(accelerating_board):
    fit = records.fit(accelerating_board)
    by_date = fit.forecast(until=accelerating_board.times[-1] + 28 * DAY)
    for options in {"until": "28d"}, {"ahead": "4 weeks"}, {"until": timedelta(28)}, {"ahead": 28 * DAY}:
        pd.testing.assert_frame_equal(fit.forecast(**options), by_date)
    for options in {"until": "50%"}, {"ahead": "50%"}, {"ahead": "60"}:
        pd.testing.assert_frame_equal(fit.forecast(**options), fit.forecast(ahead=60))


def test_as_of_hides_later_rows(accelerating_board):
    as_of = accelerating_board.times[79]
    changed = replace(
        accelerating_board, scores=np.where(accelerating_board.times > as_of, 1e-9, accelerating_board.scores)
    )
    actual, expected = records.fit(changed, as_of=as_of), records.fit(accelerating_board.take_first_rows(80))
    assert actual.to_dicts() == expected.to_dicts()
    assert f"as of {as_of.astype('M8[D]')}" in repr(actual)
    assert "as-of date" in records.fit(accelerating_board, as_of="2020-01-01")[0].reason


def test_silence_before_as_of_lowers_rate(accelerating_board):
    fits = [
        records.fit(accelerating_board, as_of=accelerating_board.times[-1] + days * DAY, until="30d")
        for days in (0, 0.5, 365)
    ]
    active, overnight, dormant = (fit[0].to_dict() for fit in fits)
    assert overnight["submissions_per_day"] == pytest.approx(active["submissions_per_day"], rel=0.03)
    assert (dormant["ahead"], active["ahead"]) == (0, pytest.approx(120, rel=0.15))
    assert dormant["chance_of_record"] < 0.05 < 0.5 < active["chance_of_record"]
    assert fits[2][0].estimate.forecast.dates[-1] == accelerating_board.times[-1] + 395 * DAY
    with pytest.raises(InputError, match="forecasts start at"):
        fits[2].asking(until=accelerating_board.times[-1] + DAY)


def test_counts_by_date_are_calibrated_on_real_boards(shared_directory):
    boards = [board for board in records.read(shared_directory / "leaderboards" / "corpus.csv") if board.has_dates]
    heads, days, actual = [], [], []
    for board, start, length in product(boards, (0.2, 0.4, 0.6), (0.1, 0.3)):
        as_of, until = board.times[0] + np.ptp(board.times) * np.array([start, start + length])
        row_count, final_count = np.searchsorted(board.times, [as_of, until], side="right")
        if row_count >= 6 and board.times[row_count - 1] > board.times[0]:
            heads.append(replace(board.take_first_rows(row_count), as_of=as_of))
            days.append((until - as_of) / DAY)
            actual.append([final_count - row_count])
    counts, rng = sample_counts(heads, days), np.random.default_rng(0)
    ranks = np.mean(counts + rng.random(counts.shape) < actual + rng.random((len(heads), 1)), axis=1)
    assert np.mean(np.abs(ranks - 0.5) < 0.45) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("model", ["learning", "stationary"])
@pytest.mark.parametrize("silent_days", [0, 20])
def test_waits_agree_with_chance_by_horizon(model, silent_days, simulation):
    board = simulation.boards[0]
    fit = records.fit(board, model=model, as_of=board.times[-1] + silent_days * DAY)
    fit = fit.asking(target=fit[0].estimate.limit[0.9])
    target = fit[0].estimate.target
    assert target.chance_ever == pytest.approx(0.9, abs=0.002)
    assert (target.dates[0.5] - fit[0].as_of) / DAY == pytest.approx(target.wait_days, abs=1e-4)

    def compute_fraction(**horizon):
        return fit.asking(**horizon)[0].estimate.forecast.chance_of_target / target.chance_ever

    assert compute_fraction(ahead=target.wait_submissions) == pytest.approx(0.5, abs=0.01)
    for level, date in target.dates.items():
        assert (date is None and level == 0.95) or compute_fraction(until=date) == pytest.approx(level, abs=0.01)
    assert str(target.dates[0.5].astype("M8[D]")) in repr(fit)


def test_reached_target_has_its_date_and_label(accelerating_board):
    board = replace(accelerating_board, labels=np.array([f"entry {row}" for row in range(120)], object))
    row = board.record_rows[3]
    at_bound = replace(board, bound=board.best)
    for result in records.fit([board, at_bound], target=board.scores[row]):
        target = result.target
        assert (target.reached, target.chance_ever, target.wait_submissions, target.wait_days) == (True, 1, 0, 0)
        assert (target.reached_date, target.reached_label) == (board.times[row], f"entry {row}")
        assert f"already been reached, on {board.times[row].astype('M8[D]')}, by entry {row}" in repr(result)
        assert (
            result.to_dict()["best_label"] == result.to_dict()["record_labels"][-1] == f"entry {board.scores.argmin()}"
        )
    impossible = records.fit(board, target=-1)[0].target
    assert (impossible.chance_ever, impossible.wait_submissions, impossible.wait_days) == (0, None, None)


def test_rank_by_target_orders_reached_then_probable_then_improbable(accelerating_board):
    limit = records.fit(accelerating_board)[0].estimate.limit
    targets = {"improbable": limit[0.1], "late": limit[0.75], "none": None, "reached": 0.2, "soon": limit[0.95]}
    boards = [replace(accelerating_board, name=name, target=target) for name, target in targets.items()]
    ranking = records.fit(
        [*boards, replace(accelerating_board.take_first_rows(1), name="no estimate", target=0)]
    ).rank_by_target()
    assert list(ranking["board"]) == ["reached", "soon", "late", "improbable", "no estimate"]
    assert list(ranking["index"]) == [3, 4, 1, 0, 5]
    assert ranking["date_0.5"][:3].is_monotonic_increasing
    assert (ranking["date_0.05"] < ranking["date_0.5"])[1:3].all()


@pytest.mark.parametrize("is_best_blank", [False, True])
def test_significant_gain_is_target_at_threshold_of_z_test(is_best_blank, accelerating_board):
    errors = np.where((accelerating_board.scores == accelerating_board.best) & is_best_blank, np.nan, 0.004)
    fit = records.fit([replace(accelerating_board, standard_errors=errors), accelerating_board])
    gain = fit[0].estimate.significant_gain
    assert 2 * stats.norm.sf((accelerating_board.best - gain.score) / np.hypot(0.004, 0.004)) == pytest.approx(
        0.05, abs=1e-4
    )
    as_target = fit.asking(target=gain.score)[0].to_dict()["target"]
    assert (gain.chance_by_horizon, gain.chance_ever) == (as_target["chance_by_horizon"], as_target["chance_ever"])
    assert 0 < gain.chance_by_horizon < fit[0].estimate.forecast.chance_of_record
    assert "from noise" in repr(fit[0])
    assert fit[1].to_dict()["significant_gain"] is None
