"""One recovery, in a process of its own so that its time and memory are its own.

The job comes in the environment, since it may hold a password. The process answers with one line
once it has its state, and then waits to be killed, so that the next start follows a crash.
"""

import asyncio
import json
import os
import sys
import time
from typing import Any, NamedTuple

from ...children import python_child
from ..usage import own_peak_megabytes
from .workload import check_total

_JOB_VARIABLE = "PERDURE_BENCH_JOB"


class Recovery(NamedTuple):
    process_seconds: float  # From launch, so with Python's start and imports.
    seconds: float
    added_megabytes: float


def recover(**job: object) -> Recovery:
    program = "-c", f"import {__name__} as job; job.main()"
    failure = "a replay ended early. If memory ran out, give fewer --events."
    env, launched = {**os.environ, _JOB_VARIABLE: json.dumps(job)}, time.perf_counter()
    with python_child(*program, failure=failure, env=env) as (_, answer):
        return Recovery(time.perf_counter() - launched, *json.loads(answer))


def main() -> None:
    job = json.loads(os.environ[_JOB_VARIABLE])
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
