"""A coordinator's journal, and stock programs under `perdure run`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from runtime.coordination.state import MACHINE
from runtime.processes import PERDURE
from tests.support.journals import events_of, state_of

PEERS = Path(__file__).parents[1] / "peers"


def events(journal, kind=None, stream="coordinator"):
    return events_of(journal, stream, MACHINE, kind)


def attempt_in(journal, stream="coordinator"):
    return state_of(journal, stream, MACHINE).attempt


class Program(subprocess.Popen):
    """A Python program under `perdure run`, which prints lines of JSON."""

    def __init__(self, coordinator, *arguments, options=(), env=None, **settings):
        run = [*PERDURE, "run", "--coordinator", coordinator, *options, "--", sys.executable]
        super().__init__(
            [*run, *map(str, arguments)],
            env={**os.environ, "JAX_PLATFORMS": "cpu", **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **settings,
        )

    def __exit__(self, *exception):
        self.kill_all()
        super().__exit__(*exception)

    def kill_all(self):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)

    def until(self, key, at_least=None):
        """The next line that has this key."""
        for line in self.stdout:
            said = json.loads(line) if line.startswith("{") else {}
            if key in said and (at_least is None or said[key] >= at_least):
                return said
        raise AssertionError(f"the program ended with status {self.wait()} before it said {key!r}")


@contextmanager
def jax_pair(coordinator, scene, *arguments, **settings):
    script = PEERS / "jax_job.py"
    with (
        Program(coordinator, script, scene, 0, *arguments, **settings) as first,
        Program(coordinator, script, scene, 1, *arguments, **settings) as second,
    ):
        yield first, second
