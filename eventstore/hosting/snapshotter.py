"""When to take a snapshot, and taking it while requests go on, for as long as they have room."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from typing import Any

from google.protobuf.message import Message

from eventstore.errors import DiskFullError, JournalError
from eventstore.history.allowance import Budget
from eventstore.history.retention import SNAPSHOT_ATTEMPTS
from eventstore.history.snapshots import Snapshot
from eventstore.hosting.environment import Clock, SerialExecutor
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
# A row that just misses the end of a page leaves the rest of it empty.
_MOST_WASTE_PER_EVENT = 4096


class Snapshotter:
    """Takes one when the tail has outgrown the last, so they cost no more than events do.

    Where the allowance has no room for so long a tail, it takes them sooner and slows writers.
    """

    def __init__(
        self,
        store: SqlStore,
        executor: SerialExecutor,
        tasks: TaskGroup,
        clock: Clock,
        floor_bytes: int,
    ) -> None:
        self._store = store
        self._executor = executor
        self._tasks = tasks
        self._clock = clock
        self._floor_bytes = floor_bytes
        self._last_size = 0
        self._last = self._captured = Head(0, 0, 0)
        self._began = 0.0
        self._room = 0  # For events after the captured one, until its snapshot is done.
        self._usual_seconds = 1.0
        self._failures = 0
        self._has_slowed_writers = False
        self._writing: asyncio.Task[None] | None = None

    def resume_after(self, snapshot: Snapshot | None) -> None:
        if snapshot is not None:
            self._last_size, self._last = snapshot.size, snapshot.head

    def is_due(self, head: Head) -> bool:
        tail_bytes = head.history_bytes - self._last.history_bytes
        if self._writing is not None or tail_bytes <= self._floor_bytes:
            return False
        is_bulky = tail_bytes > (head.position - self._last.position) * _BULKY_EVENT_BYTES
        worthwhile = max(_BULKY_TAIL_BYTES if is_bulky and self._last_size else 0, self._last_size)
        return tail_bytes > min(worthwhile, self._budget(head).tail)

    def lacks_room(self, head: Head) -> bool:
        """Whether a commit up to `head` must wait for the snapshot that is being written."""
        if self._writing is None:
            return False
        # Half of the room comes at once and the rest ever more slowly, so that writers are slowed
        # rather than stopped, however long the snapshot takes.
        lateness = (self._clock.monotonic() - self._began) / self._usual_seconds
        room = self._room * (1 - 0.5 / (1 + lateness))
        if head.history_bytes - self._captured.history_bytes <= room:
            return False
        if not self._has_slowed_writers:
            self._has_slowed_writers = True
            log.info("writers outrun snapshots, and are slowed. A larger --retain gives them room.")
        return True

    def begin(self, replica: Replica[Any], durable: Awaitable[None] | None) -> None:
        """Capture the state now, and write it once `durable` says that its events are."""
        self._captured, self._began = replica.head, self._clock.monotonic()
        tail, overrun, _ = self._budget(replica.head)
        unused = tail - (replica.head.history_bytes - self._last.history_bytes)
        self._room = max(0, min(tail, overrun + unused))  # They begin the next tail.
        self._writing = self._tasks.start(self._write(replica.head, replica.capture(), durable))

    async def finish(self) -> None:
        if self._writing is not None:
            await asyncio.wait([self._writing])

    def _budget(self, head: Head) -> Budget:
        tail_bytes = max(1, head.history_bytes - self._last.history_bytes)
        waste = min(tail_bytes, (head.position - self._last.position) * _MOST_WASTE_PER_EVENT)
        return self._store.allowance.budget(self._last_size, swelling=1 + waste / tail_bytes)

    async def _write(
        self, head: Head, parts: Iterable[Message], durable: Awaitable[None] | None
    ) -> None:
        try:
            if durable is None or await _succeeds(durable):
                self.resume_after(await self._executor.run(self._store.save_snapshot, head, parts))
                self._usual_seconds = max(0.01, self._clock.monotonic() - self._began)
                self._failures = 0
        except JournalError as error:
            await self._recover(head, error)
        finally:
            self._writing = None

    async def _recover(self, head: Head, error: JournalError) -> None:
        log.warning("a snapshot or its pruning failed, and will be tried again: %s", error)
        self._failures += 1
        if self._failures >= SNAPSHOT_ATTEMPTS:
            self._last = head  # A tail later. Serving matters more than the bound by now.
        if isinstance(error, DiskFullError):
            with suppress(JournalError):
                await self._executor.run(self._store.make_room, head)


async def _succeeds(durable: Awaitable[None]) -> bool:
    (outcome,) = await asyncio.gather(durable, return_exceptions=True)
    return outcome is None
