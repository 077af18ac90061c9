"""Stock tf.data service. Run as a module, it serves until its input closes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .workloads import payload


def _tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow

    return tensorflow


@contextmanager
def stock_service() -> Iterator[str]:
    command = [sys.executable, "-P", "-m", __name__]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def repeated(service: str, size: int) -> Any:
    tf = _tensorflow()
    distribute = tf.data.experimental.service.distribute(
        "parallel_epochs", service, compression=None
    )
    return tf.data.Dataset.from_tensors(payload(size)).repeat().apply(distribute)


def _serve() -> None:
    service = _tensorflow().data.experimental.service
    dispatcher = service.DispatchServer()
    address = dispatcher.target.replace("grpc://localhost", "127.0.0.1")
    config = service.WorkerConfig(dispatcher_address=address, worker_address="127.0.0.1:%port%")
    worker = service.WorkerServer(config)
    print(f"grpc://{address}", flush=True)
    sys.stdin.read()
    del worker


if __name__ == "__main__":
    _serve()
