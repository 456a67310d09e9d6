"""Charts of scored forecasters: rank intervals, and reliability and Murphy diagrams."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Int

from attainable._util.text import truncate_middle
from attainable.report._charts import chart as charts
from attainable.report._charts.axes import Axis, format_percent_tick
from attainable.report._charts.chart import (
    Annotation,
    Chart,
    Mark,
    Style,
    get_series_style,
    sample_indices,
    to_polygon,
    to_segments,
)
from attainable.report._charts.rule_charts import FORECAST_AXIS
from attainable.scoring import Score, Tournament

Scored = Score | Tournament | Mapping[str, Score]

MAX_CURVE_COUNT = len(charts.SERIES_COLORS)
_MAX_RANKED_COUNT = 10
_MAX_NAME_LENGTH = 30
_MAX_DOT_COUNT = 25
_MAX_VERTEX_COUNT = 2000
_MAX_BAND_VERTEX_COUNT = 200


def build_reliability_chart(scored: Scored) -> Chart:
    """Only the first forecaster has a band, since overlapping bands cannot be told apart."""
    scores, selection_note = _select_scores(scored)
    marks = [Mark(charts.REFERENCE, [0, 1], [0, 1], "Calibrated")]
    for index, (name, score) in enumerate(scores.items()):
        line, curve = get_series_style(index), score.reliability
        if index == 0:
            points = sample_indices(len(curve.forecast), _MAX_BAND_VERTEX_COUNT)
            polygon = to_polygon(curve.forecast[points], *score.reliability_band[:, points])
            label = "90% band" if len(scores) == 1 else f"90% band of {name}"
            marks.insert(0, Mark(Style("area", line.color, opacity=0.14), *polygon, label))
        vertices = _find_step_ends(curve.calibrated)
        marks.append(Mark(line, curve.forecast[vertices], curve.calibrated[vertices], name))
        if len(curve.forecast) <= _MAX_DOT_COUNT:
            marks.append(Mark(Style("dots", line.color, 4.5), curve.forecast, curve.calibrated))
    y = Axis("Observed frequency", -0.02, 1.02, formatter=format_percent_tick)
    note = "Isotonic regression of outcomes on forecasts. The band is the range of a calibrated forecaster."
    return Chart("Reliability", FORECAST_AXIS, y, marks, f"{note} {selection_note}".strip())


def build_murphy_chart(scored: Scored) -> Chart:
    scores, selection_note = _select_scores(scored)
    marks = [Mark(get_series_style(index), *score.murphy(), name) for index, (name, score) in enumerate(scores.items())]
    x = Axis("Threshold at which a user acts", -0.02, 1.02, formatter=format_percent_tick)
    y = Axis.from_values("Mean loss (lower is better)", [0.0, *(float(np.asarray(mark.y).max()) for mark in marks)])
    note = f"At each threshold, the forecaster with the lowest line is the most useful. {selection_note}"
    return Chart("Murphy diagram", x, y, marks, note.strip())


def build_rank_chart(tournament: Tournament) -> Chart:
    results = tournament.standings[:_MAX_RANKED_COUNT]
    rows = -np.arange(len(results), dtype=float)
    best, worst = np.transpose([result.rank_interval for result in results])
    marks = [
        Mark(
            Style("line", charts.BLUE, 3, opacity=0.45),
            to_segments(best, worst),
            to_segments(rows, rows),
            "90% interval",
        ),
        Mark(Style("dots", charts.BLUE, 6), [result.rank for result in results], rows, "Rank"),
    ]
    annotations = [
        Annotation(1, row, f"{truncate_middle(result.name, _MAX_NAME_LENGTH)} (first in {result.chance_first:.1%})")
        for row, result in zip(rows, results, strict=True)
    ]
    x, y = Axis.from_values("Rank", [1, worst.max()], "count"), Axis("", rows[-1] - 0.5, 0.9, "rows")
    note = "Ranks when the questions are resampled with replacement."
    return Chart("Rank intervals", x, y, marks, note, annotations)


def _select_scores(scored: Scored) -> tuple[Mapping[str, Score], str]:
    """The scores to draw, and a note if some are left out."""
    if isinstance(scored, Score):
        return {"Forecaster": scored}, ""
    if not isinstance(scored, Tournament):
        return scored, ""
    ranked = [(result.name, result.score) for result in scored.standings if result.score]
    note = f"The {MAX_CURVE_COUNT} best paid of {len(ranked):,} are shown." if len(ranked) > MAX_CURVE_COUNT else ""
    return dict(ranked[:MAX_CURVE_COUNT]), note


def _find_step_ends(levels: Float[np.ndarray, " point"]) -> Int[np.ndarray, " vertex"]:
    """The ends of each constant segment, which draw the same line as all the points would."""
    steps = np.flatnonzero(np.diff(levels))
    vertices = np.unique(np.concatenate([[0], steps, steps + 1, [len(levels) - 1]]))
    return vertices[sample_indices(len(vertices), _MAX_VERTEX_COUNT)]
