"""Finding a local place for temporary files. On a cluster's nodes, TMPDIR is often shared."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from eventstore.databases.filesystems import network_filesystem

_USUAL_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def local_temporary_folders() -> Iterator[Path]:
    """Writable folders where locks, shared memory and sockets work, the user's own choice first."""
    for name in (tempfile.gettempdir(), *_USUAL_FOLDERS, os.environ.get("XDG_RUNTIME_DIR")):
        if name and os.access(name, os.W_OK | os.X_OK):
            folder = Path(name).resolve()
            if not network_filesystem(folder):
                yield folder


def temporary_folder() -> Path:
    """The first local one. Where there is none, TMPDIR, whose use then says what is wrong."""
    return next(local_temporary_folders(), None) or Path(tempfile.gettempdir())
