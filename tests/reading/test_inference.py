"""What the reader infers from names and values, and what it asks about."""

import numpy as np
import pandas as pd
import pytest

from attainable import InputError
from attainable._boards import from_frame

DATES = pd.date_range("2024-01-01", periods=12, freq="7D")
MEASUREMENTS = np.linspace(0.61, 0.93, 12).round(4)


def make_table(**columns):
    return pd.DataFrame({"date": DATES[: len(next(iter(columns.values())))], **columns})


@pytest.mark.parametrize(
    ("name", "score", "direction", "bound"),
    [
        ("val_auc", 0.8, "max", 1),
        ("metrics.test_roc_auc_score", 0.8, "max", 1),
        ("Top-1 Accuracy", 80, "max", 100),
        ("Accuracy (%)", 0.8, "max", 100),
        ("macro F1", 0.8, "max", 1),
        ("ndcg@10", 0.8, "max", 1),
        ("average_precision", 0.8, "max", 1),
        ("success rate", 0.8, "max", 1),
        ("top5_error", 8, "min", 0),
        ("root_mean_squared_error", 8, "min", 0),
        ("logLoss", 0.3, "min", 0),
        ("eval/loss", 2, "min", 0),
        ("val_loss", -2, "min", None),
        ("val_nll", 2, "min", None),
        ("negative log-likelihood", 2, "min", None),
        ("log_likelihood", -2, "max", None),
        ("neg_mean_squared_error", -2, "max", 0),
    ],
)
def test_known_metric_gives_direction_and_bound(name, score, direction, bound):
    (board,) = from_frame(make_table(**{name: [score]}))
    assert (board.direction, board.bound) == (direction, bound)


@pytest.mark.parametrize(
    "name",
    [
        *("score", "auc_std", "1 - accuracy", "-loss", "accuracy_drop", "accuracy loss", "PublicScoreFullPrecision"),
        *("d2_absolute_error_score", "hard_negative_loss", "negative_loss", "neg_mse", "error_reduction", "log_rmse"),
        *("time_to_accuracy", "attack_success_rate", "dice_loss", "reward_gap", "weight loss", "heat_map_latency"),
    ],
)
def test_name_that_only_contains_metric_needs_direction(name):
    with pytest.raises(InputError, match="--direction min or --direction max"):
        from_frame(make_table(**{name: [0.5]}))


def test_durations_imply_direction_only_if_they_do_not_grow():
    durations = ["2 minutes", "9 minutes", "28 minutes", "1.5 hours"]
    assert from_frame(make_table(horizon=durations[::-1]))[0].direction == "min"
    with pytest.raises(InputError, match="--direction"):
        from_frame(make_table(horizon=durations))


@pytest.mark.parametrize(
    ("columns", "options", "bound", "note"),
    [
        ({"cycles": [9, 7]}, {"direction": "min"}, 0, "positive and lower is better"),
        ({"cycles": [9, -7]}, {"direction": "min"}, None, "No bound is known"),
        ({"cycles": [9, 7]}, {"direction": "min", "bound": "none"}, None, "as given"),
        ({"cycles": [9, 7], "bound": None}, {"direction": "min"}, None, "bound column"),
        ({"gp_neg_loglik": [9, 7]}, {"direction": "min"}, None, "No bound is known"),
        ({"log10 regret": [2, 1]}, {"direction": "min"}, None, "No bound is known"),
        ({"solved": ["4%", "9%"]}, {"direction": "max"}, 100, "percentages"),
        ({"solved (%)": [4, 9]}, {"direction": "max"}, 100, "percentages"),
        ({"solved": ["4%", "9%"]}, {"direction": "max", "bound": "90%"}, 90, "as given"),
        ({"speedup": ["40%", "190%"]}, {"direction": "max"}, None, "No bound is known"),
        ({"solved": [4, 9]}, {"direction": "max"}, None, "No bound is known"),
    ],
)
def test_default_bound_is_reported(columns, options, bound, note):
    boards = from_frame(make_table(**columns), **options)
    assert boards[0].bound == bound
    assert note in boards.notes[-1]


@pytest.mark.parametrize(
    "columns",
    [
        {
            "lr": MEASUREMENTS / 100,
            "accuracy_std": MEASUREMENTS / 9,
            "test_size": [0.2, 0.3] * 6,
            "eval_steps": range(12),
        },
        {"precision": [16, 32] * 6, "loss": ["hinge", "log"] * 6, "min_score": 0.5},
        {"f1": [None] * 12, "#": range(12), "commit": ["3fa9c1"] * 12},
    ],
)
def test_only_metric_is_selected_among_parameters(columns):
    assert from_frame(make_table(val_accuracy=MEASUREMENTS, **columns))[0].best == 0.93


@pytest.mark.parametrize(
    "columns",
    [
        {"val_bpb": MEASUREMENTS, "train_loss": MEASUREMENTS},
        {"val_bpb": MEASUREMENTS, "loss_weight": MEASUREMENTS},
        {"wpm": MEASUREMENTS, "base_score": MEASUREMENTS},
        {"wpm": MEASUREMENTS, "precision": [16, 32] * 6},
        {"wpm": MEASUREMENTS, "recall": [0.9, 0.95] * 6},
        {"wpm": MEASUREMENTS, "duration": ["1:30"] * 12},
        {"accuracy": [None] * 12, "lr": MEASUREMENTS},
        {"accuracy": ["tbd"] * 12, "lr": MEASUREMENTS},
        {"record": ["12 laps"] * 12, "wind": MEASUREMENTS},
        {"prize": ["$5"] * 12, "wind": MEASUREMENTS},
    ],
)
def test_rival_score_columns_are_listed(columns):
    with pytest.raises(InputError, match="several candidate score columns: {!r}, {!r}".format(*columns)):
        from_frame(make_table(**columns), direction="max")


@pytest.mark.parametrize(("name", "cell"), [("accuracy", "0.81 ± 0.02"), ("loss", "~0.3"), ("distance", "12 laps")])
def test_unparsed_score_column_is_reported_and_not_replaced(name, cell):
    other = {"rank": range(12)} if name == "distance" else {"lr": MEASUREMENTS}
    with pytest.raises(InputError, match=f"column '{name}': '{cell}' is not a number"):
        from_frame(make_table(**{name: [cell] * 12}, **other), direction="max")


def test_dates_are_preferred_to_run_time_column():
    assert from_frame(make_table(score=MEASUREMENTS, time=MEASUREMENTS[::-1]), direction="max")[0].has_dates


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"day": [12, 3], "month": [5, 11], "year": [1961, 1961]}, ["1961-05-12", "1961-11-03"]),
        ({"Year": [1961.0, 1961.0], "Month": ["May", "November"], "Day": [12, None]}, ["1961-05-12", "1961-11-01"]),
        ({"Jahr": ["1961", "1961"], "Monat": ["05", "11"]}, ["1961-05-01", "1961-11-01"]),
    ],
)
def test_day_month_and_year_columns_are_combined(columns, expected):
    (board,) = from_frame(pd.DataFrame(columns | {"jump": [7.1, 7.2]}), direction="max")
    assert board.times.astype("M8[D]").astype(str).tolist() == expected


def test_invalid_date_parts_name_row():
    with pytest.raises(InputError, match=r"Row 0.*'1961-2-30' is not a date"):
        from_frame(pd.DataFrame({"year": [1961], "month": 2, "day": 30, "auc": 0.5}))


@pytest.mark.parametrize(
    "state", ["crash", "TrialState.FAIL", "Failed: out of memory", "timed out", "ABANDONED", "OOM"]
)
def test_unfinished_run_is_dropped_and_reported_if_best(state):
    boards = from_frame(make_table(loss=[0.5, 0, 0.6, 0.4], status=["keep", state, "discard", None]))
    assert boards[0].scores.tolist() == [0.5, 0.6, 0.4]
    assert any("would have been the best: 0 in the data, row 1" in note for note in boards.notes)


def test_dropped_row_that_is_not_best_gets_no_second_note():
    boards = from_frame(make_table(loss=[0.5, 0.7, "oops"], status=["ok", "failed", "failed"]))
    assert not any("would have been" in note for note in boards.notes)


def test_undated_best_row_is_reported(read_text):
    notes = read_text("board,date,auc\na,2024-01-01,0.7\na,,0.9\nb,2024-01-01,0.95\n").notes
    assert "A row that was left out would have been the best of 'a': 0.9 in runs.csv, line 3 (no time)." in notes


@pytest.mark.parametrize("states", [["done", "diverged"], ["finished", "not finished"], ["0", "137"], ["good", "bad"]])
def test_unknown_state_is_question_that_where_answers(states):
    frame = make_table(loss=[0.5, 0.1], state=states)
    with pytest.raises(InputError, match=f"not known whether a run that is .*'{states[1]}' finished.*--where"):
        from_frame(frame)
    assert from_frame(frame, where=f"state!={states[1]}")[0].best == 0.5
    assert from_frame(frame, where=f"state={','.join(states)}")[0].best == 0.1


def test_state_column_of_regions_or_one_value_is_ignored():
    for states in (["OK", "TX", "CA", "NY", "OR", "WA", "UT", "ID", "NV", "AZ", "NM", "CO"], "ratified"):
        assert len(from_frame(make_table(auc=MEASUREMENTS, state=states))[0]) == 12


def make_pooled_table(offsets, row_count, arrangement):
    rng = np.random.default_rng(0)
    levels = np.arange(row_count) % len(offsets)
    levels = {
        "alternating": levels,
        "paired": levels,
        "random": rng.permutation(levels),
        "consecutive": np.sort(levels),
    }[arrangement]
    days = np.arange(row_count) // (len(offsets) if arrangement == "paired" else 1)
    scores = np.take(offsets, levels) * (1 - 0.05 * np.linspace(0, 1, row_count) + rng.normal(0, 0.005, row_count))
    return pd.DataFrame({"date": pd.to_datetime(days, unit="h", origin="2020-01-01"), "score": scores, "kurs": levels})


@pytest.mark.parametrize(
    ("offsets", "row_count", "arrangement"),
    [
        ([100, 5000], 4, "alternating"),
        ([100, 111], 40, "random"),
        ([100, 120], 20, "consecutive"),
        ([100, 100], 20, "paired"),
        (range(30, 198, 3), 400, "random"),
        ([100, 111], 100_000, "alternating"),
    ],
)
@pytest.mark.parametrize("has_board_column", [False, True])
def test_column_of_any_name_that_separates_scores_is_question(offsets, row_count, arrangement, has_board_column):
    frame = make_pooled_table(offsets, row_count, arrangement).assign(**{"board": "a"} if has_board_column else {})
    columns = ["board"] * has_board_column
    for board in (None, columns or None):
        with pytest.raises(InputError, match=r"several boards.*--board 'kurs'.*--board none"):
            from_frame(frame, direction="min", board=board)
    assert len(from_frame(frame, direction="min", board=[*columns, "kurs"])) == len(offsets)
    assert len(from_frame(frame, direction="min", board=[*columns, "none"])) == 1
    assert len(from_frame(frame, direction="min", where="kurs=0")) == 1


@pytest.mark.parametrize("name", ["split", "Dataset Name", "params.task", "competition_id"])
def test_column_named_like_board_is_question_even_if_scores_are_alike(name):
    with pytest.raises(InputError, match=f"--board 'board' --board '{name}'"):
        from_frame(make_table(auc=MEASUREMENTS, board="a", **{name: ["x", "y"] * 6}))


def test_entrants_eras_parameters_and_failure_flags_do_not_separate_boards(accuracies):
    pooled = make_pooled_table([100, 111], 40, "random")
    tables = [
        *(pooled.rename(columns={"kurs": name}) for name in ("Team Name", "model", "user_id")),
        pooled.drop(columns="date").assign(trial=range(40)),
        accuracies.assign(version=np.arange(40) // 10, gpu=["a100", "h100"] * 20),
        accuracies.assign(is_record=accuracies.accuracy == accuracies.accuracy.cummax()),
        pooled.assign(score=pooled.score.mask(pooled.kurs == 1, 1e10)),
    ]
    assert [len(from_frame(table, direction="min")) for table in tables] == [1] * len(tables)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("metric", "ranges"), [("rmse", [(1.5, 3), (0.3, 0.6)]), ("accuracy", [(0.7, 0.9), (0.3, 0.5)])]
)
def test_consecutive_noisy_boards_are_question(metric, ranges, seed):
    generator = np.random.default_rng(seed)
    scores = np.concatenate([generator.uniform(low, high, 20) for low, high in ranges])
    frame = pd.DataFrame({"date": pd.date_range("2024", periods=40), metric: scores, "zz": np.repeat(["a", "b"], 20)})
    for table in (frame, frame.drop(columns="date").assign(step=range(40))):
        with pytest.raises(InputError, match=r"several boards.*--board 'zz'"):
            from_frame(table)
    assert len(from_frame(frame.assign(**{metric: generator.permutation(scores)}))) == 1
