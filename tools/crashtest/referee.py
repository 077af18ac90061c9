"""Runs a round's threads, and ends the round at the first thing that goes wrong in any of them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE_SECONDS = 120.0  # For any one thing to happen. Only a stall should ever use it up.


class BrokenPromiseError(Exception):
    """Something was lost, doubled or stalled."""


class _RoundOverError(Exception):
    """Unwinds a thread that was waiting when the round ended."""


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise BrokenPromiseError(f"{what} is {found!r:.200}, and should be {wanted!r:.200}")


class Referee:
    def __init__(self) -> None:
        self.finding: str | None = None
        self._over = threading.Event()
        self._lock = threading.Lock()

    def end(self, finding: str | None = None) -> None:
        """Only the first end counts, since later trouble may be no more than its echo."""
        with self._lock:
            if not self._over.is_set():
                self.finding = finding
                self._over.set()

    @contextmanager
    def judging(self, who: str) -> Iterator[None]:
        """Any error in the block is a finding: no client should ever be given one."""
        try:
            yield
        except _RoundOverError:
            pass
        except BrokenPromiseError as error:
            self.end(f"{who}: {error}")
        except Exception as error:
            if not self._over.is_set():
                log.exception("%s met an error", who)
            self.end(f"{who}: {type(error).__name__}: {error}")

    def spawn(self, who: str, work: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            with self.judging(who):
                work()

        thread = threading.Thread(target=run, name=who, daemon=True)
        thread.start()
        return thread

    def pause(self, seconds: float) -> None:
        if self._over.wait(seconds):
            raise _RoundOverError

    def wait_for(self, condition: Callable[[], T | None], what: str, *, every: float = 0.02) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise BrokenPromiseError(f"waited {PATIENCE_SECONDS:g} s in vain for {what}")
            self.pause(every)
        self.pause(0)
        return value
