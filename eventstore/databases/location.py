"""Where a journal is: a path, `sqlite:///PATH`, `postgresql://…` or `postgres://…`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from eventstore.errors import JournalError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9.-]*)(?:\+\w+)?://(.*)", re.DOTALL)
_PASSWORD_PARAMETER = re.compile(r"[?&]\w*password=([^&]*)", re.IGNORECASE)
_MISTYPED_URL = re.compile(
    r"^(postgres(ql)?|sqlite)(:|//)|://|:[^/]*@|^[^/]*:.*@|(^| )(host|dbname)=|password=",
    re.IGNORECASE,
)
_FORMS = "Give a file path, sqlite:///PATH or postgresql://USER@HOST/DATABASE."


@dataclass(frozen=True, repr=False)
class PostgresUrl:
    """A URL that shows no password when printed. Only the driver is given `secret`."""

    secret: str

    def __repr__(self) -> str:
        return self._split()[0]

    def redact(self, text: str) -> str:
        for password in filter(None, self._split()[1]):
            text = text.replace(password, "***").replace(unquote(password), "***")
        return text

    def malformed(self) -> JournalError:
        # Not quoted back: in a malformed URL, there is no telling where the password is.
        return JournalError(
            "the journal is not a valid Postgres URL. Write postgresql://USER:PASSWORD@HOST:PORT/"
            "DATABASE, and percent-encode any of @ / ? & % in the password."
        )

    def is_ambiguous(self) -> bool:
        """Whether the driver would take part of the password for a host, and so might show it."""
        rest = self.secret.partition("://")[2]
        # As the driver reads it: the credentials end at the first @, if no / comes before it.
        place = re.sub(r"^[^@/]*@", "", rest)
        before_query = place.partition("?")[0]
        ports = re.findall(r":([^,]*)", re.sub(r"\[[^]]*\]", "", before_query.partition("/")[0]))
        stray_at = "@" in re.sub(r"[?&](user|\w*password)=[^&]*", "", place)
        return stray_at or not all(re.fullmatch(r"[0-9]*", port) for port in ports)

    def _split(self) -> tuple[str, list[str]]:
        passwords = _PASSWORD_PARAMETER.findall(self.secret)
        rest = self.secret.partition("://")[2]
        rest = _PASSWORD_PARAMETER.sub(lambda match: match[0].partition("=")[0] + "=***", rest)
        # The last @, so that a password is hidden whole even where it was not escaped.
        credentials, _, place = rest.rpartition("@")
        user, colon, password = credentials.partition(":")
        return f"postgresql://{f'{user}:***@{place}' if colon else rest}", [*passwords, password]


Location = Path | PostgresUrl


def parse_location(text: str) -> Location:
    match = _SCHEME.fullmatch(text)
    if match is None:
        if _MISTYPED_URL.search(text):
            # Not quoted back: it is a mistyped URL, and may well hold a password.
            raise JournalError(f"the journal is neither a path nor a well-formed URL. {_FORMS}")
        return _path(text)
    scheme, rest = match[1].lower(), match[2]
    if scheme in ("postgresql", "postgres"):
        url = PostgresUrl(f"postgresql://{rest}")
        if url.is_ambiguous():
            raise url.malformed()
        return url
    if scheme == "sqlite" and rest.startswith("/"):
        return _path(rest[1:])
    if scheme == "sqlite":
        raise JournalError(f"a SQLite URL has three slashes before its path. {_FORMS}")
    raise JournalError(f"Perdure cannot keep a journal at a {scheme}:// URL. {_FORMS}")


def _path(text: str) -> Path:
    if text in ("", ":memory:"):
        raise JournalError(f"a journal has to be on a disk to outlive its process. {_FORMS}")
    return Path(os.path.expanduser(text))  # `Path.expanduser` raises for an unknown user.
