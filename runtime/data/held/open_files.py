"""A file that was open in the trainer, as a data worker has it."""

import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from runtime.data.errors import DataError
from runtime.data.held.search import Named, find_held

# This far past its end, a file is parked: reading there means that nothing has sought a place.
_PARKED_BYTES = 1 << 32
_ADOPTED = (io.TextIOWrapper, io.BufferedReader, io.FileIO, io.BytesIO, io.StringIO)


def _reads_on(name: object) -> DataError:
    return DataError(
        f"it reads on from wherever the open file {name!r} was left, but splits are computed "
        "apart and in any order. Seek before reading, or use Dataset.text_lines."
    )


class _Raw(io.RawIOBase):
    def __init__(self, name: str, content: bytes | None) -> None:
        self.name, self.mode = name, "rb"
        self._stream = io.FileIO(name) if content is None else io.BytesIO(content)
        self.parked_at = self._stream.seek(0, io.SEEK_END) + _PARKED_BYTES
        self._stream.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        if not count and self._stream.tell() >= self.parked_at:
            raise _reads_on(self.name)
        return count or 0

    def close(self) -> None:
        self._stream.close()
        super().close()


class Reopened:
    """`start` is where it stood in the trainer, and `parked_at` where no read can succeed."""

    start: int
    parked_at: int


class _Binary(io.BufferedReader, Reopened):
    pass


class _Text(io.TextIOWrapper, Reopened):
    def __next__(self) -> str:  # type: ignore[override]
        # The inherited one disables `tell`, which taking turns among splits needs.
        if line := self.readline():
            return line
        raise StopIteration


def reopen(name: str, content: bytes | None, start: int, text: dict[str, Any] | None) -> Reopened:
    """Journaled pipelines call this by name. `text` has the arguments of a text file's `open`."""
    raw = _Raw(name, content)
    file = _Binary(raw) if text is None else _Text(io.BufferedReader(raw), **text)
    file.start, file.parked_at = start, raw.parked_at
    file.seek(start)
    return file


def adopt_open_files(roots: Iterable[Named]) -> None:
    """Make the files that a worker has inherited, and those in memory, act as reopened ones do."""
    for file in find_held(roots, _is_unguarded).values():
        with suppress(OSError):  # A text file that is being iterated does not tell its place.
            _adopt(file)


def has_parking(value: Any) -> bool:
    return isinstance(value, Reopened) or (type(value) in _ADOPTED and "parked_at" in vars(value))


def _is_unguarded(value: Any) -> bool:
    if type(value) not in _ADOPTED or has_parking(value) or value.closed:
        return False
    return bool(value.seekable() and value.readable())


def _adopt(file: Any) -> None:
    lowest = getattr(file, "buffer", file)
    lowest = getattr(lowest, "raw", lowest)
    if type(lowest) not in _ADOPTED:  # It is a decompressor, which cannot seek past its end.
        return
    start, parked_at = file.tell(), file.seek(0, io.SEEK_END) + _PARKED_BYTES
    file.seek(start)

    def guarded(read: Callable[..., Any]) -> Callable[..., Any]:
        def checked(*arguments: Any) -> Any:
            if lowest.tell() >= parked_at:
                raise _reads_on(getattr(lowest, "name", type(lowest).__name__))
            return read(*arguments)

        return checked

    for name in ("read", "readall", "readinto", "readline", "readlines"):
        if hasattr(lowest, name):
            setattr(lowest, name, guarded(getattr(lowest, name)))
    file.start, file.parked_at = start, parked_at
