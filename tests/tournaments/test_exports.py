"""Tables with the columns of real tournaments' downloads. The values are invented."""

# ruff: noqa: E501 (the files have long lines)

import zipfile

import numpy as np
import pandas as pd
import pytest
import scoringrules
from scipy import stats

from attainable import InputError, scoring

METACULUS_HEADER = "question_id,created_at,probability_yes,probability_yes_per_category,continuous_cdf,forecaster,resolution,type,options,range_min,range_max,zero_point"
METACULUS_QUESTIONS = """\
    Question ID,Question Title,Question Type,MC Options (Current),MC Options (All),Lower Bound,Upper Bound,Continuous Range,Open Time,Scheduled Close Time,Actual Close Time,Resolution,Question Weight
    1,Rain?,binary,,,,,,2025-01-01 00:00:00+00:00,2025-01-11 00:00:00+00:00,2025-01-11 00:00:00+00:00,no,1.0
    2,Who?,multiple_choice,"['A', 'B', 'Other']","['A', 'B', 'Other']",,,,2025-01-01 00:00:00+00:00,2025-01-11 00:00:00+00:00,2025-01-11 00:00:00+00:00,B,1.0
    3,How many?,numeric,,,1.0,100.0,"[1.0, 10.0, 100.0]",2025-01-01 00:00:00+00:00,2025-01-11 00:00:00+00:00,2025-01-11 00:00:00+00:00,20,1.0
    4,When?,date,,,2025-01-01,2025-01-21,"['2025-01-01', '2025-01-11', '2025-01-21']",2025-01-01 00:00:00+00:00,2025-01-11 00:00:00+00:00,2025-01-11 00:00:00+00:00,2025-01-05 12:00:00+00:00,1.0
"""
METACULUS_FORECASTS = """\
    Question ID,Forecaster ID,Forecaster Username,Is Bot,Start Time,End Time,Forecaster Count,Probability Yes,Probability Yes Per Category,Continuous CDF,Median
    1,7,ann,False,2025-01-01 00:00:00+00:00,2025-01-06 00:00:00+00:00,,0.4,,,
    1,7,ann,False,2025-01-06 00:00:00+00:00,,,0.2,,,
    1,8,bo,False,2025-01-01 00:00:00+00:00,2025-01-03 00:00:00+00:00,,0.1,,,
    1,,recency_weighted,,2025-01-01 00:00:00+00:00,,2,0.3,,,
    2,7,ann,False,2025-01-01 00:00:00+00:00,,,,"[0.3, None, 0.7]",,
    3,7,ann,False,2025-01-01 00:00:00+00:00,,,,,"[0.1, 0.4, 0.8]",18
    4,7,ann,False,2025-01-01 00:00:00+00:00,,,,,"[0.0, 0.6, 1.0]",2025-01-09
"""


def test_metaculus_download_needs_no_options(write_table):
    names = write_table("question_data.csv", METACULUS_QUESTIONS), write_table("forecast_data.csv", METACULUS_FORECASTS)
    with zipfile.ZipFile("download.zip", "w") as archive:
        for name in names:
            archive.write(name)
    losses = [0.2**2, 2 * 0.3**2, 0.1**2 / 4 + 0.4**2 / 2 + 0.2**2 / 4, 0.4**2 / 2]
    for path in ("download.zip", "forecast_data.csv"):
        tournament = scoring.score_table(path, "brier")
        assert [(result.name, result.answered) for result in tournament.forecasters] == [("ann", 4), ("bo", 0)]
        assert tournament["ann"].score.loss == pytest.approx(np.mean(losses))
    assert scoring.score_table("download.zip", "brier", updates="average")["bo"].coverage == pytest.approx(0.2 / 4)


def test_metaculus_questions_beside_the_forecasts_are_never_replaced(cli, write_table):
    path = write_table("question_data.csv", METACULUS_QUESTIONS)
    run = cli(
        "score", write_table("forecast_data.csv", METACULUS_FORECASTS), "--rule", "brier", "--out", path, "--overwrite"
    )
    assert (run.status, len(pd.read_csv(path))) == (2, 4)


def test_metaculus_forecasts_without_questions_are_rejected(write_table):
    with pytest.raises(InputError, match=r"question_data\.csv with --questions"):
        scoring.score_table(write_table("forecasts.csv", METACULUS_FORECASTS), "brier")


def test_metaculus_table_without_times_scores_the_last_row(write_table):
    rows = [f"1,2025-01-17 19:06:22.013528+00,{forecast},,,ann,yes,binary,,,," for forecast in (0.6, 0.9)]
    path = write_table("pros.csv", "\n".join([METACULUS_HEADER, *rows]))
    assert scoring.score_table(path, "brier")["ann"].score.loss == pytest.approx(0.01)


@pytest.mark.parametrize("zero_point", ["", "0"])
def test_metaculus_numeric_loss_is_crps_over_the_range(write_table, zero_point):
    cdf = stats.norm.cdf(np.linspace(0, 1, 201), 0.5, 0.1).tolist()
    resolution = 10 * 100**0.6025 if zero_point else 10 + 990 * 0.6025
    row = f'1,2025-01-17,,,"{cdf}",ann,{resolution},numeric,,10,1000,{zero_point}'
    tournament = scoring.score_table(write_table("bots.csv", f"{METACULUS_HEADER}\n{row}"), "brier")
    assert tournament["ann"].score.loss == pytest.approx(scoringrules.crps_normal(0.6025, 0.5, 0.1), rel=1e-3)


@pytest.mark.parametrize(
    ("resolution", "expected"),
    [("5", -np.log(0.5) / 2), ("above_upper_bound", -np.log(0.05) / 2 / 2 - np.log(0.5) / 4)],
)
def test_metaculus_bounds_give_finite_log_loss(write_table, resolution, expected):
    upper = 0.9 if resolution == "above_upper_bound" else 1
    row = f'1,2025-01-17,,,"[0,0.5,{upper}]",ann,{resolution},numeric,,5,9,'
    tournament = scoring.score_table(write_table("bots.csv", f"{METACULUS_HEADER}\n{row}"), "log")
    assert tournament["ann"].score.loss == pytest.approx(expected)


def test_shared_metaculus_table_has_every_type(shared_directory):
    tournament = scoring.score_table(shared_directory / "rules" / "metaculus_shaped.csv", "log", updates="average")
    assert tournament.question_counts == {"binary": 2, "multiple_choice": 2, "numeric": 2}
    assert [result.name for result in tournament.forecasters] == ["f1", "f2", "f3"]


def test_gjp_forecasts_need_only_their_questions(write_table):
    questions = write_table(
        "ifps.csv",
        """ifp_id,q_type,q_text,q_status,date_start,date_suspend,date_to_close,date_closed,outcome,n_opts,options
        1001-0,0,Talks?,closed,9/1/11,9/10/11 0:00,9/11/11,9/11/11,b,2,"(a) Yes, (b) No"
        1002-6,6,When?,closed,9/1/11,9/10/11 0:00,9/11/11,9/11/11,c,3,"(a) Soon, (b) Later, (c) Never"
        1003-1,1,If so?,voided,9/1/11,9/10/11 0:00,9/11/11,NA,NA,2,"(a) Yes, (b) No"
        1400-0,0,Next year?,closed,9/1/12,9/10/12 0:00,9/11/12,9/11/12,a,2,"(a) Yes, (b) No\"""",
    )
    forecasts = write_table(
        "survey_fcasts.yr1.csv",
        """ifp_id,ctt,user_id,forecast_id,fcast_type,answer_option,value,fcast_date,expertise,q_status,timestamp
        1001-0,1a,00600,1,0,a,0.4,2011-09-01,1,closed,2011-09-01 00:00:00
        1001-0,1a,00600,1,0,b,0.6,2011-09-01,1,closed,2011-09-01 00:00:00
        1001-0,1a,00600,2,1,a,0.1,2011-09-06,1,closed,2011-09-06 00:00:00
        1001-0,1a,00600,2,1,b,0.9,2011-09-06,1,closed,2011-09-06 00:00:00
        1001-0,1a,NULL,3,0,a,0.5,2011-09-06,1,closed,2011-09-06 00:00:00
        1001-0,1a,00700,4,0,a,0.3,2011-09-01,1,closed,2011-09-01 00:00:00
        1001-0,1a,00700,5,4,a,0.3,2011-09-03,1,closed,2011-09-03 00:00:00
        1002-6,1a,00600,6,0,c,0.7,2011-09-01,1,closed,2011-09-01 00:00:00
        1002-6,1a,00600,6,0,a,0.3,2011-09-01,1,closed,2011-09-01 00:00:00
        1003-1,1a,00600,7,0,a,0.3,2011-09-01,1,voided,2011-09-01 00:00:00""",
    )
    last, average = (
        scoring.score_table(forecasts, "brier", questions=questions, updates=name) for name in ("last", "average")
    )
    assert [(result.name, result.answered) for result in last.forecasters] == [("00600", 2), ("00700", 0)]
    assert last["00600"].score.loss == pytest.approx((0.01 + 0.18) / 2)
    assert average["00600"].score.loss == pytest.approx((0.085 + 0.18) / 2)
    assert (average["00700"].score.loss, average["00700"].coverage) == pytest.approx((0.09, 0.1))


@pytest.mark.parametrize("keys", [[1, 2], ["Q1", "Q2"], ["1. Will it rain in Paris on 1 May?", "2. Will it snow?"]])
def test_person_rows_match_questions_by_number(write_table, keys):
    path = write_table(
        "survey.csv",
        """Mode,Superforecaster,@1.WillitraininPari,@2.Willitsnow,Age
        Blind,No,99,1,30
        Blind,Yes,70, ,41
        Blind,No, , ,52""",
    )
    tournament = scoring.score_table(
        path, "brier", questions={"question": keys, "resolution": ["YES", "NO"]}, percent=True
    )
    assert [(result.name, result.answered) for result in tournament.forecasters] == [
        ("line 2", 2),
        ("line 3", 1),
        ("line 4", 0),
    ]
    assert tournament["line 3"].score.loss == pytest.approx(0.09)


def test_person_rows_with_misspelled_question_are_rejected():
    people = {"name": ["Ann", "Bo"], "rain": [0.9, 0.6], "snw": [0.1, 0.3]}
    with pytest.raises(InputError, match=r"'snow'.*'snw'"):
        scoring.score_table(people, "brier", questions={"question": ["rain", "snow"], "outcome": [1, 0]})


def test_fivethirtyeight_election_has_a_row_for_each_candidate_and_day(write_table):
    path = write_table(
        "senate.csv",
        """year,state,district,forecast_date,forecast_type,candidate,projected_voteshare,probwin,probwin_outcome
        2018,AZ,,2018-11-06,lite,Ann,51,0.7,1
        2018,AZ,,2018-11-06,lite,Bo,49,0.3,0
        2018,AZ,,2018-11-05,lite,Ann,49,0.4,1
        2018,AZ,,2018-11-05,lite,Bo,51,0.6,0
        2018,NY,5,2018-11-06,lite,Cy,100,1,1""",
    )
    keywords = {
        "question": ["state", "district"],
        "forecaster": "forecast_type",
        "option": "candidate",
        "time": "forecast_date",
    }
    assert scoring.score_table(path, "brier", outcome="probwin_outcome", **keywords)[
        "lite"
    ].score.loss == pytest.approx(0.045)
    assert [result.name for result in scoring.score_table(path, "brier", outcome="probwin_outcome").forecasters] == [
        "probwin"
    ]


@pytest.mark.parametrize(("rule", "expected"), [("brier", 0.5375319652), ("log", 0.8991689175)])
def test_fivethirtyeight_matches(shared_directory, rule, expected):
    path, options = shared_directory / "rules" / "world_cup_matches.csv", ["prob1", "probtie", "prob2"]
    (result,) = scoring.score_table(path, rule, options=options).forecasters
    assert result.score.loss == pytest.approx(expected, abs=1e-9)
    with pytest.raises(InputError, match="in the order of --options"):
        scoring.score_table(path, rule, options=options, outcome=["prob1_outcome", "prob2_outcome", "probtie_outcome"])


def test_fivethirtyeight_pays_one_side_of_a_game():
    games = pd.DataFrame({"season": 2021, "prob1": [0.3, 0.6], "prob1_outcome": [0, 1]})
    games = games.assign(prob2=1 - games.prob1, prob2_outcome=1 - games.prob1_outcome)
    tournament = scoring.score_table(games, "brier", outcome="prob1_outcome", budget=100)
    assert [result.name for result in tournament.forecasters] == ["prob1"]
