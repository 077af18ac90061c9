"""Expanding a glob. Python's `glob` passes over what it cannot see into, which would lose data."""

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence

_WILDCARD = re.compile(r"[*?[]")


def expand(pattern: str, doubts: list[str]) -> Iterator[str]:
    """The absolute paths that match, in no order. What may surprise the user goes in `doubts`."""
    parts = pattern.split("/")
    if parts[-1] == "**":
        parts.append("*")
    return _walk("/" if os.path.isabs(pattern) else os.getcwd(), parts, doubts)


def readings(pattern: str, exists: Callable[[str], bool]) -> list[str]:
    """What to try in turn, so that another's glob takes real names as `expand` does."""
    folder, rest = "", pattern
    for slash in re.finditer("/", pattern.partition("*")[0]):
        above = pattern[: slash.start()]
        if _WILDCARD.search(above.rpartition("/")[2]) and exists(above):
            folder, rest = glob.escape(above), pattern[slash.start() :]
    return list(dict.fromkeys([folder + rest.replace("[", "[[]"), folder + rest]))


def is_hidden_from(pattern: str, path: str) -> bool:
    dotted = [part for part in pattern.split("/") if part.startswith(".")]
    return not all(
        name in dotted or any(fnmatch.fnmatchcase(name, part) for part in dotted)
        for name in path.split("/")
        if name.startswith(".")
    )


def stat_through_link(path: str) -> os.stat_result:
    try:
        return os.stat(path)
    except OSError as error:
        if not os.path.islink(path):
            raise
        raise type(error)(
            f"{path!r} is a link to {os.readlink(path)!r}, which cannot be reached "
            f"({error.strerror}). Mount or restore that, or remove the link."
        ) from None


def _walk(
    folder: str, parts: Sequence[str], doubts: list[str], above: frozenset[str] = frozenset()
) -> Iterator[str]:
    """`above` has the real paths of the folders that a `**` went through to get here."""
    part, rest = parts[0], parts[1:]
    if part == "**":
        if (real := os.path.realpath(folder)) not in above:  # Or a link has led us in a circle.
            yield from _walk(folder, rest, doubts)
            for entry in _entries(folder, part):
                if not entry.is_file() and _is_folder(entry.path, doubts):
                    yield from _walk(entry.path, parts, doubts, above | {real})
        return
    for path in _step(folder, part, doubts):
        if not rest:
            yield path
        elif _is_folder(path, doubts):
            yield from _walk(path, rest, doubts)


def _step(folder: str, part: str, doubts: list[str]) -> list[str]:
    """What one part of a pattern names. A real name may hold characters that are wildcards."""
    if part in ("", "."):
        return [folder]
    if part == "..":  # From a link, that is the parent of its target.
        return [os.path.dirname(os.path.realpath(folder) if os.path.islink(folder) else folder)]
    if _exists(path := os.path.join(folder, part)):
        if "*" in part:
            doubts.append(f"{path!r} exists, so its * is not taken for a wildcard.")
        return [path]
    if not _WILDCARD.search(part):
        return []
    names = [entry.name for entry in _entries(folder, part)]
    found = fnmatch.filter(names, part.replace("[", "[[]")) or fnmatch.filter(names, part)
    return [os.path.join(folder, name) for name in found]


def _entries(folder: str, part: str) -> list[os.DirEntry[str]]:
    """As in a shell, only a part that starts with a dot matches hidden names."""
    with os.scandir(folder) as entries:
        return [
            entry
            for entry in entries
            # A disk's lost+found is closed to all but root, and is nobody's data.
            if entry.name != "lost+found" and (part[0] == "." or entry.name[0] != ".")
        ]


def _exists(path: str) -> bool:
    """Unlike `os.path.lexists`, this raises if it cannot tell."""
    try:
        os.lstat(path)
    except FileNotFoundError:
        return False
    return True


def _is_folder(path: str, doubts: list[str]) -> bool:
    if os.path.isdir(path):
        return True
    try:
        stat_through_link(path)
    except OSError as error:
        if not os.path.splitext(path)[1][1:].isalpha():
            raise
        doubts.append(f"{error} By its name it is no folder, so the search goes on without it.")
    return False
