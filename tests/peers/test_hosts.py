"""A training job with each role on a host of its own, under TLS, while hosts are cut off."""

import json
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from runtime.tools.scratch_postgres import ScratchPostgres
from tests.support.certificates import issue
from tests.support.commands import perdure, refusal
from tests.support.coordination import PEERS, Program
from tests.support.hosts import SUBNET, network
from tests.support.journals import create_database
from tests.support.waiting import wait_until

JOB, STEPS = PEERS / "cluster_job.py", 150


@pytest.fixture
def add_host():
    with network() as add:
        yield add


@pytest.fixture
def database(add_host, postgres):
    """A host, and the URL of a journal on it. `postgres` skips if there are no binaries."""
    with ExitStack() as stack:
        with add_host().entered() as host:
            settings = [f"listen_addresses=127.0.0.1,{host.ip}", "fsync=off"]
            server = stack.enter_context(ScratchPostgres(settings=settings))
            with (server.folder / "data/pg_hba.conf").open("a") as rules:
                rules.write(f"host all all {SUBNET} scram-sha-256\n")
            server.stop()
            server.start()
            url = create_database(server).replace("127.0.0.1", host.ip)
        yield host, url


@pytest.mark.timeout(900)
def test_a_job_ends_right_though_two_hosts_are_lost(add_host, database, servers, tmp_path):
    database_host, journal = database
    env = issue(tmp_path).env

    def launch(role, *options):
        with add_host().entered() as host:
            server = servers(role, journal, *options, env=env, listen=f"{host.ip}:7000").launch()
        server.host = host
        return server

    def pair(role, *options):
        owner = launch(role, "--standby", *options).wait_ready()
        standby = launch(role, "--standby", *options)
        wait_until(lambda: "following stream" in standby.log.read_text())
        return owner, standby, f"{owner.address},{standby.address}"

    dispatcher, next_dispatcher, dispatchers = pair("dispatcher")
    coordinator, next_coordinator, coordinators = pair("coordinator", "--tasks", 2)
    others = [launch("data-worker", "--dispatcher", dispatchers, "--task", n) for n in range(2)]
    worker = launch("worker")
    for server in (*others, worker):
        server.wait_ready()

    with ExitStack() as stack:
        ranks = []
        for rank in range(2):
            with add_host().entered():
                program = Program(coordinators, JOB, rank, dispatchers, worker.address, env=env)
            ranks.append(stack.enter_context(program))
        counts = []
        for step in range(STEPS):
            said = [program.until("step") for program in ranks]
            assert [each["step"] for each in said] == [step, step]
            counts += (each["counted"] for each in said)
            print(file=ranks[0].stdin, flush=True)  # So the cuts below fall amid the next step.
            if step in (44, 94):
                (dispatcher if step == 44 else coordinator).host.cut_off()
        results = [program.until("weights")["weights"] for program in ranks]
        assert [program.wait(120) for program in ranks] == [0, 0]

    alone = subprocess.run([sys.executable, JOB], capture_output=True, text=True, check=True)
    assert results == [json.loads(alone.stdout)] * 2
    np.testing.assert_allclose(results[0], [2, -3, 0.5], atol=0.1)
    assert sorted(counts) == list(range(1, 2 * STEPS + 1))
    for standby in (next_dispatcher, next_coordinator):
        assert "replayed the last" in standby.wait_ready().log.read_text()
    with database_host.entered():
        for check in ("audit", "verify"):
            assert (result := perdure("replay", check, journal)).returncode == 0, result
        log = perdure("replay", "log", journal, "--json").stdout
        assert ("WorkerRegistered" in log, "WorkerLost" in log) == (True, False)

    for lost in (dispatcher, coordinator):
        with lost.host.entered():
            status = perdure("status", lost.address, "--timeout", 60, env=env)
        assert (status.returncode, "Not serving" in status.stdout) == (1, True), status
        lost.host.reconnect()
    for lost in (dispatcher, coordinator):
        assert lost.wait(180) == 1
        assert "was taken over by process" in lost.last_words()


def test_only_listed_hosts_may_call_in_plaintext(add_host, servers, sqlite_journal):
    home, friend, stranger = add_host(), add_host(), add_host()
    with home.entered():
        servers("worker", sqlite_journal, "--allow-from", friend.ip, listen="0.0.0.0:7000").start()
    with friend.entered():
        assert perdure("status", f"{home.ip}:7000").returncode == 0
    with stranger.entered():
        assert f"no calls from {stranger.ip}" in refusal("status", f"{home.ip}:7000")
