"""`--save-variables-every`: steps change memory alone, and are saved now and then.

A save captures all changed variables between two commits, so it is consistent, and journals them
while later steps go on.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message

from eventstore.hosting.host import Host
from eventstore.machine import Decide, Q
from eventstore.replies import RequestId
from eventstore.status import StatusError
from runtime.graphs import decide, offload
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.commit.committer import (
    INLINE_BYTES,
    StepCommitter,
    Writer,
    copy_of,
    prepare_for_rows,
    reinitialised,
)
from runtime.graphs.commit.unsaved import Captured, Unsaved
from runtime.graphs.state import GraphState
from runtime.graphs.variables.tables import Name, Table
from runtime.graphs.variables.transaction import Change
from runtime.wire.pb import graphs_journal_pb2 as pb

log = logging.getLogger(__name__)

_MAX_RECORD_BYTES = 128 << 20  # So that a save always fits in one commit.


class PeriodicCommitter(StepCommitter):
    def __init__(
        self, host: Host[Any], state: GraphState, max_bytes: int | None, every_seconds: float
    ) -> None:
        super().__init__(host, state, max_bytes)
        self._every_seconds = every_seconds
        self._unsaved = Unsaved()
        self._saving = asyncio.Lock()  # Taken before the turn, where both are.
        self.tasks.repeat(self.save, every=every_seconds)

    def table(self, name: Name) -> Table | None:
        return self._unsaved.table(name) or super().table(name)

    def names(self) -> Iterable[Name]:
        return {*self._unsaved.names(), *super().names()}

    def record_of(self, step_id: int, graph: str) -> pb.StepRecord | None:
        journaled = super().record_of(step_id, graph)
        if journaled is not None and journaled.complete:
            return journaled
        return self._unsaved.records.find(step_id, graph) or journaled

    def drawn(self, session: str, graph: str, node: str) -> int:
        unsaved = self._unsaved.draws.get((session, graph, node), 0)
        return max(unsaved, super().drawn(session, graph, node))

    def is_spent(self, request_id: int) -> bool:
        return request_id in self._unsaved.records.spent or super().is_spent(request_id)

    def clean_up(self, step_id: int) -> None:
        self._unsaved.records.forget([step_id])
        super().clean_up(step_id)

    def applied(self, event: Message) -> None:
        """What an event ends goes at that moment, and so once, however often it was asked for."""
        super().applied(event)
        match event:
            case pb.VariablesCleared(containers=containers):
                self._unsaved.drop(lambda name: name.container in containers and not name.session)
            case pb.HandlesReleased():
                self._unsaved.drop(set(map(Name.of, event.variables)).__contains__)
            case pb.VariablesSaved():
                for draw in event.draws:
                    if self._unsaved.draws.get(key := _key_of(draw)) == draw.blocks:
                        del self._unsaved.draws[key]
            case pb.PartialRunEnded():
                # Or the next save would put the record of an earlier call over that of the last.
                self._unsaved.records.forget([event.step.step_id])

    def end_session(self, handle: str) -> None:
        self._unsaved.drop(lambda name: name.session == handle)

    async def settled(self) -> None:
        """Values need not be durable here, and so no step waits for a save."""
        self.host.check_serving()

    async def remove(
        self, rule: Decide[GraphState, Q, Any], request: Q, once: RequestId | None
    ) -> None:
        async with self._saving:
            await super().remove(rule, request, once)

    async def save(self) -> None:
        async with self._saving:
            unsaved = self._unsaved
            if unsaved.commits == unsaved.saved_commits and self.state.unsaved is None:
                return
            # No `await` until all is captured: steps change memory between them, never across one.
            commits, notes, captured = unsaved.commits, list(unsaved.notes), unsaved.capture()
            event = pb.VariablesSaved(
                steps=unsaved.records,
                as_of=self.host.clock.now(),
                commits=commits - unsaved.saved_commits,
            )
            for (session, graph, node), blocks in unsaved.draws.items():
                event.draws.add(session=session, graph=graph, node=node, blocks=blocks)
            try:
                changes = await offload.on_thread(_changes, captured)
                await self._encode(changes, event, Cancellation())
                self._leave_out_what_has_ended(event)
                event.cleaned_up.extend(self._cleaned_up)
                event.caught_up = unsaved.commits == commits
                await self.host.record([event, *notes])
            except BaseException as error:
                unsaved.save_failed(captured)
                if isinstance(error, StatusError):
                    log.warning("could not save the variables: %s", error.message)
                raise
            unsaved.saved_commits = commits
            del unsaved.notes[: len(notes)]

    def _leave_out_what_has_ended(self, event: pb.VariablesSaved) -> None:
        """Sessions may have ended during the save, and what was theirs must not come back."""
        state, unsaved = self.state, self._unsaved
        for at, write in reversed(list(enumerate(event.writes))):
            name = Name.of(write.variable)
            is_live = unsaved.table(name) is not None and name.session in state.graphs_by_session
            if not is_live or (write.HasField("rows") and name not in state.variables):
                del event.writes[at]
        for at, step in reversed(list(enumerate(event.steps))):
            is_live = state.has_graph(step.session, step.graph)
            if not is_live or not unsaved.records.find(step.step_id, step.graph):
                del event.steps[at]
            elif step.ByteSize() > _MAX_RECORD_BYTES:  # A resend then fails, but is not applied.
                del step.fetched[:], step.sent[:]

    async def _persist(
        self,
        changes: Sequence[Change],
        event: pb.StepCommitted,
        writer: Writer,
        hand_on: Callable[[], None],
    ) -> None:
        unsaved = self._unsaved
        if not changes and event.step.step_id not in unsaved.records:
            return await super()._persist(changes, event, writer, hand_on)
        for change in changes:
            await self._make_room(change)
        while self.state.unsaved is None:  # A save that ends meanwhile would clear it again.
            since = self.host.clock.now()
            await self.host.record(
                [pb.SavingDeferred(since=since, every_seconds=self._every_seconds)]
            )
        writer.cancellation.check()
        decide.check_can_commit(self.state, event.step)
        unsaved.write(changes)
        unsaved.draws.update((_key_of(draw), draw.blocks) for draw in event.step.draws)
        unsaved.records.put(event.step)
        unsaved.records.trim(in_use=self.state.partial_runs)
        unsaved.notes += reinitialised(changes, event.step.session)
        hand_on()
        # Or a restart would find a variable missing, and no step could run.
        if any(change.updates == 0 for change in changes):
            await self.save()
        return None

    async def _make_room(self, change: Change) -> None:
        """Rows change in place, and that must not be in the journal's own table."""
        if change.rows is None:
            return
        if (table := self._unsaved.table(change.name)) is not None:
            await prepare_for_rows(table)
        elif (table := super().table(change.name)) is not None:
            copy = await offload.wherever_fits(copy_of, table.array)
            self._unsaved.adopt(change.name, copy, table.updates)


def _key_of(draw: pb.Draw) -> tuple[str, str, str]:
    return draw.session, draw.graph, draw.node


def _changes(captured: list[Captured]) -> list[Change]:
    changes, room = [], INLINE_BYTES  # Row numbers cannot be staged, as values can.
    for name, table, dirty in captured:
        rows = None if dirty is None else np.flatnonzero(dirty)
        if rows is None or rows.nbytes > room:
            changes.append(Change(name, None, table.whole(), table.updates))
        else:
            room -= rows.nbytes
            changes.append(Change(name, rows, table.take(rows), table.updates))
    return changes
