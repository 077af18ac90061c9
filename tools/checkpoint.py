"""`perdure checkpoint`: moving variables to and from TensorFlow's checkpoint files."""

import fnmatch
from collections import Counter
from collections.abc import Sequence

import click
import numpy as np

from eventstore.databases.location import Location
from runtime.errors import quoted
from runtime.graphs.checkpoints import bundle
from runtime.graphs.variables.tables import HELD, Name
from runtime.replay.roles.graphs import WORKER, label
from runtime.replay.text.words import counted
from runtime.sessions import Session
from runtime.wire.addresses import Address
from runtime.wire.tensors import STRING, Array
from runtime.wire.tls import Tls

from .access_options import tls_options
from .options import ADDRESSES, SECONDS, option
from .replay.options import Source, journal_argument, open_view, streams_option

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"  # It describes the program, and is no variable.
_PIECE_BYTES = 64 << 20

_only_option = click.option(
    "--only", metavar="PATTERN", multiple=True, help="Only names that match, as 'dense/*' does."
)


@click.group("checkpoint")
def command() -> None:
    """Move variables to and from a TensorFlow checkpoint."""


@command.command()
@journal_argument
@click.argument("prefix")
@streams_option
@_only_option
def export(journal: Location, prefix: str, names: Sequence[str], only: Sequence[str]) -> None:
    """Write the variables in a journal to PREFIX.index and PREFIX.data-*.

    The workers may be running, or gone. Each one's variables are as one step left them.
    """
    found: list[tuple[str, Name, Array]] = []
    with open_view(Source(journal, names)) as view:
        for stream in view.of_role(WORKER):
            for name, table in stream.replica_at(stream.end).state.graphs.variables.items():
                if name.container != HELD and _is_chosen(name.name, only):
                    found.append((stream.name, name, table.array))
    if not found:
        raise click.ClickException(_nothing("the journal", only))
    spellings = [(name.name, label(name), f"{at}:{label(name)}") for at, name, _ in found]
    counts = Counter(key for each in spellings for key in set(each))
    keys = [next((key for key in each if counts[key] == 1), each[-1]) for each in spellings]
    saved = zip(keys, found, strict=True)
    bundle.write(prefix, [bundle.Saved(key.encode(), value) for key, (*_, value) in saved])
    click.echo(f"wrote {counted(len(found), 'variable')} to {prefix}")


@command.command("import")
@click.argument("prefix")
@option("--worker", type=ADDRESSES, required=True, help="The worker that is to hold them.")
@_only_option
@click.option("--timeout", type=SECONDS, default=60.0, show_default=True, help="For each answer.")
@tls_options
def import_(
    prefix: str, worker: list[Address], only: Sequence[str], timeout: float, tls: Tls | None
) -> None:
    """Give a worker's variables the values of the checkpoint at PREFIX, by name."""
    checkpoint = bundle.Checkpoint(prefix.removesuffix(".index"))
    names = {name.decode(errors="replace"): name for name in checkpoint.names()}
    chosen = [name for name in names if name != _OBJECT_GRAPH and _is_chosen(name, only)]
    if not chosen:
        raise click.ClickException(_nothing("the checkpoint", only))
    for name in chosen:  # Damage must be found before anything is overwritten.
        checkpoint.read(names[name])
    with Session(",".join(map(str, worker)), timeout=timeout) as session:
        for name in chosen:
            _assign(session, name, checkpoint.read(names[name]))
    click.echo(f"set {counted(len(chosen), 'variable')} from {prefix}")


def _assign(session: Session, name: str, value: Array) -> None:
    if value.dtype == STRING or value.nbytes <= _PIECE_BYTES:
        session.variable(name, value).assign(value)
        return
    variable = session.variable(name, shape=value.shape, dtype=value.dtype)
    rows = max(1, _PIECE_BYTES // value[0].nbytes)
    for start in range(0, len(value), rows):
        piece = value[start : start + rows]
        variable.scatter(start + np.arange(len(piece)), piece)


def _is_chosen(name: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _nothing(where: str, patterns: Sequence[str]) -> str:
    return f"{where} has no variables" + (
        f" that match {quoted(list(patterns))}." if patterns else "."
    )
