"""Trials saved and score given up by `StopWhenUnpromising`, beside patience rules, on a replay of real searches.

Usage: python benchmarks/stopping.py SEARCHES.csv [--prior FILE]

The callback has its default gain, horizon and `min_trials`, and each board's bound. A patience rule stops after so many
trials without a new best. Each setting of the callback is compared with the patience that gives up least among those
that save at least as many trials.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import attainable
from attainable import records
from attainable.records._early_stopping import CHECK_GROWTH

CHANCES = (0.05, 0.1, 0.2, 0.3)
PATIENCES = range(1, 200)
LEGEND = """\
saved: the mean fraction of a search's trials that were not run.
lost_gain_fraction: the mean fraction of a search's whole gain, from the median of its first ten trials, that came
after the stop.
"""


def list_checks(trial_count: int) -> list[int]:
    """Return the trial counts at which the callback checks a study."""
    checks = [1]
    while (check := max(checks[-1] + 1, int(np.ceil(CHECK_GROWTH * checks[-1])))) < trial_count:
        checks.append(check)
    return checks


def replay_callback(boards: list[records.Board], prior: Path | None) -> pd.DataFrame:
    """Return the chance at every check of every board. Boards with one bound share a fit."""
    tables = []
    for bound in {board.bound for board in boards}:
        checks = [(i, n) for i, board in enumerate(boards) if board.bound == bound for n in list_checks(len(board))]
        heads = [replace(boards[index].take_first_rows(count), kind="search") for index, count in checks]
        stopper = records.StopWhenUnpromising(bound=bound, prior=prior)
        chances = [verdict.chance for verdict in stopper._assess_boards(heads, [len(head) for head in heads])]
        tables.append(pd.DataFrame(checks, columns=["board", "trials"]).assign(chance=np.array(chances, float)))
    return pd.concat(tables)


def find_patience_stop(board: records.Board, patience: int) -> int:
    gaps = np.diff(board.record_rows, append=len(board))
    return next(
        (row + patience + 1 for row, gap in zip(board.record_rows, gaps, strict=True) if gap > patience), len(board)
    )


def score_stops(boards: list[records.Board], stops: list[int]) -> dict[str, float]:
    saved, lost_gain_fraction = [], []
    for board, stop in zip(boards, stops, strict=True):
        errors = board.sign * board.scores
        whole_gain = np.median(errors[:10]) - errors.min()
        saved.append(1 - stop / len(board))
        lost_gain_fraction.append((errors[:stop].min() - errors.min()) / whole_gain if whole_gain else 0)
    return {"saved": np.mean(saved), "lost_gain_fraction": np.mean(lost_gain_fraction)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", type=Path)
    parser.add_argument("--prior", type=Path, help="from `attainable learn-prior`, in place of the default")
    options = parser.parse_args()
    attainable.configure()
    boards = list(records.read(options.searches, keep_outliers=True))
    checks = replay_callback(boards, options.prior)
    patience_rules = pd.DataFrame(
        [score_stops(boards, [find_patience_stop(board, patience) for board in boards]) for patience in PATIENCES],
        index=PATIENCES,
    )
    rows = {}
    for chance in CHANCES:
        first_stops = checks[checks.chance < chance].groupby("board").trials.min()
        row = score_stops(boards, [first_stops.get(index, len(board)) for index, board in enumerate(boards)])
        patience = patience_rules[patience_rules.saved >= row["saved"]].lost_gain_fraction.idxmin()
        peer = patience_rules.loc[patience]
        rows[chance] = row | {
            "patience": patience,
            **peer.add_prefix("its_"),
            "ratio": row["lost_gain_fraction"] / peer.lost_gain_fraction,
        }
    print(f"{len(boards)} searches.\n{LEGEND}")
    print(pd.DataFrame(rows).T.rename_axis("chance").round(4).to_string())


if __name__ == "__main__":
    main()
