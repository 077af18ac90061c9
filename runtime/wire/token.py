"""The cluster's token, and what is derived from it. The token itself is never sent or journaled.

Unpickling runs code, so a data worker unpickles only what someone who has the token has signed.
Under TLS, callers also show a pass that is made from it.
"""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from runtime.errors import ConfigError

TOKEN_VARIABLE = "PERDURE_TOKEN"
MIN_TOKEN_LENGTH = 16


def new_token() -> str:
    return secrets.token_hex(32)


def load_token() -> str:
    """`PERDURE_TOKEN` if it is set, and else this user's token file, which is made on first use."""
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        return _checked(token, TOKEN_VARIABLE)
    path = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "perdure/token"
    try:
        if not path.exists():
            _create(path)
        if path.stat().st_mode & 0o077:
            raise ConfigError(
                f"other users can read the token in {path}, and so could run code on your data "
                f"workers. Delete it to get a new one, or run: chmod 600 {path}"
            )
        return _checked(path.read_text(encoding="utf-8-sig", errors="replace").strip(), str(path))
    except OSError as error:
        raise ConfigError(
            f"cannot keep a token in {path}: {error.strerror}. Set {TOKEN_VARIABLE} instead."
        ) from None


def sign(token: str, program: bytes) -> bytes:
    return hmac.digest(os.fsencode(token), program, "sha256")


def is_signed(token: str, program: bytes, signature: bytes) -> bool:
    return hmac.compare_digest(sign(token, program), signature)


def call_pass(token: str) -> str:
    """Key and message change places here, so that a pass is no signature and cannot make one."""
    return "Bearer " + hmac.digest(b"perdure call", os.fsencode(token), "sha256").hex()


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Linked into place whole, so that processes which start together all read the same one.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(new_token() + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)


def _checked(token: str, place: str) -> str:
    if len(token) < MIN_TOKEN_LENGTH:
        raise ConfigError(
            f"the token in {place} is shorter than {MIN_TOKEN_LENGTH} characters, and could be "
            "guessed. Make one with: openssl rand -hex 32"
        )
    return token
