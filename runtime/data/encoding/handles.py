"""Open files and databases, which data workers open again for reading."""

import gc
import io
import os
from contextlib import suppress
from importlib import import_module
from typing import Any

from runtime.data.files.local import File

_LMDB_DATABASES = 128  # An environment does not tell how many it was opened for.
# LMDB lets a process open each environment once.
_environments: dict[str, tuple[File, Any]] = {}


def file_at(path: str) -> File:
    status = os.stat(path)
    return File(path, status.st_size, status.st_mtime_ns)


def path_of(descriptor: int, name: object) -> str | None:
    """Where an open regular file is now. Its name may be relative to an earlier folder."""
    for candidate in (name, f"/proc/self/fd/{descriptor}"):
        if isinstance(candidate, str | bytes | os.PathLike):
            resolve = os.path.abspath if candidate is name else os.path.realpath
            path = resolve(os.fsdecode(candidate))
            with suppress(OSError):
                if os.path.isfile(path) and os.path.samestat(os.stat(path), os.fstat(descriptor)):
                    return path
    return None


def text_options(file: io.TextIOWrapper) -> dict[str, Any]:
    # No attribute tells what `newline` was. The file refers to it just before `errors`, if at all.
    texts = [part for part in gc.get_referents(file) if type(part) is str]
    newline = texts[1] if texts[1] != file.errors else None
    return {"encoding": file.encoding, "errors": file.errors, "newline": newline}


def hdf5_path(file: Any) -> str | None:
    if file.driver == "sec2":
        return path_of(file.id.get_vfd_handle(), file.filename)
    is_on_disk = file.mode == "r" and file.driver != "fileobj" and os.path.isfile(file.filename)
    return str(os.path.abspath(file.filename)) if is_on_disk else None


def is_lmdb(value: object, name: str) -> bool:
    # Its classes claim to be built in.
    return type(value).__name__ == name and hasattr(value, "stat")


# Journaled pipelines call the rest by name.


def open_hdf5(file: File, name: str | None, options: dict[str, Any]) -> Any:
    opened = import_module("h5py").File(file.path, "r", **options)
    return opened if name is None else opened[name]


def open_lmdb(file: File, options: dict[str, Any]) -> Any:
    path = os.path.dirname(file.path) if options["subdir"] else file.path
    opened_as, environment = _environments.get(path, (None, None))
    if opened_as != file:
        if environment is not None:
            environment.close()
        lmdb = import_module("lmdb")
        environment = lmdb.open(path, readonly=True, max_dbs=_LMDB_DATABASES, **options)
        _environments[path] = file, environment
    return environment
