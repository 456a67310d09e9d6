"""The reports of a designed rule and of a sweep."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from attainable._util.errors import InputError
from attainable.report._charts.chart import Chart
from attainable.report._charts.rule_charts import build_brier_comparison_chart, build_misreport_chart, build_ratio_chart
from attainable.report._pages.page import Cell, Page, Row, Section, Table
from attainable.scoring import Design, Rule, Sweep
from attainable.scoring._core.index_results import format_extra_error
from attainable.scoring._search import description

MAX_DETAILED_DESIGNS = 200

_QUESTION = "Which scoring rule makes forecasters most precise?"
_FORECASTS = (0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_TERMS = Section(
    "What the terms mean",
    (
        "The rule is proper: a forecaster expects the most by reporting what they believe. Without a budget it is "
        "scaled so that forecasting the prior's mean earns 0, and someone who knows each true probability expects 1.",
        "The index is proportional to the mean ℓ-th power of the error of a forecaster who gathers cheap evidence for "
        "as long as it pays. Lower is better. The closed-form optimum has the least error of all binary rules at the "
        "same expense, with no limit on losses and no floor on the cost of misreporting.",
    ),
)


def build_design_page(design: Design, notes: Sequence[str], budget: float | None) -> Page:
    design = design.with_budget(budget)
    summary = [*description.describe_design(design), *notes]
    return Page(_QUESTION, f"A rule for ℓ = {design.power:g}", summary, [*_build_sections(design), _TERMS])


def build_sweep_page(sweep: Sweep, notes: Sequence[str], budget: float | None) -> Page:
    if len(sweep) == 1:
        return build_design_page(sweep[0], notes, budget)
    if budget not in (None, sweep[0].budget):
        raise InputError("The ranks and ratios of a sweep depend on the budget. Pass it to scoring.sweep(budget=).")
    header, *texts = sweep.to_rows()
    columns = sweep.columns
    sort_values = {"ℓ": columns.power, "index": columns.log_index, "extra error": -columns.ratio}
    rows = [
        Row(
            [
                Cell(text, sort_values[title][index] if title in sort_values else None)
                for title, text in zip(header, row, strict=True)
            ]
        )
        for index, row in enumerate(texts)
    ]
    for index in islice(np.flatnonzero(columns.feasible).tolist(), MAX_DETAILED_DESIGNS):
        design = sweep[index]
        rows[index] = rows[index]._replace(sentences=description.describe_design(design), charts=_build_charts(design))
    sentences = [f"Extra error is a design's excess over {sweep.reference}. Choose a design for its figures."]
    if len(sweep) > MAX_DETAILED_DESIGNS:
        sentences.append(f"Only the first {MAX_DETAILED_DESIGNS} designs have figures.")
    table = Section("Designs", sentences, table=Table(_build_columns(header), rows, "designs", open_row_count=1))

    if sweep.has_one_case:
        summary = [
            f"The best of the {len(sweep)} families is {sweep[0].family}.",
            *description.describe_design(sweep[0]),
        ]
        sections = [table, *_build_sections(sweep[0])[1:]]
    else:
        summary, sections = _summarize_sweep(sweep), [Section(charts=[build_ratio_chart(sweep)]), table]
    return Page(_QUESTION, f"{len(sweep):,} designed rules", [*summary, *notes], [*sections, _TERMS])


def _summarize_sweep(sweep: Sweep) -> list[str]:
    columns = sweep.columns
    sentences = [f"{columns.converged.sum():,} of the {len(sweep):,} searches converged."]
    if np.isnan(columns.ratio).all():
        return sentences
    worst = sweep[int(np.nanargmin(np.where(columns.feasible, columns.ratio, np.inf)))]
    scale = "" if worst.budget is None else f" for payouts from 0 to {worst.budget:,g}"
    return [
        f"Under these rules, a forecaster's error is at most {format_extra_error(worst.ratio)} above that under "
        f"{sweep.reference}{scale}.",
        f"That is the {worst.family} family's excess at ℓ = {worst.power:g}, under the prior {worst.prior}.",
        *sentences,
    ]


def _build_charts(design: Design) -> list[Chart]:
    misreport_charts = [build_misreport_chart(design)] if isinstance(design.rule, Rule) else []
    return [build_brier_comparison_chart(design), *misreport_charts]


def _build_sections(design: Design) -> list[Section]:
    if design.cost is None:
        basis = "Error is the ℓ-th root of the index on this scale. Expected pay is that of a perfect forecaster"
    else:
        basis = f"Error and expected pay are those of the greedy expert at a cost of {design.cost:g} a flip"
    comparison = _build_table(description.build_comparison_rows(design))
    return [
        Section(charts=_build_charts(design)),
        Section("Beside the usual rules", [f"{basis}, for one question."], table=comparison),
        _build_entrant_section(design),
    ]


def _build_entrant_section(design: Design) -> Section:
    """It uses none of the page's other terms, so that an organiser can copy it into a tournament's rules."""
    rule, budget = design.rule, design.budget
    is_binary = isinstance(rule, Rule)
    belief, exaggerated = (0.7, 0.9) if isinstance(rule, Rule) else rule.build_sample_forecasts([0.7, 0.9])[:2]

    def compute_payout(outcome: object, forecast: object) -> float:
        arguments = {"outcome": np.asarray(outcome), "forecast": np.asarray(forecast)}
        return float(rule.reward(**arguments) if budget is None else rule.pay(**arguments, budget=budget))

    mean = rule.prior.mean
    request = "the probability that the event happens" if is_binary else "each outcome a probability"
    sentences = [
        f"For each question, give {request}. Once the outcome is known, the table shows what that forecast earns. "
        + ("A negative amount is a loss." if budget is None else f"A question pays from 0 to {budget:,g}."),
        "You earn the most, on average, by saying exactly what you believe. "
        f"If you believe {'70%' if is_binary else 'that outcome 1 has a 70% chance'} and say so, you can expect "
        f"{compute_payout(belief, belief):z,.4g}. If you say 90% instead, you can expect only "
        f"{compute_payout(belief, exaggerated):z,.4g}.",
        f"A question that you skip is paid as a forecast of {description.format_forecast(mean)}, which earns "
        f"{round(compute_payout(mean, mean), 9):z,.4g} on average. An honest forecast never expects less than a skip.",
    ]
    if not is_binary:
        sentences.append("In the table, the probability that is left is shared evenly among the other outcomes.")
    return Section("For entrants", sentences, table=_build_table(description.build_payout_rows(design, _FORECASTS)))


def _build_columns(header: Sequence[str]) -> list[str]:
    return [title[0].upper() + title[1:] if title.isascii() else title for title in header]


def _build_table(rows: list[list[str]]) -> Table:
    """From a header and rows of text, whose cells after the first are numbers."""

    def build_cell(text: str) -> Cell:
        return Cell(text.replace("inf", "∞").replace("-", "−"), float(text.replace(",", "").removesuffix("%")))

    body = [Row([Cell(label, index), *map(build_cell, texts)]) for index, (label, *texts) in enumerate(rows[1:])]
    return Table(_build_columns(rows[0]), body)
