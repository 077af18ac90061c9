"""What every role's server and client share, tried on a dispatcher."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from eventstore.status import Code, StatusError
from runtime.data import methods
from runtime.errors import ConfigError
from runtime.wire.addresses import Address, parse_address
from runtime.wire.calls import GET_STATUS, REGISTER_CLIENT
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as pb
from runtime.wire.pb.call_pb2 import RegisterClientRequest
from tests.support.servers import free_address
from tests.support.waiting import wait_until

HTTP2_RST_STREAM, HTTP2_SETTINGS = 3, 4


@pytest.fixture
def dispatcher(servers, sqlite_journal):
    return servers("dispatcher", sqlite_journal).start()


def peer_of(*addresses, timeout=30):
    return closing(Peer("dispatcher", list(map(parse_address, addresses)), timeout=timeout))


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("host-1.example:80", Address("host-1.example", 80)),
        (" grpc://10.0.0.1:0", Address("10.0.0.1", 0)),
        ("[::1]:5050", Address("::1", 5050)),
    ],
)
def test_addresses_are_read_as_people_write_them(text, address):
    assert parse_address(text) == parse_address(str(address)) == address


@pytest.mark.parametrize("text", ["", "5050", ":5050", "host", "host:65536", "::1:80", "a b:1"])
def test_a_bad_address_is_refused(text):
    with pytest.raises(ConfigError, match="HOST:PORT"):
        parse_address(text)


def test_bad_calls_get_plain_answers_and_the_server_goes_on(dispatcher):
    calls = [
        (methods.ADVANCE.path, b"\xff\xff", "INVALID_ARGUMENT", "not a well-formed AdvanceRequest"),
        (methods.ADVANCE.path, b"", "NOT_FOUND", "iteration 0 is not open"),
        (methods.OPEN_READER.path, b"", "INVALID_ARGUMENT", "rank must be less than world_size"),
        ("/no.Such/Call", b"", "UNIMPLEMENTED", "a Perdure dispatcher, which does not serve"),
    ]
    with grpc.insecure_channel(dispatcher.address) as channel:
        for path, request, code, message in calls:
            with pytest.raises(grpc.RpcError, match=message) as caught:
                channel.unary_unary(path)(request, timeout=30)
            assert caught.value.code().name == code


def test_a_client_finds_the_live_one_of_several_addresses(dispatcher):
    with peer_of(free_address(), dispatcher.address) as peer:
        assert peer.call(REGISTER_CLIENT, RegisterClientRequest()).client == 1


def test_a_refusal_is_not_retried(dispatcher):
    with peer_of(dispatcher.address) as peer, pytest.raises(StatusError) as caught:
        peer.call(methods.COMMIT, pb.CommitRequest(reader=9))
    assert caught.value.code is Code.NOT_FOUND


def test_a_client_gives_up_at_its_time_out_or_when_closed():
    address, request = free_address(), RegisterClientRequest()
    with peer_of(address, timeout=0.2) as peer, pytest.raises(StatusError, match=address):
        peer.call(REGISTER_CLIENT, request)
    with ThreadPoolExecutor() as pool:
        with peer_of(address, timeout=600) as peer:
            waiting = pool.submit(peer.call, REGISTER_CLIENT, request)
            wait_until(lambda: peer.trouble)
        assert waiting.exception(30).code is Code.CANCELLED


@pytest.mark.parametrize("options", [(), ("--allow-from", "127.0.0.1")])
def test_a_caller_that_hangs_up_on_its_answer_is_no_error(servers, sqlite_journal, options):
    server = servers("dispatcher", sqlite_journal, *options).start()

    def hang_up(turn):
        with PLAINTEXT.channel(server.address) as channel:
            ask = channel.unary_unary(GET_STATUS.path if turn % 2 else "/no.Such/Call")
            ask.future(b"").exception()  # Connects.
            # Deadlines that fall around the moment of the answer.
            calls = [ask.future(b"", timeout=wait / 1000) for wait in range(1, 9)]
            calls[turn % 8].exception()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(hang_up, range(500)))
    assert server.stop() == 0
    assert "ERROR" not in server.log.read_text()


@pytest.mark.parametrize("reason", [0, 2], ids=["no error", "internal error"])
def test_a_stream_that_a_proxy_resets_is_tried_again(dispatcher, reason):
    def frame(kind, stream, body=b""):
        return struct.pack(">I", len(body))[1:] + struct.pack(">BBI", kind, 0, stream) + body

    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        peer_of(f"127.0.0.1:{proxy.getsockname()[1]}", dispatcher.address) as peer,
        ThreadPoolExecutor() as pool,
    ):
        reply = pool.submit(peer.call, REGISTER_CLIENT, RegisterClientRequest())
        with proxy.accept()[0] as caller:
            caller.sendall(frame(HTTP2_SETTINGS, 0))
            heard = b""
            while b"application/grpc" not in heard:
                heard += caller.recv(4096)
            caller.sendall(frame(HTTP2_RST_STREAM, 1, struct.pack(">I", reason)))
            assert reply.result().client == 1
