"""What the reports of fits, backtests and tracks share: the table of boards, the appendix and the footer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float, Shaped

from attainable._boards import Board
from attainable._util.formatting import format_count
from attainable.records import BoardFit, Fit
from attainable.records._formatting import KIND_DESCRIPTIONS
from attainable.report._charts.chart import Chart
from attainable.report._charts.progress import MAX_DOTS, build_board_charts
from attainable.report._pages.cells import CellFormatter, format_status
from attainable.report._pages.compact_figures import build_compact_figures
from attainable.report._pages.page import Cell, Row, Section, Table

MAX_FULL_REPORT_BOARDS = 500  # a report of more boards gives full figures only to its first page of rows
FIRST_PAGE_ROW_COUNT = 50
MAX_COMPACT_FIGURES = 20_000
_MAX_OPEN_ROWS = 3
_MAX_DOTS_PER_PAGE = 500_000

Tags = Mapping[str, Bool[np.ndarray, " board"]]

_TERMS = (
    "The forecast is of the record at a given horizon. It usually stops short of the limit, and never passes it.",
    "The limit is the best score attainable on this test set by entrants like these. It is not the Bayes error: a new "
    "kind of method, or overfitting to a public test set, can pass it.",
    "A 90% interval runs from the 5% quantile to the 95% quantile, and a 50% interval from the 25% to the 75%.",
    "Where the horizon is a number of submissions, its date assumes the recent rate of submissions.",
    "A board's kind is the process that its scores favour, if the model infers one. "
    + " ".join(f"{format_status(kind).capitalize()}: {text}." for kind, text in KIND_DESCRIPTIONS.items()),
)


def build_board_section(
    fit: Fit,
    columns: Mapping[str, list[Cell]],
    tags: Tags,
    describe_board: Callable[[int], list[str]],
    full_boards: Sequence[Board] | None = None,
    final_scores: Float[np.ndarray, " board"] | None = None,
) -> Section:
    """List every board of `fit`, those with an estimate first. A backtest adds `full_boards` and `final_scores`."""
    table = fit.table
    order = np.argsort(table.statuses != "ok", kind="stable")
    rows = build_rows(columns, tags, order)
    full_count = len(fit) if len(fit) <= MAX_FULL_REPORT_BOARDS else FIRST_PAGE_ROW_COUNT
    max_dots = min(MAX_DOTS, _MAX_DOTS_PER_PAGE // full_count)
    for position, index in enumerate(order.tolist()):
        if position < full_count:
            charts = build_titled_charts(fit[index], None if full_boards is None else full_boards[index], max_dots)
            rows[position] = rows[position]._replace(sentences=describe_board(index), charts=charts)
        elif reason := table.reasons[index]:
            rows[position] = rows[position]._replace(sentences=[f"No estimate. {reason}"])

    sentences = [
        "Estimates are medians, with 90% intervals below. Choose a board for its figure, or a heading to sort."
    ]
    template = None
    if full_count < len(fit):
        indices = order[:MAX_COMPACT_FIGURES]
        subset = Fit(table.select_boards(indices))
        finals = None if final_scores is None else final_scores[indices]
        template = build_compact_figures(subset, CellFormatter(subset).format_scores, finals)
        others = "The rest" if len(indices) == len(fit) else f"The next {len(indices) - full_count:,}"
        sentences.append(
            f"With more than {MAX_FULL_REPORT_BOARDS:,} boards, the first {full_count} have full figures. "
            f"{others} have a simpler one, without the submissions or the check against the model."
        )
    return Section("Boards", sentences, table=build_table(columns, rows, "boards")._replace(figure_template=template))


def build_rows(columns: Mapping[str, list[Cell]], tags: Tags, order: Shaped[np.ndarray, " row"]) -> list[Row]:
    """Transpose the columns of cells and of tags, and put the rows in `order`."""
    cells = list(zip(*columns.values(), strict=True))
    flags = np.reshape(list(tags.values()), (len(tags), len(cells))).T.tolist()
    return [Row(cells[index], (), (), list(compress(tags, flags[index]))) for index in order.tolist()]


def build_table(columns: Mapping[str, list[Cell]], rows: list[Row], row_noun: str) -> Table:
    return Table(list(columns), rows, row_noun, len(rows) if len(rows) <= _MAX_OPEN_ROWS else 1)


def build_status_tags(statuses: Shaped[np.ndarray, " board"], prefix: str = "without an estimate") -> Tags:
    """Return a tag for the boards whose status is not "ok", and one for each such status."""
    tags = {f"{prefix}: {format_status(status)}": statuses == status for status in sorted(set(statuses) - {"ok"})}
    return {prefix: statuses != "ok", **tags}


def build_titled_charts(result: BoardFit, full_board: Board | None, max_dots: int = MAX_DOTS) -> list[Chart]:
    """The page already names the board, so each title says what the chart shows."""
    titles = "The record, its forecast and its limit", "The data against the model"
    charts = build_board_charts(result, full_board, include_check=True, max_dots=max_dots)
    return [replace(chart, title=title) for chart, title in zip(charts, titles, strict=False)]


def build_appendix(notes: Sequence[str]) -> list[Section]:
    return [Section("What the terms mean", _TERMS), *([Section("How the input was read", notes)] if notes else [])]


def format_diagnostics(result: BoardFit) -> list[str]:
    if (posterior := result.posterior) is None:
        return []
    divergences = format_count(posterior.divergences, "divergence")
    return [f"Sampling: R-hat {posterior.r_hat:.3f}, {posterior.ess:,.0f} effective draws, {divergences}."]


def format_footer(fit: Fit) -> str:
    model = fit.settings.model
    priors = "".join(f" Prior on {name}: {prior}." for name, prior in model.user_priors.items())
    settings = f"The {model.name} model, sampled on {fit.device} with seed {fit.settings.seed}.{priors}"
    return " ".join([settings, *(format_diagnostics(fit[0]) if len(fit) == 1 else [])])
