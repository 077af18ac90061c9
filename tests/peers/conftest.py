import importlib
import importlib.util
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import pytest


@pytest.fixture(scope="session", autouse=True)
def all_confined(confined):
    """No test here runs on the machine's own network."""


def prepare(environment):
    os.environ.update(environment)
    return os.getpid()


def play(module, scene, arguments, settings):
    return getattr(importlib.import_module(f"tests.peers.{module}"), scene)(*arguments, **settings)


@contextmanager
def stock_process(**environment):
    """Calls `MODULE.FUNCTION` of this package in one process that has TensorFlow loaded."""
    if importlib.util.find_spec("tensorflow") is None:
        pytest.skip("install the `peers` extra")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pid = pool.submit(prepare, environment).result()

        def call(name, *arguments, **settings):
            return pool.submit(play, *name.split("."), arguments, settings).result(timeout=400)

        try:
            yield call
        finally:
            os.kill(pid, signal.SIGKILL)  # A stock server cannot be stopped.


@pytest.fixture(scope="session")
def shared_stock():
    with stock_process() as call:
        yield call


@pytest.fixture
def stock(request):
    """Given environment variables as its parameter, it has a process of its own."""
    if environment := getattr(request, "param", None):
        with stock_process(**environment) as call:
            yield call
    else:
        yield request.getfixturevalue("shared_stock")
