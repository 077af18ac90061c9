"""Writing answers to standard output, and notices and progress beside them."""

import dataclasses
import json
import os
import shutil
import sys
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import click

from runtime.errors import ConfigError
from runtime.replay.results import Event
from runtime.replay.text.times import in_utc
from runtime.replay.text.words import escaped

_QUIET_SECONDS = 1.0  # Work that is over sooner shows no progress.
_REDRAW_SECONDS = 0.1


class _ProgressLine:
    """One line on a terminal's standard error, which gives way to any other output."""

    def __init__(self) -> None:
        self.is_drawn = False
        self._due: float | None = None

    def __call__(self, stream: str, done: int, total: int, unit: str = "events") -> None:
        now = time.monotonic()
        self._due = self._due or now + _QUIET_SECONDS
        if now >= self._due and total and sys.stderr.isatty():
            line = f"{100 * done // total:3}% of {total:,} {unit} in {escaped(stream)}"
            sys.stderr.write(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K")
            sys.stderr.flush()
            self.is_drawn, self._due = True, now + _REDRAW_SECONDS

    def clear(self) -> None:
        if self.is_drawn:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
        self.is_drawn, self._due = False, None


progress = _ProgressLine()


def show(lines: Iterable[str]) -> bool:
    """Write lines as they come. False if the reader has seen enough, as `head` does."""
    if sys.stdout is None:  # It was closed before we started.
        return False
    encoding, output, is_terminal = sys.stdout.encoding, sys.stdout.buffer, sys.stdout.isatty()
    try:
        for line in lines:
            if is_terminal:
                progress.clear()
            output.write(f"{line}\n".encode(encoding, "backslashreplace"))
            if is_terminal:
                output.flush()
        progress.clear()
        output.flush()
    except OSError as error:
        # Or the interpreter would fail again at exit, flushing what is left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return False
        progress.clear()
        raise ConfigError(
            f"cannot write the output: {error.strerror}. Send it elsewhere."
        ) from None
    return True


def tell(message: str) -> None:
    """Say something beside the output, where it cannot break a program that parses that."""
    progress.clear()
    click.echo(f"perdure: {escaped(message)}", err=True)


def _as_plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return in_utc(value)
    if not dataclasses.is_dataclass(value):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    values = dict(vars(value))
    if isinstance(value, Event):
        values["event"] = values.pop("fields")
    return values


json_line = json.JSONEncoder(default=_as_plain).encode
