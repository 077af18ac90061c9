"""One recovery, in a process of its own so that its time and memory are its own.

The job comes on standard input, since it may hold a password. The process answers with one line
once it has its state, and then waits to be killed, so that the next start follows a crash.
"""

import asyncio
import json
import subprocess
import sys
import time
from typing import Any, NamedTuple

from runtime.errors import ConfigError

from ..memory import own_peak_megabytes
from .workload import check_total


class Recovery(NamedTuple):
    process_seconds: float  # From launch, so with Python's start and imports.
    seconds: float
    added_megabytes: float


def recover(**job: object) -> Recovery:
    command = [sys.executable, "-P", "-c", f"import {__name__} as job; job.main()"]
    launched = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            process.stdin.write(f"{json.dumps(job)}\n".encode())
            process.stdin.flush()
            answer = process.stdout.readline()
            elapsed = time.perf_counter() - launched
        finally:
            process.kill()
    if not answer:
        raise ConfigError("a replay ended early. If memory ran out, give fewer --events.")
    return Recovery(elapsed, *json.loads(answer))


def main() -> None:
    job = json.loads(sys.stdin.readline())
    if "peer_settings" in job:
        _recover_peer(job)
    else:
        asyncio.run(_recover_ours(job))


def _recover_peer(job: dict[str, Any]) -> None:
    from .peer import Library

    library = Library(job["peer_settings"])
    meter = _Meter(job["events"])
    meter.answer(library.replay(job["ledger_id"]))


async def _recover_ours(job: dict[str, Any]) -> None:
    from eventstore.databases.location import parse_location
    from eventstore.journal import open_journal

    from .ours import hosting

    open_journal(parse_location(job["journal"])).close()  # Loads the driver, as `Library` does.
    meter = _Meter(job["events"])
    async with hosting(job["journal"], job["stream"]) as host:
        meter.answer(await host.read(dict))


class _Meter:
    def __init__(self, events: int) -> None:
        self._events = events
        self._megabytes = own_peak_megabytes()
        self._started = time.perf_counter()

    def answer(self, balances: dict[str, int]) -> None:
        seconds = time.perf_counter() - self._started
        check_total(balances, self._events)
        print(json.dumps([seconds, own_peak_megabytes() - self._megabytes]), flush=True)
        sys.stdin.read()
