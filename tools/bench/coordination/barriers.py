"""One barrier among many of our agents, each with its own connection and its own heartbeats."""

import itertools
import resource
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from runtime.coordination import Agent, Config, StatusError

from ..results import Result, interleaved_medians, progress
from . import servers

TURNS = 3
HEARTBEAT_TIMEOUT_SECONDS = 20
_BARRIER_TIMEOUT_SECONDS = 300


def measure(folder: Path, tasks: int, seconds: float) -> list[Result]:
    _allow_open_files(tasks + 1024)
    journals = (folder / f"barrier-{number}.db" for number in itertools.count())
    expired: list[int] = []

    def turn(size: int, span: float) -> float:
        progress(f"timing a barrier of {size:,} tasks")
        round_seconds, lost = _job(next(journals), size, span)
        expired.append(lost)
        return 1000 * round_seconds

    # By default each large turn outlasts the heartbeat time-out, or no task could expire in it.
    small, large = interleaved_medians(
        TURNS, lambda: turn(tasks // 10, seconds / TURNS), lambda: turn(tasks, 2.5 * seconds)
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
    with ExitStack() as stack:
        server = stack.enter_context(servers.coordinator(journal, size, *timeout))
        threads = stack.enter_context(ThreadPoolExecutor(size))
        agents = [Agent() for _ in range(size)]
        for index, agent in enumerate(agents):
            agent.initialize("worker", index, Config(), server.address, on_error=lambda _: None)
            stack.callback(agent.close)
            agent.connect()

        def one_round() -> float:
            began = time.perf_counter()
            for _ in threads.map(_arrive, agents):
                pass
            return time.perf_counter() - began

        rounds = [one_round()]  # This one also starts the threads.
        ends = time.monotonic() + seconds
        try:
            while time.monotonic() < ends or len(rounds) < 2:
                rounds.append(one_round())
        except StatusError:
            if not _failed_tasks(agents[0]):
                raise
        return statistics.median(rounds[1:] or rounds), _failed_tasks(agents[0])


def _arrive(agent: Agent) -> None:
    agent.barrier("step", timeout=_BARRIER_TIMEOUT_SECONDS)


def _failed_tasks(agent: Agent) -> int:
    return sum(status.state == "error" for status in agent.roster().tasks.values())


def _allow_open_files(count: int) -> None:
    """The coordinator inherits the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
