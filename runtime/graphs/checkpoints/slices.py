"""The part of a large tensor that one shard of a partitioned variable holds."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from runtime.errors import invalid, quoted
from runtime.wire.pb import checkpoint_pb2 as pb

_ALL = -1


class Part(NamedTuple):
    whole: tuple[int, ...]  # The shape of the large tensor.
    extents: tuple[tuple[int, int], ...]  # A start and a length for each dimension.

    @classmethod
    def parse(cls, text: str) -> Self:
        """From TensorFlow's spelling: `64 8 32,32:-` is the second half of 64 rows of 8."""
        try:
            *sizes, spans = text.split(" ")
            pairs = (f"0,{_ALL}" if each == "-" else each for each in spans.split(":"))
            extents = tuple((int(a), int(b)) for a, b in (pair.split(",") for pair in pairs))
            part = cls(tuple(map(int, sizes)), extents)
            spanned = zip(part.spans, part.whole, strict=True)
            if all(0 <= span.start <= span.stop <= size for span, size in spanned):
                return part
        except ValueError:
            pass
        raise invalid(f"{quoted(text)} is not a shape and a slice of it, such as '64 8 32,32:-'.")

    @classmethod
    def of(cls, whole: Sequence[int], proto: pb.Slice) -> Self:
        extents = ((e.start, e.length if e.HasField("length") else _ALL) for e in proto.extent)
        return cls(tuple(whole), tuple(extents))

    @property
    def spans(self) -> list[range]:
        return [
            range(start, size if length == _ALL else start + length)
            for (start, length), size in zip(self.extents, self.whole, strict=True)
        ]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.spans))

    def proto(self) -> pb.Slice:
        extents = (
            pb.Slice.Extent(start=s, length=None if n == _ALL else n) for s, n in self.extents
        )
        return pb.Slice(extent=extents)

    def key(self, name: bytes) -> bytes:
        """Of its entry in the index, in an encoding whose bytes sort as its values do."""
        escaped = b"".join({0: b"\0\xff", 255: b"\xff\0"}.get(c, bytes([c])) for c in name)
        numbers = (_ordered(number) for extent in self.extents for number in extent)
        rank = bytes([1, len(self.extents)]) if self.extents else b"\0"
        return b"".join([b"\0", escaped, b"\0\1", rank, *numbers])


def _ordered(number: int) -> bytes:
    size = max(number, ~number).bit_length() // 7 + 1
    return (number % (1 << 8 * size) ^ ((1 << size) - 1) << 7 * size).to_bytes(size)
