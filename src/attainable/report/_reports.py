"""The HTML report of any result."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from attainable._util.atomic import validate_output_path
from attainable._util.errors import InputError
from attainable.records import Backtest, BacktestComparison, BoardFit, Fit, Track
from attainable.report._pages.backtest_page import build_backtest_page, build_comparison_page
from attainable.report._pages.fit_page import build_fit_page
from attainable.report._pages.page import Page
from attainable.report._pages.track_page import build_track_page

if TYPE_CHECKING:
    from attainable.scoring import Design, Sweep, Tournament


def write_report(
    result: "Fit | Backtest | BacktestComparison | Track | Design | Sweep | Tournament",
    path: str | os.PathLike[str],
    *,
    notes: Sequence[str] = (),
    budget: float | None = None,
    overwrite: bool = False,
) -> None:
    """Write one HTML file that leads with the answer, works offline and makes no requests.

    Args:
        result: From `records.fit`, `records.backtest`, `records.track`, `scoring.design`, `scoring.sweep` or
            `scoring.score_table`. Draws are not needed.
        path: The file.
        notes: Sentences to add. For leaderboards they say how the input was read, as `boards.notes` does.
        budget: For a design, restate its figures, tables and charts for payouts from 0 to this.
        overwrite: Replace the file if it exists.

    Example:
        >>> from attainable import records, report
        >>> report.write_report(records.fit(records.simulate().boards), "report.html")
    """
    validate_output_path(Path(path), overwrite)
    _build_page(result, notes, budget).write_html(Path(path), overwrite=overwrite)


def _build_page(result: object, notes: Sequence[str], budget: float | None) -> Page:
    if isinstance(result, Fit):
        return build_fit_page(result, notes)
    if isinstance(result, Backtest):
        return build_backtest_page(result, notes)
    if isinstance(result, BacktestComparison):
        return build_comparison_page(result, notes)
    if isinstance(result, Track):
        return build_track_page(result, notes)
    # The report of a fit should not wait for Optax to load.
    from attainable.report._pages.design_pages import build_design_page, build_sweep_page
    from attainable.report._pages.tournament_page import build_tournament_page
    from attainable.scoring import Design, Sweep, Tournament

    if isinstance(result, Tournament):
        return build_tournament_page(result, notes)
    if isinstance(result, Design):
        return build_design_page(result, notes, budget)
    if isinstance(result, Sweep):
        return build_sweep_page(result, notes, budget)
    hint = "Slice the fit, as in fit[3:4]" if isinstance(result, BoardFit) else "Give a fit, backtest or design"
    raise InputError(f"There is no report for a {type(result).__name__}. {hint}.")
