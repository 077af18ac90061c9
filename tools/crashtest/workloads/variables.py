"""Trainers that add to the same two variables, in one step."""

from collections.abc import Iterator
from random import Random

import numpy as np

from runtime.sessions import Graph, Session

from ..referee import BrokenPromiseError, expect
from .base import CALL_SECONDS, Workload

_TABLE = (256, 64)
_ROWS_PER_STEP = 32  # 16 KB, so that the worker often takes a snapshot.


class Variables(Workload):
    name = "variables"
    roles = ("worker",)
    clients = 2
    pause_seconds = 0.02

    def open(self) -> None:
        self._sessions = [
            self.resources.enter_context(Session(self.address, timeout=CALL_SECONDS))
            for _ in range(self.clients)
        ]
        self._counts = self._sessions[0].variable("counts", np.zeros(self.clients, np.int64))
        self._table = self._sessions[0].variable("table", np.zeros(_TABLE, np.int64))
        self._added = np.zeros((self.clients, *_TABLE), np.int64)

    def run(self, client: int, random: Random) -> Iterator[None]:
        graph = Graph()
        rows, amounts = (graph.placeholder(name, np.int64) for name in ("rows", "amounts"))
        own = np.eye(self.clients, dtype=np.int64)[client]
        table = graph.variable("table", np.int64, shape=_TABLE)
        fetches = [
            graph.op("AssignAdd", graph.variable("counts", np.int64, shape=own.shape), own),
            graph.op("ResourceScatterAdd", table, rows, amounts),
        ]
        numbers = np.random.default_rng(random.getrandbits(64))
        while not self.finishing.is_set():
            chosen = numbers.choice(_TABLE[0], _ROWS_PER_STEP, replace=False)
            added = numbers.integers(1, 1000, (_ROWS_PER_STEP, _TABLE[1]))
            told = list(self.steps)
            counts, _ = self._sessions[client].run(fetches, {rows: chosen, amounts: added})
            expect(int(counts[client]), told[client] + 1, "the count of its steps")
            if (counts < told).any():
                raise BrokenPromiseError(f"it read counts {counts}, after {told} were acknowledged")
            self._added[client, chosen] += added
            yield

    def check_final_state(self) -> str:
        expect(self._counts.read().tolist(), self.steps, "the count of each client's steps")
        wrong = (self._table.read() != self._added.sum(axis=0)).any(axis=1)
        expect(np.flatnonzero(wrong).tolist(), [], "the list of rows with a wrong total")
        return f"{sum(self.steps):,} steps were each applied once"
