"""The reports of a backtest, and of a comparison of models by backtest."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from attainable._util.formatting import format_count
from attainable.records import Backtest, BacktestComparison, BoardFit, _formatting
from attainable.records._backtest_metrics import BASELINES
from attainable.report._charts.checks import build_calibration_chart, build_model_calibration_chart
from attainable.report._pages import board_table
from attainable.report._pages.cells import CellFormatter, build_cells, format_status
from attainable.report._pages.page import Cell, Page, Row, Section, Table

_INSIDE, _GAINED_MORE, _GAINED_LESS = "inside the interval", "gained more than forecast", "gained less than forecast"


def build_backtest_page(backtest: Backtest, notes: Sequence[str]) -> Page:
    fit, summary = backtest.fit, backtest.summary()
    outcomes = _classify_outcomes(backtest, summary)

    def describe_board(index: int) -> list[str]:
        first, *rest = _formatting.format_summary(fit[index])
        outcome = _format_outcome(fit[index], summary.iloc[index], outcomes[index])
        return [outcome, f"At the cut: {first[0].lower()}{first[1:]}", *rest]

    question = f"Did the forecasts hold? A backtest, cut at {backtest.cut.text}"
    baselines, appendix, footer = (
        _build_baselines(backtest),
        board_table.build_appendix(notes),
        board_table.format_footer(fit),
    )
    if len(fit) == 1:
        figures = Section(charts=board_table.build_titled_charts(fit[0], backtest.boards[0]))
        return Page(question, fit[0].board.name, describe_board(0), [figures, *baselines, *appendix], footer)
    tags = {
        "forecast held: inside the interval": outcomes == _INSIDE,
        "forecast missed": (outcomes == _GAINED_MORE) | (outcomes == _GAINED_LESS),
        **{f"missed: {outcome}": outcomes == outcome for outcome in (_GAINED_MORE, _GAINED_LESS)},
        "beat the limit": summary["beaten"].eq(True).to_numpy(),
        "without an estimate": ~fit.table.answers.has_estimate,
        **board_table.build_status_tags(summary["status"].to_numpy(object), "left out"),
    }
    columns, final_scores = _build_columns(backtest, summary, outcomes), summary["final"].to_numpy(float)
    boards = board_table.build_board_section(fit, columns, tags, describe_board, backtest.boards, final_scores)
    counts, *findings = backtest.format_sentences()
    calibration = [Section(charts=[build_calibration_chart(backtest)])] if findings else []
    title, sentences = format_count(len(fit), "leaderboard"), [*findings[:1], format_status(counts), *findings[1:]]
    return Page(question, title, sentences, [*calibration, *baselines, boards, *appendix], footer)


def build_comparison_page(comparison: BacktestComparison, notes: Sequence[str]) -> Page:
    comparison = _strip_directories(comparison)
    first = next(iter(comparison.backtests.values()))
    best, *others = comparison.summary().to_dict("records")
    sentences = ["No board can be evaluated under every model."]
    if best["judged"]:
        sentences = [
            f"{best['model']} forecast best, with a pinball loss of {best['loss']:.4f} on "
            f"{format_count(best['judged'], 'board')}. Its 90% interval held the final record on "
            f"{best['forecast_covered']:.0%} of them.",
            *(
                f"The loss of {row['model']} was higher by {row['loss_difference']:.4f}"
                + (f", with a standard error of {row['loss_difference_error']:.4f}." if row["judged"] > 1 else ".")
                for row in others
            ),
        ]
    header, *rows = comparison.to_rows()
    models = Table([title.capitalize() for title in header], [Row(list(map(Cell, row))) for row in rows])
    names = first.fit.table.names
    columns = {"Board": build_cells(names)}
    for name, backtest in comparison.backtests.items():
        summary = backtest.summary()
        columns[f"Loss of {name}"] = _build_loss_cells(
            summary["loss"].to_numpy(float), _classify_outcomes(backtest, summary)
        )
    boards = Table(list(columns), board_table.build_rows(columns, {}, np.arange(len(names))), "boards")
    sections = [
        Section("Models", table=models),
        Section(charts=[build_model_calibration_chart(comparison.backtests)]),
        Section("Boards", table=boards),
        *board_table.build_appendix(notes),
    ]
    question = f"Which model forecasts best? A backtest, cut at {first.cut.text}"
    title = f"{format_count(len(rows), 'model')} on {format_count(len(names), 'leaderboard')}"
    return Page(question, title, sentences, sections, f"Sampled on {first.fit.device}.")


def _strip_directories(comparison: BacktestComparison) -> BacktestComparison:
    """A model's name can be a `FILE.py:NAME`, and a report holds no local directory names."""
    backtests: dict[str, Backtest] = {}
    for name, backtest in comparison.backtests.items():
        file_name = PurePath(name).name if ".py:" in name else name
        backtests[f"{file_name} ({len(backtests) + 1})" if file_name in backtests else file_name] = backtest
    return BacktestComparison(backtests)


def _classify_outcomes(backtest: Backtest, summary: pd.DataFrame) -> Shaped[np.ndarray, " board"]:
    """Compare each final record with its 90% forecast interval. A board that was not evaluated gets ""."""
    histories, answers = backtest.fit.table.histories, backtest.fit.table.answers
    gained_more = histories.sign * (summary["final"].to_numpy(float) - answers.paths.quantiles[:, -1].mean(axis=1)) < 0
    conditions = [~backtest.is_evaluated, summary["forecast_covered"].eq(True).to_numpy(), gained_more]
    return np.select(conditions, ["", _INSIDE, _GAINED_MORE], _GAINED_LESS).astype(object)


def _build_columns(
    backtest: Backtest, summary: pd.DataFrame, outcomes: Shaped[np.ndarray, " board"]
) -> dict[str, list[Cell]]:
    table, formatter = backtest.fit.table, CellFormatter(backtest.fit)
    counts, totals = table.histories.submission_count, summary["submissions"] + summary["later_submissions"]
    forecasts = formatter.build_interval_cells(table.answers.paths.quantiles[:, -1])
    statuses = summary["status"].tolist()
    for index in np.flatnonzero(~backtest.is_evaluated).tolist():
        forecasts[index] = Cell("left out", None, format_status(statuses[index]))
    return {
        "Board": build_cells(table.names),
        "Best at the cut": formatter.build_score_cells(
            table.histories.best, formatter.format_dates(table.histories.as_of)
        ),
        "Forecast": forecasts,
        "Final record": formatter.build_score_cells(summary["final"].to_numpy(float)),
        "Outcome": [
            Cell(outcome and ("held" if outcome == _INSIDE else "missed"), None, outcome) for outcome in outcomes
        ],
        "Loss": _build_loss_cells(
            summary["loss"].to_numpy(float), np.where(summary["beaten"].eq(True), "beat the limit", "")
        ),
        "Submissions at the cut": build_cells(
            map("{:,}".format, counts.tolist()), counts, map("of {:,}".format, totals)
        ),
    }


def _build_loss_cells(losses: Float[np.ndarray, " board"], subtitles: Shaped[np.ndarray, " board"]) -> list[Cell]:
    return build_cells([f"{loss:.4f}" if loss == loss else "" for loss in losses.tolist()], losses, subtitles.tolist())


def _format_outcome(result: BoardFit, row: pd.Series, outcome: str) -> str:
    if not row["later_submissions"]:
        return "Nothing came after the cut, so there is no forecast to evaluate."
    text = (
        f"After {format_count(row['later_submissions'], 'more submission')}, "
        f"the record stood at {_formatting.format_result_score(result, row['final'])}"
    )
    if not outcome:
        return f"{text}."
    if outcome == _INSIDE:
        return f"The forecast held. {text}, inside the 90% interval."
    limit = ", and passed the optimistic end of the limit" if row["beaten"] else ""
    return f"The forecast missed. {text}: it {outcome}{limit}."


def _build_baselines(backtest: Backtest) -> list[Section]:
    if not (scores := backtest.scores)["judged"]:
        return []
    losses = {"This model": scores["loss"]}
    losses |= {BASELINES[name].capitalize(): loss for name, loss in scores["baselines"].items()}
    rows = [Row([Cell(name), Cell(f"{loss:.4f}", loss)]) for name, loss in losses.items()]
    return [Section("Against simple forecasts", table=Table(["Forecast", "Pinball loss"], rows))]
