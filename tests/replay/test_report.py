"""The report, in a real browser that can resolve no host."""

import re

import numpy as np
import pytest

from eventstore.journal_pb2 import ServerStarted, ServerStopped
from runtime.replay import Journal
from runtime.replay.queries.overview import MOST_BARS, MOST_EVENTS
from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as graphs
from runtime.wire.pb import sessions_journal_pb2 as pb
from tests.replay.browser import ENTER, ESCAPE, RIGHT, TAB, centre, chromium
from tests.replay.support import SECOND, as_json, damage, refusal, writing
from tests.support.waiting import wait_until

NOW = 1_790_000_000 * SECOND


@pytest.fixture(scope="module")
def shared_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    assert shared_browser.complaints() == []
    assert shared_browser.value("performance.getEntriesByType('resource')") == []
    shared_browser.value("localStorage.clear()")


@pytest.fixture
def report_on(browser, sqlite_journal, tmp_path):
    def show(status=0):
        as_json("report", sqlite_journal, "-o", tmp_path / "page.html", status=status)
        browser.open(tmp_path / "page.html")

    return show


def step(name, value, updates):
    value = tensors.encode(np.array(value, "f"))
    write = graphs.Write(variable=graphs.VariableName(name=name), value=value, updates=updates)
    return graphs.StepCommitted(writes=[write])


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
    assert browser.texts("#point option")[:2] == ["At worker/ps/0@4", "At the end"]
    assert "embeddings" not in browser.texts("#streams")[0]
    browser.value("document.getElementById('point').focus()")
    browser.press("At t")
    assert "4 NaN" in browser.texts("#streams")[0]


def test_it_works_by_keyboard_alone(browser, page):
    browser.open(page)
    browser.press(TAB * 9)  # Past the five links and three buttons, to the first lane.
    assert browser.texts("#detail")[0].startswith("coordinator: task worker/0")
    browser.press(RIGHT * 3)
    assert "failed without task worker/2" in browser.texts("#detail")[0]
    edge, bar = browser.box("#axis")["right"], browser.box(":focus")
    browser.press("++")
    seen = min(browser.box(":focus")["right"], edge) - bar["left"]
    assert seen == pytest.approx(min(4 * bar["width"], edge - bar["left"]), rel=0.05)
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
    browser.press(TAB * 6 + ENTER)
    assert brightness() > 200
    browser.use("refresh")
    assert brightness() > 200


def test_a_fault_leads_to_its_cause_its_time_and_the_state_before(browser, page, incidents):
    with Journal(incidents.journal) as journal:
        (fault,) = (each for each in journal.audit() if each.rule == "variable-nan")
    for where in ("#finding-list td", "ends with NaN"), (".lane:last-child .mark", ""):
        browser.open(page)
        browser.click(*where)
        assert browser.sees("#inspected", f"at {fault.cause}, {fault.time:%Y-%m-%d %H:%M:%S}")
        assert browser.sees("#inspection p", "The cause: Step")
        assert browser.sees("#inspection .suspect", "embeddings12<float32[50,4] from 0 to 1>")
    browser.click("#inspected a")
    assert browser.sees("#event-rows .chosen", "= nan, nan")
    browser.use("back")
    browser.click("#inspection a", "all streams")
    assert browser.sees("#point")
    assert browser.texts("#point :checked") == [f"Just before {fault.cause}"]
    browser.use("back")
    assert browser.sees("#inspected")
    browser.press(ESCAPE)
    assert not browser.sees("#inspected")


def test_just_before_is_before_the_harm_whatever_followed(browser, sqlite_journal, report_on):
    for number in range(15):
        with writing(sqlite_journal, f"damaged/{number}") as writer:
            writer.create("a", "b")
        damage(sqlite_journal, f"damaged/{number}", 2)
    with writing(sqlite_journal) as writer:
        writer.add(step("first", 7, 3), *(step(f"v{number}", 1, 1) for number in range(120)))
        for number in range(20):
            name = graphs.VariableName(name=f"v{number}")
            writer.add(step(name.name, 0, 0), graphs.VariableReinitialised(variable=name))
        writer.add(step("first", np.inf, 4), step("first", np.nan, 5), step("v119", 2, 2))
    report_on(status=1)
    browser.click("#finding-list a", "variable-nan")
    assert browser.texts(".suspect") == ["first3<float32[] = 7>"]
    browser.press(ESCAPE)
    browser.click("#finding-list a", "variable-reinitialised")
    assert browser.texts(".suspect") == ["v01<float32[] = 1>"]
    browser.press(ESCAPE)
    browser.click("#finding-list td", '"v19"')
    assert "--at w@159" in browser.texts("#inspection")[0]


def test_a_search_for_a_subject_finds_its_events(browser, page, incidents):
    def found(query):
        browser.open(page)
        browser.press(f"/{query}")
        return set(browser.texts("#event-rows a"))

    with Journal(incidents.journal) as journal:
        for subject in "task:1", "session:train", "task:worker/2", "worker:data-worker/1":
            own = {f"{e.stream}@{e.position}" for e in journal.events(subject=subject)}
            assert found(subject) == found(subject.replace(":", " ")) == own
    assert found("task 999") == set()


def test_a_number_matches_only_a_whole_number(browser, sqlite_journal, report_on):
    with writing(sqlite_journal) as writer:
        writer.create("s/1", "s/10", "s/11", "a(b", time=NOW)
    report_on()
    for query, places in ("s/1", [1]), ("10", [2]), ("a(b", [4]), ("14:13:20", [1, 2, 3, 4]):
        browser.value("document.getElementById('search').select()")
        browser.press(query)
        assert browser.texts("#event-rows a") == [f"w@{place}" for place in places]


def test_the_address_of_an_event_opens_it(browser, page):
    browser.open(page)
    browser.press("/reset of nothing")
    browser.click("#finding-list a", "coordinator@")
    place = browser.texts("#event-rows .chosen a")[0]
    for address in browser.value("[location.href, document.querySelector('.chosen a').href]"):
        browser.open(address)
        assert browser.sees("#event-rows .chosen", place)
    browser.open(f"{page.as_uri()}#event=nowhere@1&finding=x&state=99&from=y&row=-4")
    assert browser.sees("#matches", "nowhere@1 is not on this page")


def test_back_restores_the_controls_with_what_they_show(browser, page):
    def seen():
        controls = "[...document.querySelectorAll('input, select')].map(e => e.value)"
        return browser.value(controls), browser.texts("#event-rows a, #streams summary")

    browser.open(page)
    views = [seen()]
    for control, keys in ("search", "session"), ("stream", "w"), ("point", "J"):
        browser.value(f"document.getElementById('{control}').focus()")
        browser.press(keys)
        views.append(seen())
    browser.click("#finding-list a", "coordinator@")
    assert len({repr(view) for view in [*views, seen()]}) == 5
    for earlier in reversed(views):
        browser.use("back")
        assert seen() == earlier
    browser.use("forward")
    browser.use("refresh")
    assert seen() == views[1]


def test_zoom_goes_where_the_pointer_is_and_back(browser, page):
    crash = ".lane:last-child .outage.trouble"
    browser.open(page)
    browser.value(f"document.querySelector({crash!r}).scrollIntoView({{block: 'center'}})")
    axis, whole = browser.box("#axis"), browser.box(crash)
    point = centre(whole) | {"x": round(whole["right"])}
    browser.wheel(point, down=-200)
    wait_until(lambda: browser.box(crash)["width"] > whole["width"])
    zoomed = browser.box(crash)
    assert zoomed["right"] == pytest.approx(whole["right"], abs=3)
    # A slow restart makes a long bar, which is then cut off at the window's edge.
    left = max(whole["right"] - 2 * whole["width"], axis["left"])
    assert max(zoomed["left"], axis["left"]) == pytest.approx(left, abs=3)
    browser.press("0")
    assert browser.box(crash) == whole

    browser.drag(point | {"x": round(whole["left"])}, centre(whole), point)
    assert browser.box(crash)["width"] == pytest.approx(axis["width"], rel=0.1)
    wait_until(lambda: "from=" in browser.value("location.hash"))
    browser.open(browser.value("location.href"))
    assert browser.box(crash)["width"] == pytest.approx(axis["width"], rel=0.1)
    browser.click("#zoom-reset")
    assert browser.box(crash)["width"] == whole["width"]


@pytest.mark.parametrize("wrong", [0, 2 * NOW], ids=["1970", "2083"])
@pytest.mark.parametrize("position", [1, 3, 6])
def test_an_event_from_a_wrong_clock_is_noted(browser, sqlite_journal, report_on, wrong, position):
    created, filler = pb.SessionCreated(session=pb.Session(handle="s")), pb.LoggingSwitched()
    history = [created, filler, filler, pb.SessionDeleted(handle="s"), filler]
    timed = [(event, NOW + second * SECOND) for second, event in enumerate(history)]
    timed.insert(position - 1, (pb.LoggingSwitched(enabled=True), wrong))
    with writing(sqlite_journal) as writer:
        for event, time in timed:
            writer.add(event, time=time)
    report_on()
    assert "6 events over 4.0 s" in browser.texts("#about")[0]
    share = browser.box(".track .bar")["width"] / browser.box("#axis")["width"]
    assert share == pytest.approx(0.75, abs=0.01)
    assert re.match(f"1 event is dated far.* w@{position} ", browser.texts("#strays")[0])


def test_a_lane_tells_of_a_crash_and_of_a_later_stop(browser, sqlite_journal, report_on):
    with writing(sqlite_journal) as writer:
        writer.add(ServerStarted(), ServerStarted(), ServerStopped())
    report_on()
    assert browser.texts(".name small") == ["3 events, 1 crash, then stopped cleanly"]


def test_all_text_fits_a_phone(browser, page):
    browser.open(f"{page.as_uri()}#finding=1&state=1", width=390)
    browser.value("document.querySelectorAll('details').forEach(e => e.open = true)")
    every = "document.querySelectorAll('h1, h2, h3, p, td, a, select, input, .name, .tick')"
    cut = "e.getBoundingClientRect().right > 390 || e.scrollWidth > e.clientWidth + 1"
    assert browser.value(f"[...{every}].filter(e => {cut}).map(e => e.textContent)") == []
    assert browser.value("document.documentElement.scrollWidth") <= 390


def test_no_state_shows_a_time_as_a_number(browser, page, incidents):
    with Journal(incidents.journal) as journal:
        (opened, *_) = journal.events(kind="ReaderOpened")
    assert isinstance(since := opened.fields["info"]["since"], int)
    shown = []
    for point in range(4):
        browser.open(f"{page.as_uri()}#state={point}")
        shown += browser.texts("#streams td")
    assert any(re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} UTC", cell) for cell in shown)
    assert not [cell for cell in shown if re.search(rf"\b{since // 10**10}\d{{10}}\b", cell)]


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


def test_an_interruption_leads_to_its_moment_on_the_timeline(browser, page):
    browser.open(page)
    browser.value("document.querySelectorAll('#goodput details').forEach(e => e.open = true)")
    assert len(browser.texts("#goodput .legend span")) == 3 * 5
    assert any("10 batches came again" in row for row in browser.texts("#goodput tr"))
    browser.click("#goodput td a")
    assert browser.sees("#axis")
    assert "from=" in browser.value("location.hash")
