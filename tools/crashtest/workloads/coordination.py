"""Tasks that go round by round: each writes a key, takes a ticket, and waits for the others."""

import itertools
from collections.abc import Iterator
from random import Random

from runtime.coordination import Agent, Config

from ..cluster import TASKS
from ..referee import BrokenPromiseError, expect
from .base import CALL_SECONDS, Workload

_KEPT_EVERY = 10  # The keys of other rounds are deleted.
_VALUE_BYTES = 8 << 10  # So that the coordinator often takes a snapshot.


class Coordination(Workload):
    name = "coordination"
    roles = ("coordinator",)
    clients = TASKS
    pause_seconds = 0.03

    def open(self) -> None:
        self._agents = [Agent() for _ in range(TASKS)]
        for task, agent in enumerate(self._agents):
            self.resources.callback(agent.close)
            agent.initialize("worker", task, Config(), self.address)
            agent.connect()
        self._tickets: dict[int, list[int]] = {}  # By round.
        self._last_round: int | None = None

    def run(self, client: int, random: Random) -> Iterator[None]:
        agent = self._agents[client]
        for number in itertools.count():
            if client == 0 and self.finishing.is_set():
                self._last_round = number  # Before the barrier, so that all see it afterwards.
            key = f"rounds/{number}/{client}"
            agent.insert(key, self._keys(number)[key])
            self._tickets.setdefault(number, []).append(agent.increment("tickets"))
            agent.barrier("round", timeout=CALL_SECONDS)
            due = list(range(number * TASKS + 1, (number + 1) * TASKS + 1))
            expect(sorted(self._tickets[number]), due, f"the list of tickets in round {number}")
            _expect_keys(agent.directory(f"rounds/{number}"), self._keys(number))
            if client == 0 and number and (number - 1) % _KEPT_EVERY:
                agent.delete(f"rounds/{number - 1}")
            yield
            if number == self._last_round:
                return

    def check_final_state(self) -> str:
        agent, rounds = self._agents[0], self.steps[0]
        expect(agent.try_get("tickets"), b"%d" % (rounds * TASKS), "the counter")
        kept = {*range(0, rounds, _KEPT_EVERY), rounds - 1}
        wanted = {key: value for number in kept for key, value in self._keys(number).items()}
        _expect_keys(agent.directory("rounds"), wanted)
        for agent in self._agents:
            expect(agent.error, None, "the job's error")
            agent.shutdown()
        return f"{rounds:,} barriers held, and {rounds * TASKS:,} keys and increments counted once"

    def _keys(self, number: int) -> dict[str, bytes]:
        keys = (f"rounds/{number}/{task}" for task in range(TASKS))
        return {key: Random(f"{self.seed} {key}").randbytes(_VALUE_BYTES) for key in keys}


def _expect_keys(found: dict[str, bytes], wanted: dict[str, bytes]) -> None:
    if differing := found.items() ^ wanted.items():
        key = min(differing)[0]
        fate = "is lost" if key not in found else "changed" if key in wanted else "came back"
        raise BrokenPromiseError(f"the key {key!r} {fate}")
