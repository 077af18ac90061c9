"""Finding a source's files, and noticing when one has changed since."""

import io
import os
import stat
import warnings
from collections.abc import Iterable, KeysView, Sequence, Set
from typing import Any, NamedTuple

from runtime.data.errors import SourceError
from runtime.data.pipeline.globbing import expand, stat_through_link

Pattern = str | os.PathLike[str]
Patterns = Pattern | Iterable[Pattern]

# The standard library's iterators over a folder, whose order is the filesystem's.
_LISTINGS = {"glob", "rglob", "iterdir", "_iglob", "ScandirIterator"}
_MAX_WARNINGS = 5


class File(NamedTuple):
    path: str
    size: int
    modified_ns: int

    def open(self) -> io.BufferedReader:
        """A stream that raises rather than give a byte of a file that has changed."""
        return io.BufferedReader(_Checked(self), 1 << 16)

    def check_unchanged(self) -> None:
        try:
            now = os.stat(self.path)
        except OSError as error:
            raise SourceError(
                f"cannot read {self.path!r}: {error.strerror}. "
                "Every data worker needs the dataset's files, at the same path."
            ) from None
        # Some ways of copying keep only whole seconds.
        times = self.modified_ns, self.modified_ns - self.modified_ns % 10**9
        if now.st_size != self.size or now.st_mtime_ns not in times:
            raise SourceError(
                f"{self.path!r} has changed since the dataset was made, by its size or its time. "
                "Leave files alone while a job reads them, and copy them with their times "
                "(`cp -p`, `rsync -a`)."
            )


class _Checked(io.FileIO):
    def __init__(self, file: File) -> None:
        super().__init__(file.path)
        self._file = file

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        self._file.check_unchanged()
        return count or 0


def find_files(patterns: Patterns) -> list[File]:
    """Patterns keep their order, each one's matches are sorted, and no file comes twice."""
    doubts: list[str] = []
    files: dict[object, File] = {}
    for pattern in _in_order(patterns, doubts):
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
        warnings.warn(doubt, stacklevel=3)
    return list(files.values())


def portable_names(files: Sequence[File]) -> list[str]:
    """Names that stay the same wherever the files are mounted."""
    root = os.path.commonpath([os.path.dirname(file.path) for file in files])
    return [os.path.relpath(file.path, root) for file in files]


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
