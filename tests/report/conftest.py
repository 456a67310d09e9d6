import shutil
from dataclasses import replace

import numpy as np
import pytest

from attainable import records, scoring
from attainable.report import write_report

SPECIAL_CHARACTER_NAMES = [
    "<script>document.title = 'run'</script>",
    '"><img src=x onerror=alert(1)>',
    "</noscript><b>&amp;",
    "<!--<script>",
    "=1+1",
    "$x^$",
    "../up",
    "_hidden [red] #a&b",
    "{{ 7 * 7 }}",
    "排行榜 таблица",
    "long" * 100,
]


@pytest.fixture(scope="session")
def special_character_names():
    return SPECIAL_CHARACTER_NAMES


@pytest.fixture(scope="session")
def boards():
    """More boards than a page shows at once. The first have special characters in their names, and the last one row."""
    boards = [
        board for board in records.simulate(60, submissions=(40, 200), seed=2).boards if len(board.record_rows) > 1
    ]
    for index, name in enumerate(SPECIAL_CHARACTER_NAMES):
        boards[index] = replace(boards[index], name=name)
    return [*boards, replace(boards[-1].take_first_rows(1), name="single-row")]


@pytest.fixture(scope="session")
def fit(boards):
    return records.fit(boards, keep_draws=False)


@pytest.fixture(scope="session")
def backtest(boards):
    return records.backtest(boards[-20:], "50%")


@pytest.fixture(scope="session")
def labelled_fit(boards):
    """Boards with labels, standard errors, and targets from already reached to out of reach."""
    labelled = [
        replace(
            board,
            labels=np.array([f"<entry {row}>" for row in range(len(board))], object),
            standard_errors=np.full(len(board), 0.002),
            target=factor * board.best,
        )
        for board, factor in zip(boards[20:], [0.97, 1.05, 0.8, -1, 0.99, 1], strict=False)
    ]
    return records.fit(labelled, until="2024-12-31")


@pytest.fixture(scope="session")
def track(boards):
    return records.track(boards[-3:], "14d", ahead="28d")


@pytest.fixture(scope="session")
def design():
    return scoring.design(power=1)


@pytest.fixture(scope="session")
def fit_scores():
    def fit_board(scores, direction="min", unit=None, bound=None, **options):
        times, scores = np.arange(float(len(scores))), np.asarray(scores, float)
        return records.fit(records.Board("board", times, scores, direction, bound, unit=unit), **options)

    return fit_board


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    """Write a result's report and open it. The test fails if the page makes a request or logs an error."""
    page, path, events = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or events.append(request.url))
    for event_name in "console", "pageerror", "dialog":
        page.on(event_name, events.append)

    def open_page(result, width=1200, **options):
        write_report(result, path, overwrite=True, **options)
        page.set_viewport_size({"width": width, "height": 900})
        page.goto("about:blank")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not events
