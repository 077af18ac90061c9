"""Errors that every role shares, and the helpers that word them."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

from eventstore.status import Code, StatusError

_quoting = reprlib.Repr()
_quoting.maxstring = _quoting.maxother = 200


class ConfigError(ValueError):
    """An option or a file that a person supplied cannot be used. The message gives the fix."""


def quoted(value: object) -> str:
    """A user's value for a message: escaped, and short even if the value is not."""
    try:
        return _quoting.repr(value)
    except ValueError:  # Python will not print a number with thousands of digits.
        return "a huge number"


def invalid(message: str) -> StatusError:
    return StatusError(Code.INVALID_ARGUMENT, message)


def exhausted(message: str) -> StatusError:
    return StatusError(Code.RESOURCE_EXHAUSTED, message)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise invalid(problem)


@contextmanager
def invalid_argument() -> Iterator[None]:
    """Turn a `ConfigError` into INVALID_ARGUMENT, for a value that came in a request."""
    try:
        yield
    except ConfigError as error:
        raise invalid(str(error)) from None
