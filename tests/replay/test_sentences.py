import dataclasses
from datetime import UTC, datetime, timedelta

import pytest

from eventstore.databases.location import parse_location
from eventstore.journal import open_journal
from eventstore.journal_pb2 import ServerStarted, ServerStopped
from eventstore.records import Record
from eventstore.replies import BOOKKEEPING
from runtime.errors import ConfigError
from runtime.replay import Journal
from runtime.replay.roles import ROLES
from runtime.replay.storage.view import Entry, JournalView
from runtime.replay.text.times import local, parse_time, to_datetime
from runtime.replay.text.words import numbered
from tests.replay.support import SECOND, objects, perdure, writing


def with_text(message, text, depth=3):
    """The message, with `text` in every string that it can hold."""
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.type == field.TYPE_STRING:
            setattr(message, field.name, text) if value == "" else value.append(text)
        elif field.message_type and depth and not field.message_type.GetOptions().map_entry:
            with_text(value.add() if hasattr(value, "add") else value, text, depth - 1)
    return message


@pytest.mark.parametrize("role", ROLES)
def test_every_kind_has_a_sentence_of_its_own_that_stays_one_short_line(sqlite_journal, role):
    machine = ROLES[role].machine
    with writing(sqlite_journal, machine=machine):
        pass
    with open_journal(parse_location(sqlite_journal), read_only=True) as database:
        (stream,) = JournalView(database, ROLES, notice=print).streams
        for name, kind in (machine.kinds | BOOKKEEPING.kinds).items():
            for message in (kind.message(), with_text(kind.message(), "\x1b[2J\r" + "x" * 5000)):
                record = Record(1, 1, 0, name, "[]", "", message.SerializeToString(), 0)
                sentence = Entry(stream, record).sentence()
                assert not sentence.startswith(f"{name}:"), f"{name} has no sentence"
                assert sentence.isprintable()
                assert len(sentence) < 1500, name


def test_a_kind_with_no_sentence_shows_its_fields(sqlite_journal, monkeypatch):
    silent = dataclasses.replace(ROLES["worker"], sentence=lambda event, entry: None)
    monkeypatch.setitem(ROLES, "worker", silent)
    with writing(sqlite_journal) as writer:
        writer.create("a")
    with Journal(sqlite_journal) as journal:
        (event,) = journal.events()
    assert event.sentence.startswith("SessionCreated: session={handle=a ")


def test_a_restart_says_whether_the_stop_before_was_clean(sqlite_journal):
    with writing(sqlite_journal) as writer:
        for second, event in enumerate(
            [ServerStarted, ServerStopped, ServerStarted, ServerStarted]
        ):
            writer.add(event(), time=second * SECOND)
    with Journal(sqlite_journal) as journal:
        first, clean, crashed = (e.sentence for e in journal.events(kind="ServerStarted"))
    assert "restarted" not in first
    assert "1.0 s after a clean stop" in clean
    assert "with no clean stop" in crashed


@pytest.mark.parametrize(
    ("ranges", "expected"),
    [
        ([range(16), range(16, 32), range(32, 33)], "batches 0 to 32"),
        ([range(8), range(4, 6), range(6, 7), range(9, 10)], "batches 0 to 7, 4 to 6 and 9"),
        ([range(0), range(3, 4)], "batch 3"),
        ([], "no batches"),
    ],
)
def test_ranges_that_touch_are_told_as_one(ranges, expected):
    assert numbered("batch", ranges) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-12-24T14:05:00Z", datetime(2024, 12, 24, 14, 5, tzinfo=UTC)),
        ("2024-12-24 14:05+02:00", datetime(2024, 12, 24, 12, 5, tzinfo=UTC)),
        ("2024-12-24 14:05:06.5", datetime(2024, 12, 24, 14, 5, 6, 500_000)),
        ("2024/12/24", datetime(2024, 12, 24)),
        ("December 24th, 2024 at 12am", datetime(2024, 12, 24)),
        ("24 dec 2024 9:30 PM UTC", datetime(2024, 12, 24, 21, 30, tzinfo=UTC)),
        ("2024-12-24 14:05:06,490", datetime(2024, 12, 24, 14, 5, 6, 490_000)),
        ("Tue Dec 24 14:05:06 UTC 2024", datetime(2024, 12, 24, 14, 5, 6, tzinfo=UTC)),
        ("Tue, 24 Dec 2024 14:05:06 -0330", datetime(2024, 12, 24, 17, 35, 6, tzinfo=UTC)),
        ("2024-12-24 14:05:06 +0000 UTC", datetime(2024, 12, 24, 14, 5, 6, tzinfo=UTC)),
        ("2024-12-24 14:05 UTC+2", datetime(2024, 12, 24, 12, 5, tzinfo=UTC)),
        ("20241224T140506Z", datetime(2024, 12, 24, 14, 5, 6, tzinfo=UTC)),
        ("@1735049106.5", datetime(2024, 12, 24, 14, 5, 6, 500_000, tzinfo=UTC)),
        ("12/24/2024 2:05 p.m.", datetime(2024, 12, 24, 14, 5)),
        ("24/12/2024 noon", datetime(2024, 12, 24, 12)),
        ("01.02.2024", datetime(2024, 2, 1)),
        ("9pm Sept. 3, 2024", datetime(2024, 9, 3, 21)),
    ],
)
def test_dates_are_read_as_people_type_them(text, expected):
    assert to_datetime(parse_time(text)) == expected.astimezone()
    assert parse_time(local(parse_time(text))) == parse_time(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("10m", 600), ("1h30m", 5400), ("2 days ago", 172_800), ("an hour ago", 3600)],
)
def test_a_length_of_time_counts_back_from_now(text, seconds):
    before, moment, after = datetime.now(UTC), to_datetime(parse_time(text)), datetime.now(UTC)
    assert before <= moment + timedelta(seconds=seconds) <= after


@pytest.mark.parametrize(("text", "earliest"), [("friday 9pm", 6), ("last Fri 21:00", 7)])
def test_a_weekday_is_the_last_such_day(text, earliest):
    moment = to_datetime(parse_time(text)).astimezone()
    assert (moment.weekday(), moment.hour) == (4, 21)
    assert earliest - 6 <= (datetime.now().date() - moment.date()).days <= earliest


def test_this_machines_zone_is_known_by_its_names(sqlite_journal):
    with writing(sqlite_journal) as writer:
        for hour in (18, 19, 20):
            writer.create(str(hour), time=hour * 3600 * SECOND)
    between = "--since", "Thu Jan  1 14:00:00 EST 1970", "--until", "1970-01-01 15:00 EDT"
    result = perdure(
        "replay", "log", sqlite_journal, *between, "--json", env={"TZ": "EST5EDT,M3.2.0,M11.1.0"}
    )
    assert [event["position"] for event in objects(result)] == [2]


@pytest.mark.parametrize("text", ["yesterday 9pm", "Dec 31", "1 March 14:05"])
def test_a_day_with_no_year_is_in_the_last_year(text):
    assert timedelta(-1) < datetime.now(UTC) - to_datetime(parse_time(text)) < timedelta(367)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "25:00",
        "13pm",
        "01/02/2024",
        "2024-02-30",
        "999999999w",
        "Mon Dec 24 2024",
        "14:05 XYZ",
        "14:05+25",
        "14:05 15:06",
        "1430",
    ],
)
def test_what_is_no_time_or_could_be_two_is_refused(text):
    with pytest.raises(ConfigError, match="is not a time"):
        parse_time(text)
