"""Finding a local place for temporary files. On a cluster's nodes, TMPDIR is often shared."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from eventstore.databases.filesystems import network_filesystem

_MFD_CLOEXEC = 1
_USUAL_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_MAX_FOLDER_BYTES = 64  # The whole path of a Unix socket must fit in about 100.


def local_temporary_folders() -> Iterator[Path]:
    """Writable folders where locks, shared memory and sockets work, the user's own choice first."""
    for name in (tempfile.gettempdir(), *_USUAL_FOLDERS, os.environ.get("XDG_RUNTIME_DIR")):
        if name and os.access(name, os.W_OK | os.X_OK):
            folder = Path(name).resolve()
            if not network_filesystem(folder):
                yield folder


def anonymous_file() -> IO[bytes]:
    """In memory if the system allows, yet free of /dev/shm's small size in containers."""
    # From the C library, since Pythons that were built for old systems, as conda's are, lack it.
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    if create and (descriptor := create(b"perdure", _MFD_CLOEXEC)) >= 0:
        return open(descriptor, "r+b")
    return tempfile.TemporaryFile(dir=temporary_folder())


@contextmanager
def self_cleaning_folder() -> Iterator[Path]:
    """It goes when this process does, even by SIGKILL: a shell waits for the end of a pipe."""
    folder = tempfile.mkdtemp(prefix="perdure-", dir=temporary_folder())
    command = ["sh", "-c", 'read _; rm -rf "$0"', folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(folder)


def folder_for_sockets() -> tempfile.TemporaryDirectory[str]:
    """A new one, which only this user can open."""
    fitting = (f for f in local_temporary_folders() if len(bytes(f)) <= _MAX_FOLDER_BYTES)
    return tempfile.TemporaryDirectory(prefix="perdure-", dir=next(fitting, "/tmp"))


def temporary_folder() -> Path:
    """The first local one. Where there is none, TMPDIR, whose use then says what is wrong."""
    return next(local_temporary_folders(), None) or Path(tempfile.gettempdir())
