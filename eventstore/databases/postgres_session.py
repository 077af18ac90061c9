"""One connection to Postgres, set up as the journal needs whatever the role or database says."""

import os
import re
import uuid
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import Diagnostic

from eventstore.databases.location import PostgresUrl
from eventstore.errors import JournalError, OutageError

# So that a database which vanishes without a word is noticed. The URL can override each.
_CONNECTION_DEFAULTS = {
    "application_name": "perdure",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

# Each with the first major version that has it. Those that could end this very statement lead.
_SETTINGS = [
    ("statement_timeout = 0", 0),
    ("transaction_timeout = 0", 17),
    ("idle_session_timeout = 0", 14),  # The end of an owner's session is taken for its death.
    # These two keep a client that is frozen inside a transaction from blocking a takeover.
    ("idle_in_transaction_session_timeout = '10s'", 0),
    ("lock_timeout = '20s'", 0),
    ("default_transaction_isolation = 'read committed'", 0),  # To wait for a row, and not fail.
    ("client_min_messages = warning", 0),  # Only a warning tells of an unconfirmed commit.
]
_SYNCHRONOUS_COMMIT = """
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') IN ('off', 'local')
"""
_STATE = "SELECT current_setting('perdure.session', true), current_setting('transaction_read_only')"

# In libpq's `options`, spaces part the words, and a backslash escapes whatever follows it.
_OPTION = re.compile(r"(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)|(?:\\.|\S)+")
_ONLY_AT_STARTUP = re.compile(
    r"log_(dis)?connections|\w+_preload_libraries|jit_\w+_support|post_auth_delay"
    r"|ignore_system_indexes"
)


class Recipe:
    """What a URL asks of each of its sessions."""

    def __init__(self, url: PostgresUrl, *, read_only: bool) -> None:
        self.url = url
        self.read_only = read_only
        try:
            given = conninfo_to_dict(url.secret)
        except (psycopg.Error, UnicodeError):
            # The driver's own message quotes the URL.
            raise url.malformed() from None
        self.parameters: dict[str, Any] = _CONNECTION_DEFAULTS | given
        if not read_only:  # Of several hosts, libpq then passes over those that cannot commit.
            self.parameters.setdefault("target_session_attrs", "read-write")
        # PgBouncer refuses `options`, or drops them in silence. So they are set once connected.
        self.settings: list[tuple[str, str]] = []
        self.options = str(self.parameters.get("options", os.environ.get("PGOPTIONS", "")))
        if self.options:
            self.parameters["options"] = _OPTION.sub(self._take_setting, self.options).strip()

    def _take_setting(self, option: re.Match[str]) -> str:
        name = (option[1] or "").replace("-", "_")
        if not name or _ONLY_AT_STARTUP.fullmatch(name):
            return option[0]
        self.settings.append((name, re.sub(r"\\(.)", r"\1", option[2])))
        return ""


class Session(psycopg.Connection[Any]):
    """A connection on which each statement commits by itself."""

    _recipe: Recipe
    _mark: str
    _is_confirmed = True

    @classmethod
    def open(cls, recipe: Recipe) -> Self:
        try:
            session = cls.connect(autocommit=True, **recipe.parameters)
        except UnicodeError:  # The resolver's word for an impossible host name.
            raise recipe.url.malformed() from None
        session._recipe, session._mark = recipe, uuid.uuid4().hex
        session.add_notice_handler(session._hear)
        try:
            session._set_up()
        except BaseException:
            session.close()
            raise
        return session

    def is_usable(self) -> bool:
        """False once it is broken, or a failover has left a writer on a read-only server."""
        try:
            ((mark, read_only),) = self.execute(_STATE)
        except psycopg.Error:
            return False
        if mark != self._mark:
            raise JournalError(
                f"{self._recipe.url} leads to a pooler that shares sessions among its clients, "
                "and the journal needs its own. Use session mode, or connect to Postgres itself."
            )
        return self._recipe.read_only or read_only == "off"

    def check_confirmed(self) -> None:
        """Call after each commit. One whose wait for a replica is cancelled reports success."""
        if not self._is_confirmed:
            self._is_confirmed = True
            raise OutageError(
                f"{self._recipe.url} was told to stop waiting for its synchronous replica, "
                "which may lack the last commit. Check that the replica is up."
            )

    def _hear(self, notice: Diagnostic) -> None:
        # The warning has no SQLSTATE of its own, and its words depend on the server's language.
        if notice.source_function == "SyncRepWaitForLSN":
            self._is_confirmed = False

    def _set_up(self) -> None:
        version = self.info.server_version // 10_000
        ours = [setting for setting, since in _SETTINGS if version >= since]
        ours.append(f"perdure.session = '{self._mark}'")
        if self._recipe.read_only:
            ours.append("default_transaction_read_only = on")
        script = "".join(f"SET {setting};" for setting in ours)
        if self._recipe.settings:
            self.execute(script)  # First as well as last, to be rid of the role's time-outs.
            for setting in self._recipe.settings:
                self.execute("SELECT set_config(%s, %s, false)", setting)
        self.execute(script + _SYNCHRONOUS_COMMIT)
