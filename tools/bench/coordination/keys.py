"""Sets and gets by the stock JAX client: on JAX's own service, on ours, and through a relay."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from jaxlib import _jax

from ..results import Result, interleaved_medians, progress
from . import servers

SLICES = 21
VALUE = "v" * 100
TIMEOUT_MS = 60_000


class Caller:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._written = 0
        self._reads = itertools.count()

    def set(self) -> None:
        self._client.key_value_set(f"bench/{self._written}", VALUE)
        self._written += 1

    def get(self) -> None:
        key = f"bench/{next(self._reads) % self._written}"
        if self._client.blocking_key_value_get(key, TIMEOUT_MS) != VALUE:
            raise RuntimeError(f"{key} came back changed")


def measure(folder: Path, seconds: float) -> list[Result]:
    with ExitStack() as stack:
        stock = stack.enter_context(servers.stock_service())
        direct = stack.enter_context(servers.coordinator(folder / "direct.db", 1))
        behind = stack.enter_context(servers.coordinator(folder / "relayed.db", 1))
        relay = stack.enter_context(servers.relay(behind))
        callers = [stack.enter_context(_caller(a)) for a in (stock, direct.address, relay.address)]
        return [
            *_compare("durable sets", [caller.set for caller in callers], seconds, 0.35),
            *_compare("gets", [caller.get for caller in callers], seconds, 0.6),
        ]


@contextmanager
def _caller(address: str) -> Iterator[Caller]:
    # With compression, as `jax.distributed.initialize` makes it.
    client = _jax.get_distributed_runtime_client(address, 0, use_compression=True)
    client.connect()
    try:
        yield Caller(client)
    finally:
        client.shutdown()


def _compare(
    name: str, calls: list[Callable[[], None]], seconds: float, target: float
) -> list[Result]:
    progress(f"timing {name}")
    slices = (functools.partial(_rate, call, seconds / SLICES) for call in calls)
    stock, direct, relayed = interleaved_medians(SLICES, *slices)
    result = functools.partial(Result, name=name, unit="/s", peer=stock, peer_name="JAX's service")
    cost = f"the relay adds {1e6 / relayed - 1e6 / direct:,.0f} µs to each call"
    return [
        result(setting="direct", ours=direct, at_least=target),
        result(setting="relayed", ours=relayed, note=cost),
    ]


def _rate(call: Callable[[], None], seconds: float) -> float:
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds or not count:
        call()
        count += 1
    return count / elapsed
