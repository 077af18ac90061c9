"""Text and JSON Lines files, as people save them.

A plain file is cut every `split_bytes`, and a line belongs to the split in which it starts. Lines
end as they do for Python's `open`: at LF, CRLF or CR. A byte order mark overrides the encoding.
"""

import bisect
import codecs
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import IO, Any, cast

from runtime.data.errors import SourceError
from runtime.data.pipeline.files import File
from runtime.data.pipeline.sources import (
    SPLIT_SHIFT,
    Item,
    Streamed,
    Tracker,
    fingerprint_files,
    map_parts,
)
from runtime.wire.pb.data_pb2 import SourceMap

MAX_LINE_BYTES = 64 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_MARKS = {  # UTF-32's come first, because one of them begins with UTF-16's.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


class _BadLineError(Exception):
    """The message goes after the file's name and line number."""


class TextLines(Streamed):
    kind = "text lines"

    def __init__(self, files: Sequence[File], split_bytes: int, encoding: str, errors: str) -> None:
        codecs.lookup_error(errors)
        self._files = files
        self._split_bytes = split_bytes
        self._encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        self._errors = errors
        counts = (1 if f.path.endswith(".gz") else -(-f.size // split_bytes) for f in files)
        self._starts = [0, *itertools.accumulate(counts)]
        self.splits = self._starts[-1]

    def fingerprint(self) -> str:
        return f"{self.kind} of {fingerprint_files(self._files)}, cut at {self._split_bytes}"

    def name_split(self, split: int) -> str:
        file, part = self._find(split)
        return repr(file.path) + (f" from byte {part * self._split_bytes:,}" if part else "")

    def locate(self, index: int) -> str:
        split, place = divmod(index, 1 << SPLIT_SHIFT)
        file, part = self._find(split)
        try:
            # Only now are the lines before this split counted: it can mean reading a lot.
            earlier = sum(1 for p in range(part) for _ in self._lines(file, p, "replace"))
        except (OSError, SourceError, _BadLineError):
            return f"{self.name_split(split)}, line {place + 1}"
        return f"{file.path!r}, line {earlier + place + 1}"

    def source_map(self) -> SourceMap:
        starts = (start << SPLIT_SHIFT for start in self._starts)
        described = map_parts("lines", [file.path for file in self._files], starts)
        described.split_bytes = self._split_bytes
        return described

    def read(self, split: int, tracker: Tracker) -> Iterator[Item]:
        file, part = self._find(split)
        index = tracker.record = split << SPLIT_SHIFT
        file.check_unchanged()
        try:
            with closing(self._lines(file, part, self._errors)) as lines:
                for line in lines:
                    for value in self._parse(line):
                        yield (index,), value
                    index = tracker.record = index + 1
        except (_BadLineError, UnicodeError, OSError, EOFError, zlib.error) as error:
            raise SourceError(f"{self.locate(index)}: {self._explain(error)}", index) from None
        if (part + 1) * self._split_bytes < file.size:
            tracker.lines_end = index

    def _parse(self, line: str) -> Sequence[Any]:
        return (line,)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, UnicodeDecodeError):
            return (
                f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}. "
                'Pass the file\'s encoding=, or errors="replace".'
            )
        if isinstance(error, gzip.BadGzipFile | EOFError | zlib.error):
            return f"the gzip data is damaged or cut short ({error}). Fetch the file again."
        return str(error)

    def _find(self, split: int) -> tuple[File, int]:
        number = bisect.bisect_right(self._starts, split) - 1
        return self._files[number], split - self._starts[number]

    def _lines(self, file: File, part: int, errors: str) -> Any:
        with file.open() as plain:
            zipped = plain.peek(2).startswith(_GZIP_MAGIC)
            stream = cast(io.BufferedReader, gzip.GzipFile(fileobj=plain)) if zipped else plain
            head = stream.peek(4)
            encoding = next((e for m, e in _MARKS.items() if head.startswith(m)), self._encoding)
            wide = not "\r\n".encode(encoding).endswith(b"\r\n")
            whole = zipped or wide or file.path.endswith(".gz")
            if whole and part > 0:
                return  # It cannot be entered in the middle, so its first split has it all.
            if wide:
                yield from _wide_lines(stream, encoding, errors)
                return
            start = part * self._split_bytes
            for raw in _raw_lines(stream, start, None if whole else start + self._split_bytes):
                yield raw.decode(encoding, errors)


class JsonLines(TextLines):
    kind = "JSON lines"

    def _parse(self, line: str) -> Sequence[Any]:
        # Files that were joined with `cat` have byte order marks inside them too.
        line = line.removeprefix("\ufeff")
        try:
            return (json.loads(line),) if line.strip() else ()
        except json.JSONDecodeError as error:
            raise _BadLineError(
                f"not valid JSON at column {error.colno} ({error.msg}). "
                "Each line must hold one whole JSON value."
            ) from None


def _raw_lines(stream: IO[bytes], start: int, stop: int | None) -> Iterator[bytes]:
    if start:
        stream.seek(start - 1)
        start += len(stream.readline(MAX_LINE_BYTES + 1)) - 1
    while (stop is None or start < stop) and (raw := stream.readline(MAX_LINE_BYTES + 1)):
        _check_length(raw)
        yield from (raw if start else raw.removeprefix(codecs.BOM_UTF8)).splitlines()
        start += len(raw)


def _wide_lines(stream: IO[bytes], encoding: str, errors: str) -> Iterator[str]:
    with io.TextIOWrapper(stream, encoding, errors) as text:
        while line := text.readline(MAX_LINE_BYTES + 1):
            _check_length(line)
            yield line.removesuffix("\n")


def _check_length(line: bytes | str) -> None:
    if len(line) > MAX_LINE_BYTES:
        raise _BadLineError(
            f"the line is longer than {MAX_LINE_BYTES >> 20} MiB. Is this a text file?"
        )
