"""The host's only ways to tell the time and to block, so that a simulation can replace both."""

import asyncio
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

# A lease must run out while the machine is suspended, and Linux's monotonic clock stands still.
_STEADY_CLOCK: int = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Clock(Protocol):
    def now(self) -> int:
        """Microseconds since 1970. Recorded in events, and never used to measure."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float) -> Awaitable[None]: ...


class SerialExecutor(Protocol):
    """Runs blocking calls off the event loop, one at a time and in order."""

    def run(self, function: Callable[..., T], *arguments: Any) -> Awaitable[T]: ...

    def close(self) -> None: ...


class SystemClock:
    def now(self) -> int:
        return time.time_ns() // 1000

    def monotonic(self) -> float:
        return time.clock_gettime(_STEADY_CLOCK)

    def sleep(self, seconds: float) -> Awaitable[None]:
        return asyncio.sleep(seconds)


class SerialThread:
    """A thread that runs calls in order. Unlike a pool, a stuck call cannot block exit."""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def run(self, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.put((future, function, arguments))
        return future

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        while call := self._calls.get():
            self._run(*call)
            del call  # Or an idle thread would keep the last batch in memory.

    @staticmethod
    def _run(future: asyncio.Future[T], function: Callable[..., T], arguments: Any) -> None:
        outcome: tuple[Callable[[Any], None], object]
        try:
            outcome = future.set_result, function(*arguments)
        except Exception as error:
            outcome = future.set_exception, error
        with suppress(RuntimeError):  # The loop has closed.
            future.get_loop().call_soon_threadsafe(_settle, future, *outcome)


def _settle(future: asyncio.Future[Any], settle: Callable[[Any], None], value: object) -> None:
    if not future.done():
        settle(value)
