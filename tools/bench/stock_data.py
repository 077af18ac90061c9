"""Stock tf.data servers, each group in a process of its own that lives until its input closes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..children import python_child

NO_TENSORFLOW = "stock TensorFlow did not start. Check that it can be imported."


def tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow

    return tensorflow


@contextmanager
def stock_servers(
    dispatcher: str | None = None, workers: int = 0, journal: str = ""
) -> Iterator[str]:
    """Start workers for `dispatcher`, or else for a new stock one. Yields its address."""
    program = "-m", __name__, dispatcher or "", str(workers), journal
    with python_child(*program, failure=NO_TENSORFLOW, stderr=subprocess.DEVNULL) as (_, address):
        yield address


def distributed(dataset: Any, dispatcher: str, mode: str) -> Any:
    service = tensorflow().data.experimental.service
    return dataset.apply(service.distribute(mode, f"grpc://{dispatcher}", compression=None))


def _serve(address: str, workers: str, journal: str) -> None:
    service = tensorflow().data.experimental.service
    servers = []
    if not address:
        config = service.DispatcherConfig(work_dir=journal, fault_tolerant_mode=bool(journal))
        servers.append(service.DispatchServer(config))
        address = servers[0].target.replace("grpc://localhost", "127.0.0.1")
    config = service.WorkerConfig(dispatcher_address=address, worker_address="127.0.0.1:%port%")
    servers += [service.WorkerServer(config) for _ in range(int(workers))]
    print(address, flush=True)
    sys.stdin.read()
    os._exit(0)  # A stock worker's destructor waits for its dispatcher.


if __name__ == "__main__":
    _serve(*sys.argv[1:])
