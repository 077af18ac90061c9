"""`perdure relay --worker`, which stock tasks take for the worker. See `runtime.graphs.relay`."""

import asyncio
import functools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from eventstore.hosting.environment import SystemClock
from eventstore.hosting.tasks import TaskGroup
from eventstore.status import HISTORY_DIFFERS, Code, StatusError
from runtime.graphs import methods
from runtime.graphs.eager import methods as eager
from runtime.graphs.keys import parse_key
from runtime.graphs.relay.runs import Run, new_call_id, unopened
from runtime.graphs.transfer.pulls import pull_from
from runtime.graphs.transfer.rendezvous import STEP_TIMEOUT_SECONDS, Rendezvous, Step
from runtime.sessions import methods as sessions
from runtime.wire.addresses import Address
from runtime.wire.calls import Context, Method, parse_request
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.peer import AsyncPeer, NoAnswerError
from runtime.wire.pb import eager_pb2 as pb
from runtime.wire.pb.relay_pb2 import AdvanceRequest
from runtime.wire.server.access import Port
from runtime.wire.server.ports import answering, listening

_TELLING_SECONDS = 0.25
_SWEEP_SECONDS = 60.0
_CLEANED_UP = StatusError(Code.ABORTED, "the step was cleaned up.")
_CALLS: list[Method[Any, Any]] = [
    *(sessions.GET_STATUS, sessions.CREATE_SESSION, sessions.DELETE_SESSION),
    *(sessions.SWITCH_LOGGING, methods.REGISTER_GRAPH, methods.DEREGISTER_GRAPH),
    *(methods.CLEANUP_ALL, eager.CREATE_CONTEXT, eager.UPDATE_CONTEXT, eager.CLOSE_CONTEXT),
    *(eager.KEEP_ALIVE, eager.WAIT_QUEUE_DONE),
]
_PASSED_ON = {method.path: method for method in _CALLS}


@asynccontextmanager
async def relaying_steps(
    worker: Sequence[Address], port: Port, *, max_outage: float
) -> AsyncIterator[Address]:
    """Run a relay, and give the address that it bound."""
    relay = _Relay(AsyncPeer("worker", worker, max_outage=max_outage))
    try:
        route = answering(relay.answer, streams=[eager.STREAMING_ENQUEUE.path])
        async with listening(port, route) as bound:
            yield bound
    finally:
        await relay.close()


class _Relay:
    def __init__(self, worker: AsyncPeer) -> None:
        self._worker = worker
        self._tasks = TaskGroup(SystemClock())
        self._steps = Rendezvous()
        self._pulls: dict[Step, dict[str, asyncio.Task[bytes]]] = {}
        self._sources: dict[str, AsyncPeer] = {}  # By address.
        self._finished: list[int] = []  # Steps whose end the worker hears of with the next call.
        self._tasks.repeat(self._tell_of_finished, every=_TELLING_SECONDS)
        self._tasks.repeat(self._expire, every=_SWEEP_SECONDS)

    async def close(self) -> None:
        await self._tasks.close()
        for peer in (self._worker, *self._sources.values()):
            peer.close()

    async def answer(self, path: str, data: bytes, context: Context) -> bytes:
        try:
            return await self._answer(path, data)
        except NoAnswerError as error:
            message = f"{error.message} To wait longer, raise --max-outage."
            raise StatusError(Code.UNAVAILABLE, message) from None

    async def _answer(self, path: str, data: bytes) -> bytes:
        match path:
            case methods.RECV_TENSOR.path:
                pull = parse_request(methods.RECV_TENSOR.request, data)
                key = str(parse_key(pull.rendezvous_key))
                return unopened(await self._steps.pull(pull.step_id, key, pull.request_id))
            case eager.RUN_COMPONENT.path:
                component = parse_request(eager.RUN_COMPONENT.request, data)
                return await self._operate(path, data, component.context_id, component.operation)
            case eager.ENQUEUE.path | eager.STREAMING_ENQUEUE.path:
                queue = parse_request(eager.ENQUEUE.request, data)
                # Serialized answers that are joined make one answer, with all of their items.
                return b"".join([await self._item(queue.context_id, item) for item in queue.queue])
            case methods.RUN_GRAPH.path:
                run = parse_request(methods.RUN_GRAPH.request, data)
                if run.is_partial:
                    message = "a relay takes no partial runs. Dial the worker itself for those."
                    raise StatusError(Code.UNIMPLEMENTED, message)
                call = AdvanceRequest(path=path, request=data, call_id=new_call_id())
                call.step_id = run.step_id
                return await self._run(self._steps.step(run.step_id), call)
            case methods.CLEANUP_GRAPH.path:
                self._clean_up(parse_request(methods.CLEANUP_GRAPH.request, data).step_id)
                return b""
        if (method := _PASSED_ON.get(path)) is None:
            message = f"this is a Perdure relay for stock TensorFlow, which does not serve {path}"
            raise StatusError(Code.UNIMPLEMENTED, message)
        return await self._pass_on(method, data)

    async def _pass_on(self, method: Method[Any, Any], data: bytes) -> bytes:
        try:
            return await self._worker.call_bytes(method, data)
        except StatusError as error:
            if HISTORY_DIFFERS not in error.payloads or method is not sessions.GET_STATUS:
                raise
        self._worker = self._worker.afresh()  # A new master begins so, and has no history to lose.
        return await self._worker.call_bytes(method, data)

    async def _item(self, context_id: int, item: pb.QueueItem) -> bytes:
        if item.HasField("cleanup_function"):
            self._clean_up(item.cleanup_function.step_id)
            return pb.EnqueueResponse(queue_response=[{}]).SerializeToString()
        data = pb.EnqueueRequest(context_id=context_id, queue=[item]).SerializeToString()
        if item.HasField("operation"):
            return await self._operate(eager.ENQUEUE.path, data, context_id, item.operation)
        return await self._worker.call_bytes(eager.ENQUEUE, data)

    async def _operate(
        self, path: str, data: bytes, context_id: int, operation: pb.Operation
    ) -> bytes:
        call = AdvanceRequest(path=path, request=data, call_id=new_call_id())
        shared = eager.shared_step(context_id, operation)
        step = self._steps.step(shared or call.call_id)
        step.is_endless = operation.name in eager.COPIES
        is_alone = step.is_endless or shared is None
        call.step_id = call.call_id if is_alone else step.id
        try:
            return await self._run(step, call)
        finally:
            if is_alone:
                self._clean_up(call.step_id)

    async def _run(self, step: Step, call: AdvanceRequest) -> bytes:
        own = self._steps.step(call.step_id)  # It ends, even where `step` is endless.
        pull = functools.partial(self._pull, own, step.id)
        call.finished_step_ids.extend(self._finished)
        self._finished.clear()
        run = Run(self._worker, self._tasks, step, own.cancellation, pull, call)
        try:
            with step.running(), own.running():
                return await run.until_answered()
        except StatusError as error:
            self._abandon(own, error)
            raise
        except asyncio.CancelledError:
            self._abandon(own, StatusError(Code.CANCELLED, "the caller cancelled the step."))
            raise

    def _abandon(self, step: Step, error: StatusError) -> None:
        """The step stays until its caller cleans it up, so that late pulls get the error."""
        step.fail(error)
        self._tasks.start_for_callers(self._tell_of_clean_up(step.id))

    def _pull(self, step: Step, known_as: int, key: str, address: str) -> asyncio.Task[bytes]:
        step.cancellation.check()
        if (pulls := self._pulls.get(step)) is None:
            pulls = self._pulls[step] = {}
            step.cancellation.on_cancel(lambda _: self._drop_pulls(step))
        if key not in pulls:
            if (source := self._sources.get(address)) is None:
                source = self._sources[address] = AsyncPeer("worker", [address], dialer=PLAINTEXT)
            pulling = pull_from(source, known_as, parse_key(key), is_patient=False)
            pulls[key] = self._tasks.start_for_callers(pulling)
        return pulls[key]

    def _drop_pulls(self, step: Step) -> None:
        for pull in self._pulls.pop(step).values():
            pull.cancel()

    def _clean_up(self, step_id: int) -> None:
        """Its caller need not wait for the worker, which has nothing more to say."""
        if self._steps.is_running(step_id):
            self._tasks.start_for_callers(self._tell_of_clean_up(step_id))
        else:
            self._finished.append(step_id)
        self._steps.drop(step_id, _CLEANED_UP)

    async def _tell_of_finished(self) -> None:
        while self._finished:
            self._tasks.start_for_callers(self._tell_of_clean_up(self._finished.pop()))

    async def _tell_of_clean_up(self, step_id: int) -> None:
        with suppress(StatusError):  # It expires there, then.
            await self._worker.call(
                methods.CLEANUP_GRAPH, methods.CLEANUP_GRAPH.request(step_id=step_id)
            )

    async def _expire(self) -> None:
        for step_id in self._steps.idle_for(STEP_TIMEOUT_SECONDS):
            self._steps.drop(step_id, StatusError(Code.ABORTED, "the step expired at its relay."))
