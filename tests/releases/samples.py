"""One small journal with as many kinds of event as the tests' own journals hold between them."""

from contextlib import suppress
from typing import NamedTuple

from eventstore.databases.schema import events, streams
from eventstore.errors import JournalError
from eventstore.history.allowance import DEFAULT_RETAIN_BYTES
from eventstore.history.reader import StreamReader
from eventstore.hosting.compaction import compact
from eventstore.journal import list_streams, open_journal
from runtime.replay.roles import ROLES

MAX_EVENTS, MAX_BYTES = 2000, 200_000  # Of one stream.


class Sample(NamedTuple):
    info: object
    records: list
    kinds: set


def write_samples(folder, path):
    """Each stream gets a snapshot at its end, which fixes the state that its events must give."""
    chosen = _covering(list(_samples(folder)))
    with open_journal(path) as database:
        for number, (info, records, _) in enumerate(chosen):
            name = f"{info.role}/{number}"
            with database.writing() as connection:
                row = info._replace(name=name, owner_key=0, database_run="")
                connection.execute(streams.insert(), row._asdict())
                rows = [{**record._asdict(), "stream": name} for record in records]
                connection.execute(events.insert(), rows)
            compact(database, name, ROLES[info.role].machine, DEFAULT_RETAIN_BYTES)
    return set().union(*(sample.kinds for sample in chosen))


def _samples(folder):
    for path in sorted(folder.rglob("*.db")):
        # Tests leave damaged journals too, and files that are none.
        with suppress(JournalError), open_journal(path, read_only=True) as database:
            for info in list_streams(database):
                reader = StreamReader(database, info.name)
                if info.role in ROLES and not info.pruned_through:
                    yield from _if_small(info, reader)


def _if_small(info, reader):
    if reader.last_position() <= MAX_EVENTS:
        records = list(reader.records(reader.start()))
        if sum(len(record.payload) for record in records) <= MAX_BYTES:
            reader.load(ROLES[info.role].machine)  # Refuses kinds that a test made up.
            yield Sample(info, records, {(info.role, record.kind) for record in records})


def _covering(samples):
    chosen, missing = [], set().union(*(sample.kinds for sample in samples))
    while missing:
        chosen.append(max(samples, key=lambda s: (len(s.kinds & missing), -len(s.records))))
        missing -= chosen[-1].kinds
    return chosen
