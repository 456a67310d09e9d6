"""`attainable track`."""

from pathlib import Path
from typing import Annotated

from attainable._cli import output
from attainable._cli.fitting import FitOptions, describe_run, get_single_model
from attainable._cli.options import make_option
from attainable._cli.plotting import REPORT_NAME, PlotOptions, write_board_report
from attainable._cli.reading import InputOptions


def run_track(
    reading: InputOptions,
    every: Annotated[str, make_option("--every 7d|10%", "The interval between fits, counted back from the last row.")],
    fitting: FitOptions,
    figures: PlotOptions,
    extend: Annotated[
        str | None,
        make_option("--extend 7d|10%", "Show what a horizon this much later would gain. By default --every."),
    ] = None,
) -> None:
    """Refit at regular dates, and show how the limit and the forecast moved beside what happened."""
    boards = fitting.load_boards(reading)
    from attainable.records import Fit, Track
    from attainable.records._schedules import build_schedule
    from attainable.records._track_formatting import build_preview_rows, format_overview
    from attainable.records._tracks import plan_track

    schedule = build_schedule(list(boards), every)
    model_name, settings = get_single_model(fitting.prepare_models(reading, len(schedule.board_indices)))
    figures.validate_outputs(boards, fitting.overwrite)
    job = plan_track(schedule, extend, settings)

    def write_table(fit: Fit, path: Path) -> None:
        from attainable.files._spreadsheet import write_csv

        write_csv(Track(schedule, fit).summary().drop(columns="board_index"), path)

    writers = {
        "track.csv": write_table,
        REPORT_NAME: lambda fit, path: write_board_report(Track(schedule, fit), boards, path),
    }
    result = Track(schedule, fitting.run_job(job, boards, writers))
    if not fitting.is_primary_process:
        return
    figures.write_figures(result, boards)
    if fitting.json:
        output.print_json(describe_run(model_name, result.fit) | result.to_dict())
        return
    output.print_stdout(format_overview(result))
    output.print_table(build_preview_rows(result))
    fitting.print_footer(model_name, result.fit)
