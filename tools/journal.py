"""`perdure journal`: describing, upgrading, compacting and copying a journal."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from eventstore.databases.location import Location
from eventstore.databases.schema import REVISION
from eventstore.errors import DamageError, DiskFullError, JournalError, OlderFormatError
from eventstore.history import upkeep
from eventstore.history.retention import stored_bytes
from eventstore.hosting import compaction
from eventstore.journal import list_streams, open_journal
from runtime.replay.storage.opening import bytes_on_disk
from runtime.replay.storage.salvage import SalvagedJournal
from runtime.replay.storage.view import STOPPED, Stream
from runtime.replay.text.times import clock, to_datetime
from runtime.replay.text.words import escaped

from .options import JOURNAL, SIZE
from .replay.options import Source, journal_argument, journal_options, open_database, open_view
from .replay.output import json_line, progress, show, tell
from .replay.tables import Prose, size, table

_json_option = click.option("--json", "as_json", is_flag=True, help="One object per line.")


@click.group("journal")
def command() -> None:
    """Describe, upgrade, compact or copy a journal."""


@command.command()
@journal_options(json_help="One object per line, for each stream.")
def info(source: Source, as_json: bool) -> None:
    """List the streams, with their positions, sizes and last owners."""
    with open_view(source) as view:
        rows = []
        for stream in view.streams:
            with view.deferring_problems():
                rows.append(_describe(stream))
        if as_json:
            show(map(json_line, rows))
            return
        path = source.journal
        on_disk = f", {size(bytes_on_disk(path))}" if isinstance(path, Path) else ""
        heading = f"{escaped(view.database.name)}: schema {REVISION}{on_disk}"
        show([heading, "", *table([*map(_row, rows)])])


@command.command()
@journal_argument
@_json_option
def upgrade(journal: Location, as_json: bool) -> None:
    """Bring the tables up to this release's schema, as a server does when it starts."""
    try:
        database, upgraded = open_journal(journal, read_only=True), False
    except OlderFormatError:
        database, upgraded = open_journal(journal), True
    database.close()
    said = f"{escaped(database.name)} {'now has' if upgraded else 'already has'} schema {REVISION}."
    show([json_line({"schema": REVISION, "upgraded": upgraded}) if as_json else said])


@command.command()
@journal_options(json_help="One object per line, for each stream.")
@click.option(
    "--retain",
    type=SIZE,
    default="1GB",
    show_default=True,
    help="How much history each stream keeps.",
)
def compact(source: Source, as_json: bool, retain: int) -> None:
    """Snapshot each stream, prune it to --retain, and free the space.

    Pruned events are gone for good. A stream whose server is running is left to that server.
    """
    with open_view(source) as view, ExitStack() as stack:
        if isinstance(view.database, SalvagedJournal):
            return  # The file must not be written to, and closing the view says why.
        database, rows = stack.enter_context(open_journal(source.journal)), []
        queue = list(view.streams)
        for turn, stream in enumerate(queue, 1):
            progress(stream.name, 0, stream.end)
            with view.deferring_problems():
                before = stored_bytes(stream)
                try:
                    compaction.compact(database, stream.name, stream.machine, retain)
                except DiskFullError:
                    if turn >= len(view.streams):
                        raise
                    queue.append(stream)  # A later one may free the room that it needs.
                    continue
                pruned = stream.start().position - stream.first
                sizes = {"bytes_before": before, "bytes_after": stored_bytes(stream)}
                rows.append({"stream": stream.name, "events_pruned": pruned, **sizes})
                if sizes["bytes_after"] > retain:
                    view.notice(
                        f"stream {stream.name!r} is still larger than --retain. It keeps two "
                        "snapshots and all events after the older, so that either can be lost."
                    )
        database.reclaim_space()
        show(map(json_line, rows) if as_json else table(rows))


@command.command()
@click.argument("source", type=JOURNAL, metavar="SRC")
@click.argument("target", type=JOURNAL, metavar="DST")
@click.option(
    "--salvage",
    is_flag=True,
    help="Keep what precedes the damage in a damaged stream, under a new stream identity.",
)
@_json_option
def copy(source: Location, target: Location, salvage: bool, as_json: bool) -> None:
    """Copy a journal, live or not, to a new one that servers can start from.

    Each is a SQLite path or a Postgres URL. The source is only read.
    """
    with open_database(source) as old:
        if isinstance(old, SalvagedJournal) and not salvage:
            raise old.loss
        _require_empty(target)
        with open_journal(target) as new:
            try:
                copied = upkeep.copy(old, new, salvage=salvage, progress=progress)
            except DamageError as damage:
                raise JournalError(
                    f"stream {damage.stream!r} is damaged at position {damage.position}: "
                    f"{damage.problem}. Nothing was copied. Add --salvage to copy what is whole."
                ) from None
            finally:
                progress.clear()
    rows = [
        {name: getattr(c, name) for name in ("stream", "first", "last", "snapshots")}
        for c in copied
    ]
    show(map(json_line, copied) if as_json else table(rows))
    if isinstance(old, SalvagedJournal):
        tell(f"{old.cut}.")
    for each in copied:
        for loss in each.left_out:
            tell(f"the copy of stream {each.stream!r} leaves out {loss}.")
        if each.new_identity:
            tell(f"stream {each.stream!r} has a new identity, so that its peers notice the change.")


def _require_empty(target: Location) -> None:
    """Looks first without writing, since the target may be the source, or someone's only copy."""
    try:
        database = open_journal(target, read_only=True)
    except OlderFormatError as error:
        raise JournalError(f"{error} It was left as it is: copy to a new journal.") from None
    except JournalError:
        return  # It is absent or empty. Opening it to write names any other trouble.
    with database:
        if list_streams(database):
            raise JournalError(
                f"{database.name} already holds a journal, and was left as it is. Copy to a new "
                "file, or to an empty database or schema."
            )


def _describe(stream: Stream) -> dict[str, Any]:
    known, last = stream.info(), stream.entry_at(stream.end)
    first = stream.entry_at(stream.first + 1)
    return {
        "stream": stream.name,
        "role": known.role,
        "identity": known.identity,
        "schema": REVISION,
        "first": stream.first + 1,
        "last": stream.end,
        "first_time": first and to_datetime(first.time),
        "last_time": last and to_datetime(last.time),
        "snapshots": len(stream.snapshots()),
        "bytes": stored_bytes(stream),
        "epoch": known.epoch,
        "owner": known.owner,
        "stopped_cleanly": last is not None and last.kind == STOPPED,
    }


def _row(found: dict[str, Any]) -> dict[str, Any]:
    kept = f"{found['first']} to {found['last']}" if found["last"] else "none"
    return {
        "stream": found["stream"],
        "role": found["role"],
        "positions": Prose(kept + " (pruned)" * (found["first"] > 1)),
        "size": Prose(size(found["bytes"])),
        "snapshots": found["snapshots"],
        "last_event": found["last_time"] and Prose(clock(found["last_time"])),
        "last_owner": Prose(found["owner"] + ", stopped cleanly" * found["stopped_cleanly"]),
    }
