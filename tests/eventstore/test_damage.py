"""Damage is reported with its position. It is never skipped, and nothing is overwritten."""

import random
import sqlite3
from contextlib import closing, suppress

import pytest

from eventstore.databases.location import parse_location
from eventstore.errors import DamageError, JournalError, NewerFormatError
from eventstore.history.verify import verify
from eventstore.journal import open_journal
from eventstore.records import Record
from tests.eventstore.hosting import STREAM, fill, hosting, lines, note, sql
from tests.eventstore.notebook import NOTEBOOK, copy, define, make_machine
from tests.support.journals import reading

ALL_EVENTS = "SELECT * FROM events ORDER BY stream, position"
FLIPS = 300


def flipped(value):
    match value:
        case int():
            return value ^ (1 << 20)
        case str():
            return chr(ord(value[0]) ^ 1) + value[1:] if value else "\x01"
    return bytes([value[0] ^ 1]) + value[1:]


async def assert_damaged_at(position, database, reader):
    before = sql(database, ALL_EVENTS)
    for _ in range(2):  # A start that fails must not make the next one succeed.
        with pytest.raises(DamageError, match=f"stream 'notes' is damaged at position {position}:"):
            await fill(database, 1)
    assert sql(database, ALL_EVENTS) == before
    verdict = verify(reader, NOTEBOOK)
    assert [damage.position for damage in verdict.damage] == [position]
    assert verdict.verified_through == position - 1


@pytest.mark.parametrize("column", ["stream", *Record._fields])
async def test_a_flipped_bit_in_any_column(database, reader, column):
    await fill(database, 5)
    ((value,),) = sql(database, f"SELECT {column} FROM events WHERE position = 4")
    sql(database, f"UPDATE events SET {column} = :new WHERE position = 4", new=flipped(value))
    await assert_damaged_at(4, database, reader)
    assert reader.load(NOTEBOOK, 3).state == lines(2)


@pytest.mark.parametrize("rows", [(1, 1), (4, 4), (7, 7), (5, 7), (1, 7)], ids=str)
async def test_missing_rows(database, reader, rows):
    await fill(database, 5)
    sql(database, "DELETE FROM events WHERE position BETWEEN {} AND {}".format(*rows))
    await assert_damaged_at(rows[0], database, reader)


async def test_rows_that_came_from_another_stream(database, reader):
    await fill(database, 1)
    await fill(database, 1, stream="other")
    sql(database, "DELETE FROM events WHERE stream = 'notes'")
    sql(database, "UPDATE events SET stream = 'notes'")
    await assert_damaged_at(1, database, reader)


@pytest.mark.parametrize(
    "change", ["payload = 7", "kind = CAST(x'ff' AS TEXT)", "time = 'x'", "position = 'x'"]
)
async def test_a_sqlite_value_of_the_wrong_type(sqlite_journal, change):
    with open_journal(parse_location(sqlite_journal)) as database:
        await fill(database, 5)
        sql(database, f"UPDATE events SET {change} WHERE position = 4")
        with pytest.raises(DamageError, match="position 4"):
            await fill(database, 0)


async def test_a_sqlite_value_of_the_wrong_type_outside_the_events(sqlite_journal):
    with open_journal(parse_location(sqlite_journal)) as database:
        await fill(database, 5, padding=1000, floor=2000)
        assert sql(database, "UPDATE snapshots SET position = 'x' || position, size = x'00'") > 0
        async with hosting(database) as host:
            assert await host.read(copy) == lines(5)
        sql(database, "UPDATE streams SET reached = 'x'")
        with pytest.raises(JournalError, match="damaged: the row of stream 'notes'"):
            await fill(database, 0)


async def test_no_flipped_byte_of_a_sqlite_file_gives_a_wrong_state_or_a_traceback(tmp_path):
    path = tmp_path / "journal.db"
    with open_journal(path) as database:
        await fill(database, 60, padding=20, floor=4000)
    whole, seeded, noticed = path.read_bytes(), random.Random(1), 0
    in_use = [offset for offset, byte in enumerate(whole) if byte]
    for offset in seeded.sample(in_use, FLIPS):
        damaged = bytearray(whole)
        damaged[offset] ^= 1 << seeded.randrange(8)
        path.write_bytes(damaged)
        noticed += 1
        with suppress(JournalError), reading(str(path), STREAM) as reader:
            assert reader.load(NOTEBOOK).state == lines(60), offset
            noticed -= not verify(reader, NOTEBOOK).damage
    assert noticed > FLIPS / 2


async def test_a_ruined_sqlite_page_still_shows_what_precedes_it(tmp_path):
    path = tmp_path / "journal.db"
    with open_journal(path) as database:
        async with hosting(database) as host:
            for line in range(40):
                await note(host, f"line {line}.", padding=1000)
    with closing(sqlite3.connect(path)) as connection:
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    content = bytearray(path.read_bytes())
    page = content.index(b"line 30.") // page_size * page_size
    first = min(n for n in range(40) if f"line {n}.".encode() in content[page : page + page_size])
    content[page : page + page_size] = bytes(page_size)
    path.write_bytes(content)
    with reading(str(path), STREAM) as reader:
        verdict = verify(reader, NOTEBOOK)
    assert [damage.position for damage in verdict.damage] == [first + 2]


async def test_an_event_from_a_newer_release_stops_replay(database):
    newer, folded = make_machine(), define("Folded")
    newer.notes(folded)
    async with hosting(database, newer) as host:
        await host.record([folded()])
    with pytest.raises(NewerFormatError, match=r"position 2 is of kind 'Folded'.*Upgrade"):
        await fill(database, 1)
    assert len(sql(database, ALL_EVENTS)) == 3


async def test_a_snapshot_from_a_newer_release_is_not_read_in_part(database):
    newer = make_machine(define("Page", name=str, lines=list, colour=str), colour="red")
    async with hosting(database, newer, floor=1000) as host:
        await note(host, 0, padding=1000)
    with pytest.raises(NewerFormatError, match=r"snapshot at position 2 .*Upgrade"):
        await fill(database, 1)
