"""Serves what a caller asks within a context.

Each item is done, and durable, before its call is answered. So there is no queue to wait for.
"""

import functools
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence

from eventstore.status import Code, StatusError
from runtime.errors import invalid, quoted
from runtime.graphs import offload
from runtime.graphs.eager import decide
from runtime.graphs.eager.methods import COPIES, session_of, shared_step
from runtime.graphs.execution.compiler import transfer_of
from runtime.graphs.execution.executor import Graph
from runtime.graphs.execution.functions import CompiledFunction, compile_op
from runtime.graphs.execution.manager import GraphMgr
from runtime.graphs.service import GraphService
from runtime.graphs.state import LONE_OP
from runtime.graphs.values import Value, decode_handle, decode_tensor, encode_handle
from runtime.graphs.variables.tables import Handle, Name, container_named
from runtime.wire import tensors
from runtime.wire.calls import parse_request
from runtime.wire.pb import eager_pb2 as pb
from runtime.wire.pb import graphs_journal_pb2 as journal
from runtime.wire.pb.core_pb2 import AttrValue, NodeDef
from runtime.wire.pb.worker_pb2 import RunGraphRequest

# The name that TensorFlow gives a variable in order to say that it has none.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
_PASSING_ON = ("Identity", "_EagerConst")


class EagerService:
    """A `call_id` is a relay's, which may send the call again. A stock caller never does."""

    def __init__(
        self, shared: GraphService, graphs_of: Callable[[str], Awaitable[GraphMgr]]
    ) -> None:
        self._shared, self._committer, self._graphs_of = shared, shared.committer, graphs_of

    async def enqueue(self, request: pb.EnqueueRequest, call_id: int = 0) -> pb.EnqueueResponse:
        graphs = await self._graphs_of(session_of(request.context_id))
        response = pb.EnqueueResponse()
        for item in request.queue:
            answer = response.queue_response.add()
            if item.HasField("operation"):
                handles = await self._run(graphs, request.context_id, item.operation, (), call_id)
                self._describe(graphs, handles, answer)
                if item.operation.is_function and not item.operation.is_component_function:
                    answer.device.extend([graphs.place().device] * len(handles))
            else:
                await self._do(graphs, item)
        return response

    async def run_component(
        self, request: pb.RunComponentFunctionRequest, call_id: int = 0
    ) -> pb.QueueResponse:
        graphs, answer = await self._graphs_of(session_of(request.context_id)), pb.QueueResponse()
        outputs = request.output_num
        handles = await self._run(graphs, request.context_id, request.operation, outputs, call_id)
        self._describe(graphs, handles, answer)
        return answer

    async def _do(self, graphs: GraphMgr, item: pb.QueueItem) -> None:
        """All of these are harmless to repeat."""
        session, committer = graphs.session, self._committer
        match item.WhichOneof("item"):
            case "cleanup_function":
                await self._shared.clean_up(item.cleanup_function.step_id)
            case "handle_to_decref":
                await committer.remove(
                    decide.release_handle, (session, _name(item.handle_to_decref)), None
                )
            case "send_tensor":
                sent = item.send_tensor
                values = await offload.wherever_fits(lambda: [*map(decode_tensor, sent.tensors)])
                await self._hold(graphs, sent.op_id, values)
            case "register_function":
                function = _described(graphs, item.register_function.function_def)
                await committer.execute(decide.register_function, function)
            case "remove_function":
                name = item.remove_function.function_name
                await committer.execute(decide.remove_function, (session, name))
            case "sync_remote_executor_for_stream":
                pass
            case other:
                message = f"a Perdure worker cannot take {other or 'this kind of item'} in Enqueue."
                raise StatusError(Code.UNIMPLEMENTED, message)

    async def _run(
        self,
        graphs: GraphMgr,
        context_id: int,
        operation: pb.Operation,
        outputs: Sequence[int],
        call_id: int,
    ) -> list[str]:
        """Returns the handles of its results."""
        step_id = shared_step(context_id, operation)
        try:
            if not operation.is_function:
                if operation.name in COPIES and step_id is not None:
                    return await self._copy(graphs, operation, call_id or step_id)
                if (handles := await self._on_resource(graphs, operation)) is not None:
                    return handles
            return await self._execute(graphs, operation, outputs, step_id, call_id)
        finally:
            await self._committer.settled()  # An error too may rest on what others have written.

    async def _execute(
        self,
        graphs: GraphMgr,
        operation: pb.Operation,
        outputs: Sequence[int],
        step_id: int | None,
        call_id: int,
    ) -> list[str]:
        state, session, handles = self._committer.state, graphs.session, list[str]()
        known = state.functions.get((session, operation.name))

        async def prepare() -> tuple[Graph, Mapping[str, Value]]:
            if operation.is_function or known is not None:
                graph = await graphs.graph(decide.find_function(state, session, operation.name))
            else:
                count, place = len(operation.op_inputs), graphs.place()
                op = functools.partial(compile_op, operation.name, operation.attrs, count, place)
                graph = graphs.take_up(LONE_OP, op(), None)
            inputs = await self._inputs(session, operation)
            handles[:], feeds = _feeds(graph, operation, inputs, outputs)
            return graph, feeds

        run = RunGraphRequest(graph_handle=known or LONE_OP, request_id=call_id)
        run.step_id = step_id or call_id or _new_step()
        try:
            await graphs.run(run, None, prepare)
        finally:
            if not (step_id or call_id):
                await self._shared.clean_up(run.step_id)
        return handles

    async def _hold(self, graphs: GraphMgr, op_id: int, values: Sequence[Value]) -> list[str]:
        operation, handles = pb.Operation(id=op_id), list[str]()

        async def prepare() -> tuple[Graph, Mapping[str, Value]]:
            compiled = compile_op("IdentityN", {}, len(values), graphs.place())
            graph = graphs.take_up(LONE_OP, compiled, None)
            handles[:], feeds = _feeds(graph, operation, values, ())
            return graph, feeds

        run = RunGraphRequest(graph_handle=LONE_OP, step_id=_new_step())
        try:
            await graphs.run(run, None, prepare)
        finally:
            await self._shared.clean_up(run.step_id)
        return handles

    async def _copy(self, graphs: GraphMgr, operation: pb.Operation, step_id: int) -> list[str]:
        """These share the context's step, which one that fails must not spoil for the rest."""
        transfer = transfer_of(NodeDef(op=operation.name, attr=operation.attrs))
        step = graphs.adopt(step_id)
        step.is_endless = step.relayed is None  # A relay gives each copy a step of its own.
        with step.running():
            if operation.name == "_Recv":
                value = await graphs.receive(step, False, transfer)
                return await self._hold(graphs, operation.id, [value])
            match await self._inputs(graphs.session, operation):
                case [tensor] if not isinstance(tensor, Handle):
                    step.send(transfer.text, tensor)
                    return []
            problem = invalid("only one tensor can be copied to another task, and no variable.")
            step.send(transfer.text, problem)
            raise problem

    async def _on_resource(self, graphs: GraphMgr, operation: pb.Operation) -> list[str] | None:
        """The ops that make, pass on and destroy variables. None for any other."""
        session, op, resource = graphs.session, operation.name, None
        if op == "VarHandleOp":
            resource = _new_variable(graphs, operation)
        elif op in (*_PASSING_ON, "DestroyResourceOp") and operation.op_inputs:
            given = _name(operation.op_inputs[0].remote_handle)
            resource = decide.find_resource(self._committer.state, session, given)
        if resource is None:
            return None
        if op == "DestroyResourceOp":
            name = Name.of(resource.variable)
            await self._committer.remove(decide.destroy_variable, (session, name), None)
            return []
        handle = decide.handle_name(operation.id, 0)
        opened = journal.HandleOpened(session=session, handle=handle, resource=resource)
        await self._committer.execute(decide.open_handle, opened)
        return [handle]

    async def _inputs(self, session: str, operation: pb.Operation) -> list[Value]:
        inputs: list[Value] = []
        for given in operation.op_inputs:
            if given.HasField("tensor"):
                inputs.append(await offload.wherever_fits(decode_tensor, given.tensor))
            else:
                inputs.append(self._value(session, _name(given.remote_handle)))
        return inputs

    def _value(self, session: str, handle: str) -> Value:
        if (resource := decide.find_resource(self._committer.state, session, handle)) is not None:
            return decode_handle(resource)
        if (table := self._committer.table(decide.slot(session, handle))) is not None:
            return table.array  # It is never written to.
        raise invalid(
            f"session {quoted(session)} holds no tensor {handle}: the op that was to make it "
            "failed, or it has been released."
        )

    def _describe(self, graphs: GraphMgr, handles: list[str], into: pb.QueueResponse) -> None:
        for handle in handles:
            table = self._committer.table(decide.slot(graphs.session, handle))
            into.shape.append(tensors.encode_shape(() if table is None else table.array.shape))


def _name(handle: pb.RemoteHandle) -> str:
    return decide.handle_name(handle.op_id, handle.output_num)


def _new_step() -> int:
    return 1 + secrets.randbits(62)


def _described(graphs: GraphMgr, function_def: bytes) -> journal.GraphRegistered:
    """It is not compiled until it runs, since a chief registers much that is for other tasks."""
    name = parse_request(pb.FunctionHead, function_def).signature.name
    if not name:
        raise invalid("the function has no name.")
    return journal.GraphRegistered(
        session=graphs.session, device=graphs.place().device, function=name, graph_def=function_def
    )


def _new_variable(graphs: GraphMgr, operation: pb.Operation) -> journal.Value.Handle:
    def attr(name: str) -> AttrValue:
        return operation.attrs.get(name, AttrValue())

    shared, container, label = (
        attr(name).s.decode(errors="replace") for name in ("shared_name", "container", "debug_name")
    )
    if shared in ("", _ANONYMOUS):
        name = Name(label or "Variable", f"{decide.UNNAMED}{operation.id}", graphs.session)
    else:
        name = Name(shared, container_named(container), graphs.place().session)
    shape = tensors.decode_shape(attr("shape").shape)
    return encode_handle(Handle(name, tensors.dtype_of(attr("dtype").type), shape))


def _feeds(
    graph: Graph, operation: pb.Operation, inputs: Sequence[Value], outputs: Sequence[int]
) -> tuple[list[str], dict[str, Value]]:
    """The handles that the results will have, and the feeds for that."""
    function = graph.compiled
    assert isinstance(function, CompiledFunction)
    numbers = outputs or range(len(function.slots))
    if (len(inputs), len(numbers)) != (len(function.arguments), len(function.slots)):
        raise invalid(
            f"{quoted(operation.name)} has {len(function.arguments)} inputs and "
            f"{len(function.slots)} outputs, and was given {len(inputs)} and {len(numbers)}."
        )
    handles = [decide.handle_name(operation.id, number) for number in numbers]
    slots = [Handle(decide.slot(graph.session, each), tensors.STRING, None) for each in handles]
    keys = [*function.arguments, *function.slots]
    return handles, dict(zip(keys, [*inputs, *slots], strict=True))
