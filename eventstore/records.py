"""An event as it is stored, and the checksum that chains it to the one before."""

import functools
import json
from collections.abc import Callable, Iterable
from json.encoder import encode_basestring_ascii
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32  # The same sums as zlib's, many times as fast.

# Counted for each event on top of its payload, to stand for the other columns and the index.
ROW_OVERHEAD_BYTES = 150


class Record(NamedTuple):
    position: int
    epoch: int
    time: int  # Microseconds since 1970, by the writer's clock.
    kind: str
    subjects: str  # A JSON array of "type:name" strings.
    cause: str
    payload: bytes
    checksum: int

    def subject_list(self) -> list[str]:
        return list(json.loads(self.subjects))


# `Record._make` without its Python frame, which would be a tenth of the cost of replay.
as_record: Callable[[Iterable[object]], Record] = functools.partial(tuple.__new__, Record)


class Head(NamedTuple):
    """The end of a stream's history up to some position."""

    position: int
    checksum: int
    history_bytes: int  # Of all events so far, pruned ones included.

    @classmethod
    def empty(cls, identity: str) -> "Head":
        # Seeding the chain ties every row to its stream: a row from another one does not fit.
        return cls(0, crc32(identity.encode()), 0)


def chain(
    previous: int,
    position: int,
    epoch: int,
    time: int,
    kind: str,
    subjects: str,
    cause: str,
    payload: bytes,
) -> int:
    """The checksum of a row, which covers every column and the checksum of the row before."""
    columns = f"{position}\n{epoch}\n{time}\n{kind}\n{subjects}\n{cause}\n"
    return crc32(payload, crc32(columns.encode(), previous))


def encode_subjects(subjects: Iterable[str]) -> str:
    # ASCII escapes keep a NUL in a user's name out of Postgres, which cannot store one in text.
    return f"[{','.join(map(encode_basestring_ascii, subjects))}]"
