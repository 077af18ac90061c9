"""What the replay commands share: their arguments, and one look at a journal."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import click

from eventstore.databases.base import Database
from eventstore.databases.location import Location
from runtime.replay.queries.states import checked_point
from runtime.replay.roles import ROLES
from runtime.replay.roles.rules import GRACE_SECONDS
from runtime.replay.storage.opening import open_to_read
from runtime.replay.storage.view import JournalView
from runtime.replay.text.times import parse_time

from ..options import JOURNAL, SECONDS, Command, Parsed
from .output import progress, tell

TIME = Parsed("TIME", parse_time)
POINT = Parsed("POINT", checked_point)
POINT_HELP = "a position, STREAM@POSITION, or a time such as 10m or 14:05"

journal_argument = click.argument(
    "journal", type=JOURNAL, envvar="PERDURE_JOURNAL", metavar="JOURNAL"
)
# Not from PERDURE_STREAM: set for a server, it would silently hide the other streams here.
streams_option = click.option(
    "--stream", "names", metavar="NAME", multiple=True, help="Only this stream. May repeat."
)
grace_option = click.option(
    "--grace",
    type=SECONDS,
    default=GRACE_SECONDS,
    show_default=True,
    help="How long the journal may go on past unfinished work before that is a fault.",
)


class Source(NamedTuple):
    """The journal that a command was given, and the streams that it is to read."""

    journal: Location
    names: Sequence[str]


def journal_options(json_help: str) -> Callable[[Command], Command]:
    """They reach the command as `source` and `as_json`."""
    as_json = click.option("--json", "as_json", is_flag=True, help=json_help)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(journal: Location, names: Sequence[str], **values: Any) -> None:
            command(Source(journal, names), **values)

        return journal_argument(streams_option(as_json(run)))

    return decorate


def open_database(journal: Location) -> Database:
    try:
        return open_to_read(journal, tell, functools.partial(progress, str(journal), unit="pages"))
    finally:
        progress.clear()


@contextmanager
def open_view(source: Source) -> Iterator[JournalView]:
    """Deferred problems are told last, and make the exit status 1."""
    told: set[str] = set()

    def notice(message: str) -> None:
        if message not in told:
            told.add(message)
            tell(message)

    with open_database(source.journal) as database:
        view = JournalView(database, ROLES, source.names, notice=notice, progress=progress)
        try:
            yield view
        finally:
            progress.clear()
            tell_problems(view)
    if view.problems:
        raise click.exceptions.Exit(1)


def tell_problems(view: JournalView) -> None:
    for problem in view.problems:
        view.notice(str(problem))
