import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from attainable._cli.app import main


def pytest_make_parametrize_id(val):
    """An archive's bytes hold a timestamp, and workers must agree on the test IDs."""
    return "bytes" if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def shared_directory():
    """The directory of reference data that is not part of the project."""
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return directory


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process."""

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["attainable", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command
