"""Plays a stock chief and worker towards one parameter server, with no TensorFlow.

It keeps their two habits that make a crash hard to survive: no call is ever sent again, and each
tensor is handed over once.
"""

import asyncio
import itertools
import secrets
import threading
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar

import numpy as np

from eventstore.closing import Closing
from eventstore.status import Code, StatusError
from runtime.cluster.spec import ClusterSpec
from runtime.graphs import methods
from runtime.graphs.eager import methods as eager
from runtime.graphs.keys import Key, parse_key
from runtime.graphs.transfer.pulls import encode_pulled
from runtime.sessions.client import signed
from runtime.sessions.cluster_session import new_id
from runtime.sessions.graph import attr_value
from runtime.wire import tensors
from runtime.wire.addresses import Address
from runtime.wire.calls import Context, Method, Req, Resp
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.peer import AsyncPeer
from runtime.wire.pb import eager_pb2 as pb
from runtime.wire.pb.core_pb2 import DeviceAttributes, NodeDef
from runtime.wire.server.access import Port
from runtime.wire.server.ports import answering, listening
from runtime.wire.tensors import Array

T = TypeVar("T")

ANY_PORT = Port(Address("127.0.0.1", 0))
_OURS, _THEIRS = (f"/job:{job}/replica:0/task:0/device:CPU:0" for job in ("chief", "ps"))


class StockTask(Closing):
    """Its methods block. Call `connect` first."""

    def __init__(self) -> None:
        self.context_id = 0
        self._op_ids = itertools.count(1)
        self._offers: dict[tuple[int, str], asyncio.Future[Array]] = defaultdict(asyncio.Future)
        self._taken: set[tuple[int, str]] = set()
        self._loop, self._resources = asyncio.new_event_loop(), AsyncExitStack()
        threading.Thread(target=self._loop.run_forever, name="stock-task", daemon=True).start()
        self.address = self.enter(listening(ANY_PORT, answering(self._answer)))

    def enter(self, server: AbstractAsyncContextManager[T]) -> T:
        """Run something more on its event loop, until it closes."""
        return self._start(self._resources.enter_async_context(server)).result()

    def close(self) -> None:
        self._start(self._resources.aclose()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def connect(self, ps: Address | str, *, keep_alive: int = 0) -> None:
        """As a new process would, at the same address."""
        self._peer = AsyncPeer("worker", [ps], dialer=PLAINTEXT)
        self._resources.callback(self._peer.close)
        self.context_id, self._incarnation = secrets.randbits(64), new_id()
        cluster = ClusterSpec.from_jobs({"chief": [str(self.address)], "ps": [str(ps)]})
        request = pb.CreateContextRequest(
            server_def={"cluster": cluster.to_def(), "job_name": "ps"},
            keep_alive_secs=keep_alive,
            cluster_device_attributes=[DeviceAttributes(name=_OURS, incarnation=self._incarnation)],
            context_id=self.context_id,
        )
        self._theirs = self.call(eager.CREATE_CONTEXT, request).device_attributes[0].incarnation

    def call(self, method: Method[Req, Resp], request: Req) -> Resp:
        return self._start(self._call(method, request)).result()

    def enqueue(self, **item: Any) -> pb.QueueResponse:
        request = pb.EnqueueRequest(context_id=self.context_id, queue=[pb.QueueItem(**item)])
        return self.call(eager.ENQUEUE, request).queue_response[0]

    # Ops. Each returns the id of its result.

    def op(self, name: str, *inputs: int, **attrs: Any) -> int:
        self.enqueue(operation=(operation := self._operation(name, inputs, attrs)))
        return operation.id

    def put(self, value: Array) -> int:
        sent = pb.QueueItem.SendTensor(op_id=next(self._op_ids), tensors=[tensors.encode(value)])
        self.enqueue(send_tensor=sent)
        return sent.op_id

    def variable(self, value: Array, **attrs: Any) -> int:
        handle = self.op("VarHandleOp", dtype=value.dtype, shape=value.shape, **attrs)
        self.op("AssignVariableOp", handle, first := self.put(value))
        self.release(first)
        return handle

    def release(self, handle: int) -> None:
        self.enqueue(handle_to_decref=pb.RemoteHandle(op_id=handle))

    def get(self, tensor: int) -> Array:
        name = f"copy {next(self._op_ids)}"
        self.op("_Send", tensor, **self._ends(name, is_theirs=True))
        return self.pull(signed(self.context_id), name)

    def read(self, variable: int) -> Array:
        value = self.get(tensor := self.op("ReadVariableOp", variable))
        self.release(tensor)
        return value

    # Functions

    def node(self, name: str, op: str, *inputs: str, **attrs: Any) -> NodeDef:
        """A `_Send` or a `_Recv` goes by its name."""
        if op in eager.COPIES:
            attrs |= self._ends(name, is_theirs=op == "_Send")
        given = {key: attr_value(key, value) for key, value in attrs.items()}
        return NodeDef(name=name, op=op, input=inputs, device=_THEIRS, attr=given)

    def register(self, name: str, arguments: Sequence[str], nodes: Sequence[NodeDef]) -> None:
        signature = {"name": name, "input_arg": [{"name": each} for each in arguments]}
        function = pb.FunctionDef(signature=signature, node_def=nodes)
        self.enqueue(register_function={"function_def": function.SerializeToString()})

    def begin(self, function: str, *inputs: int) -> tuple[int, Future[pb.QueueResponse]]:
        """Returns the step's id, and its answer."""
        operation = self._operation(function, inputs, {})
        operation.is_function = operation.is_component_function = True
        operation.func_step_id = new_id()
        request = pb.RunComponentFunctionRequest(context_id=self.context_id, operation=operation)
        return operation.func_step_id, self._start(self._call(eager.RUN_COMPONENT, request))

    def pull(self, step_id: int, name: str) -> Array:
        key = str(Key(_THEIRS, self._theirs, _OURS, name))
        request = methods.RECV_TENSOR.request(
            step_id=step_id, rendezvous_key=key, request_id=new_id()
        )
        return tensors.decode(self.call(methods.RECV_TENSOR, request).tensor)

    def offer(self, step_id: int, name: str, value: Array) -> None:
        self._loop.call_soon_threadsafe(lambda: self._offers[step_id, name].set_result(value))

    def clean_up(self, step_id: int) -> None:
        self.enqueue(cleanup_function={"step_id": step_id})

    def _operation(self, name: str, inputs: Sequence[int], attrs: dict[str, Any]) -> pb.Operation:
        return pb.Operation(
            id=next(self._op_ids),
            name=name,
            attrs={key: attr_value(key, value) for key, value in attrs.items()},
            op_inputs=[{"remote_handle": {"op_id": each}} for each in inputs],
        )

    def _ends(self, name: str, *, is_theirs: bool) -> dict[str, Any]:
        return {
            "tensor_name": name,
            "send_device": _THEIRS if is_theirs else _OURS,
            "recv_device": _OURS if is_theirs else _THEIRS,
            "send_device_incarnation": signed(self._theirs if is_theirs else self._incarnation),
        }

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _call(self, method: Method[Req, Resp], request: Req) -> Resp:
        reply = await self._peer.call_as_stock(method, request.SerializeToString(), retries=False)
        return method.response.FromString(reply)

    async def _answer(self, path: str, data: bytes, context: Context) -> bytes:
        request = methods.RECV_TENSOR.request.FromString(data)
        if (wanted := (request.step_id, parse_key(request.rendezvous_key).name)) in self._taken:
            raise StatusError(Code.ABORTED, f"{wanted[1]} was pulled a second time.")
        self._taken.add(wanted)
        value = await asyncio.shield(self._offers[wanted])
        del self._offers[wanted]
        return encode_pulled(np.asarray(value))
