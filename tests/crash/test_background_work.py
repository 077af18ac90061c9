"""A server whose background work hits a bug ends with that error, and does not limp on."""

from contextlib import suppress

import numpy as np
import pytest

from runtime.data import Dataset, register
from runtime.data.tfdata import methods
from runtime.sessions import Session, StatusError
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.pb import stock_data_pb2 as stock
from tests.support.data import DataCluster
from tests.support.waiting import wait_until

PLANT = """
import sys
def fail(*arguments, **settings):
    raise RuntimeError("planted")
if "runtime.tools" in sys.orig_argv:
    {}
"""


@pytest.fixture
def planted(tmp_path):
    """The environment of a server in which `statement` has run."""

    def environment(statement):
        (tmp_path / "sitecustomize.py").write_text(PLANT.format(statement))
        return {"PYTHONPATH": str(tmp_path)}

    return environment


def assert_ends_with_the_bug(server):
    assert server.wait(30) == 1
    assert server.log.read_text().endswith("RuntimeError: planted\n")
    server.log.write_text("")  # This traceback is expected.


def test_a_saver_that_fails(servers, sqlite_journal, planted):
    bug = planted("import numpy; numpy.flatnonzero = fail")  # Only a save of rows calls it.
    worker = servers("worker", sqlite_journal, "--save-variables-every", 0.1, env=bug).start()
    with Session(worker.address, timeout=2) as session:
        table = session.variable("table", np.zeros((4, 2)))
        with suppress(StatusError):  # The worker may end before it has answered.
            table.scatter_add([1], np.ones((1, 2)))
    assert_ends_with_the_bug(worker)


def test_a_worker_that_cannot_configure_itself(servers, sqlite_journal, planted):
    bug = planted("from runtime.cluster.spec import ClusterSpec; ClusterSpec.peer_table = fail")
    assert_ends_with_the_bug(servers("worker", sqlite_journal, env=bug).launch())


def test_a_feed_of_a_stock_client_that_fails(servers, sqlite_journal, planted):
    cluster = DataCluster(servers, sqlite_journal, workers=0)
    bug = planted("from runtime.data.pipeline.spans import Span; Span._asdict = fail")
    (worker,) = cluster.add_workers(1, env=bug)
    dataset = register(Dataset.range(4), dispatcher=cluster.dispatcher.address)
    with PLAINTEXT.channel(cluster.dispatcher.address) as channel:

        def call(method, **fields):
            request = method.request(**fields).SerializeToString()
            return method.response.FromString(channel.unary_unary(method.path)(request))

        call(methods.JOIN_ITERATION, job=call(methods.OPEN_JOB, dataset=dataset).job, repetition=1)
    (task,) = wait_until(lambda: cluster.worker_state().running)
    with PLAINTEXT.channel(worker.address) as channel:
        request = stock.GetElementRequest(task=task).SerializeToString()
        asking = channel.unary_unary(methods.GET_ELEMENT.path).future(request)
        assert_ends_with_the_bug(worker)
        assert asking.exception() is not None
