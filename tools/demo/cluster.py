"""The demo's processes."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eventstore.databases.location import Location
from runtime.processes import ServerProcess, journal_setting

from ..children import python_child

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

    def __init__(self, worker: str, task: str, stack: ExitStack) -> None:
        program = "-m", f"{__package__}.master", worker, task
        failure = f"the master {task} could not open its sessions"
        child = python_child(*program, failure=failure, start_new_session=True)
        self.process, line = stack.enter_context(child)
        self.handles = line.split()
