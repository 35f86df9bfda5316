"""The page in Chromium, in states that the tests set. tests/broker/test_status_page.py has real processes."""

import re
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from streamnb.monitoring import status
from streamnb.monitoring.server import serving
from streamnb.stats import RecentDeadLetter, Stats
from tests.monitoring.tickets import answered, new_engine, teach, tickets
from tests.monitoring.visitors import ANY_PORT, chromium, figure, status_page

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_the_page_draws_every_card_and_writes_users_words_as_text(browser, monkeypatch):
    monkeypatch.setattr(status, "SAMPLE_EVERY", 0)
    events = [
        {**event, "label": MARKUP, "channel": MARKUP} if event["label"] == "login" else event for event in tickets(600)
    ]
    engine = teach(new_engine(), events)
    stats = Stats(waiting_for=None, predictions=Counter(billing=1234), dead_letters=Counter(malformed=1))
    stats.recent_dead_letters["malformed"] = [RecentDeadLetter(time.time(), MARKUP, "Mend it.", "tickets[0] at 7")]
    stats.snapshot_error = MARKUP
    with serving(ANY_PORT, stats, lambda: engine) as url, status_page(browser, url) as page:
        expect(page.locator("#state")).to_have_text("Serving")
        expect(figure(page, "Predictions")).to_have_text("1,234")
        expect(figure(page, "Learned")).to_have_text("600")
        for chart, lines in {"throughput": 3, "lag": 2, "curve": 1, "calibration": 1}.items():
            expect(page.locator(f"#{chart} polyline")).to_have_count(lines)
        expect(page.locator("#classes tbody tr")).to_have_count(4)
        expect(page.locator("#telling")).to_contain_text("invoice")
        assert sorted(page.locator("#fields bdi").all_inner_texts()) == ["amount", "channel", "text"]
        for card in ("classes", "telling", "dead-letters", "notices"):
            expect(page.locator(f"#{card}")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0


def test_an_estimate_is_called_one_and_gives_way_to_served_figures(browser):
    engine = teach(new_engine(), tickets(300))
    with serving(ANY_PORT, Stats(waiting_for=None), lambda: engine) as url, status_page(browser, url) as page:
        expect(page.locator("#classes .basis")).to_contain_text("An estimate")
        estimate = figure(page, "Estimated accuracy").inner_text()

        teach(engine, answered(tickets(10, seed=1), lambda _: None))
        expect(figure(page, "Served accuracy")).to_have_text("0%")
        expect(page.locator("#classes tbody tr").first).to_contain_text("abstained")

        page.get_by_label("Estimated").check()
        expect(figure(page, "Estimated accuracy")).to_have_text(estimate)
        expect(page.locator("#calibration-title")).to_contain_text("Estimated calibration")


@pytest.mark.parametrize("make_engine", [new_engine, lambda: None], ids=["untrained", "no model"])
def test_an_outage_is_shown_with_its_cause_and_its_length(browser, make_engine):
    engine, since = make_engine(), time.monotonic() - 7200
    stats = Stats(waiting_for="the brokers", waiting_cause="Connection refused", waiting_since=since)
    with serving(ANY_PORT, stats, lambda: engine) as url, status_page(browser, url) as page:
        expect(page.locator("#state")).to_have_text("Not serving for 2 h")
        expect(page.locator("#notices")).to_have_text("Waiting for the brokers. Connection refused")
        expect(page.locator("#dead-letters")).to_have_text("None.")
        assert not re.search("NaN|undefined|null", page.locator("body").inner_text())


def test_a_stalled_loop_and_a_process_that_has_ended_are_told_apart(browser):
    stats = Stats(waiting_for=None, alive_at=time.monotonic() - 7200)
    with ExitStack() as process, status_page(browser, process.enter_context(serving(ANY_PORT, stats))) as page:
        expect(page.locator("#state")).to_have_text("Stalled for 2 h")
        process.close()
        expect(page.locator("#notices")).to_contain_text("it has stopped")
