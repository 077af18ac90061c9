"""The subjects that a journal mentions, for completing a bare name or correcting a wrong one."""

import json
from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa

from eventstore.databases.schema import events
from eventstore.errors import CorruptDatabaseError, JournalError
from eventstore.records import encode_subjects
from runtime.replay.reading import Reading
from runtime.replay.search import LONGEST_STRETCH, mentions, within
from runtime.replay.streams import Stream
from runtime.replay.words import brief, listed, suggestion

MOST_CANDIDATES = 20_000  # Of each stream, the newest first.
_WITHOUT_STORIES = ("attempt", "client", "dataset", "iteration", "reader")


def complete(reading: Reading, given: str) -> str:
    """`TYPE:NAME`, from that or from a name that only one subject has."""
    types = {*_WITHOUT_STORIES, *(t for role in reading.roles.values() for t in role.stories)}
    if ":" in given and given.partition(":")[0] in types:
        return given
    ending = encode_subjects([f":{given}"])[2:-1]
    found = sorted(s for s in _known(reading, ending) if s.partition(":")[2] == given)
    if len(found) > 1:
        raise JournalError(
            f"{brief(given)} can mean {listed(map(brief, found))}. Give one of those."
        )
    if not found:
        raise unknown(reading, given)
    return found[0]


def is_known(reading: Reading, subject: str) -> bool:
    return subject in _known(reading, encode_subjects([subject])[1:-1])


def unknown(reading: Reading, subject: str) -> JournalError:
    for stream in reading.streams:
        stream.check()  # Damage may be what hides it.
    kind, _, name = subject.partition(":")
    if kind == "split":
        hint = " Splits are numbered from 0 in each epoch, and only those asked for are recorded."
    else:
        known = _known(reading, encode_subjects([f"{kind}:"])[1:-2]) if name else set()
        known = {each for each in known if each.startswith(f"{kind}:")} or _known(reading, ":")
        hint = suggestion(subject, known)
    extent = " in the history that it keeps" if any(s.first for s in reading.streams) else ""
    extent = " in the part that can be read" if reading.problems else extent
    return JournalError(f"the journal has nothing about {brief(subject)}{extent}.{hint}")


def _known(reading: Reading, containing: str) -> set[str]:
    names = reading.names_by_identity
    known = {f"worker:{s.name}" for s in reading.streams if "worker" in s.role.stories}
    for stream in reading.streams:
        found: set[str] = set()
        for subjects in _lists(stream, containing):
            with suppress(ValueError, TypeError):  # These rows are unchecked, and may be damaged.
                found.update(map(str, json.loads(subjects)))
            if len(found) > MOST_CANDIDATES:
                break
        known |= found
    return known - {f"worker:{identity}" for identity in names}


def _lists(stream: Stream, containing: str) -> Iterator[str]:
    query = sa.select(events.c.subjects).distinct().where(mentions(containing))
    for through in range(stream.end, stream.first, -LONGEST_STRETCH):
        here = within(stream.name, through - LONGEST_STRETCH, through)
        rows = []
        with suppress(CorruptDatabaseError), stream.database.reading() as connection:
            rows = list(connection.scalars(query.where(here)))
        yield from rows
