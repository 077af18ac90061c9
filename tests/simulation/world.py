"""One run: faults for a while, then calm, in which all work must finish."""

import logging
import secrets
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import grpc

from eventstore.databases.schema import metadata
from eventstore.databases.sqlite import SqliteDatabase
from runtime.replay.queries.audit import Audit
from runtime.replay.roles import ROLES
from runtime.replay.storage.view import JournalView
from runtime.wire.client.dialing import PLAINTEXT
from tests.simulation.checker import PROGRESS, Checker
from tests.simulation.network import Network
from tests.simulation.processes import Signal
from tests.simulation.scheduler import Scheduler
from tests.simulation.weather import Weather
from tests.simulation.workloads import WORKLOADS

SPELLS, SPELL_SECONDS = 5, 4.0  # Of faults, each with its own mix.
CALM_SECONDS = 30.0
_COURIER_KEY = 1


def simulate(database, seed, *, workload=None, echo=None):
    """Empties the journal, and runs a seed on it. Returns its scheduler, for the trace and counts.

    Unless one is named, seeds take turns at the workloads.
    """
    name = workload or list(WORKLOADS)[seed % len(WORKLOADS)]
    with database.writing() as connection:
        for table in metadata.sorted_tables:
            connection.execute(table.delete())
    world = World(database, Scheduler(seed, echo))
    with _stand_ins(world):
        try:
            world.run(WORKLOADS[name])
        except Exception as error:
            error.add_note(f"seed {seed}, workload {name}, at {world.scheduler.now:.6f} s")
            raise
        finally:
            world.dispose()
    return world.scheduler


class World:
    def __init__(self, database, scheduler):
        self.database, self.scheduler = database, scheduler
        # Only a database in another process can finish a commit that its caller has given up on.
        self.is_remote = not isinstance(database, SqliteDatabase)
        self.courier = database.connect_owner(_COURIER_KEY)
        self.servers = {}
        self.processes = []
        self.weather = Weather()
        self.is_calm = False
        self.checker = Checker(self)
        self.network = Network(self)
        self._random = scheduler.random("world")

    def run(self, make_workload):
        scheduler = self.scheduler
        workload = make_workload(self)
        self._plan_mishap(mean_pause=self._random.choice([1, 2, 5]))
        for _ in range(SPELLS):
            self.weather.draw(self._random)
            scheduler.run(SPELL_SECONDS)

        scheduler.note("faults stop")
        self.is_calm = True
        self.weather.clear()
        for server in self.servers.values():
            server.heal()
        scheduler.run(CALM_SECONDS, until=lambda: not workload.unfinished())
        scheduler.require(not workload.unfinished(), PROGRESS, workload.unfinished())

        workload.conclude()
        self.checker.read_back()
        self._audit(workload.staged)
        scheduler.counts["simulated seconds"] = round(scheduler.now)
        scheduler.raise_failure()

    def dispose(self):
        self.scheduler.is_over = True
        for process in self.processes:
            process.dispose()
            if (database := getattr(process, "database", None)) and database.owner:
                database.owner.close()
        self.courier.close()

    def _plan_mishap(self, mean_pause):
        def strike():
            if not self.is_calm:
                self._random.choice(list(self.servers.values())).suffer()
                self._plan_mishap(mean_pause)

        self.scheduler.after(self._random.expovariate(1 / mean_pause), strike)

    def _audit(self, staged):
        reading = JournalView(self.database, ROLES, notice=lambda text: None)
        faults = [f for f in Audit(reading).run() if f.level == "fault" and f.subject not in staged]
        problems = [*faults, *reading.problems]
        self.scheduler.require(not problems, "the journal passes its audit", problems)


@contextmanager
def _stand_ins(world):
    """Everything by which the product could see the real world, but for the database."""
    scheduler, network = world.scheduler, world.network

    def random():
        return scheduler.process.random

    replacements = [
        patch.object(grpc, "insecure_channel", network.channel),
        patch.object(grpc.aio, "insecure_channel", network.async_channel),
        patch.object(grpc.aio, "server", network.server),
        patch("runtime.wire.server.ports._bind", lambda server, port: server.bind(port.address)),
        patch("runtime.wire.client.dialing._chosen", PLAINTEXT),
        patch.object(time, "monotonic", lambda: scheduler.now),
        patch.object(time, "sleep", lambda seconds: scheduler.fiber.wait(seconds)),
        patch.object(secrets, "randbits", lambda bits: random().getrandbits(bits)),
        patch.object(secrets, "randbelow", lambda limit: random().randrange(limit)),
        patch.object(secrets, "token_hex", lambda size: random().randbytes(size).hex()),
        patch(
            "runtime.wire.client.peer.threading",
            SimpleNamespace(Event=lambda: Signal(scheduler)),
        ),
        # No link here is slow, so the network itself ends a probed try that gets no answer.
        patch("runtime.wire.client.links.Link._begin_probing", lambda link: None),
        # Each call meets its own faults, which is harsher than a stream's breaking as a whole.
        patch("runtime.wire.client.links.Link._carrier_kind", None),
        patch("runtime.wire.client.links.AsyncLink._carrier_kind", None),
        # In proportion to the short lease, so that each limit is reached within a run.
        patch("eventstore.hosting.committer.PATIENCE_SECONDS", 1.0),
        patch("eventstore.hosting.ownership._POLL_SECONDS", 0.2),
        patch("eventstore.history.snapshots.CHUNK_BYTES", 1024),
    ]
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(replacement)
        logging.disable(logging.ERROR)  # Servers would complain of every fault.
        stack.callback(logging.disable, logging.NOTSET)
        yield
