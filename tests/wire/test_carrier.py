"""The stream that carries our clients' small calls."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from runtime.coordination import Agent, Client, Config
from runtime.wire.calls import CARRY, GET_STATUS, REGISTER_CLIENT
from runtime.wire.client import carrier
from runtime.wire.client.peer import Peer
from runtime.wire.pb.call_pb2 import Answers, Calls, RegisterClientResponse
from tests.support.waiting import wait_until


@pytest.fixture
def server(servers, sqlite_journal):
    return servers("coordinator", sqlite_journal, "--tasks=1").start()


def streams():
    return {thread for thread in threading.enumerate() if thread.name == "perdure-carrier"}


def test_calls_share_one_stream_which_a_waiting_call_does_not_hold_up(server):
    before = streams()
    with Client(server.address) as client, Agent() as agent, ThreadPoolExecutor(20) as threads:
        agent.initialize("worker", 0, Config(), client)
        agent.connect()
        waiting = threads.submit(agent.get, "last")
        tickets = list(threads.map(lambda _: agent.increment("n"), range(300)))
        assert len(streams() - before) == 1
        agent.insert("last", large := bytes(3 << 20))
        assert (sorted(tickets), waiting.result()) == ([*range(1, 301)], large)
    wait_until(lambda: not streams() - before)


def test_an_idle_stream_ends_and_the_next_call_opens_another(server, monkeypatch):
    monkeypatch.setattr(carrier, "IDLE_SECONDS", 0.05)
    before = streams()
    with closing(Peer("coordinator", [server.address], timeout=30)) as peer:
        for _ in range(2):
            assert peer.call(GET_STATUS, GET_STATUS.request()).role == "coordinator"
            wait_until(lambda: not streams() - before)


def test_a_bad_call_fails_alone_and_a_bad_frame_ends_only_its_stream(server):
    paths = "/no.Such/Call", GET_STATUS.path, REGISTER_CLIENT.path
    frame = Calls(calls=[{"number": number, "path": path} for number, path in enumerate(paths)])
    frame.calls[1].request, codes, answered = b"\xff\xff", {}, threading.Event()

    def frames():
        yield frame.SerializeToString()
        answered.wait(60)
        yield b"\xff\xff"

    with grpc.insecure_channel(server.address) as channel:
        for data in channel.stream_stream(CARRY)(frames(), timeout=60):
            codes |= {each.number: each.code for each in Answers.FromString(data).answers}
            if len(codes) == len(paths):
                answered.set()
    names = ["UNIMPLEMENTED", "INVALID_ARGUMENT", "OK"]
    assert [codes[number] for number in range(3)] == [grpc.StatusCode[n].value[0] for n in names]
    assert server.is_running()


def test_a_server_that_takes_no_stream_gets_unary_calls():
    """As those of release 0.1.0 do."""
    reply = RegisterClientResponse(client=7).SerializeToString()
    handlers = {"RegisterClient": grpc.unary_unary_rpc_method_handler(lambda *_: reply)}
    routes = grpc.method_handlers_generic_handler("perdure.call.Stream", handlers)
    old = grpc.server(ThreadPoolExecutor(1), [routes])
    address = f"127.0.0.1:{old.add_insecure_port('127.0.0.1:0')}"
    old.start()
    try:
        with closing(Peer("worker", [address], timeout=30)) as peer:
            assert peer.call(REGISTER_CLIENT, REGISTER_CLIENT.request()).client == 7
    finally:
        old.stop(None)
