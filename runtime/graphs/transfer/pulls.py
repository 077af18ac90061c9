"""A session's channels to its peers, over which it pulls the tensors that they send."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from google.protobuf.message import DecodeError

from eventstore.hosting.tasks import TaskGroup
from eventstore.status import Code, StatusError
from runtime.cluster.names import task_of
from runtime.errors import invalid, quoted
from runtime.graphs import methods, offload
from runtime.graphs.keys import Key
from runtime.graphs.values import DEAD, Sent, decode_tensor
from runtime.wire import tensors
from runtime.wire.client.peer import AsyncPeer
from runtime.wire.client.retry import explain
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.core_pb2 import TensorProto

ACKNOWLEDGE_SECONDS = 5.0
SPLIT_BYTES = 1 << 16  # From here on, a tensor is used where it lies in the reply.


class Puller:
    """`addresses` gives the address of each task, as the session has it at that moment."""

    def __init__(self, addresses: Callable[[], Mapping[str, str]], tasks: TaskGroup) -> None:
        self._addresses, self._background = addresses, tasks
        self._peers: dict[str, AsyncPeer] = {}  # By device.

    async def pull(self, step_id: int, key: Key, *, is_patient: bool) -> Sent:
        if (peer := self._peers.get(key.source)) is None:
            peer = self._peers[key.source] = AsyncPeer("worker", [self.address_of(key.source)])
        data = await pull_from(peer, step_id, key, is_patient=is_patient)
        value, needs_ack = await offload.wherever_fits(decode_pulled, data)
        if needs_ack:
            self._background.start(_acknowledge(peer, _request_id(step_id, str(key))))
        return value

    def follow_moves(self) -> None:
        """Call when the session's addresses have changed."""
        for device, peer in list(self._peers.items()):
            if (address := self._addresses().get(str(task_of(device)))) is None:
                self._peers.pop(device).close()
            elif address != peer.addresses:
                peer.move([address])

    def close(self) -> None:
        while self._peers:
            self._peers.popitem()[1].close()

    def address_of(self, device: str) -> str:
        task = str(task_of(device))
        if (address := self._addresses().get(task)) is None:
            raise invalid(
                f"this session has no address for {task}. Give the worker its cluster with "
                "--cluster or TF_CONFIG, or give the session one."
            )
        return address


async def pull_from(peer: AsyncPeer, step_id: int, key: Key, *, is_patient: bool) -> bytes:
    """A patient pull outlasts its peer's restart or move, for as long as the step lives."""
    text = str(key)
    request = stock.RecvTensorRequest(
        step_id=step_id, rendezvous_key=text, request_id=_request_id(step_id, text)
    ).SerializeToString()
    try:
        return await peer.call_as_stock(methods.RECV_TENSOR, request, retries=is_patient)
    except StatusError as error:
        raise StatusError(
            error.code,
            f"cannot receive {quoted(key.name)} from {key.source} at {peer.addresses}: "
            f"{explain(error)}.",
            error.payloads,
        ) from None


def _request_id(step_id: int, key: str) -> int:
    """The same after our own restart. With a new id, a stock peer would never answer a pull for
    a tensor that it has already handed over.
    """
    digest = hashlib.blake2b(f"{step_id};{key}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) or 1


def encode_pulled(value: Sent) -> bytes:
    """The answer to RecvTensor."""
    rest = stock.RecvTensorResponse(is_dead=value is DEAD, send_start_micros=time.time_ns() // 1000)
    if value is DEAD:
        return rest.SerializeToString()
    tensors.check_fits_message([value], "the tensor that was sent")
    offload.spend(value.nbytes // 8)  # One plain copy is cheaper than a thread, up to a point.
    return tensors.encode_as_field(rest, rest.TENSOR_FIELD_NUMBER, value)


def decode_pulled(data: bytes) -> tuple[Sent, bool]:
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


async def _acknowledge(peer: AsyncPeer, request_id: int) -> None:
    request = stock.MarkRecvFinishedRequest(request_id=request_id).SerializeToString()
    with suppress(StatusError, TimeoutError):  # The step's clean-up frees it anyway.
        async with asyncio.timeout(ACKNOWLEDGE_SECONDS):
            await peer.call_as_stock(methods.MARK_RECV_FINISHED, request, retries=False)
