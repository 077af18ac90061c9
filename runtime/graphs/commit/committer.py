"""The committer, through which every write to a variable passes, one step at a time.

A step hands in work, not results. That work runs on the current values, so concurrent steps lose
no update, and its results are journaled as one event. The next step has its turn as soon as that
event is applied in memory, so many steps share one commit to the disk.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from eventstore.hosting.host import Host
from eventstore.machine import Decide, Q, R
from eventstore.replies import RequestId
from eventstore.status import Code, StatusError
from runtime.graphs import decide, offload
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.state import GraphState, staged_pieces
from runtime.graphs.values import encode_tensor
from runtime.graphs.variables.counters import Counters
from runtime.graphs.variables.tables import HELD, Name, Table
from runtime.graphs.variables.transaction import Change, Transaction
from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as pb

log = logging.getLogger(__name__)

T = TypeVar("T")

# Values past this, in one event, are staged first. Every reply waits for a commit under way.
INLINE_BYTES = 16 << 20


class Writer(NamedTuple):
    """Whose commit it is."""

    cancellation: Cancellation
    request_id: RequestId | None = None  # If the table of replies should note it as applied.


class StepCommitter:
    """`host` runs the worker's machine, of whose state `state` is the part named `graphs`."""

    def __init__(self, host: Host[Any], state: GraphState, max_bytes: int | None) -> None:
        self._max_bytes = max_bytes
        self.host = host
        self.state = state
        self.tasks = host.tasks  # Of the epoch in which `state` is current.
        # What each open step has tried out on the variables, and has yet to commit.
        self.trials: dict[object, Callable[[Transaction], object]] = {}
        self.counters = Counters()
        self._turn = asyncio.Lock()
        self._cleaned_up: dict[int, None] = {}  # Steps whose end the journal has yet to hear of.

    def table(self, name: Name) -> Table | None:
        """It may be ahead of the journal. Call `settled` before telling anyone of it."""
        return self.state.variables.get(name)

    def names(self) -> Iterable[Name]:
        return self.state.variables

    def record_of(self, step_id: int, graph: str) -> pb.StepRecord | None:
        return self.state.steps.find(step_id, graph)

    def drawn(self, session: str, graph: str, node: str) -> int:
        return self.state.draws.get((session, graph), {}).get(node, 0)

    def is_spent(self, request_id: int) -> bool:
        return request_id in self.state.steps.spent

    def clean_up(self, step_id: int) -> None:
        """The step's record goes with the next commit, and costs none of its own."""
        if step_id in self.state.steps:
            self._cleaned_up[step_id] = None

    def applied(self, event: Message) -> None:
        if isinstance(event, pb.StepCommitted | pb.VariablesSaved):
            self._cleaned_up.clear()

    def end_session(self, handle: str) -> None:
        """The state has already dropped what the session owned."""

    async def settled(self) -> None:
        await self.host.record(())

    async def execute(self, rule: Decide[GraphState, Q, R], request: Q) -> R:
        return await self.host.execute(within_worker(rule), request)

    async def save(self) -> None:
        """Make all variables durable. Here they always are."""

    async def remove(
        self, rule: Decide[GraphState, Q, Any], request: Q, once: RequestId | None
    ) -> None:
        """Decide a request that may drop variables, between two steps."""
        async with self._turn:
            await self._execute_once(rule, request, once)

    async def commit(self, work: Callable[[Transaction, pb.StepRecord], T], writer: Writer) -> T:
        """Run `work`, which may be run twice. It fills in the record if the step needs one."""
        await self._turn.acquire()
        is_mine = True

        def hand_on() -> None:
            nonlocal is_mine
            if is_mine:
                is_mine = False
                self._turn.release()

        try:
            writer.cancellation.check()
            result: T
            result, changes, event = await offload.wherever_fits(self._evaluate, work)
            if self._max_bytes is not None:
                self._check_room(changes, self._max_bytes)
            if event.step.graph:
                await self._persist(changes, event, writer, hand_on)
        finally:
            hand_on()
        return result

    @offload.quietly
    def _evaluate(
        self, work: Callable[[Transaction, pb.StepRecord], T]
    ) -> tuple[T, list[Change], pb.StepCommitted]:
        transaction, event = Transaction(self.table), pb.StepCommitted()
        return work(transaction, event.step), transaction.changes(), event

    def _check_room(self, changes: Sequence[Change], limit: int) -> None:
        """Only growth is refused, so variables that were past the limit before it was set work."""

        def size(name: Name) -> int:
            return 0 if (table := self.table(name)) is None else table.array.nbytes

        whole = (c for c in changes if c.rows is None and c.name.container != HELD)
        growth = sum(c.value.nbytes - size(c.name) for c in whole)
        names = (name for name in self.names() if name.container != HELD)
        if growth > 0 and (total := growth + sum(map(size, names))) > limit:
            raise StatusError(
                Code.RESOURCE_EXHAUSTED,
                f"this step would take the worker's variables to {total:,} bytes, and its "
                f"--max-variable-bytes is {limit:,}. Raise that, or use another task.",
            )

    async def _persist(
        self,
        changes: Sequence[Change],
        event: pb.StepCommitted,
        writer: Writer,
        hand_on: Callable[[], None],
    ) -> None:
        await self._encode(changes, event, writer.cancellation)
        writer.cancellation.check()
        event.cleaned_up.extend(step for step in self._cleaned_up if step != event.step.step_id)
        request = event, reinitialised(changes, event.step.session)
        hand_on()  # The host applies the events before any other task can run.
        await self._execute_once(decide.commit_step, request, writer.request_id)

    async def _encode(
        self,
        changes: Sequence[Change],
        event: pb.StepCommitted | pb.VariablesSaved,
        cancellation: Cancellation,
    ) -> None:
        """Fill in the writes, and do beforehand whatever would make applying them slow."""
        for change in changes:
            if change.rows is not None and (table := self.state.variables.get(change.name)):
                await prepare_for_rows(table)
        large = await offload.wherever_fits(_encode_writes, changes, event)
        for number, value in enumerate(large, 1):
            data = await offload.on_thread(tensors.raw_bytes, value)
            for piece in staged_pieces(number, data, len(data)):
                cancellation.check()
                await self.host.record([piece])

    async def _execute_once(
        self, rule: Decide[GraphState, Q, Any], request: Q, once: RequestId | None
    ) -> None:
        if once is None:
            await self.execute(rule, request)
        else:
            await self.host.execute_once(once, within_worker(rule), request, Empty)


def within_worker(rule: Decide[GraphState, Q, R]) -> Decide[Any, Q, R]:
    return lambda worker, request, now: rule(worker.graphs, request, now)


async def prepare_for_rows(table: Table) -> None:
    if not table.is_open and table.spare_copy is None:
        table.spare_copy = await offload.wherever_fits(copy_of, table.array)


def copy_of(array: tensors.Array) -> tensors.Array:
    offload.spend(array.nbytes)
    return array.copy()


def reinitialised(changes: Sequence[Change], session: str) -> list[Message]:
    notes: list[Message] = []
    for change in changes:
        if change.updates_lost:
            log.warning(
                "session %r initialises variable %r again, which discards %d updates. A chief "
                "does this when it recovers from an error: see docs/graphs.md.",
                *(session, change.name.name, change.updates_lost),
            )
            note = pb.VariableReinitialised(
                variable=change.name.proto(), session=session, updates_lost=change.updates_lost
            )
            notes.append(note)
    return notes


def _encode_writes(
    changes: Sequence[Change], event: pb.StepCommitted | pb.VariablesSaved
) -> list[tensors.Array]:
    """Returns the values that must be staged."""
    event.ClearField("writes")
    large: list[tensors.Array] = []
    room = INLINE_BYTES
    for name, rows, value, updates, _, source in changes:
        write = event.writes.add(variable=name.proto(), updates=updates)
        if rows is not None:
            encode_tensor(rows, write.rows)
        if tensors.encode_if_uniform(value, write.value):
            continue
        if source is not None:
            write.copy_of.CopyFrom(source.proto())
            tensors.encode_layout(value, write.value)
        elif value.nbytes <= room or value.dtype == tensors.STRING:
            room = max(0, room - value.nbytes)
            encode_tensor(value, write.value)
        else:
            large.append(value)
            write.staged = len(large)
            tensors.encode_layout(value, write.value)
    return large
