import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import optuna
import pandas as pd
import pytest

from attainable import InputError
from attainable._boards import from_frame, from_study, read

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


def evaluate_trial(trial):
    """Some trials fail, some are pruned with a high value, and the best of the others are infeasible."""
    x = trial.suggest_float("x", 0, 1)
    trial.suggest_categorical("kernel", ["linear", "rbf"])
    trial.set_constraint("memory", x - 0.6)
    trial.set_user_attr("constraint", [x - 0.6, -1e-9])
    if x > 0.8:
        trial.report(9, step=0)
        raise optuna.TrialPruned
    return x if x > 0.2 else float("nan")


def get_feasible_values(study):
    return [trial.value for trial in study.trials if trial.state.name == "COMPLETE" and trial.value <= 0.6]


@pytest.fixture(scope="module")
def study():
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0), study_name="tuning")
    study.optimize(evaluate_trial, n_trials=25)
    return study


@pytest.fixture(scope="module")
def database(tmp_path_factory, study):
    """`tuning`, an empty study, and one with two objectives, in a path with characters that a URI must escape."""
    path = tmp_path_factory.mktemp("storage") / "studies.db"
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    optuna.create_study(storage=storage, study_name="tuning", direction="maximize").add_trials(study.trials)
    optuna.create_study(storage=storage, study_name="empty")
    pareto = optuna.create_study(storage=storage, study_name="pareto", directions=["minimize", "maximize"])
    pareto.set_metric_names(["size", "quality"])
    pareto.optimize(lambda trial: (trial.number + 1, [10, float("inf"), 12][trial.number]), n_trials=3)
    storage.remove_session()
    storage.engine.dispose()
    return path.rename(path.with_name("100% #1?.db"))


def format_dashboard_csv(study):
    rows = [
        (trial.number, trial.state.name, trial.value, trial.params["x"], trial.user_attrs["constraint"])
        for trial in study.trials
    ]
    return pd.DataFrame(rows, columns=["Number", "State", "Value", "Param x", "UserAttribute constraint"]).to_csv(
        index=False
    )


def format_command_json(study):
    """As `optuna trials --format json` prints it."""
    return json.dumps(
        [
            {"number": trial.number, "value": trial.value, "datetime_complete": f"2024-01-01 10:00:{trial.number:02}"}
            | {"params": trial.params, "user_attrs": trial.user_attrs, "state": trial.state.name}
            for trial in study.trials
        ]
    )


EXPORTERS = {
    "csv": lambda study: study.trials_dataframe().to_csv(),
    "decimal comma": lambda study: study.trials_dataframe().to_csv(sep=";", decimal=","),
    "constraints attribute": lambda study: study.trials_dataframe(("number", "value", "state", "constraints")).to_csv(),
    "two header rows": lambda study: study.trials_dataframe(multi_index=True).to_csv(),
    "parquet": lambda study: study.trials_dataframe().to_parquet(),
    "dashboard": format_dashboard_csv,
    "command": format_command_json,
}


@pytest.mark.parametrize("form", EXPORTERS)
def test_exports_count_only_completed_feasible_trials(read_text, study, form):
    (board,) = read_text(EXPORTERS[form](study), direction="max")
    assert (board.scores.tolist(), board.kind) == (get_feasible_values(study), "search")


def test_live_study_gives_name_direction_and_notes(study):
    boards = from_study(study)
    assert (boards["tuning"].scores.tolist(), boards[0].direction) == (get_feasible_values(study), "max")
    assert any("would have been the best: 9 " in note and "FAIL or PRUNED" in note for note in boards.notes)


@pytest.mark.parametrize(
    ("sampler", "kind"), [("RandomSampler", "independent"), ("QMCSampler", "independent"), ("TPESampler", "search")]
)
def test_sampler_gives_kind(sampler, kind):
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=0))
    study.optimize(lambda trial: trial.set_user_attr("constraint", 5) or 1, n_trials=2)
    (board,) = from_study(study)
    assert (board.kind, len(board)) == (kind, 2)


@pytest.mark.parametrize("names", [None, ["size", "quality"]])
def test_several_objectives_need_objective_argument(names):
    study = optuna.create_study(directions=["minimize", "maximize"], sampler=optuna.samplers.RandomSampler(0))
    if names:
        study.set_metric_names(names)
    with pytest.raises(InputError, match="no completed trial"):
        from_study(study, 0)
    study.optimize(lambda trial: (trial.number, 10 + trial.number), n_trials=3)
    with pytest.raises(InputError, match="Choose one with objective="):
        from_study(study)
    assert (from_study(study, 0)[0].best, from_study(study, names[1] if names else 1)[0].best) == (0, 12)


@pytest.mark.parametrize(
    "cells",
    [
        [(-0.5, -1e-9), (0.0, -10.0), (-1.0, 1e-9), (0.02, 0.0)],
        ["[-0.5,-2]", None, "[-1,2]", "[inf]"],
        ["(np.float64(-1.0),)", "{'c1': -1.0, '2': 0}", "(np.float32(1.0),)", "{'c1': 1.0}"],
    ],
)
def test_constraint_lists_mark_infeasible_trials(cells):
    trials = pd.DataFrame(
        {"number": range(4), "value": range(4), "state": "COMPLETE", "system_attrs_constraints": cells}
    )
    assert from_frame(trials, direction="max")[0].scores.tolist() == [0, 1]


@pytest.mark.parametrize("minutes", [1, 25, 59])
@pytest.mark.parametrize("columns", [["datetime_start", "datetime_complete"], ["datetime_complete"]])
def test_trials_keep_order_across_end_of_daylight_saving_time(minutes, columns):
    times = pd.date_range("2025-10-26 00:30", periods=41, freq=f"{minutes}min", tz="UTC").tz_convert("Europe/Berlin")
    local = pd.DataFrame(
        {"datetime_start": times[:-1].tz_localize(None), "datetime_complete": times[1:].tz_localize(None)}
    )
    (board,) = from_frame(
        local[columns].assign(number=range(40), value=range(99, 59, -1), state="COMPLETE"), direction="min"
    )
    assert (len(board.record_rows), board.has_dates) == (40, True)


def test_parallel_trials_are_ordered_by_completion():
    columns = {"datetime_start": ["2025-01-01 10:00", "2025-01-01 10:01"], "number": [0, 1], "value": [1, 2]}
    trials = pd.DataFrame(
        columns | {"datetime_complete": ["2025-01-01 10:50", "2025-01-01 10:05"], "state": "COMPLETE"}
    )
    assert from_frame(trials, direction="min")[0].scores.tolist() == [2, 1]


def test_database_gives_board_for_each_study_and_objective(database, study):
    assert {board.name: (board.scores.tolist(), board.direction, board.kind) for board in read(database)} == {
        "tuning": (get_feasible_values(study), "max", "search"),
        "empty": ([], "min", "search"),
        "pareto | size": ([1, 2, 3], "min", "search"),
        "pareto | quality": ([10, 12], "max", "search"),
    }


def test_database_rows_can_be_filtered_by_study_and_parameter(database, study):
    expected = [
        trial.value
        for trial in study.trials
        if trial.value in get_feasible_values(study) and trial.params["kernel"] == "rbf"
    ]
    (board,) = read(database, where=["study=tuning,empty", "params_kernel=rbf"], label="params_kernel")
    assert (board.scores.tolist(), set(board.labels)) == (expected, {"rbf"})


def test_database_is_read_without_optuna_or_changes(database):
    content = database.read_bytes()
    code = """
import sys
from attainable import records
assert len(records.read(sys.argv[1])) == 4
records.StopWhenUnpromising
sys.exit("optuna" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code, database]).returncode == 0
    assert (database.read_bytes(), list(database.parent.iterdir())) == (content, [database])


def test_database_is_opened_read_only(database, monkeypatch):
    connect = sqlite3.connect

    def connect_and_try_write(*arguments, **keywords):
        connection = connect(*arguments, **keywords)
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            connection.execute("CREATE TABLE extra (x)")
        monkeypatch.undo()
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_and_try_write)
    read(database)
    assert sqlite3.connect is connect


def test_other_or_damaged_database_raises_input_error(database, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE runs (score)")
    (tmp_path / "truncated.db").write_bytes(database.read_bytes()[:5000])
    for name, message in {"other.db": "not a current Optuna storage", "truncated.db": "damaged"}.items():
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)


@pytest.mark.parametrize("source_type", [str, Path])
def test_storage_url_equals_path(database, monkeypatch, source_type):
    monkeypatch.chdir(database.parent)
    expected = read(database)["tuning"].scores.tolist()
    for path in (database, database.name):
        assert read(source_type(f"sqlite:///{path}"))["tuning"].scores.tolist() == expected
