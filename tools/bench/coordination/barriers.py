"""One barrier among many of our agents, each with its own thread and its own heartbeats."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eventstore.history.reader import StreamReader
from eventstore.journal import open_journal
from runtime.coordination.state import MACHINE
from runtime.processes import StartError

from ...children import PYTHON
from ..results import Result, progress
from ..storage import scratch_folder, start_server

SCALE = 10
# Agents usually have a process each. Thousands of threads in one would measure Python's lock.
AGENTS_PER_PROCESS = 100

Crowds = list[subprocess.Popen[bytes]]


def measure(tasks: int, seconds: float) -> list[Result]:
    """No task can expire unless `seconds` outlasts the default heartbeat time-out."""
    progress(f"timing barriers of {tasks // SCALE:,} and {tasks:,} tasks")
    small_rounds, large_rounds = list[float](), list[float]()
    with (
        scratch_folder() as folder,
        _job(folder / "small.db", tasks // SCALE) as small,
        _job(folder / "large.db", tasks) as large,
    ):
        ends = time.monotonic() + seconds
        while not large_rounds or time.monotonic() < ends:
            # As many arrivals on each side, so that a busy spell is as likely to hit either.
            small_rounds.append(statistics.fmean(_round(small) for _ in range(SCALE)))
            large_rounds.append(_round(large))
        expired = sum(map(_failed_tasks, folder.glob("*.db")))
    return [
        Result(
            f"barrier of {tasks:,} tasks",
            "ms",
            1000 * statistics.median(large_rounds),
            1000 * statistics.median(small_rounds),
            f"ours, of {tasks // SCALE:,}",
            at_most=12,
        ),
        Result("healthy tasks that expired", "tasks", expired, at_most=0),
    ]


@contextmanager
def _job(journal: Path, size: int) -> Iterator[Crowds]:
    with start_server(journal, "coordinator", f"--tasks={size}") as server, ExitStack() as stack:
        crowds = [
            stack.enter_context(_crowd(server.address, at, min(at + AGENTS_PER_PROCESS, size)))
            for at in range(0, size, AGENTS_PER_PROCESS)
        ]
        _round(crowds)  # This one waits for them all to connect.
        yield crowds


def _crowd(address: str, first: int, end: int) -> subprocess.Popen[bytes]:
    command = [*PYTHON, "-m", f"{__package__}.crowd", address, str(first), str(end)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def _round(crowds: Crowds) -> float:
    began = time.perf_counter()
    for crowd in crowds:
        assert crowd.stdin is not None
        crowd.stdin.write(b"\n")
    if not all(crowd.stdout and crowd.stdout.read(1) for crowd in crowds):
        raise StartError("a process of the benchmark's agents failed")
    return time.perf_counter() - began


def _failed_tasks(journal: Path) -> int:
    with open_journal(journal, read_only=True) as database:
        return len(StreamReader(database, "coordinator").load(MACHINE).state.attempt.failures)
