"""A checkpoint's index, which is a sorted table in LevelDB's format, with no compression."""

import struct
from collections.abc import Iterator, Mapping, Sequence

import google_crc32c

from runtime.wire.tensors import encode_varint, read_varint

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
_ENTRIES_PER_BLOCK = 256
_CHECKED_AT_ONCE = 1 << 20


def checksum(*parts: bytes | memoryview) -> int:
    """CRC-32C, rotated and shifted as LevelDB stores it."""
    crc = 0
    for part in parts:
        for at in range(0, len(part), _CHECKED_AT_ONCE):  # The library takes only bytes.
            crc = google_crc32c.extend(crc, bytes(part[at : at + _CHECKED_AT_ONCE]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def encode_table(table: Mapping[bytes, bytes]) -> bytes:
    rows, data, blocks = sorted(table.items()), bytearray(), list[tuple[bytes, bytes]]()
    for at in range(0, len(rows), _ENTRIES_PER_BLOCK):
        block = rows[at : at + _ENTRIES_PER_BLOCK]
        blocks.append((block[-1][0], _append_block(data, block)))
    places = _append_block(data, []) + _append_block(data, blocks)
    return bytes(data) + places.ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC


def decode_table(data: bytes) -> dict[bytes, bytes]:
    """Raises `ValueError` or `IndexError` if it is damaged."""
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ValueError("it is cut short, or is no checkpoint")
    footer = data[-_FOOTER_BYTES:]
    _, at = read_varint(footer, read_varint(footer, 0)[1])
    return dict(row for _, place in _rows(data, footer[at:]) for row in _rows(data, place))


def _append_block(data: bytearray, rows: Sequence[tuple[bytes, bytes]]) -> bytes:
    """Returns its place. Keys share no prefixes, so a search may start at any of them."""
    block, starts = bytearray(), []
    for key, value in rows:
        starts.append(len(block))
        block += b"\0" + encode_varint(len(key)) + encode_varint(len(value)) + key + value
    starts = starts or [0]
    block += struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
    place = encode_varint(len(data)) + encode_varint(len(block))
    block.append(0)  # Not compressed.
    data += block + struct.pack("<I", checksum(bytes(block)))
    return place


def _rows(data: bytes, place: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset, at = read_varint(place, 0)
    end = offset + read_varint(place, at)[0]
    block, key, at = data[offset:end], b"", 0
    if data[end : end + 5] != b"\0" + struct.pack("<I", checksum(block, b"\0")):
        raise ValueError("a block of its index fails its checksum")
    while at < len(block) - 4 * (1 + int.from_bytes(block[-4:], "little")):
        shared, at = read_varint(block, at)
        fresh, at = read_varint(block, at)
        size, at = read_varint(block, at)
        key, at = key[:shared] + block[at : at + fresh], at + fresh + size
        yield key, block[at - size : at]
