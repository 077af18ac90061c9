"""What the demo holds against what it saw."""

import codecs
import gzip
import importlib
import re
import shlex
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from eventstore.databases.location import Location
from eventstore.history.reader import StreamReader
from eventstore.history.verify import verify
from eventstore.journal import open_journal
from runtime.errors import ConfigError
from runtime.replay.roles import ROLES
from runtime.sessions import SessionInfo, StatusError, WorkerClient

DECODING_ERRORS = "backslashreplace"  # Text in any encoding will do.
# Imported on use, since a Python can be built without the last two.
_MODULES = {rb"\x1f\x8b": "gzip", rb"BZh.(1AY&SY|\x17rE8P)": "bz2", rb"\xfd7zXZ|\]\0\0": "lzma"}


class Check(NamedTuple):
    passed: bool
    text: str


def show_checks(checks: Iterable[Check]) -> None:
    for check in checks:
        word, colour = ("ok    ", "green") if check.passed else ("FAILED", "red")
        click.echo(f"{click.style(word, fg=colour, bold=True)} {check.text}")


def suggest_commands(journal: Location, *commands: list[str]) -> None:
    """Commands about a journal, for the user to paste."""
    program = sys.argv[0] if Path(sys.argv[0]).name == "perdure" else "perdure"
    for arguments in commands:
        click.echo(f"  {shlex.join([program, *arguments])}")
    if "***" in str(journal):
        click.echo("Put the password in place of the stars.")


def read_directly(paths: Iterable[str]) -> Iterator[str]:
    """The files' lines by Python's own means, sharing no code with the data service."""
    for path in paths:
        try:
            yield from _lines_of(path)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ConfigError(f"{path!r} is damaged: {error}. Choose other files.") from None


def _lines_of(path: str) -> Iterator[str]:
    with open(path, "rb") as file:
        start = file.read(10)
    module = next((name for magic, name in _MODULES.items() if re.match(magic, start)), "io")
    opener = importlib.import_module(module).open
    with opener(path, "rb") as file:
        head = file.read(4)
    encoding = "utf-8-sig"
    if head in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        encoding = "utf-32"
    elif head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        encoding = "utf-16"
    with opener(path, "rt", encoding=encoding, errors=DECODING_ERRORS) as text:
        yield from (line.removesuffix("\n") for line in text)


class LineCheck:
    """Compares lines with a direct read as they arrive, so that no file has to fit in memory."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.arrived = 0
        self._expected = read_directly(paths)
        self._first_wrong: int | None = None

    def add(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.arrived += 1
            if line != next(self._expected, None) and self._first_wrong is None:
                self._first_wrong = self.arrived

    def result(self) -> Check:
        if self._first_wrong is not None:
            return Check(False, f"line {self._first_wrong:,} differs from a direct read")
        if missing := sum(1 for _ in self._expected):
            return Check(False, f"{missing:,} lines never arrived")
        text = f"all {self.arrived:,} lines arrived once, in order, and match a direct read"
        return Check(True, text)


def sessions_outlived(before: Sequence[SessionInfo], after: Sequence[SessionInfo]) -> Check:
    if not before or before != after:
        return Check(False, f"the worker had {len(before)} sessions, and came back with others")
    return Check(True, f"all {len(before)} sessions outlived the worker, devices and all")


def sessions_collected(worker: WorkerClient, old: Sequence[str], kept: Sequence[str]) -> Check:
    for handle in old:
        try:
            worker.get_session(handle)
        except StatusError as error:
            if "collected" not in error.message:
                return Check(False, f"session {handle} was not collected: {error}")
        else:
            return Check(False, f"session {handle} of the old master is still there")
    if lost := set(kept) - {session.handle for session in worker.list_sessions()}:
        return Check(False, f"session {min(lost)} was collected, though its master lives")
    text = f"the old master's {len(old)} sessions were collected, and the other {len(kept)} stayed"
    return Check(True, text)


def journal_verifies(journal: Location, streams: Iterable[str]) -> Check:
    with open_journal(journal, read_only=True) as database:
        readers = [StreamReader(database, stream) for stream in streams]
        verdicts = [verify(reader, ROLES[reader.info().role].machine) for reader in readers]
    if damage := [damage for verdict in verdicts for damage in verdict.damage]:
        return Check(False, str(damage[0]))
    events = sum(verdict.verified_through - verdict.pruned_through for verdict in verdicts)
    return Check(True, f"the journal's {events:,} events pass their checksums, and replay")
