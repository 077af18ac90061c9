"""Telling a journal from any other database, and bringing its schema up to date."""

import re
import threading
from importlib import resources

import sqlalchemy as sa

from eventstore.databases.schema import REVISION, VERSION_TABLE
from eventstore.errors import CorruptDatabaseError, JournalError, NewerFormatError

# Alembic keeps its context in module globals, so it is not thread-safe even across databases.
_ALEMBIC = threading.Lock()


def find_revision(connection: sa.Connection, name: str, tables: list[str]) -> str | None:
    """The journal's schema revision, or None for an empty database. Refuses all others."""
    if not tables:
        return None
    if VERSION_TABLE not in tables:
        raise JournalError(
            f"{name} is not a Perdure journal: it holds other tables, such as {tables[0]!r}. "
            "It was left as it is. Give the journal a file, database or schema of its own."
        )
    revision = str(connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")))
    if not re.fullmatch(r"(?!0000)[0-9]{4}", revision):
        raise CorruptDatabaseError(
            f"{name} is damaged: its schema is marked {revision!r}, which no release of Perdure "
            "has written. Restore it from a backup."
        )
    if revision > REVISION:
        raise NewerFormatError(
            f"{name} was written by a newer release of Perdure: its schema is {revision!r} and "
            f"this release reads up to {REVISION!r}. Upgrade Perdure to use it."
        )
    return revision


def migrate(connection: sa.Connection) -> None:
    """Upgrade the schema within the caller's transaction, which must exclude other upgrades."""
    # Imported here because most starts need no upgrade, and Alembic is slow to load.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    scripts = str(resources.files("eventstore.migrations"))
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(config, REVISION)
