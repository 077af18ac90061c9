"""A trainer's line to its node's agent: heartbeats and capsules go out, and rounds come in."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client

from runtime.training import messages
from runtime.training.step_status import StepStatus

_BEATS_PER_TIMEOUT = 5
_TICK_SECONDS = 0.1


class AllFinishedError(RuntimeError):
    """No round will follow."""


class Link:
    def __init__(self, hello: messages.Hello, interrupt: Callable[[], None]) -> None:
        """`interrupt` must make the collectives of a round that is over fail."""
        self.hung_at = math.inf  # From then on, on the monotonic clock, we let ourselves be killed.
        self._interrupt = interrupt
        self._connection = Client(os.environ[messages.AGENT_VARIABLE])
        self._sending, self._news = threading.Lock(), threading.Condition()
        self._latest: messages.RoundBegan | None = None
        self._current = self._over_through = 0
        self._is_in_round = self._have_all_finished = False
        self._closed = threading.Event()
        self.send(hello)
        self.step_status = StepStatus.shared_over(self._connection)
        pause = hello.timeout / _BEATS_PER_TIMEOUT
        self._threads = (
            threading.Thread(target=self._listen, name="perdure-link", daemon=True),
            threading.Thread(target=self._beat, args=(pause,), name="perdure-beat", daemon=True),
        )
        for thread in self._threads:
            thread.start()

    @property
    def is_round_over(self) -> bool:
        return self._current <= self._over_through

    def send(self, message: object) -> None:
        with self._sending, suppress(OSError):  # The agent has gone, which the listener sees to.
            self._connection.send(message)

    def next_round(self, meanwhile: Callable[[], None]) -> messages.RoundBegan:
        """Wait for a round that this trainer has not been in, and that is not over."""
        with self._news:
            self._is_in_round = False
            while (latest := self._latest) is None or latest.number <= max(
                self._current, self._over_through
            ):
                if self._have_all_finished:
                    raise AllFinishedError("another rank has left the job, so this one must too")
                meanwhile()
                self._news.wait(_TICK_SECONDS)
            self._current, self._is_in_round = latest.number, True
            return latest

    def close(self, how: str) -> None:
        self.send(messages.Leaving(how))
        self._closed.set()
        for thread in self._threads:
            thread.join()
        self._connection.close()

    def _beat(self, pause: float) -> None:
        while not self._closed.wait(pause):
            # Until the round is over, this rank may only be waiting for the one that hangs.
            if time.monotonic() < self.hung_at or not self.is_round_over:
                self.send(messages.Beat())

    def _listen(self) -> None:
        while not self._closed.is_set():
            try:
                message = self._connection.recv() if self._connection.poll(_TICK_SECONDS) else None
            except (EOFError, OSError):
                os.kill(os.getpid(), signal.SIGKILL)  # Nobody could stop or fence us any more.
            with self._news:
                match message:
                    case messages.RoundBegan():
                        self._latest = message
                        self._over_through = max(self._over_through, message.number - 1)
                    case messages.RoundOver(number):
                        self._over_through = max(self._over_through, number)
                    case messages.AllFinished():
                        self._have_all_finished, self._over_through = True, self._current
                # Again at each tick, since a group that is still forming opens more sockets.
                if self._is_in_round and self.is_round_over:
                    self._interrupt()
                self._news.notify_all()
