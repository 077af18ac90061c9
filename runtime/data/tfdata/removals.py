"""The barrier at which coordinated consumers agree to give up a task that they cannot reach."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from runtime.wire.pb.stock_data_pb2 import MaybeRemoveTaskRequest

WAIT_SECONDS = 10.0


@dataclass
class _Vote:
    round: int
    waiting: set[int] = field(default_factory=set)
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Removals:
    """Nothing here is journaled: a consumer that is cut off by a restart simply asks again."""

    def __init__(self) -> None:
        self._votes: dict[int, _Vote] = {}

    async def wait(
        self, request: MaybeRemoveTaskRequest, consumers: int, remove: Callable[[], Awaitable[None]]
    ) -> None:
        """Return once the task has been removed, or it is clear that it will not be this time."""
        vote = self._votes.get(request.task)
        if vote is not None and request.round < vote.round:
            return  # Another consumer has read this round, so this one must too.
        if vote is None or request.round > vote.round:
            if vote is not None:
                vote.over.set()
            vote = self._votes[request.task] = _Vote(request.round)
        vote.waiting.add(request.consumer)
        try:
            if len(vote.waiting) == consumers:
                try:
                    await remove()
                finally:
                    vote.over.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(vote.over.wait(), WAIT_SECONDS)
        finally:
            vote.waiting.discard(request.consumer)
            if not vote.waiting and self._votes.get(request.task) is vote:
                del self._votes[request.task]
