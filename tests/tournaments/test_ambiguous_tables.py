"""Nobody is dropped or invented: an ambiguous table is resolved or rejected."""

import numpy as np
import pandas as pd
import pytest

from attainable import InputError, scoring

WIDE = pd.DataFrame({"question": ["q1", "q2", "q3"], "y": [1, 0, 1], "Ann": [0.6, 0.4, 0.7], "Bo": [0.9, 0.1, 0.9]})
LONG = WIDE.melt(["question", "y"], var_name="forecaster", value_name="probability")
AVERAGE = [0.75, 0.25, 0.8]


def get_payouts(table, **keywords):
    tournament = scoring.score_table(table, "brier", **{"outcome": "y", "budget": 3000} | keywords)
    return {result.name: result.payout for result in tournament.forecasters}


@pytest.mark.parametrize(
    ("table", "keywords"),
    [
        (WIDE.assign(id=range(3), resolved=[1, 1, 0], week=[1, 1, 2], y=pd.Categorical(["yes", "no", "yes"])), {}),
        (WIDE.assign(type=["sport", "sport", "politics"], is_final=[True, False, True]), {}),
        (WIDE.assign(average=AVERAGE, Total=[1.5, 0.5, 1.6], max=[0.9, 0.4, 0.9]), {}),
        (WIDE.assign(neutral=[0, 1, 0]), {"exclude": "neutral"}),
        (pd.concat([WIDE, pd.DataFrame([["Mean", 0.67, 0.57, 0.63]], columns=WIDE.columns)]), {}),
        (WIDE.assign(Ann=[60, 40, 70], Bo=[90, 10, 90], round=[1, 2, 3]), {"percent": True}),
        (LONG.rename(columns={"question": "Question ID", "forecaster": "user"}), {}),
        (LONG.assign(forecaster=["Ann", "Ann ", "\xa0Ann", "Bo", "Bo\u200b", "Bo"]), {}),
        (pd.concat([LONG, LONG[:3].assign(forecaster="Crowd median", probability=AVERAGE)]), {}),
        (pd.concat([LONG, LONG[:1].assign(forecaster="Organiser")]), {"exclude": "Organiser"}),
    ],
)
def test_extra_rows_and_columns_change_no_payout(table, keywords):
    assert get_payouts(table, **keywords) == {"Ann": 1295, "Bo": 1485}


@pytest.mark.parametrize("name", ["Day", "Round", "Max", "Key", "Notes"])
def test_forecaster_named_like_a_label_is_paid(name):
    assert list(get_payouts(WIDE.assign(**{name: [0.5, 0.2, 0.95]}))) == ["Ann", "Bo", name]


@pytest.mark.parametrize(
    ("table", "keywords", "message"),
    [
        (WIDE.assign(Cy=np.nan), {}, "'Cy' is empty"),
        (WIDE.assign(Cy=[20, 70, 10]), {}, "'Cy'.*in percent"),
        (WIDE.assign(Cy=[70, 20, 90]), {"budget": None}, "'Cy'.*in percent"),
        (WIDE.assign(playoff=[1, 0, 0]), {"budget": None}, "'playoff'.*only 0 and 1"),
        (WIDE.assign(Ann=[70, 20, 90]), {"percent": True}, "'Bo'.*may be a fraction"),
        (WIDE.assign(Ann=[70, 20, 90], Bo=[80, 0.3, 90]), {"percent": True}, "Row 1, column 'Bo'"),
        (LONG.assign(probability=[70, 20, 90, 0.5, 0.1, 0.5]), {"percent": True}, "Row 3.*may be a fraction"),
        (WIDE.assign(Ann=[70, 20, 90], Bo=50, Day=[80, 10, 60]), {"percent": True}, "'Day' may be a forecaster"),
        (WIDE.assign(Ann=["70%", "1", "90%"]), {}, "1% or 100%"),
        (WIDE.assign(Consensus=[0.5, 0.2, 0.6]), {}, "'Consensus' is named like a summary"),
        (WIDE.assign(Ann_brier=[0.16, 0.16, 0.09]), {}, "'Ann_brier' is named like a summary"),
        (
            pd.concat([WIDE, pd.DataFrame([[None, 0.67, 0.57, 0.63]], columns=WIDE.columns)]),
            {},
            "seems to be a summary",
        ),
        (WIDE, {"outcome": "Ann"}, "swapped"),
        (LONG.rename(columns={"y": "probability", "probability": "y"}), {}, "swapped"),
        (LONG.rename(columns={"question": "forecaster", "forecaster": "question"}), {}, "differs"),
        (WIDE.assign(ANN=0.5), {}, "'Ann', 'ANN' have nearly the same name"),
        (WIDE.set_axis(["question", "y", "Ann", "Ann"], axis=1), {}, "nearly the same name"),
        (LONG.assign(forecaster=["José", "Jose", "José", "Bo", "Bo", "Bo"]), {}, "'José', 'Jose'"),
        (LONG.assign(question=["q1", "q2", "q3", "Q1?", "q2", "q3"]), {}, r"'q1', 'Q1\?'"),
        (WIDE.rename(columns={"Ann": "forecast"}), {}, "'Bo' as well as"),
        (LONG.replace("Bo", "Consensus"), {"forecast": "probability"}, "--exclude 'Consensus'"),
        (LONG, {"exclude": "Anne"}, "Did you mean 'Ann'"),
    ],
)
def test_ambiguous_table_is_rejected(table, keywords, message):
    with pytest.raises(InputError, match=message):
        get_payouts(table, **keywords)


@pytest.mark.parametrize("columns", [{"Cy": np.nan}, {"Cy": [1, 0, 0]}, {"Average": AVERAGE}])
def test_included_column_is_paid(columns):
    assert list(get_payouts(WIDE.assign(**columns), include=list(columns))) == ["Ann", "Bo", *columns]


def test_unnamed_mean_of_the_others_is_rejected():
    table = pd.DataFrame(np.random.default_rng(0).random((20, 3)).round(2), columns=["Ann", "Bo", "Cy"])
    table = table.assign(Mittel=table.mean(axis=1).round(2), y=[0, 1] * 10)
    with pytest.raises(InputError, match="'Mittel' equals the mean"):
        get_payouts(table)
    assert len(get_payouts(table, forecast=["Ann", "Bo", "Cy", "Mittel"])) == 4


@pytest.mark.parametrize("option_count", [2, 3])
def test_columns_that_sum_to_one_are_not_paid_as_people(option_count):
    table = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(option_count), 6)).add_prefix("p")
    with pytest.raises(InputError, match=r"add up to 1.*--options p0,p1"):
        get_payouts(table.assign(y=1))
    assert list(get_payouts(table.assign(p1_won=1), outcome="p1_won")) == ["p1"]


THREE_WAY = pd.DataFrame({"home": [0.5, 0.2, 0.6], "draw": [0.3, 0.3, 0.3], "away": [0.2, 0.5, 0.1]})


@pytest.mark.parametrize("row_count", [1, 2, 3])
@pytest.mark.parametrize("outcome", ["home_won", "y"])
def test_small_table_of_options_is_rejected_with_budget(row_count, outcome):
    table = THREE_WAY.assign(**{outcome: [1, 0, 1]})[:row_count]
    with pytest.raises(InputError, match="--options home,draw,away"):
        get_payouts(table, outcome=outcome)
    assert list(get_payouts(table, outcome=outcome, forecast="home")) == ["home"]


def make_disjoint_table(first, second):
    return LONG[:3].assign(forecaster=[first, first, second])


@pytest.mark.parametrize(
    "names",
    [
        ("Jon Smith", "John Smith"),
        ("Smith, Jo", "Jo Smith"),
        ("Jo Smith", "Jo Smyth"),
        ("Jo Smith", "jo simth"),
        ("Jo Smith", "jo_smith"),
    ],
)
def test_similar_names_without_common_question_are_rejected(names):
    table = make_disjoint_table(*names)
    with pytest.raises(InputError, match=f"paid twice.*--include '{names[1]}'"):
        get_payouts(table)
    assert tuple(get_payouts(table, include=names[1])) == tuple(get_payouts(table, budget=None)) == names
    assert tuple(get_payouts(LONG.assign(forecaster=np.repeat(names, 3)))) == names


@pytest.mark.parametrize(
    "names", [("f1", "f2"), ("team 11", "team 12"), ("modelA", "modelB"), ("Team II", "Team III"), ("Bo", "Jo")]
)
def test_series_of_names_is_paid(names):
    assert tuple(get_payouts(make_disjoint_table(*names))) == names


def test_contrary_forecaster_in_percent_is_not_dropped_without_budget():
    with pytest.raises(InputError, match=r"'Cy'.*in percent"):
        get_payouts(WIDE.assign(Cy=[20, 70, 10]), budget=None)


def test_schedule_columns_are_not_reported_as_unused():
    table = LONG.assign(time=2, open_time=1, close_time=5, type="binary", remark="text")
    notes = scoring.score_table(table, "brier", outcome="y", time="time").notes
    assert any(note.startswith("Not used: 'remark'.") for note in notes)


@pytest.mark.parametrize("indices", [[0, 2, None], [1, 3, None], ["0", "2", "annulled"]])
def test_class_indices_equal_option_names(indices):
    expected = get_payouts(THREE_WAY.assign(y=["home", "away", None]), options=list(THREE_WAY))
    assert get_payouts(THREE_WAY.assign(y=indices), options=list(THREE_WAY)) == expected


@pytest.mark.parametrize("indices", [[1, 2, 1], [0, 1, 1], [0, 3, 1]])
def test_ambiguous_class_indices_are_rejected(indices):
    with pytest.raises(InputError, match="not one of the question's options"):
        get_payouts(THREE_WAY.assign(y=indices), options=list(THREE_WAY))


@pytest.mark.parametrize("is_long", [False, True])
def test_include_ignores_case_and_rejects_unknown_name(is_long):
    table = WIDE.assign(Average=AVERAGE)
    table = table.melt(["question", "y"], var_name="forecaster", value_name="probability") if is_long else table
    assert set(get_payouts(table, include="average")) == {"Ann", "Bo", "Average"}
    with pytest.raises(InputError, match="Did you mean 'Average'"):
        get_payouts(table, include="Avrage")


def test_questions_are_read_from_the_other_sheet(tmp_path):
    def score_workbook(**sheets):
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False)
        return get_payouts(path, questions=path, sheet="forecasts")

    sheets = {"forecasts": LONG.drop(columns="y"), "outcomes": WIDE[["question", "y"]]}
    assert score_workbook(**sheets) == get_payouts(WIDE)
    with pytest.raises(InputError, match="Save the one for --questions in a file of its own"):
        score_workbook(**sheets, old=WIDE)
