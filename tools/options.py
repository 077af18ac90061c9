"""Option types that several commands share."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from eventstore.databases.location import parse_location
from eventstore.errors import JournalError
from runtime.errors import ConfigError
from runtime.wire.addresses import parse_address, parse_addresses

F = TypeVar("F", bound=Callable[..., Any])
Command = Callable[..., None]


class Parsed(click.ParamType):  # type: ignore[type-arg]  # Generic only in the newest click.
    """A value read by a function that raises an error worth showing."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except (ConfigError, JournalError) as error:
            self.fail(str(error), param, ctx)


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    if match is None:
        raise ConfigError(f"{text!r} is not a size. Write it like 500MB, 2GB or 64MiB.")
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def parse_seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0.1 <= seconds <= 10**7:
        raise ConfigError(f"{text!r} is not a number of seconds from 0.1 to 10,000,000.")
    return seconds


JOURNAL = Parsed("PATH_OR_URL", parse_location)
ADDRESS = Parsed("HOST:PORT", parse_address)
ADDRESSES = Parsed("HOST:PORT[,…]", parse_addresses)
SIZE = Parsed("SIZE", parse_size)
SECONDS = Parsed("SECONDS", parse_seconds)


def option(flag: str, *names: str, **settings: Any) -> Callable[[F], F]:
    """An option that also reads its `PERDURE_*` variable."""
    variable = f"PERDURE_{flag.removeprefix('--').replace('-', '_').upper()}"
    settings.setdefault("show_default", True)
    return click.option(flag, *names, envvar=variable, show_envvar=True, **settings)


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """As if they were written above one another, in this order."""
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)
