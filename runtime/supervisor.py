"""Keeping child servers running."""

import logging
import signal
import threading
import time
from collections.abc import Sequence
from typing import Self

from runtime.processes import ServerProcess

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 5.0
_STEADY_SECONDS = 10.0  # A server that ran this long has its earlier ends forgotten.
# The pauses after ends in a row. An error of its own is one that it may well meet again. A kill
# is most often a single event, but the kernel may kill it for its memory at every start.
_PAUSES_AFTER_ERRORS = (0.5, 1.5, 3.5, 7.5, 15.0, 30.0)
_PAUSES_AFTER_KILLS = (0.0, 0.5, 1.0, 2.0, 5.0)


class Supervisor:
    """Restarts servers that end, after a growing pause if one fails or keeps being killed."""

    def __init__(self) -> None:
        self.servers: list[ServerProcess] = []
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="supervisor", daemon=True)
        self._watched: list[ServerProcess] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self, servers: Sequence[ServerProcess], *, wait: bool = True) -> None:
        """Start servers side by side, `wait` until they serve, and watch them from then on."""
        self.servers += servers
        for server in servers:
            server.launch()
        for server in servers if wait else ():
            server.wait_ready()
        self._watched += servers
        if not self._watcher.is_alive():
            self._watcher.start()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self._stopping.set()
        if self._watcher.is_alive() and self._watcher is not threading.current_thread():
            self._watcher.join()
        for server in self.servers:
            server.send(how)
        for server in self.servers:
            server.stop()

    def _watch(self) -> None:
        ends: dict[ServerProcess, int] = {}
        due: dict[ServerProcess, float] = {}
        while not self._stopping.wait(_POLL_SECONDS):
            for server in [server for server in self._watched if not server.is_running()]:
                if server not in due:
                    status = server.wait()
                    is_steady = time.monotonic() - server.launched_at >= _STEADY_SECONDS
                    ends[server] = 1 if is_steady else ends.get(server, 0) + 1
                    pauses = _PAUSES_AFTER_ERRORS if status > 0 else _PAUSES_AFTER_KILLS
                    pause = pauses[min(ends[server], len(pauses)) - 1]
                    due[server] = time.monotonic() + pause
                    log.warning(
                        "perdure %s (process %d) ended with status %d, and will be restarted%s. %s",
                        *(server.arguments[0], server.pid, status),
                        f" in {pause:g} s" if pause else "",
                        server.last_words() if status > 0 else "",
                    )
                if time.monotonic() >= due[server]:
                    try:
                        server.launch()
                        del due[server]
                    except OSError as error:  # Out of memory or descriptors, which may pass.
                        log.error("cannot restart perdure %s: %s", server.arguments[0], error)
                        due[server] = time.monotonic() + _RETRY_SECONDS
