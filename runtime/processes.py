"""Perdure's servers as child processes that never outlive their parent."""

import ctypes
import os
import re
import resource
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from eventstore.databases.location import Location
from runtime.wire import tls

# -P keeps the user's folder off the import path, where a `runtime.py` would hide ours.
PERDURE = (sys.executable, "-P", "-m", "runtime.tools")
PARENT_VARIABLE = "PERDURE_PARENT_PID"
START_SECONDS = 120.0
STOP_SECONDS = 15.0
_PR_SET_PDEATHSIG = 1
# Set for a cluster's own servers, these would mislead a child that was given no such option.
_ONE_SERVER_VARIABLES = {"TF_CONFIG", *tls.VARIABLES} | {
    f"PERDURE_{name}"
    for name in (
        *("ADVERTISE", "CLUSTER", "PROCESSES", "STANDBY", "STREAM", "TRANSFER_ADDRESS"),
        *("ALLOW_FROM", "METRICS_LISTEN", "STOCK_LISTEN", "TLS_CLIENT_CERTS"),
    )
}


class StartError(RuntimeError):
    """A server ended, or stayed silent, instead of saying that it is serving."""


def journal_setting(journal: Location) -> dict[str, str]:
    """For a child's environment. On its command line, anyone on the host could read a password."""
    # Absolute, since the child may be started again after this process has changed its folder.
    where = str(journal.absolute()) if isinstance(journal, Path) else journal.secret
    return {"PERDURE_JOURNAL": where}


class ServerProcess:
    """One `perdure ROLE …` command, which can be killed and started again at the same address."""

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
        listen: str = "127.0.0.1:0",
        keep_port: bool = True,
        announces: bool = False,
    ) -> None:
        """Without `keep_port`, port 0 picks anew at each start: the old one may have been taken.

        One that `announces` says on our own output when it serves, so it cannot be waited for.
        """
        self._output = None if announces else subprocess.PIPE
        self._listen = None if keep_port else listen
        self.arguments = list(arguments)
        self.env = dict(env or {})
        self.log = log
        self.address = listen
        self.launched_at = 0.0  # On the monotonic clock.
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._launched().pid

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def launch(self, extra_env: Mapping[str, str] | None = None) -> Self:
        """Begin to start. `extra_env` applies to this run alone."""
        self.kill()
        inherited = {k: v for k, v in os.environ.items() if k not in _ONE_SERVER_VARIABLES}
        env = {**inherited, **self.env, **(extra_env or {}), PARENT_VARIABLE: str(os.getpid())}
        with ExitStack() as stack:
            self._process = subprocess.Popen(
                [*PERDURE, *self.arguments, "--listen", self._listen or self.address],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=None if self.log is None else stack.enter_context(self.log.open("ab")),
                start_new_session=True,  # Ctrl-C is for the parent, which stops things in order.
            )
        self.launched_at = time.monotonic()
        return self

    def wait_ready(self, timeout: float | None = START_SECONDS) -> Self:
        output = self._launched().stdout
        assert output is not None
        poller = select.poll()
        poller.register(output, select.POLLIN)
        line = output.readline().decode() if poller.poll(timeout and timeout * 1000) else ""
        ready = re.fullmatch(r"serving \S+ on (\S+)\n", line)
        if ready is None:
            self.stop()
            said = self.last_words()
            raise StartError(f"perdure {self.arguments[0]} did not start{said and f': {said}'}")
        self.address = ready[1]
        return self

    def start(self, extra_env: Mapping[str, str] | None = None) -> Self:
        return self.launch(extra_env).wait_ready()

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines() if self.log else []
        return lines[-1].removeprefix("perdure: ") if lines else ""

    def send(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def wait(self, timeout: float | None = None) -> int:
        """Wait for the process to end, and return its status."""
        process = self._launched()
        status = process.wait(timeout)
        if process.stdout is not None:
            process.stdout.close()
        return status

    def kill(self) -> None:
        """SIGKILL."""
        if self._process is not None:
            self.send(signal.SIGKILL)
            self.wait()

    def stop(self) -> int | None:
        """SIGTERM, and SIGKILL if that takes too long. Returns the exit status."""
        if self._process is None:
            return None
        self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)
        try:
            return self.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.wait()

    def _launched(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise RuntimeError("the server was never launched")
        return self._process


def own_age() -> float:
    """Seconds since this process began, or 0 where the system does not say."""
    with suppress(OSError):
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
        return max(0.0, time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"))
    return 0.0


def allow_many_connections() -> None:
    """Each peer takes a descriptor, and the usual soft limit is 1,024."""
    with suppress(OSError, ValueError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def keep_freed_memory() -> None:
    """Stop glibc from giving each large message's memory back, only to fault it in for the next.

    It raises its thresholds for that to the largest block that it has freed, up to 32 MiB.
    """
    bytes(30 << 20)


def follow_parent(when_gone: Callable[[], object]) -> None:
    """If Perdure itself started this process, call `when_gone` once that parent has died."""
    parent = os.environ.pop(PARENT_VARIABLE, None)

    def watch() -> None:
        # Polled, because a pipe would stay open in any child that the parent has forked.
        while str(os.getppid()) == parent:
            time.sleep(0.2)
        when_gone()

    if parent is not None:
        if sys.platform == "linux":  # Or one that is frozen at that moment would never notice.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGCONT))
        threading.Thread(target=watch, name="follow-parent", daemon=True).start()
