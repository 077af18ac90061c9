"""An unchanged script under stock torchrun and under ours."""

import os
import signal
from pathlib import Path

import pytest

from runtime.replay import Journal
from tests.support.certificates import issue
from tests.support.commands import perdure, refusal
from tests.support.marks import slow_on
from tests.support.ports import free_address
from tests.support.processes import descendants, is_alive
from tests.support.torchrun import OURS, STOCK, runs_in
from tests.support.waiting import wait_until

SCRIPT = Path(__file__).with_name("plain_script.py")


def story(journal, run):
    with Journal(journal) as reader:
        return "\n".join(reader.story(run).summary)


def node(launch, address, *options, **settings):
    return launch(*STOCK, f"--rdzv-endpoint={address}", "--rdzv-id=r", *options, SCRIPT, **settings)


@slow_on("postgres")
def test_stock_torchrun_outlives_its_coordinator_and_its_first_node(
    servers, journal, launch, tmp_path
):
    server = servers("coordinator", journal, "--node-timeout=3")
    endpoints = f"{free_address()},{server.address}"
    options = "--nnodes=1:2", "--max-restarts=1"
    first = node(launch, endpoints, *options, "--rdzv-conf=last_call_timeout=0.5")
    server.start()
    first.until("world", world=1)
    second = node(launch, endpoints, *options)
    wait_until(lambda: len(runs_in(journal)["r"].nodes) == 2)
    server.start()
    assert second.until("world")[0].items() >= {"rank": 1, "world": 2, "restarts": 0}.items()
    first.until("world", world=2)
    first.signal_all()
    second.until("world", rank=0, world=1)
    assert "was stopped" not in (shown := perdure("status", server.address).stdout)
    assert "round 3 is running on 1 of at most 2 nodes" in shown
    server.launch()
    (tmp_path / "stop").touch()
    assert len(second.finish().said("world")) == 2
    told = story(journal, "r")
    assert f"Late for it: {os.uname().nodename}:{second.pid}" in told
    assert f"First, node {os.uname().nodename}:{first.pid} went silent for 3 s" in told
    assert not runs_in(journal)


@pytest.mark.slow
def test_ours_restarts_an_ordinary_script_and_tells_who_failed_first(launch, tmp_path):
    journal = tmp_path / "run.db"
    options = "--nproc-per-node=2", "--max-restarts=1", "--rdzv-id=r", f"--journal={journal}"
    run = launch(*OURS, *options, SCRIPT)
    os.kill(run.until("world", rank=0)[0]["pid"], signal.SIGKILL)
    run.until("world", 2, restarts=1)
    family = descendants(run.pid)
    (tmp_path / "raise-1").touch()
    assert "perdure: rank 1 raised ValueError: bad <b>batch</b> \\x1b[2J" in run.finish(1).log
    assert not any(map(is_alive, family))
    first, second = story(journal, "run:r").split("Round 2")
    assert "rank 0 on node" in first
    assert "was killed by SIGKILL.\nOnly followed: rank 1." in first
    assert "raised ValueError: bad <b>batch</b> \\x1b[2J" in second
    assert 'plain_script.py", line' in second
    assert "Only followed: rank 0." in second
    assert perdure("replay", "report", journal, "-o", tmp_path / "page.html").returncode == 0
    assert "<b>batch" not in (page := (tmp_path / "page.html").read_text())
    assert "SIGKILL" in page
    assert perdure("replay", "state", journal).returncode == 0


@pytest.mark.slow
def test_stock_torchrun_restarts_after_a_sigkill_under_tls(
    servers, sqlite_journal, launch, tmp_path
):
    env = issue(tmp_path, "cluster").env | {"PERDURE_TOKEN": "t" * 20}
    server = servers("coordinator", sqlite_journal, env=env).start()
    stranger = node(launch, server.address, env=env | {"PERDURE_TOKEN": "u" * 20})
    run = node(launch, server.address, "--nproc-per-node=2", "--max-restarts=1", env=env)
    assert "the same PERDURE_TOKEN" in stranger.finish(1).log
    os.kill(run.until("world", rank=1)[0]["pid"], signal.SIGKILL)
    run.until("world", 2, restarts=1)
    (tmp_path / "stop").touch()
    run.finish()
    assert "was killed by SIGKILL.\nOnly followed: rank 0." in story(sqlite_journal, "r")


@pytest.mark.slow
def test_each_mistake_in_a_rendezvous_is_named(servers, sqlite_journal, launch):
    address = servers("coordinator", sqlite_journal).start().address
    worker = servers("worker", sqlite_journal).start().address
    waiting = node(launch, address, "--nnodes=2:4")
    wait_until(lambda: runs_in(sqlite_journal))
    for where, options, words in [
        (free_address(), ["--rdzv-conf=read_timeout=1"], "nothing accepts connections"),
        (
            worker,
            ["--rdzv-conf=read_timeout=1"],
            "--rdzv-endpoint must name a `perdure coordinator`",
        ),
        ("a:b:c", [], "is not an address"),
        (address, ["--nnodes=2"], "has --nnodes 2:2, but run 'r' has --nnodes 2:4"),
        (address, ["--rdzv-conf=join_timeout=soon"], "not a number of seconds"),
        (address, ["--rdzv-id=s", "--nnodes=3", "--rdzv-conf=join_timeout=1"], "needs 3 nodes"),
    ]:
        errors = node(launch, where, *options).finish(1).log
        assert words in errors
        assert "Traceback" not in errors
    assert waiting.poll() is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--nnodes=2", SCRIPT], "several nodes need --rdzv-endpoint"),
        (["--spares=-1", SCRIPT], "--spares must be"),
        (["--nproc-per-node=many", SCRIPT], "many"),
        (["missing.py"], "no script 'missing.py'"),
    ],
)
def test_bad_flags_are_refused(arguments, words):
    assert words in refusal("torchrun", *arguments)
