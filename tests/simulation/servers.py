"""The processes that serve one stream, and the mishaps that befall them."""

import itertools

from eventstore.errors import DeposedError, OutageError
from eventstore.hosting.ownership import IfOwned
from runtime.wire.addresses import Address
from runtime.wire.server.access import Port
from runtime.wire.server.service import Ports, serve
from tests.simulation.checker import NO_BUGS, WatchedHost, WatchedStore
from tests.simulation.processes import Process, SerialFiber
from tests.simulation.scheduler import Violation
from tests.simulation.storage import FaultyDatabase

LEASE_SECONDS = 2.0


class ServerProcess(Process):
    def __init__(self, world, name, stream, address):
        super().__init__(world.scheduler, name)
        self.stream, self.address = stream, address
        self.database = FaultyDatabase(world, self)
        self.main = None
        self.is_serving = False
        self.death_shows = True
        self.was_disconnected = False
        self.may_answer_until = 0.0  # Even though deposed.

    @property
    def key(self):
        return self.database.owner and self.database.owner.key


class Server:
    """At most an owner and a standby. A supervisor keeps one of them running.

    If they have one address, it leads at random to either of those that listen.
    """

    def __init__(self, world, stream, machine, make_service, *, has_one_address=False):
        self.stream, self.machine = stream, machine
        ports = (2 * len(world.servers) + n for n in (1, 1 if has_one_address else 2))
        self.addresses = [Address("127.0.0.1", port) for port in ports]
        self.processes = []
        self._world, self._scheduler = world, world.scheduler
        self._make_service = make_service
        self._random = world.scheduler.random(stream)
        self._numbers = itertools.count(1)
        self._snapshot_floor = self._random.choice([500, 3000, 20_000])
        self._retain = self._random.choice([10_000, 10**9])
        world.servers[stream] = self
        self.start()

    def start(self):
        free = list(self.addresses)
        for process in self.processes:
            free.remove(process.address)
        if free:
            name = f"{self.stream}#{next(self._numbers)}"
            process = ServerProcess(self._world, name, self.stream, free[0])
            process.on_death.append(lambda: self._died(process))
            process.main = process.loop.create_task(self._run(process))
            process.main.add_done_callback(lambda _: process.kill())
            self.processes.append(process)
            self._world.processes.append(process)

    def changed_hands(self, old_key):
        self._scheduler.note(f"{self.stream} has a new owner")
        for process in self.processes:
            if process.key == old_key:
                self._scheduler.counts["takeovers from a live owner"] += 1
                if process.was_disconnected:
                    process.may_answer_until = self._scheduler.now + LEASE_SECONDS
                # The worst moment to come back: the successor has not written anything yet.
                if self._random.random() < 0.7:
                    self._scheduler.after(0, lambda process=process: _heal(process))

    def suffer(self):
        # Mostly those that serve, or under heavy faults none would get as far as that.
        victims = [p for p in self.processes if p.is_serving or self._random.random() < 0.25]
        if not victims:
            return
        mishaps = {
            "crashes": Process.kill,
            "crashes that free no lock": self._lose_power,
            "clean stops": self._stop,
            "freezes": self.freeze,
            "database outages": self._cut_off,
        }
        if self._world.is_remote:
            mishaps["lost connections"] = self._disconnect
        name, process = self._random.choice(list(mishaps)), self._random.choice(victims)
        self._scheduler.note(f"{process.name} is hit by one of the {name}")
        self._scheduler.counts[name] += 1
        mishaps[name](process)

    def heal(self):
        for process in self.processes:
            _heal(process)

    def _lose_power(self, process):
        process.death_shows = False
        process.kill()

    def _stop(self, process):
        if process.is_serving and not process.main.cancelling():
            process.main.cancel()

    def freeze(self, process):
        process.is_frozen = True
        self._stand_by(process)

    def _cut_off(self, process):
        process.database.is_cut_off = True
        self._stand_by(process)

    def _disconnect(self, process):
        # A rival takes this for a death, and need not wait for the lease.
        if process.is_serving:
            process.database.owner.close()
            process.was_disconnected = True
            self._cut_off(process)

    def _stand_by(self, process):
        # It ends before the lease does, at about the same time, or well after.
        leases = self._random.choice([0.3, 1.1, 2, 2]) * self._random.uniform(0.8, 1.2)
        self._scheduler.after(leases * LEASE_SECONDS, lambda: _heal(process))
        if self._random.random() < 0.9:
            self.start()

    def _died(self, process):
        self._scheduler.note(f"{process.name} has ended")
        self.processes.remove(process)
        if process.death_shows and process.database.owner:
            process.database.owner.close()
        self._scheduler.after(self._random.uniform(0, 0.5), lambda: self.processes or self.start())

    async def _run(self, process):
        def take():
            store = WatchedStore(
                self._world,
                *(process.database, self.stream, self.machine.role),
                if_owned=IfOwned.STAND_BY,
                lease_seconds=LEASE_SECONDS,
                retain_bytes=self._retain,
                slack_bytes=4 * self._snapshot_floor,  # As a real server's is.
                following=self.machine if process.random.random() < 0.7 else None,
            )
            store.claim.owner = process.name  # In place of a process id, which differs each run.
            return store

        def ready(address):
            process.is_serving = True

        try:
            executor = SerialFiber(self._scheduler)
            store = await executor.run(take)
            executor.close()
            host = WatchedHost(
                self.machine,
                store,
                clock=process,
                make_executor=lambda name: SerialFiber(self._scheduler),
                snapshot_floor_bytes=self._snapshot_floor,
            )
            await serve(host, self._make_service, Ports(Port(process.address)), ready)
        except (DeposedError, OutageError) as error:
            self._scheduler.note(f"{process.name} exits: {type(error).__name__}")
        except Exception as error:
            violation = Violation(NO_BUGS, f"{process.name} raised {error!r}")
            violation.__cause__ = error
            self._scheduler.fail(violation)


def _heal(process):
    process.database.is_cut_off = False
    process.thaw()
