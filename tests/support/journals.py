import secrets
from contextlib import contextmanager

import psycopg

from eventstore.databases.location import parse_location
from eventstore.history.reader import StreamReader
from eventstore.journal import open_journal
from eventstore.replica import decode


@contextmanager
def reading(journal, stream):
    with open_journal(parse_location(journal), read_only=True) as database:
        yield StreamReader(database, stream)


def events_of(journal, stream, machine, kind=None):
    """The stream's events as messages, all of them or those of one class."""
    with reading(journal, stream) as reader:
        events = [decode(machine, record) for record in reader.records(reader.start())]
    return [event for event in events if kind is None or isinstance(event, kind)]


def state_of(journal, stream, machine):
    with reading(journal, stream) as reader:
        return reader.load(machine).state


def create_database(server):
    """Make an empty database on a `ScratchPostgres`, and return its URL."""
    name = f"journal{secrets.token_hex(6)}"
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return server.url(name)
