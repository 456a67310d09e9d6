"""What the reports of fits, backtests and tracks say."""

import re
from dataclasses import replace

import numpy as np
import pytest

from attainable import InputError, records
from attainable.report import write_report
from attainable.report._pages import board_table


def get_column(page, title, noun="boards"):
    """Return the text of each visible cell of a column, by row name."""
    table = page.locator(f"[data-noun={noun}]")
    names = table.locator("tbody th bdi").all_text_contents()
    return dict(zip(names, table.locator(f'td[data-title="{title}"]').all_inner_texts(), strict=True))


def read_chart_value(chart, mark):
    """Return the score at the middle of a mark, from the positions of the y axis's labels on the screen."""

    def get_middle(element):
        box = element.bounding_box()
        return box["y"] + box["height"] / 2

    ticks = [
        (get_middle(tick), float(tick.text_content().replace("−", "-"))) for tick in chart.locator(".y text").all()
    ]
    slope, intercept = np.polyfit(*zip(*ticks, strict=True), 1)
    return pytest.approx(intercept + slope * get_middle(mark), abs=4 * abs(slope))


def test_single_board_leads_with_its_dated_forecast(open_report, fit):
    page, estimate = open_report(fit[-2:-1]), fit[-2].estimate
    answer = page.locator("header .answer").inner_text()
    assert str(estimate.forecast.dates[-1].astype("M8[D]")) in answer
    assert "the record should be about" in answer
    chart = page.locator(".chart").first
    assert estimate.limit[0.5] == read_chart_value(chart, chart.locator(".dots").first)


def test_several_boards_lead_with_the_expected_number_of_records(open_report, labelled_fit):
    expected = sum(result.estimate.forecast.chance_of_record for result in labelled_fit)
    answer = open_report(labelled_fit).locator("header .answer").inner_text()
    assert answer == f"By 2024-12-31, about {expected:.0f} of {len(labelled_fit)} boards should set a new record."


def test_table_names_and_dates_each_record(open_report, labelled_fit):
    page = open_report(labelled_fit)
    cells = get_column(page, "Best")
    for result in labelled_fit:
        row = np.argmin(result.board.scores)
        assert cells[result.board.name].endswith(f"<entry {row}>, {result.board.times[row].astype('M8[D]')}")
    assert labelled_fit[0].best_label in page.locator(".detail .annotations text").all_text_contents()
    assert all(get_column(page, "Chance of a significant gain").values())


def test_target_table_ranks_boards_and_dates_reached_targets(open_report, labelled_fit):
    cells = get_column(open_report(labelled_fit), "When", "targets")
    assert list(cells) == labelled_fit.rank_by_target()["board"].tolist()
    for result in labelled_fit:
        board, target = result.board, result.estimate.target
        if len(rows := np.flatnonzero(board.scores <= board.target)):
            assert cells[board.name] == f"reached\n<entry {rows[0]}>, {board.times[rows[0]].astype('M8[D]')}"
        elif target.chance_ever >= 0.01 and target.dates[0.5] is not None:
            median, earliest = (target.dates[level].astype("M8[D]") for level in (0.5, 0.05))
            assert cells[board.name].startswith(f"{median}\n{earliest} ")


@pytest.mark.parametrize(("wait_days", "expected"), [(400, "to 2031-02-05"), (40_000, "onwards")])
def test_target_table_omits_upper_date_over_a_century_away(wait_days, expected, open_report, boards):
    fit = records.fit(boards[20:22], target=0.99 * min(board.best for board in boards[20:22]))
    targets = fit.table.answers.targets
    targets.chance_ever[:] = 0.9
    targets.dates[:] = np.datetime64("2030-01-01") + np.array([-1, 0, wait_days], "m8[D]")
    assert set(get_column(open_report(fit), "When", "targets").values()) == {f"2030-01-01\n2029-12-31 {expected}"}


def test_search_finds_boards_without_an_estimate(open_report, fit):
    page = open_report(fit)
    for text in "without an estimate", "no estimate", "too few records", "too_few_records":
        page.get_by_role("searchbox").fill(text)
        assert list(get_column(page, "Forecast")) == ["single-row"]


def test_filter_finds_boards_of_a_kind(open_report, fit):
    page, kind = open_report(fit), fit[0].estimate.kind
    page.get_by_role("button", name="Show more").click()
    assert get_column(page, "Kind")["single-row"] == ""
    page.get_by_role("combobox").select_option(f"kind: {kind.replace('s_curve', 'S-curve')}")
    expected = [result.board.name for result in fit if result.estimate and result.estimate.kind == kind]
    assert list(get_column(page, "Kind")) == expected[:50]


def test_filter_finds_missed_forecasts_and_never_calls_them_better(open_report, boards):
    breakthroughs = [replace(board, scores=np.append(board.scores[:-1], board.best / 50)) for board in boards[-4:-1]]
    backtest = records.backtest([*boards[-12:-4], *breakthroughs], "50%")
    missed = [outcome["board"] for outcome in backtest.outcomes if outcome.get("forecast_covered") is False]
    page = open_report(backtest)
    page.get_by_role("searchbox").fill("missed")
    assert list(get_column(page, "Outcome")) == missed
    page.get_by_role("searchbox").fill("")
    page.get_by_role("combobox").select_option("missed: gained more than forecast")
    cells = get_column(page, "Outcome")
    assert {board.name for board in breakthroughs} & set(missed) <= set(cells) != set()
    assert set(cells.values()) == {"missed\ngained more than forecast"}


def test_backtest_leads_with_its_coverage(open_report, backtest):
    page = open_report(backtest)
    assert f"{backtest.scores['forecast_covered']:.0%}" in page.locator("header .answer").inner_text()
    assert page.get_by_role("heading", name="Calibration").is_visible()
    assert page.get_by_text("What followed").first.is_visible()


def test_backtest_without_later_rows_says_so(open_report, boards):
    assert "0 of 2 boards" in open_report(records.backtest(boards[:2], "5y")).locator("header").inner_text()
    assert "Nothing came after" in open_report(records.backtest(boards[0], "5y")).locator("header").inner_text()


def test_comparison_leads_with_the_best_model(open_report, boards, backtest):
    other = replace(backtest, fit=records.backtest(boards[-20:], "50%", seed=1).fit)
    backtests = {"<first>": backtest, "<second>": other}
    page = open_report(records.BacktestComparison(backtests))
    best = min(backtests, key=lambda name: backtests[name].scores["loss"])
    assert page.locator("header .answer").inner_text().startswith(f"{best} forecast best")
    assert set(backtests) < set(page.locator("figcaption li").all_text_contents())


def test_track_of_one_board_lists_each_fit_beside_what_happened(open_report, boards):
    track = records.track(boards[-2], "14d", ahead="28d")
    page, summary = open_report(track), track.summary()
    cells = get_column(page, "Record at the horizon", "fits")
    assert list(cells) == summary["date"].dt.strftime("%Y-%m-%d").tolist()[::-1]
    shown = [float(text.split()[0]) if text else np.nan for text in cells.values()]
    assert shown[::-1] == pytest.approx(summary["actual"].tolist(), rel=0.01, nan_ok=True)
    assert "Extending that horizon by 14d would gain" in page.locator("header").inner_text()


def test_track_of_several_boards_opens_to_each_history(open_report, track):
    page, summary = open_report(track), track.summary()
    is_inside = summary["actual"].between(summary["forecast_0.05"], summary["forecast_0.95"])
    name = track.boards[0].name
    is_board = summary["board"] == name
    expected = f"{is_inside[is_board].sum()} of {summary['actual'][is_board].count()}"
    assert get_column(page, "Forecasts that held")[name] == expected
    assert page.get_by_role("heading", name="The limit and the forecast at each fit").first.is_visible()


def test_large_report_lists_every_board_with_a_compact_figure(open_report, fit, monkeypatch):
    monkeypatch.setattr(board_table, "MAX_FULL_REPORT_BOARDS", 5)
    monkeypatch.setattr(board_table, "FIRST_PAGE_ROW_COUNT", 2)
    page, result = open_report(fit[::-1]), fit[20]
    page.get_by_role("searchbox").fill(result.board.name)
    chart = page.locator(".detail:visible .chart")
    assert result.estimate.limit[0.5] == read_chart_value(chart, chart.locator(".dots"))
    page.get_by_role("searchbox").fill("single-row")
    assert fit["single-row"].reason in page.locator(".detail:visible").inner_text()


def test_each_leaderboard_report_fits_a_phone(open_report, fit, labelled_fit, backtest, track):
    for result in fit, fit[10:11], labelled_fit, backtest, track:
        page = open_report(result, width=360)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator(".chart").first.bounding_box()["width"] > 250


def test_report_accepts_boards_without_dates_or_estimates(open_report, boards):
    empty, single = boards[0].take_first_rows(0), boards[-1]
    undated = replace(boards[1], times=np.arange(float(len(boards[1]))))
    for subset in [empty, single], [empty, undated, boards[2]], [empty, undated]:
        for result in (
            records.fit(subset, target=0.9 * undated.best),
            records.backtest(subset, "50%"),
            records.track(subset, "50%"),
        ):
            text = open_report(result).locator("body").inner_text()
            assert not re.search(r"\b(nan|NaT|None(?! of)|undefined)\b", text)


def test_write_report_keeps_an_existing_file(fit, tmp_path):
    (path := tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write_report(fit, path)
    with pytest.raises(InputError, match="Slice the fit"):
        write_report(fit[0], path, overwrite=True)
    assert path.read_text() == "mine"
