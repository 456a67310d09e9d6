import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attainable._boards import from_arrays, from_frame, recheck_heads

ERRORS = (0.08 + 0.25 * np.exp(-np.arange(40) / 12) + np.random.default_rng(0).normal(0, 0.008, 40)).round(3)
ACCURACIES = (1 - ERRORS).round(3)
SECONDS = np.linspace(238, 224, 40).round(1)
SEARCH = (0.33 + np.random.default_rng(1).lognormal(-2.3, 0.7, 200)).round(4)


def read_scores(name, scores, **options):
    direction = "max" if name in ("accuracy", "solved", "throughput", "fitness") else "min"
    return from_frame(pd.DataFrame({"trial": range(len(scores)), name: scores}), direction=direction, **options)[0]


def replace_rows(scores, rows, values):
    scores = np.array(scores, dtype=float)
    scores[rows] = values
    return scores


@pytest.mark.parametrize(
    ("name", "scores", "rows", "value", "cause"),
    [
        ("accuracy", ACCURACIES, [35], 90.3, "percent"),
        ("accuracy", ACCURACIES, [0], 67.1, "percent"),
        ("accuracy", ACCURACIES, [39], 1.2, "bound of 1"),
        ("accuracy", ACCURACIES[:3], [2], 9.03, "bound of 1"),
        ("accuracy", 100 * ACCURACIES, [20], 903, "bound of 100"),
        ("accuracy", 100 * ACCURACIES, [30], 0.903, "percent"),
        ("accuracy", ACCURACIES, [12], 0.998, "far better"),
        ("accuracy", ACCURACIES[20:], [5], 1, "placeholder"),
        ("solved", ACCURACIES, [39], 90.3, "percent"),
        ("solved", [0.9, 0.91, 0.92], [2], 92, "percent"),
        ("solved", ACCURACIES, [39], 9.03, "far better"),
        ("throughput", 10 * SECONDS, [7], 99_999, "far better"),
        ("rmse", ERRORS, [15], -1, "bound of 0"),
        ("rmse", ERRORS, [3, 15, 16, 30], -999, "bound of 0"),
        ("bpb", 1 + ERRORS, [4, 9, 11, 20, 21, 30], 0, "placeholder"),
        ("bpb", 1 + ERRORS, [39], 0, "placeholder"),
        ("bpb", 1 + ERRORS, [8, 20], -1, "placeholder"),
        ("bpb", 100 * ERRORS, [30], -1, "placeholder"),
        ("fitness", -1 - ERRORS, [8, 20], 0, "placeholder"),
        ("loss", SEARCH, [50], 0.1, "far better"),
        ("loss", SEARCH, [50, 120], 0.05, "far better"),
        ("loss", SEARCH, [199], 0.03, "far better"),
        ("loss", SEARCH - 2, [50], -7.5, "far better"),
        ("seconds", SECONDS, [39], 22.4, "far better"),
        ("seconds", SECONDS, [20], 3.85, "factor of 60"),
        ("latency", SECONDS, [20], 0.231, "factor of 1,000"),
    ],
)
def test_implausible_score_gives_problem_from_its_row_on(name, scores, rows, value, cause):
    scores, row = replace_rows(scores, rows, value), rows[0]
    board = read_scores(name, scores)
    assert f"row {row}, the score {value:g} " in board.problem
    assert cause in board.problem
    assert (board.take_first_rows(row).problem, board.take_first_rows(row + 1).problem) == (None, board.problem)
    accepted = read_scores(name, scores, keep_outliers=True)
    assert (accepted.problem, accepted.scores.tolist()) == (None, scores.tolist())


@pytest.mark.parametrize(("name", "scores"), [("accuracy", ACCURACIES), ("solved", ACCURACIES), ("error", ERRORS)])
@pytest.mark.parametrize("switch", [5, 20, 35])
@pytest.mark.parametrize("factors", [(1, 100), (100, 1)])
def test_change_of_units_gives_problem(name, scores, switch, factors):
    board = read_scores(name, scores * np.where(np.arange(40) < switch, *factors))
    assert board.problem_row <= switch
    assert "percentage" in board.problem


FLOOR = [2, 5, 3, 6, 4, 6.5, 5, 7, 6, 5.5, 7, 6]


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        *(
            (name, [*FLOOR, *later])
            for name in ("accuracy", "solved")
            for later in ([80], [80, 6, 5, 7], [80, 9, 83, 86])
        ),
        ("accuracy", np.array([*FLOOR, 80, *FLOOR]) / 100),
        ("accuracy", [0, 0, 0.2, 0.1, 0.5, 0.9, 4, 25]),
        ("accuracy", [0.9, 0.95, 0.925, 0.975, 0.95, 1, 0.975, 0.95]),
        ("accuracy", replace_rows(100 * ACCURACIES[:10], [2, 5], [1, 0])),
        ("error", [93, 95, 94, 93.5, 96, 94.5, 20]),
        ("seconds", [*SECONDS, 95, 93, 96, 90]),
        ("throughput", 2.0 ** np.arange(30)),
        ("loss", 10.0 ** -np.array([0, 0.2, 0.1, 1, 0.5, 2, 2.5, 4, 3, 6, 9])),
        ("loss", replace_rows(ERRORS, [0, 1, 20], 1e10)),
        ("loss", replace_rows(np.full(12, 1e10), [3], 0.4)),
        ("loss", replace_rows(ERRORS / 4, [10, 25, 30], [2.31, 2.29, 2.3])),
        ("violations", [9, 7, 4, 5, 2, 3, 1, 2, 0, 1]),
        ("loss", [1e308, *ERRORS]),
        ("loss", [28, 41, 1]),
        ("loss", [75, 58, 61, 1]),
        ("loss", [41, 60, 0.7]),
    ],
)
def test_breakthroughs_and_failures_pass(name, scores):
    board = read_scores(name, scores)
    assert (board.problem, len(board)) == (None, len(scores))


def test_random_searches_rarely_have_problem():
    rng = np.random.default_rng(0)
    shape = (300, 60)
    decay = np.exp(-np.arange(60) / 4)
    samples = [
        rng.uniform(-1, 1, shape) ** 2,
        rng.exponential(size=shape) * decay,
        rng.lognormal(size=shape) + 1,
        rng.normal(size=shape),
    ]
    scores = np.concatenate(samples)
    boards = from_frame(
        pd.DataFrame({"board": np.arange(len(scores)).repeat(60), "loss": scores.ravel()}), row_order="oldest-first"
    )
    assert np.mean([board.problem is not None for board in boards]) < 0.005


def test_score_beyond_stated_bound_is_located_even_with_keep_outliers():
    assert (
        "row 2, the score 0.2 is better than the bound of 0.25"
        in read_scores("loss", [0.5, 0.3, 0.2], bound=0.25, keep_outliers=True).problem
    )


def test_problem_names_file_line_and_typed_value_of_its_board_only(read_text):
    lines = [f"{name},{2000 + index},3:{50 - index}.5" for index in range(8) for name in "ab"]
    lines[6] = "a,2003,0:07.5"
    first, second = read_text("\n".join(["board,year,time", *reversed(lines)]))
    assert first.problem.startswith("In runs.csv, line 11, the score 0:07.5 ")
    assert second.problem is None


@pytest.mark.parametrize(
    ("rows", "date", "cause"),
    [
        ([10], "2204-03-11", "future"),
        ([39], str(np.datetime64("today") + np.timedelta64(200, "D")), "future"),
        ([39], "1970-01-01", "far from the others"),
        ([3, 4, 5, 6], "1899-12-30", "far from the others"),
        ([10], "2004-03-11", "far from the others"),
    ],
)
def test_implausible_date_gives_problem(accuracies, rows, date, cause):
    frame = accuracies.copy()
    frame.loc[rows, "date"] = pd.Timestamp(date)
    problem = from_frame(frame)[0].problem
    assert date in problem
    assert cause in problem
    assert from_frame(frame, keep_outliers=True)[0].problem is None


@pytest.mark.parametrize(
    ("name", "times", "date"),
    [
        ("year", [2018, 2019, 2202, 2021, 2022, 2023], "2202"),
        ("year", [2018, 2019, 202, 2021, 2022, 2023], "0202"),
        ("timestamp", [1.7e9, 1.701e9, 0, 1.703e9, 1.704e9, 1.705e9], "1970"),
    ],
)
def test_mistyped_numeric_date_gives_problem(name, times, date):
    assert f"row 2, the date {date}-01-01" in from_frame(pd.DataFrame({name: times, "auc": ACCURACIES[:6]}))[0].problem


@pytest.mark.parametrize(
    "dates",
    [
        ["1912", "1931", "1936", "1950", "1956", "1968", "1991"],
        pd.date_range(end=pd.Timestamp.now() + pd.Timedelta(hours=14), periods=9),
        pd.date_range(pd.Timestamp.now() - pd.Timedelta(days=20), periods=40),
    ],
)
def test_sparse_local_and_regular_dates_pass(dates):
    assert from_arrays(ERRORS[: len(dates)], dates, direction="min")[0].problem is None


@given(
    st.sampled_from(["accuracy", "rmse", "bpb"]),
    st.lists(st.tuples(st.integers(0, 39), st.sampled_from([-1, 0, 0.004, 1.5, 90, 1e10])), max_size=3),
    st.lists(st.integers(1, 40), min_size=1, max_size=3),
)
def test_recheck_heads_matches_reading_only_first_rows(name, edits, row_counts):
    scores = replace_rows(ACCURACIES, [row for row, _ in edits], [value for _, value in edits])
    board = read_scores(name, scores)
    for head in recheck_heads(board.take_first_rows(row_count) for row_count in row_counts):
        expected = read_scores(name, scores[: len(head)])
        assert (head.bound, head.problem, head.problem_row) == (expected.bound, expected.problem, expected.problem_row)
