import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attainable import InputError
from attainable._boards import from_arrays, from_frame, read
from attainable._boards.segments import Segments

ROWS = st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 5), st.integers(-3, 3)), min_size=1, max_size=20)


def make_frame(rows):
    return pd.DataFrame(rows, columns=["board", "time", "score"])


def get_rows(boards):
    return {board.name: (board.times.tolist(), board.scores.tolist()) for board in boards}


@given(ROWS, st.sampled_from(["min", "max"]))
def test_record_rows_match_running_best_by_batch(rows, direction):
    best = {"min": min, "max": max}[direction]
    for board in from_frame(make_frame(rows), direction=direction):
        board_rows = [(time, score) for name, time, score in rows if name == board.name]
        running_best = [best(score for time, score in board_rows if time <= now) for now in sorted(dict(board_rows))]
        assert board.scores[board.record_rows].tolist() == list(dict.fromkeys(running_best))


@given(ROWS, st.randoms())
def test_board_is_invariant_to_row_order_and_other_boards(rows, random):
    expected = get_rows(from_frame(make_frame(rows), direction="min"))
    assert get_rows(from_frame(make_frame(random.sample(rows, len(rows))), direction="min")) == expected
    first = rows[0][0]
    assert get_rows(from_frame(make_frame([row for row in rows if row[0] == first]), direction="min")) == {
        first: expected[first]
    }


def test_board_without_scores_is_kept(read_text):
    boards = read_text("board,time,score,direction\na,1,0.5,max\nb,1,,\nb,2,inf,\n")
    assert [(board.name, board.best) for board in boards] == [("a", 0.5), ("b", None)]
    assert "Left out 2 rows: no score, or none that is finite (lines 3, 4)." in boards.notes


def test_settings_come_from_columns_and_options_override_them(read_text):
    text = "board,time,score,direction,bound,ahead,target,ensemble_score\n"
    text += "a,1,0.5,max,1,,90%,\na,2,0.6,,,7,,0.7\nb,1,3,Lower,,,,\n"

    def get_settings(boards):
        return [(board.direction, board.bound, board.ahead, board.target, board.ensemble_score) for board in boards]

    assert get_settings(read_text(text)) == [("max", 1, 7, 0.9, 0.7), ("min", None, None, None, None)]
    assert get_settings(read_text(text, bound="none", ahead=2)) == [
        ("max", None, 2, 0.9, 0.7),
        ("min", None, 2, None, None),
    ]


@pytest.mark.parametrize(
    ("options", "scores"),
    [
        ({"where": "split=TEST"}, [1, 3]),
        ({"where": ["split!=val", "score>1"]}, [3]),
        ({"where": "split=val, TEST"}, [1, 2, 3]),
        ({"where": "date>2021"}, [2, 3]),
        ({"where": "score=1,3"}, [1, 3]),
        ({"where": "score!=1,3"}, [2]),
        ({"where": "date>=2021-02-01"}, [2, 3]),
        ({"since": "2021-02-01", "before": "March 2021"}, [2]),
        ({"row_order": "newest-first"}, [3, 2, 1]),
    ],
)
def test_filters_keep_expected_rows(read_text, options, scores):
    text = "date,split,score\n2021-01-01,test,1\n2021-02-01,val,2\n2021-03-01,test,3\n"
    assert read_text(text, direction="max", board="none", **options)[0].scores.tolist() == scores


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,auc\n1,0.5", {"score": "aucc"}, "no column 'aucc' in .*runs.csv. Did you mean 'auc'"),
        ("time,auc\n1,0.5", {"direction": "up"}, "--direction: 'up' is not a valid direction. Use min"),
        ("time,auc\n1,0.5", {"directon": "min"}, "Did you mean 'direction'"),
        ("time,auc\n1,0.5", {"ahead": -1}, "--ahead: '-1' is not a submission count"),
        ("time,auc\n1,0.5", {"ahead": "28 days"}, "'28 days' is not a submission count.*--until"),
        ("time,auc,ahead\n1,0.5,2h", {}, "column 'ahead': '2h' is not a submission count"),
        ("time,auc\n1,84 ± 0.3", {}, "'84 ± 0.3' is not a number, but a value with its uncertainty"),
        ("|time|auc|\n|--|--|\n|1|84% +/- 1%|", {}, "a value with its uncertainty"),
        ("time,auc\n1,0.5", {"target": "1,234"}, r"--target: '1,234' could .* with a decimal point\.$"),
        ("time,auc\n1,0.5", {"where": "auc"}, "is not a valid condition"),
        ("time,auc\n1,0.5", {"where": "auc>1"}, "No row .* meets every --where"),
        ("time,auc\n1,0.5", {"where": "time=1,2"}, "'2' is not in 'time', which has '1'"),
        ("time,auc\n1,0.5", {"since": 2}, "No row .* within --since and --before"),
        ("time,auc\n1,0.5", {"score": ""}, "no column ''"),
        ("time,auc\n1,0.5", {"standard_error": -1}, "--standard-error: '-1' is not a standard error"),
        ("time,auc\n1,0.5", {"standard_error": "se"}, "no column 'se'"),
        ("time,auc\n1,0.5", {"time": "time", "row_order": "oldest-first"}, "Give only one"),
        ("auc,f1\n0.5,0.5", {}, "no time column.*\n.*several candidate score columns"),
        ("time,score,direction\n1,1,up", {}, "line 2, column 'direction': 'up' is not a valid direction"),
        ("time,score,direction\n1,1,min\n2,2,max", {}, "column 'direction'.*differs from another row"),
        ("time,auc\n1,87%\n2,0.9", {}, "line 3, column 'auc': '0.9' could be a fraction"),
        ("board,time,auc\n,1,0.5", {}, "names no board.*--board none"),
        ("task,time,auc\na,1,0.5\nb,1,0.6", {}, "several boards: 'a', 'b'. Give --board 'task'"),
    ],
)
def test_invalid_input_error_names_location_and_remedy(read_text, text, options, message):
    with pytest.raises(InputError, match=message):
        read_text(text, **options)


def test_similar_board_names_are_kept_apart_with_note(read_text):
    boards = read_text("board,time,auc\nnet,1,0.5\nNet ,2,0.6\n")
    assert len(boards) == 2
    assert any("differ only in spaces or case" in note for note in boards.notes)


def test_files_are_joined_by_board_name(tmp_path, history, is_history):
    early, late = tmp_path / "early.csv", tmp_path / "late.parquet"
    history[:9].to_csv(early)
    history[9:].to_parquet(late)
    assert is_history(read(late, early))
    assert [board.name for board in read(late, early, board="none")] == ["early"]
    with pytest.raises(InputError, match="given twice"):
        read(early, early)


def test_from_frame_accepts_typed_columns(history, is_history):
    assert is_history(from_frame(history.set_index(["board", "time"])))
    assert is_history(from_frame(history.astype({"board": "category", "score": "Float64", "direction": object})))
    assert is_history(from_frame(history.assign(time=history.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))))


def test_from_frame_copies_columns():
    frame = pd.DataFrame({"time": [1.0, 2.0], "auc": [0.5, 0.6]})
    (board,) = from_frame(frame)
    frame.iloc[1] = 0
    assert get_rows([board]) == {"board": ([1, 2], [0.5, 0.6])}


def test_from_arrays_sorts_and_validates():
    assert from_arrays([3, np.nan, 1, 2], direction="min")[0].scores.tolist() == [3, 1, 2]
    assert from_arrays([3, 1], [2021, 2020], direction="min")[0].scores.tolist() == [1, 3]
    with pytest.raises(InputError, match="one score and one time"):
        from_arrays([3, 1], [2021], direction="min")


@pytest.mark.parametrize(
    ("name", "cells", "minimum"),
    [
        ("accuracy", ["60%", "69%", "72%"], "65"),
        ("accuracy", ["60%", "69%", "72%"], "65%"),
        ("accuracy", [60, 69, 72], "65%"),
        ("accuracy", [0.6, 0.69, 0.72], "65%"),
        ("accuracy (%)", [0.6, 0.69, 0.72], "0.65%"),
    ],
)
def test_conditions_and_targets_are_in_the_scores_units(name, cells, minimum):
    (board,) = from_frame(pd.DataFrame({"time": [1, 2, 3], name: cells}), where=f"{name}>={minimum}", target=minimum)
    assert board.times.tolist() == [2, 3]
    assert board.target / board.best == pytest.approx(65 / 72)


def test_settings_are_not_taken_for_scores():
    runs = pd.DataFrame({"time": range(12), "wpm": np.linspace(50, 60, 12), "ensemble_score": 70})
    assert from_frame(runs, direction="max")[0].best == 60
    for setting in ({"precision": [16, 32] * 6}, {"grad_acc_steps": range(12)}):
        with pytest.raises(InputError, match="several candidate score columns"):
            from_frame(runs.assign(**setting), direction="max")


def test_overlapping_downloads_count_once_and_pages_can_be_joined(history, is_history, tmp_path):
    paths = [tmp_path / "old.csv", tmp_path / "new.csv"]
    for path, rows in zip(paths, (history[:20], history[10:]), strict=True):
        rows.to_csv(path, index=False)
    assert is_history(boards := read(*paths))
    assert "Left out 10 rows that an earlier file has too" in " ".join(boards.notes)

    for path, rows in zip(paths, (history[:20], history[20:]), strict=True):
        rows.drop(columns="board").to_csv(path, index=False)
    assert [len(board) for board in read(*paths, board="none")] == [30]


def test_standings_copied_from_a_page_are_refused_but_yearly_winners_are_not():
    teams = pd.DataFrame({"Team": list("abcdefghijkl"), "Year": range(2001, 2013), "Score": np.linspace(1, 2, 12)})
    assert len(from_frame(teams, direction="max")[0]) == 12
    with pytest.raises(InputError, match="snapshot of the standings"):
        from_frame(teams.assign(Entries=3), direction="max")


def test_where_matches_value_with_comma_whole_or_quoted():
    frame = pd.DataFrame({"time": [1, 2, 3], "auc": [0.5, 0.6, 0.7], "team": ["a, b", "a", "b"]})
    assert from_frame(frame, where="team=a, b")[0].times.tolist() == [1]
    assert from_frame(frame, where='team="a, b",b')[0].times.tolist() == [1, 3]
    assert "--where team!=c: no row has 'c' to leave out." in from_frame(frame, where="team!=c").notes


@given(ROWS, st.sampled_from(["min", "max"]))
def test_labels_and_standard_errors_follow_their_rows(rows, direction):
    frame = make_frame(rows).assign(label=list(map(str, range(len(rows)))), standard_error=range(len(rows)))
    for board in from_frame(frame, direction=direction):
        for head in (board, board.take_first_rows(2)):
            indices = head.labels.astype(int)
            assert [rows[index] for index in indices] == [
                (head.name, *row) for row in zip(head.times, head.scores, strict=True)
            ]
            assert head.standard_errors.tolist() == indices.tolist()


@pytest.mark.parametrize(
    ("cells", "standard_error", "expected"),
    [([0.5, 0.6], "2%", [0.02, 0.02]), (["50%", "60%"], "2%", [2, 2]), ([0.5, 0.6], "sem", [0.1, np.nan])],
)
def test_standard_error_is_in_units_of_scores(cells, standard_error, expected):
    frame = pd.DataFrame({"time": [1, 2], "solved": cells, "model": ["a", None]})
    frame = frame.assign(sem=[0.1, None]) if standard_error == "sem" else frame
    (board,) = from_frame(frame, direction="max", standard_error=standard_error, label="model")
    np.testing.assert_allclose(board.standard_errors, expected)
    assert board.labels.tolist() == ["a", ""]


def test_true_limit_and_group_never_fail_or_separate_boards(read_text):
    text = "board,time,auc,true_limit,group,family\n"
    text += "".join(
        f"a,{time},{0.5 + time % 2 / 3 + time / 1000},{'0.9' * (time > 0)},g{time % 2},f{time % 2}\n"
        for time in range(20)
    )
    boards = read_text(text + "b,1,0.5,unknown,,\n")
    assert [(board.true_limit, board.group, board.kind) for board in boards] == [(0.9, "g0", None), (None, None, None)]


def test_files_with_different_columns_and_time_types_are_read_together(tmp_path):
    contents = [
        "board,time,auc,label\na,2024-01-02 00:00:00.000001,0.6,new\nempty,2024-01-01,,\n",
        "board,time,auc,bound\nb,1.5,0.7,0.9\nempty,2,0.4,\n",
        "board,time,auc,standard_error\na,2024-01-01,0.5,0.1\n",
    ]
    paths = [tmp_path / f"{index}.csv" for index in range(3)]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    first, second, third = read(*paths)
    assert (first.labels.tolist(), str(first.times[1]), first.bound) == (["", "new"], "2024-01-02T00:00:00.000001", 1)
    np.testing.assert_array_equal(first.standard_errors, [0.1, np.nan])
    assert (second.times.tolist(), second.bound, third.times.tolist(), third.bound) == ([1.5], 0.9, [2], None)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("time,auc,bound\n2,0.6,0.9", "differ on its bound"),
        ("time,rmse\n2,0.6", "different metrics"),
        ("time,auc\n2,60%", "different units"),
        ("time,auc\n2024-01-01,0.6", "cannot be put in one order"),
    ],
)
def test_files_that_disagree_about_board_are_rejected(tmp_path, other, message):
    (tmp_path / "a.csv").write_text("time,auc,bound\n1,0.5,1")
    (tmp_path / "b.csv").write_text(other)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv", tmp_path / "b.csv", board="none")


@given(st.lists(st.sampled_from([0, 1, 2, 3, 7, 20_000]), min_size=1, max_size=8), st.integers(0, 9))
def test_segment_sorts_match_sorting_each_segment(lengths, seed):
    segments, values = Segments(np.array(lengths)), np.random.default_rng(seed).random(sum(lengths))
    expected = np.concatenate([np.sort(part) for part in segments.split_array(values)])
    np.testing.assert_array_equal(segments.sort_values(values), expected)
    keys, order = values.copy(), np.arange(len(values))
    segments.sort_columns(keys, [keys, order], segments.lengths > 0)
    np.testing.assert_array_equal([keys, values[order]], [expected, expected])
    assert len(segments.find_pairs(expected, np.less)[0]) == sum(max(0, length - 1) for length in lengths)


def test_shuffled_boards_are_sorted_by_concurrent_threads():
    rng, size = np.random.default_rng(0), 150_000
    columns = {
        "board": rng.integers(1, 30, size) ** 2 // 100,
        "time": rng.integers(1, 90_000, size),
        "loss": 1 + rng.random(size),
    }
    frame = pd.DataFrame(columns)
    scores = np.concatenate([board.scores for board in from_frame(frame, direction="min")])
    np.testing.assert_array_equal(scores, frame.sort_values(list(columns))["loss"])


@pytest.mark.parametrize("times", [[3.0, 1.0, 2.0], [1.0, 1.0, 1.0]])
def test_from_arrays_sorts_without_changing_its_arguments(times):
    time_array, scores = np.array(times), np.array([0.5, 0.3, 0.4])
    assert from_arrays(scores, time_array, direction="min")[0].scores.tolist() == [0.3, 0.4, 0.5]
    assert (time_array.tolist(), scores.tolist()) == (times, [0.5, 0.3, 0.4])


@pytest.mark.parametrize(
    ("clock_times", "options", "expected_minutes"),
    [
        (("14:30", "9:05:00"), {}, [545, 870]),
        (("2:30 PM", ""), {}, [0, 870]),
        (("14:30", "9:05"), {"time": "date"}, [0, 0]),
        (("0:12:30", "1:05:00"), {}, [0, 0]),
        (("14:30", "41:05"), {}, [0, 0]),
    ],
)
def test_time_of_day_column_is_added_to_dates(read_text, clock_times, options, expected_minutes):
    [board] = read_text("date,time,auc\n2024-03-01,{},0.8\n2024-03-01,{},0.7".format(*clock_times), **options)
    assert ((board.times - np.datetime64("2024-03-01")) / np.timedelta64(1, "m")).tolist() == expected_minutes


def test_score_column_is_not_a_time_of_day(read_text):
    [board] = read_text("date,time\n2024-03-01,13:05\n2024-03-02,12:58")
    assert (board.times[0], board.best) == (np.datetime64("2024-03-01"), 12 * 60 + 58)


@pytest.mark.parametrize(
    ("name", "scores", "expected"),
    [("accuracy", [0.5, 20, 30], 1), ("accuracy_pct", [0.2, 0.3, 0.5], 1), ("accuracy", [0.2, 0.3, 0.5], 0.01)],
)
def test_percent_standard_error_takes_the_scale_of_its_board(name, scores, expected):
    [board] = from_frame(pd.DataFrame({"step": range(3), name: scores}), direction="max", standard_error="1%")
    assert board.standard_errors.tolist() == [expected] * 3


@pytest.mark.parametrize("content", ["step,auc\n1,0.5", pd.DataFrame({"step": [1], "auc": [0.5]}).to_parquet()])
def test_sheet_option_on_file_without_sheets_gives_note(read_text, content):
    assert any("Ignored --sheet 'old'" in note for note in read_text(content, sheet="old").notes)
