"""Two tasks at one address do not go unremarked."""

import json

import pytest

from runtime.cluster.spec import ClusterSpec
from runtime.wire.pb.core_pb2 import ClusterDef


@pytest.mark.parametrize(
    ("first", "second", "is_shared"),
    [
        ("a:1", "a:1", True),
        ("a:1", "grpc://A.:01", True),
        ("localhost:1", "127.0.0.1:1", True),
        ("[::1]:1", "[0:0::0001]:1", True),
        ("10.0.0.1:1", "[::ffff:10.0.0.1]:1", True),
        ("a:1", "a:2", False),
        ("a:1", "b:1", False),
        ("localhost:0", "localhost:0", False),
    ],
)
def test_however_the_address_is_spelled_and_the_spec_arrives(caplog, first, second, is_shared):
    ClusterSpec.from_jobs({"ps": [first, second]})
    ClusterSpec.from_def(ClusterDef(job=[{"name": "ps", "tasks": {0: first, 1: second}}]))
    said = "/job:ps/replica:0/task:0 and /job:ps/replica:0/task:1 share the address"
    assert caplog.text.count(said) == 2 * is_shared


@pytest.mark.parametrize("command", [["worker", "--job=ps"], ["coordinator", "--tasks=1"]])
def test_a_server_says_so_in_its_log(servers, sqlite_journal, command):
    cluster = json.dumps({"ps": ["127.0.0.1:1"], "worker": ["127.0.0.1:1"]})
    role, option = command
    server = servers(role, sqlite_journal, option, "--cluster", cluster, "--log-format=json")
    entries = map(json.loads, server.start().log.read_text().splitlines())
    assert any("/job:worker/replica:0/task:0 share the address" in e["message"] for e in entries)
