"""What a file of lines really holds. Compressed text is opened, and anything else is refused.

Most binary formats decode without an error in some encoding, and a tar archive does in UTF-8.
"""

import gzip
import importlib
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

_BUFFER_BYTES = 1 << 16
_UNPACK = "Unpack it, and compress each file with gzip, bzip2 or xz if you like."
_OWN_READER = "Read it with Dataset.from_shards, and a function that knows the format."


class NotTextError(Exception):
    """The message goes after the file's name."""


class _Format(NamedTuple):
    name: str
    start: bytes  # A regular expression for its first bytes.
    suffixes: tuple[str, ...]
    fix: str


_GZIP = _Format("gzip data", rb"\x1f\x8b", (".gz",), _UNPACK)
_BZIP2 = _Format("bzip2 data", rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", (".bz2",), _UNPACK)
_XZ = _Format("xz data", rb"\xfd7zXZ\0|\]\0\0", (".xz", ".lzma"), _UNPACK)
_FORMATS = (
    *(_GZIP, _BZIP2, _XZ),
    _Format("zstd data", rb"\(\xb5/\xfd|[P-_]\*M\x18", (".zst", ".zstd"), _UNPACK),
    _Format("LZ4 data", rb'\x04"M\x18', (".lz4",), _UNPACK),
    _Format("Snappy data", rb"\xff\x06\0\0sNaPpY", (".sz",), _UNPACK),
    _Format("the output of `compress`", rb"\x1f\x9d", (), _UNPACK),
    _Format("a zip archive", rb"PK(?:\x03\x04|\x05\x06)", (".zip", ".npz"), _UNPACK),
    _Format("a 7z archive", rb"7z\xbc\xaf'\x1c", (".7z",), _UNPACK),
    _Format("a RAR archive", rb"Rar!\x1a\x07", (".rar",), _UNPACK),
    _Format("a tar archive", rb".{257}ustar(?:\0|  \0)", (".tar", ".tgz"), _UNPACK),
    _Format("a NumPy array", rb"\x93NUMPY", (".npy",), "Read it with Dataset.npy."),
    _Format("a Parquet table", rb"PAR1[\0\x15]", (".parquet",), _OWN_READER),
    _Format("an Arrow table", rb"ARROW1\0|\xff{4}..\0\0", (".arrow", ".feather"), _OWN_READER),
    _Format("an Avro table", rb"Obj\x01", (".avro",), _OWN_READER),
    _Format("HDF5 data", rb"\x89HDF\r\n", (".h5", ".hdf5"), _OWN_READER),
    _Format("a SQLite database", rb"SQLite format 3\0", (), _OWN_READER),
    _Format("a pickle", rb"\x80[\x02-\x05]", (), _OWN_READER),
    _Format("a PDF document", rb"%PDF-\d\.\d\s+%[\x80-\xff]", (), _OWN_READER),
    _Format("an image", rb"\x89PNG\r\n|\xff\xd8\xff", (), _OWN_READER),
    _Format(
        "a Git LFS pointer",
        rb"version https://git-lfs\S+\s+oid sha256:",
        (),
        "Fetch the file itself with `git lfs pull`.",
    ),
)
_STARTS = re.compile(b"|".join(b"(%s)" % each.start for each in _FORMATS), re.DOTALL)
_BY_SUFFIX = {suffix: each for each in _FORMATS for suffix in each.suffixes}
# Text may hold a stray NUL. It does not start with a run of them, or with one for each letter.
_BINARY_START = re.compile(rb".{0,32}\0\0\0|\0?(?:[^\0]\0){3}", re.DOTALL)


def is_named_compressed(path: str) -> bool:
    """Splits are counted by this, so that making a dataset need not open its files."""
    return path.endswith(_GZIP.suffixes + _BZIP2.suffixes + _XZ.suffixes)


@contextmanager
def decompressed(file: io.BufferedReader, name: str) -> Iterator[io.BufferedReader]:
    """The text in a file. Its content says how to open it, but text must not pose as more."""
    found = _recognise(file)
    if found is None:
        if promised := _BY_SUFFIX.get(os.path.splitext(name)[1].lower()):
            raise NotTextError(
                f"is named as {promised.name}, but starts with {file.peek(40)[:40]!r}. "
                "Fetch the file again, or rename it if it is the text that you want."
            )
        yield file
        return
    if found not in (_GZIP, _BZIP2, _XZ):
        raise NotTextError(f"is {found.name}, not lines of text. {found.fix}")
    try:
        with _open_compressed(file, found) as stream:
            if inner := _recognise(stream):
                raise NotTextError(f"holds {inner.name}, not lines of text. {inner.fix}")
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OSError(
            f"the {found.name} is damaged or cut short ({error}). Fetch the file again."
        ) from None


def check_not_binary(head: bytes) -> None:
    """For the start of a file whose encoding has no NUL in an ordinary character."""
    if _BINARY_START.match(head):
        raise NotTextError(
            f"starts with {head[:16]!r}, which is not text. If it is UTF-16 or UTF-32 with no byte "
            'order mark, pass encoding=, such as "utf-16-le". Else use Dataset.from_shards.'
        )


def _recognise(stream: io.BufferedReader) -> _Format | None:
    match = _STARTS.match(stream.peek(512))
    return _FORMATS[match.lastindex - 1] if match and match.lastindex else None


def _open_compressed(file: io.BufferedReader, kind: _Format) -> io.BufferedReader:
    if kind is _GZIP:
        return cast(io.BufferedReader, gzip.GzipFile(fileobj=file))
    try:  # Only now, since a Python can be built without either.
        module = importlib.import_module("bz2" if kind is _BZIP2 else "lzma")
    except ImportError as error:
        raise NotTextError(f"is {kind.name}, which this Python cannot read ({error}).") from None
    if kind is _BZIP2:
        return io.BufferedReader(_Streams(file, module.BZ2Decompressor, OSError), _BUFFER_BYTES)
    return io.BufferedReader(
        _Streams(file, module.LZMADecompressor, module.LZMAError), _BUFFER_BYTES
    )


class _Streams(io.RawIOBase):
    """Compressed streams, one after another, as `cat` and parallel compressors write them.

    `bz2.open` and `lzma.open` take damage at the start of a later stream for the end of the file.
    """

    def __init__(
        self, file: io.BufferedReader, begin: Callable[[], Any], damage: type[Exception]
    ) -> None:
        self._file, self._begin, self._damage = file, begin, damage
        self._stream = begin()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data
                while not (packed := packed.lstrip(b"\0")):  # Padding may follow a stream.
                    if not (packed := self._file.read(_BUFFER_BYTES)):
                        return 0
                self._stream = self._begin()
            elif self._stream.needs_input and not (packed := self._file.read(_BUFFER_BYTES)):
                raise EOFError("it ends in the middle of a stream")
            try:
                data = self._stream.decompress(packed, len(buffer))
            except self._damage as error:
                raise EOFError(error) from None
        buffer[: len(data)] = data
        return len(data)
