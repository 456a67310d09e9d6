"""What is needed to infer a board's bound and problem again from only its first rows."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from attainable._boards.bounds import BoardRules, infer_bounds
from attainable._boards.plausibility import Problem, find_problems
from attainable._boards.segments import Segments, SortedScores
from attainable._boards.submissions import TableLines, format_row_location
from attainable._tables.array_types import GroupFloats, GroupIntegers, RowIntegers

if TYPE_CHECKING:
    from attainable._boards.board import Board


@dataclass(frozen=True, eq=False)
class Provenance:
    """Shared by all the boards of one read.

    Attributes:
        rules, bounds, starts: For each board, what was stated, the bound that it got, and the index of its first row.
        positions, tables: For each row, its position among the rows of `tables`.
    """

    rules: BoardRules
    bounds: GroupFloats
    starts: GroupIntegers
    positions: RowIntegers | None
    tables: list[TableLines]

    def format_problem(self, board_index: int, problem: Problem) -> str:
        row = self.starts[board_index] + problem.row
        location = format_row_location(self.tables, row if self.positions is None else self.positions[row])
        return f"In {location}, {problem.text}"


def recheck_heads(heads: Iterable["Board"]) -> list["Board"]:
    """Boards cut by `take_first_rows`, with the bound and problem that reading only their rows would have given.

    Without this, later rows could affect a fit at an earlier date. Boards that no reader built are unchanged.
    """
    boards = list(heads)
    indices_by_read = defaultdict(list)
    for index, board in enumerate(boards):
        if board.provenance is not None and len(board):
            indices_by_read[board.provenance[0]].append(index)
    for provenance, indices in indices_by_read.items():
        for index, board in zip(
            indices, _recheck_boards([boards[index] for index in indices], provenance), strict=True
        ):
            boards[index] = board
    return boards


def _recheck_boards(boards: list["Board"], provenance: Provenance) -> Iterable["Board"]:
    indices = np.array([board.provenance[1] for board in boards if board.provenance])
    rules = BoardRules(*(column[indices] for column in provenance.rules))
    # A bound that was replaced after reading is a stated one.
    old_bounds = np.array([np.inf if board.bound is None else board.bound for board in boards])
    is_replaced = old_bounds != np.nan_to_num(provenance.bounds[indices], nan=np.inf)
    rules = rules._replace(
        signs=np.array([board.sign for board in boards], dtype=float),
        stated_bounds=np.where(is_replaced, old_bounds, rules.stated_bounds),
    )
    times = np.concatenate([board.times.astype(float) for board in boards])
    scores = np.concatenate([board.scores for board in boards])
    sorted_scores = SortedScores(scores, Segments(np.array([len(board) for board in boards])))
    bounds, _ = infer_bounds(sorted_scores, rules)
    problems = find_problems(times, scores, sorted_scores, bounds, rules)
    for index, (board, bound) in enumerate(zip(boards, to_optional_list(bounds), strict=True)):
        problem = problems.get(index)
        text = problem and provenance.format_problem(indices[index], problem)
        is_unchanged = bound == board.bound and text == board.problem
        yield (
            board
            if is_unchanged
            else replace(board, bound=bound, problem=text, problem_row=problem.row if problem else 0)
        )


def to_optional_list(values: "GroupFloats | pd.Series") -> list:
    """Python values, with None in place of NaN."""
    objects = np.array(values, dtype=object)
    objects[pd.isna(objects)] = None
    return objects.tolist()
