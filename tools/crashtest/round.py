"""One round: start a cluster, strike it while the workloads run, and check what is left."""

import logging
import signal
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from random import Random

from eventstore.journal import open_journal

from .cluster import ROLES, Server, make_servers, new_streams
from .referee import Referee
from .schedule import DATABASE, Fault
from .storage import Storage
from .workloads.base import Workload
from .workloads.coordination import Coordination
from .workloads.data import Data
from .workloads.relayed import Relayed
from .workloads.sessions import Sessions
from .workloads.variables import Variables

log = logging.getLogger(__name__)

_WORKLOADS = (Variables, Relayed, Sessions, Data, Coordination)
# Each target takes its own faults in turn. This keeps a quick one from finishing long before the
# rest, after which nothing would overlap with it.
_MOST_AHEAD = 25
_PROGRESS_EVERY = 50


class Round:
    def __init__(self, storage: Storage, seed: int, faults: Sequence[Fault]) -> None:
        self.streams = new_streams()
        self.referee = Referee()
        self.struck: list[str] = []  # The kind of each fault that has begun.
        self.passed: list[str] = []
        self._storage, self._seed, self._faults = storage, seed, faults
        self._servers: dict[str, Server] = {}
        self._workloads: list[Workload] = []
        self._survived: list[Fault] = []
        self._strikers: list[threading.Thread] = []

    def run(self, on_progress: Callable[[int], None]) -> None:
        """Afterwards, the referee has any finding. `on_progress` gets the count of faults."""
        with ExitStack() as stack:
            database = stack.enter_context(open_journal(self._storage.location))
            self._servers = stack.enter_context(
                make_servers(self._storage, database, self.streams, self.referee)
            )
            stack.callback(self._call_off)
            with self.referee.judging("the round"):
                self._start_servers()
                clients = self._start_workloads()
                self._strike_all(on_progress)
                self._finish(clients)

    def _start_servers(self) -> None:
        for server in self._servers.values():
            server.launch(server.owner)
        for server in self._servers.values():
            with self.referee.judging(server.name):
                server.wait_until_serving()
        self.referee.pause(0)

    def _start_workloads(self) -> list[threading.Thread]:
        self._workloads = [
            kind(self._servers[kind.roles[0]].address, self._seed) for kind in _WORKLOADS
        ]
        self._join([self.referee.spawn(each.name, each.open) for each in self._workloads])
        clients = [
            self.referee.spawn(f"{each.name}, client {client}", partial(self._drive, each, client))
            for each in self._workloads
            for client in range(each.clients)
        ]
        self._wait_for_progress(self._servers.values())
        return clients

    def _drive(self, workload: Workload, client: int) -> None:
        random = Random(f"{self._seed} {workload.name} {client}")
        for _ in workload.run(client, random):
            workload.steps[client] += 1
            self.referee.pause(random.uniform(0, 2 * workload.pause_seconds))

    def _strike_all(self, on_progress: Callable[[int], None]) -> None:
        for target in (*ROLES, DATABASE):
            self._strikers.append(self.referee.spawn(target, partial(self._strike_each, target)))
        due = _PROGRESS_EVERY
        while any(striker.is_alive() for striker in self._strikers):
            self.referee.pause(0.1)
            if due <= len(self._survived) < len(self._faults):
                on_progress(due)
                due += _PROGRESS_EVERY
        self.referee.pause(0)

    def _strike_each(self, target: str) -> None:
        for fault in (fault for fault in self._faults if fault.target == target):
            while fault.number > len(self._survived) + _MOST_AHEAD:
                self.referee.pause(0.05)
            self.referee.pause(0)
            self.struck.append(fault.kind.name)
            with self.referee.judging(str(fault)):
                log.info("%s begins", fault)
                self._strike(fault)
                log.info("%s is over", fault)
                self._survived.append(fault)

    def _strike(self, fault: Fault) -> None:
        random = Random(fault.seed)
        if fault.kind.strike is None:
            with self._storage.down():
                self.referee.pause(random.uniform(0, 0.5))
            self._wait_for_progress(self._servers.values())
        else:
            server = self._servers[fault.target]
            fault.kind.strike(server, random)
            self._wait_for_progress([server], server.check_alive)

    def _wait_for_progress(
        self, servers: Iterable[Server], meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """Until each server has written to its stream, and each of its clients has taken a step."""
        counts: dict[str, Callable[[], int]] = {}
        for server in servers:
            for workload in (each for each in self._workloads if ROLES[server.name] in each.roles):
                for client in range(workload.clients):
                    steps = partial(workload.steps.__getitem__, client)
                    counts[f"{workload.name}, client {client} to take a step"] = steps
            counts[f"{server.name} to write an event"] = server.position

        def has_risen(what: str) -> bool:
            meanwhile()
            return counts[what]() > before[what]

        before = {what: count() for what, count in counts.items()}
        for what in counts:
            self.referee.wait_for(partial(has_risen, what), what, every=0.05)

    def _finish(self, clients: Sequence[threading.Thread]) -> None:
        for workload in self._workloads:
            workload.finishing.set()
        self._join(clients)
        # So that the final state is what the journal holds, and not what memory does.
        for server in self._servers.values():
            with self.referee.judging(server.name):
                server.kill()
        self._start_servers()
        for workload in self._workloads:
            who = f"{workload.name}, at the end"
            self._join([self.referee.spawn(who, partial(self._conclude, workload))])
        for server in self._servers.values():
            server.front.target = None
            server.owner.process.send(signal.SIGTERM)
        for server in self._servers.values():
            server.owner.process.stop()

    def _conclude(self, workload: Workload) -> None:
        with workload.resources:
            self.passed.append(f"{workload.name}: {workload.check_final_state()}")

    def _join(self, threads: Iterable[threading.Thread]) -> None:
        for thread in threads:
            self.referee.wait_for(partial(_has_ended, thread), f"{thread.name} to finish")

    def _call_off(self) -> None:
        """After this, nothing starts another process."""
        self.referee.end()
        for striker in self._strikers:
            while striker.is_alive():
                for server in self._servers.values():  # It may be waiting for one to start.
                    server.front.target = None
                    server.owner.process.send(signal.SIGKILL)
                striker.join(0.1)


def _has_ended(thread: threading.Thread) -> bool:
    return not thread.is_alive()
