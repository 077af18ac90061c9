"""Finding a local place for temporary files. On a cluster's nodes, TMPDIR is often shared."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from eventstore.databases.filesystems import network_filesystem

_USUAL_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_MAX_FOLDER_BYTES = 64  # The whole path of a Unix socket must fit in about 100.


def local_temporary_folders() -> Iterator[Path]:
    """Writable folders where locks, shared memory and sockets work, the user's own choice first."""
    for name in (tempfile.gettempdir(), *_USUAL_FOLDERS, os.environ.get("XDG_RUNTIME_DIR")):
        if name and os.access(name, os.W_OK | os.X_OK):
            folder = Path(name).resolve()
            if not network_filesystem(folder):
                yield folder


def folder_for_sockets() -> tempfile.TemporaryDirectory[str]:
    """A new one, which only this user can open."""
    fitting = (f for f in local_temporary_folders() if len(bytes(f)) <= _MAX_FOLDER_BYTES)
    return tempfile.TemporaryDirectory(prefix="perdure-", dir=next(fitting, "/tmp"))
