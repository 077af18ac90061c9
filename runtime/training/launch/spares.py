"""The processes that take the place of lost trainers."""

import json
import os
import signal
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

# What goes between the interpreter and a script. -P keeps our folder off the import path.
BOOTSTRAP = ("-u", "-P", str(Path(__file__).with_name("bootstrap.py")))


class Replacement:
    """Has what torch needs of its own `SubprocessHandler`, which would empty the rank's logs."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.proc = process

    def close(self, death_sig: signal.Signals | None = None) -> None:
        signal_group(self.proc, death_sig or signal.SIGTERM)


def signal_group(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


class Spares:
    """Use it from the main thread alone: a trainer ends with the thread that started it."""

    def __init__(self, count: int, program: str, arguments: Sequence[str]) -> None:
        self._count = count if tuple(arguments[: len(BOOTSTRAP)]) == BOOTSTRAP else 0
        self._program, self._script = program, arguments[len(BOOTSTRAP) :]
        self._waiting: deque[tuple[subprocess.Popen[bytes], int]] = deque()

    def top_up(self) -> None:
        for process, pipe in list(self._waiting):
            if process.poll() is not None:
                self._waiting.remove((process, pipe))
                os.close(pipe)
                self._count -= process.returncode >= 0  # It would fail in the same way again.
        while len(self._waiting) < self._count:
            theirs, ours = os.pipe()
            command = [self._program, *BOOTSTRAP, "--spare", str(theirs), *self._script]
            process = subprocess.Popen(command, pass_fds=[theirs], start_new_session=True)
            os.close(theirs)
            self._waiting.append((process, ours))

    def start(
        self, arguments: Sequence[str], environment: Mapping[str, str], logs: Sequence[str]
    ) -> Replacement:
        """The oldest spare, or else a new process. `logs` are for its output and its errors."""
        orders = {
            "arguments": arguments[len(BOOTSTRAP) :],
            "environment": environment,
            "logs": logs,
        }
        while self._waiting:
            process, descriptor = self._waiting.popleft()
            with suppress(BrokenPipeError), open(descriptor, "w") as pipe:
                print(json.dumps(orders), file=pipe, flush=True)
                return Replacement(process)
            process.wait()
        with ExitStack() as files:
            output, errors = (files.enter_context(open(p, "ab")) if p else None for p in logs)
            return Replacement(
                subprocess.Popen(
                    [self._program, *arguments],
                    env={**os.environ, **environment},
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            )

    def close(self) -> None:
        while self._waiting:
            process, pipe = self._waiting.popleft()
            os.close(pipe)
            signal_group(process, signal.SIGKILL)
            process.wait()
