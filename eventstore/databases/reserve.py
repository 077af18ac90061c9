"""Disk space set aside beside a SQLite journal, because deleting rows takes space as well."""

import os
from contextlib import suppress
from pathlib import Path

_PIECE_BYTES = 256 << 10


class Reserve:
    """A file that is there to be given up. It does its best, and never raises."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"

    def fill(self, size: int) -> None:
        """Grow to this size, or as near as the disk allows."""
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                while os.fstat(descriptor).st_size < size:
                    os.write(descriptor, os.urandom(_PIECE_BYTES))  # Zeros may take no room.
            finally:
                os.close(descriptor)

    def release_a_little(self) -> None:
        with suppress(OSError):
            os.truncate(self._path, max(0, self._path.stat().st_size - _PIECE_BYTES))

    def release(self) -> None:
        with suppress(OSError):
            os.truncate(self._path, 0)
