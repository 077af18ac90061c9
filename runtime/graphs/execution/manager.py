"""GraphMgr: one session's graphs, and the steps that run them."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Container, Coroutine, Mapping
from typing import Any, NamedTuple, Protocol

from eventstore.hosting.tasks import result_of
from eventstore.replies import RequestId
from eventstore.status import Code, StatusError
from runtime.errors import quoted
from runtime.graphs import decide, offload
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.commit.committer import StepCommitter
from runtime.graphs.execution import requests
from runtime.graphs.execution.compiler import CompiledGraph, Place, Transfer
from runtime.graphs.execution.executor import Execution, ExecutionOptions, Graph
from runtime.graphs.execution.functions import compile_function
from runtime.graphs.execution.phases import Phases
from runtime.graphs.execution.timeline import StepLog, Timeline
from runtime.graphs.kernels.sampling import BLOCKS
from runtime.graphs.transfer.pulls import Puller
from runtime.graphs.transfer.rendezvous import Rendezvous, Step
from runtime.graphs.values import Sent, Value, decode_sent
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.pb import worker_pb2 as stock


class Home(Protocol):
    """What a GraphMgr needs of its session. All but the handle may change."""

    @property
    def handle(self) -> str: ...
    @property
    def log(self) -> StepLog: ...
    def place(self) -> Place: ...
    def peers(self) -> Mapping[str, str]: ...


# Gives the graph to run, and its feeds. An error of its own fails the step.
Prepare = Callable[[], Awaitable[tuple[Graph, Mapping[str, Value]]]]


class _Try(NamedTuple):
    request_id: int
    task: asyncio.Task[stock.RunGraphResponse]


class GraphMgr:
    def __init__(self, home: Home, committer: StepCommitter, rendezvous: Rendezvous) -> None:
        self.session = home.handle
        self.place = home.place
        self.puller = Puller(home.peers, committer.tasks)
        self._home, self._committer, self._rendezvous = home, committer, rendezvous
        self._graphs: dict[str, Graph] = {}
        self._steps: dict[int, dict[str, _Try]] = {}  # The adopted ones, and their runs by graph.
        self._closed: StatusError | None = None

    @property
    def is_busy(self) -> bool:
        """Whether a caller is waiting for one of its steps."""
        return any(map(self._rendezvous.is_running, self._steps))

    async def compile(self, graph_def: bytes) -> tuple[CompiledGraph, pb.GraphRegistered]:
        """Check a graph, and describe it for the journal."""
        place = self._home.place()
        compiled = await offload.on_thread(CompiledGraph, graph_def, place)
        return compiled, pb.GraphRegistered(
            session=self.session,
            device=place.device,
            nodes=len(compiled.nodes),
            graph_def=graph_def,
        )

    def keep(self, handle: str, compiled: CompiledGraph) -> Graph:
        state = self._committer.state
        is_function = decide.find_graph(state, self.session, handle).function
        phases = None if is_function else Phases(state.phases.get(handle))
        return self._graphs.setdefault(handle, self.take_up(handle, compiled, phases))

    def take_up(self, handle: str, compiled: CompiledGraph, phases: Phases | None) -> Graph:
        """Its seeded ops go on from where they were."""
        for site in compiled.seeded:
            site.memory[BLOCKS] = self._committer.drawn(self.session, handle, site.node)
        return Graph(self.session, handle, compiled, phases)

    def discard(self, handle: str) -> None:
        self._graphs.pop(handle, None)

    async def graph(self, handle: str) -> Graph:
        """After a restart, a graph is compiled again when it is first used."""
        if (graph := self._graphs.get(handle)) is not None:
            return graph
        registered = await self._committer.host.read(
            lambda _: decide.find_graph(self._committer.state, self.session, handle)
        )
        place = self._home.place()._replace(device=registered.device)
        build = compile_function if registered.function else CompiledGraph
        return self.keep(handle, await offload.on_thread(build, registered.graph_def, place))

    def adopt(self, step_id: int) -> Step:
        """The step, which from now on ends with this session."""
        if self._closed is not None:  # A call that was under way must not go on from stale state.
            raise StatusError(self._closed.code, self._closed.message)
        step = self._rendezvous.step(step_id)
        if step_id not in self._steps:
            self._steps[step_id] = {}
            step.on_drop.append(lambda _: self._steps.pop(step_id, None))
        return step

    def offer_again(self, record: pb.StepRecord) -> None:
        """After a restart: what a step had sent may not have been pulled yet."""
        step = self.adopt(record.step_id)
        for value in record.sent:
            step.send(value.name, decode_sent(value))

    def close(self, error: StatusError) -> None:
        self._closed = error
        for step_id in list(self._steps):
            self._rendezvous.drop(step_id, error)
        self._graphs.clear()
        self.puller.close()

    async def run(
        self, request: stock.RunGraphRequest, once: RequestId | None, prepare: Prepare | None = None
    ) -> stock.RunGraphResponse:
        """A resend joins the first try if that is still here, and else follows the journal."""
        step = self.adopt(request.step_id)
        tries = self._steps[step.id]
        first = tries.get(request.graph_handle)
        if first is None or not request.request_id or first.request_id != request.request_id:
            prepare = prepare or functools.partial(self._prepare, request)
            work = self._try(request, once, prepare, step, tries)
            task = self._committer.tasks.start_for_callers(work)
            first = tries[request.graph_handle] = _Try(request.request_id, task)
        with step.running():
            try:
                return await result_of(first.task)
            except asyncio.CancelledError:
                if once is None:  # Our own client only ends a try, and will be back.
                    step.fail(StatusError(Code.CANCELLED, "the step's caller cancelled it."))
                raise

    async def start(
        self,
        graph: Graph,
        step: Step,
        request: stock.RunGraphRequest,
        once: RequestId | None,
        cancellation: Cancellation,
    ) -> Execution:
        """An execution, ready to run, that takes up from what the journal has of the step."""
        is_timed = request.exec_opts.record_timeline or self._home.log.enabled
        ordering = graph.compiled.sends if graph.phases is None else ()  # See `trials`.
        options = ExecutionOptions(
            request_id=request.request_id,
            once=once,
            fetches=None if request.is_partial else requests.fetches_of(graph.compiled, request),
            keeps_fetches=not request.fetches_are_optional,
            cancellation=cancellation,
            timeline=Timeline() if is_timed else None,
            receive=functools.partial(self.receive, step, once is not None, own_sends=ordering),
        )
        execution = Execution(graph, step, self._committer, options)
        record = self._committer.record_of(step.id, graph.handle)
        if record and (request.is_partial or record.request_id == request.request_id != 0):
            await self._committer.settled()
            execution.resume(record)
        elif not request.is_partial and self.was_applied(request.request_id, once):
            if request.recv_key and not request.fetches_are_optional:
                raise StatusError(
                    Code.ABORTED,
                    f"step {step.id} of session {quoted(self.session)} was applied, but too long "
                    "ago for its results to be known. It was not applied again.",
                )
            execution.resume(pb.StepRecord(complete=True))
        return execution

    def report(
        self,
        timeline: Timeline | None,
        request: stock.RunGraphRequest,
        into: stock.RunGraphResponse,
    ) -> None:
        """A stock master that traces a step asks both ways, and would show each node twice."""
        if timeline is None:
            return
        stats = timeline.stats(self._home.place().device)
        if request.exec_opts.record_timeline:
            into.step_stats.dev_stats.append(stats)
        else:
            self._home.log.record(request.step_id, stats)

    async def _prepare(self, request: stock.RunGraphRequest) -> tuple[Graph, Mapping[str, Value]]:
        graph = await self.graph(request.graph_handle)
        feeds = await offload.wherever_fits(requests.feeds_of, graph.compiled, request)
        requests.check_fed(graph.compiled.feeds, feeds)
        return graph, feeds

    async def _try(
        self,
        request: stock.RunGraphRequest,
        once: RequestId | None,
        prepare: Prepare,
        step: Step,
        tries: dict[str, _Try],
    ) -> stock.RunGraphResponse:
        try:
            graph, feeds = await prepare()
            execution = await self.start(graph, step, request, once, step.cancellation)
            execution.feed(feeds)
            await execution.run()
            fetches, fetched = requests.fetches_of(graph.compiled, request), execution.fetched
            response = await offload.wherever_fits(requests.answer, request, fetches, fetched)
            self.report(execution.timeline, request, response)
            return response
        except StatusError as error:
            if error.code is Code.UNAVAILABLE and (once is not None or step.relayed is not None):
                tries.pop(request.graph_handle, None)  # No answer, but an invitation to ask again.
            else:
                step.fail(error)
            raise

    def was_applied(self, request_id: int, once: RequestId | None) -> bool:
        """For a request whose step has no record. Raises if it is too old to tell."""
        return self._committer.is_spent(request_id) or (
            once is not None and self._committer.host.has_answered(once)
        )

    def receive(
        self, step: Step, is_patient: bool, transfer: Transfer, own_sends: Container[str] = ()
    ) -> Coroutine[Any, Any, Sent]:
        """A relay hears of it at once, and so in the same answer as the step's first sends."""
        key, text = transfer.key, transfer.text
        if key.source == key.destination:
            return step.receive(text)
        if step.relayed is None:
            return self.puller.pull(step.id, key, is_patient=is_patient)
        step.relayed.want(text, self.puller.address_of(key.source), transfer.group)
        return step.receive_in_turn(text, own_sends)
