"""One process's unreliable way to a real database. The real store runs on top of it.

Each statement or transaction takes no virtual time, and others run only in the pause before it.
"""

from contextlib import contextmanager
from time import sleep as real_sleep

from eventstore.errors import DiskFullError, OutageError
from tests.simulation.weather import strikes


class FaultyDatabase:
    def __init__(self, world, process):
        self.is_cut_off = False
        self.owner = None
        self._world, self._process, self._real = world, process, world.database

    def __getattr__(self, name):
        return getattr(self._real, name)

    @contextmanager
    def reading(self):
        self.approach()
        with self._real.reading() as connection:
            yield connection

    @contextmanager
    def writing(self):
        with self.committing(), self._real.writing() as connection:
            yield connection
            self._world.checker.see_owners(connection)

    def update(self, statement):
        with self.committing():
            changed = self._real.update(statement)
            with self._real.reading() as connection:
                self._world.checker.see_owners(connection)
        return changed

    def read_events(self, *arguments):
        self.approach()
        return self._real.read_events(*arguments)

    def reclaim_space(self, spare_bytes=0):
        """Left out: it changes no row, and how long it pauses depends on earlier runs."""

    def connect_owner(self, key):
        self.owner = _FaultyOwner(self._world, self._process, self, key)
        return self.owner

    def approach(self):
        random = self._process.random
        is_slow = self.strikes("slow_statements")
        self._world.scheduler.fiber.wait(random.uniform(0, 1.5 if is_slow else 0.004))
        if self.is_cut_off or self.strikes("failed_statements"):
            raise OutageError("the database is away.")

    @contextmanager
    def committing(self):
        self.approach()
        if self.strikes("full_disks"):
            raise DiskFullError("the journal")
        yield
        if self.strikes("crashes_at_commits"):
            self._world.scheduler.note(f"{self._process.name} dies at a commit")
            self._process.kill()
        self._world.scheduler.fiber.wait(self._process.random.uniform(0, 0.01))
        if self.strikes("ambiguous_commits"):
            raise OutageError("the connection broke before the commit was confirmed.")

    def strikes(self, fault):
        return strikes(self._world, self._process.random, fault)


class _FaultyOwner:
    def __init__(self, world, process, database, key):
        self.key = key
        self._world, self._process, self._database = world, process, database
        self._real = world.database.connect_owner(key)
        self._run = None  # The database's, while we hold our lock in it.

    def append(self, stream, epoch, records):
        world = self._world

        def land(connection):
            if is_committed := connection.append(stream, epoch, records):
                world.checker.committed(self._process, stream, records)
            return is_committed

        def land_late():
            try:
                land(world.courier)
            except OutageError:
                world.scheduler.note(f"a late commit of {self._process.name} is a duplicate")

        if self._database.strikes("freezes_before_commits"):
            world.servers[stream].freeze(self._process)
        with self._database.committing():
            if world.is_remote and self._database.strikes("late_commits"):
                delay = self._process.random.choice([0.02, 0.2, 4]) * self._process.random.random()
                world.scheduler.after(delay, land_late)
                raise OutageError("the connection broke with the commit on its way.")
            self.show_presence()
            return land(self._real)

    def confirm(self, stream, record):
        with self._database.committing():
            self.show_presence()
            return self._real.confirm(stream, record)

    def show_presence(self):
        if self._run is None:
            if self._database.is_cut_off:
                raise OutageError("the database is away.")
            self._run = self._real.show_presence()
        return self._run

    def close(self):
        self._real.close()
        # Postgres frees the lock a moment later, which must not depend on the machine's load.
        while self._run is not None and not self._world.database.owner_has_died(
            self.key, self._run
        ):
            real_sleep(0.001)
        self._run = None
