from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from attainable import InputError, records
from attainable.records._prior import load_builtin_prior
from attainable.records._settings import build_comparison
from attainable.records._spans import Span


@pytest.fixture(scope="module")
def daily_board(improving_scores):
    return records.from_arrays(
        improving_scores, np.datetime64("2024-01-01") + np.arange(120).astype("m8[D]"), direction="min", bound=0
    )[0]


@pytest.mark.parametrize(
    ("cut", "row_count"),
    [("28d", 29), ("4 weeks", 29), ("36h", 2), ("50%", 60), ("2024-02-01", 32), ("1y", 120), ("2020", 0)],
)
def test_cut_board_keeps_rows_up_to_cut(cut, row_count, daily_board):
    assert len(Span.parse_cut(cut, "cut").cut_board(daily_board)) == row_count


@pytest.mark.parametrize(("cut", "row_count"), [("50%", 60), ("51%", 91)])
def test_cut_never_splits_batch(cut, row_count, daily_board):
    monthly = replace(daily_board, times=daily_board.times.astype("M8[M]").astype("M8[us]"))
    assert len(Span.parse_cut(cut, "cut").cut_board(monthly)) == row_count


@pytest.mark.parametrize("cut", ["0%", "100%", "-3d", "soon", "28", "0.5"])
def test_parse_cut_rejects_invalid_text(cut):
    with pytest.raises(InputError, match="such as 28d"):
        Span.parse_cut(cut, "cut")


def test_cut_accepts_months(daily_board):
    assert [len(Span.parse_cut(cut, "cut").cut_board(daily_board)) for cut in ("1mo", "2 months")] == [31, 61]


@pytest.mark.parametrize("text", ["7", "6m", "1,000", "1e3", "3 fortnights"])
def test_number_without_known_unit_is_not_reported_as_invalid_date(text):
    with pytest.raises(InputError, match=f"^ahead is '{text}', which has no known unit.*digits alone"):
        Span.from_value(text, "ahead")


def test_backtest_without_dates_needs_percentage(make_board, improving_scores):
    with pytest.raises(InputError, match="no dates"):
        records.backtest(make_board(improving_scores), "28d")
    assert records.backtest(make_board(improving_scores), "25%").outcomes[0]["later_submissions"] == 90


@pytest.mark.parametrize("cut", ["28d", "25%"])
def test_nothing_after_the_cut_reaches_the_fit(cut, daily_board):
    breakthrough = replace(daily_board, scores=np.where(np.arange(120) < 30, daily_board.scores, 1e-9))
    original, changed = (records.backtest(board, cut).outcomes[0] for board in (daily_board, breakthrough))
    assert (original["limit"], original["forecast"]) == (changed["limit"], changed["forecast"])
    assert (original["beaten"], changed["beaten"], changed["forecast_covered"]) == (False, True, False)


def test_cut_by_time_hides_later_submission_count(daily_board):
    kept = [*range(29), 119]
    thinned = replace(daily_board, times=daily_board.times[kept], scores=daily_board.scores[kept])
    assert len({str(records.backtest(board, "28d").outcomes[0]["forecast"]) for board in (daily_board, thinned)}) == 1


def test_horizon_truncates_evaluation(daily_board):
    by_count, by_date = (
        records.backtest(daily_board, "28d", **end) for end in ({"ahead": 10}, {"until": "2024-02-08"})
    )
    assert by_count.outcomes[0]["final"] == by_date.outcomes[0]["final"] == daily_board.scores[:39].min()


def test_backtest_uses_ensemble_score(daily_board):
    without_ensemble, with_ensemble = (
        records.backtest(replace(daily_board, ensemble_score=x), "28d").outcomes[0] for x in (None, 0.01)
    )
    assert with_ensemble["limit"][0.95] < 0.02 < without_ensemble["limit"][0.5]


def test_scores_agree_with_a_direct_count():
    boards = records.simulate(60, submissions=(40, 200), seed=8).boards
    result = records.backtest(boards, "50%", model="stationary")
    covered, inside, losses = [], [], []
    for board, outcome in zip(boards, result.outcomes, strict=True):
        if outcome["status"] == "ok":
            past, forecast = board.scores[: len(board) // 2], outcome["forecast"]

            def compute_log_gain(score, past=past):
                return [np.log1p((past.min() - score) / (np.median(past) - past.min()))]

            covered.append(forecast[0.05] <= board.best <= forecast[0.95])
            inside.append(outcome["limit"][0.05] <= board.best <= outcome["limit"][0.95])
            losses += [
                mean_pinball_loss(compute_log_gain(board.best), compute_log_gain(q), alpha=1 - p)
                for p, q in forecast.items()
            ]
    scores = result.scores
    assert scores["judged"] == len(covered) > 50
    assert [scores["forecast_covered"], scores["limit_covered"]] == [np.mean(covered), np.mean(inside)]
    assert scores["loss"] == pytest.approx(np.mean(losses))
    assert scores["path_covered"] <= scores["forecast_covered"]
    assert scores["loss"] < min(scores["baselines"].values())
    calibration = result.calibration()
    assert (calibration["below"] - 0.12 < calibration.index).all()
    assert (calibration.index < calibration["at_or_below"] + 0.12).all()


def test_default_forecasts_hold_on_real_boards(shared_directory):
    scores = records.backtest(records.read(shared_directory / "leaderboards" / "corpus.csv"), "50%").scores
    assert 0.86 <= scores["forecast_covered"] <= 0.96
    assert scores["beaten"] <= 0.05
    assert scores["loss"] < min(scores["baselines"].values())


def test_backtest_compares_models_on_common_boards(simulation):
    boards = [*simulation.boards, simulation.boards[0].take_first_rows(2)]
    comparison = records.backtest(boards, "50%", model=["learning", "stationary"], prior="tuning")
    best, other = comparison.summary().to_dict("records")
    expected = {
        "learning": records.backtest(boards, "50%", model="learning", prior="tuning").summary()["loss"].dropna(),
        "stationary": records.backtest(boards, "50%", model="stationary").summary()["loss"].dropna(),
    }
    differences = expected[other["model"]] - expected[best["model"]]
    assert (best["judged"], best["loss"]) == (len(differences), pytest.approx(expected[best["model"]].mean()))
    assert other["loss_difference"] == pytest.approx(differences.mean())
    assert other["loss_difference"] > 0
    assert other["loss_difference_error"] == pytest.approx(stats.sem(differences))
    assert len(repr(comparison).splitlines()) == 3


def test_comparison_gives_version_1_prior_only_to_learning_model():
    settings = build_comparison(["mixture", "learning", "stationary"], "tuning")
    assert [each.model.name for each in settings.values()] == list(settings)
    assert settings["learning"].model.prior.to_dict() == load_builtin_prior("tuning").to_dict()
