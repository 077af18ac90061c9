"""A session's channels to its peers, over which it pulls the tensors that they send."""

import asyncio
import functools
import hashlib
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from eventstore.status import Code, StatusError
from runtime.cluster.names import task_of
from runtime.errors import invalid, quoted
from runtime.graphs import methods, offload
from runtime.graphs.execution.compiler import Transfer
from runtime.graphs.values import DEAD, Sent, decode_tensor
from runtime.wire import calls, tensors
from runtime.wire.client.dialing import UNHURRIED, cluster_dialer
from runtime.wire.client.peer import RETRIED, explain
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.core_pb2 import TensorProto

RETRY_SECONDS = 0.05
ACKNOWLEDGE_SECONDS = 5.0
SPLIT_BYTES = 1 << 16  # From here on, a tensor is used where it lies in the reply.


class _Link:
    def __init__(self, address: str) -> None:
        dialer = cluster_dialer()
        self.channel = dialer.aio_channel(address, UNHURRIED)  # The peer may be a stock task.
        self.pull, self.acknowledge = (
            functools.partial(self._stub(method), metadata=dialer.metadata)
            for method in (methods.RECV_TENSOR.path, methods.MARK_RECV_FINISHED.path)
        )

    def _stub(self, path: str) -> Any:
        return self.channel.unary_unary(path)


class Puller:
    """`peers` gives the address of each task, as the session has it at that moment."""

    def __init__(self, peers: Callable[[], Mapping[str, str]]) -> None:
        self._peers = peers
        self._links: dict[str, _Link] = {}
        self._tasks: dict[str, str] = {}  # By device.

    async def pull(self, step_id: int, transfer: Transfer, *, is_patient: bool) -> Sent:
        """A patient pull outlasts its peer's restart or move, for as long as the step lives."""
        # The same after our own restart. With a new id, a stock peer would never answer a pull
        # for a tensor that it has already handed over.
        digest = hashlib.blake2b(f"{step_id};{transfer.text}".encode(), digest_size=8).digest()
        request_id = int.from_bytes(digest, signed=True) or 1
        request = stock.RecvTensorRequest(
            step_id=step_id, rendezvous_key=transfer.text, request_id=request_id
        ).SerializeToString()
        while True:
            address = self._address(transfer.key.source)
            link = self._links.get(address) or self._links.setdefault(address, _Link(address))
            try:
                data = await link.pull(request)
                break
            except grpc.RpcError as failure:
                error = calls.from_grpc(failure)
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) is None or task.cancelling():
                    raise
                error = StatusError(Code.UNAVAILABLE, "it has moved")  # `prune` closed the link.
            if not (is_patient and error.code in RETRIED):
                raise StatusError(
                    error.code,
                    f"cannot receive {quoted(transfer.key.name)} from {transfer.key.source} at "
                    f"{address}: {explain(error)}.",
                    error.payloads,
                )
            await asyncio.sleep(RETRY_SECONDS)
        value, needs_ack = await offload.wherever_fits(_decode, data)
        if needs_ack:
            _in_background(_acknowledge(link, request_id))
        return value

    def prune(self) -> None:
        """Close the channels to addresses that the session no longer has."""
        for address in self._links.keys() - self._peers().values():
            _in_background(self._links.pop(address).channel.close())

    def close(self) -> None:
        while self._links:
            _in_background(self._links.popitem()[1].channel.close())

    def _address(self, device: str) -> str:
        if device not in self._tasks:
            self._tasks[device] = str(task_of(device))
        address = self._peers().get(self._tasks[device])
        if address is None:
            raise invalid(
                f"this session has no address for {self._tasks[device]}. Give the worker its "
                "cluster with --cluster or TF_CONFIG, or give the session one."
            )
        return address


def _decode(data: bytes) -> tuple[Sent, bool]:
    content = memoryview(b"")
    try:
        if len(data) < SPLIT_BYTES:
            reply = stock.RecvTensorResponse.FromString(data)
        else:
            number = stock.RecvTensorResponse.TENSOR_FIELD_NUMBER
            rest, tensor = tensors.split_field(memoryview(data), number)
            head, content = tensors.split_field(tensor, TensorProto.TENSOR_CONTENT_FIELD_NUMBER)
            offload.spend(len(data) - len(content))
            reply = stock.RecvTensorResponse.FromString(rest)
            reply.tensor.MergeFromString(head)
    except DecodeError:
        raise StatusError(Code.INTERNAL, "a peer's answer to RecvTensor is malformed.") from None
    return DEAD if reply.is_dead else decode_tensor(reply.tensor, content), reply.require_ack


async def _acknowledge(link: _Link, request_id: int) -> None:
    request = stock.MarkRecvFinishedRequest(request_id=request_id).SerializeToString()
    with suppress(grpc.RpcError, grpc.aio.UsageError):  # The step's clean-up frees it anyway.
        await link.acknowledge(request, timeout=ACKNOWLEDGE_SECONDS)


_background: set[asyncio.Task[None]] = set()  # The loop itself keeps only weak references.


def _in_background(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(_background.discard)
