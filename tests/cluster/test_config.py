import json

import pytest

from runtime.cluster.config import MAX_FILE_BYTES, find_placement
from runtime.cluster.names import Task
from runtime.cluster.spec import ClusterSpec
from runtime.errors import ConfigError

JOBS = {"ps": ["a:1", "[::1]:2"], "worker": {"0": "c:3", "7": "grpc://d.example:4"}}
PEERS = {
    "/job:ps/replica:0/task:0": "a:1",
    "/job:ps/replica:0/task:1": "[::1]:2",
    "/job:worker/replica:0/task:0": "c:3",
    "/job:worker/replica:0/task:7": "d.example:4",
}
TF_CONFIG = json.dumps({"cluster": JOBS, "task": {"type": "ps", "index": 1}, "environment": "x"})


def place(cluster=None, job=None, index=None, **environment):
    return find_placement(cluster=cluster, job=job, index=index, environment=environment)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps(JOBS, indent=2) + "\n", encoding=encoding, newline="\r\n")
    assert place(str(path)).cluster.peer_table() == PEERS


@pytest.mark.parametrize("environment", [{}, {"TF_CONFIG": ""}, {"TF_CONFIG": "{}"}])
def test_with_nothing_given_a_worker_knows_no_peers(environment):
    placement = place(**environment)
    assert (placement.task, len(placement.cluster)) == (Task("worker", 0), 0)


def test_tf_config_gives_the_cluster_and_the_task():
    for placement in (place(TF_CONFIG=TF_CONFIG), place(TF_CONFIG)):
        assert (placement.task, placement.cluster.peer_table()) == (Task("ps", 1), PEERS)


def test_options_win_over_tf_config():
    assert place(index=0, TF_CONFIG=TF_CONFIG).task == Task("ps", 0)
    assert place(job="worker", index=7, TF_CONFIG=TF_CONFIG).task == Task("worker", 7)
    assert place('{"worker": ["z:9"]}', TF_CONFIG=TF_CONFIG).task == Task("worker", 0)


@pytest.mark.parametrize("index", [2, "2", 2.0])
def test_launchers_spell_an_index_in_several_ways(index):
    assert place(json.dumps({"task": {"type": "ps", "index": index}})).task == Task("ps", 2)


def test_jobs_may_be_named_like_the_sections_of_tf_config():
    placement = place('{"cluster": {"0": "a:1"}, "task": ["b:2"]}', job="task")
    assert placement.cluster == {Task("cluster", 0): "a:1", Task("task", 0): "b:2"}


def test_a_spec_survives_the_wire():
    assert ClusterSpec.from_def(ClusterSpec.from_jobs(JOBS).to_def()).peer_table() == PEERS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"worker": ["a:1"],\n\n oops}', "line 3"),
        (b'{"w\xe9": []}', "UTF-8"),
        (b'["a:1"]', "maps job names to addresses"),
        (b'{"worker": "a:1"}', "Give a list of addresses"),
        (b'{"worker": ["a"]}', "task:0 has 'a' for its address"),
        (b'{"worker": ["a:70000"]}', "HOST:PORT"),
        (b'{"worker": ["[a%b]:1"]}', "HOST:PORT"),
        (b'{"worker": [2222]}', "has 2222 for its address"),
        (b'{"worker": {"first": "a:1"}}', "'first' is not a task index"),
        (b'{"worker": {"9999999999": "a:1"}}', "cannot have a task 9999999999"),
        (b'{"worker": {"1": "a:1", "01": "b:1"}}', "task:1 twice"),
        (b'{"worker": ["a:1"], "worker": ["b:1"]}', "'worker' appears twice"),
        (b'{"my job": []}', "'my job' is not a job name"),
        (b'{"cluster": {"ps": []}, "task": 3}', '"task" is 3'),
        (b'{"task": {"index": true}}', "True is not a task index"),
        (b'{"task": {"index": -1}}', "cannot have a task -1"),
        pytest.param(b"[" * 200_000, "too deep", id="deep"),
        pytest.param(b" " * (MAX_FILE_BYTES + 1), "too large", id="large"),
    ],
)
def test_a_malformed_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "cluster.json"
    path.write_bytes(content)
    with pytest.raises(ConfigError, match=cause) as refusal:
        place(str(path))
    assert str(path) in str(refusal.value)


def test_a_task_that_the_cluster_lacks_is_told_the_choices():
    with pytest.raises(ConfigError, match=r"no /job:chief.*\['ps', 'worker'\].*--job"):
        place(TF_CONFIG, job="chief")
    with pytest.raises(ConfigError, match=r"'worker' has the tasks \[0, 7\]"):
        place(TF_CONFIG, job="worker")


def test_a_number_too_long_to_print_is_refused_like_any_other():
    for jobs in ({"ps": [10**5000]}, {"ps": {10**5000: "a:1"}}):
        with pytest.raises(ConfigError, match="a huge number"):
            ClusterSpec.from_jobs(jobs)
