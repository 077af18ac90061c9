"""Group commit for one epoch: whatever queued during one commit makes up the next."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from google.protobuf.message import Message

from eventstore import failpoints
from eventstore.errors import DiskFullError, OutageError
from eventstore.hosting.environment import Clock, SerialExecutor
from eventstore.hosting.store import SqlStore
from eventstore.records import Head, Record
from eventstore.status import Code, StatusError

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 30.0
MAX_QUEUED_BYTES = 128 << 20
_BULKY_BYTES = 2 << 20
_HELD_BACK_SECONDS = 0.005


@dataclass(slots=True)
class Batch:
    head: Head
    records: list[Record] = field(default_factory=list)
    events: list[Message] = field(default_factory=list)
    waiters: list[asyncio.Future[None]] = field(default_factory=list)
    seconds: float = 0.0  # That its commit took.


class Committer:
    def __init__(
        self,
        store: SqlStore,
        executor: SerialExecutor,
        clock: Clock,
        head: Head,
        on_commit: Callable[[Batch], None],
        must_wait: Callable[[Head], bool],
    ) -> None:
        self._store = store
        self._executor = executor
        self._clock = clock
        self._on_commit = on_commit
        self._must_wait = must_wait  # Whether there is no room yet for a commit up to this head.
        self._loop = asyncio.get_running_loop()
        self._durable = head
        self._queued = Batch(head)
        self._committing: Batch | None = None
        self._work = asyncio.Event()
        self._failure: Exception | None = None

    @property
    def is_full(self) -> bool:
        return self._queued.head.history_bytes - self._durable.history_bytes > MAX_QUEUED_BYTES

    def add(self, records: list[Record], events: Sequence[Message], head: Head) -> None:
        batch = self._queued
        batch.records += records
        batch.events += events
        batch.head = head
        self._work.set()

    def hold(self) -> asyncio.Future[None] | None:
        """A future for the moment when all added so far is durable. None if it already is."""
        batch = self._queued if self._queued.records else self._committing
        if batch is None:
            return None
        # One each, so that a caller who gives up cancels nobody else's wait.
        waiter = self._loop.create_future()
        batch.waiters.append(waiter)
        return waiter

    def abort(self, error: Exception) -> None:
        """Make `run` raise `error`, and commit nothing that it has not yet sent."""
        self._failure = error
        self._work.set()

    async def run(self) -> NoReturn:
        """Commit until that fails for good. Memory is then ahead of the journal."""
        while True:
            await self._work.wait()
            while self._failure is None and self._must_wait(self._queued.head):
                await self._clock.sleep(_HELD_BACK_SECONDS)
            if self._failure is not None:
                raise self._failure
            self._work.clear()
            batch = self._committing = self._queued
            self._queued = Batch(batch.head)
            failpoints.reach("before-commit")
            began = self._clock.monotonic()
            try:
                await self._executor.run(self._store.append, batch.records)
            except OutageError as outage:
                await self._settle(batch, outage)
            batch.seconds = self._clock.monotonic() - began
            failpoints.reach("before-reply")
            size = batch.head.history_bytes - self._durable.history_bytes
            self._committing, self._durable = None, batch.head
            for waiter in batch.waiters:
                if not waiter.done():
                    waiter.set_result(None)
            self._on_commit(batch)
            if size > _BULKY_BYTES and not self._work.is_set():
                await self._executor.run(self._store.tidy)  # While its callers are busy elsewhere.

    def fail_waiters(self, reason: str) -> None:
        for batch in filter(None, (self._committing, self._queued)):
            for waiter in batch.waiters:
                if not waiter.done():
                    waiter.set_exception(StatusError(Code.UNAVAILABLE, reason))

    async def _settle(self, batch: Batch, outage: OutageError) -> None:
        """Find out whether a commit that ended in an outage happened, and if not, repeat it.

        Should the first try land after all, the second fails on its duplicate positions.
        """
        deadline = self._clock.monotonic() + PATIENCE_SECONDS
        pause = 0.01
        while not isinstance(outage, DiskFullError) and self._clock.monotonic() < deadline:
            await self._clock.sleep(pause)
            pause = min(2 * pause, 0.25)
            try:
                if not await self._executor.run(self._store.confirm, batch.records[-1]):
                    await self._executor.run(self._store.append, batch.records)
            except OutageError as error:
                outage = error
            else:
                log.info("a commit was interrupted and has been settled: %s", outage)
                return
        raise outage
