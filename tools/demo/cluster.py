"""The demo's processes."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eventstore.databases.location import Location
from runtime.processes import ServerProcess, StartError, journal_setting

STREAMS = {
    "dispatcher": "demo/dispatcher",
    "worker": "demo/worker",
    "data worker 0": "demo/data-worker/0",
    "data worker 1": "demo/data-worker/1",
}


@contextmanager
def start_servers(journal: Location) -> Iterator[dict[str, ServerProcess]]:
    servers: dict[str, ServerProcess] = {}
    with ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="perdure-demo-")))

        def launch(name: str, *arguments: str) -> None:
            command = [*arguments, f"--stream={STREAMS[name]}"]
            server = ServerProcess(command, env=journal_setting(journal), log=logs / name)
            servers[name] = stack.enter_context(server).launch()

        launch("dispatcher", "dispatcher")
        launch("worker", "worker")
        dispatcher = servers["dispatcher"].wait_ready().address
        for name in ("data worker 0", "data worker 1"):
            launch(name, "data-worker", f"--dispatcher={dispatcher}")
        for name in ("worker", "data worker 0", "data worker 1"):
            servers[name].wait_ready()
        yield servers


class Master:
    """A process that opens sessions on the worker, as a TensorFlow master would."""

    def __init__(self, worker: str, task: str) -> None:
        command = [sys.executable, "-P", "-m", f"{__package__}.master", worker, task]
        # It lives until its standard input closes, so it cannot outlive the demo.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self.pid = self._process.pid
        assert self._process.stdout is not None
        self.handles = self._process.stdout.readline().decode().split()
        if not self.handles:
            self.kill()
            raise StartError(f"the master {task} could not open its sessions")

    def kill(self) -> None:
        with self._process:
            self._process.kill()
