"""The worker's side of a step whose tensors pass through a relay. See `runtime.graphs.relay`."""

import asyncio
from collections.abc import Iterable, Set

from eventstore.status import StatusError
from runtime.graphs.cancellation import Cancellation
from runtime.graphs.values import Sent


class Relayed:
    def __init__(self, cancellation: Cancellation) -> None:
        self.wanted: dict[str, tuple[str, int]] = {}  # Each one's address and group, by key.
        # Sent, and not known to have reached the relay.
        self.unheld: dict[str, Sent | StatusError] = {}
        self.is_stalled = False  # While the step can do nothing without more tensors.
        self._held: set[str] = set()
        self._cancellation = cancellation
        self._waiters: list[asyncio.Future[None]] = []
        cancellation.on_cancel(self._fail)

    def want(self, key: str, address: str, group: int) -> None:
        if key not in self._held:
            self.wanted[key] = address, group
            self.wake()

    def has_news(self, pulling: Set[str]) -> bool:
        return bool(self.unheld) or not self.wanted.keys() <= pulling

    def offer(self, key: str, value: Sent | StatusError) -> None:
        if key not in self._held:
            self.unheld[key] = value
            self.wake()

    def note_held(self, keys: Iterable[str]) -> None:
        """What the relay has itself pulled counts too, and so is never sent back to it."""
        had_unheld = bool(self.unheld)
        for key in keys:
            self._held.add(key)
            self.wanted.pop(key, None)
            self.unheld.pop(key, None)
        if had_unheld and not self.unheld:
            self.wake()

    async def until_all_held(self) -> None:
        while self.unheld:
            await self.change()

    async def change(self) -> None:
        """Wait until something may be new. Raises if the step has failed."""
        self._cancellation.check()
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        await waiter
        self._cancellation.check()

    def wake(self, *_: object) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _fail(self, _: object) -> None:
        self.unheld.clear()
        self.wake()
