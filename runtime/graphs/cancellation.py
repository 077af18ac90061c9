"""A handle by which work is told to stop."""

import threading
from collections.abc import Callable

from eventstore.status import StatusError


class Cancellation:
    """Safe to share between threads. The first error given is the one that stays."""

    def __init__(self) -> None:
        self.error: StatusError | None = None
        self._callbacks: list[Callable[[StatusError], object]] = []
        self._lock = threading.Lock()

    def cancel(self, error: StatusError) -> None:
        with self._lock:
            if self.error is not None:
                return
            # A copy, because a traceback would keep the failed step's tensors in memory.
            self.error = error = StatusError(error.code, error.message, error.payloads)
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback(error)

    def on_cancel(self, callback: Callable[[StatusError], object]) -> None:
        """It runs on the thread that cancels, or at once if that has already happened."""
        with self._lock:
            if self.error is None:
                self._callbacks.append(callback)
                return
        callback(self.error)

    def check(self) -> None:
        if (error := self.error) is not None:
            raise StatusError(error.code, error.message, error.payloads)
