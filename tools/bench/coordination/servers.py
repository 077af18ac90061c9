"""The services that are measured, each in a process of its own."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runtime.processes import ServerProcess, StartError, journal_setting

from ...free_ports import free_addresses

_STOCK_SERVICE = """
import sys
from jaxlib import _jax
service = _jax.get_distributed_runtime_service(sys.argv[1], 1)
print("serving", flush=True)
sys.stdin.read()
service.shutdown()
"""


def coordinator(journal: Path, tasks: int) -> ServerProcess:
    arguments = ["coordinator", "--tasks", str(tasks)]
    env = journal_setting(journal)
    return ServerProcess(arguments, env=env, log=journal.with_suffix(".log")).start()


def relay(upstream: ServerProcess) -> ServerProcess:
    return ServerProcess(["relay", "--coordinator", upstream.address], log=upstream.log).start()


@contextmanager
def stock_service() -> Iterator[str]:
    """It ends when its input does, so it cannot outlive us."""
    address = str(free_addresses(1)[0])
    command = [sys.executable, "-P", "-c", _STOCK_SERVICE, address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if process.stdout is None or not process.stdout.readline():
            raise StartError("JAX's own coordination service did not start")
        yield address
