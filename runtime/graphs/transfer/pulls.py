"""A session's channels to its peers, over which it pulls the tensors that they send."""

import asyncio
import hashlib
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

    async def pull(self, step_id: int, key: Key, text: str, *, is_patient: bool) -> Sent:
        """A patient pull outlasts its peer's restart or move, for as long as the step lives."""
        # The same after our own restart. With a new id, a stock peer would never answer a pull
        # for a tensor that it has already handed over.
        digest = hashlib.blake2b(f"{step_id};{text}".encode(), digest_size=8).digest()
        request_id = int.from_bytes(digest, signed=True) or 1
        request = stock.RecvTensorRequest(
            step_id=step_id, rendezvous_key=text, request_id=request_id
        ).SerializeToString()
        if (peer := self._peers.get(key.source)) is None:
            peer = self._peers[key.source] = AsyncPeer("worker", [self._address(key.source)])
        try:
            data = await peer.call_as_stock(methods.RECV_TENSOR, request, retries=is_patient)
        except StatusError as error:
            raise StatusError(
                error.code,
                f"cannot receive {quoted(key.name)} from {key.source} at "
                f"{self._address(key.source)}: {explain(error)}.",
                error.payloads,
            ) from None
        value, needs_ack = await offload.wherever_fits(_decode, data)
        if needs_ack:
            self._background.start(_acknowledge(peer, request_id))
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

    def _address(self, device: str) -> str:
        task = str(task_of(device))
        if (address := self._addresses().get(task)) is None:
            raise invalid(
                f"this session has no address for {task}. Give the worker its cluster with "
                "--cluster or TF_CONFIG, or give the session one."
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


async def _acknowledge(peer: AsyncPeer, request_id: int) -> None:
    request = stock.MarkRecvFinishedRequest(request_id=request_id).SerializeToString()
    with suppress(StatusError, TimeoutError):  # The step's clean-up frees it anyway.
        async with asyncio.timeout(ACKNOWLEDGE_SECONDS):
            await peer.call_as_stock(methods.MARK_RECV_FINISHED, request, retries=False)
