"""Finding the few events that matter among millions, by letting the database pass over the rest.

Each event found is checked against the stored checksum of the one before it, and each stretch of
positions is checked for gaps. Where anything is amiss, the stretch is read in full instead, which
names the damage. It takes a `Checker` to notice a change to an event that is passed over.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from google.protobuf.message import DecodeError

from eventstore.databases.schema import events
from eventstore.errors import CorruptDatabaseError
from eventstore.history.reader import PAGE_BYTES, StreamReader
from eventstore.machine import Machine
from eventstore.records import Record, as_record, chain, encode_subjects
from eventstore.replica import decode

# A stretch is one statement, so it is bounded. The first is short, as one event may be enough.
_FIRST_STRETCH = 512
LONGEST_STRETCH = 1 << 15
_ROWS_PER_FETCH = 900  # Old builds of SQLite allow 999 variables.
_MOST_PATTERNS = 16
_TESTED_TOGETHER = 256
_MOST_TESTED_BYTES = 1024  # A stretch's payloads are in memory together, so larger ones wait.

# An event's position and size, and how many routine ones were passed over just before it.
_Wanted = tuple[int, int, int]


def _as_stored(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """With no conversion, since damage can change the type of a SQLite value."""
    return sa.type_coerce(column, sa.types.NullType())


_before = events.alias("before")
_FETCH = (
    sa.select(
        sa.select(_before.c.checksum)
        .where(_before.c.stream == events.c.stream, _before.c.position == events.c.position - 1)
        .scalar_subquery(),
        *(_as_stored(events.c[name]) for name in Record._fields),
    )
    .where(events.c.stream == sa.bindparam("stream"))
    .where(events.c.position.in_(sa.bindparam("positions", expanding=True)))
    .order_by(events.c.position)
)


@dataclass(frozen=True, kw_only=True)
class Search:
    """A query for events: those that fit any of `subjects`, `kinds`, `filters` and `later_than`."""

    subjects: Collection[str] = ()
    among: Collection[str] = ()  # If given, only these kinds are found by their subjects.
    kinds: Collection[str] = ()
    # For each of these kinds, a test of the message has the only say.
    filters: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    later_than: int | None = None
    # By kind, tests for events of no interest in themselves. Of a run of those, all but the first
    # and the last may be passed over, and only counted.
    routine: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    # A short cut: tests of many payloads together, which pass only if each is routine.
    all_routine: Mapping[str, Callable[[list[bytes]], bool]] = field(default_factory=dict)

    def condition(self) -> sa.ColumnElement[bool]:
        """Lets through all that `fits` does, and perhaps more."""
        kind, terms = events.c.kind, list[sa.ColumnElement[bool]]()
        if self.kinds or self.filters:
            terms.append(kind.in_([*self.filters, *self.kinds]))
        if self.subjects:
            about = sa.or_(*(mentions(encode_subjects([s])[1:-1]) for s in self.subjects))
            about = about if len(self.subjects) <= _MOST_PATTERNS else sa.true()
            terms.append(kind.in_(list(self.among)) & about if self.among else about)
        if self.later_than is not None:
            terms.append(events.c.time > self.later_than)
        return sa.or_(sa.false(), *terms)

    def fits(self, record: Record, machine: Machine[Any]) -> bool:
        if record.kind in self.filters:
            return bool(self.filters[record.kind](decode(machine, record)))
        if record.kind in self.kinds:
            return True
        if self.later_than is not None and record.time > self.later_than:
            return True
        if self.among and record.kind not in self.among:
            return False
        return any(subject in self.subjects for subject in json.loads(record.subjects))


def mentions(text: str) -> sa.ColumnElement[bool]:
    # Cut short, since SQLite limits the length of a pattern.
    literal = re.sub("[%_!]", r"!\g<0>", text[:500])
    return events.c.subjects.like(f"%{literal}%", escape="!")


def stretches(after: int, through: int) -> Iterator[tuple[int, int]]:
    length = _FIRST_STRETCH
    while after < through:
        yield after, min(after + length, through)
        after, length = after + length, min(4 * length, LONGEST_STRETCH)


def within(stream: str, after: int, through: int) -> sa.ColumnElement[bool]:
    return (events.c.stream == stream) & events.c.position.between(after + 1, through)


class Searcher:
    def __init__(self, reader: StreamReader, machine: Machine[Any], search: Search) -> None:
        self._reader = reader
        self._machine = machine
        self._search = search
        self._tests = {
            kind: (machine.kinds[kind].message.FromString, test, kind in search.filters)
            for kind, test in {**search.routine, **search.filters}.items()
            if kind in machine.kinds
        }
        size = sa.func.length(events.c.payload)
        is_tested = events.c.kind.in_(list(self._tests)) & (size <= _MOST_TESTED_BYTES)
        tested = _as_stored(sa.case((is_tested, events.c.payload))) if self._tests else sa.null()
        columns = events.c.position, size, events.c.kind, tested
        self._candidates = sa.select(*columns).where(search.condition())

    def find(self, after: int, through: int) -> Iterator[tuple[Record, int]]:
        """The events of one stretch that fit, each with the number passed over just before it."""
        with suppress(_DamagedRowsError, CorruptDatabaseError, DecodeError, TypeError):
            for page in _pages(self._wanted(self._candidates_in(after, through))):
                for record in self._fetch(list(page)):
                    if self._search.fits(record, self._machine):
                        yield record, page[record.position]
                    after = record.position
            return
        for record in self._reader.records(self._reader.head_at(after), through):
            if self._search.fits(record, self._machine):
                yield record, 0

    def _candidates_in(self, after: int, through: int) -> Sequence[Any]:
        here = within(self._reader.name, after, through)
        with self._reader.database.reading() as connection:
            query = self._candidates.where(here).order_by(events.c.position)
            with connection.execute(query) as result:
                rows = result.cursor.fetchall()  # Wrapping each row would cost a tenth more.
            # Counted second, so that pruning cannot slip in between the two unseen.
            if connection.scalar(sa.select(sa.func.count()).where(here)) != through - after:
                raise _DamagedRowsError
        return rows

    def _wanted(self, rows: Sequence[Any]) -> Iterator[_Wanted | None]:
        """At a None, the events so far must be handed on: a test may depend on what they hold."""
        run, last = 0, (0, 0)  # Of routine events.
        has_untested = False
        for start in range(0, len(rows), _TESTED_TOGETHER):
            group = rows[start : start + _TESTED_TOGETHER]
            if run and self._are_routine(group):
                run, last = run + len(group), (group[-1][0], group[-1][1])
                continue
            for position, size, kind, payload in group:
                is_routine = False
                if payload is None:
                    has_untested |= kind in self._search.routine
                else:
                    if has_untested:
                        has_untested = False
                        yield None
                    parse, test, is_filter = self._tests[kind]
                    passes = test(parse(payload))
                    if is_filter and not passes:
                        continue
                    is_routine = bool(passes) and not is_filter
                if is_routine and run:
                    run, last = run + 1, (position, size)
                    continue
                if run > 1:
                    yield *last, run - 2
                run = int(is_routine)
                yield position, size, 0
        if run > 1:
            yield *last, run - 2

    def _are_routine(self, rows: Sequence[Any]) -> bool:
        if (test := self._search.all_routine.get(rows[0][2])) is None:
            return False
        _, _, kinds, payloads = zip(*rows, strict=True)
        return len(set(kinds)) == 1 and None not in payloads and test(list(payloads))

    def _fetch(self, positions: list[int]) -> Iterator[Record]:
        with self._reader.database.reading() as connection:
            values = {"stream": self._reader.name, "positions": positions}
            rows = connection.execute(_FETCH, values).all()
        if len(rows) != len(positions):
            raise _DamagedRowsError
        for row in rows:
            before, record = row[0], as_record(row[1:])
            if before is None:
                before = self._reader.head_at(record.position - 1).checksum
            if chain(before, *record[:-1]) != record.checksum:
                raise _DamagedRowsError
            yield record


def _pages(wanted: Iterator[_Wanted | None]) -> Iterator[dict[int, int]]:
    page, page_bytes = {}, 0
    for each in wanted:
        if each is not None:
            position, size, passed_over = each
            page[position] = passed_over
            page_bytes += size
        if page and (each is None or len(page) == _ROWS_PER_FETCH or page_bytes > PAGE_BYTES):
            yield page
            page, page_bytes = {}, 0
    if page:
        yield page


class _DamagedRowsError(Exception):
    """The rows of a stretch are not as they were written."""
