"""Real hosts on real stores, with the few handles that tests need on them."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager, contextmanager

import pytest
import sqlalchemy as sa

from eventstore.hosting.environment import SystemClock
from eventstore.hosting.host import Host, Observer
from eventstore.hosting.ownership import IfOwned
from eventstore.hosting.snapshotter import FLOOR_BYTES
from eventstore.hosting.store import SqlStore
from eventstore.status import Code, StatusError
from tests.eventstore.notebook import NOTEBOOK, Written, copy, write

STREAM = "notes"


class GatedStore(SqlStore):
    """Its commits can be held up, or made to fail."""

    def __init__(self, database, stream=STREAM, role=NOTEBOOK.role, **options):
        super().__init__(database, stream, role, **options)
        self.batches = []
        self.failures = []  # For the next commits in turn. None lets one through.
        self.is_waiting = False
        self._gate = threading.Event()
        self._gate.set()

    @contextmanager
    def held(self):
        self._gate.clear()
        try:
            yield
        finally:
            self._gate.set()

    def append(self, records):
        self.is_waiting = not self._gate.is_set()
        self._gate.wait()
        self.is_waiting = False
        if self.failures and (failure := self.failures.pop(0)):
            raise failure
        super().append(records)
        self.batches.append(len(records))


class FrozenClock(SystemClock):
    """As if the process were frozen: no sleep ends, and time passes only when told to."""

    def __init__(self):
        self.seconds = 0.0

    def monotonic(self):
        return self.seconds

    def sleep(self, seconds):
        return asyncio.Event().wait()


class Diary(Observer):
    def __init__(self):
        self.entries = []

    def recovered(self, state):
        self.entries.append(("recovered", copy(state)))

    def committed(self, event):
        if isinstance(event, Written):
            self.entries.append(event.line)

    def dropped(self):
        self.entries.append("dropped")


@asynccontextmanager
async def hosting(source, machine=NOTEBOOK, *, floor=FLOOR_BYTES, clock=None, observer=None):
    """A running host, on a store or on the usual stream of a database."""
    store = source if isinstance(source, SqlStore) else GatedStore(source)
    host = Host(machine, store, clock=clock, snapshot_floor_bytes=floor)
    if observer is not None:
        host.observe(observer)
    try:
        await host.start()
        yield host
    finally:
        await host.stop()


def depose(database):
    """Take the stream as a rival does once it has seen the lease lapse."""
    sql(database, "UPDATE streams SET lease_ms = 1")
    return GatedStore(database, if_owned=IfOwned.STAND_BY)


def note(host, line, page="p", padding=0):
    return host.execute(write, Written(page=page, line=str(line), padding="x" * padding))


async def fill(database, count, *, padding=0, floor=FLOOR_BYTES, **options):
    """Write the lines 0 to `count` - 1, each in a commit of its own, and stop cleanly."""
    async with hosting(GatedStore(database, **options), floor=floor) as host:
        for line in range(count):
            await note(host, line, padding=padding)
            await host._snapshotter.finish()  # So that snapshots fall at the same positions.


def lines(count):
    return {"p": [str(line) for line in range(count)]}


async def begin(request):
    """Let a request run until it first waits, and return its task."""
    task = asyncio.ensure_future(request)
    await asyncio.sleep(0)
    return task


async def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(0.005)


async def retrying(request):
    """Do as a client does: ask again for as long as the answer is UNAVAILABLE."""
    async with asyncio.timeout(60):
        while True:
            try:
                return await request()
            except StatusError as error:
                if error.code is not Code.UNAVAILABLE:
                    raise
            await asyncio.sleep(0.01)


async def refused(request, code):
    with pytest.raises(StatusError) as caught:
        await request
    assert caught.value.code is code, caught.value
    return caught.value


def sql(database, statement, **values):
    with database.writing() as connection:
        result = connection.execute(sa.text(statement), values)
        return [tuple(row) for row in result] if result.returns_rows else result.rowcount
