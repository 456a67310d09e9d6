import json
import shlex

import pandas as pd
import pytest

from attainable import InputError
from attainable._boards import read

CAUSES = {
    "snapshot rather than history": "snapshot.*not a history.*Download",
    "ambiguous day/month": "day and month are ambiguous.*--date-order",
    "several candidate score columns": "several candidate score columns.*--score",
    "no time column": "no time column.*--row-order",
    "several boards in one file": "several boards.*--board",
}


@pytest.fixture(scope="module")
def exports(shared_directory):
    files = json.loads((shared_directory / "exports/expected.json").read_text())["files"]
    return {shared_directory / "exports" / name: entry for name, entry in files.items()}


def get_answers(entry):
    """The options that resolve what the reader asks about."""
    options_by_cause = {
        "ambiguous day/month": {"date_order": "dmy"},
        "several candidate score columns": {"score": entry["score_column"]},
        "no time column": {"row_order": "newest-first"},
        "several boards in one file": {"board": entry.get("board_columns")},
    }
    return {name: value for cause in entry["causes"] for name, value in options_by_cause[cause].items()}


def test_exports_give_the_expected_reading(exports, subtests):
    for path, entry in exports.items():
        if entry["outcome"] == "refuse":
            continue
        with subtests.test(path.name):
            boards = read(path, direction=entry["direction"], **get_answers(entry))
            (table,) = boards.reading["tables"]
            for key in ("score_column", "time_column", "data_rows"):
                assert table[key] == entry[key]
            for expected in entry.get("boards", [entry]):
                board = boards[f"{expected['benchmark']} | {expected['metric']}" if "boards" in entry else 0]
                assert (len(board), len(board.record_rows)) == (expected["scored_rows"], expected["record_rows"])
                assert board.problem is None
                assert (board.best, board.direction) == (expected["best_score"], expected["direction"])
            if entry["record_scores"]:
                assert board.scores[board.record_rows].tolist() == entry["record_scores"]


def test_ambiguous_exports_and_snapshots_are_rejected(exports, subtests):
    for path, entry in exports.items():
        for cause in entry["causes"]:
            with subtests.test(path.name), pytest.raises(InputError, match=CAUSES[cause]) as error_info:
                read(path, direction=entry["direction"])
            for name in entry.get("candidates", []) + [board["benchmark"] for board in entry.get("boards", [])]:
                assert name in str(error_info.value)


def test_direction_comes_from_evidence_or_is_asked_for(exports, subtests):
    for path, entry in exports.items():
        if entry["outcome"] == "refuse" or entry["direction"] is None:
            continue
        with subtests.test(path.name):
            if entry["direction_evidence"] == "none":
                with pytest.raises(InputError, match="--direction"):
                    read(path, **get_answers(entry))
            else:
                assert read(path, **get_answers(entry))[0].direction == entry["direction"]


@pytest.mark.parametrize("name", ["corpus", "papers_all", "imagenet", "athletics"])
def test_real_leaderboards_need_no_options(shared_directory, name):
    path = shared_directory / f"leaderboards/{name}.csv"
    rows = pd.read_csv(path, engine="pyarrow").groupby("board")
    expected = rows.agg(
        rows=("score", "size"), min=("score", "min"), max=("score", "max"), direction=("direction", "first")
    )
    assert {board.name: (len(board), board.best) for board in read(path)} == {
        row.Index: (row.rows, getattr(row, row.direction)) for row in expected.itertuples()
    }


def test_at_most_one_percent_of_real_boards_have_problem(shared_directory):
    boards = read(*(shared_directory / f"leaderboards/{name}.csv" for name in ("corpus", "searches", "benchmarks")))
    assert sum(board.problem is not None for board in boards) <= 0.01 * len(boards)
    assert sum(board.true_limit is not None for board in boards) == 328
    assert all(board.group for board in boards)


def test_misread_cases_give_expected_reading_or_message(shared_directory, subtests):
    for case in json.loads((shared_directory / "cases/expected.json").read_text("utf-8")):
        command, *words = shlex.split(case["arguments"])
        if command != "fit":
            continue
        options = {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
        with subtests.test(case["file"]):
            try:
                (board,) = read(shared_directory / "cases" / case["file"], **options)
                message = board.problem
            except InputError as error:
                message = str(error)
            if message:
                assert any(word in message.replace(case["file"], "") for word in case.get("refusal", ()))
            else:
                actual = {"submissions": len(board), "records": len(board.record_rows), "best": board.best}
                actual |= {"direction": board.direction, "bound": board.bound}
                assert all(actual.get(key, value) == value for key, value in case["reading"].items())
