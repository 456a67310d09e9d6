"""Refit boards at regular dates, in one batch, and set each forecast beside what happened."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from attainable._boards import Board, recheck_heads
from attainable._util.text_tables import format_table
from attainable.records._backtest_metrics import TOLERANCE, find_actual_records
from attainable.records._columns import Field, build_columns, group_by_level, to_frame, to_python
from attainable.records._fitting import cut_boards
from attainable.records._history import Histories
from attainable.records._jobs import Job, Progress
from attainable.records._results import Fit
from attainable.records._schedules import Schedule, build_schedule, parse_interval
from attainable.records._settings import Settings
from attainable.records._spans import SpanLike
from attainable.records._track_formatting import build_preview_rows, format_overview


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """How the estimates of some boards moved over time.

    Attributes:
        fit: The fits of all snapshots, concatenated in order of date.
    """

    schedule: Schedule
    fit: Fit

    def __repr__(self) -> str:
        return f"{format_overview(self)}\n{format_table(build_preview_rows(self))}"

    @property
    def boards(self) -> list[Board]:
        """The whole boards."""
        return self.schedule.boards

    @property
    def extension(self) -> str:
        """By how much the horizon is extended in the columns about an extension."""
        extension = self.fit.settings.request.extension
        assert extension is not None
        return extension.text

    @cached_property
    def dates(self) -> Shaped[np.ndarray, " snapshot"]:
        """Of each snapshot. NaT where `every` is a percentage."""
        return np.array([cut.date for cut in self.schedule.cuts], "M8[us]")

    @cached_property
    def snapshots(self) -> list[Fit]:
        """A fit for each date, of the boards that had a row by then."""
        return [self.fit[rows] for rows in self._snapshot_slices]

    @cached_property
    def is_covered(self) -> Bool[np.ndarray, " fit"]:
        """For each row of `summary`, whether its horizon has passed with the record inside the 90% interval."""
        table, actual = self.fit.table, self.actual_records
        forecast, tolerance = table.answers.paths.quantiles[:, -1], TOLERANCE * table.histories.spread
        return (forecast[:, 0] - tolerance <= actual) & (actual <= forecast[:, -1] + tolerance)

    def summary(self) -> pd.DataFrame:
        """Return a row for each date and board: the columns of `Fit.summary`, what happened, and the extension.

        `actual` is the record at the forecast's horizon, if that has passed, and `final` is the latest record.
        `extended_0.05` and its like are the forecast for a horizon later by `extension`. `extension_gain` is the mean
        further gain, and `extended_chance_of_record` the chance of a record by that later horizon.
        """
        answers, columns = self.fit.table.answers, build_columns(self.fit.table)
        del columns["extension"]
        return to_frame(
            {
                "date": Field(self.dates[self.schedule.snapshot_indices]),
                "board_index": Field(self.schedule.board_indices),
                **columns,
                "horizon_date": Field(answers.paths.dates[:, -1], answers.paths.is_present),
                **self._outcome_fields,
                "extended": group_by_level(answers.extensions.quantiles, answers.paths.is_present),
                "extension_gain": Field(answers.extensions.gain),
                "extended_chance_of_record": Field(answers.extensions.chance_of_record),
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of `attainable track --json`. Each `boards` is as in `attainable fit --json`."""
        entries, outcomes = self.fit.to_dicts(), to_python(Field(self._outcome_fields))
        extensions = to_python(build_columns(self.fit.table)["extension"])
        extras = [
            {"board": entry["board"], **outcome, "extension": extension}
            for entry, outcome, extension in zip(entries, outcomes, extensions, strict=True)
        ]
        for entry in entries:
            del entry["extension"]
        snapshots = [
            {"date": date, "cut": cut.text, "boards": entries[rows], "outcomes": extras[rows]}
            for date, cut, rows in zip(
                to_python(Field(self.dates)), self.schedule.cuts, self._snapshot_slices, strict=True
            )
        ]
        return {"every": self.schedule.every.text, "extension": self.extension, "snapshots": snapshots}

    @cached_property
    def _snapshot_slices(self) -> list[slice]:
        edges = np.searchsorted(self.schedule.snapshot_indices, np.arange(len(self.schedule.cuts) + 1)).tolist()
        return list(map(slice, edges, edges[1:]))

    @property
    def _outcome_fields(self) -> dict[str, Field]:
        return {"actual": Field(self.actual_records), "final": Field(self._full_histories.best)}

    @cached_property
    def _full_histories(self) -> Histories:
        return Histories.from_boards(self.boards, exclude_penalties=False).take_boards(self.schedule.board_indices)

    @cached_property
    def actual_records(self) -> Float[np.ndarray, " fit"]:
        """The record at each forecast's horizon, or NaN if that has yet to pass."""
        table, answers, full = self.fit.table, self.fit.table.answers, self._full_histories
        is_due = np.where(
            np.isnat(answers.until),
            table.histories.submission_count + answers.paths.ahead[:, -1] <= full.submission_count,
            answers.until <= np.fmax(self.dates[-1], full.as_of),
        )
        return np.where(is_due & answers.paths.is_present, find_actual_records(table, full)[:, -1], np.nan)


def track(
    boards: Board | Iterable[Board],
    every: SpanLike,
    *,
    extend: SpanLike | None = None,
    as_of: SpanLike | None = None,
    keep_draws: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Track:
    """Fit the boards as they stood at regular dates. Each fit uses only the rows up to its date.

    Args:
        boards: As for `fit`.
        every: The interval, such as "7d". The dates count back from `as_of`, or from the last row of any board. For
            boards without dates, give a percentage of the rows such as "10%".
        extend: A time or a percentage of the submissions so far, by which each horizon is extended to show what that
            would gain. By default `every`.
        as_of, keep_draws, progress: As for `fit`.
        options: `model`, `prior`, `ahead`, `until`, `target`, `seed` and `draws`, as for `fit`.

    Example:
        >>> from attainable import records
        >>> result = records.track(records.simulate(2).boards, "30d", until="2024-06-01")
        >>> len(result.snapshots[-1]), result.extension
        (2, '30d')
    """
    schedule = build_schedule(cut_boards(boards, as_of), every)
    job = plan_track(schedule, extend, Settings.from_options(**options))
    return Track(schedule, Fit(job.fit_boards(keep_draws, progress)))


def plan_track(schedule: Schedule, extend: SpanLike | None, settings: Settings) -> Job:
    extension = schedule.every if extend is None else parse_interval(extend, "extend")
    pairs = zip(schedule.snapshot_indices.tolist(), schedule.board_indices.tolist(), strict=True)
    heads = [schedule.cuts[i].cut_board(schedule.boards[j]) for i, j in pairs]
    settings = replace(settings, request=replace(settings.request, extension=extension))
    return Job.from_boards(recheck_heads(heads), settings)
