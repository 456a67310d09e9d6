"""Boards whose limit is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from attainable._boards.board import Board
from attainable._boards.collection import Boards
from attainable._tables.array_types import RowArray
from attainable._util.errors import InputError, validate_seed

_START, _DURATION_SECONDS = np.datetime64("2024-01-01", "us"), 90 * 86_400
DEFAULT_SUBMISSIONS = (50, 5000)
_MAX_ROW_COUNT = 20_000_000


class Simulation(NamedTuple):
    """Simulated boards and their true parameters.

    Attributes:
        boards: The simulated boards.
        truth: Each board's limit, mu and sigma, indexed by its name.
    """

    boards: Boards
    truth: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """A row for each submission, with the true parameters beside it."""
        lengths = [len(board) for board in self.boards]
        rows = {
            "board": pd.Categorical.from_codes(np.arange(len(lengths)).repeat(lengths), self.truth.index),
            "time": np.concatenate([board.times for board in self.boards]),
            "score": np.concatenate([board.scores for board in self.boards]),
            "direction": "min",
            "bound": 0.0,
        }
        return pd.DataFrame(
            rows | {f"true_{name}": values.to_numpy().repeat(lengths) for name, values in self.truth.items()}
        )


def simulate(boards: int = 8, *, submissions: int | tuple[int, int] = DEFAULT_SUBMISSIONS, seed: int = 0) -> Simulation:
    """Draw boards from the stationary model, as losses with a bound of 0, spread over 90 days.

    Limits are uniform on 0.05 to 0.6, mu is normal about −2.3 with deviation 0.3, and sigma is uniform on 0.3 to 1.4.

    Args:
        boards: The number of boards.
        submissions: The number of rows of each board, or a (min, max) range from which it is drawn log-uniformly.
        seed: The same seed gives the same boards.
    """
    min_length, max_length = np.broadcast_to(submissions, 2)
    if boards < 1 or not 1 <= min_length <= max_length:
        raise InputError(
            f"boards is {boards} and submissions is {submissions}. Give boards >= 1, and a range of submissions "
            "with 1 <= minimum <= maximum."
        )
    rng = np.random.default_rng(validate_seed(seed))
    _validate_row_count(boards * int(min_length))
    lengths = np.exp(rng.uniform(np.log(min_length), np.log(max_length), boards)).round()
    _validate_row_count(int(lengths.sum()))
    truth = pd.DataFrame(
        {
            "limit": rng.uniform(0.05, 0.6, boards),
            "mu": rng.normal(-2.3, 0.3, boards),
            "sigma": rng.uniform(0.3, 1.4, boards),
        },
        pd.Index([f"board-{index:0{len(str(boards))}}" for index in range(1, boards + 1)], name="board"),
    )
    simulated_boards = [
        Board(name, _sample_times(length, rng), limit + rng.lognormal(mu, sigma, length), "min", bound=0.0)
        for (name, limit, mu, sigma), length in zip(truth.itertuples(), lengths.astype(int), strict=True)
    ]
    return Simulation(Boards(simulated_boards), truth)


def _validate_row_count(row_count: int) -> None:
    if row_count > _MAX_ROW_COUNT:
        raise InputError(
            f"The simulation needs at least {row_count:,} rows, and the maximum is {_MAX_ROW_COUNT:,}. "
            "Ask for fewer boards or fewer submissions."
        )


def _sample_times(length: int, rng: np.random.Generator) -> RowArray:
    """Whole seconds, all different, so that no two rows form a batch."""
    return _START + (np.sort(rng.integers(_DURATION_SECONDS, size=length)) + np.arange(length)).astype("m8[s]")
