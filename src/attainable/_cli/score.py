"""`attainable score`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from attainable._cli import output
from attainable._cli.options import OverwriteOption, SeedOption, make_option
from attainable._cli.plotting import (
    ReportOption,
    make_plot_option,
    validate_plot_path,
    validate_report_path,
    write_plot,
)
from attainable._cli.reading import DateOrderOption, DecimalOption, SheetOption
from attainable._cli.rule_options import RULE_HELP, RuleOptions
from attainable._util.atomic import validate_output_path

if TYPE_CHECKING:
    from attainable.scoring import Tournament


def _make_table_option(usage: str, help: str) -> Any:
    return make_option(usage, help, "Reading the file")


@dataclass(frozen=True)
class TableArguments:
    """The options that describe the table. A command takes them as one parameter, through `expand_option_groups`."""

    outcome: Annotated[
        str | None,
        _make_table_option(
            "--outcome COL", "The outcomes. With --options it may be a 0/1 column for each, as COL,COL."
        ),
    ] = None
    forecast: Annotated[
        list[str] | None,
        _make_table_option("--forecast COL", "A column of probabilities. Repeatable. By default, all such columns."),
    ] = None
    question: Annotated[
        list[str] | None, _make_table_option("--question COL", "A column that identifies the question. Repeatable.")
    ] = None
    forecaster: Annotated[str | None, _make_table_option("--forecaster COL", "The column that names the person.")] = (
        None
    )
    option: Annotated[
        str | None, _make_table_option("--option COL", "In a table with a row for each option, the option's name.")
    ] = None
    options: Annotated[
        list[str] | None,
        _make_table_option("--options COL,COL,...", "One forecaster's column for each option. Repeatable."),
    ] = None
    ordered: Annotated[bool, _make_table_option("--ordered", "The options of each question are in order.")] = False
    time: Annotated[str | None, _make_table_option("--time COL", "When each forecast was made.")] = None
    questions: Annotated[
        Path | None, _make_table_option("--questions FILE", "A table with a row for each question, and its outcome.")
    ] = None
    weight: Annotated[str | None, _make_table_option("--weight COL", "The weight of each question.")] = None
    include: Annotated[
        list[str] | None,
        _make_table_option("--include NAME", "Keep a forecaster who would be rejected. Repeatable."),
    ] = None
    exclude: Annotated[
        list[str] | None, _make_table_option("--exclude NAME", "A forecaster to leave out. Repeatable.")
    ] = None
    percent: Annotated[bool, _make_table_option("--percent", "Forecasts run from 0 to 100.")] = False
    date_order: DateOrderOption = None
    sheet: SheetOption = None
    decimal: DecimalOption = None

    def to_keywords(self) -> dict[str, Any]:
        """The arguments of `score_table`. A comma in `--outcome` separates columns only beside `--options`."""
        option_sets = [text.split(",") for text in self.options or ()]
        outcome = self.outcome.split(",") if self.outcome and option_sets else self.outcome
        keywords = vars(self) | {"options": option_sets, "outcome": outcome}
        return {name: value for name, value in keywords.items() if value is not None}


def run_score(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The forecasts: a row for each question, forecast or person.")
    ],
    *,
    rule: Annotated[str, make_option("--rule NAME|FILE", RULE_HELP)],
    updates: Annotated[
        Literal["last", "average"] | None,
        make_option("--updates", "Score the last forecast of a question (the default), or average over time."),
    ] = None,
    budget: Annotated[float | None, make_option("--budget X", "The total to pay. No payout is then negative.")] = None,
    pay: Annotated[
        Literal["linear", "wagering"], make_option("--pay", "linear spends at most the budget, and wagering all of it.")
    ] = "linear",
    seed: SeedOption = 0,
    table: TableArguments,
    out: Annotated[Path | None, make_option("--out FILE", "Write everyone's results as CSV.")] = None,
    plot: Annotated[Path | None, make_plot_option("reliability and Murphy diagrams")] = None,
    report: ReportOption = None,
    overwrite: OverwriteOption = False,
    rule_options: RuleOptions,
) -> None:
    """Score, rank and pay the forecasters of a tournament."""
    if out:
        validate_output_path(out, overwrite)
    validate_plot_path(plot, overwrite)
    validate_report_path(report, overwrite)
    rule_options.configure_device()
    from attainable import scoring
    from attainable.scoring._core.builtin_rules import resolve_rule

    scoring_rule = resolve_rule(rule_options.load_rule("rule", rule), rule_options.load_single_prior())
    tournament = scoring.score_table(
        file, scoring_rule, updates=updates, budget=budget, pay=pay, seed=seed, **table.to_keywords()
    )
    for note in tournament.notes:
        output.print_stderr(note)
    _write_outputs(tournament, out, plot, report, overwrite)
    if rule_options.json:
        rule_options.print_json(tournament.to_dict() | {"rule": rule})
    else:
        output.print_table(tournament.to_preview_rows())
        rule_options.print_footer("", *tournament.format_summary())


def _write_outputs(
    tournament: "Tournament", out: Path | None, plot: Path | None, report: Path | None, overwrite: bool
) -> None:
    if out:
        from attainable.files._spreadsheet import write_csv

        write_csv(tournament.to_frame(), out, overwrite=overwrite)
        output.print_stderr(f"Wrote {out}.")
    if plot:
        from attainable.report._charts.forecaster_charts import build_murphy_chart, build_reliability_chart

        write_plot([build_reliability_chart(tournament), build_murphy_chart(tournament)], plot)
    if report:
        from attainable.report._pages.tournament_page import build_tournament_page

        build_tournament_page(tournament).write_html(report, overwrite=overwrite)
        output.print_stderr(f"Wrote {report}.")
