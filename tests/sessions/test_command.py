"""`perdure worker` itself: its options, and what a restart does with them."""

import json

import pytest

from runtime.sessions import WorkerClient
from runtime.worker.state import MACHINE
from tests.sessions.support import cpu, task
from tests.support.commands import refusal
from tests.support.journals import state_of
from tests.support.waiting import wait_until


def test_tf_config_names_the_worker_and_its_stream(servers, sqlite_journal):
    config = {"cluster": {"ps": {"4": "a:1"}}, "task": {"type": "ps", "index": 4}}
    server = servers("worker", sqlite_journal, env={"TF_CONFIG": json.dumps(config)}).start()
    with WorkerClient(server.address) as client:
        assert client.devices()[0].name == cpu("ps", 4)
        assert client.get_session("").peers == {task("ps", 4): "a:1"}
    wait_until(lambda: "at a:1, but this worker serves on" in server.log.read_text())
    assert server.stop() == 0
    assert state_of(sqlite_journal, "worker/ps/4", MACHINE).devices[0].name == cpu("ps", 4)


def test_a_reset_outlives_restarts_until_the_options_change(servers, sqlite_journal, tmp_path):
    spec = tmp_path / "cluster.json"
    spec.write_text('{"worker": ["first:1"]}')
    server = servers("worker", sqlite_journal, "--cluster", spec).start()
    with WorkerClient(server.address) as client:
        devices = client.devices()
        client.create_session("s")
        client.reset_defaults(cluster={"worker": ["reset:1"]})
        server.start()
        assert client.get_session("s").peers == {task("worker", 0): "reset:1"}
        spec.write_text('{"worker": ["moved:1"]}')
        server.start()
        assert client.get_session("s").peers == {task("worker", 0): "moved:1"}
        assert client.devices() == devices


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["--cluster", "missing.json"], {}, "cannot read the cluster file missing.json"),
        (["--cluster", '{"ps": ["a:1"]}'], {}, "--job and --task"),
        (["--job", "a/b"], {}, "not a job name"),
        (["--task", "-1"], {}, "--task"),
        ([], {"TF_CONFIG": "{'cluster': {}}"}, "TF_CONFIG: this is not valid JSON"),
    ],
)
def test_a_bad_option_is_refused_before_any_journal_is_made(tmp_path, arguments, env, cause):
    assert cause in refusal("worker", "--listen", "127.0.0.1:0", *arguments, env=env, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []
