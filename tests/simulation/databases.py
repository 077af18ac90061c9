"""A journal for the simulation alone, which it empties before each run."""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eventstore.databases.location import parse_location
from eventstore.journal import open_journal
from runtime.tools.scratch_postgres import ScratchPostgres

_MEMORY = Path("/dev/shm")


@contextmanager
def scratch_database(kind):
    """Its crashes are all simulated, so it need not wait for a disk."""
    with ExitStack() as stack:
        if kind == "postgres":
            location = stack.enter_context(ScratchPostgres(settings=["fsync=off"])).url()
        else:
            parent = _MEMORY if _MEMORY.is_dir() else None
            location = f"{stack.enter_context(tempfile.TemporaryDirectory(dir=parent))}/journal.db"
        yield stack.enter_context(open_journal(parse_location(location)))
