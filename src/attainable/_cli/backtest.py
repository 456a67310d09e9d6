"""`attainable backtest`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from attainable._cli import output
from attainable._cli.fitting import FitOptions, describe_run, get_single_model
from attainable._cli.options import make_option
from attainable._cli.plotting import REPORT_NAME, PlotOptions, write_board_report
from attainable._cli.reading import InputOptions
from attainable._util.errors import InputError

if TYPE_CHECKING:
    from attainable._boards import Boards
    from attainable.records import Backtest, Fit
    from attainable.records._settings import Settings
    from attainable.records._spans import Span


def run_backtest(
    reading: InputOptions,
    cut: Annotated[str, make_option("--cut 28d|50%|DATE", "Fit the rows up to here, and forecast the rest.")],
    fitting: FitOptions,
    figures: PlotOptions,
) -> None:
    """Forecast each board from its early rows, and score that against what followed."""
    boards = fitting.load_boards(reading)
    settings_by_model = fitting.prepare_models(reading, len(boards))
    figures.validate_outputs(boards, fitting.overwrite, has_overview=True)
    from attainable.records._spans import Span

    span = Span.parse_cut(cut, "--cut", reading.date_order)
    if len(settings_by_model) > 1:
        _compare_models(boards, settings_by_model, span, fitting, figures)
        return
    model_name, settings = get_single_model(settings_by_model)
    result = _run_model(boards, span, settings, fitting)
    if not fitting.is_primary_process:
        return
    figures.write_figures(result, boards)
    if fitting.json:
        output.print_json(describe_run(model_name, result.fit) | result.to_dict())
        return
    output.print_stdout(repr(result))
    fitting.print_footer(model_name, result.fit)


def _run_model(boards: "Boards", cut: "Span", settings: "Settings", fitting: FitOptions) -> "Backtest":
    from attainable.records._backtests import Backtest, plan_backtest

    job, full_boards = plan_backtest(list(boards), cut, settings)

    def write_table(fit: "Fit", path: Path) -> None:
        from attainable.files._spreadsheet import write_csv

        write_csv(Backtest(cut, fit, full_boards).summary(), path)

    writers = {
        "backtest.csv": write_table,
        REPORT_NAME: lambda fit, path: write_board_report(Backtest(cut, fit, full_boards), boards, path),
    }
    return Backtest(cut, fitting.run_job(job, boards, writers), full_boards)


def _compare_models(
    boards: "Boards", settings_by_model: "dict[str, Settings]", cut: "Span", fitting: FitOptions, figures: PlotOptions
) -> None:
    """With --out, each model's results go to a subdirectory that is named after it."""
    from attainable.files._run_outputs import (
        COMPARISON_NAME,
        RUN_NAME,
        remove_outputs,
        validate_outputs,
        write_comparison_manifest,
    )
    from attainable.files._spreadsheet import write_csv
    from attainable.records import BacktestComparison

    directory_names = [re.sub(r"\W", "_", name.rpartition(":")[2]) for name in settings_by_model]
    file_names = [COMPARISON_NAME, REPORT_NAME, RUN_NAME]
    if fitting.out is not None:
        if len({name.lower() for name in directory_names}) < len(directory_names):
            raise InputError(f"Two models would share a subdirectory of --out: {directory_names}. Rename one class.")
        stale_paths = validate_outputs(fitting.out, file_names + directory_names, fitting.overwrite)
    backtests = {
        name: _run_model(boards, cut, settings, replace(fitting, out=fitting.out and fitting.out / directory_name))
        for (name, settings), directory_name in zip(settings_by_model.items(), directory_names, strict=True)
    }
    if not fitting.is_primary_process:
        return
    comparison, fit = BacktestComparison(backtests), next(iter(backtests.values())).fit
    if fitting.out is not None:
        write_csv(comparison.summary(), fitting.out / COMPARISON_NAME, overwrite=fitting.overwrite)
        write_board_report(comparison, boards, fitting.out / REPORT_NAME)
        remove_outputs(fitting.out, stale_paths)
        write_comparison_manifest(fitting.out, file_names, directory_names)
    figures.write_figures(comparison, boards)
    if fitting.json:
        output.print_json({"seed": fitting.seed, "device": fit.device} | comparison.to_dict())
        return
    output.print_stdout(f"Cut at {cut.text}, on the boards that every model can evaluate. A lower loss is better.")
    output.print_table(comparison.to_rows())
    output.print_stdout(f"Sampled on {fit.device}." + (f" Results are in {fitting.out}." if fitting.out else ""))
