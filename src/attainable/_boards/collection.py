"""Boards, with notes on how they were read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

from attainable._boards.board import Board
from attainable._util.errors import suggest_name
from attainable._util.formatting import format_count

_MAX_PREVIEW_BOARDS = 5


class Boards(Sequence[Board]):
    """An immutable sequence of boards, which can also be indexed by name.

    Attributes:
        notes: Sentences that say which columns and directions were used and why, and which rows were left out.
        reading: The same as plain data: the `options` given, and an entry in `tables` for each file or frame.
    """

    def __init__(
        self, boards: Iterable[Board], notes: Iterable[str] = (), reading: Mapping[str, Any] | None = None
    ) -> None:
        self._boards = tuple(boards)
        self._indices_by_name = {board.name: index for index, board in enumerate(self._boards)}
        self.notes = list(notes)
        self.reading = dict(reading or {})

    def __len__(self) -> int:
        return len(self._boards)

    def __iter__(self) -> Iterator[Board]:
        return iter(self._boards)

    @overload
    def __getitem__(self, key: int | str) -> Board: ...
    @overload
    def __getitem__(self, key: slice) -> "Boards": ...
    def __getitem__(self, key: int | str | slice) -> "Board | Boards":
        if isinstance(key, slice):
            return Boards(self._boards[key], self.notes, self.reading)
        return self._boards[get_board_index(key, self._indices_by_name) if isinstance(key, str) else key]

    def __repr__(self) -> str:
        lines = [f"{format_count(len(self), 'board')}, {format_count(sum(map(len, self)), 'submission')}"]
        lines += [f"  {board!r}" for board in self[:_MAX_PREVIEW_BOARDS]]
        if len(self) > _MAX_PREVIEW_BOARDS:
            lines.append(f"  and {len(self) - _MAX_PREVIEW_BOARDS:,} more")
        return "\n".join(lines + self.notes)


def get_board_index(name: str, indices_by_name: Mapping[str, int]) -> int:
    if name not in indices_by_name:
        raise KeyError(f"There is no board {name!r}. {suggest_name(name, indices_by_name)}")
    return indices_by_name[name]
