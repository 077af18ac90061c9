"""Request ids, which apply a request once, and stamps, which tell one history from another."""

import asyncio

import pytest

from eventstore import replies
from eventstore.hosting import host as host_module
from eventstore.replies import RequestId
from eventstore.status import HISTORY_DIFFERS, REQUEST_FORGOTTEN, Code, StatusError
from tests.eventstore.hosting import (
    FrozenClock,
    GatedStore,
    begin,
    depose,
    fill,
    hosting,
    lines,
    note,
    refused,
    sql,
    until,
)
from tests.eventstore.notebook import NOTEBOOK, Count, TornOut, Written, copy, tear_out, write


def once(host, client, sequence, oldest_open=0):
    request = Written(page="p", line=str(sequence))
    return host.execute_once(RequestId(client, sequence, oldest_open), write, request, Count)


async def assert_forgotten(request):
    assert REQUEST_FORGOTTEN in (await refused(request, Code.FAILED_PRECONDITION)).payloads


async def test_a_retry_gets_the_first_answer(database, reader):
    async with hosting(database) as host:
        client = await host.register_client()
        answers = [await once(host, client, sequence) for sequence in (0, 1, 0)]
        assert [answer.lines for answer in answers] == [1, 2, 1]
        assert await host.read(copy) == lines(2)
    causes = [r.cause for r in reader.records(reader.start()) if r.kind == "Written"]
    assert causes == ["request 1.0", "request 1.1"]


async def test_a_retry_gets_the_first_error_though_it_would_now_succeed(database):
    async with hosting(database) as host:
        request = RequestId(await host.register_client(), 1, 1), tear_out, TornOut(page="p"), Count
        first = await refused(host.execute_once(*request), Code.NOT_FOUND)
        await note(host, 0)
        again = await refused(host.execute_once(*request), Code.NOT_FOUND)
        assert (again.message, again.payloads) == (first.message, {"test/page": b"missing"})
        assert await host.read(copy) == lines(1)


async def test_unavailable_is_not_kept_as_an_answer(database):
    def not_yet(state, request, now):
        raise StatusError(Code.UNAVAILABLE, "not yet")

    async with hosting(database) as host:
        client = await host.register_client()
        await refused(
            host.execute_once(RequestId(client, 0, 0), not_yet, None, Count), Code.UNAVAILABLE
        )
        assert await once(host, client, 0) == Count(lines=1)


async def test_a_duplicate_in_flight_joins_the_original(database):
    store = GatedStore(database)
    async with hosting(store) as host:
        client = await host.register_client()
        with store.held():
            original = await begin(once(host, client, 0))
            await until(lambda: store.is_waiting)
            duplicate = await begin(once(host, client, 0))
            assert not duplicate.done()
        assert await asyncio.gather(original, duplicate) == [Count(lines=1)] * 2
        assert await host.read(copy) == lines(1)


async def test_a_request_that_is_too_old_or_from_a_stranger_is_not_applied(database):
    async with hosting(database) as host:
        client = await host.register_client()
        await once(host, client, 0)
        await once(host, client, 1, oldest_open=1)
        await assert_forgotten(once(host, client, 0))
        await assert_forgotten(once(host, client + 1, 0))
        assert await host.read(copy) == lines(2)


async def test_the_table_is_bounded_in_bytes(database, reader, monkeypatch):
    monkeypatch.setattr(replies, "MIN_ANSWER_BYTES", 1000)  # Room for three.
    async with hosting(database) as host:
        client = await host.register_client()
        for sequence in range(10):
            await once(host, client, sequence)
        assert await once(host, client, 7) == Count(lines=8)
        await assert_forgotten(once(host, client, 6))
    assert list(reader.load(NOTEBOOK).replies.answers) == [(1, 7), (1, 8), (1, 9)]


async def test_the_quietest_client_makes_room(database, monkeypatch):
    monkeypatch.setattr(replies, "MAX_CLIENTS", 2)
    async with hosting(database) as host:
        busy, quiet = await host.register_client(), await host.register_client()
        await once(host, quiet, 0)
        await once(host, busy, 1)
        assert await host.register_client() == 3
        await assert_forgotten(once(host, quiet, 0))
        assert await once(host, busy, 1) == Count(lines=2)


@pytest.mark.parametrize("snapshots", [False, True], ids=["replayed", "restored"])
async def test_answers_and_client_ids_outlive_a_restart(database, reader, snapshots):
    async with hosting(database) as host:
        client = await host.register_client()
        await once(host, client, 0)
        await once(host, client, 1, oldest_open=1)
    if snapshots:
        await fill(database, 0, floor=1)
        assert sql(database, "DELETE FROM events WHERE kind = 'RequestAnswered'") == 2
    async with hosting(database) as host:
        assert await once(host, client, 1) == Count(lines=2)
        await assert_forgotten(once(host, client, 0))
        assert await host.register_client() == client + 1


async def assert_history_differs(host, stamp, words):
    error = await refused(host.check_history(stamp), Code.FAILED_PRECONDITION)
    assert HISTORY_DIFFERS in error.payloads
    assert words in error.message


async def test_every_stamp_given_stays_good(database, reader, monkeypatch):
    monkeypatch.setattr(host_module, "_REMEMBERED_CHECKSUMS", 2)
    stamps = []
    async with hosting(database) as host:
        for line in range(10):
            await note(host, line)
            stamps.append(host.stamp())
        for stamp in stamps:
            await host.check_history(stamp)
    assert [stamp.position for stamp in stamps] == list(range(2, 12))
    await fill(database, 20, padding=1000, floor=2000, retain_bytes=1)
    assert reader.info().pruned_through > stamps[-1].position
    async with hosting(database) as host:
        await host.check_history(stamps[0])


async def test_a_stamp_from_another_journal_is_refused(database):
    async with hosting(database) as host, hosting(GatedStore(database, "other")) as other:
        await assert_history_differs(host, other.stamp(), "different journal")


async def test_a_rewind_shows_even_after_history_has_grown_past_it(database):
    async with hosting(database) as host:
        kept = host.stamp()
        for line in range(3):
            await note(host, line)
        lost = host.stamp()
    sql(database, "DELETE FROM events WHERE position > 1")  # A backup is restored.
    sql(database, "UPDATE streams SET reached = 1")
    async with hosting(database) as host:
        await assert_history_differs(host, lost, "rewound: the caller saw an event at position 4")
        for line in range(3):
            await note(host, line)
        await assert_history_differs(host, lost, "rewound")
    async with hosting(database) as host:
        await assert_history_differs(host, lost, "rewound")
        await host.check_history(kept)


async def test_a_deposed_owner_does_not_take_its_successor_for_a_rewind(database):
    async with (
        hosting(database, clock=FrozenClock()) as old,
        hosting(depose(database)) as new,
    ):
        error = await refused(old.check_history(new.stamp()), Code.UNAVAILABLE)
        assert "taken over" in error.message
        await refused(old.read(copy), Code.UNAVAILABLE)
