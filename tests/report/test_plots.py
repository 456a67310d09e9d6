import re
import subprocess
import sys
from dataclasses import replace
from io import BytesIO

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, font_manager
from matplotlib.figure import Figure

from attainable import InputError, records, report, scoring


def render_first_axes(figure):
    """Lay out the ticks and text."""
    figure.savefig(BytesIO(), format="png", dpi=20)
    return figure.axes[0]


def get_lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def get_note(ax):
    return " ".join(" ".join(text.get_text() for text in ax.texts).split())


def get_y_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_plot_board_draws_the_estimate(fit):
    result = fit[-2]
    board, limit, forecast = result.board, result.estimate.limit, result.estimate.forecast
    ax = render_first_axes(report.plot_board(result))
    drawn, bands = get_lines(ax), {patch.get_label(): patch.get_xy() for patch in ax.patches}

    assert set(drawn["Record"][:, 1]) == set(board.scores[board.record_rows])
    assert set(drawn["Submissions"][:, 1]) == set(board.scores[board.scores <= ax.get_ylim()[1]])
    assert drawn["Limit, median"].tolist() == [[dates.date2num(board.times[-1]), limit[0.5]]]
    assert drawn["Limit, 50%"][:, 1].tolist() == [limit[0.25], limit[0.75]]
    assert drawn["Limit, 90%"][:, 1].tolist() == [limit[0.05], limit[0.95]]
    assert drawn["Forecast, median"][-1].tolist() == [dates.date2num(forecast.dates[-1]), forecast.quantiles[0.5]]
    assert bands["Forecast, 90%"][:, 1].min() == forecast.quantiles[0.05]
    assert bands["Forecast, 50%"][:, 1].min() == forecast.quantiles[0.25]
    assert ax.get_ylim()[0] < limit[0.05]


def test_plot_backtest_draws_later_records_along_the_horizon_unit(backtest):
    full_board = backtest.boards[3]
    ax = render_first_axes(report.plot_backtest(backtest, full_board.name))
    followed = get_lines(ax)["What followed"]
    assert followed[0].tolist() == [len(backtest.fit[3].board), backtest.fit[3].board.best]
    assert followed[-1].tolist() == [len(full_board), full_board.best]
    assert report.plot_backtest(records.backtest(full_board, "45d")).axes[0].get_xlabel() == "Date"


@pytest.mark.parametrize("sign", [1, -1])
def test_plot_board_excludes_outliers_from_the_range(boards, fit_scores, sign):
    scores = np.append(136, boards[0].scores)
    ax = render_first_axes(report.plot_board(fit_scores(sign * scores, "min" if sign > 0 else "max")))
    assert np.ptp(ax.get_ylim()) < 3
    assert "worse than this range" in get_note(ax)


def test_plot_board_draws_near_target_and_notes_distant_bound(boards, fit_scores):
    scores = 1000 + boards[0].scores
    ax = render_first_axes(report.plot_board(fit_scores(scores, bound=0.0, target=1000.25)))
    assert set(get_lines(ax)["Target, 1000.25"][:, 1]) == {1000.25}
    assert "the bound of 0" in get_note(ax)


def test_plot_board_thins_a_million_rows_and_keeps_the_best(fit_scores):
    scores = np.linspace(3, 1, 1_000_000) + np.random.default_rng(0).lognormal(-2, size=1_000_000)
    ax = render_first_axes(report.plot_board(fit_scores(scores)))
    dots = get_lines(ax)["Submissions"]
    assert len(dots) <= 5000
    assert dots[:, 1].min() == scores.min()
    assert "thinned out" in get_note(ax)


@pytest.mark.parametrize(
    "scores", [[], [0.0], [3.0], [3.0, 3.0, 3.0], [1e-300, 1.0], [-1e300, 1e300], [1.0, 1 + 1e-15]]
)
def test_plot_board_notes_the_reason_for_no_estimate(fit_scores, scores):
    fit = fit_scores(scores)
    ax = render_first_axes(report.plot_board(fit))
    assert fit[0].reason in get_note(ax)
    assert all(ax.get_ylim()[0] < score < ax.get_ylim()[1] for score in scores[:1])


def test_plot_board_uses_log_axis_for_long_horizon(boards):
    ax = render_first_axes(report.plot_board(records.fit(boards[0], ahead=10**12)))
    assert (ax.get_xlabel(), ax.get_xscale()) == ("Submission", "log")


def test_tick_labels_use_the_board_unit(fit_scores):
    assert {"2:15", "2:20"} <= set(
        get_y_labels(render_first_axes(report.plot_board(fit_scores([131, 140, 150], unit="seconds"))))
    )
    assert {"80%", "90%"} <= set(
        get_y_labels(render_first_axes(report.plot_board(fit_scores([95, 75], "max", unit="percent"))))
    )


def test_plot_board_labels_records_without_overlap():
    scores = np.array([9, 9.5, 7, 8, 5, 4.99, 6])
    labels = np.array(["first", "no record", "$x^$", "", "overlapped", "best", "later"], object)
    ax = render_first_axes(
        report.plot_board(records.fit(records.Board("b", np.arange(7.0), scores, "min", 0.0, labels=labels)))
    )
    positions = {text.get_text(): text.xy for text in ax.texts if text.get_text() in labels}
    assert positions == {"best": (6, 4.99), "$x^$": (3, 7), "first": (1, 9)}


def test_plot_targets_draws_boards_in_rank_order(labelled_fit):
    ax, ranking = render_first_axes(report.plot_targets(labelled_fit)), labelled_fit.rank_by_target()
    rows = sorted(ax.texts[: len(ranking)], key=lambda text: -text.xy[1])
    assert [text.get_text().partition(":")[0] for text in rows] == ranking["board"].tolist()
    reached = ranking[ranking["reached"]]
    assert get_lines(ax)["Reached"].T.tolist() == [dates.date2num(reached["date_0.5"]).tolist(), [0, -1]]


def test_plot_targets_keeps_pending_boards_when_many_have_reached(boards):
    targets = [board.best * (1.1 if index < 40 else 0.99) for index, board in enumerate(boards)]
    fit = records.fit([replace(board, target=target) for board, target in zip(boards, targets, strict=True)][:45])
    labels = [text.get_text() for text in render_first_axes(report.plot_targets(fit)).texts]
    assert (sum("reached 2" in label for label in labels), sum("% chance" in label for label in labels)) == (20, 5)


def test_plot_track_draws_each_fit_and_the_extension(track):
    summary = track.summary().query("board_index == 1")
    moves, extension = render_first_axes(report.plot_track(track, track.boards[1].name)).figure.axes
    for label, column in ("Limit, median", "limit_0.5"), ("Record at that fit's horizon", "actual"):
        expected = pd.Series(summary[column].to_numpy(), dates.date2num(summary["date"])).dropna()
        assert pd.Series(dict(get_lines(moves)[label].tolist())).dropna().to_dict() == expected.to_dict()
    np.testing.assert_array_equal(extension.lines[0].get_ydata(), summary["extension_gain"])


def test_plot_model_check_works_without_kept_draws(boards, fit):
    observed = get_lines(render_first_axes(report.plot_model_check(fit[0])))["Observed"]
    assert set(observed[:, 0]) == set(records.fit(boards[0])[0].compare().observed)
    assert observed[[0, -1], 1].tolist() == [0, 1]


def test_calibration_shows_the_backtest(backtest):
    dots = get_lines(render_first_axes(report.plot_calibration(backtest)))["Gained that or less"]
    assert dict(dots.tolist()) == backtest.calibration()["at_or_below"].to_dict()


def test_plot_payouts_excludes_infinite_payouts_from_the_range():
    ax = render_first_axes(report.plot_payouts("log"))
    forecasts, paid = get_lines(ax)["Paid if it happens"].T
    assert paid == pytest.approx(scoring.log().reward(outcome=1, forecast=forecasts))
    assert -30 < ax.get_ylim()[0] < -5
    assert get_lines(report.plot_payouts(["brier", "spherical"], budget=7).axes[0])["brier"][
        :, 1
    ].max() == pytest.approx(7)


def test_plot_design_draws_closed_form_and_difference(design):
    brier = replace(design, rule=scoring.quadratic())
    over, difference = map(get_lines, render_first_axes(report.plot_design(brier)).figure.axes)
    forecasts, gaps = difference["Difference if it happens"].T
    own, best = (rule.reward(outcome=1, forecast=forecasts) for rule in (brier.rule, design.closed_form))
    assert gaps == pytest.approx(own - best)
    assert over["Designed, if it happens"][-1].tolist() == pytest.approx([1, 3])


def test_ratios_are_drawn_against_the_power():
    comparison = scoring.compare(["log", "brier"], [1, 4, 16])
    drawn = get_lines(render_first_axes(report.plot_ratios(comparison)))
    assert drawn["brier"].T.tolist() == [[1, 4, 16], comparison.ratios[1].tolist()]


def test_reliability_and_murphy_diagrams_show_the_score():
    rng = np.random.default_rng(0)
    forecast = rng.random(2000)
    score = scoring.score("brier", outcome=rng.random(2000) < forecast**2, forecast=forecast)
    corners = get_lines(render_first_axes(report.plot_reliability(score)))["Forecaster"]
    assert np.interp(score.reliability.forecast, *corners.T) == pytest.approx(score.reliability.calibrated)
    assert (
        get_lines(render_first_axes(report.plot_murphy({"Ann": score})))["Ann"].T.tolist()
        == np.array(score.murphy()).tolist()
    )


def test_board_names_stay_text(fit, special_character_names):
    for name in special_character_names[:-2]:
        assert render_first_axes(report.plot_board(fit[name])).get_title("left") == name
    title = render_first_axes(report.plot_board(fit[special_character_names[-1]])).get_title("left")
    assert "…" in title
    assert len(title) < 100


def test_forecaster_names_stay_text_and_only_the_best_paid_are_drawn():
    names = ["_hidden", "$x^$", "<script>", "[red]", "=1+1", "../up", "worst"]
    frame = pd.DataFrame({"won": [1, 0]} | {name: [0.9 - rank / 10, 0.2] for rank, name in enumerate(names)})
    ax = render_first_axes(report.plot_murphy(scoring.score_table(frame, "brier", outcome="won", forecast=names)))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names[:-1]
    assert "6 best paid of 7" in get_note(ax)


def render_title(name):
    board = records.Board(name, np.zeros(1), np.ones(1), "min")
    return render_first_axes(report.plot_board(records.fit(board))).get_title("left")


def test_installed_font_supplies_missing_glyphs():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no CJK font is installed")
    board = records.Board("排", np.zeros(1), np.ones(1), "min")
    report.plot_board(records.fit(board)).savefig(svg := BytesIO(), format="svg")
    assert re.search(rb'id="[^"]*CJK', svg.getvalue())
    assert b"LastResort" not in svg.getvalue()


def test_characters_that_no_font_has_give_no_warning(caplog):
    assert render_title("a\U0003fffd\x1b\n") == "a\U0003fffd\\x1b\\n"
    assert not [record for record in caplog.records if record.name.startswith("matplotlib")]


def test_plots_use_the_given_axes_and_show_in_a_notebook(fit):
    figure, before = Figure(), matplotlib.rcParams.copy()
    left, right = figure.subplots(1, 2)
    assert report.plot_board(fit[0], ax=right) is figure
    assert (bool(left.lines), bool(right.lines)) == (False, True)
    assert report.plot_board(fit[0])._repr_png_().startswith(b"\x89PNG")
    assert dict.__eq__(matplotlib.rcParams, before)


def test_report_imports_no_figures_and_plot_imports_no_pyplot(tmp_path):
    script = """
import sys
from attainable import records, report
report.write_report(records.fit(records.from_arrays([1.0], direction="min")), "report.html")
assert not {"matplotlib.figure", "attainable.scoring"} & set(sys.modules)
report.plot_board
assert "matplotlib.pyplot" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_plot_functions_reject_invalid_arguments(fit, backtest, track, fit_scores):
    for plot, message in [
        (lambda: report.plot_board(fit), "Choose it by name"),
        (lambda: report.plot_board(backtest), "plot_backtest"),
        (lambda: report.plot_board(fit_scores([1.0]), along="date"), "along='submission'"),
        (lambda: report.plot_model_check(fit["single-row"]), "needs at least 2 records"),
        (lambda: report.plot_targets(fit), "No board has a target"),
        (lambda: report.plot_track(track), "Choose it by name"),
        (lambda: report.plot_track(track, "single"), "Did you mean 'single-row'"),
        (lambda: report.plot_payouts(["log", scoring.log()]), "Label them"),
    ]:
        with pytest.raises(InputError, match=message):
            plot()


def test_plot_payouts_takes_one_multiclass_rule():
    rule = scoring.quadratic().for_outcomes(3)
    alone, listed = (report.plot_payouts(rules).axes[0].lines[0].get_ydata() for rules in (rule, [rule]))
    np.testing.assert_array_equal(alone, listed)


def test_ratio_chart_of_multiclass_comparison_names_no_optimum():
    [ax] = report.plot_ratios(scoring.compare(["brier", "log"], [1], outcomes=3)).axes
    assert "best listed rule" in " ".join(ax.get_ylabel().split())
