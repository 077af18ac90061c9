"""A data worker that starts several."""

import os
import signal

import pytest

from runtime.data import Dataset
from tests.support.data import DataCluster
from tests.support.processes import children, command_line, descendants, is_alive
from tests.support.waiting import wait_until

DATASET = Dataset.range(3000).shuffle(seed=1)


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
