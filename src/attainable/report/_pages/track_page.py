"""The report of fits at regular dates: the latest forecast, how the estimates moved, and what an extension gains."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Bool

from attainable._boards import Board
from attainable._util.formatting import format_count
from attainable.records import BoardFit, Fit, Track, _formatting
from attainable.report._charts.chart import Chart
from attainable.report._charts.tracks import build_track_charts
from attainable.report._pages import board_table
from attainable.report._pages.cells import CellFormatter, build_cells
from attainable.report._pages.fit_page import build_fit_columns, build_fit_tags, build_target_sections, summarize_fit
from attainable.report._pages.page import Cell, Page, Section, Table

_QUESTION = "How has the forecast moved, and would more time help?"
_MAX_BOARDS_WITH_FIGURES = 200


def build_track_page(track: Track, notes: Sequence[str]) -> Page:
    summary, latest = track.summary(), track.snapshots[-1]
    summary["is_covered"] = track.is_covered
    appendix, footer = board_table.build_appendix(notes), board_table.format_footer(latest)
    if len(latest) == 1:
        sections = [Section(charts=_build_charts(track, summary)), _build_date_section(track, summary), *appendix]
        return Page(_QUESTION, latest[0].board.name, _describe_board(track, latest[0], summary), sections, footer)
    first, *rest = summarize_fit(latest)
    sentences = [first, *_describe_extension(track, latest), _describe_coverage(track, summary), *rest]
    sections = [*build_target_sections(latest), _build_board_section(track, latest, summary), *appendix]
    return Page(_QUESTION, format_count(len(latest), "leaderboard"), sentences, sections, footer)


def _build_date_section(track: Track, summary: pd.DataFrame) -> Section:
    """List the fits of a single board, latest first."""
    fit, formatter = track.fit, CellFormatter(track.fit)
    columns = build_fit_columns(fit, formatter)
    cut_texts = [track.schedule.format_cut(index) for index in track.schedule.snapshot_indices]
    is_missed = (summary["actual"].notna() & ~summary["is_covered"]).to_numpy()
    outcomes = np.select([is_missed, summary["is_covered"]], ["missed", "held"], "")
    columns = {
        "As of": build_cells(cut_texts, np.arange(len(fit))),
        **{title: columns[title] for title in ("Best", "Forecast", "Horizon")},
        "Record at the horizon": formatter.build_score_cells(summary["actual"].to_numpy(float), outcomes.tolist()),
        "Chance of a record": columns["Chance of a record"],
        **_build_extension_column(track, fit),
        "Limit": columns["Limit"],
    }
    tags: dict[str, Bool[np.ndarray, " fit"]] = {
        "forecast held": summary["is_covered"].to_numpy(),
        "forecast missed": is_missed,
    }
    rows = board_table.build_rows(
        columns, {**tags, **board_table.build_status_tags(fit.table.statuses)}, np.arange(len(fit))[::-1]
    )
    return Section(
        "Each fit",
        ["Estimates are medians, with 90% intervals below."],
        table=Table(list(columns), rows, "fits"),
    )


def _build_board_section(track: Track, latest: Fit, summary: pd.DataFrame) -> Section:
    """List the latest fit of each board. A row opens to the board's history."""
    formatter, groups = CellFormatter(latest), summary.groupby("board_index")
    columns = build_fit_columns(latest, formatter)
    board_indices = track.schedule.board_indices[-len(latest) :]
    due_counts = groups["actual"].count().loc[board_indices].to_numpy()
    covered_counts = groups["is_covered"].sum().loc[board_indices].to_numpy()
    previous_limits = groups["limit_0.5"].shift().to_numpy(float)[-len(latest) :]
    columns = {
        **{title: columns[title] for title in ("Board", "Best", "Forecast", "Horizon", "Chance of a record")},
        **_build_extension_column(track, latest),
        "Limit": columns["Limit"],
        "Limit one fit earlier": formatter.build_score_cells(previous_limits),
        "Forecasts that held": [
            Cell(f"{covered:,} of {due:,}", covered / due) if due else Cell()
            for covered, due in zip(covered_counts.tolist(), due_counts.tolist(), strict=True)
        ],
    }
    order = np.argsort(latest.table.statuses != "ok", kind="stable")
    rows = board_table.build_rows(
        columns, {"forecast missed": covered_counts < due_counts, **build_fit_tags(latest)}, order
    )
    for position, index in enumerate(order[:_MAX_BOARDS_WITH_FIGURES].tolist()):
        history = groups.get_group(board_indices[index])
        sentences, charts = _describe_board(track, latest[index], history), _build_charts(track, history)
        rows[position] = rows[position]._replace(sentences=sentences, charts=charts)
    sentences = ["The latest fit of each board. Choose a board to see how its estimates moved, or a heading to sort."]
    if len(latest) > _MAX_BOARDS_WITH_FIGURES:
        sentences.append(f"The first {_MAX_BOARDS_WITH_FIGURES} boards have figures.")
    return Section("Boards", sentences, table=board_table.build_table(columns, rows, "boards"))


def _build_extension_column(track: Track, fit: Fit) -> dict[str, list[Cell]]:
    gains = fit.table.answers.extensions.gain
    texts = [_format_gain(board, gain) for board, gain in zip(fit.table.histories.boards, gains.tolist(), strict=True)]
    return {f"Gain from {track.extension} more": build_cells(texts, gains)}


def _build_charts(track: Track, history: pd.DataFrame) -> list[Chart]:
    moves, extension = build_track_charts(track.boards[history["board_index"].iloc[0]], history, track.extension)
    return [replace(moves, title="The limit and the forecast at each fit"), extension]


def _describe_board(track: Track, latest: BoardFit, history: pd.DataFrame) -> list[str]:
    first, *rest = _formatting.format_summary(latest)
    row, sentences = history.iloc[-1], [first]
    if pd.notna(row["extension_gain"]):
        before, after = map(_formatting.format_probability, row[["chance_of_record", "extended_chance_of_record"]])
        gain = _format_gain(latest.board, row["extension_gain"])
        chance = f"stays at {after}" if before == after else f"goes from {before} to {after}"
        sentences.append(
            f"Extending that horizon by {track.extension} would gain {gain} on average. "
            f"The chance of a new record {chance}."
        )
    return [*sentences, _describe_coverage(track, history), *rest]


def _describe_extension(track: Track, latest: Fit) -> list[str]:
    answers = latest.table.answers
    if not answers.paths.is_present.any():
        return []
    extra_count = np.nansum(answers.extensions.chance_of_record - answers.paths.chance_of_record)
    return [f"Extending each horizon by {track.extension} would add about {max(extra_count, 0):,.1f} to that number."]


def _describe_coverage(track: Track, summary: pd.DataFrame) -> str:
    first, last = (
        track.schedule.format_cut(index) for index in track.schedule.snapshot_indices[summary.index[[0, -1]]]
    )
    text = f"Fitted every {track.schedule.every.text} from {first} to {last}."
    if due_count := summary["actual"].count():
        held = f"{summary['is_covered'].sum():,} of the {format_count(due_count, 'forecast')}"
        text += f" The 90% interval held the record in {held} whose horizon has passed."
    return text


def _format_gain(board: Board, gain: float) -> str:
    return _formatting.format_score(board, gain, gain) if gain == gain else ""
