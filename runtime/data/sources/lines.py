"""Text and JSON Lines files, as people save them.

A plain file is cut every `split_bytes`, and a line belongs to the split in which it starts. Lines
end as they do for Python's `open`: at LF, CRLF or CR. A byte order mark overrides the encoding.
"""

import bisect
import codecs
import functools
import io
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import IO, Any

from runtime.data.errors import SourceError
from runtime.data.files import formats
from runtime.data.files.finding import AnyFile
from runtime.data.files.local import BUFFER_BYTES, Extent
from runtime.data.files.remote import RemoteFile
from runtime.data.sources.base import (
    SPLIT_SHIFT,
    Block,
    BlockLimit,
    Item,
    Streamed,
    Tracker,
    fingerprint_files,
    gathered,
    map_parts,
)
from runtime.wire.pb.data_pb2 import SourceMap

MAX_LINE_BYTES = 64 << 20  # Without its ending.
_ENDING_AND_MARK_BYTES = len(b"\r\n" + codecs.BOM_UTF8)
_SKIP_BYTES = 1 << 20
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
    _checks_suffix = False  # For a pipeline that 0.1.0 pickled, which read plain text named .gz.

    def __init__(
        self, files: Sequence[AnyFile], split_bytes: int, encoding: str, errors: str
    ) -> None:
        codecs.lookup_error(errors)
        self._files = files
        self._split_bytes = split_bytes
        self._encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        self._errors = errors
        self._checks_suffix = True
        counts = (1 if formats.is_named_compressed(f.path) else self._pieces(f) for f in files)
        self._starts = [0, *itertools.accumulate(counts)]
        self.splits = self._starts[-1]

    def fingerprint(self) -> str:
        # 0.1.0 cut all but .gz files by size. Its states must not pass for those of other splits.
        is_recut = any(
            end - start != self._pieces(file) and not file.path.endswith(".gz")
            for file, (start, end) in zip(
                self._files, itertools.pairwise(self._starts), strict=True
            )
        )
        cut = f"cut at {self._split_bytes}{' unless compressed' if is_recut else ''}"
        return f"{self.kind} of {fingerprint_files(self._files)}, {cut}"

    @property
    def sizes(self) -> Sequence[int]:  # type: ignore[override]
        """Compressed text counts as four times its size, to be comparable with plain text."""
        sizes: list[int] = []
        for file in self._files:
            if formats.is_named_compressed(file.path):
                sizes.append(4 * file.size)
            else:
                whole, rest = divmod(file.size, self._split_bytes)
                sizes += [self._split_bytes] * whole + [rest] * (rest > 0)
        return sizes

    def name_split(self, split: int) -> str:
        file, part = self._find(split)
        return repr(file.path) + (f" from byte {part * self._split_bytes:,}" if part else "")

    def locate(self, index: int) -> str:
        split, place = divmod(index, 1 << SPLIT_SHIFT)
        file, part = self._find(split)
        try:
            # Only now are the lines before this split counted: it can mean reading a lot.
            earlier = sum(1 for p in range(part) for _ in self._lines(file, p, "replace"))
        except (OSError, SourceError, _BadLineError, formats.WrongFormatError):
            return f"{self.name_split(split)}, line {place + 1}"
        return f"{file.path!r}, line {earlier + place + 1}"

    def source_map(self) -> SourceMap:
        starts = (start << SPLIT_SHIFT for start in self._starts)
        described = map_parts("lines", [file.path for file in self._files], starts)
        described.split_bytes = self._split_bytes
        return described

    def read(self, split: int, tracker: Tracker) -> Iterator[Item]:
        with self._explaining(tracker):
            for index, line in self._numbered_lines(split, tracker):
                for value in self._parse(line, tracker):
                    yield (index,), value

    def blocks(self, split: int, tracker: Tracker, most: BlockLimit) -> Iterator[Block]:
        def take(lines: list[tuple[int, str]], places: Sequence[int]) -> Iterator[Item]:
            with self._explaining(tracker):
                for index, line in map(lines.__getitem__, places):
                    tracker.record = index
                    for value in self._parse(line, tracker):
                        yield (index,), value

        with self._explaining(tracker):
            for lines in gathered(self._numbered_lines(split, tracker), lambda n: len(n[1]), most):
                yield Block(len(lines), functools.partial(take, lines))

    def read_ahead(self, split: int) -> None:
        file, part = self._find(split)
        if isinstance(file, RemoteFile):
            file.open_ahead(self._extents(file, part))

    def _numbered_lines(self, split: int, tracker: Tracker) -> Iterator[tuple[int, str]]:
        file, part = self._find(split)
        index = tracker.record = split << SPLIT_SHIFT
        with closing(self._lines(file, part, self._errors)) as lines:
            for line in lines:
                yield index, line
                index = tracker.record = index + 1
        if (part + 1) * self._split_bytes < file.size:
            tracker.lines_end = index

    @contextmanager
    def _explaining(self, tracker: Tracker) -> Iterator[None]:
        try:
            yield
        except formats.WrongFormatError as error:
            file, _ = self._find(tracker.record >> SPLIT_SHIFT)
            raise SourceError(f"{file.path!r} {error}", tracker.record) from None
        except (_BadLineError, UnicodeError, OSError) as error:
            index = tracker.record
            raise SourceError(f"{self.locate(index)}: {self._explain(error)}", index) from None

    def _extents(self, file: AnyFile, part: int) -> list[Extent]:
        """The file's head, which tells its format, and the part with the end of its last line."""
        if formats.is_named_compressed(file.path):
            return [(0, file.size)]
        start = part * self._split_bytes
        body = max(start - 1, 0), start + self._split_bytes + BUFFER_BYTES // 8
        return [(0, formats.HEAD_BYTES), body] if start > formats.HEAD_BYTES else [(0, body[1])]

    def _parse(self, line: str, tracker: Tracker) -> Sequence[Any]:
        return (line,)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, UnicodeDecodeError):
            return (
                f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}. "
                'Pass the file\'s encoding=, or errors="replace".'
            )
        return str(error)

    def _pieces(self, file: AnyFile) -> int:
        return -(-file.size // self._split_bytes)

    def _find(self, split: int) -> tuple[AnyFile, int]:
        number = bisect.bisect_right(self._starts, split) - 1
        return self._files[number], split - self._starts[number]

    def _lines(self, file: AnyFile, part: int, errors: str) -> Any:
        name = file.path if self._checks_suffix else ""
        with file.open(self._extents(file, part)) as plain, formats.decompressed(plain) as stream:
            head = stream.peek(formats.HEAD_BYTES)
            formats.check_is_text(head, name, was_compressed=stream is not plain)
            encoding = next((e for m, e in _MARKS.items() if head.startswith(m)), self._encoding)
            wide = not "\r\n".encode(encoding).endswith(b"\r\n")
            if not wide:
                formats.check_not_binary(head)
            whole = wide or stream is not plain or formats.is_named_compressed(file.path)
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

    def _parse(self, line: str, tracker: Tracker) -> Sequence[Any]:
        # Files that were joined with `cat` have byte order marks inside them too.
        line = line.removeprefix("\ufeff")
        try:
            return (json.loads(line),) if line.strip() else ()
        except json.JSONDecodeError as error:
            if tracker.is_excused:
                return ()
            raise _BadLineError(
                f"not valid JSON at column {error.colno} ({error.msg}). "
                "Each line must hold one whole JSON value."
            ) from None


def _raw_lines(stream: IO[bytes], start: int, stop: int | None) -> Iterator[bytes]:
    if start and stop:
        start = _skip_to_line(stream, start, stop)
    limit = MAX_LINE_BYTES + _ENDING_AND_MARK_BYTES + 1
    while (stop is None or start < stop) and (raw := stream.readline(limit)):
        line = raw if start else raw.removeprefix(codecs.BOM_UTF8)
        if len(line) > MAX_LINE_BYTES:
            _check_length(line.removesuffix(b"\n").removesuffix(b"\r"))
        yield from line.splitlines()
        start += len(raw)


def _skip_to_line(stream: IO[bytes], start: int, stop: int) -> int:
    """Go to the first line that starts at `start` or later, but look no further than `stop`."""
    place = stream.seek(start - 1)
    while place < stop and (skipped := stream.readline(_SKIP_BYTES)):
        place += len(skipped)
        if skipped.endswith(b"\n"):
            break
    return place


def _wide_lines(stream: IO[bytes], encoding: str, errors: str) -> Iterator[str]:
    with io.TextIOWrapper(stream, encoding, errors) as text:
        while line := text.readline(MAX_LINE_BYTES + 1):
            _check_length(line := line.removesuffix("\n"))
            yield line


def _check_length(line: bytes | str) -> None:
    if len(line) > MAX_LINE_BYTES:
        raise _BadLineError(
            f"the line is longer than {MAX_LINE_BYTES >> 20} MiB. Is this a text file?"
        )
