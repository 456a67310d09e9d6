"""The report of a tournament: its standings, and each forecaster's calibration."""

from collections.abc import Sequence

from attainable._util.formatting import format_count
from attainable.report._charts.forecaster_charts import build_murphy_chart, build_rank_chart, build_reliability_chart
from attainable.report._pages.page import Cell, Page, Row, Section, Table
from attainable.scoring import ForecasterResult, Tournament

MAX_CHARTED_COUNT = 30

_COLUMNS = ("Forecaster", "Rank", "Chance of first", "Payout", "Answered", "Loss", "Miscal.")
_TERMS = Section(
    "What the terms mean",
    (
        "The rank follows the payout, which covers every scored question. A skipped question is paid as an "
        "uninformed forecast, so an honest forecast never has a lower expected payout than a skip.",
        "The rank's 90% interval and the chance of being first come from resampling the questions with replacement. "
        "They show how much the standings depend on which questions were asked. They assume independent questions.",
        "Loss is the mean over the questions that a person answered, and lower is better. It equals miscalibration "
        "minus discrimination plus uncertainty. Miscalibration (miscal.) is the part that recalibration would "
        "remove. It is above 0 by chance alone: its band is the range for a calibrated forecaster, 90% of the time.",
    ),
)


def build_tournament_page(tournament: Tournament, notes: Sequence[str] = ()) -> Page:
    forecaster_count = len(tournament.forecasters)
    rows = [
        _build_row(tournament, result, index < MAX_CHARTED_COUNT) for index, result in enumerate(tournament.standings)
    ]
    limit = [f"The first {MAX_CHARTED_COUNT} rows have a reliability diagram."] * (forecaster_count > MAX_CHARTED_COUNT)
    first_chart = build_rank_chart(tournament) if forecaster_count > 1 else build_murphy_chart(tournament)
    sections = [
        Section(charts=[first_chart, build_reliability_chart(tournament)]),
        Section("Standings", limit, table=Table(_COLUMNS, rows, "forecasters")),
        _TERMS,
    ]
    if tournament.notes or notes:
        sections.append(Section("How the input was read", list(dict.fromkeys([*tournament.notes, *notes]))))
    title = f"Standings of {format_count(forecaster_count, 'forecaster')}"
    return Page("Who forecast best, and how much of it is luck?", title, tournament.format_summary(), sections)


def _build_row(tournament: Tournament, result: ForecasterResult, has_chart: bool) -> Row:
    cells = [
        Cell(result.name),
        Cell(f"{result.rank:,}", result.rank, result.format_rank_interval()),
        Cell(f"{result.chance_first:.1%}", result.chance_first),
        Cell(tournament.format_payout(result.payout), result.payout),
        Cell(f"{result.answered:,}", result.answered),
    ]
    if (score := result.score) is None:
        return Row([*cells, Cell(), Cell()], [f"{result.name} has no forecast of a scored question."])
    lower, upper = score.miscalibration_band
    cells += [
        Cell(f"{score.loss:z.4f}", score.loss),
        Cell(f"{score.miscalibration:.4f}", score.miscalibration, f"band {lower:.3f}–{upper:.3f}"),
    ]
    sentences = [
        f"{result.name} answered {result.answered:,} of {format_count(tournament.question_count, 'question')}, "
        f"with a coverage of {result.coverage:.0%}.",
        f"Loss {score.loss:z.4f} = miscalibration {score.miscalibration:.4f} − discrimination "
        f"{score.discrimination:.4f} + uncertainty {score.uncertainty:.4f}.",
    ]
    return Row(cells, sentences, [build_reliability_chart({result.name: score})] if has_chart else ())
