"""The report, in a real browser that can resolve no host."""

import pytest

from runtime.replay.queries.overview import MOST_BARS, MOST_EVENTS
from runtime.wire.pb import sessions_journal_pb2 as pb
from tests.replay.browser import ENTER, RIGHT, TAB, chromium
from tests.replay.support import SECOND, as_json, refusal, writing


@pytest.fixture(scope="module")
def shared_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    assert shared_browser.complaints() == []
    assert shared_browser.value("performance.getEntriesByType('resource')") == []


@pytest.fixture(scope="module")
def page(incidents, tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "incident.html"
    as_json("report", incidents.journal, "-o", file, "--at", "worker/ps/0@4")
    return file


def test_the_page_shows_lanes_outages_findings_and_state(browser, page):
    browser.open(page)
    lanes = browser.value("[...document.querySelectorAll('.lane[role]')].map(e => e.ariaLabel)")
    assert lanes == ["coordinator", "data-worker/0", "data-worker/1", "dispatcher", "worker/ps/0"]
    assert len(browser.texts(".track .outage.trouble")) == 3
    assert {"session train", "barrier saved, round 0"} <= set(browser.texts(".track .bar.trouble"))
    assert "task 1" in browser.texts(".track .bar")
    assert browser.texts("#verdict")[0].startswith("2 faults")
    assert "without task worker/2" in browser.texts("#finding-list")[0]
    assert browser.texts("#point option") == ["At worker/ps/0@4", "At the end"]
    assert "embeddings" not in browser.texts("#streams")[0]
    browser.value("document.getElementById('point').focus()")
    browser.press("At t")
    assert "4 NaN" in browser.texts("#streams")[0]


def test_it_works_by_keyboard_alone(browser, page):
    browser.open(page)
    browser.press(TAB * 8)  # Past the four links and three buttons, to the first lane.
    assert browser.texts("#detail")[0].startswith("coordinator: task worker/0")
    browser.press(RIGHT * 3 + "++")
    assert "failed without task worker/2" in browser.texts("#detail")[0]
    assert browser.value("document.getElementById('lanes').style.width") == "400%"
    browser.press(ENTER)
    assert 'barrier "saved" failed' in browser.value("document.activeElement.textContent")
    browser.press("/collected chief")
    (row,) = browser.texts("#event-rows tr")
    assert 'collected session "train"' in row


def test_it_follows_the_systems_dark_mode_and_has_a_switch(browser, page):
    def brightness():
        colour = browser.value("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    browser.open(page, "dark")
    assert brightness() < 50
    browser.press(TAB * 5 + ENTER)
    assert brightness() > 200


def test_what_users_named_stays_text(browser, sqlite_journal, tmp_path):
    markup = "</script><!--<script><img src=x onerror=document.title=1>@SCRIPT@"
    with writing(sqlite_journal, "<b>w</b>") as writer:
        writer.create(markup)
    as_json("report", sqlite_journal, "-o", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert browser.texts("img, b") == []
    for place in ("#event-rows", "#lanes", "#streams"):
        assert markup in browser.texts(place)[0]


@pytest.mark.slow
def test_a_long_history_is_summarised_and_keeps_what_is_rare(browser, sqlite_journal, tmp_path):
    with writing(sqlite_journal) as writer:
        for second in range(30):
            for number in range(2):
                handles = [f"s{second}-{number}-{each}" for each in range(500)]
                created = [pb.Session(handle=handle, master_task="m") for handle in handles]
                writer.add(*(pb.SessionCreated(session=s) for s in created), time=second * SECOND)
                if (second, number) == (15, 0):
                    writer.add(pb.LoggingSwitched(enabled=True), time=second * SECOND)
                writer.add(*(pb.SessionDeleted(handle=h) for h in handles), time=second * SECOND)
    (written,) = as_json("report", sqlite_journal, "-o", tmp_path / "page.html")
    assert written["events"] == 60_001
    assert written["listed"] <= MOST_EVENTS + MOST_BARS
    browser.open(tmp_path / "page.html")
    assert browser.value("document.querySelectorAll('*').length") < 5000
    assert "of 60,001 events" in browser.texts("#matches")[0]
    assert f"{30_000 - MOST_BARS:,} shorter bars not drawn" in browser.texts("#lanes")[0]
    browser.press("/logging")
    assert len(browser.texts("#event-rows tr")) == 1


def test_the_page_is_never_written_over_the_journal(sqlite_journal, tmp_path):
    with writing(sqlite_journal) as writer:
        writer.create("s")
    assert "is part of the journal" in refusal(
        "replay", "report", sqlite_journal, "-o", sqlite_journal
    )
    assert "cannot write" in refusal(
        "replay", "report", sqlite_journal, "-o", tmp_path / "no" / "p"
    )
    assert as_json("verify", sqlite_journal)[0]["ok"]
