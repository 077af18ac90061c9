"""The workload on the `eventsourcing` library.

Its defaults are as durable as ours: SQLite in WAL mode with `synchronous=FULL`, and Postgres with
`synchronous_commit` on.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from .workload import ACCOUNTS, MEMO

_EVENTS_PER_SAVE = 5000


class Ledger(Aggregate):
    def __init__(self) -> None:
        self.balances: dict[str, int] = {}

    @event("Deposited")
    def deposit(self, account: str, amount: int, memo: str) -> None:
        self.balances[account] = self.balances.get(account, 0) + amount


class Library:
    def __init__(self, settings: dict[str, str]) -> None:
        self._application: Application[Any] = Application(settings)

    def close(self) -> None:
        self._application.close()

    def append_rate(self, callers: int, seconds: float) -> float:
        """Each caller is a thread with an aggregate of its own, so that none conflict."""

        def call(account: str) -> int:
            ledger, count = Ledger(), 0
            while count == 0 or time.perf_counter() < started + seconds:
                ledger.deposit(account, 1, MEMO)
                self._application.save(ledger)
                count += 1
            return count

        with ThreadPoolExecutor(callers) as threads:
            started = time.perf_counter()
            return sum(threads.map(call, ACCOUNTS[:callers])) / (time.perf_counter() - started)

    def fill(self, events: int) -> str:
        """Returns the id of an aggregate with that many deposits."""
        ledger = Ledger()
        for number in range(1, events + 1):
            ledger.deposit(ACCOUNTS[number % len(ACCOUNTS)], 1, MEMO)
            if number % _EVENTS_PER_SAVE == 0 or number == events:
                self._application.save(ledger)
        return str(ledger.id)

    def replay(self, ledger_id: str) -> dict[str, int]:
        ledger: Ledger = self._application.repository.get(UUID(ledger_id))
        return ledger.balances
