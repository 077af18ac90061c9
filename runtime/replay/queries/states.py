"""State at a point, as plain data, and the differences between two."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from eventstore.errors import JournalError
from eventstore.replica import Replica
from runtime.errors import ConfigError
from runtime.replay.results import Change
from runtime.replay.roles import ROLES
from runtime.replay.roles.graphs import WORKER, label
from runtime.replay.storage.view import Entry, JournalView, Stream
from runtime.replay.text.plain import BytesSummary, TensorSummary, plain_snapshot
from runtime.replay.text.times import clock, parse_time
from runtime.replay.text.words import brief, listed, suggestion
from runtime.wire.tensors import Array

# A position, `STREAM@POSITION`, a time, "start", or "end". None is the end too.
Point = int | str | datetime | None

_PLACE = re.compile(r"(?:(.+)@)?(-?[0-9]{1,30})")


class State(NamedTuple):
    stream: str
    role: str
    position: int
    state: dict[str, Any]


def checked_point(text: str) -> str:
    """Raises `ConfigError` for what could be a point in no journal."""
    if text not in ("start", "end") and not _PLACE.fullmatch(text):
        parse_time(text)
    return text


def positions(view: JournalView, point: Point) -> dict[Stream, int]:
    """Where each stream stood. At one stream's event, the others are taken at that time."""
    streams = view.streams
    if point is None or point in ("start", "end"):
        return {stream: stream.first if point == "start" else stream.end for stream in streams}
    if (place := _PLACE.fullmatch(str(point))) is None:
        assert not isinstance(point, int)
        found = _positions_at(view, streams, time := parse_time(point))
        if time > parse_time("now"):
            view.notice(f"{clock(time)} is yet to come. For an earlier day, name the day too.")
        elif not any(found.values()):
            view.notice(f"{clock(time)} is before the first event, so the state is empty.")
        return found
    named = [stream for stream in streams if place[1] in (None, stream.name)]
    choices = listed((repr(stream.name) for stream in streams), most=20)
    if not named:
        raise JournalError(f"{point!r} names none of the streams being read, which are {choices}.")
    if len(named) > 1:
        raise ConfigError(
            f"each stream has its own positions, so write STREAM@{point}, or choose one stream "
            f"of {choices}."
        )
    stream, position = named[0], int(place[2])
    stream.check_position(position)
    entry = stream.entry_at(position) or stream.entry_at(position + 1)
    others = [other for other in streams if other is not stream]
    found = {stream: position} | (_positions_at(view, others, entry.time) if entry else {})
    return {each: found[each] for each in streams if each in found}


def positions_before(view: JournalView, entry: Entry) -> dict[Stream, int]:
    """Where each stream stood at the instant before an event."""
    others = [stream for stream in view.streams if stream is not entry.stream]
    return {entry.stream: entry.position - 1} | _positions_at(view, others, entry.time - 1)


def _positions_at(view: JournalView, streams: Iterable[Stream], time: int) -> dict[Stream, int]:
    found = {stream: stream.position_at(time) for stream in streams}
    for stream, position in found.items():
        if 0 < stream.first == position < stream.end:
            view.notice(
                f"stream {stream.name!r} was pruned, and keeps no event from before that time. "
                f"Its earliest state, at position {position}, stands in."
            )
    return found


def states(view: JournalView, point: Point) -> Iterator[State]:
    for stream, position in positions(view, point).items():
        with view.deferring_problems():
            yield state_of(stream, stream.replica_at(position))


def state_of(stream: Stream, replica: Replica[Any]) -> State:
    machine, as_plain = stream.machine, ROLES[stream.machine.role].plain_state
    state = as_plain(replica.state) if as_plain else plain_snapshot(machine.capture(replica.state))
    return State(stream.name, machine.role, replica.head.position, state)


def is_table(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_row, value))


def diff(view: JournalView, before: Point, after: Point) -> Iterator[Change]:
    old, new = positions(view, before), positions(view, after)
    for stream in (each for each in old if each in new and old[each] != new[each]):
        with view.deferring_problems():
            a, b = (state_of(stream, stream.replica_at(at[stream])).state for at in (old, new))
            for path, was, now in _differences("", a, b):
                yield Change(stream=stream.name, path=path, before=was, after=now)


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and not isinstance(value, BytesSummary | TensorSummary)


def _differences(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if old == new:
        return
    if _is_row(old) and _is_row(new):
        for name in old | new:
            inner = f"{path}.{brief(name)}" if path else name
            yield from _differences(inner, old.get(name), new.get(name))
    elif is_table(old) and is_table(new):
        old, new = _by_key(old, new)
        for key in old | new:
            yield from _differences(f"{path}[{key}]", old.get(key), new.get(key))
    else:
        yield path, old, new


def _by_key(*tables: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row is known by its first values: as few as tell the rows of each table apart."""
    leaves = [[list(_leaves(row)) for row in table] for table in tables]
    for count in range(1, 5):
        keyed = [
            {", ".join(key[:count]): row for key, row in zip(keys, table, strict=True)}
            for keys, table in zip(leaves, tables, strict=True)
        ]
        if list(map(len, keyed)) == list(map(len, tables)):
            return keyed
    return [{str(number): row for number, row in enumerate(table)} for table in tables]


def _leaves(row: dict[str, Any]) -> Iterator[str]:
    for value in row.values():
        yield from _leaves(value) if _is_row(value) else [brief(value)]


def value_at(view: JournalView, name: str, point: Point) -> tuple[Stream, int, Array]:
    """A variable's value, with the stream and position that it is from."""
    found, known = [], []
    for stream, position in positions(view, point).items():
        if stream.machine.role == WORKER:
            replica = stream.replica_at(position)
            for each, table in replica.state.graphs.variables.items():
                known.append(label(each))
                if name in (each.name, label(each)):
                    found.append((label(each), stream, replica.head.position, table.array))
    found = [each for each in found if each[0] == name] or found
    if not found:
        near = suggestion(name, known)
        raise JournalError(f"the journal has no variable {brief(name)} at that point.{near}")
    if len(found) > 1:
        choices = listed(f"{brief(full)} on {stream.name}" for full, stream, _, _ in found)
        raise JournalError(f"{brief(name)} can mean {choices}. Give its full name, or its stream.")
    _, stream, position, array = found[0]
    return stream, position, np.array(array)
