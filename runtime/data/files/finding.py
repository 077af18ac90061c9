"""Turning paths, globs and URLs into the list of files that the user meant."""

import os
import stat
from collections.abc import Callable, Iterable, KeysView, Mapping, Sequence, Set
from typing import Any, TypeVar

from runtime.data.errors import warn
from runtime.data.files.globbing import expand, stat_through_link
from runtime.data.files.local import File
from runtime.data.files.ranges import request_threads
from runtime.data.files.remote import RemoteFile, find_objects, is_url

T = TypeVar("T")
AnyFile = File | RemoteFile
StorageOptions = Mapping[str, Any] | None
Pattern = str | os.PathLike[str]
Patterns = Pattern | Iterable[Pattern]

# The standard library's iterators over a folder, whose order is the filesystem's.
_LISTINGS = {"glob", "rglob", "iterdir", "_iglob", "ScandirIterator"}
_MAX_WARNINGS = 5


def find_files(patterns: Patterns, storage_options: StorageOptions = None) -> list[AnyFile]:
    """Patterns keep their order, each one's matches are sorted, and no file comes twice."""
    doubts: list[str] = []
    files: dict[object, AnyFile] = {}
    listed = [pattern.removeprefix("file://") for pattern in _in_order(patterns, doubts)]
    urls = [pattern for pattern in listed if is_url(pattern)]
    if storage_options and not urls:
        raise ValueError("storage_options are for URLs, such as s3://bucket/*, and none was given.")
    found = request_threads().map(lambda url: find_objects(url, storage_options or {}), urls)
    for pattern in listed:
        if is_url(pattern):
            files |= {each.path: each for each in next(found)}
            continue
        for path, status in _matches(pattern, doubts):
            file = File(path, status.st_size, status.st_mtime_ns)
            # Some filesystems have no inode numbers, or reuse them. An empty file doubles nothing.
            inode = status.st_dev, status.st_ino, file.size, file.modified_ns
            first = files.setdefault(inode if status.st_ino and file.size else path, file)
            if first.path != path:
                doubts.append(
                    f"{path!r} is the same file as {first.path!r}, so it is read once. "
                    "To read it twice, put a copy in place of the link."
                )
    for doubt in list(dict.fromkeys(doubts))[:_MAX_WARNINGS]:
        warn(doubt)
    return list(files.values())


def look_at_each(files: Sequence[AnyFile], look: Callable[[AnyFile], T]) -> list[T]:
    """Many at once if they are objects, each of which costs a round trip."""
    is_remote = any(isinstance(file, RemoteFile) for file in files)
    return list((request_threads().map if is_remote else map)(look, files))


def portable_names(files: Sequence[AnyFile]) -> list[str]:
    """Names that stay the same wherever the files are mounted."""
    paths = [f"/{file.path}" if isinstance(file, RemoteFile) else file.path for file in files]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    return [os.path.relpath(path, root) for path in paths]


def _in_order(patterns: Patterns, doubts: list[str]) -> list[str]:
    given = [patterns] if isinstance(patterns, str | bytes | os.PathLike) else patterns
    listed = [os.fsdecode(pattern) for pattern in given]
    if not listed:
        raise ValueError("no files were given. Pass a path, a glob, or a list of them.")
    if isinstance(given, Set) and not isinstance(given, KeysView | Sequence):
        return sorted(listed)  # A set's own order differs from process to process.
    # Sorting a listing too would change the dataset under the states that were saved from it.
    if getattr(given, "__name__", type(given).__name__) in _LISTINGS and listed != sorted(listed):
        doubts.append(
            "these files are in the order in which a folder lists them, which differs between "
            "copies of it. Pass the glob itself, or sorted(...), so that all ranks agree."
        )
    return listed


def _matches(pattern: str, doubts: list[str]) -> list[tuple[str, os.stat_result]]:
    expanded = os.path.expanduser(pattern)
    is_plain = "*" not in expanded and ".." not in expanded
    if is_plain and os.path.isfile(expanded):
        return [(os.path.abspath(expanded), os.stat(expanded))]
    if os.path.isdir(expanded):
        example = os.path.join(pattern, "*")
        raise IsADirectoryError(f"{pattern!r} is a folder. Name its files, as in {example!r}.")
    try:
        found = [(path, stat_through_link(path)) for path in sorted(expand(expanded, doubts))]
    except PermissionError as error:
        raise PermissionError(
            f"files that match {pattern!r} may be out of reach: {error}. "
            "Get access, or narrow the pattern."
        ) from None
    for path, status in found:
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
            raise OSError(
                f"{path!r} is a pipe, a socket or a device, and data workers must be able to read "
                "a file again. Save its data to a file, or narrow the pattern."
            )
        if stat.S_ISDIR(status.st_mode) and "**" not in pattern:
            doubts.append(f"{path!r} matches {pattern!r}, but is a folder, so it is not read.")
    if not (files := [(path, status) for path, status in found if stat.S_ISREG(status.st_mode)]):
        raise FileNotFoundError(f"no file matches {pattern!r}, looking from {os.getcwd()!r}.")
    return files
