"""Writing journals by hand, for histories that working servers would never leave."""

import json
from contextlib import contextmanager

from eventstore.databases.location import parse_location
from eventstore.databases.schema import events
from eventstore.hosting.store import SqlStore
from eventstore.journal import open_journal
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.worker.state import MACHINE
from tests.support.commands import perdure

SECOND = 1_000_000


class Writer:
    def __init__(self, store, machine):
        self.store, self.replica = store, store.load(machine)

    def add(self, *new, time=0, cause=""):
        self.store.append(self.replica.extend(new, self.store.claim.epoch, time, cause))

    def create(self, *handles, time=0):
        self.add(*(pb.SessionCreated(session=pb.Session(handle=h)) for h in handles), time=time)

    def snapshot(self):
        self.store.save_snapshot(self.replica.head, self.replica.capture())


@contextmanager
def writing(journal, stream="w", machine=MACHINE, **settings):
    """Writes a stream as a host would, but at times that the test chooses."""
    with open_journal(parse_location(journal)) as database:
        store = SqlStore(database, stream, machine.role, **settings)
        writer = Writer(store, machine)
        yield writer
        store.claim.release(writer.replica.head.position)


def objects(result, status=0):
    assert result.returncode == status, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def as_json(*arguments, status=0):
    return objects(perdure("replay", *arguments, "--json"), status)


def damage(journal, stream, position, harm=None):
    harm = events.update().values(payload=b"flipped") if harm is None else harm
    with open_journal(parse_location(journal)) as database, database.writing() as connection:
        connection.execute(harm.filter_by(stream=stream, position=position))
