"""Sets and gets by our own agents, beside stock JAX clients on JAX's own service."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from runtime.coordination import Agent, Client, Config

from ..results import Result, call_rate, interleaved_medians, progress
from ..storage import scratch_folder, start_server
from .keys import SLICES, VALUE, stock_callers

CROWD = 64
_PEER = "JAX's service"


class _Caller:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._prefix = agent, f"bench/{agent.task.index}"
        self._written = 0
        self._reads = itertools.count()

    def set(self) -> None:
        self._agent.insert(f"{self._prefix}/{self._written}", VALUE)
        self._written += 1

    def get(self) -> None:
        key = f"{self._prefix}/{next(self._reads) % self._written}"
        if self._agent.get(key) != VALUE.encode():
            raise RuntimeError(f"{key} came back changed")


def measure(seconds: float) -> Iterator[Result]:
    progress("timing our agents")
    with stock_callers(1) as (theirs,), _callers(1, share=True) as (ours,):
        for name, target in (("set", 0.6), ("get", 1.0)):
            rates = _compare(seconds, [getattr(ours, name)], [getattr(theirs, name)])
            yield Result(f"{name}s", "/s", *rates, _PEER, at_least=target, setting="our agent")
    with stock_callers(CROWD) as stock:
        for share, setting in ((True, "on one connection"), (False, "with a connection each")):
            with _callers(CROWD, share=share) as crowd:
                rates = _compare(seconds, [c.set for c in crowd], [c.set for c in stock])
            yield Result(
                "sets", "/s", *rates, _PEER, at_least=1, setting=f"{CROWD} agents {setting}"
            )


@contextmanager
def _callers(count: int, *, share: bool) -> Iterator[list[_Caller]]:
    with scratch_folder() as folder, ExitStack() as stack:
        server = stack.enter_context(
            start_server(folder / "j.db", "coordinator", f"--tasks={count}")
        )
        target = stack.enter_context(Client(server.address)) if share else server.address
        agents = [stack.enter_context(Agent()) for _ in range(count)]
        for index, agent in enumerate(agents):
            agent.initialize("worker", index, Config(), target)
            agent.connect()
        yield list(map(_Caller, agents))


def _compare(seconds: float, *sides: Sequence[Callable[[], None]]) -> tuple[float, float]:
    """Each call has a thread."""
    with ThreadPoolExecutor(len(sides[0])) as threads:

        def rate(calls: Sequence[Callable[[], None]]) -> float:
            return sum(threads.map(lambda call: call_rate(call, seconds / SLICES), calls))

        ours, theirs = interleaved_medians(SLICES, *(functools.partial(rate, s) for s in sides))
    return ours, theirs
