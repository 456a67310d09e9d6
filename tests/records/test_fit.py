from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from attainable import InputError, records
from attainable._mcmc.batch import Sampler
from attainable.records._formatting import format_score


def test_fit_gives_each_board_estimate_or_reason(make_board, improving_scores):
    board = make_board(improving_scores, bound=0)
    boards = {
        "ok": board,
        "no_scores": board.take_first_rows(0),
        "too_few_records": make_board([0.3, 0.3, 0.4]),
        "reached_bound": make_board([0.9, 0.95, 1.0], "max", bound=1),
        "beyond_bound": replace(board, bound=0.1),
        "suspect_data": replace(board, problem="Line 7 looks mistyped."),
    }
    fit = records.fit(boards.values())
    assert [result.status for result in fit] == list(boards)
    assert all(result.estimate is None and result.reason in repr(result) for result in fit[1:])
    assert fit[0].to_dict()["limit"] == records.fit(board)[0].estimate.limit


def test_fit_is_determined_by_seed(simulated_fit, simulation):
    same, other = (records.fit(simulation.boards, seed=seed).summary() for seed in (0, 1))
    assert same.equals(simulated_fit.summary())
    assert not (other["limit_0.5"] == same["limit_0.5"]).any()


def test_fit_without_draws_keeps_answers(simulated_fit, simulation):
    without_draws = records.fit(simulation.boards, keep_draws=False)
    assert without_draws.summary().equals(simulated_fit.summary())
    with pytest.raises(InputError, match="keep_draws=True"):
        without_draws.forecast(ahead=3)


def test_draws_sets_length_of_chains(simulation):
    result = records.fit(simulation.boards[0], model="learning", draws=800)[0]
    assert (result.status, result.draws["limit"].shape) == ("ok", (4, 800))


def test_not_converged_names_worst_site(simulation, monkeypatch):
    def sample_and_fail(self, data, seeds, sample=Sampler.sample_posteriors):
        return replace(sample(self, data, seeds), converged=np.array([False, True]), worst_site=np.array(["pace", ""]))

    monkeypatch.setattr(Sampler, "sample_posteriors", sample_and_fail)
    failed, converged = records.fit(simulation.boards[:2], target=0).to_dicts()
    assert (failed["status"], failed["limit"], failed["target"], failed["path"]) == ("not_converged", None, None, None)
    assert (failed["reason"].endswith("site is 'pace'."), converged["reason"]) == (True, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "stationery"}, "Did you mean 'stationary'"),
        ({"model": "stationary", "prior": "prior.json"}, "Leave out the prior or the model"),
        ({"prior": "absent.json"}, "Cannot read the prior absent.json"),
        ({"ahead": -1}, "whole number of submissions"),
        ({"ahead": 5, "until": "2030-01-01"}, "not both"),
        ({"until": "2001-01-01"}, "use backtest"),
        ({"target": np.nan}, "Give a score"),
        ({"ahead": 2.5}, "whole number of submissions"),
        ({"until": "soon"}, "such as 28d"),
        ({"as_of": "120%"}, "no rows after it"),
        ({"draws": 10}, "draws is 10"),
        ({"seed": -1}, "whole number"),
    ],
)
def test_fit_rejects_invalid_options(options, message, simulation):
    with pytest.raises(InputError, match=message):
        records.fit(simulation.boards, **options)


def test_fit_rejects_frame(simulation):
    with pytest.raises(InputError, match="from_frame"):
        records.fit(simulation.to_frame())


def test_repr_is_short_and_escapes_names(simulation):
    fit = records.fit([replace(board, name="<script>\x1b[2J") for board in [*simulation.boards] * 5])
    assert len(repr(fit).splitlines()) <= 13
    for result in (fit, fit[:1], fit[:0]):
        assert "<script>" not in result._repr_html_()
        assert "\x1b" not in repr(result)


@pytest.mark.parametrize(
    ("value", "resolution", "unit", "text"),
    [
        (0.352741, 0.004, None, "0.3527"),
        (1234567.891, 0.2, None, "1234567.89"),
        (-2.5e-9, 1e-9, None, "-2.5e-09"),
        (90.45, 0, "percent", "90.45%"),
        (7299.0, 40, "seconds", "2:01:39"),
        (119.996, 0.3, "seconds", "2:00.00"),
    ],
)
def test_format_score_uses_board_unit(value, resolution, unit, text, simulation):
    assert format_score(replace(simulation.boards[0], unit=unit), value, resolution) == text


@pytest.mark.parametrize("model", ["learning", "stationary"])
def test_real_boards_converge(model, shared_directory):
    summary = (
        records.fit(records.read(shared_directory / "leaderboards" / "corpus.csv"), model=model)
        .summary()
        .dropna(subset="ess")
    )
    assert ((summary["r_hat"] <= 1.01) & (summary["ess"] >= 400)).mean() >= 0.99
    assert (summary["divergences"] > 0).mean() <= 0.02


@pytest.mark.parametrize(("options", "expected"), [({}, "suspect_data"), ({"bound": 0}, "beyond_bound")])
def test_status_of_impossible_score_depends_on_whether_bound_is_stated(options, expected):
    frame = pd.DataFrame({"step": range(4), "rmse": [0.9, 0.7, -1, 0.6]})
    [result] = records.fit(records.from_frame(frame, **options))
    assert (result.status, "-1 is better than the bound of 0" in result.reason) == (expected, True)
