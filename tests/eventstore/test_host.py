"""The way of a request: applied at once, committed in groups, and answered only when durable."""

import asyncio

import pytest

from eventstore import replica
from eventstore.errors import DiskFullError, JournalError, OutageError
from eventstore.hosting import committer
from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from tests.eventstore.hosting import (
    Diary,
    GatedStore,
    begin,
    fill,
    hosting,
    lines,
    note,
    refused,
    retrying,
    sql,
    until,
)
from tests.eventstore.notebook import (
    NOTEBOOK,
    Count,
    TornOut,
    Written,
    copy,
    define,
    make_machine,
    tear_out,
)


async def test_state_outlives_the_host(database):
    await fill(database, 5)
    async with hosting(database) as host:
        assert await host.read(copy) == lines(5)


async def test_rows_are_useful_to_plain_sql(database):
    async with hosting(database) as host:
        await host.record([Written(page="a", line="1")], cause="because")
    await fill(database, 0)
    assert sql(
        database, "SELECT position, epoch, kind, subjects, cause FROM events ORDER BY 1"
    ) == [
        (1, 1, "ServerStarted", "[]", ""),
        (2, 1, "Written", '["page:a"]', "because"),
        (3, 1, "ServerStopped", "[]", ""),
        (4, 2, "ServerStarted", "[]", ""),
        (5, 2, "ServerStopped", "[]", ""),
    ]


async def test_any_text_can_be_a_subject_or_a_cause(database, reader):
    name = "nul\0 quote\"' back\\slash {a,b} é 🙂\n"
    async with hosting(database) as host:
        await host.record([Written(page=name)], cause=name + "\ud800")
        await host.record([Written(page=name)] * 2, cause='NULL é "{,}\\')
    written = [record for record in reader.records(reader.start()) if record.kind == "Written"]
    assert [record.subject_list() for record in written] == [[f"page:{name}"]] * 3
    assert written[-1].cause == 'NULL é "{,}\\'


async def test_streams_of_one_journal_are_independent(database):
    async with hosting(database) as one, hosting(GatedStore(database, "other")) as other:
        await asyncio.gather(*(note(host, n) for n in range(3) for host in (one, other)))
        await note(other, 3)
    async with hosting(database) as one, hosting(GatedStore(database, "other")) as other:
        assert (await one.read(copy), await other.read(copy)) == (lines(3), lines(4))


async def test_all_that_queues_during_a_commit_makes_up_the_next(database, reader):
    store = GatedStore(database)
    async with hosting(store) as host:
        with store.held():
            first = await begin(note(host, 0))
            await until(lambda: store.is_waiting)
            rest = [await begin(note(host, line)) for line in range(1, 251)]
        replies = await asyncio.gather(first, *rest)
        assert store.batches == [1, 1, 250]
    assert [reply.lines for reply in replies] == list(range(1, 252))
    assert reader.load(NOTEBOOK).state == lines(251)


async def test_replies_reads_errors_and_effects_wait_until_durable(database, reader):
    store, diary = GatedStore(database), Diary()
    async with hosting(store, observer=diary) as host:
        stamp = host.stamp()
        with store.held():
            written = await begin(note(host, 0))
            await until(lambda: store.is_waiting)
            read = await begin(host.read(copy))
            error = await begin(host.execute(tear_out, TornOut(page="none")))
            assert reader.load(NOTEBOOK).state == {}
            assert not any(task.done() for task in (written, read, error))
            assert diary.entries == [("recovered", {})]
            assert host.stamp() == stamp
        assert await written == Count(lines=1)
        assert await read == reader.load(NOTEBOOK).state == lines(1)
        await refused(error, Code.NOT_FOUND)
    assert diary.entries == [("recovered", {}), "0", "dropped"]


async def test_a_caller_who_gives_up_disturbs_nobody(database):
    store = GatedStore(database)
    async with hosting(store) as host:
        with store.held():
            impatient, patient = await begin(note(host, 0)), await begin(note(host, 1))
            impatient.cancel()
        await patient
        assert await host.read(copy) == lines(2)


async def test_a_short_outage_only_delays_the_reply(database, reader):
    store, diary = GatedStore(database), Diary()
    async with hosting(store, observer=diary) as host:
        store.failures += [OutageError("away")] * 3
        await note(host, 0)
        assert diary.entries == [("recovered", {}), "0"]
    assert reader.load(NOTEBOOK).state == lines(1)


@pytest.mark.parametrize(
    "failure", [DiskFullError("it"), OutageError("away")], ids=["full", "away"]
)
async def test_a_commit_that_fails_for_good_fails_all_who_saw_it(database, failure, monkeypatch):
    monkeypatch.setattr(committer, "PATIENCE_SECONDS", 0)
    store, diary = GatedStore(database), Diary()
    async with hosting(store, observer=diary) as host:
        await note(host, 0)
        store.failures.append(failure)
        with store.held():
            held = [await begin(note(host, "lost"))]
            await until(lambda: store.is_waiting)
            held += [await begin(host.read(copy)), await begin(note(host, "queued"))]
        for task in held:
            assert (await refused(task, Code.UNAVAILABLE)).message == str(failure)
        await retrying(lambda: note(host, 1))
        assert await host.read(copy) == lines(2)
        assert store.claim.epoch == 2
    assert diary.entries[1:] == ["0", "dropped", ("recovered", lines(1)), "1", "dropped"]


async def test_each_outage_is_logged_and_so_is_its_end(database, caplog):
    store = GatedStore(database)
    async with hosting(store) as host:
        for _ in range(2):
            store.failures.append(DiskFullError("it"))
            await retrying(lambda: note(host, 0))
    assert [record.levelname for record in caplog.records] == ["ERROR", "WARNING"] * 2


async def test_an_error_that_cannot_pass_ends_the_host(database):
    store = GatedStore(database)
    async with hosting(store) as host:
        store.failures.append(JournalError("no such table"))
        await refused(note(host, 0), Code.UNAVAILABLE)
        with pytest.raises(JournalError, match="no such table"):
            await host.until_failed()
        await refused(host.read(copy), Code.UNAVAILABLE)


@pytest.mark.parametrize("bug", [KeyError("x"), StatusError(Code.NOT_FOUND, "x")], ids=type)
async def test_an_event_that_cannot_be_applied_is_neither_kept_nor_journaled(database, bug):
    machine, poison = make_machine(), define("Poison")

    @machine.applies(poison)
    def fail(state, event):
        raise bug

    async with hosting(database, machine) as host:
        await note(host, 0)
        queued, poisoned = await asyncio.gather(
            note(host, "queued"),
            host.record([Written(page="p", line="half"), poison()]),
            return_exceptions=True,
        )
        assert (queued.code, poisoned.code) == (Code.UNAVAILABLE, Code.INTERNAL)
        assert await retrying(lambda: host.read(copy)) == lines(1)


async def test_a_decision_that_is_too_large_changes_nothing(database, monkeypatch):
    monkeypatch.setattr(replica, "MAX_DECISION_BYTES", 10_000)
    async with hosting(database) as host:
        error = await refused(note(host, "large", padding=10_000), Code.RESOURCE_EXHAUSTED)
        assert "smaller parts" in error.message
        await note(host, 0)
        assert await host.read(copy) == lines(1)


async def test_the_queue_is_bounded(database, monkeypatch):
    monkeypatch.setattr(committer, "MAX_QUEUED_BYTES", 10_000)
    store = GatedStore(database)
    async with hosting(store) as host:
        with store.held():
            accepted = await begin(note(host, 0, padding=10_000))
            turned_away = await begin(note(host, "too many"))
        await accepted
        await refused(turned_away, Code.UNAVAILABLE)
        await note(host, 1)
        assert await host.read(copy) == lines(2)


async def test_the_time_that_decide_saw_is_the_time_of_its_events(database, reader):
    async with hosting(database) as host:
        now = await host.execute(lambda state, _, now: Decision([Written()] * 2, now), None)
    times = [record.time for record in reader.records(reader.start()) if record.kind == "Written"]
    assert times == [now, now]


async def test_stopping_commits_what_is_queued_and_admits_no_more(database, reader):
    store = GatedStore(database)
    async with hosting(store) as host:
        with store.held():
            queued = await begin(note(host, 0))
            stopping = await begin(host.stop())
            late = await begin(note(host, "late"))
        await asyncio.gather(queued, stopping)
        await refused(late, Code.UNAVAILABLE)
    kinds = [record.kind for record in reader.records(reader.start())]
    assert kinds == ["ServerStarted", "Written", "ServerStopped"]
