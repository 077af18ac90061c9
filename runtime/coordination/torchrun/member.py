"""A node and its relay on a thread of their own, for a caller that blocks."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from runtime.coordination.torchrun.node import Node, Round, Terms
from runtime.coordination.torchrun.store_relay import StoreRelay
from runtime.wire.addresses import Address
from runtime.wire.pb.rendezvous_pb2 import LeaveRequest, ReportRequest

T = TypeVar("T")

_LAST_WRITES_SECONDS = 5.0


class Seat(NamedTuple):
    """A place in a round, with two ports on loopback that lead to its store."""

    round: Round
    port: int
    # Here a wait fails once the round is over. That would count as a stock trainer's own failure.
    strict_port: int


class Member:
    def __init__(
        self,
        coordinator: Sequence[Address],
        terms: Terms,
        on_round_end: Callable[[], object] = lambda: None,
    ) -> None:
        self._node = Node(coordinator, terms, on_round_end)
        self.name = self._node.name
        self._relay = StoreRelay(self._node)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="perdure-node", daemon=True).start()

    def join(self, reason: str = "") -> Seat:
        async def join() -> Seat:
            joined = await self._node.join(reason)
            port = await self._relay.open(joined, ends_with_round=False)
            return Seat(joined, port, await self._relay.open(joined, ends_with_round=True))

        return self._run(join())

    def report(self, news: ReportRequest, round_number: int) -> None:
        """Does not wait."""
        getattr(news, str(news.WhichOneof("news"))).round = round_number
        self._loop.call_soon_threadsafe(self._node.report, news)

    def leave(self, why: LeaveRequest.Why) -> None:
        async def leave() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._relay.settle(), _LAST_WRITES_SECONDS)
            await self._relay.close()
            await self._node.leave(why)

        self._run(leave())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # A signal's handler may have raised.
