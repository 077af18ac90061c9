"""Notes when and how each of a node's trainers ends. torchrun itself looks only now and then."""

import json
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from runtime.training.launch.spares import signal_group
from runtime.wire.pb.rendezvous_events_pb2 import TrainerEnded

_LAST_WORDS_SECONDS = 5.0

OnEnd = Callable[[int, TrainerEnded], object]  # Given a local rank too. It runs on any thread.


class Witness:
    """Of the processes in one of torch's `PContext`s."""

    def __init__(self, context: Any, on_end: OnEnd) -> None:
        self._context, self._on_end = context, on_end
        self._threads: dict[int, threading.Thread] = {}
        self._stopped_at: int | None = None
        close = context._close

        def stop(*arguments: Any, **settings: Any) -> None:
            self._stopped_at = self._stopped_at or _now()
            close(*arguments, **settings)
            for thread in self._threads.values():
                thread.join(_LAST_WORDS_SECONDS)

        context._close = stop
        # A context that runs a function and not a program has no handlers.
        for local_rank in getattr(context, "subprocess_handlers", ()):
            self.watch(local_rank)

    def watch(self, local_rank: int) -> None:
        process = self._context.subprocess_handlers[local_rank].proc
        thread = threading.Thread(target=self._wait, args=(local_rank, process), daemon=True)
        self._threads[local_rank] = thread
        thread.start()

    def dismiss(self, local_rank: int) -> None:
        """Kill a trainer and its children, such as a DataLoader's workers, and say nothing."""
        thread = self._threads.pop(local_rank)
        signal_group(self._context.subprocess_handlers[local_rank].proc, signal.SIGKILL)
        thread.join(_LAST_WORDS_SECONDS)

    def _wait(self, local_rank: int, process: subprocess.Popen[bytes]) -> None:
        ended = TrainerEnded(status=process.wait(), pid=process.pid, time=_now())
        if ended.status:
            _add_exception(ended, Path(self._context.error_files[local_rank]))
            if self._stopped_at is not None and self._stopped_at < ended.time:
                ended.stopped, ended.time = True, self._stopped_at
        if self._threads.get(local_rank) is threading.current_thread():
            self._on_end(local_rank, ended)


def _now() -> int:
    return time.time_ns() // 1000


def _add_exception(ended: TrainerEnded, error_file: Path) -> None:
    """From the file that torch's `@record` writes, and `perdure torchrun` for any script."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        error = json.loads(error_file.read_bytes())["message"]
        ended.exception = _text(error["message"]).partition("\n")[0]
        ended.traceback = _text(error["extraInfo"]["py_callstack"])
        ended.time = min(ended.time, error_file.stat().st_mtime_ns // 1000)


def _text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()
