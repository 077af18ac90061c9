"""What the replay commands share: their arguments, and one pass over a journal's streams."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import click

from eventstore.database import Database
from eventstore.errors import JournalError
from eventstore.journal import StreamInfo, list_streams, open_journal
from eventstore.location import Location
from eventstore.machine import Machine
from eventstore.reader import StreamReader

from ..options import JOURNAL, F
from .roles import machine_of
from .text import escaped


class Stream(NamedTuple):
    name: str
    machine: Machine[Any]
    reader: StreamReader


class Reading:
    """Trouble in one stream hides neither what precedes it nor the other streams.

    So problems are put aside, and reported when all that can be shown has been.
    """

    def __init__(self, database: Database, names: Sequence[str]) -> None:
        self.problems: list[JournalError] = []
        self.streams: list[Stream] = []
        for info in _choose(database, names):
            with self.deferring():
                reader = StreamReader(database, info.name)
                self.streams.append(Stream(info.name, machine_of(info), reader))

    @contextmanager
    def deferring(self) -> Iterator[None]:
        try:
            yield
        except JournalError as problem:
            self.problems.append(problem)


@contextmanager
def open_reading(journal: Location, names: Sequence[str]) -> Iterator[Reading]:
    with open_journal(journal, read_only=True) as database:
        reading = Reading(database, names)
        yield reading
    for problem in reading.problems:
        tell(str(problem))
    if reading.problems:
        raise click.exceptions.Exit(1)


def reading_options(json_help: str) -> Callable[[F], F]:
    journal = click.argument("journal", type=JOURNAL, envvar="PERDURE_JOURNAL", metavar="JOURNAL")
    # Not from PERDURE_STREAM: set for a server, it would silently hide the other streams here.
    streams = click.option(
        "--stream", "names", metavar="NAME", multiple=True, help="Only this stream. May repeat."
    )
    as_json = click.option("--json", "as_json", is_flag=True, help=json_help)
    return lambda function: journal(streams(as_json(function)))


def show(lines: Iterable[str]) -> None:
    """Write lines as they come. A reader that has seen enough, such as `head`, is no error."""
    encoding = sys.stdout.encoding
    try:
        for line in lines:
            sys.stdout.buffer.write(f"{line}\n".encode(encoding, "backslashreplace"))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # Or the interpreter would fail again at exit, flushing what is left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def tell(message: str) -> None:
    """Say something beside the output, where it cannot break a program that parses that."""
    click.echo(f"perdure: {escaped(message)}", err=True)


def _choose(database: Database, names: Sequence[str]) -> list[StreamInfo]:
    streams = list_streams(database)
    if not streams:
        raise JournalError(f"{database.name} has no streams: no server has run on it.")
    known = [stream.name for stream in streams]
    for name in names:
        if name not in known:
            raise JournalError(
                f"{database.name} has no stream named {name!r}. "
                f"Its streams are {', '.join(map(repr, known))}."
            )
    return [stream for stream in streams if not names or stream.name in names]
