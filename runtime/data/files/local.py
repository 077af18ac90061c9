"""A file on a disk, which is noticed if it has changed since its dataset was made."""

import io
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from runtime.data.errors import SourceError

BUFFER_BYTES = 1 << 16
Extent = tuple[int, int]  # Where some bytes start and stop.


class File(NamedTuple):
    path: str
    size: int
    modified_ns: int

    def open(self, extents: Sequence[Extent] = ()) -> io.BufferedReader:
        """A stream that raises rather than give a byte of a file that has changed.

        `extents` says what will be read, of which the kernel needs no notice.
        """
        self.check_unchanged()
        return io.BufferedReader(_Checked(self), BUFFER_BYTES)

    def read_each(self, extents: Sequence[Extent]) -> list[bytes]:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise self._unreadable(error) from None
        try:
            found = [os.pread(descriptor, stop - start, start) for start, stop in extents]
            self._compare(os.fstat(descriptor))
        finally:
            os.close(descriptor)
        return found

    def check_unchanged(self) -> None:
        try:
            self._compare(os.stat(self.path))
        except OSError as error:
            raise self._unreadable(error) from None

    def _compare(self, now: os.stat_result) -> None:
        # Some ways of copying keep only whole seconds.
        times = self.modified_ns, self.modified_ns - self.modified_ns % 10**9
        if now.st_size != self.size or now.st_mtime_ns not in times:
            raise SourceError(
                f"{self.path!r} has changed since the dataset was made, by its size or its time. "
                "Leave files alone while a job reads them, and copy them with their times "
                "(`cp -p`, `rsync -a`)."
            )

    def _unreadable(self, error: OSError) -> SourceError:
        return SourceError(
            f"cannot read {self.path!r}: {error.strerror}. "
            "Every data worker needs the dataset's files, at the same path."
        )


class _Checked(io.FileIO):
    def __init__(self, file: File) -> None:
        super().__init__(file.path)
        self._file = file

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        self._file.check_unchanged()
        return count or 0
