"""Charts of scoring rules: their payouts, the cost of misreporting, and their ratios to the optimum."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from attainable.report._charts import chart as charts
from attainable.report._charts.axes import Axis, format_percent_tick
from attainable.report._charts.chart import Chart, Mark, Style, get_series_style
from attainable.scoring import AnyRule, Comparison, Design, Dirichlet, Rule, Sweep

Payouts = Float[np.ndarray, "2 forecast"]

_FORECASTS = (1 - np.cos(np.linspace(0, np.pi, 201))) / 2  # denser at the ends, where payouts change fastest
_INNER_FORECASTS = np.linspace(0.01, 0.99, 197)  # as for `Design.distance`
_OUTCOMES = {1: "if it happens", 0: "if it does not"}
_MAX_MARKED_POINTS = 20

FORECAST_AXIS = Axis("Forecast probability", -0.02, 1.02, formatter=format_percent_tick)


def build_payout_chart(rules: Mapping[str, AnyRule], budget: float | None = None) -> Chart:
    payouts = {name: _compute_payouts(rule, _FORECASTS, budget) for name, rule in rules.items()}
    y, note = _build_payout_axis([*payouts.values()], budget), _describe_slice(next(iter(rules.values())))
    if len(rules) == 1:
        [(name, values)] = payouts.items()
        return Chart(f"Payouts of the rule {name}", FORECAST_AXIS, y, _build_marks(_FORECASTS, values, "Paid"), note)
    marks = [
        Mark(get_series_style(index), _FORECASTS, values[outcome], name if outcome else "")
        for index, (name, values) in enumerate(payouts.items())
        for outcome in _OUTCOMES
    ]
    note = f"Rising lines are paid if the event happens, and falling lines if it does not. {note}"
    return Chart("Payouts", FORECAST_AXIS, y, marks, note.strip())


def build_design_charts(design: Design) -> list[Chart]:
    """The designed rule beside Brier's and over the closed-form optimum, and its difference from that optimum."""
    if not isinstance(design.rule, Rule):
        return [build_brier_comparison_chart(design)]
    rule, optimum, budget = design.rule.under(design.closed_form.prior), design.closed_form, design.budget
    gaps = rule.payouts(_INNER_FORECASTS, budget=budget) - optimum.payouts(_INNER_FORECASTS, budget=budget)
    marks = [Mark(charts.REFERENCE, [0, 1], [0, 0]), *_build_marks(_INNER_FORECASTS, gaps, "Difference")]
    y = Axis.from_values(f"Difference in {'reward' if budget is None else 'payout'}", np.append(gaps, 0))
    return [
        build_brier_comparison_chart(design, optimum),
        Chart("The designed rule less the optimum", FORECAST_AXIS, y, marks, "For forecasts of 1% to 99%."),
    ]


def build_brier_comparison_chart(design: Design, optimum: Rule | None = None) -> Chart:
    """The designed rule alone sets the axis, so that another rule's steep tail cannot flatten it."""
    designed, brier = (
        _compute_payouts(design.compared_rules[name], _FORECASTS, design.budget) for name in ("designed", "brier")
    )
    marks = []
    if optimum is not None:
        style, values = Style("line", charts.MUTED_COLOR, 5, 0.3), optimum.payouts(_FORECASTS, budget=design.budget)
        marks += [Mark(style, _FORECASTS, values[outcome], "Closed-form optimum" * outcome) for outcome in _OUTCOMES]
    for outcome, case in _OUTCOMES.items():
        style = get_series_style(1 - outcome)._replace(size=1.1, dashes=charts.DASHED)
        marks.append(Mark(style, _FORECASTS, brier[outcome], f"Brier, {case}"))
    marks += _build_marks(_FORECASTS, designed, "Designed,")
    y = _build_payout_axis([designed], design.budget)
    scale = "have the same expected pay" if design.budget is None else f"pay from 0 to {design.budget:,g}"
    note = f"Both rules {scale}. {_describe_slice(design.rule)}".strip()
    note += "" if y.is_in_range(brier).all() else " Brier's payouts continue past the edge of the chart."
    return Chart(f"The rule for ℓ = {design.power:g} beside Brier's", FORECAST_AXIS, y, marks, note)


def build_misreport_chart(design: Design) -> Chart:
    """For a binary rule: the expected cost of a misreport across each ten-point interval, in its cheaper direction."""
    midpoints, marks = np.arange(5, 96) / 100, []
    for name, label, style in (("brier", "Brier", charts.REFERENCE), ("designed", "Designed", get_series_style(0))):
        rule = design.compared_rules[name].to_binary()
        downward, upward = rule.compute_misreport_costs(design.budget)
        costs = np.minimum(downward[-len(midpoints) :], upward[: len(midpoints)])
        marks.append(Mark(style, midpoints, np.where(np.isfinite(costs) & (costs > 0), costs, np.nan), label))
    y = Axis.from_values("Expected cost", np.array([mark.y for mark in marks]), "log")
    x = Axis("Midpoint of belief and forecast", FORECAST_AXIS.low, FORECAST_AXIS.high, formatter=format_percent_tick)
    return Chart("The cost of misreporting by ten points", x, y, marks, "Where it is higher, precision earns more.")


def build_sweep_charts(sweep: Sweep) -> list[Chart]:
    return build_design_charts(sweep[0]) if sweep.has_one_case else [build_ratio_chart(sweep)]


def build_ratio_chart(result: Comparison | Sweep) -> Chart:
    """A line for each rule of a comparison, or for each family and prior of a sweep."""
    lines, reference = defaultdict(list), "the optimum"
    title = "How near each comes to the optimum"
    if isinstance(result, Comparison):
        if isinstance(result.prior, Dirichlet):
            title, reference = "Each rule against the best one listed", "the best listed rule"
        for row in result.results:
            lines[row.rule].append((row.power, row.ratio))
    else:
        columns, priors = result.columns, list(map(str, result.priors))
        ratios = columns.ratio
        if isinstance(result.priors[0], Dirichlet):  # no optimum is known for several outcomes
            title, reference = "Each design against Brier's rule", "Brier's rule"
            ratios = np.array([1 / (1 - design.savings["brier"].error) for design in result])
        rows = zip(
            columns.family, columns.prior_index, columns.power, np.where(columns.feasible, ratios, np.nan), strict=True
        )
        for family, prior_index, power, ratio in rows:
            lines[f"{family}, {priors[prior_index]}" if len(set(priors)) > 1 else str(family)].append((power, ratio))

    marks = []
    for index, (name, points) in enumerate(lines.items()):
        powers, ratios = np.array(sorted(points)).T
        style = get_series_style(index)
        # A single point gets a short line, whose dashes distinguish it from others of its colour.
        extent = np.array([1 / 1.5, 1.5]) if len(points) == 1 else 1
        marks.append(Mark(style, powers * extent, ratios * np.ones_like(extent), name))
        if len(points) <= _MAX_MARKED_POINTS:
            marks.append(Mark(Style("dots", style.color, 4), powers, ratios))
    powers, ratios = np.concatenate([*lines.values()]).T

    # A very low ratio would compress the differences among the good rules.
    positive = ratios[ratios > 0]
    min_ratio = min(1 - 10 * (1 - np.median(positive)), 0.9) if positive.size else 0
    visible = positive[positive >= min_ratio] if positive.size else [0]
    y = Axis.from_values(f"Error of {reference} over the rule's", [1, *visible])
    note = "Higher is better." + " Lower ratios run off the chart." * bool((ratios < y.low).any())
    return Chart(title, Axis.from_values("Power of the error, ℓ", powers, "log"), y, marks, note)


def _compute_payouts(rule: AnyRule, x: Float[np.ndarray, " forecast"], budget: float | None) -> Payouts:
    """For the outcomes 0 and 1. With several outcomes, for the second and the first, where the first gets `x`."""
    if isinstance(rule, Rule):
        return rule.payouts(x, budget=budget)
    return rule.payouts(rule.build_sample_forecasts(x)[: len(x)], budget=budget)[1::-1]


def _describe_slice(rule: AnyRule) -> str:
    if isinstance(rule, Rule):
        return ""
    return "The forecast is for outcome 1, with the rest shared evenly. If outcome 1 does not happen, outcome 2 does."


def _build_marks(forecasts: Float[np.ndarray, " forecast"], payouts: Payouts, prefix: str) -> list[Mark]:
    return [
        Mark(get_series_style(1 - outcome), forecasts, payouts[outcome], f"{prefix} {case}")
        for outcome, case in _OUTCOMES.items()
    ]


def _build_payout_axis(payouts: list[Payouts], budget: float | None) -> Axis:
    """Near certainty a payout can be unbounded, so values far outside those for 5% to 95% do not set the range."""
    if budget is not None:
        return Axis.from_values("Payout", [0, budget])
    curves = np.concatenate(payouts)
    central = curves[:, np.abs(_FORECASTS - 0.5) < 0.45]
    margin = 0.25 * np.ptp(central)
    low, high = central.min() - margin, central.max() + margin
    return Axis.from_values(
        "Reward", [curve if np.ptp(curve) < 8 * margin else curve.clip(low, high) for curve in curves]
    )
