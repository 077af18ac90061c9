"""Runs a state machine on a stream.

Events are applied in memory the moment they are decided, so the next request sees them. Every
answer, reads and errors too, is then held back until all that it could have seen is durable. If a
commit fails for good, memory is ahead of the journal: the held answers fail, and the host drops
its state and replays, exactly as a new process would.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar

from google.protobuf.message import Message

from eventstore import journal_pb2 as pb
from eventstore.errors import ApplyError, DeposedError, DiskFullError, JournalError, OutageError
from eventstore.hosting.committer import Batch, Committer
from eventstore.hosting.environment import Clock, SerialExecutor, SerialThread, SystemClock
from eventstore.hosting.ownership import RENEWALS_PER_LEASE
from eventstore.hosting.snapshotter import FLOOR_BYTES, Snapshotter
from eventstore.hosting.store import SqlStore
from eventstore.hosting.tasks import TaskGroup, first_of
from eventstore.machine import Decide, Decision, Machine, Q, R, S
from eventstore.records import Head
from eventstore.replica import Replica
from eventstore.replies import RequestId, register_client
from eventstore.status import HISTORY_DIFFERS, Code, StatusError

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)
T = TypeVar("T")

RECOVERY_PAUSE_SECONDS = 0.5
STOP_SECONDS = 5.0
_REMEMBERED_CHECKSUMS = 4096


class Observer(Generic[S]):
    """Keeps live things (channels, timers, waiting calls) in step with the journal.

    Its methods run on the event loop and must not block.
    """

    def recovered(self, state: S) -> None:
        """Replay has ended, and all of `state` is durable. Build what it calls for.

        This begins an epoch. Start its background work in `host.tasks`.
        """

    def applied(self, event: Message) -> None:
        """The event has changed the state just now, and is not yet durable."""

    def committed(self, event: Message) -> None:
        """The event is durable. The host's state may already be further on."""

    def measured(self, events: int, seconds: float) -> None:
        """A commit of this many events took this long."""

    def dropped(self) -> None:
        """The epoch is over, through a failed commit or a stop. Free everything."""


class Host(Generic[S]):
    def __init__(
        self,
        machine: Machine[S],
        store: SqlStore,
        *,
        clock: Clock | None = None,
        make_executor: Callable[[str], SerialExecutor] = SerialThread,
        snapshot_floor_bytes: int = FLOOR_BYTES,
    ) -> None:
        self.machine = machine
        self.clock = clock or SystemClock()
        self.claim = store.claim
        self.stream = store.claim.stream
        self.identity = store.claim.identity
        self.replay_seconds = 0.0  # Of the last recovery.
        self._store = store
        self._make_executor = make_executor
        self._writer = make_executor("journal-writer")
        self._chores = make_executor("journal-chores")  # Replay and snapshots, which take long.
        self._own_tasks = TaskGroup(self.clock)
        self.tasks = TaskGroup(self.clock, self._own_tasks)  # The observers', for this epoch.
        self._snapshotter = Snapshotter(
            store, self._chores, self._own_tasks, self.clock, snapshot_floor_bytes
        )
        self._observers: list[Observer[S]] = []
        self._serving: tuple[Replica[S], Committer] | None = None
        self._why_not = "the server is replaying its journal"
        self._trouble: str | None = None  # What ended the last epoch, until a commit succeeds.
        self._lease_ends = float("-inf")
        self._durable = Head.empty(self.identity)
        self._checksums: dict[int, int] = {}
        self._ready = asyncio.Event()
        self._stopped = False

    def observe(self, observer: Observer[S]) -> None:
        """Call before `start`."""
        self._observers.append(observer)

    async def sibling(self, machine: Machine[T], stream: str) -> "Host[T]":
        """A host for a second machine in this process, on another stream of the same journal."""
        store = await self._chores.run(self._store.sibling, stream, machine.role)
        return Host(machine, store, clock=self.clock, make_executor=self._make_executor)

    async def start(self) -> None:
        """Replay the stream and begin to serve. Whatever happens, call `stop` afterwards."""
        self._own_tasks.start(self._keep_lease())
        self._own_tasks.start(self._serve())
        await first_of(self.until_failed(), self._ready.wait())

    async def until_failed(self) -> NoReturn:
        """Raise the error that ends this host: a takeover, damage, or that of any task."""
        await self._own_tasks.until_failed()

    async def stop(self) -> None:
        """Commit what is queued and release the stream, unless the database is away."""
        if self._stopped:
            return
        self._stopped = True
        with suppress(StatusError, TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                committer = self._admit()[1]
                self._append([pb.ServerStopped()], self.clock.now(), "")
                self._serving, self._why_not = None, "the server is stopping"
                await self._hold(committer)
                await self._snapshotter.finish()
        await self._own_tasks.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                await self._writer.run(self.claim.release, self._durable.position)
        self._writer.close()
        self._chores.close()

    # Requests

    async def execute(self, decide: Decide[S, Q, R], request: Q, *, cause: str = "") -> R:
        """Decide a request, and return its reply once the events are durable."""
        replica, committer = self._admit()
        now = self.clock.now()
        try:
            events, reply = decide(replica.state, request, now)
            if events:
                self._append(events, now, cause)
        finally:
            # An error waits too: it may rest on events that will never be committed. Only a bug
            # in `apply` is told at once, since UNAVAILABLE would invite the same request again.
            if self._serving is not None:
                await self._hold(committer)
        return reply

    async def execute_once(
        self, request_id: RequestId, decide: Decide[S, Q, M], request: Q, reply_type: type[M]
    ) -> M:
        """Like `execute`, but a repeat of the request gets the first answer and changes nothing."""
        replies = self._admit()[0].replies

        def decide_once(state: S, request: Q, now: int) -> Decision[pb.RequestAnswered]:
            if (answer := replies.first_answer(request_id)) is not None:
                return Decision([], answer)
            answer = pb.RequestAnswered(**request_id._asdict())
            events: Sequence[Message] = []
            try:
                events, reply = decide(state, request, now)
                answer.reply = reply.SerializeToString()
            except StatusError as error:
                if error.code is Code.UNAVAILABLE:
                    raise  # No answer, but an invitation to ask again.
                answer.error.code, answer.error.message = error.code, error.message
                answer.error.payloads.update(error.payloads)
            return Decision([*events, answer], answer)

        cause = f"request {request_id.client}.{request_id.sequence}"
        answer = await self.execute(decide_once, request, cause=cause)
        if answer.HasField("error"):
            raise StatusError(Code(answer.error.code), answer.error.message, answer.error.payloads)
        return reply_type.FromString(answer.reply)

    def check_serving(self) -> None:
        """For an answer that rests on no event, and so needs only the lease."""
        self._admit()

    def has_answered(self, request_id: RequestId) -> bool:
        """For work that must not even begin twice. Raises if the request is too old to tell."""
        return self._admit()[0].replies.first_answer(request_id) is not None

    async def read(self, view: Callable[[S], R]) -> R:
        """Look at the state. The result must share nothing that later events change."""
        return await self.execute(lambda state, _, now: Decision((), view(state)), None)

    async def record(self, events: Sequence[Message], *, cause: str = "") -> None:
        """Commit events that are valid in any state."""
        await self.execute(lambda state, _, now: Decision(events, None), None, cause=cause)

    async def register_client(self) -> int:
        replies = self._admit()[0].replies
        return await self.execute(lambda state, _, now: register_client(replies), None)

    # History

    def stamp(self) -> pb.Stamp:
        """The end of durable history. It covers every answer given so far."""
        position, checksum, _ = self._durable
        return pb.Stamp(identity=self.identity, position=position, checksum=checksum)

    async def check_history(self, seen: pb.Stamp) -> None:
        """Refuse a peer that has seen a history which this stream does not have."""
        self._admit()
        if seen.identity != self.identity:
            problem = "is a different journal from the one that the caller knew"
        elif not await self._holds(seen):
            problem = (
                f"was rewound: the caller saw an event at position {seen.position} that it no "
                "longer has, as happens when a backup is restored"
            )
        else:
            return
        message = f"the {self.machine.role}'s stream {self.stream!r} {problem}"
        raise StatusError(Code.FAILED_PRECONDITION, message, {HISTORY_DIFFERS: b""})

    async def _holds(self, seen: pb.Stamp) -> bool:
        checksum = self._checksums.get(seen.position)
        try:
            if seen.position > self._durable.position:
                await self._renew()  # The caller may have met our successor, which is no rewind.
                return False
            if checksum is None:
                checksum = await self._writer.run(self._store.checksum_at, seen.position)
        except JournalError as error:
            raise StatusError(Code.UNAVAILABLE, str(error)) from None
        return checksum in (seen.checksum, None)  # What was pruned can no longer be disputed.

    # The way of one request

    def _admit(self) -> tuple[Replica[S], Committer]:
        if self._serving is None:
            raise StatusError(Code.UNAVAILABLE, self._why_not)
        self._check_lease()
        return self._serving

    def _append(self, events: Sequence[Message], now: int, cause: str) -> None:
        assert self._serving is not None
        replica, committer = self._serving
        if committer.is_full:
            raise StatusError(Code.UNAVAILABLE, "the journal is behind with its commits")
        try:
            records = replica.extend(events, self.claim.epoch, now, cause)
        except ApplyError as error:
            # Never journaled, or it would stop every later replay as well.
            log.exception("a request hit a bug")
            self._serving = None
            committer.abort(error)
            raise StatusError(Code.INTERNAL, f"the request hit a bug: {error}") from error
        committer.add(records, events, replica.head)
        for observer in self._observers:
            for event in events:
                observer.applied(event)

    async def _hold(self, committer: Committer) -> None:
        if (durable := committer.hold()) is not None:
            await durable
        self._check_lease()

    def _check_lease(self) -> None:
        if self.clock.monotonic() >= self._lease_ends:
            raise StatusError(Code.UNAVAILABLE, "the server cannot renew its lease on the journal")

    def _committed(self, batch: Batch) -> None:
        self._advance(batch.head)
        self._ready.set()
        if self._trouble is not None:
            log.warning("the journal takes commits again, and serving has resumed")
            self._trouble = None
        for observer in self._observers:
            observer.measured(len(batch.events), batch.seconds)
            for event in batch.events:
                observer.committed(event)
        if self._serving is not None and self._snapshotter.is_due(batch.head):
            replica, committer = self._serving
            self._snapshotter.begin(replica, committer.hold())

    def _must_wait(self, head: Head) -> bool:
        return not self._stopped and self._snapshotter.lacks_room(head)

    def _advance(self, head: Head) -> None:
        self._durable = head
        self._checksums[head.position] = head.checksum
        if len(self._checksums) > 2 * _REMEMBERED_CHECKSUMS:
            self._checksums = dict(list(self._checksums.items())[-_REMEMBERED_CHECKSUMS:])

    # Background work

    async def _serve(self) -> NoReturn:
        is_full = False
        while True:
            try:
                if self._trouble is not None:
                    await self.clock.sleep(RECOVERY_PAUSE_SECONDS)
                    if is_full:
                        with suppress(DiskFullError):  # A commit needs less room than pruning.
                            await self._chores.run(self._store.make_room, self._durable)
                    await self._writer.run(self.claim.raise_epoch)
                await self._serve_epoch()
            except (OutageError, ApplyError) as error:
                was_full, is_full = is_full, isinstance(error, DiskFullError)
                # A start tries once to make room. A standby goes on trying, as the owner would.
                is_worth_retrying = is_full and (self.claim.is_standby or not was_full)
                if not (self._ready.is_set() or is_worth_retrying):
                    raise
                self._why_not = f"the server is recovering: {error}"
                if self._trouble != str(error):
                    log.error("%s Serving resumes as soon as the journal allows.", error)
                self._trouble = str(error)

    async def _serve_epoch(self) -> NoReturn:
        began = self.clock.monotonic()
        replica = await self._chores.run(self._store.load, self.machine)
        self.replay_seconds = self.clock.monotonic() - began
        self._snapshotter.resume_after(await self._chores.run(self._store.newest_snapshot))
        self._advance(replica.head)
        await self._renew()
        committer = Committer(
            self._store, self._writer, self.clock, replica.head, self._committed, self._must_wait
        )
        self._serving = replica, committer
        self.tasks = TaskGroup(self.clock, self._own_tasks)
        try:
            previous = None if self._ready.is_set() else self.claim.previous_lease
            started = pb.ServerStarted(owner=self.claim.owner, previous_lease=previous)
            self._append([started], self.clock.now(), "")
            for observer in self._observers:
                observer.recovered(replica.state)
            await committer.run()
        except Exception as error:
            self._why_not = str(error)
            raise
        except asyncio.CancelledError:
            self._why_not = "the server is stopping"
            raise
        finally:
            self._serving = None
            committer.fail_waiters(self._why_not)
            self.tasks.cancel()
            for observer in self._observers:
                observer.dropped()

    async def _keep_lease(self) -> NoReturn:
        interval = self.claim.lease_seconds / RENEWALS_PER_LEASE
        pause = interval
        while True:
            await self.clock.sleep(pause)
            try:
                await self._renew()
            except OutageError as outage:
                if pause == interval:
                    log.warning("could not renew the lease, and will keep trying: %s", outage)
                pause = interval / 10
            else:
                pause = interval

    async def _renew(self) -> None:
        sent = self.clock.monotonic()
        try:
            await self._writer.run(self.claim.renew, self._durable.position, self.clock.now())
        except DeposedError:
            self._lease_ends = float("-inf")
            raise
        self._lease_ends = sent + self.claim.lease_seconds
