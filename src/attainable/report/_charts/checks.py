"""Charts that check a fit: the data against the model, and the calibration of backtests."""

from collections.abc import Mapping

import numpy as np

from attainable._util.formatting import format_count
from attainable.records import Backtest, BoardFit
from attainable.report._charts import chart as charts
from attainable.report._charts.axes import Axis, format_percent_tick
from attainable.report._charts.chart import Chart, Mark, Style, sample_indices, to_polygon, to_segments
from attainable.report._charts.score_axis import build_score_axis

_MAX_RANKS = 60
_VISIBLE_FRACTION = 0.95  # of the scores; the worst are censored, and a long tail would compress the rest
_DIAGONAL = Mark(charts.REFERENCE, [0, 1], [0, 1], "Calibrated")


def build_model_check_chart(result: BoardFit) -> Chart | None:
    """Return None if the board has no estimate, or its model offers no check."""
    if not result.estimate or (check := result.compare()) is None:
        return None
    value_count = len(check.observed)
    ranks = sample_indices(value_count, _MAX_RANKS)
    observed, fractions = check.observed[ranks], (ranks + 1) / value_count
    low, lower, upper, high = np.quantile(check.replicas[:, ranks], [0.05, 0.25, 0.75, 0.95], axis=0)

    if check.label == "Score":
        best_first = observed[:: result.board.sign]
        x = build_score_axis(result.board, best_first[: int(np.ceil(_VISIBLE_FRACTION * len(ranks)))])
    else:
        values = np.concatenate([observed, low, high])
        x = Axis.from_values(check.label, values, "log" if values.min() > 0 else "linear")

    levels = np.append(0, fractions).repeat(2)[1:-1]  # a distribution function steps up at each value
    marks = [
        Mark(charts.WIDE_BAND, *to_polygon(levels, low.repeat(2), high.repeat(2))[::-1], "Model, 90%"),
        Mark(charts.NARROW_BAND, *to_polygon(levels, lower.repeat(2), upper.repeat(2))[::-1], "Model, 50%"),
        Mark(charts.get_series_style(0), observed.repeat(2), levels, "Observed"),
    ]
    note = "Where the model suits the board, the line stays mostly inside the bands."
    return Chart(result.board.name, x, _build_fraction_axis("Fraction at or below"), marks, note)


def build_calibration_chart(backtest: Backtest) -> Chart:
    table, board_count = backtest.calibration(), backtest.scores["judged"]
    levels = table.index.to_numpy(float)
    marks, note = [_DIAGONAL], "No board could be evaluated."
    if board_count:
        ties = to_segments(table["below"], table["at_or_below"])
        marks += [
            _build_sampling_band(board_count),
            Mark(Style("line", charts.SKY, 5), to_segments(levels, levels), ties, "Gained exactly that"),
            Mark(Style("dots", charts.BLUE, 6), levels, table["at_or_below"], "Gained that or less"),
        ]
        note = "Dots below the diagonal mean that boards gained more than forecast. Bars are ties, mostly at no gain."
    return _build_quantile_chart(f"Calibration of the forecasts on {format_count(board_count, 'board')}", marks, note)


def build_model_calibration_chart(backtests: Mapping[str, Backtest]) -> Chart:
    """Draw a line for each model. Where gains tie with a quantile, it takes the fraction nearest to the level."""
    board_count = min(backtest.scores["judged"] for backtest in backtests.values())
    marks = [_DIAGONAL, *([_build_sampling_band(board_count)] if board_count else [])]
    for index, (name, backtest) in enumerate(backtests.items()):
        table, style = backtest.calibration(), charts.get_series_style(index)
        levels = table.index.to_numpy(float)
        fractions = np.clip(levels, table["below"].to_numpy(float), table["at_or_below"].to_numpy(float))
        marks += [Mark(style, levels, fractions, name), Mark(Style("dots", style.color, 5), levels, fractions)]
    note = "A line below the diagonal means that boards gained more than that model forecast. Ties count in its favour."
    return _build_quantile_chart("Calibration of each model's forecasts", marks, note)


def _build_sampling_band(board_count: int) -> Mark:
    """Return the pointwise 90% band of a calibrated forecaster on `board_count` independent boards."""
    from scipy.special import betaincinv

    levels = np.linspace(0, 1, 101)[1:-1]
    low, high = (betaincinv(board_count * levels, board_count * (1 - levels), tail) for tail in (0.05, 0.95))
    return Mark(charts.WIDE_BAND, *to_polygon(levels, low, high), "Chance variation, 90%")


def _build_quantile_chart(title: str, marks: list[Mark], note: str) -> Chart:
    x, y = _build_fraction_axis("Quantile of the forecast gain"), _build_fraction_axis("Fraction of boards")
    return Chart(title, x, y, marks, note)


def _build_fraction_axis(label: str) -> Axis:
    return Axis(label, -0.02, 1.02, formatter=format_percent_tick)
