"""Keeping credentials out of what is journaled, saved or logged."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

_NAME = "(?:secret|token|password|passwd|signature|credential|(?:access|api|account)[_-]?key)"
_SECRET_OPTION = re.compile("key|secret|token|pass|sig|credential|auth|connection_string", re.I)
_SECRET_VARIABLE = re.compile(rf"(?:\w*_)?{_NAME}(?:_ID)?|\w*_CONNECTION_STRING", re.I)
_IN_URL = re.compile(
    rf"(?<=://)[^/@\s]*:[^/\s]*@|(?<=[?&])[\w-]*(?:{_SECRET_OPTION.pattern})[\w-]*=[^&\s'\"]*", re.I
)
_NAMED_TEXT = re.compile(rf"\b((?:\w*_)?{_NAME}['\"]?(?:=|: ))(['\"]).*?\2", re.I)
_SHORTEST = 8  # A shorter value of a variable would turn up in other text by chance.
# Objects that keep the credentials that they were made with, and pickle them.
_CLIENTS = {
    "fsspec": "AbstractFileSystem",
    "pyarrow.fs": "FileSystem",
    "botocore.credentials": "Credentials",
    "datasets.iterable_dataset": "IterableDataset",
}


def storage_clients() -> list[type]:
    """It imports nothing: a class that is not loaded has no instances."""
    found = (getattr(sys.modules.get(module), name, None) for module, name in _CLIENTS.items())
    return list(filter(None, found))


def holds_environment_secret(data: bytes | bytearray) -> bool:
    return any(os.fsencode(secret) in data for secret in _in_environment())


def url_without_secrets(url: str) -> str:
    return _IN_URL.sub("***", url)


def without_secrets(text: str, options: Mapping[str, Any] | None = None) -> str:
    for secret in (*_in_environment(), *_in_options(options, is_secret=False)):
        text = text.replace(secret, "***")
    return _NAMED_TEXT.sub(r"\1***", url_without_secrets(text))


def _in_environment() -> list[str]:
    names = filter(_SECRET_VARIABLE.fullmatch, os.environ)
    return [os.environ[name] for name in names if len(os.environ[name]) >= _SHORTEST]


def _in_options(value: Any, *, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            is_named = bool(_SECRET_OPTION.search(str(name)))
            yield from _in_options(item, is_secret=is_secret or is_named)
    elif is_secret and isinstance(value, str) and value:
        yield value
