"""What a file really holds. Compressed data is opened, and the wrong kind of data is refused.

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

from runtime.data.errors import SourceError
from runtime.data.extras import optional
from runtime.data.files.local import BUFFER_BYTES

HEAD_BYTES = 512  # Enough to tell every format.
_UNPACK = "Unpack it, and compress each file with gzip or zstd if you like."
_OWN_READER = "Read it with Dataset.from_shards, and a function that knows the format."
_TEXT_READER = "If it is text, read it with Dataset.json_lines or Dataset.text_lines."


class WrongFormatError(Exception):
    """The message goes after the file's name."""


class _Format(NamedTuple):
    name: str
    start: bytes  # A regular expression for its first bytes.
    suffixes: tuple[str, ...]
    fix: str


_GZIP = _Format("gzip data", rb"\x1f\x8b", (".gz",), _TEXT_READER)
_BZIP2 = _Format("bzip2 data", rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", (".bz2",), _TEXT_READER)
_XZ = _Format("xz data", rb"\xfd7zXZ\0|\]\0\0", (".xz", ".lzma"), _TEXT_READER)
_ZSTD = _Format("zstd data", rb"\(\xb5/\xfd|[P-_]\*M\x18", (".zst", ".zstd"), _TEXT_READER)
_LZ4 = _Format("LZ4 data", rb'\x04"M\x18', (".lz4",), _TEXT_READER)
_CODECS = _GZIP, _BZIP2, _XZ, _ZSTD, _LZ4
_TAR_READER = "Read it with Dataset.tar, or unpack it."
TAR = _Format("a tar archive", rb".{257}ustar(?:\0|  \0)", (".tar", ".tgz"), _TAR_READER)
NPY = _Format("a NumPy array", rb"\x93NUMPY", (".npy",), "Read it with Dataset.npy.")
PARQUET = _Format(
    "a Parquet table", rb"PAR1[\0\x15]", (".parquet",), "Read it with Dataset.parquet."
)
_FORMATS = (
    *(*_CODECS, TAR, NPY, PARQUET),
    _Format("Snappy data", rb"\xff\x06\0\0sNaPpY", (".sz",), _UNPACK),
    _Format("the output of `compress`", rb"\x1f\x9d", (), _UNPACK),
    _Format("a zip archive", rb"PK(?:\x03\x04|\x05\x06)", (".zip", ".npz"), _UNPACK),
    _Format("a 7z archive", rb"7z\xbc\xaf'\x1c", (".7z",), _UNPACK),
    _Format("a RAR archive", rb"Rar!\x1a\x07", (".rar",), _UNPACK),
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
    return path.endswith(tuple(suffix for codec in _CODECS for suffix in codec.suffixes))


@contextmanager
def decompressed(file: io.BufferedReader) -> Iterator[io.BufferedReader]:
    """The data in a file, which is opened by its content and not by its name."""
    if (codec := _recognise(file.peek(HEAD_BYTES))) not in _CODECS:
        yield file
        return
    try:
        with _open_compressed(file, codec) as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OSError(
            f"the {codec.name} is damaged or cut short ({error}). Fetch the file again."
        ) from None


def check_is_text(head: bytes, name: str, *, was_compressed: bool) -> None:
    """Text must not pose as more than it is, since that is how a failed download looks."""
    if found := _recognise(head):
        verb, fix = "holds" if was_compressed else "is", _UNPACK if found in _CODECS else found.fix
        raise WrongFormatError(f"{verb} {found.name}, not lines of text. {fix}")
    if not was_compressed and (promised := _BY_SUFFIX.get(os.path.splitext(name)[1].lower())):
        raise WrongFormatError(
            f"is named as {promised.name}, but starts with {head[:40]!r}. "
            "Fetch the file again, or rename it if it is the text that you want."
        )


def refusal(path: str, head: bytes, wanted: _Format, problem: object) -> SourceError:
    """For a file that could not be read as `wanted`: what it is instead, or that it is damaged."""
    found = _recognise(head)
    if found is wanted:
        said = f"is damaged or cut short ({str(problem).rstrip('.')}). Fetch the file again."
    elif not head:
        said = f"is empty, and so not {wanted.name}. Narrow the pattern, or fetch the file again."
    elif found is None:
        said = f"is not {wanted.name}: it starts with {head[:40]!r}. {_TEXT_READER}"
    else:
        said = f"is {found.name}, not {wanted.name}. {found.fix}"
    return SourceError(f"{path!r} {said}")


def check_not_binary(head: bytes) -> None:
    """For the start of a file whose encoding has no NUL in an ordinary character."""
    if _BINARY_START.match(head):
        raise WrongFormatError(
            f"starts with {head[:16]!r}, which is not text. If it is UTF-16 or UTF-32 with no byte "
            'order mark, pass encoding=, such as "utf-16-le". Else use Dataset.from_shards.'
        )


def _recognise(head: bytes) -> _Format | None:
    match = _STARTS.match(head)
    return _FORMATS[match.lastindex - 1] if match and match.lastindex else None


def _open_compressed(file: io.BufferedReader, kind: _Format) -> io.BufferedReader:
    if kind is _GZIP:
        return cast(io.BufferedReader, gzip.GzipFile(fileobj=file))
    if kind in (_ZSTD, _LZ4):
        return io.BufferedReader(_ArrowCodec(file, kind), BUFFER_BYTES)
    try:  # Only now, since a Python can be built without either.
        module = importlib.import_module("bz2" if kind is _BZIP2 else "lzma")
    except ImportError as error:
        raise WrongFormatError(
            f"is {kind.name}, which this Python cannot read ({error})."
        ) from None
    if kind is _BZIP2:
        return io.BufferedReader(_Streams(file, module.BZ2Decompressor, OSError), BUFFER_BYTES)
    return io.BufferedReader(
        _Streams(file, module.LZMADecompressor, module.LZMAError), BUFFER_BYTES
    )


class _ArrowCodec(io.RawIOBase):
    def __init__(self, file: io.BufferedReader, kind: _Format) -> None:
        arrow = optional("pyarrow", f"reading {kind.name}")
        codec = "zstd" if kind is _ZSTD else "lz4"
        self._stream = arrow.CompressedInputStream(arrow.PythonFile(file, "r"), codec)
        self._damage = OSError, arrow.ArrowException

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except self._damage as error:
            if "too much memory" in str(error):
                raise OSError("it was compressed with `zstd --long`. Do so without.") from None
            raise EOFError(error) from None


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
                    if not (packed := self._file.read(BUFFER_BYTES)):
                        return 0
                self._stream = self._begin()
            elif self._stream.needs_input and not (packed := self._file.read(BUFFER_BYTES)):
                raise EOFError("it ends in the middle of a stream")
            try:
                data = self._stream.decompress(packed, len(buffer))
            except self._damage as error:
                raise EOFError(error) from None
        buffer[: len(data)] = data
        return len(data)
