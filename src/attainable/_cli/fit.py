"""`attainable fit`."""

from typing import TYPE_CHECKING

from attainable._cli import output
from attainable._cli.fitting import FitOptions, describe_run, get_single_model
from attainable._cli.plotting import REPORT_NAME, PlotOptions, write_board_report
from attainable._cli.reading import InputOptions

if TYPE_CHECKING:
    from attainable.records import Fit


def run_fit(reading: InputOptions, fitting: FitOptions, figures: PlotOptions) -> None:
    """Estimate each board's best attainable score, and forecast its record."""
    boards = fitting.load_boards(reading)
    model_name, settings = get_single_model(fitting.prepare_models(reading, len(boards)))
    figures.validate_outputs(boards, fitting.overwrite)
    from attainable.records._jobs import Job

    writers = {REPORT_NAME: lambda fit, path: write_board_report(fit, boards, path)}
    result = fitting.run_job(Job.from_boards(boards, settings), boards, writers)
    if not fitting.is_primary_process:
        return
    figures.write_figures(result, boards)
    print_fit(model_name, result, fitting.json)
    if not fitting.json:
        fitting.print_footer(model_name, result)


def print_fit(model_name: str, fit: "Fit", as_json: bool) -> None:
    from attainable.records import _formatting

    if as_json:
        output.print_json(describe_run(model_name, fit) | {"boards": fit.to_dicts()})
        return
    if len(fit) == 1:
        output.print_stdout(repr(fit))
        return
    header, *rows = _formatting.build_preview_rows(fit)
    output.print_stdout(f"{_formatting.format_overview(fit)}\n90% intervals:")
    output.print_table([header, *rows])
    if len(ranking := fit.rank_by_target()):
        output.print_stdout("The chance of each target, and when it is reached if it can be, soonest first:")
        output.print_table(_formatting.build_ranking_rows(fit, ranking))
    if len(fit) > len(rows):
        output.print_stdout(f"And {len(fit) - len(rows):,} more, which --json and --out list.")
