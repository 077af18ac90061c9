"""A loader that starts its own servers, and a data worker that starts several."""

import os
import signal
import subprocess
import sys

import pytest

from runtime.data import Dataset, Loader
from runtime.processes import StartError
from tests.support.commands import perdure
from tests.support.data import DataCluster, flat, take
from tests.support.processes import children, command_line, descendants, is_alive
from tests.support.waiting import wait_until

DATASET = Dataset.range(3000).shuffle(seed=1)

TRAINER = """
import subprocess, sys
from runtime.data import Dataset, Loader

def double(x):
    if x == 0:
        subprocess.Popen(["sleep", "600"])
    return 2 * x

loader = Loader(Dataset.range(10**9).map(double).map(lambda x: x + 1), batch_size=3)
print(next(iter(loader)).tolist(), flush=True)
sys.stdin.read()
"""


def new_children(before):
    return [pid for pid in children(os.getpid()) if pid not in before]


def test_servers_that_die_are_restarted_and_none_is_left():
    before = children(os.getpid())
    with Loader(DATASET, batch_size=100, num_workers=2, prefetch_bytes=1) as loader:
        batches = take(loader, 1)
        assert len(new_children(before)) == 3
        for pid in new_children(before):
            os.kill(pid, signal.SIGKILL)
        assert flat([*batches, *loader]) == list(DATASET)
        assert flat(loader) == list(DATASET.iterate(epoch=1))
        started = [p for pid in new_children(before) for p in (pid, *descendants(pid))]
    wait_until(lambda: not any(map(is_alive, started)))


@pytest.mark.parametrize("ending", ["killed", "returns without closing"])
def test_nothing_outlives_the_trainer(tmp_path, ending):
    (tmp_path / "train.py").write_text(TRAINER)
    (temporary := tmp_path / "tmp").mkdir()
    env = {**os.environ, "TMPDIR": str(temporary)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "train.py"], env=env, **pipes) as trainer:
        assert trainer.stdout.readline() == "[1, 3, 5]\n"
        started = descendants(trainer.pid)
        assert "sleep 600 " in map(command_line, started)
        if ending == "killed":
            trainer.kill()
    wait_until(lambda: not any(map(is_alive, started)))
    if ending == "killed":  # The next trainer clears up its temporary journal.
        subprocess.run([sys.executable, tmp_path / "train.py"], env=env, input=b"", check=True)
    assert list(temporary.iterdir()) == []


def test_a_named_journal_keeps_commits_and_serves_two_jobs(sqlite_journal):
    options = {"batch_size": 100, "num_workers": 1, "journal": sqlite_journal}
    with Loader(DATASET, job="train", **options) as loader:
        batches = take(loader, 4)
        loader.commit()
    with (
        Loader(DATASET, job="train", **options) as loader,
        Loader(Dataset.range(3), job="test", **options) as other,
    ):
        assert flat([*batches, *loader]) == list(DATASET)
        assert flat(other) == [0, 1, 2]
    assert perdure("replay", "verify", sqlite_journal).returncode == 0


def test_a_journal_that_cannot_be_used_is_explained(tmp_path):
    (path := tmp_path / "notes.txt").write_text("not a journal" * 20)
    with pytest.raises(StartError, match="is not a Perdure journal"):
        Loader(DATASET, batch_size=1, journal=path)


def test_one_command_fills_a_host_and_keeps_it_full(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, workers=0)
    options = "--dispatcher", cluster.dispatcher.address, "--processes", 3
    host = servers("data-worker", sqlite_journal, *options).start()

    def names():
        return sorted(worker.info.name for worker in cluster.state().workers.values())

    wait_until(lambda: len(names()) == 3)
    assert names() == ["data-worker/0", "data-worker/1", "data-worker/2"]
    victim = children(host.pid)[0]
    assert "data-worker" in command_line(victim)
    os.kill(victim, signal.SIGKILL)
    wait_until(lambda: len(set(children(host.pid)) - {victim}) == 3)
    with cluster.loader(DATASET) as loader:
        assert list(loader) == list(DATASET)
    started = descendants(host.pid)
    assert host.stop() == 0
    wait_until(lambda: not any(map(is_alive, started)))
    assert len(names()) == 3


@pytest.mark.slow
def test_standbys_are_kept_running_and_take_over_one_by_one(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, workers=0)
    options = "--dispatcher", cluster.dispatcher.address, "--task"
    owners = [servers("data-worker", sqlite_journal, *options, task).start() for task in (0, 1)]
    host = servers("data-worker", sqlite_journal, *options, 0, "--processes=2", "--standby")
    host.launch()
    wait_until(lambda: host.log.read_text().count("following") == 2)
    for pid in children(host.pid):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: host.log.read_text().count("following") == 4)
    owners[1].kill()
    host.wait_ready()
    wait_until(lambda: host.address in [w.info.address for w in cluster.state().workers.values()])
    assert host.stop() == 0


def test_a_relative_journal_stays_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = children(os.getpid())
    with Loader(DATASET, batch_size=1, num_workers=1, journal="relative.db", job="j") as loader:
        (elsewhere := tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(elsewhere)
        for pid in new_children(before):
            os.kill(pid, signal.SIGKILL)
        loader.commit()
    assert list(elsewhere.iterdir()) == []
