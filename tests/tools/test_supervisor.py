"""How soon a server that ended is started again."""

import itertools
import subprocess
import time

import pytest

from runtime import processes, supervisor
from runtime.processes import ServerProcess
from runtime.supervisor import Supervisor
from tests.support.waiting import wait_until


def launches_of(script, count, monkeypatch):
    """When a server that is this shell script was started, the first `count` times."""
    times, start = [], subprocess.Popen

    def timed(*arguments, **settings):
        times.append(time.monotonic())
        return start(*arguments, **settings)

    monkeypatch.setattr(processes, "PERDURE", ("sh", "-c", script))
    monkeypatch.setattr(subprocess, "Popen", timed)
    with Supervisor() as watching:
        watching.start([ServerProcess(["role"])], wait=False)
        wait_until(lambda: len(times) >= count)
    return times[:count]


@pytest.mark.parametrize("script", ["kill -KILL $$", "exit 0"])
def test_one_kill_is_repaired_at_once_and_more_after_a_pause(monkeypatch, caplog, script):
    times = launches_of(script, 4, monkeypatch)
    _, second, third = (later - earlier for earlier, later in itertools.pairwise(times))
    assert second >= 0.5
    assert third >= 1
    assert "will be restarted. " in caplog.messages[0]


def test_a_server_that_ran_steadily_starts_afresh(monkeypatch, caplog):
    monkeypatch.setattr(supervisor, "_STEADY_SECONDS", 0.1)
    launches_of("sleep 0.2; kill -KILL $$", 4, monkeypatch)
    assert ["will be restarted. " in message for message in caplog.messages[:3]] == [True] * 3
