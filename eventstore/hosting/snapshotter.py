"""When to take a snapshot, and taking it without holding up requests."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable
from typing import Any

from google.protobuf.message import Message

from eventstore.errors import JournalError
from eventstore.history.snapshots import Snapshot
from eventstore.hosting.environment import SerialExecutor
from eventstore.hosting.store import SqlStore
from eventstore.hosting.tasks import TaskGroup
from eventstore.records import Head
from eventstore.replica import Replica

log = logging.getLogger(__name__)

FLOOR_BYTES = 2 << 20
# A few large events replay about as fast as they can be read, so such a tail may grow longer.
# Otherwise a role that rewrites its whole state in each event would write everything twice.
_BULKY_EVENT_BYTES = 1 << 20
_BULKY_TAIL_BYTES = 64 << 20


class Snapshotter:
    """Takes one when the tail has outgrown the last, so they cost no more than events do."""

    def __init__(
        self, store: SqlStore, executor: SerialExecutor, tasks: TaskGroup, floor_bytes: int
    ) -> None:
        self._store = store
        self._executor = executor
        self._tasks = tasks
        self._floor_bytes = floor_bytes
        self._last_size = 0
        self._last = Head(0, 0, 0)
        self._writing: asyncio.Task[None] | None = None

    def resume_after(self, snapshot: Snapshot | None) -> None:
        if snapshot is not None:
            self._last_size, self._last = snapshot.size, snapshot.head

    def is_due(self, head: Head) -> bool:
        tail_bytes = head.history_bytes - self._last.history_bytes
        is_bulky = tail_bytes > (head.position - self._last.position) * _BULKY_EVENT_BYTES
        floor = _BULKY_TAIL_BYTES if is_bulky and self._last_size else self._floor_bytes
        return self._writing is None and tail_bytes > max(floor, self._last_size)

    def begin(self, replica: Replica[Any], durable: Awaitable[None] | None) -> None:
        """Capture the state now, and write it once `durable` says that its events are."""
        # Set first, so that a failed attempt is repeated a tail later and not at every commit.
        self._last = replica.head
        self._writing = self._tasks.start(self._write(replica.head, replica.capture(), durable))

    async def finish(self) -> None:
        if self._writing is not None:
            await asyncio.wait([self._writing])

    async def _write(
        self, head: Head, parts: Iterable[Message], durable: Awaitable[None] | None
    ) -> None:
        try:
            if durable is None or await _succeeds(durable):
                self.resume_after(await self._executor.run(self._store.save_snapshot, head, parts))
        except JournalError as error:
            log.warning("a snapshot or its pruning failed, and will be tried later: %s", error)
        finally:
            self._writing = None


async def _succeeds(durable: Awaitable[None]) -> bool:
    (outcome,) = await asyncio.gather(durable, return_exceptions=True)
    return outcome is None
