"""One execution of a graph.

Nodes run as they become ready: light ones on the event loop, heavy ones on threads, and receives
whenever their tensors come. Writes, and all that follows from them, are put off until nothing else
is left, and then run in the committer as one transaction. So a step that fails changes nothing.
`phases` has the one exception, and `trials` the way in which functions avoid it.
"""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eventstore import failpoints
from eventstore.replica import MAX_DECISION_BYTES
from eventstore.replies import RequestId
from eventstore.status import Code, StatusError
from runtime.errors import invalid, quoted
from runtime.graphs import decide, offload
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.commit.committer import StepCommitter, Writer
from runtime.graphs.execution.compiler import NODE_ERRORS, CompiledGraph, Node, Transfer, node_error
from runtime.graphs.execution.phases import Phases
from runtime.graphs.execution.progress import (
    Progress,
    Result,
    Results,
    evaluate,
    inputs_of,
    note_finished,
)
from runtime.graphs.execution.timeline import Timeline
from runtime.graphs.execution.trials import Trial
from runtime.graphs.kernels.sampling import BLOCKS
from runtime.graphs.transfer.rendezvous import Step
from runtime.graphs.values import DEAD, Sent, Value, decode_sent, encode_value
from runtime.graphs.variables.tables import Handle
from runtime.graphs.variables.transaction import Transaction
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.tensors import Array, describe

TURN_SECONDS = 0.005  # How long one step may keep the event loop.


@dataclass(frozen=True)
class Graph:
    session: str
    handle: str
    compiled: CompiledGraph
    phases: Phases | None  # None for a function, which commits once.


@dataclass(frozen=True, kw_only=True)
class ExecutionOptions:
    """What a caller asks of one execution."""

    request_id: int
    once: RequestId | None  # Our own client's id. Its sends are journaled, as it resends calls.
    fetches: Sequence[str] | None  # None for a partial run, which may be asked for any.
    keeps_fetches: bool  # Whether a resend must get them.
    cancellation: Cancellation
    timeline: Timeline | None
    receive: Callable[[Transfer], Coroutine[Any, Any, Sent]]


class Execution:
    def __init__(
        self, graph: Graph, step: Step, committer: StepCommitter, options: ExecutionOptions
    ) -> None:
        self.timeline = options.timeline
        self.fetched: dict[str, Sent] = {}
        self.on_fetched: Callable[[], object] = lambda: None
        self._graph, self._step, self._committer, self._options = graph, step, committer, options
        self._progress = Progress(graph.compiled)
        self._feeds: dict[str, Value] = {}
        self._unfed: dict[str, Node] = {}
        self._journaled_sends: dict[str, Sent] = {}
        self._has_unjournaled = False  # Sends of our own client's, or draws.
        self._trial = Trial(committer, options.cancellation, self._evaluate)
        self._once_only: dict[Node, Result] = {}
        self._pending: dict[asyncio.Future[Any], Node] = {}
        self._arrived: list[asyncio.Future[Any]] = []
        self._on_threads = 0
        self._wakeup: asyncio.Future[bool] | None = None
        self._committed: frozenset[int] = frozenset()
        self._cuts: list[frozenset[int]] | None = None  # None until a send is held back.
        self._longest_wait = 0.0

    def feed(self, feeds: Mapping[str, Value]) -> None:
        self._feeds.update(feeds)
        self._progress.ready.extend(self._unfed.pop(key) for key in feeds if key in self._unfed)
        self._wake()

    def resume(self, record: pb.StepRecord) -> None:
        """Take up from the last commit of an earlier try, before `run`."""
        self._progress.resume(record)
        self._committed = frozenset(
            at for at in self._progress.writes_reached if self._progress.results[at] is not None
        )
        self.fetched.update((value.name, decode_sent(value)) for value in record.fetched)
        self._journaled_sends.update((value.name, decode_sent(value)) for value in record.sent)
        for key, node in self._graph.compiled.sends.items():
            if key in self._journaled_sends:
                self._step.send(key, self._journaled_sends[key])
            elif record.complete or self._progress.results[node.index] is not None:
                lost = f"the worker restarted after it had sent {quoted(node.name)}."
                self._step.send(key, StatusError(Code.ABORTED, lost))

    async def run(self) -> None:
        progress, cancellation = self._progress, self._options.cancellation
        cancellation.on_cancel(lambda _: self._wake())
        quiet_since = time.monotonic()
        try:
            while progress.unfinished:
                cancellation.check()
                if self._arrived or progress.ready:
                    self._longest_wait = max(self._longest_wait, time.monotonic() - quiet_since)
                    if not self._advance():
                        await asyncio.sleep(0)
                    quiet_since = time.monotonic()
                elif self._needs_trial():
                    await self._try_out()
                elif (patience := self._patience()) == 0:
                    await self._commit()
                elif not await self._wait(patience):
                    self._cuts = [*(self._cuts or ()), frozenset(progress.writes_reached)]
                    await self._commit()
            if self._has_unjournaled:
                await self._commit()
            await self._note_phases()
        finally:
            for future in self._pending:
                if not future.cancel() and not future.cancelled():
                    future.exception()  # Only the first error is told.
            self._trial.end()
            self._committer.counters.end(self)
            self._pending.clear()
            self._feeds.clear()
            progress.results.clear()

    # Nodes that run as they become ready

    @offload.quietly
    def _advance(self) -> bool:
        """False if there is more to do, once others have had a turn."""
        while self._arrived:
            future = self._arrived.pop()
            node = self._pending.pop(future)
            if node.receives is not None:
                self._received(node, node.receives, future.result)
            else:
                self._on_threads -= 1
                self._finish(node, future.result())
        ready, deadline = self._progress.ready, time.monotonic() + TURN_SECONDS
        while ready and time.monotonic() < deadline:
            node = ready.popleft()
            if self.timeline is not None:
                self.timeline.begin(node)
            if node.constant is not None:
                self._progress.finish(node, node.constant)
                if self.timeline is not None:
                    self.timeline.end(node)
            elif node.receives is None:
                self._start(node)
            else:
                self._start_receiving(node, node.receives)
        return not ready

    def _start(self, node: Node) -> None:
        inputs, table = inputs_of(node, self._progress.results), self._committer.table
        if node.counter and inputs and (count := self._latest_count(node.counter)) is not None:
            return self._finish(node, (count,))
        if inputs and self._trial.has_written(inputs):
            self._on_threads += 1
            look = self._trial.look(functools.partial(evaluate, node, inputs))
            return self._await(node, self._committer.tasks.start_for_callers(look))
        try:
            result = offload.on_loop(evaluate, node, inputs, Transaction(table))
        except offload.TooHeavyError:
            names = (value.name for value in inputs or () if isinstance(value, Handle))
            frozen = {name: found.freeze() for name in names if (found := table(name))}
            self._on_threads += 1
            self._await(node, offload.on_thread(evaluate, node, inputs, Transaction(frozen.get)))
        else:
            self._finish(node, result)

    def _start_receiving(self, node: Node, transfer: Transfer) -> None:
        if transfer.text in self._feeds:
            self._received(node, transfer, lambda: self._feeds.pop(transfer.text))
        elif transfer.is_callers:
            self._unfed[transfer.text] = node
        else:
            self._await(
                node, self._committer.tasks.start_for_callers(self._options.receive(transfer))
            )

    def _received(self, node: Node, transfer: Transfer, take: Callable[[], Value]) -> None:
        try:
            value = take()
            check_type(transfer, value)
        except NODE_ERRORS as error:
            raise node_error(node.name, node.op, error) from None
        if not transfer.is_callers:
            failpoints.reach("after-pull")
        if (
            node.counter
            and isinstance(value, np.ndarray)
            and (counter := self._handle(node.counter))
        ):
            self._committer.counters.announce(self, counter, value)
        self._finish(node, DEAD if value is DEAD else (value,))

    def _handle(self, argument: Node) -> Handle | None:
        (value,) = self._progress.results[argument.index] or (None,)
        return value if isinstance(value, Handle) else None

    def _latest_count(self, argument: Node) -> Array | None:
        counter = self._handle(argument)
        return counter and self._committer.counters.latest(counter)

    def _await(self, node: Node, future: asyncio.Future[Any]) -> None:
        self._pending[future] = node
        future.add_done_callback(self._arrive)

    def _arrive(self, future: asyncio.Future[Any]) -> None:
        if future in self._pending:
            self._arrived.append(future)
            self._wake()

    def _finish(self, node: Node, result: Result) -> None:
        self._progress.finish(node, result)
        if self.timeline is not None and not node.is_deferred:
            self.timeline.end(node)
        if node.seeded is not None and not node.is_deferred:
            self._has_unjournaled = True
        self._pass_on(node, result)

    def _pass_on(self, node: Node, result: Result) -> None:
        if (transfer := node.sends) is None:
            return
        value = _sent(result)
        if self._is_fetch(transfer):
            self.fetched[transfer.text] = value
            self.on_fetched()
            return
        failpoints.reach("before-send")
        self._step.send(transfer.text, value)
        if node.is_deferred or self._options.once is not None:
            self._journaled_sends[transfer.text] = value
            self._has_unjournaled |= not node.is_deferred

    def _is_fetch(self, transfer: Transfer) -> bool:
        return transfer.is_callers or transfer.text in (self._options.fetches or ())

    def _wake(self, was_woken: bool = True) -> None:
        if self._wakeup is not None and not self._wakeup.done():
            self._wakeup.set_result(was_woken)

    async def _wait(self, seconds: float | None) -> bool:
        loop = asyncio.get_running_loop()
        self._wakeup = loop.create_future()
        if seconds is None:
            self._step.note_stalled(not self._on_threads)
            await self._wakeup
            self._step.note_stalled(False)
            return True
        timer = loop.call_later(seconds, self._wake, False)
        try:
            return await self._wakeup or bool(self._arrived)
        finally:
            timer.cancel()

    # Nodes that run in the committer

    def _needs_trial(self) -> bool:
        progress, graph = self._progress, self._graph
        is_early = graph.phases is None and len(progress.writes_reached) < graph.compiled.writes
        return is_early and not self._on_threads and self._trial.has_new_sends(progress.batch)

    async def _try_out(self) -> None:
        progress = self._progress
        sends = await self._trial.run(progress.batch, progress.results)
        for key, result in sends.items():
            self._step.send(key, _sent(result))

    def _evaluate(self, node: Node, results: Results, transaction: Transaction) -> Result:
        """Work in the committer may be run again, and a stateful node must not be."""
        if node.constant is not None:
            return node.constant
        if node in self._once_only:
            return self._once_only[node]
        inputs = inputs_of(node, results)
        if node.counter and inputs and (count := self._latest_count(node.counter)) is not None:
            inputs = inputs[0], count
        result = evaluate(node, inputs, transaction)
        if node.kernel.is_stateful:
            self._once_only[node] = result
        return result

    def _patience(self) -> float | None:
        """How long to wait for more, before committing the batch. None for as long as it takes."""
        progress, is_partial = self._progress, self._options.fetches is None
        if not progress.batch or self._on_threads:
            return None
        if progress.unfinished == len(progress.batch):
            return 0
        sends = (node.sends for node in progress.batch if node.sends is not None)
        if not any(is_partial or not self._is_fetch(transfer) for transfer in sends):
            return None  # Nothing outside can be waiting for this commit.
        reached = progress.writes_reached
        if self._graph.phases is None:
            return 0 if len(reached) == self._graph.compiled.writes else None
        if is_partial or len(reached) in (len(self._committed), self._graph.compiled.writes):
            return 0
        self._cuts = self._cuts or []
        return self._graph.phases.patience(reached, self._committed)

    async def _commit(self) -> None:
        # A restart would lose these, and a step that has committed cannot send them again.
        await self._step.until_relay_holds_sends()
        progress, batch = self._progress, self._trial.in_order(self._progress.take_batch())
        is_last = len(self._committed) < len(progress.writes_reached) == self._graph.compiled.writes
        once = self._options.once if is_last and self._options.fetches is not None else None
        work = functools.partial(self._transact, batch)
        results = await self._committer.commit(work, Writer(self._options.cancellation, once))
        self._committed = frozenset(progress.writes_reached)
        self._has_unjournaled = False
        if progress.unfinished == len(batch):  # Nothing is left to release, or to keep inputs for.
            progress.unfinished = 0
            for node in batch:
                self._pass_on(node, results[node.index])
            return
        for node in batch:
            self._finish(node, results[node.index])

    def _transact(
        self, batch: list[Node], transaction: Transaction, record: pb.StepRecord
    ) -> Results:
        results, timeline = self._progress.results.copy(), self.timeline
        fetched, sent = dict(self.fetched), dict(self._journaled_sends)
        self._trial.end()
        offload.spend(len(batch) * offload.NODE_BYTES)
        for node in batch:
            self._options.cancellation.check()
            if timeline is not None:
                timeline.begin(node)
            result = results[node.index] = self._evaluate(node, results, transaction)
            if timeline is not None:
                timeline.end(node)
            if node.sends is not None:
                (fetched if self._is_fetch(node.sends) else sent)[node.sends.text] = _sent(result)
        for key in fetched.keys() & (self._options.fetches or ()):
            check_alive(key, fetched[key])
        if self._committed or self._progress.writes_reached or self._has_unjournaled:
            if not self._options.keeps_fetches:
                fetched = {}
            _check_recordable([*fetched.values(), *sent.values()])
            record.step_id, record.request_id = self._step.id, self._options.request_id
            record.session, record.graph = self._graph.session, self._graph.handle
            for site in self._graph.compiled.seeded:
                drawn = site.memory.get(BLOCKS, 0)
                record.draws.add(
                    session=record.session, graph=record.graph, node=site.node, blocks=drawn
                )
            note_finished(self._graph.compiled, results, record)
            for values, into in ((fetched, record.fetched), (sent, record.sent)):
                for key, value in values.items():
                    encode_value(value, into.add(name=key))
        return results

    async def _note_phases(self) -> None:
        graph = self._graph
        if self._cuts is not None and graph.phases is not None:
            phases = graph.phases.learn(self._cuts, self._longest_wait)
            if phases is not None:
                found = pb.PhasesFound(session=graph.session, graph=graph.handle, phases=phases)
                await self._committer.execute(decide.note_phases, found)


def _sent(result: Result) -> Sent:
    value: Value = DEAD if result is DEAD else result[0]
    assert not isinstance(value, Handle)  # A send's kernel reads a variable.
    return value


def _check_recordable(values: Sequence[Sent]) -> None:
    """Before any is copied. The host has the last word, once the step's writes are added."""
    if (size := sum(value.nbytes for value in values if value is not DEAD)) > MAX_DECISION_BYTES:
        raise StatusError(
            Code.RESOURCE_EXHAUSTED,
            f"this step would journal {size:,} bytes of fetches and sends, and the limit is "
            f"{MAX_DECISION_BYTES:,}. Fetch large values in a step that writes nothing.",
        )


def check_type(transfer: Transfer, value: Value) -> None:
    if value is not DEAD and transfer.dtype is not None and value.dtype != transfer.dtype:
        raise invalid(
            f"{quoted(transfer.key.name)} must be {describe(transfer.dtype, None)}, and is "
            f"{describe(value.dtype, value.shape)}."
        )


def check_alive(key: str, value: Sent) -> None:
    if value is DEAD:
        name = quoted(key.split(";")[3])
        raise invalid(f"{name} cannot be fetched: it is on a branch that was not taken.")
