"""Finding a source's files, and noticing when one has changed since."""

import glob
import io
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from runtime.data.errors import SourceError

Pattern = str | os.PathLike[str]
Patterns = Pattern | Iterable[Pattern]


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
    listed = [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns)
    if not listed:
        raise ValueError("no files were given. Pass a path, a glob, or a list of them.")
    paths = dict.fromkeys(path for pattern in listed for path in _matches(os.fspath(pattern)))
    return [File(path, (s := os.stat(path)).st_size, s.st_mtime_ns) for path in paths]


def portable_names(files: Sequence[File]) -> list[str]:
    """Names that stay the same wherever the files are mounted."""
    root = os.path.commonpath([os.path.dirname(file.path) for file in files])
    return [os.path.relpath(file.path, root) for file in files]


def _matches(pattern: str) -> list[str]:
    expanded = os.path.expanduser(pattern)
    if os.path.isdir(expanded):
        example = os.path.join(pattern, "*")
        raise IsADirectoryError(f"{pattern!r} is a folder. Name its files, as in {example!r}.")
    # A real file's name may hold characters that mean something in a glob.
    found = [expanded] if os.path.isfile(expanded) else glob.glob(expanded, recursive=True)
    paths = sorted(os.path.abspath(path) for path in found if os.path.isfile(path))
    if not paths:
        raise FileNotFoundError(f"no file matches {pattern!r}, looking from {os.getcwd()!r}.")
    return paths
