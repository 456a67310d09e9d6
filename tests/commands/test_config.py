"""`--config FILE`."""

import optuna
import pandas as pd
import pytest


@pytest.fixture
def run_with_config(cli, tmp_path):
    def run_command(command, content, *arguments):
        (path := tmp_path / "options.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli(command, "--config", path, *arguments)

    return run_command


def test_command_line_overrides_config(run_with_config, tmp_path):
    content = '\ufeffOut = "boards.csv"\nboards = 2\nmost = 50\n'
    assert run_with_config("simulate", content, "--boards", "3").status == 0
    assert pd.read_csv(tmp_path / "boards.csv").value_counts("board").tolist() == [50] * 3


def test_config_sets_arguments_lists_and_dates(run_with_config, tmp_path):
    (tmp_path / "runs.csv").write_text("date,split,score\n2021-01-01,a,1\n2021-02-01,a,2\n2021-03-01,b,3\n")
    content = 'files = ["runs.csv"]\ndirection = "max"\nwhere = "split=a"\nsince = 2021-02-01\nplot_format = "svg"\n'
    for arguments, expected in ((), 2), (("--where", "split=b"), 3):
        [board] = run_with_config("fit", content, "--json", *arguments).json["boards"]
        assert (board["submissions"], board["best"], board["direction"]) == (1, expected, "max")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('directon = "max"', "no option 'directon'. Did you mean 'direction'"),
        ("direction = max", "is not TOML"),
        ('direction = "max"'.encode("utf-16"), "UTF-8"),
        ("score = [1, 2]", "'score' takes one plain value"),
        ('out = "a\\u0000"', "null character"),
        ('config = "other.toml"', "no option 'config'"),
    ],
)
def test_invalid_config_gives_a_message(run_with_config, content, message):
    result = run_with_config("fit", content)
    assert (result.status, message in result.err) == (2, True), result.err


@pytest.mark.parametrize("is_absolute", [False, True])
def test_storage_url_in_config_is_relative_to_config_file(run_with_config, tmp_path, is_absolute):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path / 'study.db'}")
    study = optuna.create_study(storage=storage)
    study.tell(study.ask(), 0.25)
    storage.remove_session()
    storage.engine.dispose()
    url = f"sqlite:///{tmp_path / 'study.db' if is_absolute else 'study.db'}"
    assert run_with_config("fit", f"files = ['{url}']", "--json").json["boards"][0]["best"] == 0.25
