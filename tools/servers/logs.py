"""A server's log, on standard error: lines of text, or of JSON."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime

import click

from ..options import option

_json_role: str | None = None  # The command, if it was asked for JSON.


def _apply_format(context: click.Context, parameter: click.Parameter, form: str) -> str:
    """Before other options are read, since a mistake in one of them is a failing exit too."""
    global _json_role
    _json_role = context.command.name if form == "json" else None
    return form


log_level_option = option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info"
)
log_format_option = option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    is_eager=True,
    callback=_apply_format,
)


class _JsonFormatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="microseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "pid": record.process,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def start_logging(role: str, level: str, form: str) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonFormatter(role) if form == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    if form == "json":
        sys.excepthook = lambda kind, error, trace: _log_uncaught(error)
        threading.excepthook = lambda failure: _log_uncaught(failure.exc_value)
    for package in ("eventstore", "runtime"):
        logging.getLogger(package).setLevel(level.upper())


def _log_uncaught(error: BaseException | None) -> None:
    logging.getLogger("runtime").critical("the server hit a bug: %r", error, exc_info=error)


def say_last(message: str) -> None:
    """Why the command failed. It is the line that a log collector needs most."""
    if _json_role is not None:
        start_logging(_json_role, "error", "json")  # Unless the command got so far itself.
        logging.getLogger("runtime").critical("%s", message)
    else:
        click.echo(f"perdure: {message}", err=True)
