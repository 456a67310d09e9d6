"""`attainable forecast`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from attainable._cli import output
from attainable._cli.config import ConfigOption
from attainable._cli.fit import print_fit
from attainable._cli.fitting import UntilOption, load_model, parse_horizon, select_horizon
from attainable._cli.options import AllowCodeOption, JsonOption, OverwriteOption, make_option
from attainable._cli.plotting import REPORT_NAME, PlotOptions, write_board_report
from attainable._cli.reading import DateOrderOption
from attainable._jax.runtime import configure
from attainable._util.read_options import parse_count


def run_forecast(
    context: typer.Context,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="What `fit --out` wrote.")],
    figures: PlotOptions,
    ahead: Annotated[str | None, make_option("--ahead N|28d|50%", "Submissions to forecast, or a time.")] = None,
    until: UntilOption = None,
    target: Annotated[str | None, make_option("--target X", "Estimate whether and when this score is reached.")] = None,
    model: Annotated[str | None, make_option("--model FILE.py:NAME", "Your own model, if the fit used one.")] = None,
    date_order: DateOrderOption = None,
    out: Annotated[Path | None, make_option("--out DIR", "Save the fit with its new answers, and a report.")] = None,
    overwrite: OverwriteOption = False,
    config: ConfigOption = None,
    allow_code: AllowCodeOption = False,
    json: JsonOption = False,
) -> None:
    """Forecast another horizon or target from a saved fit, without sampling again."""
    ahead, until = select_horizon(context, ahead, until)
    configure("cpu")
    from attainable._boards import Boards
    from attainable._boards.settings import parse_target
    from attainable.files.fits import load_fit, write_fit

    user_model: Any = None if model is None else load_model(context, model)
    fit = load_fit(directory, model=user_model)
    run = fit.table.stored_run or {}
    date_order = date_order or run.get("options", {}).get("date_order")
    score = None if target is None else parse_target(target, fit.boards)
    if (count := parse_count(ahead)) is not None:
        fit = fit.asking(ahead=count, target=score)
    else:
        fit = fit.asking(until=parse_horizon(ahead, until, date_order), target=score)

    boards = Boards(fit.boards, reading=run.get("reading") or {"tables": []})
    figures.validate_outputs(boards, overwrite, has_overview=fit.settings.request.target is not None)
    if out is not None:
        write_fit(fit, out, {REPORT_NAME: lambda fit, path: write_board_report(fit, boards, path)}, overwrite)
    figures.write_figures(fit, boards)
    model_name = model or run["model"]
    print_fit(model_name, fit, json)
    if not json:
        location = f" Results are in {out}." if out else ""
        output.print_stdout(f"Forecast from the {model_name} model saved in {directory}.{location}")
