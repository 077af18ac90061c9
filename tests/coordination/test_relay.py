"""`perdure relay` and `perdure run`, with callers that never retry."""

import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from eventstore.status import Code, StatusError
from runtime.coordination import methods
from runtime.wire.pb import coordination_events_pb2 as events_pb
from runtime.wire.pb import coordination_pb2 as pb
from tests.coordination.support import Wire
from tests.sessions.support import fails
from tests.support.commands import perdure, refusal
from tests.support.coordination import Program, events
from tests.support.servers import free_address
from tests.support.waiting import wait_until

TASK = pb.TaskId(job="worker")
INCREMENT = pb.IncrementRequest(key="n", by=1)


@pytest.fixture
def relay(servers):
    return lambda upstream, *options: servers(
        "relay", "", "--coordinator", upstream, *options
    ).start()


def register(call, incarnation):
    return call(methods.REGISTER, pb.IncarnationRequest(registering=TASK, incarnation=incarnation))


def test_calls_are_held_through_a_crash_and_applied_once(coordinator, relay, pool, sqlite_journal):
    server = coordinator("--tasks", 1).start()
    with Wire(relay(server.address).address) as call:
        service = register(call, 1).service_incarnation
        call(methods.INCREMENT, INCREMENT)
        waiting = pool.submit(call, methods.GET, pb.KeyRequest(key="k"))
        for method, request in (
            (methods.INCREMENT, INCREMENT),
            (methods.INSERT, pb.InsertRequest(entry=pb.Entry(key="k", value=b"v"))),
            (methods.ALIVE, pb.AliveRequest(source=TASK)),
        ):
            server.start({"PERDURE_CRASH_AT": "before-reply:2"})
            sent = pool.submit(call, method, request)
            assert server.wait(60) == -signal.SIGKILL
            beat = pb.IncarnationRequest(beating=TASK, incarnation=1)
            assert call(methods.HEARTBEAT, beat, timeout=2).service_incarnation == service
            server.start()
            sent.result()
        assert waiting.result().entry.value == b"v"
        assert call(methods.INCREMENT, INCREMENT).entry.value == b"3"
    assert len(events(sqlite_journal, events_pb.AliveAgreed)) == 1


def test_past_its_bound_the_relay_tells_the_truth_and_later_serves_a_new_journal(
    coordinator, servers, relay, tmp_path
):
    server = coordinator("--tasks", 1).start()
    address = relay(server.address, "--max-outage", 1).address
    with Wire(address) as old, Wire(address) as new:
        register(old, 1)
        old(methods.INCREMENT, INCREMENT)
        server.kill()
        with fails(Code.UNAVAILABLE, "--max-outage"):
            old(methods.POLL, pb.TaskRequest(source=TASK))
        with fails(Code.UNAVAILABLE, "--max-outage"):
            old(methods.HEARTBEAT, pb.IncarnationRequest(beating=TASK, incarnation=1))

        servers("coordinator", tmp_path / "new.db", "--tasks", 1, listen=server.address).start()
        wait_until(lambda: _registers(new, 2))
        assert new(methods.INCREMENT, INCREMENT).entry.value == b"1"
        with fails(Code.INTERNAL, "another run"):  # Though the call itself is anonymous.
            old(methods.INCREMENT, INCREMENT)


def _registers(call, incarnation):
    with suppress(StatusError):
        return register(call, incarnation)


def test_held_calls_move_from_a_frozen_coordinator_to_its_standby(coordinator, relay, pool):
    options = "--tasks", 1, "--lease", 2
    owner = coordinator(*options).start()
    standby = coordinator(*options, "--standby", listen=free_address()).launch()
    with Wire(relay(f"{owner.address},{standby.address}").address) as call:
        register(call, 1)
        waiting = pool.submit(call, methods.GET, pb.KeyRequest(key="n"))
        call(methods.INCREMENT, pb.IncrementRequest(key="other", by=1))
        owner.send(signal.SIGSTOP)
        call(methods.HEARTBEAT, pb.IncarnationRequest(beating=TASK, incarnation=1), timeout=2)
        call(methods.INCREMENT, INCREMENT)
        assert waiting.result().entry.value == b"1"


WAITS_FOR_A_SIGNAL = """
import json, os, signal, socket
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGINT, signal.SIGUSR1})
print(json.dumps(dict(os.environ)), flush=True)
number = signal.sigwait({signal.SIGTERM, signal.SIGINT, signal.SIGUSR1})
socket.create_connection(os.environ["JAX_COORDINATOR_ADDRESS"].split(":")).close()
raise SystemExit(number)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_run_passes_signals_on_outlives_the_command_and_cleans_up(number, monkeypatch):
    monkeypatch.delenv("GRPC_VERBOSITY", raising=False)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "1", "SLURM_RESTART_COUNT": "2"}
    with Program(free_address(), "-c", WAITS_FOR_A_SIGNAL, env=slurm) as run:
        environment = run.until("JAX_COORDINATOR_ADDRESS")
        parked = Path(environment["JAX_COORDINATOR_BIND_ADDRESS"].removeprefix("unix:")).parent
        assert (parked.stat().st_mode & 0o777, parked.stat().st_uid) == (0o700, os.getuid())
        assert environment["PERDURE_ATTEMPT"] == "slurm-7.1.2"
        assert "GRPC_VERBOSITY" not in environment
        run.send_signal(number)
        assert run.wait() == number
    assert not parked.exists()


def test_run_exits_as_a_shell_would(tmp_path):
    run = "run", "--coordinator", free_address(), "--"
    assert (
        perdure(*run, sys.executable, "-c", "import os; os.kill(os.getpid(), 9)").returncode == 137
    )
    missing = perdure(*run, tmp_path / "missing")
    assert (missing.returncode, missing.stderr.count("\n")) == (127, 1)
    assert perdure(*run, tmp_path).returncode == 126


def test_bad_options_get_one_clear_line(tmp_path):
    for tasks, said in (("0", "at least one"), ("a=1,a=2", "Write it like"), ("9999999", "65,536")):
        assert said in refusal("coordinator", "--tasks", tasks, cwd=tmp_path)
    assert "COMMAND" in refusal("run", "--coordinator", free_address())
    assert "attempt" in refusal("run", "--coordinator", free_address(), "--attempt", "\n", "true")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "in use" in refusal("relay", "--coordinator", free_address(), "--listen", listen)
    assert not list(tmp_path.iterdir())
