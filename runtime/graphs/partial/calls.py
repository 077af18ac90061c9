"""The calls of a partial run, which share one execution.

Each call's feeds are journaled before they are used. After a restart the next call starts the
execution again, from its last commit if it made one, with all that had been fed.
"""

import asyncio
import logging
from dataclasses import dataclass, field

from eventstore.replies import RequestId
from eventstore.status import Code, StatusError
from runtime.errors import invalid
from runtime.graphs import decide, offload
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.commit.committer import StepCommitter
from runtime.graphs.execution import requests
from runtime.graphs.execution.executor import Execution, Graph
from runtime.graphs.execution.manager import GraphMgr
from runtime.graphs.partial.manager import PartialRunMgr
from runtime.graphs.transfer.rendezvous import Step
from runtime.graphs.values import Sent, decode_sent, encode_value
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.pb import worker_pb2 as stock

log = logging.getLogger(__name__)


@dataclass
class _Open:
    cancellation: Cancellation
    execution: Execution
    ending: asyncio.Future[StatusError | None] | None = None  # Once the last call has come.
    news: asyncio.Event = field(default_factory=asyncio.Event)
    fed: set[str] = field(default_factory=set)


class PartialCalls:
    def __init__(self, committer: StepCommitter) -> None:
        self._committer = committer
        self._ends = PartialRunMgr()
        self._open: dict[int, _Open] = {}
        self._opening = asyncio.Lock()

    async def call(
        self, graphs: GraphMgr, request: stock.RunGraphRequest, once: RequestId | None
    ) -> stock.RunGraphResponse:
        """A call that is refused leaves the run open. An error of the execution ends it."""
        graph = await graphs.graph(request.graph_handle)
        fetches = requests.fetches_of(graph.compiled, request)
        if self._has_ended(request):
            return await self._answer_again(request, fetches)
        if graphs.was_applied(request.request_id, once):
            raise decide.finished_partial_run(request.step_id)
        step = graphs.adopt(request.step_id)
        with step.running():
            if step.cancellation.error is None:
                await self._journal_feeds(graph, request, fetches)
            try:
                if run := await self._find_or_start(graphs, graph, step, request, once):
                    return await self._continue(graphs, run, request, fetches)
            except StatusError as error:
                if error.code is Code.UNAVAILABLE and once is not None:
                    self._free(step.id, error)  # The resend starts again from the journal.
                else:
                    step.fail(error)
                    await self.end(step.id, error)
                raise
            except asyncio.CancelledError:
                if once is None:
                    step.fail(StatusError(Code.CANCELLED, "the step's caller cancelled it."))
                raise
        # Another copy of the call ended the run while this one waited.
        return await self._answer_again(request, fetches)

    async def end(self, step_id: int, error: StatusError) -> None:
        """Give up on a run, if there is one."""
        self._free(step_id, error)
        if calls := self._committer.state.partial_runs.get(step_id):
            ended = pb.PartialRunEnded(step=_last_record(calls, 0), failure=error.message)
            await self._committer.execute(decide.end_partial_run, ended)

    def _has_ended(self, request: stock.RunGraphRequest) -> bool:
        record = self._committer.record_of(request.step_id, request.graph_handle)
        return record is not None and request.step_id not in self._committer.state.partial_runs

    async def _answer_again(
        self, request: stock.RunGraphRequest, fetches: list[str]
    ) -> stock.RunGraphResponse:
        record = self._committer.record_of(request.step_id, request.graph_handle)
        if record is None or not record.request_id or record.request_id != request.request_id:
            raise decide.finished_partial_run(request.step_id)
        fetched = {value.name: decode_sent(value) for value in record.fetched}
        return await offload.wherever_fits(requests.answer, request, fetches, fetched)

    async def _journal_feeds(
        self, graph: Graph, request: stock.RunGraphRequest, fetches: list[str]
    ) -> None:
        compiled = graph.compiled
        feeds = await offload.wherever_fits(requests.feeds_of, compiled, request)
        if self._has_ended(request):
            return
        if any(not (end := compiled.sends[text].sends) or not end.is_callers for text in fetches):
            raise invalid("a partial run can fetch only sends that are client_terminated.")
        earlier = self._committer.state.partial_runs.get(request.step_id, ())
        needed = (
            compiled.feeds if request.is_last_partial_run else compiled.feeds_needed_by(fetches)
        )
        requests.check_fed(needed, [*feeds, *(f.name for call in earlier for f in call.feeds)])
        call = pb.PartialRunFed(
            step_id=request.step_id,
            session=graph.session,
            graph=graph.handle,
            request_id=request.request_id,
        )
        await offload.wherever_fits(_encode, feeds, call, "feeds")
        if not self._has_ended(request):
            await self._committer.execute(decide.feed_partial_run, call)

    async def _find_or_start(
        self,
        graphs: GraphMgr,
        graph: Graph,
        step: Step,
        request: stock.RunGraphRequest,
        once: RequestId | None,
    ) -> _Open | None:
        """None if the run has ended."""
        async with self._opening:
            step.cancellation.check()
            if step.id not in self._committer.state.partial_runs:
                return None
            if step.id not in self._open:
                cancellation, _ = self._ends.find_or_create(step.id)
                step.cancellation.on_cancel(lambda error: self._free(step.id, error))
                execution = await graphs.start(graph, step, request, once, cancellation)
                cancellation.check()
                run = self._open[step.id] = _Open(cancellation, execution)
                execution.on_fetched = run.news.set
                cancellation.on_cancel(lambda _: run.news.set())
                self._committer.tasks.start(self._execute(step, run))
            return self._open[step.id]

    async def _execute(self, step: Step, run: _Open) -> None:
        failure = None
        try:
            await run.execution.run()
        except StatusError as error:
            failure = error
        except Exception as error:
            log.exception("a partial run hit a bug")
            failure = StatusError(Code.INTERNAL, f"the step hit a bug: {error!r}")
        if failure is not None:
            run.cancellation.cancel(failure)
        if self._open.get(step.id) is run:
            self._ends.executor_done(step.id, failure)
            if failure is not None and failure.code is not Code.UNAVAILABLE:
                step.fail(failure)  # Peers may be waiting on it, with no call open here.

    async def _continue(
        self, graphs: GraphMgr, run: _Open, request: stock.RunGraphRequest, fetches: list[str]
    ) -> stock.RunGraphResponse:
        execution = run.execution
        calls = self._committer.state.partial_runs.get(request.step_id, [])
        new = {f.name: decode_sent(f) for c in calls for f in c.feeds if f.name not in run.fed}
        run.fed.update(new)
        execution.feed(new)
        while not execution.fetched.keys() >= set(fetches):
            run.cancellation.check()
            run.news.clear()
            await run.news.wait()
        response = await offload.wherever_fits(requests.answer, request, fetches, execution.fetched)
        if not request.is_last_partial_run or not calls:
            return response
        if run.ending is None:
            run.ending = asyncio.get_running_loop().create_future()
            self._ends.partial_run_done(request.step_id, run.ending.set_result)
        if (error := await asyncio.shield(run.ending)) is not None:
            raise error
        ended = pb.PartialRunEnded(step=_last_record(calls, request.request_id))
        if record := self._committer.record_of(request.step_id, request.graph_handle):
            ended.step.sent.extend(record.sent)
        last = {text: execution.fetched[text] for text in fetches}
        await offload.wherever_fits(_encode, last, ended.step, "fetched")
        await self._committer.execute(decide.end_partial_run, ended)
        self._open.pop(request.step_id, None)
        graphs.report(run.execution.timeline, request, response)
        return response

    def _free(self, step_id: int, error: StatusError) -> None:
        self._open.pop(step_id, None)
        self._ends.abandon(step_id, error)


def _last_record(calls: list[pb.PartialRunFed], request_id: int) -> pb.StepRecord:
    first = calls[0]
    return pb.StepRecord(
        step_id=first.step_id,
        session=first.session,
        graph=first.graph,
        request_id=request_id,
        earlier_request_ids=[call.request_id for call in calls if call.request_id != request_id],
        complete=True,
    )


def _encode(values: dict[str, Sent], into: pb.PartialRunFed | pb.StepRecord, field: str) -> None:
    into.ClearField(field)
    for key, value in values.items():
        encode_value(value, getattr(into, field).add(name=key))
