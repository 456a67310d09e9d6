"""One leaderboard's history."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from attainable._tables.array_types import RowArray, RowFloats, RowIntegers

if TYPE_CHECKING:
    from attainable._boards.provenance import Provenance

Direction = Literal["min", "max"]
Kind = Literal["independent", "search"]
Unit = Literal["percent", "seconds"]


@dataclass(frozen=True, eq=False)
class Board:
    """Scored submissions in order of time, and best first among those that share a time.

    Build boards with `from_frame` or `from_arrays`, which check and sort the rows.

    Attributes:
        name: As the user gave it.
        times: `datetime64[us]` in UTC, or float64 where the input gave only an order or a step number.
        scores: Finite float64, in the user's units. Empty if no row of this board had a score.
        direction: Whether lower (`min`) or higher (`max`) is better.
        bound: The best score that the metric allows, if there is one.
        ahead: How many further submissions to forecast.
        target: A score whose chance of being reached is estimated.
        ensemble_score: What a blend of the top entries scores.
        unit: How scores were written, where that was not a plain number.
        until: A date to forecast to, in place of `ahead`.
        labels: The name of each submission, '' where blank.
        standard_errors: The standard error of each score, NaN where blank.
        true_limit: The best attainable score, where it is known. Only `learn_prior` uses it.
        group: Boards of one group are correlated. Only `learn_prior` uses it.
        family: Boards of one family are all automated searches, or all people's. Only `learn_prior` uses it.
        kind: Whether submissions are independent draws or an adaptive search, where the source shows it.
        problem: Why the board gets no estimate, such as an implausible score.
        problem_row: The index of the first row that `problem` concerns.
        as_of: The date up to which the board was observed, if that is after its last row.
        has_percent_name: Whether the metric's name says that scores are percentages, as "accuracy (%)" does.
        provenance: How the board was read, and its index there, for `recheck_heads`. It is not saved.
    """

    name: str
    times: RowArray
    scores: RowFloats
    direction: Direction
    bound: float | None = None
    ahead: int | None = None
    target: float | None = None
    ensemble_score: float | None = None
    unit: Unit | None = None
    until: np.datetime64 | None = None
    labels: RowArray | None = None
    standard_errors: RowFloats | None = None
    true_limit: float | None = None
    group: str | None = None
    family: str | None = None
    kind: Kind | None = None
    problem: str | None = None
    problem_row: int = 0
    as_of: np.datetime64 | None = None
    has_percent_name: bool = False
    provenance: "tuple[Provenance, int] | None" = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Board({self.name!r}, {len(self)} submissions, {len(self.record_rows)} records, best {self.best})"

    @property
    def sign(self) -> int:
        """`sign * score` is lower-is-better."""
        return 1 if self.direction == "min" else -1

    @property
    def has_dates(self) -> bool:
        return self.times.dtype.kind == "M"

    @cached_property
    def record_rows(self) -> RowIntegers:
        """Rows that beat every earlier one. A batch has its best row first, so no other row of it can."""
        running_best = np.minimum.accumulate(self.sign * self.scores)
        return np.flatnonzero(np.diff(running_best, prepend=np.inf) < 0)

    @property
    def best(self) -> float | None:
        return float(self.scores[self.record_rows[-1]]) if len(self) else None

    def take_first_rows(self, rows: int) -> "Board":
        """The board as it stood after its first `rows` submissions."""
        scores = self.scores[:rows]
        has_problem = len(scores) > self.problem_row
        return replace(
            self,
            times=self.times[:rows],
            scores=scores,
            labels=None if self.labels is None else self.labels[:rows],
            standard_errors=None if self.standard_errors is None else self.standard_errors[:rows],
            problem=self.problem if has_problem else None,
            problem_row=self.problem_row if has_problem else 0,
        )
