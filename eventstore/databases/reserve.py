"""Disk space set aside beside a SQLite journal, because deleting rows takes space as well."""

import os
from contextlib import suppress
from pathlib import Path

_PIECE_BYTES = 256 << 10


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Reserve:
    """A file that is there to be given up. It does its best, and never raises."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"

    def fill(self, size: int) -> None:
        """Grow to this size, or as near as the disk allows."""
        with suppress(OSError), open(self._path, "ab", buffering=0, opener=_privately) as file:
            if (missing := size - file.tell()) > 0:
                piece = os.urandom(_PIECE_BYTES)  # Zeros may take no room.
                for _ in range(0, missing, _PIECE_BYTES):
                    file.write(piece)

    def release_a_little(self) -> None:
        with suppress(OSError):
            os.truncate(self._path, max(0, self._path.stat().st_size - _PIECE_BYTES))

    def release(self) -> None:
        with suppress(OSError):
            os.truncate(self._path, 0)
