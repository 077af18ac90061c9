"""The gap that a client sees: from the owner's loss to the answer to its next write."""

import asyncio
import functools
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack

from eventstore.hosting.ownership import LEASE_SECONDS
from runtime.coordination import Agent, Config
from runtime.coordination.state import MACHINE
from runtime.errors import ConfigError
from runtime.processes import ServerProcess
from runtime.wire.pb.coordination_events_pb2 import KeySet

from ..journal.ours import hosting
from ..results import Result, interleaved_medians, progress
from ..storage import Storage, scratch_folder

HISTORIES = (0, 100_000, 1_000_000)
_KEYS = 100_000
_EVENTS_PER_COMMIT = 1000
_STREAM = "coordinator"


def measure_takeovers(storage: Storage, scale: float) -> Iterator[Result]:
    rounds = max(1, round(3 * scale))
    with ExitStack() as stack:
        pair, written = _Pair(storage.journal, stack), 0
        for events in (round(events * min(scale, 1)) for events in HISTORIES):
            progress(f"{storage.database}: takeovers after {events:,} events")
            pair.lengthen(range(written, written := events))
            ours, cold = interleaved_medians(rounds, pair.take_over, pair.restart)
            name = f"SIGKILL after {events:,} events"
            yield Result(name, "s", ours, cold, "a cold restart", at_most=1)
        progress(f"{storage.database}: silent losses")
        worst = max(pair.take_over(signal.SIGSTOP) for _ in range(rounds))
        name = f"silent loss, the worst of {rounds}"
        yield Result(name, "s", worst, LEASE_SECONDS, "the lease", at_most=1.2)


class _Pair:
    """Two coordinators that take turns to own one stream, and an agent that knows of both."""

    def __init__(self, journal: str, stack: ExitStack) -> None:
        self._journal = journal
        folder = stack.enter_context(scratch_folder())
        make = functools.partial(
            ServerProcess,
            ["coordinator", "--tasks=1", "--standby", f"--lease={LEASE_SECONDS}"],
            env={"PERDURE_JOURNAL": journal, "PERDURE_LOG_LEVEL": "info"},
        )
        self._owner, self._other = (stack.enter_context(make(log=folder / n)) for n in "ab")
        self._other.start().stop()  # To learn an address for it.
        self._owner.start()
        self._agent = stack.enter_context(Agent())
        addresses = f"{self._owner.address},{self._other.address}"
        self._agent.initialize("worker", 0, Config(), addresses, attempt="bench")
        self._agent.connect()
        self._count = 0

    def lengthen(self, numbers: range) -> None:
        self._owner.stop()
        asyncio.run(_write_keys(self._journal, numbers))
        self._owner.start()

    def restart(self) -> float:
        self._write()
        began = time.perf_counter()
        self._owner.launch()  # Which kills it first.
        self._write()
        gap = time.perf_counter() - began
        self._owner.wait_ready()
        return gap

    def take_over(self, how: signal.Signals = signal.SIGKILL) -> float:
        lost, standby = self._owner, self._other
        assert standby.log is not None
        standby.log.write_text("")
        standby.launch()
        while "following stream" not in standby.log.read_text():
            if not standby.is_running():
                raise ConfigError(f"the standby ended: {standby.last_words()}")
            time.sleep(0.05)
        self._write()
        began = time.perf_counter()
        lost.send(how)
        self._write()
        gap = time.perf_counter() - began
        lost.kill()
        self._owner, self._other = standby.wait_ready(), lost
        return gap

    def _write(self) -> None:
        self._count += 1
        if (counted := self._agent.increment("count")) != self._count:
            raise ConfigError(f"a counter reads {counted} after {self._count} increments.")


async def _write_keys(journal: str, numbers: range) -> None:
    async with hosting(journal, _STREAM, MACHINE) as host:
        for first in range(0, len(numbers), _EVENTS_PER_COMMIT):
            some = numbers[first : first + _EVENTS_PER_COMMIT]
            await host.record([KeySet(key=f"{n % _KEYS:06}", value=b"%64d" % n) for n in some])
