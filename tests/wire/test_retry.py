"""Pauses between tries, and following a name to its new address."""

import random
import subprocess
import sys

import pytest

from runtime.wire.client.retry import FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, Backoff
from tests.support.hosts import network


def test_pauses_grow_to_a_bound_differ_between_clients_and_leave_the_users_generator_alone():
    before = random.getstate()
    clients = [Backoff() for _ in range(100)]
    first, *_, last = ([client.next_pause() for client in clients] for _ in range(10))
    assert FIRST_PAUSE_SECONDS / 2 <= min(first) < max(first) <= FIRST_PAUSE_SECONDS
    assert LONGEST_PAUSE_SECONDS / 2 <= min(last) < max(last) <= LONGEST_PAUSE_SECONDS
    assert random.getstate() == before


# In a mount namespace of its own, where /etc/hosts is a file of the test's.
MOVES_A_NAME = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from runtime.processes import ServerProcess
from runtime.sessions import WorkerClient

hosts, absent_seconds = Path("/etc/hosts"), float(sys.argv[1])

def worker(host):
    return ServerProcess(["worker", "--journal", "journal.db"], listen=f"{host}:2222").start()

hosts.write_text("127.0.0.2 ps.test\\n")
with WorkerClient("ps.test:2222", timeout=90) as client, ThreadPoolExecutor() as pool:
    with worker("127.0.0.2"):
        client.create_session("kept")
    with worker("127.0.0.3"):
        if absent_seconds:
            hosts.write_text("")
        sessions = pool.submit(client.list_sessions)
        time.sleep(absent_seconds or 0.5)  # Lets the client's pauses between look-ups grow.
        hosts.write_text("127.0.0.3 ps.test\\n")
        moved = time.monotonic()
        print(sessions.result()[0].handle, time.monotonic() - moved)
"""


@pytest.mark.parametrize("absent_seconds", [0, pytest.param(32, marks=pytest.mark.slow)])
def test_a_client_follows_a_name_that_changes_or_comes_back(tmp_path, absent_seconds):
    (tmp_path / "hosts").touch()
    mount = 'mount --bind hosts /etc/hosts && exec "$@"'
    script = sys.executable, "-c", MOVES_A_NAME, str(absent_seconds)
    with network() as add_host, add_host().entered():
        command = "unshare", "--mount", "sh", "-c", mount, "sh", *script
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    handle, seconds = result.stdout.split()
    assert handle == "kept"
    assert float(seconds) < 8  # About 1 on an idle machine, and up to 30 by gRPC's defaults.
