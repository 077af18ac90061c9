"""`--save-variables-every`: steps change memory alone, and are saved now and then.

Changed variables are held here, over the journaled ones. A save takes them all between two
commits, so it is consistent, and journals them while later steps go on.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from eventstore.hosting.host import Host
from eventstore.machine import Decision
from eventstore.replies import RequestId
from eventstore.status import StatusError
from runtime.graphs import decide, offload
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.commit.committer import (
    INLINE_BYTES,
    StepCommitter,
    Writer,
    copy_of,
    reinitialised,
)
from runtime.graphs.state import GraphState
from runtime.graphs.step_records import StepRecords
from runtime.graphs.variables.tables import Name, Table
from runtime.graphs.variables.transaction import Change
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.tensors import Array

log = logging.getLogger(__name__)


@dataclass
class _Ahead:
    table: Table
    dirty_rows: Array | None  # A mask of the rows that differ from the journal's. None for all.
    changed_at: int = 0  # The count of commits, when it last changed.


class PeriodicCommitter(StepCommitter):
    def __init__(self, host: Host[Any], state: GraphState, every_seconds: float) -> None:
        super().__init__(host, state)
        self._every_seconds = every_seconds
        self._ahead: dict[Name, _Ahead] = {}
        self._records = StepRecords()
        self._notes: list[Message] = []
        self._commits = self._saved_commits = 0
        self._saving = asyncio.Lock()  # Taken before the turn, where both are.

    def table(self, name: Name) -> Table | None:
        ahead = self._ahead.get(name)
        return super().table(name) if ahead is None else ahead.table

    def record_of(self, step_id: int, graph: str) -> pb.StepRecord | None:
        journaled = super().record_of(step_id, graph)
        if journaled is not None and journaled.complete:
            return journaled
        return self._records.find(step_id, graph) or journaled

    def is_spent(self, request_id: int) -> bool:
        return request_id in self._records.spent or super().is_spent(request_id)

    def clean_up(self, step_id: int) -> None:
        self._records.forget([step_id])
        super().clean_up(step_id)

    def end_session(self, handle: str) -> None:
        self._ahead = {n: ahead for n, ahead in self._ahead.items() if n.session != handle}

    async def settled(self) -> None:
        """Values need not be durable here, and so no step waits for a save."""
        self.host.check_serving()

    async def end_partial_run(self, event: pb.PartialRunEnded) -> None:
        def end(state: GraphState, _: None, now: int) -> Decision[Empty]:
            # Or the next save would put the record of an earlier call over that of the last.
            self._records.forget([event.step.step_id])
            return decide.end_partial_run(state, event, now)

        await self.execute(end, None)

    async def run(self) -> None:
        while True:
            await self.host.clock.sleep(self._every_seconds)
            try:
                await self.save()
            except StatusError as error:
                log.warning("could not save the variables, and will try again: %s", error.message)

    async def clear(self, request: stock.CleanupAllRequest, once: RequestId | None) -> None:
        containers = decide.cleared_containers(request)
        async with self._saving:
            await super().clear(request, once)
            for name in [n for n in self._ahead if n.container in containers and not n.session]:
                del self._ahead[name]

    async def _persist(
        self,
        changes: Sequence[Change],
        event: pb.StepCommitted,
        writer: Writer,
        hand_on: Callable[[], None],
    ) -> None:
        if not changes and event.step.step_id not in self._records:
            return await super()._persist(changes, event, writer, hand_on)
        for change in changes:
            await self._make_room(change)
        while self.state.unsaved is None:  # A save that ends meanwhile would clear it again.
            since = self.host.clock.now()
            await self.host.record(
                [pb.SavingDeferred(since=since, every_seconds=self._every_seconds)]
            )
        writer.cancellation.check()
        decide.find_graph(self.state, event.step.session, event.step.graph)
        self._commits += 1
        for change in changes:
            self._apply(change)
        self._records.put(event.step)
        self._records.trim(in_use=self.state.partial_runs)
        self._notes += reinitialised(changes, event.step.session)
        hand_on()
        # Or a restart would find a variable missing, and no step could run.
        if any(change.updates == 0 for change in changes):
            await self.save()
        return None

    async def _make_room(self, change: Change) -> None:
        """Rows change in place, and that must not be in the journal's own table."""
        table = self.table(change.name)
        if change.rows is None or table is None:
            return
        if change.name not in self._ahead:
            copy = await offload.wherever_fits(copy_of, table.array)
            table = Table(copy, table.updates, is_open=True)
            self._ahead[change.name] = _Ahead(table, np.zeros(len(copy), bool))
        elif not table.is_open:
            table.open(await offload.wherever_fits(copy_of, table.array))

    def _apply(self, change: Change) -> None:
        if change.rows is None:
            table = Table(change.value, change.updates)
            self._ahead[change.name] = _Ahead(table, None, self._commits)
            return
        ahead = self._ahead[change.name]
        ahead.table.put(change.rows, change.value)
        ahead.table.updates, ahead.changed_at = change.updates, self._commits
        if ahead.dirty_rows is not None:
            ahead.dirty_rows[change.rows] = True

    async def save(self) -> None:
        async with self._saving:
            if self._commits == self._saved_commits and self.state.unsaved is None:
                return
            # No `await` until all is taken: steps change memory between them, never across one.
            commits, notes = self._commits, list(self._notes)
            event = pb.VariablesSaved(
                steps=self._records,
                as_of=self.host.clock.now(),
                commits=commits - self._saved_commits,
            )
            taken = [
                (name, ahead.table.freeze(), _take_dirty_rows(ahead))
                for name, ahead in self._ahead.items()
                if ahead.changed_at > self._saved_commits
            ]
            try:
                await self._journal(await offload.on_thread(_changes, taken), event, notes, commits)
            except BaseException:
                for name in {name for name, _, _ in taken} & self._ahead.keys():
                    self._ahead[name].dirty_rows = None
                raise
            self._saved_commits = commits
            del self._notes[: len(notes)]

    async def _journal(
        self, changes: list[Change], event: pb.VariablesSaved, notes: list[Message], commits: int
    ) -> None:
        await self._encode(changes, event, Cancellation())

        def commit(state: GraphState, _: None, now: int) -> Decision[None]:
            # Sessions may have ended meanwhile, and what was theirs must not come back.
            for at, change in reversed(list(enumerate(changes))):
                is_live = (
                    change.name in self._ahead and change.name.session in state.graphs_by_session
                )
                if not is_live or (change.rows is not None and change.name not in state.variables):
                    del event.writes[at]
            for at, step in reversed(list(enumerate(event.steps))):
                if (
                    step.graph not in state.graphs
                    or self._records.find(step.step_id, step.graph) is None
                ):
                    del event.steps[at]
            event.cleaned_up.extend(self._take_cleaned_up())
            event.caught_up = self._commits == commits
            return Decision([event, *notes], None)

        await self.execute(commit, None)


def _take_dirty_rows(ahead: _Ahead) -> Array | None:
    dirty, shape = ahead.dirty_rows, ahead.table.array.shape
    ahead.dirty_rows = np.zeros(shape[0], bool) if shape else None
    return dirty


def _changes(taken: list[tuple[Name, Table, Array | None]]) -> list[Change]:
    changes = []
    for name, table, dirty in taken:
        rows = None if dirty is None else np.flatnonzero(dirty)
        if rows is None or rows.nbytes > INLINE_BYTES:
            changes.append(Change(name, None, table.whole(), table.updates))
        else:
            changes.append(Change(name, rows, table.take(rows), table.updates))
    return changes
