"""What the commands of all roles share."""

import signal
import socket

import pytest

from eventstore.journal_pb2 import ServerStopped
from runtime.data.dispatcher.state import MACHINE
from runtime.errors import ConfigError
from runtime.tools.options import parse_size
from tests.support.commands import perdure, refusal
from tests.support.journals import events_of
from tests.support.servers import free_address
from tests.support.waiting import wait_until


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_server_cleanly(servers, journal, number):
    server = servers("dispatcher", journal).start()
    server.send(number)
    assert server.wait(60) == 0
    assert isinstance(events_of(journal, "dispatcher", MACHINE)[-1], ServerStopped)


def test_a_port_in_use_is_named(sqlite_journal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        message = refusal("dispatcher", "--journal", sqlite_journal, "--listen", address)
    assert f"cannot listen on {address}: the port is in use" in message


def test_a_second_server_names_the_owner_and_a_standby_takes_over(servers, journal):
    owner = servers("dispatcher", journal, "--lease", 5).start()
    assert f"owned by process {owner.pid}" in refusal("dispatcher", "--journal", journal)
    standby = servers("dispatcher", journal, "--standby", listen=free_address()).launch()
    wait_until(lambda: "standing by" in standby.log.read_text())
    host, port = standby.address.split(":")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, int(port)))
    owner.kill()
    assert standby.wait_ready().stop() == 0


def test_a_stream_of_another_role_is_refused(servers, sqlite_journal):
    servers("dispatcher", sqlite_journal).start().stop()
    message = refusal("worker", "--journal", sqlite_journal, "--stream", "dispatcher")
    assert "holds the events of a dispatcher" in message


@pytest.mark.parametrize(
    "arguments",
    [
        ["--journal", "postgres://user:hunter2@{address}/db"],
        ["--journal", "postgresql://user:hunter2@@{address}/db"],
        ["--journal", "postgresql://{address}/db?password=hunter2"],
        ["postgres://user:hunter2@{address}/db"],
    ],
)
def test_no_message_shows_a_password(arguments):
    address = free_address()
    assert "hunter2" not in refusal("dispatcher", *(a.format(address=address) for a in arguments))


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["dispatcher", "--retain", "lots"], {}, "500MB"),
        (["dispatcher"], {"PERDURE_WORKER_TIMEOUT": "nan"}, "number of seconds"),
        (["dispatcher", "--listen", "5050"], {}, "HOST:PORT"),
        (["data-worker"], {}, "--dispatcher"),
        (["data-worker", "--dispatcher", "127.0.0.1:1", "--standby"], {}, "--task or --stream"),
        (["data-worker", "--dispatcher", "127.0.0.1:1"], {"PERDURE_TOKEN": "x"}, "shorter"),
        (["dispatch"], {}, "No such command"),
    ],
)
def test_a_bad_option_is_refused_before_any_journal_is_made(tmp_path, arguments, env, message):
    assert message in refusal(*arguments, env=env, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_help_lists_every_command():
    listed = perdure("--help").stdout
    assert all(f"  {name} " in listed for name in ("worker", "data-worker", "replay", "demo"))


@pytest.mark.parametrize(
    ("text", "size"), [("1GB", 10**9), ("1.5 mb", 1_500_000), ("64MiB", 64 << 20), ("100", 100)]
)
def test_sizes_are_read_as_people_write_them(text, size):
    assert parse_size(text) == size
    with pytest.raises(ConfigError):
        parse_size(f"-{text}")
