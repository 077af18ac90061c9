"""Locks between the processes that share a SQLite journal, in a folder beside it.

They are never taken on the database itself: closing any descriptor of that file would drop
SQLite's own locks. The kernel frees each of them when its holder dies.
"""

import fcntl
import os
import threading
import time
from pathlib import Path

from eventstore.errors import JournalError, OutageError

TURN_TIMEOUT_SECONDS = 20.0


def _open(path: Path) -> int:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Turn:
    """The right to commit or checkpoint, which one thread of one process has at a time.

    SQLite before 3.51.3 can lose commits when one connection checkpoints while another writes.
    Unlike SQLite's own lock, this one can also name the process that will not let go.
    """

    def __init__(self, folder: Path, journal: str) -> None:
        self._journal = journal
        self._threads = threading.Lock()
        self._descriptor = _open(folder / "turn")
        self._holder = f"{os.getpid():<16}".encode()

    def __enter__(self) -> None:
        if not self._threads.acquire(timeout=TURN_TIMEOUT_SECONDS):
            raise self._stalled()
        try:
            if self._descriptor < 0:
                raise JournalError(f"{self._journal} has been closed.")
            if not _try_lock(self._descriptor, fcntl.LOCK_EX):
                self._wait()
        except BaseException:
            self._threads.release()
            raise
        try:
            # Looking first is much cheaper than dirtying the file before every commit.
            if os.pread(self._descriptor, len(self._holder), 0) != self._holder:
                os.pwrite(self._descriptor, self._holder, 0)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self._threads.release()

    def close(self) -> None:
        # A snapshot may still be in its turn, and must not write to a descriptor that was reused.
        if self._threads.acquire(timeout=TURN_TIMEOUT_SECONDS):
            os.close(self._descriptor)
            self._descriptor = -1
            self._threads.release()

    def _wait(self) -> None:
        # A blocking flock has no time-out. The pause stays short, or a busy rival would starve us.
        started = time.monotonic()
        while not _try_lock(self._descriptor, fcntl.LOCK_EX):
            waited = time.monotonic() - started
            if waited > TURN_TIMEOUT_SECONDS:
                raise self._stalled()
            time.sleep(0.0001 if waited < 0.05 else 0.002)

    def _stalled(self) -> OutageError:
        holder = os.pread(self._descriptor, len(self._holder), 0).decode(errors="replace").strip()
        return OutageError(
            f"process {holder} has been in the middle of a commit to {self._journal} for "
            f"{TURN_TIMEOUT_SECONDS:g} s. If it is frozen, resume it or end it."
        )


class Presence:
    """A file that a stream's owner keeps locked for as long as it lives."""

    def __init__(self, folder: Path, key: int) -> None:
        self._path = folder / f"owner-{key}"
        self._descriptor: int | None = None

    def hold(self) -> None:
        if self._descriptor is None:
            self._descriptor = _open(self._path)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def is_abandoned(self) -> bool:
        try:
            descriptor = os.open(self._path, os.O_RDONLY)
        except FileNotFoundError:
            return True
        try:
            abandoned = _try_lock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)
        if abandoned:
            self._path.unlink(missing_ok=True)
        return abandoned
