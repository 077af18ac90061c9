import importlib
import importlib.util
import multiprocessing
import socket
from concurrent.futures import ProcessPoolExecutor

import pytest


def play(module, scene, arguments, settings):
    return getattr(importlib.import_module(f"tests.peers.{module}"), scene)(*arguments, **settings)


@pytest.fixture(scope="session")
def stock():
    """Calls `MODULE.FUNCTION` of this package in one process that has TensorFlow loaded."""
    if importlib.util.find_spec("tensorflow") is None:
        pytest.skip("install the `peers` extra")
    context = multiprocessing.get_context("spawn")
    before = set(context.active_children())
    pool = ProcessPoolExecutor(1, context)

    def call(name, *arguments, **settings):
        return pool.submit(play, *name.split("."), arguments, settings).result(timeout=200)

    yield call
    for process in set(context.active_children()) - before:
        process.kill()  # A stock server cannot be stopped.
    pool.shutdown()


@pytest.fixture
def free_address():
    def find():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return f"127.0.0.1:{probe.getsockname()[1]}"

    return find
