"""A slow call is let finish, and a silent server is given up."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from runtime.coordination import Agent, Config
from runtime.data import Dataset, Loader
from runtime.sessions import Code, Graph, Session, StatusError
from runtime.tools.crashtest.proxy import Proxy
from tests.support.servers import free_address
from tests.support.waiting import wait_until


class SlowLink(Proxy):
    """Its socket buffers hold megabytes, and a ping waits behind all of them."""

    def __init__(self, address, bytes_per_second):
        host, port = address.split(":")
        self.bytes_per_second, self.carried = bytes_per_second, 0
        super().__init__((host, int(port)))
        self.address = f"127.0.0.1:{self.port}"

    def _forward(self, data, direction, sink):
        self.carried += len(data)
        time.sleep(len(data) / self.bytes_per_second)
        sink.sendall(data)


def write_variable(address, value, rate):
    with SlowLink(address, rate) as link, Session(link.address, timeout=240) as session:
        session.variable("written", value)
    with Session(address) as session:
        assert np.array_equal(session.variable("written", dtype=value.dtype).read(), value)
    return link.carried


def read_variable(address, value, rate):
    with Session(address) as session:
        session.variable("read", value)
    with SlowLink(address, rate) as link, Session(link.address, timeout=240) as session:
        assert np.array_equal(session.variable("read", dtype=value.dtype).read(), value)
    return link.carried


@pytest.mark.parametrize(
    ("size", "rate"),
    [(3_000_000, 350_000), pytest.param(80_000_000, 4_000_000, marks=pytest.mark.slow)],
)
def test_a_slow_request_or_reply_crosses_once(servers, sqlite_journal, size, rate):
    address = servers("worker", sqlite_journal).start().address
    value = np.arange(size // 8)
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(f, address, value, rate) for f in (write_variable, read_variable)]
        for call in calls:
            assert size < call.result() < 1.1 * size


@pytest.mark.slow
def test_a_pipeline_its_elements_and_a_key_all_cross_slow_links(servers, sqlite_journal):
    blob, rate = os.urandom(3_000_000), 350_000
    dispatcher = servers("dispatcher", sqlite_journal).launch()
    coordinator = servers("coordinator", sqlite_journal, "--tasks", 1).launch()
    worker = free_address()
    with ExitStack() as stack:
        to_dispatcher, to_coordinator, to_worker = (
            stack.enter_context(SlowLink(address, rate))
            for address in (
                dispatcher.wait_ready().address,
                coordinator.wait_ready().address,
                worker,
            )
        )
        options = "--dispatcher", to_dispatcher.address, "--transfer-address", to_worker.address
        servers("data-worker", sqlite_journal, *options, listen=worker).start()

        def exchange_key():
            with Agent() as agent:
                agent.initialize("worker", 0, Config(), to_coordinator.address)
                agent.connect()
                agent.insert("key", blob)
                return agent.get("key")

        key = stack.enter_context(ThreadPoolExecutor()).submit(exchange_key)
        dataset = Dataset.from_indexable([blob])
        with Loader(dataset, batch_size=None, dispatcher=to_dispatcher.address, timeout=90) as data:
            assert list(data) == [blob]
        assert key.result() == blob


def test_a_call_with_no_deadline_leaves_a_frozen_server(servers, sqlite_journal):
    """One address leads to whichever process serves, as behind a load balancer."""
    owner = servers("worker", sqlite_journal, "--lease", 2).start()
    standby = servers("worker", sqlite_journal, "--lease", 2, "--standby").launch()
    with SlowLink(owner.address, 1e9) as link, Session(link.address, timeout=45) as session:
        counter = session.variable("counter", np.int64(0))
        wait_until(lambda: "standing by" in standby.log.read_text())
        owner.send(signal.SIGSTOP)
        host, port = standby.wait_ready().address.split(":")
        link.target = host, int(port)
        counter.add(1)
        assert counter.read() == 1


def test_a_call_that_outlasts_its_timeout_on_a_live_server_says_so(servers, sqlite_journal):
    cluster = {
        "ps": [servers("worker", sqlite_journal, "--task", n).start().address for n in (0, 1)]
    }
    with Session(cluster, timeout=3) as session:
        with pytest.raises(StatusError, match="it is up, but has not finished") as caught:
            session.run(Graph("ps:0").receive("never sent", source="ps:1"))
        assert caught.value.code is Code.UNAVAILABLE
