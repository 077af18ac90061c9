"""What the command of `perdure run` meets: each signal once, and no proxy before its relay."""

import os
import signal
import socket

import pytest

from tests.support.coordination import Program, jax_pair
from tests.support.processes import children, descendants, is_alive
from tests.support.servers import free_address
from tests.support.waiting import wait_until

REPORTS_SIGNALS = """
import json, os, signal, sys
if sys.argv[1:]:
    os.setpgid(0, 0)
numbers = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print(json.dumps({"pid": os.getpid()}), flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGUSR2:
    print(json.dumps({"got": number}), flush=True)
"""


def signal_the_group(pid, number):
    os.killpg(pid, number)


def signal_each_process(pid, number):
    """As Slurm and systemd do."""
    for each in (pid, *descendants(pid)):
        os.kill(each, number)


def assert_nothing_more_arrives(run):
    run.send_signal(signal.SIGUSR2)  # It is passed on after all that came before it.
    assert (run.stdout.read(), run.wait()) == ("", 0)


def test_each_signal_arrives_once_whoever_else_it_was_sent_to():
    sent = [
        (signal_the_group, signal.SIGTERM),
        (signal_the_group, signal.SIGINT),
        (signal_each_process, signal.SIGUSR1),
        (os.kill, signal.SIGHUP),
        (os.kill, signal.SIGTERM),
    ]
    with Program(free_address(), "-c", REPORTS_SIGNALS) as run:
        run.until("pid")
        started = descendants(run.pid)
        for send, number in sent:
            send(run.pid, number)
            assert run.until("got") == {"got": number}
        assert_nothing_more_arrives(run)
    assert not any(map(is_alive, started))


def test_a_command_that_left_the_group_still_gets_its_signals():
    with Program(free_address(), "-c", REPORTS_SIGNALS, "leave") as run:
        run.until("pid")
        signal_the_group(run.pid, signal.SIGTERM)
        assert run.until("got") == {"got": signal.SIGTERM}
        assert_nothing_more_arrives(run)


def test_signals_are_passed_on_after_the_witness_has_died():
    with Program(free_address(), "-c", REPORTS_SIGNALS) as run:
        command = run.until("pid")["pid"]
        (witness,) = set(children(run.pid)) - {command}
        os.kill(witness, signal.SIGKILL)
        wait_until(lambda: not is_alive(witness))
        run.send_signal(signal.SIGTERM)
        assert run.until("got") == {"got": signal.SIGTERM}
        assert_nothing_more_arrives(run)


@pytest.fixture
def proxy(monkeypatch):
    """One that refuses every connection, and no exceptions to it."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


DIALS_THE_RELAY = """
import grpc, json, os
channel = grpc.insecure_channel(os.environ["JAX_COORDINATOR_ADDRESS"])
grpc.channel_ready_future(channel).result(20)
print(json.dumps({"proxy": {k: v for k, v in os.environ.items() if k.endswith("_proxy")}}))
"""


@pytest.mark.parametrize(
    ("variable", "exceptions"), [("http_proxy", "no_proxy"), ("https_proxy", "no_grpc_proxy")]
)
def test_the_relay_is_dialled_directly_and_the_rest_as_before(proxy, variable, exceptions):
    given = {variable: proxy, exceptions: "inside.example"}
    with Program(free_address(), "-c", DIALS_THE_RELAY, env=given) as run:
        assert run.until("proxy")["proxy"] == given | {"no_grpc_proxy": "inside.example,127.0.0.1"}
        assert run.wait() == 0


@pytest.mark.slow
def test_jax_trains_behind_a_proxy(servers, sqlite_journal, proxy, confined):
    pytest.importorskip("jax")
    coordinator = servers("coordinator", sqlite_journal, "--tasks", 2).start()
    with jax_pair(coordinator.address, "train", 2, env={"http_proxy": proxy}) as pair:
        assert [process.until("total")["total"] for process in pair] == [4, 4]
