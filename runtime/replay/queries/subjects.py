"""The subjects that a journal mentions, for completing a bare name or correcting a wrong one."""

import json
from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa

from eventstore.databases.schema import events
from eventstore.errors import CorruptDatabaseError, JournalError
from eventstore.records import encode_subjects
from runtime.replay.roles import ROLES
from runtime.replay.storage.search import LONGEST_STRETCH, mentions, within
from runtime.replay.storage.view import JournalView, Stream
from runtime.replay.text.words import brief, listed, suggestion

MOST_CANDIDATES = 20_000  # Of each stream, the newest first.
_WITHOUT_STORIES = ("attempt", "client", "dataset", "iteration", "reader", "store")


def complete(view: JournalView, given: str) -> str:
    """`TYPE:NAME`, from that or from a name that only one subject has."""
    types = {*_WITHOUT_STORIES, *(t for role in ROLES.values() for t in role.stories)}
    if ":" in given and given.partition(":")[0] in types:
        return given
    ending = encode_subjects([f":{given}"])[2:-1]
    found = sorted(s for s in _known(view, ending) if s.partition(":")[2] == given)
    if f"run:{given}" in found:  # Its store has the same name, and no story.
        found = [subject for subject in found if not subject.startswith("store:")]
    if len(found) > 1:
        raise JournalError(
            f"{brief(given)} can mean {listed(map(brief, found))}. Give one of those."
        )
    if not found:
        raise unknown(view, given)
    return found[0]


def is_known(view: JournalView, subject: str) -> bool:
    return subject in _known(view, encode_subjects([subject])[1:-1])


def unknown(view: JournalView, subject: str) -> JournalError:
    for stream in view.streams:
        stream.check()  # Damage may be what hides it.
    kind, _, name = subject.partition(":")
    if kind == "split":
        hint = " Splits are numbered from 0 in each epoch, and only those asked for are recorded."
    else:
        known = _known(view, encode_subjects([f"{kind}:"])[1:-2]) if name else set()
        known = {each for each in known if each.startswith(f"{kind}:")} or _known(view, ":")
        hint = suggestion(subject, known)
    extent = " in the history that it keeps" if any(s.first for s in view.streams) else ""
    extent = " in the part that can be read" if view.problems else extent
    return JournalError(f"the journal has nothing about {brief(subject)}{extent}.{hint}")


def _known(view: JournalView, containing: str) -> set[str]:
    names = view.names_by_identity
    known = {f"worker:{s.name}" for s in view.streams if "worker" in ROLES[s.machine.role].stories}
    for stream in view.streams:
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
