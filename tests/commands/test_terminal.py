"""Text and tables in a terminal."""

import json
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from attainable._cli import output
from attainable._util.strict_json import dump_strict_json
from attainable._util.text_tables import format_table

WORDS = st.text("abc-_排é", min_size=1, max_size=18)


@given(st.integers(1, 8).flatmap(lambda n: st.lists(st.lists(WORDS, min_size=n, max_size=n), min_size=1, max_size=5)))
def test_format_table_fits_the_width_and_splits_no_cell(rows):
    text = format_table(rows, 80)
    assert max(map(cell_len, text.split("\n"))) <= 80
    blocks = [np.reshape(block.split(), (len(rows), -1)) for block in text.split("\n\n")]
    assert all(block[:, 0].tolist() == [row[0] for row in rows] for block in blocks)
    assert np.hstack([block[:, 1:] for block in blocks]).tolist() == [row[1:] for row in rows]


def test_fit_keeps_board_names_whole_at_80_columns(cli, tmp_path, monkeypatch):
    names = ["3D Human Pose Estimation | Human3.6M | Average MPJPE (mm)", "ImageClassification-CIFAR-100"]
    rows = [f"{name},{step},{score}" for name in names for step, score in enumerate([0.91234, 0.7, 0.8, 0.65, 0.61234])]
    (path := tmp_path / "scores.csv").write_text("\n".join(["board,step,score", *rows]))
    monkeypatch.setenv("COLUMNS", "80")
    text = cli("fit", path, "--direction", "min", "--target", "0.5").out
    for name in names:
        lines = [line for line in text.split("\n") if line.startswith(name)]
        assert 0 < max(map(len, lines)) <= 80


def test_terminal_text_wraps_between_words(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    output.print_stdout("The board CIFAR-100-long-tailed-variant [red]\x1b[2J")
    assert capsys.readouterr().out == "The board\nCIFAR-100-long-tailed-variant\n[red]\\x1b[2J\n"


def test_dump_strict_json_replaces_non_finite_numbers():
    finite = {"array": np.arange(2), 0.5: (np.float32(1), np.True_)}
    assert json.loads(dump_strict_json(finite)) == {"array": [0, 1], "0.5": [1, True]}
    assert dump_strict_json([np.array([np.nan, 1]), float("inf"), np.int8(3)]) == "[[null, 1.0], null, 3]"


def test_command_line_starts_without_heavy_imports():
    script = "import sys, attainable._cli.app; print(*{'jax', 'matplotlib', 'jinja2', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
