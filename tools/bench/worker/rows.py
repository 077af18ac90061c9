"""Gathering and updating some rows of a table: our own client, and several clients at once."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

from runtime.sessions import SGD, Session, Variable
from runtime.wire.tensors import Array

from ..results import call_rate

ROW_FLOATS = 64
ROWS_PER_STEP = 128
RATE = 2**-7
TABLE_BYTES = 10**7
_ROWS = TABLE_BYTES // (4 * ROW_FLOATS)


class _Client:
    """It takes the steps of `models.sparse`, and counts each row's in its last column."""

    def __init__(self, table: Variable, seed: int) -> None:
        self.updates = 0
        self._table, self._draw = table, np.random.default_rng(seed)
        self._ids = self._next_ids()
        self._rows = table.gather(self._ids)

    def step(self) -> None:
        gradient, ids, self._ids = self._rows - 1, self._ids, self._next_ids()
        gradient[:, -1] = -1 / RATE
        self._rows = self._table.apply_gradient(
            SGD(RATE), gradient, indices=ids, then_gather=self._ids
        )
        self.updates += len(ids)

    def _next_ids(self) -> Array:
        return self._draw.integers(_ROWS, size=ROWS_PER_STEP)


@contextmanager
def our_clients(address: str, count: int) -> Iterator[list[Callable[[], None]]]:
    """Each has a session of its own. At the end, the table must hold every update."""
    with ExitStack() as stack:
        sessions = [stack.enter_context(Session(address)) for _ in range(count)]
        tables = [session.variable("table", shape=(_ROWS, ROW_FLOATS)) for session in sessions]
        clients = [_Client(table, seed) for seed, table in enumerate(tables)]
        yield [client.step for client in clients]
        counted, sent = tables[0].read()[:, -1].sum(dtype=float), sum(c.updates for c in clients)
        if counted != sent:
            raise RuntimeError(f"the server counted {counted} of {sent} updates")


def joint_rate(clients: Sequence[Callable[[], None]], seconds: float) -> float:
    """Steps a second, with a thread for each client."""
    with ThreadPoolExecutor(len(clients)) as pool:
        end = time.perf_counter() + seconds
        return sum(pool.map(lambda step: call_rate(step, end - time.perf_counter()), clients))
