"""A stream's state at some position. Serving, restart and the replay tool all go through it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic

from google.protobuf.message import Message

from eventstore.errors import ApplyError, NewerFormatError
from eventstore.machine import Kind, Machine, S
from eventstore.records import ROW_OVERHEAD_BYTES, Head, Record, chain, encode_subjects
from eventstore.replies import BOOKKEEPING, ReplyTable
from eventstore.status import Code, StatusError

MAX_DECISION_BYTES = 256 << 20


class Replica(Generic[S]):
    def __init__(self, machine: Machine[S], head: Head, state: S, replies: ReplyTable) -> None:
        self.machine = machine
        self.head = head
        self.state = state
        self.replies = replies
        self._kinds: dict[str, tuple[Kind, Any]] = {
            **{name: (kind, state) for name, kind in machine.kinds.items()},
            **{name: (kind, replies) for name, kind in BOOKKEEPING.kinds.items()},
        }

    @classmethod
    def empty(cls, machine: Machine[S], identity: str) -> "Replica[S]":
        return cls(machine, Head.empty(identity), machine.initial(), ReplyTable())

    @classmethod
    def restore(cls, machine: Machine[S], head: Head, parts: Iterator[bytes]) -> "Replica[S]":
        """The inverse of `capture`, from serialized parts."""
        replies = BOOKKEEPING.restore(_parse_parts(BOOKKEEPING, head, parts))
        state = machine.restore(_parse_parts(machine, head, parts))
        return cls(machine, head, state, replies)

    def capture(self) -> Iterator[Message]:
        """The state as it is now, in parts that later events leave alone."""
        return itertools.chain(BOOKKEEPING.capture(self.replies), self.machine.capture(self.state))

    def extend(self, events: Sequence[Message], epoch: int, time: int, cause: str) -> list[Record]:
        """Number and apply new events, and return them as they must be stored.

        Any error but `ApplyError` leaves the state as it was.
        """
        position, checksum, history_bytes = self.head
        records = []
        if not cause.isprintable():  # Postgres cannot store a NUL, nor UTF-8 a lone surrogate.
            cause = ascii(cause)
        for event in events:
            name = type(event).__name__
            subjects = encode_subjects(self._kinds[name][0].subjects(event))
            payload = event.SerializeToString()
            position += 1
            history_bytes += len(payload) + ROW_OVERHEAD_BYTES
            checksum = chain(checksum, position, epoch, time, name, subjects, cause, payload)
            records.append(Record(position, epoch, time, name, subjects, cause, payload, checksum))
        if (size := history_bytes - self.head.history_bytes) > MAX_DECISION_BYTES:
            raise StatusError(
                Code.RESOURCE_EXHAUSTED,
                f"this request would journal {size:,} bytes, and the limit is "
                f"{MAX_DECISION_BYTES:,}. Send it in smaller parts.",
            )
        try:
            for event in events:
                kind, target = self._kinds[type(event).__name__]
                kind.apply(target, event)
        except Exception as error:
            raise ApplyError(f"applying {type(event).__name__} raised {error!r}.") from error
        self.head = Head(position, checksum, history_bytes)
        return records

    def replay(self, records: Iterable[Record]) -> None:
        """Apply stored events that follow the head. If reading fails, the head stays true."""
        position, checksum, history_bytes = self.head
        steps = {
            name: (kind.message.FromString, kind.apply, target)
            for name, (kind, target) in self._kinds.items()
        }
        try:
            for record in records:
                number, _, _, name, _, _, payload, stored = record
                if name not in steps:
                    raise unknown_kind(record)
                parse, apply, target = steps[name]
                apply(target, parse(payload))
                position, checksum = number, stored
                history_bytes += len(payload) + ROW_OVERHEAD_BYTES
        finally:
            self.head = Head(position, checksum, history_bytes)


def _parse_parts(machine: Machine[Any], head: Head, parts: Iterator[bytes]) -> Iterator[Message]:
    for data in parts:
        part = machine.snapshot_part.FromString(data)
        # A snapshot hides the events behind it, and with them any kind that we do not know.
        part.DiscardUnknownFields()
        if part.ByteSize() < len(data):
            raise NewerFormatError(
                f"the snapshot at position {head.position} holds state that a newer release of "
                "Perdure wrote. Upgrade Perdure to read this journal."
            )
        yield part


def decode(machine: Machine[Any], record: Record) -> Message:
    kind = machine.kinds.get(record.kind) or BOOKKEEPING.kinds.get(record.kind)
    if kind is None:
        raise unknown_kind(record)
    return kind.message.FromString(record.payload)


def unknown_kind(record: Record) -> NewerFormatError:
    return NewerFormatError(
        f"the event at position {record.position} is of kind {record.kind!r}, which a newer "
        "release of Perdure wrote. Upgrade Perdure to read this journal."
    )
