"""Background tasks, each with an owner. No other code of a server starts one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn, TypeVar

from eventstore.hosting.environment import Clock
from eventstore.status import Code, StatusError, ignoring_outages

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_SECONDS = 0.1


class TaskGroup:
    """Tasks that are cancelled together. An error in one is raised by `until_failed`.

    There is one rule for retrying. UNAVAILABLE means that the journal or a peer is away, and
    `repeat` and `retry` ride that out. Any other error ends the server.
    """

    def __init__(self, clock: Clock, parent: "TaskGroup | None" = None) -> None:
        self._clock = clock
        self._root: TaskGroup = self if parent is None else parent._root
        self._own: dict[asyncio.Task[Any], None] = {}  # In order, so that a simulation repeats.
        self._is_cancelled = False
        # These two are the root's, and cover its subgroups.
        self._unfinished: set[asyncio.Task[Any]] = set()
        self._failures: asyncio.Queue[BaseException] = asyncio.Queue()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self._start(work, self._report)

    def start_for_callers(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a request's own work. Its error goes to those who wait with `result_of`."""
        return self._start(work, _log_bug)

    def repeat(self, work: Callable[[], Awaitable[object]], *, every: float) -> None:
        async def forever() -> NoReturn:
            while True:
                await self._clock.sleep(every)
                with ignoring_outages():
                    await work()

        self.start(forever())

    def retry(self, work: Callable[[], Awaitable[object]]) -> None:
        async def until_done() -> None:
            while True:
                with ignoring_outages():
                    await work()
                    return
                await self._clock.sleep(RETRY_SECONDS)

        self.start(until_done())

    def cancel(self) -> None:
        """Cancel the group's tasks, and any that are started from now on."""
        self._is_cancelled = True
        for task in self._own:
            task.cancel()

    async def close(self) -> None:
        """Cancel the group's tasks, and wait for them and for those of its subgroups."""
        self.cancel()
        while self._unfinished:
            await asyncio.wait(self._unfinished)

    async def until_failed(self) -> NoReturn:
        error = await self._root._failures.get()
        self._root._failures.put_nowait(error)  # For the next who asks.
        raise error

    def _start(
        self, work: Coroutine[Any, Any, T], on_error: Callable[[BaseException], None]
    ) -> asyncio.Task[T]:
        def ended(task: asyncio.Task[T]) -> None:
            del self._own[task]
            self._root._unfinished.remove(task)
            if not task.cancelled() and (error := task.exception()) is not None:
                on_error(error)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        self._own[task] = None
        self._root._unfinished.add(task)
        if self._is_cancelled:
            task.cancel()
        return task

    def _report(self, error: BaseException) -> None:
        self._root._failures.put_nowait(error)


def _log_bug(error: BaseException) -> None:
    """Its callers are told too, but they may all have left."""
    if not isinstance(error, StatusError):
        log.error("a request hit a bug", exc_info=error)


async def result_of(task: asyncio.Task[T]) -> T:
    """Wait for a task that goes on if this caller leaves."""
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        if is_cancelling():
            raise
    raise StatusError(Code.UNAVAILABLE, "the server is stopping, or replaying its journal")


def is_cancelling() -> bool:
    """Whether a `CancelledError` is meant for this task, and not just for what it awaited."""
    task = asyncio.current_task()
    return task is None or task.cancelling() > 0


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    """Run until one ends, cancel the rest, and raise its error if it had one."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()
