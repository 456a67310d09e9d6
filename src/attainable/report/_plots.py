"""Matplotlib figures. Each function draws on the axes given, or in a new figure, and returns the figure."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attainable._util.errors import InputError, suggest_name
from attainable.records import Backtest, BacktestComparison, BoardFit, Fit, Track
from attainable.report._charts.checks import (
    build_calibration_chart,
    build_model_calibration_chart,
    build_model_check_chart,
)
from attainable.report._charts.forecaster_charts import Scored, build_murphy_chart, build_reliability_chart
from attainable.report._charts.progress import Along, build_progress_chart
from attainable.report._charts.rule_charts import build_design_charts, build_payout_chart, build_ratio_chart
from attainable.report._charts.targets import build_target_chart
from attainable.report._charts.tracks import build_track_charts
from attainable.report._render.drawing import draw_charts
from attainable.scoring import AnyRule, Comparison, Design, Sweep
from attainable.scoring._core.builtin_rules import resolve_rule


def plot_board(result: BoardFit | Fit, *, along: Along | None = None, ax: Axes | None = None) -> Figure:
    """Plot a board's submissions and record, with the limit's intervals and the forecast's bands.

    Args:
        result: One board of a fit, such as `fit["name"]`, or a fit of one board.
        along: What runs along the x axis: "date" or "submission". By default dates, if the board has them.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The figure.

    Example:
        >>> from attainable import records, report
        >>> report.plot_board(records.fit(records.simulate(1).boards)).savefig("board.png")
    """
    return draw_charts([build_progress_chart(_select_single_board(result), along=along)], ax)


def plot_backtest(
    backtest: Backtest, board: str | int | None = None, *, along: Along | None = None, ax: Axes | None = None
) -> Figure:
    """Plot a board as it stood at the cut, with what followed.

    Args:
        backtest: From `records.backtest`.
        board: Its name or index, if the backtest has several.
        along: As for `plot_board`. By default submissions if the cut was a percentage of them, and otherwise dates.
        ax: Where to draw.

    Example:
        >>> from attainable import records, report
        >>> figure = report.plot_backtest(records.backtest(records.simulate(3).boards, "28d"), "board-2")
    """
    result = _select_single_board(backtest.fit if board is None else backtest.fit[board])
    return draw_charts([build_progress_chart(result, backtest.boards[result.index], along)], ax)


def plot_track(track: Track, board: str | int | None = None, *, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Plot how a board's limit and forecast moved beside what happened, and what a later horizon would gain.

    Args:
        track: From `records.track`.
        board: Its name or index, if the track has several.
        ax: Two axes, one for each chart. With a single one, the gain is left out.

    Example:
        >>> from attainable import records, report
        >>> track = records.track(records.simulate(2).boards, "14d", ahead="28d")
        >>> report.plot_track(track, "board-2").savefig("track.png")
    """
    names, summary = [full_board.name for full_board in track.boards], track.summary()
    if board is None and len(names) > 1:
        raise InputError(f"There are {len(names):,} boards, and a figure shows one. Choose it by name or index.")
    if isinstance(board, str) and board not in names:
        raise InputError(f"There is no board {board!r}. {suggest_name(board, names)}")
    index = names.index(board) if isinstance(board, str) else range(len(names))[board or 0]
    history = summary[summary["board_index"] == index]
    return draw_charts(build_track_charts(track.boards[index], history, track.extension), ax)


def plot_targets(fit: Fit, *, ax: Axes | None = None) -> Figure:
    """Rank up to 25 boards by the date on which each reaches its target, with 90% intervals.

    Args:
        fit: Of boards with a target.
        ax: Where to draw.

    Example:
        >>> from attainable import records, report
        >>> report.plot_targets(records.fit(records.simulate(5).boards, target=0.1)).savefig("targets.png")
    """
    return draw_charts([build_target_chart(fit)], ax)


def plot_model_check(result: BoardFit | Fit, *, ax: Axes | None = None) -> Figure:
    """Plot an observed distribution against the model's: of scores, or of the gains between records.

    Args:
        result: As for `plot_board`. The board must have an estimate.
        ax: Where to draw.
    """
    result = _select_single_board(result)
    if (chart := build_model_check_chart(result)) is None:
        cause = result.reason or "Its model offers none. Give the model a `compare` method."
        raise InputError(f"Board {result.board.name!r} has no check against the model. {cause}")
    return draw_charts([chart], ax)


def plot_calibration(backtest: Backtest | BacktestComparison, *, ax: Axes | None = None) -> Figure:
    """Plot, for each quantile of a backtest's forecasts, the fraction of boards whose gain fell short of it.

    Args:
        backtest: From `records.backtest`, best with dozens of boards or more. Several models get a line each.
        ax: Where to draw.
    """
    if isinstance(backtest, BacktestComparison):
        return draw_charts([build_model_calibration_chart(backtest.backtests)], ax)
    return draw_charts([build_calibration_chart(backtest)], ax)


def plot_payouts(
    rules: AnyRule | str | Sequence[AnyRule | str] | Mapping[str, AnyRule | str],
    *,
    budget: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot what each forecast is paid if the event happens, and if it does not.

    Args:
        rules: One `Rule` or name, or several. A mapping gives them labels.
        budget: Scale the payouts to run from 0 to this.
        ax: Where to draw.

    Example:
        >>> from attainable import report
        >>> figure = report.plot_payouts(["log", "brier", "optimal:1"])
    """
    if not isinstance(rules, Mapping):
        rule_list = [rules] if isinstance(rules, AnyRule | str) else rules
        rules = {rule if isinstance(rule, str) else rule.name: rule for rule in rule_list}
        if len(rules) < len(rule_list):
            raise InputError("Two of the rules have the same name. Label them, as in {'first': rule, 'second': other}.")
    if not rules:
        raise InputError("There is nothing to plot. Give one rule or more.")
    return draw_charts([build_payout_chart({name: resolve_rule(rule) for name, rule in rules.items()}, budget)], ax)


def plot_design(design: Design, *, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Plot the payouts of a designed rule, Brier's rule and the closed-form optimum.

    A second chart shows the design minus the optimum. With more than two outcomes there is no optimum, and one chart.

    Args:
        design: From `scoring.design`, or one of a sweep.
        ax: Two axes, one for each. With a single one, the difference is left out.

    Example:
        >>> from attainable import report, scoring
        >>> figure = report.plot_design(scoring.design(power=2, max_loss=4))
    """
    return draw_charts(build_design_charts(design), ax)


def plot_ratios(result: Comparison | Sweep, *, ax: Axes | None = None) -> Figure:
    """Plot the optimum's error over each rule's, against ℓ.

    Args:
        result: From `scoring.compare`, for a line for each rule; or from `scoring.sweep`, for one for each family.
        ax: Where to draw.

    Example:
        >>> from attainable import report, scoring
        >>> figure = report.plot_ratios(scoring.compare(["log", "brier", "optimal:1"]))
    """
    return draw_charts([build_ratio_chart(result)], ax)


def plot_reliability(scored: Scored, *, ax: Axes | None = None) -> Figure:
    """Plot how often events happened against the probability given to them, by isotonic regression.

    Args:
        scored: From `scoring.score`; a mapping of names to those; or from `scoring.score_table`, for its six best paid.
        ax: Where to draw.

    References:
        Dimitriadis, Gneiting and Jordan, Stable reliability diagrams for probabilistic classifiers, PNAS 2021.
    """
    return draw_charts([build_reliability_chart(scored)], ax)


def plot_murphy(scored: Scored, *, ax: Axes | None = None) -> Figure:
    """Plot the mean loss of a user who acts whenever the forecast passes a threshold, for every threshold.

    Args:
        scored: As for `plot_reliability`.
        ax: Where to draw.
    """
    return draw_charts([build_murphy_chart(scored)], ax)


def _select_single_board(result: BoardFit | Fit) -> BoardFit:
    if not isinstance(result, BoardFit | Fit):
        raise InputError(
            f"Expected a result of records.fit, not a {type(result).__name__}. For a backtest, see plot_backtest."
        )
    if isinstance(result, Fit) and len(result) != 1:
        raise InputError(f"There are {len(result):,} boards, and a figure shows one. Choose it by name or index.")
    return result[0] if isinstance(result, Fit) else result
