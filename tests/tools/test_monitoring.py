"""Health, metrics, JSON logs and `perdure status`, on real servers."""

import json
import signal
import subprocess
import sys
import threading
import urllib.request
from contextlib import ExitStack, suppress
from http.client import HTTPException

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client.parser import text_string_to_metric_families

from runtime.coordination import Agent, Config
from runtime.data import Dataset
from runtime.processes import PERDURE
from runtime.sessions import WorkerClient
from runtime.tools.scratch_postgres import ScratchPostgres
from runtime.wire.client.dialing import PLAINTEXT
from tests.support.commands import perdure, refusal
from tests.support.data import DataCluster, take
from tests.support.journals import create_database
from tests.support.servers import free_address
from tests.support.waiting import wait_until


def scrape(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    return {
        (sample.name.removeprefix("perdure_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def status(server, *options):
    result = perdure("status", server.address, *options)
    assert result.returncode == 0, result
    return json.loads(result.stdout) if "--json" in options else result.stdout


@pytest.mark.slow
def test_health_follows_the_database_and_the_server_resumes(servers, postgres, sqlite_journal):
    metrics = free_address()
    with ScratchPostgres(settings=["fsync=off"]) as database:
        options = "--lease", 2, "--metrics-listen", metrics
        server = servers("worker", create_database(database), *options).start()
        with PLAINTEXT.channel(server.address) as channel:
            health = HealthStub(channel)
            news = (reply.status for reply in health.Watch(HealthCheckRequest()))
            wait_until(lambda: next(news) == HealthCheckResponse.SERVING)
            with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
                health.Check(HealthCheckRequest(service="dispatcher"))

            database.stop()
            assert next(news) == HealthCheckResponse.NOT_SERVING
            assert health.Check(HealthCheckRequest()).status == HealthCheckResponse.NOT_SERVING
            with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
                channel.unary_unary("/tensorflow.WorkerService/GetStatus")(b"")
            assert scrape(metrics)["serving", "worker"] == 0
            result = perdure("status", server.address)
            assert (result.returncode, "Not serving" in result.stdout) == (1, True)
            # As when only this server is cut off from the database, and another has taken over.
            other = servers("worker", sqlite_journal).start()
            result = perdure("status", f"{server.address},{other.address}", "--timeout", 60)
            assert (result.returncode, f"process {other.pid} " in result.stdout) == (0, True)

            database.start()
            wait_until(lambda: next(news) == HealthCheckResponse.SERVING)
        with WorkerClient(server.address) as client:
            client.create_session("afterwards")
        assert scrape(metrics)["sessions",] == 1


def test_a_dispatcher_shows_workers_progress_and_starvation(servers, sqlite_journal):
    metrics, job = free_address(), 'a "job"\\'
    cluster = DataCluster(servers, sqlite_journal, "--metrics-listen", metrics, workers=1)
    seat = job, "0", "0"
    with cluster.loader(Dataset.range(100), batch_size=10, job=job) as loader:
        assert len(list(loader)) + len(take(loader, 3)) == 13
        wait_until(lambda: scrape(metrics)["loader_batches", *seat] == 13)
        seen = status(cluster.dispatcher, "--json")["dispatcher"]
        assert [(r["job"], r["epoch"], r["batches"]) for r in seen["loaders"]] == [(job, 1, 13)]
        assert [worker["name"] for worker in seen["workers"]] == ["data-worker/0"]
        assert cluster.workers[0].address in status(cluster.dispatcher)
        assert cluster.dispatcher.address in status(cluster.workers[0])

        figures = scrape(metrics)
        assert (figures["workers",], figures["serving", "dispatcher"]) == (1, 1)
        assert figures["commit_events_sum",] >= figures["commit_seconds_count",] > 3
        assert min(figures[name,] for name in ("journal_bytes", "replay_seconds", "position")) > 0

        cluster.workers[0].kill()
        loader.set_epoch(5)
        trainer = threading.Thread(target=take, args=[loader, 1])
        trainer.start()
        wait_until(lambda: scrape(metrics)["loader_starved_seconds", *seat] > 1)
        cluster.workers[0].start()
        trainer.join()
        waited = "loader_waited_seconds_total", *seat
        wait_until(lambda: scrape(metrics)[waited] > figures[waited] + 1)
        wait_until(lambda: scrape(metrics)["loader_starved_seconds", *seat] == 0)


def test_a_coordinator_names_who_keeps_a_barrier_waiting(servers, sqlite_journal):
    metrics = free_address()
    server = servers("coordinator", sqlite_journal, "--tasks=3", "--metrics-listen", metrics)
    assert "No task has registered" in status(server.start())
    with ExitStack() as stack:
        agents = [stack.enter_context(Agent()) for _ in range(3)]
        for index, agent in enumerate(agents):
            agent.initialize("worker", index, Config(), server.address)
            agent.connect()
        arrivals = [
            threading.Thread(target=agent.barrier, args=["save\x1b[2J"], kwargs={"timeout": 200})
            for agent in agents
        ]
        for index in (0, 2):
            arrivals[index].start()
        shown = wait_until(lambda: "2 of 3" in (text := status(server)) and text)
        assert shown.splitlines()[-1].endswith(" worker/1")
        assert "\x1b" not in shown
        assert scrape(metrics)["open_barriers",] == 1
        assert scrape(metrics)["job_tasks", "connected"] == 3
        arrivals[1].start()
        for arrival in arrivals:
            arrival.join()
    assert status(server, "--json")["coordinator"]["barriers"] == []


@pytest.mark.slow
def test_watching_follows_a_takeover(servers, sqlite_journal):
    owner, metrics = servers("worker", sqlite_journal).start(), free_address()
    options = "--standby", "--metrics-listen", metrics
    standby = servers("worker", sqlite_journal, *options, listen=free_address()).launch()
    with WorkerClient(owner.address) as client:
        client.create_session("train")
    assert "1 session," in status(owner)
    wait_until(lambda: "following" in standby.log.read_text())
    assert scrape(metrics)["serving", "worker"] == 0
    command = [*PERDURE, "status", f"{standby.address},{owner.address}", "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            answers = map(json.loads, watcher.stdout)
            wait_until(lambda: f"process {owner.pid} " in next(answers)["owner"])
            owner.kill()
            wait_until(lambda: f"process {standby.pid} " in next(answers)["owner"])
            assert next(answers)["worker"]["sessions"][0]["handle"] == "train"
            watcher.send_signal(signal.SIGINT)
            assert watcher.wait(60) == 0
        finally:
            watcher.kill()
    assert "nothing accepts connections" in refusal("status", owner.address, "--timeout", 1)
    nobody = free_address()
    message = refusal("status", f"{owner.address},{nobody}", "--timeout", 1)
    assert f"at {owner.address}, " in message
    assert f"at {nobody}, " in message


def test_json_logs_include_the_last_words(servers, sqlite_journal):
    server = servers("worker", sqlite_journal, "--log-format", "json").start()
    entry = json.loads(server.log.read_text().splitlines()[0])
    assert (entry["role"], entry["level"], entry["pid"]) == ("worker", "info", server.pid)
    rival = perdure("worker", "--journal", sqlite_journal, "--log-format", "json")
    last = [json.loads(line) for line in rival.stderr.splitlines()][-1]
    assert (rival.returncode, last["level"]) == (1, "critical")
    assert f"owned by process {server.pid}" in last["message"]


@pytest.mark.parametrize(
    ("mistake", "words"), [("--tls-cert=absent.pem", "absent.pem"), ("--lease=soon", "soon")]
)
def test_a_mistaken_setting_is_told_in_json_too(sqlite_journal, mistake, words):
    result = perdure("dispatcher", mistake, "--journal", sqlite_journal, "--log-format=json")
    last = json.loads(result.stderr)
    assert (last["role"], last["level"]) == ("dispatcher", "critical")
    assert words in last["message"]


@pytest.mark.parametrize("bug", ["1 / 0", "threading.Thread(target=lambda: 1 / 0).start()"])
def test_a_bug_is_told_in_json_too(bug):
    program = f"""
import threading
from runtime.tools.servers.logs import start_logging
start_logging("worker", "info", "json")
{bug}
"""
    entry = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True).stderr)
    assert entry["level"] == "critical"
    assert entry["exception"].endswith("ZeroDivisionError: division by zero")


def test_scrapes_do_not_disturb_a_shutdown(servers, sqlite_journal):
    metrics = free_address()
    server = servers("dispatcher", sqlite_journal, "--metrics-listen", metrics).start()
    server.send(signal.SIGTERM)
    while server.is_running():
        with suppress(OSError, HTTPException):
            scrape(metrics)
    assert server.wait() == 0
    assert "Warning" not in server.log.read_text()


def test_the_metrics_port_is_guarded_too(servers, sqlite_journal):
    metrics = free_address()
    options = "--metrics-listen", metrics, "--allow-from", "10.0.0.0/8"
    servers("worker", sqlite_journal, *options).start()
    with pytest.raises(OSError, match=r"closed|reset|Broken pipe"):
        scrape(metrics)
    assert "the port is in use" in refusal("dispatcher", "--journal", sqlite_journal, *options)
