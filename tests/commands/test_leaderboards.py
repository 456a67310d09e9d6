"""The leaderboard commands, as outside scripts rely on them."""

import json
import shlex
import shutil

import jax
import pandas as pd
import pytest

from attainable import records

LEVELS = ["0.05", "0.1", "0.25", "0.5", "0.75", "0.9", "0.95"]
STALLED_MODEL = """
from attainable import records

class Stalled(records.RecordModel):
    def __call__(self, data):
        self.sample_gap(data)

    def remaining(self, history, draws, ahead, rng):
        return draws["gap"] + 0 * ahead
"""


@pytest.fixture(autouse=True)
def boards_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("simulate", "--boards", 12, "--most", 300, "--out", "boards.csv").status == 0


def test_fit_prints_the_fields_of_the_interface(cli):
    entries = cli("fit", "boards.csv", "--json", "--target", 0.1).json["boards"]
    expected = records.fit(records.simulate(12, submissions=(50, 300)).boards)
    for entry, result in zip(entries, expected, strict=True):
        assert (entry["board"], entry["direction"], entry["status"]) == (result.board.name, "min", result.status)
        assert (entry["submissions"], entry["best"]) == (len(result.board), pytest.approx(result.board.best))
        if entry["status"] == "ok":
            assert list(entry["limit"]) == list(entry["forecast"]) == LEVELS
            assert [*entry["limit"].values()] == pytest.approx([*result.estimate.limit.values()])
            assert entry["ahead"] == entry["path"]["ahead"][-1] == entry["submissions"]
            assert entry["target"]["chance_by_horizon"] <= entry["target"]["chance_ever"]
            assert (entry["ess"] >= 400, entry["r_hat"] <= 1.01, entry["divergences"]) == (True, True, 0)


def test_summary_is_short_and_escapes_names(cli):
    frame = pd.read_csv("boards.csv")
    frame.replace({"board-01": "[red]x\x1b[2J"}).to_csv("named.csv", index=False)
    run = cli("fit", "named.csv")
    assert "[red]x\\x1b[2J" in run.out
    assert "CPU" in run.out or "GPU" in run.out
    assert len(run.out.splitlines()) <= 30


def test_summary_names_target_beyond_bound(cli):
    assert "beyond the bound" in cli("fit", "boards.csv", "--target", -1).out
    single = cli("fit", "boards.csv", "--where", "board=board-02", "--target", -1).out
    assert "The target of -1 is beyond the bound of 0." in single
    assert "beyond the bound" not in cli("fit", "boards.csv", "--target", 0.1).out


def test_forecast_from_saved_track_dates_each_snapshot(cli):
    track = cli("track", "boards.csv", "--where", "board=board-02", "--every", "30d", "--out", "saved", "--json").json
    lines = cli("forecast", "saved").out.splitlines()
    dates = [line.split()[1] for line in lines if line.startswith("board-02") and "2024-" in line]
    assert len(dates) > 1
    assert sorted(dates) == [snapshot["date"][:10] for snapshot in track["snapshots"]]


def test_columns_hold_settings_for_each_board(cli):
    frame = pd.read_csv("boards.csv")
    frame.assign(ahead=frame["board"].map({"board-02": 7}), target=frame["board"].map({"board-03": 0.2})).to_csv(
        "set.csv"
    )
    first, second, third = cli("fit", "set.csv", "--json").json["boards"][:3]
    assert (first["ahead"], first["target"]) == (first["submissions"], None)
    assert (second["ahead"], third["target"]["score"]) == (7, 0.2)


def test_command_line_horizon_overrides_config(cli, tmp_path):
    (tmp_path / "count.toml").write_text("ahead = 7")
    (tmp_path / "date.toml").write_text("until = 2024-06-01")
    counted = cli("fit", "boards.csv", "--config", "date.toml", "--ahead", 7, "--json").json["boards"][1]
    dated = cli("fit", "boards.csv", "--config", "count.toml", "--until", "2024-06-01", "--json").json["boards"][1]
    assert (counted["ahead"], dated["path"]["date"][-1][:10]) == (7, "2024-06-01")


def test_cut_follows_date_order(cli):
    iso = cli("backtest", "boards.csv", "--cut", "2024-02-01", "--json").json
    day_first = cli("backtest", "boards.csv", "--cut", "01/02/2024", "--date-order", "dmy", "--json").json
    assert day_first["boards"] == iso["boards"]


def test_ensemble_score_in_other_units_is_reported(cli):
    command = ("fit", "boards.csv", "--where", "board=board-02", "--ensemble-score")
    assert "check its units" in cli(*command, 78).out
    assert cli(*command, -1, "--json").json["boards"][0]["status"] == "beyond_bound"


def test_version_1_prior_selects_learning_model(cli):
    assert cli("fit", "boards.csv", "--as-of", "0.1%", "--prior", "tuning", "--json").json["model"] == "learning"


@pytest.mark.parametrize(
    ("column", "scores", "expected"),
    [("accuracy (%)", [0.2, 0.4, 0.8], 90), ("reward", [0.2, 0.5, 0.8, 3.1], 0.9), ("reward", [0.5, 20, 30], 90)],
)
def test_forecast_reads_percent_target_as_fit_does(cli, column, scores, expected):
    pd.DataFrame({"step": range(len(scores)), column: scores}).to_csv("runs.csv", index=False)
    fit = cli("fit", "runs.csv", "--direction", "max", "--target", "90%", "--out", "saved", "--json")
    for run in fit, cli("forecast", "saved", "--target", "90%", "--json"):
        assert run.json["boards"][0]["target"]["score"] == expected
    assert "1,234" in cli("forecast", "saved", "--target", "1,234").err


def test_track_selects_device_by_its_fit_count(cli, monkeypatch):
    fit_counts = []
    monkeypatch.setattr("attainable._cli.fitting.select_platform", fit_counts.append)
    assert cli("track", "boards.csv", "--every", "50%").status == 0
    assert fit_counts == [2 * 12]


def test_run_json_reproduces_the_run(cli, tmp_path):
    (tmp_path / "run.toml").write_text('seed = 4\nuntil = 2024-06-01\nmodel = "stationary"\n')
    first = cli("fit", "boards.csv", "--config", "run.toml", "--out", "out", "--json").json
    run = json.loads((tmp_path / "out" / "run.json").read_text())
    assert (run["seed"], run["model"], run["until"][:10]) == (4, "stationary", "2024-06-01")
    assert run["versions"]["jax"] == jax.__version__
    assert cli(*shlex.split(run["command"])[1:], "--overwrite").json == first


def test_backtest_reports_both_coverages_a_score_and_baselines(cli, tmp_path):
    result = cli("backtest", "boards.csv", "--cut", "28d", "--json", "--out", "out").json
    assert {"limit_covered", "path_covered", "forecast_covered", "loss"} < set(result)
    assert set(result["baselines"]) == {"no_gain", "trend", "fixed"}
    assert len(result["boards"]) == len(pd.read_csv(tmp_path / "out" / "backtest.csv")) == 12


def test_backtest_compares_models(cli, tmp_path):
    command = ("backtest", "boards.csv", "--cut", "50%", "--model", "learning")
    result = cli(*command, "--model", "stationary", "--json", "--out", "out").json
    assert result["models"]["learning"]["boards"] == cli(*command, "--json").json["boards"]
    assert [row["model"] for row in result["comparison"]] == ["stationary", "learning"]  # the boards are stationary
    assert list(pd.read_csv(tmp_path / "out" / "comparison.csv")["model"]) == ["stationary", "learning"]
    (tmp_path / "out" / "learning" / "notes.txt").write_text("mine")
    assert cli("fit", "boards.csv", "--out", "out", "--overwrite").status == 0
    names = {path.name for path in (tmp_path / "out").rglob("*")} - {"learning", "notes.txt"}
    assert names == {"forecast.csv", "posterior.nc", "report.html", "run.json", "summary.csv"}
    assert [path.name for path in (tmp_path / "out" / "learning").iterdir()] == ["notes.txt"]
    assert "±" in cli(*command[:-1], "learning,stationary").out


@pytest.mark.parametrize("options", ["--ahead 40 --target 0.2", "--until 2024-09-01", "--ahead 28d --target 20%"])
def test_forecast_prints_what_fit_prints(options, cli):
    assert cli("fit", "boards.csv", "--as-of", "2024-03-01", "--out", "out").status == 0
    fit_command = ("fit", "boards.csv", "--as-of", "2024-03-01", *options.split())
    assert cli("forecast", "out", *options.split(), "--json").json == cli(*fit_command, "--json").json
    assert cli("forecast", "out", *options.split()).out.splitlines()[:-1] == cli(*fit_command).out.splitlines()[:-1]


def test_forecast_saves_new_answers_but_never_over_its_input(cli, tmp_path):
    assert cli("fit", "boards.csv", "--out", "out").status == 0
    assert cli("forecast", "out", "--target", 0.2, "--out", "again").status == 0
    assert len(pd.read_csv(tmp_path / "again" / "targets.csv")) == 12
    assert "an input of this command" in cli("forecast", "out", "--out", "out", "--overwrite").err


def test_track_prints_snapshots_as_fit_prints_boards(cli, tmp_path):
    snapshots = cli("track", "boards.csv", "--every", "30d", "--json", "--out", "out").json["snapshots"]
    assert (
        snapshots[-2]["boards"] == cli("fit", "boards.csv", "--as-of", snapshots[-2]["date"], "--json").json["boards"]
    )
    assert len(pd.read_csv(tmp_path / "out" / "track.csv")) == sum(len(snapshot["boards"]) for snapshot in snapshots)
    assert "every 30d" in cli("track", "boards.csv", "--every", "30d").out


def test_overwrite_removes_only_outputs_of_earlier_run(cli, tmp_path):
    assert cli("backtest", "boards.csv", "--cut", "50%", "--target", 0.2, "--out", "out").status == 0
    (tmp_path / "out" / "track.csv").write_text("mine")
    assert cli("fit", "boards.csv", "--out", "out", "--overwrite").status == 0
    expected = {"forecast.csv", "posterior.nc", "report.html", "run.json", "summary.csv", "track.csv"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == expected
    shutil.copy("boards.csv", tmp_path / "out" / "summary.csv")
    assert "an input of this command" in cli("fit", "out/summary.csv", "--out", "out", "--overwrite").err


def test_model_file_is_fitted_saved_and_forecast(cli, tmp_path):
    (tmp_path / "mine.py").write_text(STALLED_MODEL)
    boards = cli("fit", "boards.csv", "--model", "mine.py:Stalled", "--out", "out", "--json").json["boards"]
    assert {entry["chance_of_record"] for entry in boards if entry["status"] == "ok"} == {0}
    assert "--model FILE.py:NAME" in cli("forecast", "out").err
    assert cli("forecast", "out", "--model", "mine.py:Stalled", "--json").json["boards"] == boards


def test_learned_prior_changes_fit(cli):
    assert (
        cli("learn-prior", "boards.csv", "--out", "prior.json", "--credit", "Us", "--json").json["about"]["credit"]
        == "Us"
    )
    default, learned = (cli("fit", "boards.csv", "--json", *prior).json for prior in ([], ["--prior", "prior.json"]))
    # These boards stall, so a prior that has seen them expects less.
    assert learned["boards"][0]["forecast"]["0.05"] > default["boards"][0]["forecast"]["0.05"]


def test_fit_gives_estimate_or_reason_for_all_papers_boards(cli, shared_directory):
    entries = cli("fit", shared_directory / "leaderboards" / "papers_all.csv", "--json").json["boards"]
    assert len(entries) == 4457
    for entry in entries:
        assert (entry["limit"] is None) == (entry["reason"] is not None) == (entry["status"] != "ok")
        assert entry["status"] in ("ok", "suspect_data") or entry["records"] < 2 or "bound" in entry["status"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv", "absent.csv"),
        ("fit boards.csv --score scor", "Did you mean 'score'"),
        ("fit boards.csv --direction sideways", "sideways"),
        ("fit boards.csv --model stationery", "Did you mean 'stationary'"),
        ("fit boards.csv --model mine.py:Model", "There is no file mine.py"),
        ("fit boards.csv --prior boards.csv", "not a prior for leaderboards"),
        ("fit boards.csv --ahead 3 --until 2030-01-01", "not both"),
        ("fit boards.csv --until someday", "--until"),
        ("fit boards.csv --seed -1", "seed"),
        ("fit boards.csv --out boards.csv", "is a file"),
        ("fit boards.csv --model learning --model stationary", "use backtest"),
        ("fit boards.csv --as-of yesterday", "--as-of"),
        ("fit boards.csv --ahead -3", "ahead"),
        ("fit boards.csv --ahead=--5", "--ahead"),
        ("fit boards.csv --ahead 5000000000000", "from 0 to 1,000,000,000,000"),
        ("fit boards.csv --model mixture --prior tuning", "for the model 'learning', not 'mixture'"),
        ("backtest boards.csv --cut 50% --model mixture,stationary --prior tuning", "not 'mixture'"),
        ("fit boards.csv --draws 0", "draws is 0"),
        ("forecast absent", "There is no file absent"),
        ("forecast boards.csv", "not netCDF"),
        ("track boards.csv --every often", "such as 28d"),
        ("backtest boards.csv --cut 150%", "150%"),
        ("simulate --out boards.csv", "--overwrite"),
        ("simulate --out more.csv --boards 0", "boards is 0"),
        ("simulate --out more.csv --boards 1000000000000", "fewer boards"),
        ("learn-prior boards.csv --out boards.csv", "--overwrite"),
    ],
)
def test_invalid_input_exits_with_message(command, message, cli):
    run = cli(*command.split())
    assert (run.status, run.out) == (2, "")
    assert message in run.err.splitlines()[-1]


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_missing_gpu_exits_with_message(cli):
    run = cli("fit", "boards.csv", "--device", "gpu")
    assert run.status == 2
    assert "finds no GPU" in run.err
