"""The options for figures and reports. Matplotlib and Jinja are imported only if one is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from attainable._cli import output
from attainable._cli.options import make_option
from attainable._util.atomic import validate_output_path
from attainable._util.errors import InputError

if TYPE_CHECKING:
    from attainable._boards import Boards
    from attainable.report._charts.chart import Chart
    from attainable.report._charts.selection import BoardResult

ImageFormat = Literal["png", "svg", "pdf"]

PANEL = "Figures"
REPORT_NAME = "report.html"
MAX_BOARDS_PER_FIGURE = 12
ReportOption = Annotated[
    Path | None, make_option("--report FILE", "Write a report, as one HTML file that works offline.", PANEL)
]


def make_plot_option(subject: str) -> Any:
    return make_option("--plot FILE", f"Draw {subject}, as PNG, SVG or PDF.", PANEL)


def validate_plot_path(path: Path | None, overwrite: bool) -> None:
    _validate_path(path, get_args(ImageFormat), overwrite)


def validate_report_path(path: Path | None, overwrite: bool) -> None:
    _validate_path(path, ("html", "htm"), overwrite)


def write_plot(charts: Sequence["Chart"], path: Path) -> None:
    from attainable.report._render.drawing import draw_charts, save_figure

    save_figure(draw_charts(charts), path)
    output.print_stderr(f"Wrote {path}.")


def write_board_report(result: "BoardResult", boards: "Boards", path: Path) -> None:
    """Write the report with the notes on how `boards` was read. The caller has validated `path`."""
    from attainable.report import write_report

    write_report(result, path, notes=boards.notes, overwrite=True)


@dataclass(frozen=True)
class PlotOptions:
    """The leaderboard commands take these as one parameter, through `expand_option_groups`."""

    plot: Annotated[
        Path | None,
        make_plot_option(f"up to {MAX_BOARDS_PER_FIGURE} boards, the ranking by --target, or a backtest's calibration"),
    ] = None
    plots: Annotated[Path | None, make_option("--plots DIR", "Draw each board in a file of its own.", PANEL)] = None
    plot_format: Annotated[ImageFormat, make_option("--plot-format", "The file format for --plots.", PANEL)] = "png"
    plot_check: Annotated[
        bool, make_option("--plot-check", "Beside each board, draw its data against the model.", PANEL)
    ] = False
    report: ReportOption = None

    def validate_outputs(self, boards: "Boards", overwrite: bool, has_overview: bool = False) -> None:
        """With `has_overview`, or a target, one chart can summarize any number of boards."""
        validate_plot_path(self.plot, overwrite)
        validate_report_path(self.report, overwrite)
        if self.plot_check and not (self.plot or self.plots):
            raise InputError("--plot-check adds to the boards' figures. Ask for those with --plot or --plots.")
        is_too_large = self.plot and len(boards) > MAX_BOARDS_PER_FIGURE
        if is_too_large and not has_overview and all(board.target is None for board in boards):
            raise InputError(
                f"--plot draws up to {MAX_BOARDS_PER_FIGURE} boards, and there are {len(boards):,}. "
                "Use --plots DIR for a file for each, choose some with --where, or rank them with --target."
            )
        if self.plots and self.plots.is_file():
            raise InputError(f"{self.plots} is a file, and --plots writes to a directory. Choose another name.")
        for path in self._list_plot_paths(boards):
            validate_output_path(path, overwrite)

    def write_figures(self, result: "BoardResult", boards: "Boards") -> None:
        if self.report:
            write_board_report(result, boards, self.report)
            output.print_stderr(f"Wrote {self.report}.")
        if not (self.plot or self.plots):
            return
        from attainable.report._charts import selection
        from attainable.report._render.drawing import draw_charts, save_figure

        build_charts = selection.get_board_chart_builder(result, self.plot_check)
        if self.plot:
            write_plot(
                selection.build_figure_charts(result, build_charts, len(boards), MAX_BOARDS_PER_FIGURE), self.plot
            )
        if self.plots:
            output.print_stderr(f"Drawing each board in {self.plots}.")
            for index, path in enumerate(self._list_plot_paths(boards)):
                save_figure(draw_charts(build_charts(index)), path)

    def _list_plot_paths(self, boards: "Boards") -> list[Path]:
        if self.plots is None:
            return []
        from attainable.report._render.file_names import make_file_stems

        return [self.plots / f"{stem}.{self.plot_format}" for stem in make_file_stems(board.name for board in boards)]


def _validate_path(path: Path | None, suffixes: Sequence[str], overwrite: bool) -> None:
    if path is None:
        return
    if path.suffix[1:].lower() not in suffixes:
        endings = " or ".join(f".{suffix}" for suffix in suffixes)
        raise InputError(f"Cannot infer the format of {path} from its suffix. End its name in {endings}.")
    validate_output_path(path, overwrite)
