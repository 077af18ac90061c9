"""The relay's end: seeing one stock call through, however often the worker restarts."""

import asyncio
import functools
import math
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

import numpy as np

from eventstore.hosting.tasks import TaskGroup
from eventstore.status import Code, StatusError
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.relay.protocol import ADVANCE, MESSAGE_BYTES
from runtime.graphs.transfer.rendezvous import Step
from runtime.graphs.values import Sent
from runtime.wire.client.links import LARGE_BYTES
from runtime.wire.client.peer import AsyncPeer
from runtime.wire.pb import relay_pb2 as pb

_STALL_SECONDS = 0.05

# From a key and the address of its source, to that task's answer.
Pull = Callable[[str, str], asyncio.Task[bytes]]


def unopened(tensor: Sent) -> bytes:
    """The relay never decodes a tensor. It holds the message's bytes as one."""
    return cast(bytes, cast(Any, tensor).base)


def new_call_id() -> int:
    return 1 + secrets.randbits(62)


class Run:
    """What the worker sends goes to `step`, where stock tasks pull it."""

    def __init__(
        self,
        worker: AsyncPeer,
        tasks: TaskGroup,
        step: Step,
        cancellation: Cancellation,
        pull: Pull,
        call: pb.AdvanceRequest,
    ) -> None:
        self._cancellation = cancellation
        self._worker, self._tasks, self._step, self._pull = worker, tasks, step, pull
        self._call = call.SerializeToString()
        self._held: list[str] = []
        # A tensor that the worker wants is in the first until its group is whole, and then in the
        # second until the worker has answered a request that carried it.
        self._pulling: dict[int, dict[str, asyncio.Task[bytes]]] = defaultdict(dict)
        self._pulled: dict[str, bytes] = {}
        self._held_before: dict[str, int] = {}  # When each was first pulled.
        self._changed = asyncio.Event()

    async def until_answered(self) -> bytes:
        self._cancellation.on_cancel(lambda _: self._changed.set())
        while True:
            request = self._request()
            reply = await self._unless_overtaken(self._advance(request), request)
            if reply is None:
                continue
            for parcel in request.pulled:
                del self._pulled[parcel.key]
            self._take_in(reply)
            if reply.HasField("response"):
                return reply.response
            if reply.is_stalled and self._pulling and not self._pulled:
                await self._wait_for_pulls()

    async def _wait_for_pulls(self) -> None:
        """For a moment, so that in a short step the next request is the one that brings them."""
        self._cancellation.check()
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_STALL_SECONDS):
                await self._changed.wait()

    def _request(self) -> pb.AdvanceRequest:
        self._cancellation.check()
        self._changed.clear()
        request, size = pb.AdvanceRequest(held=self._held), 0
        for group in self._pulling.values():
            request.pulling.extend(group)
        for key, tensor in self._pulled.items():
            size += len(tensor)
            if request.pulled and size > MESSAGE_BYTES:
                request.pulling.append(key)
            else:
                held_before = self._held_before.setdefault(key, len(self._held))
                request.pulled.add(key=key, tensor=tensor, held_before=held_before)
        request.at_once = size > LARGE_BYTES  # Too costly to be overtaken, and sent again.
        return request

    async def _advance(self, request: pb.AdvanceRequest) -> pb.AdvanceResponse:
        data = self._call + request.SerializeToString()
        return ADVANCE.response.FromString(
            await self._worker.call_bytes(ADVANCE, data, hold=math.inf)
        )

    async def _unless_overtaken(
        self, advance: Coroutine[Any, Any, pb.AdvanceResponse], request: pb.AdvanceRequest
    ) -> pb.AdvanceResponse | None:
        """None if there is more to tell the worker before it has answered."""
        if request.at_once or not self._pulling:
            return await advance
        task = self._tasks.start_for_callers(advance)
        task.add_done_callback(self._answered)
        try:
            await self._changed.wait()
            return task.result() if task.done() else None
        finally:
            task.cancel()

    def _answered(self, advance: asyncio.Task[pb.AdvanceResponse]) -> None:
        if not advance.cancelled():
            self._changed.set()

    def _take_in(self, reply: pb.AdvanceResponse) -> None:
        for parcel in reply.sent:
            self._held.append(parcel.key)
            if parcel.code:
                self._step.send(parcel.key, StatusError(Code(parcel.code), parcel.message))
            else:
                self._step.send(parcel.key, np.frombuffer(parcel.tensor, np.uint8))
        for want in reply.wanted:
            pull = self._pulling[want.group][want.key] = self._pull(want.key, want.address)
            pull.add_done_callback(functools.partial(self._arrived, want.group))

    def _arrived(self, number: int, pull: asyncio.Task[bytes]) -> None:
        if pull.cancelled() or self._cancellation.error is not None:
            return
        if isinstance(error := pull.exception(), StatusError):
            self._cancellation.cancel(error)
        elif error is not None:
            self._cancellation.cancel(StatusError(Code.INTERNAL, f"a pull hit a bug: {error!r}"))
        elif (group := self._pulling.get(number)) and all(map(_has_come, group.values())):
            self._pulled.update((key, each.result()) for key, each in group.items())
            del self._pulling[number]
            self._changed.set()


def _has_come(pull: asyncio.Task[bytes]) -> bool:
    return pull.done() and not pull.cancelled() and pull.exception() is None
