"""Telling a worker of a task at once. A push may fail: the next heartbeat makes up for it."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf.message import Message

from eventstore.hosting.host import Host
from eventstore.status import ignoring_outages
from runtime.data.dispatcher.state import State
from runtime.wire.calls import Method
from runtime.wire.client.dialing import Dialer
from runtime.wire.client.links import try_once
from runtime.wire.pb.data_pb2 import ProcessTaskRequest, TaskDef

_PUSH_SECONDS = 5.0
_PUSHES_AT_ONCE = 32  # Each may carry a whole graph.
_MAX_WAITING_PUSHES = 65_536


class Push(NamedTuple):
    dialer: Dialer
    address: str
    method: Method[Any, Any]
    request: Message


class Pusher:
    def __init__(self, host: Host[State], make_push: Callable[[State, TaskDef], Push]) -> None:
        self._host, self._make_push = host, make_push
        self._waiting: set[asyncio.Task[None]] = set()
        self._turns = asyncio.Semaphore(_PUSHES_AT_ONCE)

    def push(self, task: int) -> None:
        if len(self._waiting) < _MAX_WAITING_PUSHES:
            self._waiting.add(push := self._host.tasks.start(self._push(task)))
            push.add_done_callback(self._waiting.discard)

    async def _push(self, number: int) -> None:
        def find(state: State) -> Push | None:
            task = state.tasks.get(number)
            has_server = task is not None and not state.workers[task.worker].info.is_local
            return self._make_push(state, task) if task and has_server else None

        async with self._turns:
            with ignoring_outages():
                if (push := await self._host.read(find)) is not None:
                    if isinstance(push.request, ProcessTaskRequest):
                        # Only now is all that was read durable, and so under the stamp.
                        push.request.stamp.CopyFrom(self._host.stamp())
                    await try_once(*push, _PUSH_SECONDS)
