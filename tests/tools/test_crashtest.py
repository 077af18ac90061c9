import itertools
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from random import Random

import psycopg
import pytest

from eventstore.databases.location import PostgresUrl
from runtime.coordination import Agent, Config
from runtime.processes import PERDURE
from runtime.replay import Journal
from runtime.sessions import Session, StatusError, WorkerClient
from runtime.tools.crashtest import schedule
from runtime.tools.crashtest.cluster import ROLES
from runtime.tools.crashtest.evidence import examine
from runtime.tools.crashtest.proxy import Direction, Proxy
from runtime.tools.crashtest.referee import BrokenPromiseError
from runtime.tools.crashtest.storage import Storage, own_databases
from runtime.tools.crashtest.workloads.data import Data
from runtime.tools.crashtest.workloads.sessions import Sessions
from runtime.tools.crashtest.workloads.variables import Variables
from runtime.tools.scratch_postgres import ScratchPostgres
from tests.support.commands import perdure, refusal
from tests.support.marks import slow, slow_on
from tests.support.processes import descendants, is_alive, is_frozen
from tests.support.waiting import wait_until

PLANTED = Path(__file__).with_name("planted")
DECK = sum(kind.share for kind in schedule.KINDS)  # A round of this length has every kind.


@pytest.fixture(autouse=True)
def temporary_folder(monkeypatch):
    """Not under `tmp_path`, which the user that Postgres runs as may not enter."""
    with tempfile.TemporaryDirectory(prefix="perdure-test-") as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


def crashtest(*arguments, bug=None):
    env = bug and {"PLANTED_BUG": bug, "PYTHONPATH": str(PLANTED)}
    return perdure("crashtest", "--seed", 1, *arguments, env=env)


def struck(result):
    counts = re.findall(r"^ +(\d+)  (\S.*)$", result.stdout, re.MULTILINE)
    return {kind: int(count) for count, kind in counts}


def assert_passed(result, count):
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert f"\n{count} faults, with nothing lost or doubled." in result.stdout
    assert sum(struck(result).values()) == count
    assert result.stdout.count("\nok ") == 7


def replay_commands(result):
    return [shlex.split(line)[1:] for line in result.stdout.splitlines() if " replay " in line]


def finding(result):
    assert (result.returncode, result.stderr) == (1, "perdure: a check failed, with seed 1.\n")
    assert "nothing lost" not in result.stdout
    return re.search(r"^FAILED (.*)", result.stdout, re.MULTILINE)[1]


# Whole rounds


@pytest.mark.slow
@pytest.mark.usefixtures("postgres")
def test_every_kind_of_fault_is_survived_on_its_own_postgres():
    assert_passed(result := crashtest("--only", "postgres", "--faults", DECK), DECK)
    assert struck(result) == {kind.name: kind.share for kind in schedule.KINDS}
    audit, log = (perdure(*command) for command in replay_commands(result))
    assert "No faults" in audit.stdout
    assert all(f"/{name} " in log.stdout for name in ROLES)
    assert "/worker' was pruned" in log.stderr


@slow_on("postgres")
def test_in_a_journal_that_is_in_use_it_touches_only_its_own_streams(journal, servers):
    neighbour = servers("worker", journal).start()
    with WorkerClient(neighbour.address) as worker, Journal(journal) as reader:
        worker.create_session("mine")
        before = list(reader.events())
        assert_passed(result := crashtest("--journal", journal, "--faults", 8), 8)
        assert list(reader.events(stream="worker/worker/0")) == before
        assert [session.handle for session in worker.list_sessions()] == ["mine"]
        made = [stream for stream in reader.streams() if stream != "worker/worker/0"]
    assert sorted(re.fullmatch(r"crashtest/\w+/(.*)", name)[1] for name in made) == sorted(ROLES)
    for _, name, shown, *options in replay_commands(result):
        assert shown == journal if "://" not in journal else ":***@" in shown
        assert perdure("replay", name, journal, *options).returncode == 0


@pytest.mark.slow
@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize(
    ("number", "database", "status"),
    [
        (signal.SIGINT, "postgres", 130),
        (signal.SIGTERM, "sqlite", 143),
        (signal.SIGKILL, "postgres", -9),
    ],
)
def test_an_interrupted_round_leaves_no_process_not_even_a_frozen_one(number, database, status):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*PERDURE, "crashtest", "--only", database, "--seed=1"]
    with subprocess.Popen(command, start_new_session=True, **pipes) as run:
        wait_until(lambda: any(map(is_frozen, descendants(run.pid))), timeout=200)
        started = descendants(run.pid)
        (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)  # As a terminal does.
        assert run.communicate()[1] == ""
    assert run.returncode == status
    assert len(started) >= len(ROLES)
    wait_until(lambda: not any(map(is_alive, started)))


# Planted bugs. A round ends at its first finding, which comes long before the last fault.


@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize(
    ("bug", "symptom"),
    [
        ("reply_before_commit", r"(\w+, client \d|fault \d+ \(.*\)): (?!waited)"),
        slow("no_epoch_check", r"fault \d+ \(.* took over\): the deposed owner committed position"),
        slow("no_request_ids", r"coordination, client \d: (the list of tickets|.*ALREADY_EXISTS)"),
    ],
    ids=["reply before commit", "no epoch check", "no request ids"],
)
def test_a_planted_bug_is_caught(bug, symptom):
    result = crashtest("--only", "postgres", "--faults", 1000, bug=bug)
    assert re.match(symptom, finding(result)), result.stdout


@pytest.mark.slow
def test_a_cluster_that_stalls_does_not_pass():
    assert "in vain" in finding(crashtest("--only", "sqlite", bug="stall_after_restart"))


# Each check by itself


def take_steps(workload, count):
    workload.open()
    steps = workload.run(0, Random(1))
    for _ in itertools.islice(steps, count):
        workload.steps[0] += 1
    return steps


def test_a_step_or_a_row_that_counts_twice_is_noticed(servers, sqlite_journal):
    workload = Variables(servers("worker", sqlite_journal).start().address, seed=1)
    with workload.resources, Session(workload.address) as meddler:
        steps = take_steps(workload, 3)
        assert workload.check_final_state() == "3 steps were each applied once"
        meddler.variable("table", dtype="int64").scatter_add([7], [[1] * 64])
        with pytest.raises(BrokenPromiseError, match=r"wrong total is \[7\]"):
            workload.check_final_state()
        meddler.variable("counts", dtype="int64").add([1, 0])
        with pytest.raises(BrokenPromiseError, match="is 5, and should be 4"):
            next(steps)


def test_a_session_that_should_not_exist_is_noticed(servers, sqlite_journal):
    workload = Sessions(servers("worker", sqlite_journal).start().address, seed=1)
    with workload.resources, WorkerClient(workload.address) as meddler:
        take_steps(workload, 5)
        meddler.create_session("revenant", master_task="other", master_incarnation=1)
        with pytest.raises(BrokenPromiseError, match="revenant"):
            workload.check_final_state()


def test_a_batch_that_is_skipped_is_noticed(servers, sqlite_journal):
    dispatcher = servers("dispatcher", sqlite_journal).start().address
    servers("data-worker", sqlite_journal, "--dispatcher", dispatcher).start()
    workload = Data(dispatcher, seed=1)
    with workload.resources:
        steps = take_steps(workload, 2)
        next(iter(workload._loader))
        with pytest.raises(BrokenPromiseError, match="batch 2 of epoch 0"):
            next(steps)


def test_a_fault_in_the_audit_and_a_traceback_are_findings(servers, sqlite_journal, tmp_path):
    coordinator = servers("coordinator", sqlite_journal, "--tasks=2").start()
    with coordinator, closing(Agent()) as agent:
        agent.initialize("worker", 0, Config(), coordinator.address)
        agent.connect()
        with pytest.raises(StatusError):
            agent.barrier("alone", timeout=0.1)
    (logs := tmp_path / "round").mkdir()
    (logs / "worker.a.log").write_text("Traceback (most recent call last):\n")
    checks = examine(Path(sqlite_journal), ["coordinator"], logs)
    audit, log = (check.text for check in checks if not check.passed)
    assert audit.startswith("audit: failed-barrier at coordinator@")
    assert log.endswith("worker.a.log")


# The parts


def test_the_seed_alone_draws_the_faults_and_a_database_of_the_users_is_never_restarted(tmp_path):
    theirs = Storage(PostgresUrl("postgresql://127.0.0.1/runs"), tmp_path, None, None)
    faults = schedule.draw(5, 1000, theirs)
    assert faults[:100] == schedule.draw(5, 100, theirs) != schedule.draw(6, 100, theirs)
    assert {fault.target for fault in faults} == set(ROLES)
    assert {k.name for k in schedule.KINDS} - {f.kind.name for f in faults} == {"database restart"}


@pytest.mark.usefixtures("postgres")
def test_without_a_journal_it_tests_both_databases_if_it_can(monkeypatch, capsys):
    assert own_databases(None) == ["sqlite", "postgres"]
    monkeypatch.setattr("runtime.tools.crashtest.storage.find_binaries", lambda: None)
    assert own_databases(None) == ["sqlite"]
    assert "Leaving Postgres out" in capsys.readouterr().err


@pytest.mark.usefixtures("postgres")
def test_a_postgres_on_a_unix_socket_is_reached_through_a_private_one(temporary_folder):
    (sockets := temporary_folder / "sockets").mkdir()
    sockets.chmod(0o777)
    with ScratchPostgres(settings=[f"unix_socket_directories={sockets}"]) as server:
        url = f"postgresql://perdure:{server.password}@/postgres?host={sockets}&port={server.port}"
        storage = Storage(PostgresUrl(url), temporary_folder, None, None)
        with storage.link() as (linked, proxy), psycopg.connect(linked.secret) as connection:
            assert Path(connection.info.host).stat().st_mode & 0o077 == 0
            proxy.cut()
            with pytest.raises(psycopg.OperationalError):
                connection.execute("SELECT 1")


@pytest.mark.parametrize(("ending", "arrives"), [(Proxy.release, b"reply"), (Proxy.cut, b"")])
def test_what_a_proxy_holds_arrives_late_or_never(ending, arrives):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Proxy(listener.getsockname()) as proxy,
        socket.create_connection(("127.0.0.1", proxy.port)) as client,
        listener.accept()[0] as server,
    ):
        proxy.hold(Direction.REPLIES)
        client.sendall(b"request")
        assert server.recv(100) == b"request"
        server.sendall(b"reply")
        wait_until(lambda: proxy.is_holding)
        ending(proxy)
        assert client.recv(100) == arrives


def test_bad_input_is_refused_before_anything_starts(tmp_path, temporary_folder):
    (notes := tmp_path / "notes.txt").write_text("not a journal")
    assert "not a Perdure journal" in refusal("crashtest", "--journal", notes)
    assert "Give one of the two" in refusal("crashtest", "--journal", notes, "--only", "sqlite")
    assert "--faults" in refusal("crashtest", "--faults", 0)
    assert notes.read_text() == "not a journal"
    assert list(temporary_folder.iterdir()) == []
