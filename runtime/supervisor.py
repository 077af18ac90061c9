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
_MAX_PAUSE_SECONDS = 30.0


class Supervisor:
    """Restarts servers that end, at once unless one keeps failing by itself."""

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
        pauses: dict[ServerProcess, float] = {}
        due: dict[ServerProcess, float] = {}
        while not self._stopping.wait(_POLL_SECONDS):
            for server in [server for server in self._watched if not server.is_running()]:
                if server not in due:
                    status = server.wait()
                    # A positive status is an error of its own, which it may well meet again.
                    pause = min(2 * pauses.get(server, 0) + 0.5, _MAX_PAUSE_SECONDS)
                    pauses[server] = pause if status > 0 else 0
                    due[server] = time.monotonic() + pauses[server]
                    log.warning(
                        "perdure %s (process %d) ended with status %d, and will be restarted. %s",
                        *(server.arguments[0], server.pid, status),
                        server.last_words() if status > 0 else "",
                    )
                if time.monotonic() >= due[server]:
                    try:
                        server.launch()
                        del due[server]
                    except OSError as error:  # Out of memory or descriptors, which may pass.
                        log.error("cannot restart perdure %s: %s", server.arguments[0], error)
                        due[server] = time.monotonic() + _RETRY_SECONDS
