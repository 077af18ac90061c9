"""One barrier among many of our agents, each with its own thread and its own heartbeats."""

import itertools
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from eventstore.journal import open_journal
from eventstore.reader import StreamReader
from runtime.coordination.state import MACHINE
from runtime.processes import StartError

from ..results import Result, interleaved_medians, progress
from . import servers

TURNS = 3
HEARTBEAT_TIMEOUT_SECONDS = 30  # The shortest at which agents beat no more than by default.
# Agents usually have a process each. Thousands of threads in one would measure Python's lock.
AGENTS_PER_PROCESS = 100


def measure(folder: Path, tasks: int, seconds: float) -> list[Result]:
    journals = (folder / f"barrier-{number}.db" for number in itertools.count())
    expired: list[int] = []

    def turn(size: int, span: float) -> float:
        progress(f"timing a barrier of {size:,} tasks")
        round_seconds, lost = _job(next(journals), size, span)
        expired.append(lost)
        return 1000 * round_seconds

    # By default each large turn outlasts the heartbeat time-out, or no task could expire in it.
    small, large = interleaved_medians(
        TURNS, lambda: turn(tasks // 10, seconds / TURNS), lambda: turn(tasks, 3.5 * seconds)
    )
    return [
        Result(
            name=f"barrier of {tasks:,} tasks",
            unit="ms",
            ours=large,
            peer=small,
            peer_name=f"ours, of {tasks // 10:,}",
            at_most=12,
        ),
        Result(name="healthy tasks that expired", unit="tasks", ours=sum(expired), at_most=0),
    ]


def _job(journal: Path, size: int, seconds: float) -> tuple[float, int]:
    """The median time of a round, and how many tasks the coordinator gave up on."""
    timeout = "--heartbeat-timeout", str(HEARTBEAT_TIMEOUT_SECONDS)
    with servers.coordinator(journal, size, *timeout) as server, ExitStack() as stack:
        crowds = [
            stack.enter_context(
                _crowd(server.address, first, min(first + AGENTS_PER_PROCESS, size))
            )
            for first in range(0, size, AGENTS_PER_PROCESS)
        ]
        _round(crowds)  # This one waits for them all to connect.
        rounds, ends = [_round(crowds)], time.monotonic() + seconds
        while time.monotonic() < ends:
            rounds.append(_round(crowds))
        with open_journal(journal, read_only=True) as database:
            attempt = StreamReader(database, "coordinator").load(MACHINE).state.attempt
    return statistics.median(rounds), len(attempt.failures)


def _crowd(address: str, first: int, end: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", f"{__package__}.crowd", address, str(first), str(end)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def _round(crowds: list[subprocess.Popen[bytes]]) -> float:
    began = time.perf_counter()
    for crowd in crowds:
        assert crowd.stdin is not None
        crowd.stdin.write(b"\n")
    if not all(crowd.stdout and crowd.stdout.read(1) for crowd in crowds):
        raise StartError("a process of the benchmark's agents failed")
    return time.perf_counter() - began
