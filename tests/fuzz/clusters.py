"""Cluster specs: in TF_CONFIG, in a file, as Python values and as a request carries them."""

import json
import tempfile
from pathlib import Path

from google.protobuf.message import DecodeError

from runtime.cluster.config import MAX_FILE_BYTES, find_placement
from runtime.cluster.names import Task
from runtime.cluster.spec import ClusterSpec
from runtime.errors import ConfigError
from runtime.wire.pb.core_pb2 import ClusterDef
from tests.fuzz.harness import REFUSED
from tests.fuzz.mutations import mutate_bytes, mutate_text, mutate_tree

_HOSTS = ["host", "node-1.example", "127.0.0.1", "[::1]", "[fe80::1%eth0]"]
_WORDS = [*'{}[]":,\\', "9", "null", "NaN", "1e999", "\\ud800", '"task":', '"cluster":', "grpc://"]


def fuzz(case):
    random = case.random
    jobs, addresses = _cluster(random)
    task = random.choice(list(addresses))
    config = {"cluster": jobs, "task": {"type": task.job, "index": task.index}}
    text = json.dumps(config)
    placement = _from_environment(case, text)
    assert (placement.task, dict(placement.cluster)) == (task, addresses)

    def mutate_json(random, text):
        return mutate_text(random, text, _WORDS)

    for mutant in case.mutants(mutate_tree, config):
        _from_environment(case, json.dumps(mutant))
    for mutant in case.mutants(mutate_json, text):
        _from_environment(case, mutant)
    for mutant in case.mutants(lambda r, tree: mutate_tree(r, tree, foreign=True), jobs):
        _check(case.decode(ClusterSpec.from_jobs, mutant, ConfigError, size=len(text)))
    for mutant in case.mutants(mutate_bytes, placement.cluster.to_def().SerializeToString()):
        try:
            definition = ClusterDef.FromString(mutant)
        except DecodeError:
            continue
        _check(case.decode(ClusterSpec.from_def, definition, ConfigError, size=len(mutant)))
    encoded = text.encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32-be"]))
    assert _from_file(case, encoded, task) == placement
    _from_file(case, mutate_bytes(random, encoded), task)


def _cluster(random):
    jobs, addresses = {}, {}
    for job in random.sample(["ps", "worker", "task", "cluster"], random.randint(1, 3)):
        count, is_sparse = random.randint(1, 3), random.random() < 0.4
        indices = random.sample(range(1000), count) if is_sparse else range(count)
        own = {index: f"{random.choice(_HOSTS)}:{random.randrange(65536)}" for index in indices}
        jobs[job] = {str(i): a for i, a in own.items()} if is_sparse else list(own.values())
        addresses |= {Task(job, index): address for index, address in own.items()}
    return jobs, addresses


def _from_environment(case, text):
    def place(text):
        return find_placement(cluster=None, job=None, index=None, environment={"TF_CONFIG": text})

    placement = case.decode(place, text, ConfigError, size=len(text))
    if placement is not REFUSED:
        assert not placement.cluster or placement.task in placement.cluster
        _check(placement.cluster)
    return placement


def _from_file(case, data, task):
    def place(data):
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(data)
            return find_placement(cluster=file.name, job=task.job, index=None, environment={})

    return case.decode(place, data, ConfigError, size=len(data), allowance=MAX_FILE_BYTES)


def _check(spec):
    if spec is not REFUSED:
        sent = ClusterDef.FromString(spec.to_def().SerializeToString())
        assert ClusterSpec.from_def(sent) == spec
