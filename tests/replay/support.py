"""Writing journals by hand, for histories that working servers would never leave."""

import io
import json
import logging
import os
import subprocess
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from eventstore.databases.location import parse_location
from eventstore.databases.schema import events
from eventstore.hosting.store import SqlStore
from eventstore.journal import open_journal
from runtime.replay.text import times
from runtime.tools.main import main
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.worker.state import MACHINE

SECOND = 1_000_000


class Writer:
    def __init__(self, store, machine):
        self.store, self.replica = store, store.load(machine)

    def add(self, *new, time=0, cause=""):
        self.store.append(self.replica.extend(new, self.store.claim.epoch, time, cause))

    def create(self, *handles, time=0):
        self.add(*(pb.SessionCreated(session=pb.Session(handle=h)) for h in handles), time=time)

    def snapshot(self):
        self.store.save_snapshot(self.replica.head, self.replica.capture())


@contextmanager
def writing(journal, stream="w", machine=MACHINE, **settings):
    """Writes a stream as a host would, but at times that the test chooses."""
    with open_journal(parse_location(journal)) as database:
        store = SqlStore(database, stream, machine.role, **settings)
        writer = Writer(store, machine)
        yield writer
        store.claim.release(writer.replica.head.position)


@contextmanager
def _environment(env):
    try:
        with mock.patch.dict(os.environ, env):
            time.tzset()
            times._local_second.cache_clear()
            yield
    finally:
        time.tzset()
        times._local_second.cache_clear()


def perdure(*arguments, env=(), is_terminal=False):
    """Runs the command in this process, which saves the second that Python takes to start it."""
    argv = ["perdure", *map(str, arguments)]
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
    stdout.isatty = lambda: is_terminal
    with (
        mock.patch("sys.argv", argv),
        _environment(env),
        mock.patch("gc.freeze"),  # Or the garbage of earlier tests would stay for good.
        mock.patch.object(logging.root, "handlers", []),  # So warnings reach standard error.
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    stdout.seek(0)
    status = ended.value.code or 0
    if status == 130:  # The command caught a Ctrl-C that was meant for pytest.
        raise KeyboardInterrupt
    return subprocess.CompletedProcess(argv, status, stdout.read(), stderr.getvalue())


def refusal(*arguments):
    """Runs a command that must fail with one clear message, and returns that message."""
    result = perdure(*arguments)
    assert result.returncode in (1, 2), result
    (message,) = result.stderr.splitlines()
    assert message.startswith("perdure: ")
    return message


def objects(result, status=0):
    assert result.returncode == status, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def as_json(*arguments, status=0):
    return objects(perdure("replay", *arguments, "--json"), status)


def damage(journal, stream, position, harm=None):
    harm = events.update().values(payload=b"flipped") if harm is None else harm
    with open_journal(parse_location(journal)) as database, database.writing() as connection:
        connection.execute(harm.filter_by(stream=stream, position=position))
