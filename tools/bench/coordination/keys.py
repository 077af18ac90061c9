"""Sets and gets by the stock JAX client: on JAX's own service, on ours, and through a relay."""

import functools
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from jaxlib import _jax

from runtime.processes import ServerProcess

from ...children import python_child
from ...free_ports import free_addresses
from ..results import Result, call_rate, interleaved_medians, progress
from ..storage import scratch_folder, start_server

SLICES = 21
VALUE = "v" * 100
TIMEOUT_MS = 60_000
_STOCK_SERVICE = """
import sys
from jaxlib import _jax
service = _jax.get_distributed_runtime_service(sys.argv[1], int(sys.argv[2]))
print("serving", flush=True)
sys.stdin.read()
service.shutdown()
"""


class Caller:
    def __init__(self, client: Any, index: int) -> None:
        self._client, self._prefix = client, f"bench/{index}"
        self._written = 0
        self._reads = itertools.count()

    def set(self) -> None:
        self._client.key_value_set(f"{self._prefix}/{self._written}", VALUE)
        self._written += 1

    def get(self) -> None:
        key = f"{self._prefix}/{next(self._reads) % self._written}"
        if self._client.blocking_key_value_get(key, TIMEOUT_MS) != VALUE:
            raise RuntimeError(f"{key} came back changed")


def measure(seconds: float) -> list[Result]:
    with (
        scratch_folder() as folder,
        stock_callers(1) as (stock,),
        start_server(folder / "direct.db", "coordinator", "--tasks=1") as direct,
        start_server(folder / "relayed.db", "coordinator", "--tasks=1") as behind,
        ServerProcess(["relay", "--coordinator", behind.address], log=behind.log).start() as relay,
        ExitStack() as stack,
    ):
        callers = [
            stock,
            *(stack.enter_context(_callers(s.address, 1))[0] for s in (direct, relay)),
        ]
        return [
            *_compare("durable sets", [caller.set for caller in callers], seconds, 0.35),
            *_compare("gets", [caller.get for caller in callers], seconds, 0.6),
        ]


@contextmanager
def stock_callers(count: int) -> Iterator[list[Caller]]:
    """On JAX's own service."""
    address, failure = str(free_addresses(1)[0]), "JAX's own coordination service did not start"
    with (
        python_child("-c", _STOCK_SERVICE, address, str(count), failure=failure),
        _callers(address, count) as callers,
    ):
        yield callers


@contextmanager
def _callers(address: str, count: int) -> Iterator[list[Caller]]:
    # With compression, as `jax.distributed.initialize` makes it.
    connect = functools.partial(_jax.get_distributed_runtime_client, address, use_compression=True)
    clients = [connect(index) for index in range(count)]
    with ThreadPoolExecutor(count) as threads:  # Each waits for all the others.
        list(threads.map(lambda client: client.connect(), clients))
        try:
            yield [Caller(client, index) for index, client in enumerate(clients)]
        finally:
            list(threads.map(lambda client: client.shutdown(), clients))


def _compare(
    name: str, calls: list[Callable[[], None]], seconds: float, target: float
) -> list[Result]:
    progress(f"timing {name}")
    slices = (functools.partial(call_rate, call, seconds / SLICES) for call in calls)
    stock, direct, relayed = interleaved_medians(SLICES, *slices)
    result = functools.partial(Result, name=name, unit="/s", peer=stock, peer_name="JAX's service")
    cost = f"the relay adds {1e6 / relayed - 1e6 / direct:,.0f} µs to each call"
    return [
        result(setting="direct", ours=direct, at_least=target),
        result(setting="relayed", ours=relayed, note=cost),
    ]
