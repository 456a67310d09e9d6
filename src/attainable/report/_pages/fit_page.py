"""The report of a fit. It leads with the forecast."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Shaped

from attainable._util.formatting import format_count
from attainable.records import Fit, _formatting
from attainable.report._charts.targets import MIN_DATED_CHANCE, build_target_chart
from attainable.report._pages import board_table
from attainable.report._pages.board_table import Tags
from attainable.report._pages.cells import (
    CellFormatter,
    build_cells,
    build_probability_cells,
    format_status,
)
from attainable.report._pages.page import Cell, Page, Section, Table

_QUESTION = "How good will the score get?"
_AT_LIMIT = "probably at the limit"


def build_fit_page(fit: Fit, notes: Sequence[str]) -> Page:
    def describe_board(index: int) -> list[str]:
        return [*_formatting.format_summary(fit[index]), *board_table.format_diagnostics(fit[index])]

    appendix, footer = board_table.build_appendix(notes), board_table.format_footer(fit)
    if len(fit) == 1:
        figures = Section(charts=board_table.build_titled_charts(fit[0], None))
        return Page(_QUESTION, fit[0].board.name, _formatting.format_summary(fit[0]), [figures, *appendix], footer)
    formatter = CellFormatter(fit)
    boards = board_table.build_board_section(
        fit, build_fit_columns(fit, formatter), build_fit_tags(fit), describe_board
    )
    title = format_count(len(fit), "leaderboard")
    return Page(_QUESTION, title, summarize_fit(fit), [*build_target_sections(fit), boards, *appendix], footer)


def summarize_fit(fit: Fit) -> list[str]:
    """Return the sentences that lead a report of several boards."""
    answers, sentences = fit.table.answers, []
    paths, targets = answers.paths, answers.targets
    if forecast_count := int(paths.is_present.sum()):
        chances, horizon_dates = paths.chance_of_record[paths.is_present], paths.dates[paths.is_present, -1]
        days = list(np.unique(horizon_dates[~np.isnat(horizon_dates)].astype("M8[D]")))
        counts = np.unique(paths.ahead[paths.is_present, -1])
        if len(days) == 1 and not np.isnat(horizon_dates).any():
            horizon = f"By {days.pop()}"
        elif len(counts) == 1:
            horizon = f"After {format_count(counts[0], 'more submission')}"
        elif (paths.ahead[:, -1] == fit.table.histories.submission_count)[paths.is_present].all():
            horizon = "After as many submissions again"
        else:
            horizon = "By their horizons"
        boards, likeliest = format_count(forecast_count, "board"), np.nanargmax(paths.chance_of_record)
        sentences += [
            f"{horizon}, about {chances.sum():,.0f} of {boards} should set a new record.",
            f"The chance of a new record runs from {_formatting.format_probability(chances.min())} to "
            f"{_formatting.format_probability(chances.max())}, and is highest on {fit.table.names[likeliest]}.",
        ]
        if days:
            sentences.append(
                f"The horizons fall {f'on {days[0]}' if len(days) == 1 else f'between {days[0]} and {days[-1]}'}."
            )
    if target_count := int(targets.is_present.sum()):
        is_pending = targets.is_present & ~targets.reached
        sentences.append(
            f"The target has been reached on {targets.reached.sum():,} of {format_count(target_count, 'board')}. "
            f"It will probably be reached on {(is_pending & (targets.chance_by_horizon >= 0.5)).sum():,} more by the "
            f"horizon, and on {(is_pending & (targets.chance_ever >= 0.5)).sum():,} with no deadline."
        )
    return [*sentences, format_status(_formatting.format_overview(fit))]


def build_fit_columns(fit: Fit, formatter: CellFormatter) -> dict[str, list[Cell]]:
    table = fit.table
    histories, answers, paths = table.histories, table.answers, table.answers.paths
    record_dates = formatter.format_dates(histories.records.dates[histories.best_record])
    best_subtitles = map(_format_submission, answers.best_label, record_dates)
    forecasts = formatter.build_interval_cells(paths.quantiles[:, -1])
    for index in np.flatnonzero(~answers.has_estimate).tolist():
        forecasts[index] = Cell("no estimate", None, format_status(table.statuses[index]))
    columns = {
        "Board": build_cells(table.names),
        "Best": formatter.build_score_cells(histories.best, best_subtitles),
        "Forecast": forecasts,
        "Horizon": _build_horizon_cells(fit, formatter),
        "Chance of a record": build_probability_cells(paths.chance_of_record),
    }
    if (gains := answers.significant_gains).is_present.any():
        scores = formatter.format_scores(np.where(gains.is_present, gains.score, np.nan))
        subtitles = [score and f"to {score}" for score in scores]
        columns["Chance of a significant gain"] = build_probability_cells(gains.chance_by_horizon, subtitles)
    sources = np.where(answers.has_estimate, np.where(answers.limit_determined, "data", "prior"), "")
    at_limit = np.where(answers.chance_at_limit > 0.5, _AT_LIMIT, "")
    columns["Limit"] = formatter.build_interval_cells(answers.limit)
    columns["Limit set by"] = build_cells(sources.tolist(), None, at_limit.tolist())
    if any(answers.kind):
        probabilities = build_probability_cells(answers.kind_probabilities.max(axis=1))
        kinds = [format_status(kind or "") for kind in answers.kind]
        columns["Kind"] = build_cells(kinds, None, [cell.text for cell in probabilities])
    counts = histories.submission_count
    return columns | {
        "Submissions": build_cells(
            map("{:,}".format, counts.tolist()),
            counts,
            [format_count(count, "record") for count in histories.submitted_record_count.tolist()],
        ),
    }


def build_fit_tags(fit: Fit) -> Tags:
    answers = fit.table.answers
    return {
        "new record likely": answers.paths.chance_of_record > 0.5,
        "with an estimate": answers.has_estimate,
        "limit determined by the data": answers.limit_determined,
        "limit not determined": answers.has_estimate & ~answers.limit_determined,
        _AT_LIMIT: answers.chance_at_limit > 0.5,
        **{f"kind: {format_status(kind)}": answers.kind == kind for kind in _formatting.KIND_DESCRIPTIONS},
        **board_table.build_status_tags(fit.table.statuses),
    }


def _format_submission(label: str | None, date: str) -> str:
    return ", ".join(filter(None, [_formatting.format_name(label), date])) if label else date


def _build_horizon_cells(fit: Fit, formatter: CellFormatter) -> list[Cell]:
    paths = fit.table.answers.paths
    dates = np.where(paths.is_present, paths.dates[:, -1], np.datetime64("NaT", "us"))
    return _build_date_cells(dates, np.where(paths.is_present, paths.ahead[:, -1], np.nan), formatter)


def _build_date_cells(
    dates: Shaped[np.ndarray, " board"], counts: Shaped[np.ndarray, " board"], formatter: CellFormatter
) -> list[Cell]:
    """Show a date with its count of further submissions, or the count alone. Dates sort before counts."""
    date_texts = formatter.format_dates(dates)
    count_texts = [f"+{format_count(int(count), 'submission')}" if count == count else "" for count in counts.tolist()]
    values = np.where(np.isnat(dates), counts, (dates - np.datetime64("9999-12-31")) / np.timedelta64(1, "D"))
    texts = [date or count for date, count in zip(date_texts, count_texts, strict=True)]
    return build_cells(texts, values, [date and count for date, count in zip(date_texts, count_texts, strict=True)])


def build_target_sections(fit: Fit) -> list[Section]:
    """Return the section that ranks the boards by when they reach their targets, if any board has an answer."""
    if not (targets := fit.table.answers.targets).is_present.any():
        return []
    formatter, order = CellFormatter(fit), fit.rank_by_target()["index"].to_numpy()
    earliest, median, latest = map(formatter.format_dates, targets.dates.T)
    has_latest = np.diff(targets.dates)[:, 1] <= np.timedelta64(_formatting.MAX_REPORTED_DAYS, "D")
    ranks = np.zeros(len(fit))
    ranks[order] = np.arange(1, len(order) + 1)
    when = _build_date_cells(targets.dates[:, 1], targets.wait_submissions, formatter)
    for index in order.tolist():
        if targets.reached[index]:
            subtitle = _format_submission(targets.reached_label[index], median[index])
            when[index] = Cell("reached", when[index].value, subtitle)
        elif not targets.is_present[index]:
            when[index] = Cell("no estimate", None, format_status(fit.table.statuses[index]))
        elif not when[index].text or targets.chance_ever[index] < MIN_DATED_CHANCE:
            when[index] = Cell("not foreseeable")
        elif median[index]:
            subtitle = f"{earliest[index]} to {latest[index]}" if has_latest[index] else f"{earliest[index]} onwards"
            when[index] = when[index]._replace(subtitle=subtitle)
    is_pending = targets.is_present & ~targets.reached
    columns = {
        "Board": build_cells(fit.table.names),
        "Rank": build_cells(map("{:,.0f}".format, ranks.tolist()), ranks),
        "Target": build_cells(formatter.format_scores(targets.score, exact=True), targets.score),
        "When": when,
        "Chance by the horizon": build_probability_cells(np.where(is_pending, targets.chance_by_horizon, np.nan)),
        "Chance ever": build_probability_cells(np.where(is_pending, targets.chance_ever, np.nan)),
    }
    tags = {
        "target reached": targets.reached,
        "probably reachable": is_pending & (targets.chance_ever >= 0.5),
        "probably out of reach": is_pending & (targets.chance_ever < 0.5),
    }
    table = Table(list(columns), board_table.build_rows(columns, tags, order), "targets")
    sentences = [
        "Boards that have reached their target come first, then those that probably can, by date, then the rest, by "
        "their chance. A future date is the median, with its 90% interval, given that the target can be reached."
    ]
    return [
        Section(
            "When will each board reach its target?", sentences, [replace(build_target_chart(fit), title="")], table
        )
    ]
