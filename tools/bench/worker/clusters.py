"""A cluster of a stock chief, in this process, and one parameter server in another."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from runtime.processes import ServerProcess

from ...children import python_child
from ...free_ports import free_addresses
from ..stock_data import NO_TENSORFLOW

_STOCK_SERVER = """
import json, os, sys, tensorflow
server = tensorflow.distribute.Server(json.loads(sys.argv[1]), "ps", 0)
print("serving", flush=True)
sys.stdin.read()
os._exit(0)
"""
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
def relay(worker: str, log: Path) -> Iterator[str]:
    with ServerProcess(["relay", "--worker", worker], log=log) as server:
        yield server.start().address


@contextmanager
def stock() -> Iterator[Cluster]:
    jobs = _free_jobs()
    program = "-c", _STOCK_SERVER, json.dumps(jobs)
    with python_child(*program, failure=NO_TENSORFLOW, stderr=subprocess.DEVNULL) as (process, _):
        yield Cluster(jobs, process.pid)
