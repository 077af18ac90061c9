"""A cluster of a stock chief, in this process, and one parameter server in another."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from runtime.processes import PARENT_VARIABLE, ServerProcess, StartError

from ...free_ports import free_addresses
from . import __name__ as package

_chiefs: list[Any] = []  # A stock server cannot be stopped.


@dataclass(frozen=True)
class Cluster:
    jobs: dict[str, list[str]]
    pid: int  # The parameter server's.

    def start_chief(self) -> str:
        """Returns the target for a Session."""
        _chiefs.append(tf.distribute.Server(self.jobs, "chief", 0))
        return str(_chiefs[-1].target)


def _free_jobs() -> dict[str, list[str]]:
    chief, ps = free_addresses(2)
    return {"chief": [str(chief)], "ps": [str(ps)]}


@contextmanager
def ours(journal: Path, *options: str) -> Iterator[Cluster]:
    jobs = _free_jobs()
    arguments = ["worker", "--job", "ps", "--cluster", json.dumps(jobs), "--journal", str(journal)]
    log = journal.with_suffix(".log")
    server = ServerProcess([*arguments, *options], log=log, listen=jobs["ps"][0])
    try:
        yield Cluster(jobs, server.start().pid)
    finally:
        server.kill()


@contextmanager
def stock() -> Iterator[Cluster]:
    jobs = _free_jobs()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", f"{package}.stock_server", json.dumps(jobs)],
        env={**os.environ, PARENT_VARIABLE: str(os.getpid())},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            if process.stdout is None or not process.stdout.readline():
                raise StartError("the stock TensorFlow server did not start.")
            yield Cluster(jobs, process.pid)
        finally:
            process.kill()
