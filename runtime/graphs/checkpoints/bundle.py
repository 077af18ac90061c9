"""A checkpoint: `PREFIX.index`, and the shards `PREFIX.data-00000-of-0000N` that it points into."""

import math
import os
import secrets
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from eventstore.status import Code, StatusError
from runtime.errors import invalid, quoted
from runtime.graphs.checkpoints.index import checksum, decode_table, encode_table
from runtime.graphs.checkpoints.slices import Part
from runtime.wire import tensors
from runtime.wire.pb import checkpoint_pb2 as pb
from runtime.wire.tensors import STRING, Array, describe

# Every file's name passes through one of these before it is used. It raises to refuse.
Locate = Callable[[str], Path]


class Saved(NamedTuple):
    name: bytes
    value: Array
    part: Part | None = None


def write(prefix: str, saved: Iterable[Saved], locate: Locate = Path) -> None:
    """Both files are on disk when this returns, and neither is ever seen half written."""
    entries: dict[bytes, pb.Entry] = {}
    with _explaining(prefix), _replacing(locate(_shard(prefix, 0, 1))) as data:
        for name, value, part in saved:
            entry = _layout(value, value.shape)
            if part is not None:
                if part.shape != value.shape:
                    found = describe(value.dtype, value.shape)
                    raise invalid(f"{_named(name)} is {found}, and its slice {list(part.shape)}.")
                whole = _layout(value, part.whole)
                whole.slices.append(part.proto())
                _add(entries, name, whole)
            entry.offset = data.tell()
            entry.checksum = _write_value(data, value)
            entry.size = data.tell() - entry.offset
            _add(entries, name if part is None else part.key(name), entry)
    _write_index(prefix, entries, 1, locate)


def merge(sources: Sequence[str], prefix: str, locate: Locate) -> None:
    """Make one checkpoint of several, whose files it takes."""
    entries: dict[bytes, pb.Entry] = {}
    shards: list[Path] = []
    for checkpoint in [Checkpoint(source, locate) for source in sources]:
        numbers: dict[int, int] = {}  # A shard that holds nothing may have no file.
        for key, entry in checkpoint.entries.items():
            if not entry.slices:
                if entry.shard not in numbers:
                    numbers[entry.shard] = len(shards)
                    shards.append(checkpoint.shard(entry.shard))
                entry.shard = numbers[entry.shard]
            _add(entries, key, entry)
    with _explaining(prefix):
        locate(f"{prefix}.index").parent.mkdir(parents=True, exist_ok=True)
        for number, shard in enumerate(shards):
            shard.replace(locate(_shard(prefix, number, len(shards))))
        _write_index(prefix, entries, len(shards), locate)
        for source in set(sources) - {prefix}:
            locate(f"{source}.index").unlink()


class Checkpoint:
    def __init__(self, prefix: str, locate: Locate = Path) -> None:
        self._prefix, self._locate = prefix, locate
        with _explaining(prefix):
            table = decode_table(locate(f"{prefix}.index").read_bytes())
            self._header = pb.Header.FromString(table.pop(b""))
            self.entries = {key: pb.Entry.FromString(value) for key, value in table.items()}
        if self._header.is_big_endian:
            raise invalid(f"the checkpoint {quoted(prefix)} is from a big-endian machine.")

    def names(self) -> list[bytes]:
        return [key for key in self.entries if not key.startswith(b"\0")]

    def shard(self, number: int) -> Path:
        return self._locate(_shard(self._prefix, number, self._header.num_shards))

    def read(self, name: bytes, part: Part | None = None) -> Array:
        """Any part can be read, however the tensor was cut when it was saved."""
        if (entry := self.entries.get(name)) is None:
            message = f"the checkpoint {quoted(self._prefix)} has no {_named(name)}."
            raise StatusError(Code.NOT_FOUND, message)
        dtype, whole = tensors.dtype_of(entry.dtype), tensors.decode_shape(entry.shape) or ()
        if part is not None and part.whole != whole:
            found, wanted = describe(dtype, whole), list(part.whole)
            raise invalid(f"{_named(name)} was saved as {found}, and is asked for as {wanted}.")
        everything = Part(whole, tuple((0, size) for size in whole))
        with _explaining(self._prefix):
            if part is None and not entry.slices:
                return self._value(entry)
            stored = [Part.of(whole, each) for each in entry.slices]
            pieces = [(each, self.entries[each.key(name)]) for each in stored]
            return self._assemble(name, part or everything, pieces or [(everything, entry)])

    def _assemble(self, name: bytes, part: Part, pieces: list[tuple[Part, pb.Entry]]) -> Array:
        dtype = tensors.dtype_of(pieces[0][1].dtype)
        tensors.checked_bytes(dtype, part.shape)
        result, filled = np.empty(part.shape, dtype), 0
        for piece, entry in pieces:
            pairs = zip(part.spans, piece.spans, strict=True)
            common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs]
            if count := math.prod(map(len, common)):
                result[_within(part, common)] = self._value(entry)[_within(piece, common)]
                filled += count
        if filled != result.size:
            raise ValueError(f"its slices of {_named(name)} do not cover what is asked for")
        return result

    def _value(self, entry: pb.Entry) -> Array:
        dtype, shape = tensors.dtype_of(entry.dtype), tensors.decode_shape(entry.shape) or ()
        size = tensors.checked_bytes(dtype, shape)
        if not 0 <= entry.size <= tensors.MAX_TENSOR_BYTES or (
            dtype != STRING and entry.size != size
        ):
            raise ValueError("an entry's size does not fit its shape")
        with self.shard(entry.shard).open("rb") as file:
            file.seek(entry.offset)
            data = file.read(entry.size)
        if dtype == STRING:
            value, found = _decode_strings(data, math.prod(shape))
        else:
            value, found = np.frombuffer(data, np.uint8), checksum(memoryview(data))
        if found != entry.checksum or len(data) != entry.size:
            raise ValueError("a tensor fails its checksum")
        return value.view(dtype).reshape(shape)


def _shard(prefix: str, number: int, count: int) -> str:
    return f"{prefix}.data-{number:05}-of-{count:05}"


def _named(name: bytes) -> str:
    return f"tensor {quoted(name.decode(errors='replace'))}"


def _layout(value: Array, shape: tuple[int, ...]) -> pb.Entry:
    return pb.Entry(dtype=tensors.number_of(value.dtype), shape=tensors.encode_shape(shape))


def _within(part: Part, spans: Sequence[range]) -> tuple[slice, ...]:
    pairs = zip(part.spans, spans, strict=True)
    return tuple(slice(span.start - own.start, span.stop - own.start) for own, span in pairs)


def _add(entries: dict[bytes, pb.Entry], key: bytes, entry: pb.Entry) -> None:
    """Only the slices of one tensor may share a name."""
    first = entries.setdefault(key, entry)
    is_alike = (first.dtype, first.shape) == (entry.dtype, entry.shape)
    if not key or (first is not entry and not (first.slices and entry.slices and is_alike)):
        raise invalid(f"each tensor needs a name of its own, and {_named(key)} lacks one.")
    if first is not entry:
        first.slices.extend(entry.slices)


def _write_index(prefix: str, entries: dict[bytes, pb.Entry], shards: int, locate: Locate) -> None:
    header = pb.Header(num_shards=shards, version=pb.Header.Version(producer=1))
    table = {key: entry.SerializeToString() for key, entry in entries.items()}
    with _explaining(prefix), _replacing(locate(f"{prefix}.index")) as file:
        file.write(encode_table({b"": header.SerializeToString(), **table}))


def _write_value(file: BinaryIO, value: Array) -> int:
    """Returns its checksum. Strings have all their lengths first, with a checksum of those."""
    if value.dtype != STRING:
        file.write(data := tensors.raw_bytes(value))
        return checksum(data)
    strings = list(value.flat)
    lengths = struct.pack(f"<{len(strings)}I", *map(len, strings))
    rest = b"".join([struct.pack("<I", checksum(lengths)), *strings])
    file.write(b"".join(tensors.encode_varint(len(each)) for each in strings) + rest)
    return checksum(lengths, rest)


def _decode_strings(data: bytes, count: int) -> tuple[Array, int]:
    """And their checksum."""
    lengths, at = [], 0
    for _ in range(count):
        length, at = tensors.read_varint(data, at)
        lengths.append(length)
    found, at = checksum(struct.pack(f"<{count}I", *lengths), data[at:]), at + 4
    strings = np.empty(count, STRING)
    for number, length in enumerate(lengths):
        strings[number], at = data[at : at + length], at + length
    return strings, found


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.tempstate{secrets.randbits(63)}")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # Not every filesystem can sync a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def _explaining(prefix: str) -> Iterator[None]:
    where = f"the checkpoint {quoted(prefix)}"
    try:
        yield
    except FileNotFoundError as error:
        message = f"{where} lacks {quoted(error.filename)}. Check the path, and that it is shared."
        raise StatusError(Code.NOT_FOUND, message) from None
    except OSError as error:
        message = f"cannot use {where}: {error.strerror}."
        raise StatusError(Code.FAILED_PRECONDITION, message) from None
    except (ValueError, LookupError, DecodeError, struct.error) as error:
        reason = error if type(error) is ValueError else "its index is malformed"
        raise StatusError(Code.DATA_LOSS, f"{where} is damaged: {reason}.") from None
