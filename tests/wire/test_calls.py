"""What every role's server and client share, tried on a dispatcher."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from eventstore.status import Code, StatusError
from runtime.data import methods
from runtime.errors import ConfigError
from runtime.wire.addresses import Address, parse_address
from runtime.wire.calls import REGISTER_CLIENT
from runtime.wire.pb import data_pb2 as pb
from runtime.wire.pb.call_pb2 import RegisterClientRequest
from runtime.wire.peer import Peer
from tests.support.servers import free_address
from tests.support.waiting import wait_until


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
        peer.call_once(methods.COMMIT, pb.CommitRequest(reader=9))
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
