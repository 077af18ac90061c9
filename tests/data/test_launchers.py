"""A loader that is one of several does not take itself for the only one."""

import json
import os

import pytest

from runtime.data import Dataset, Loader
from runtime.data.loader.ranks import find_rank


def tf_config(own, **sizes):
    cluster = {job: [f"{job}{n}:1" for n in range(size)] for job, size in sizes.items()}
    return json.dumps({"cluster": cluster, "task": {"type": own, "index": 0}})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HOROVOD_SIZE", "2"),
        ("MV2_COMM_WORLD_SIZE", "2"),
        ("FLUX_JOB_SIZE", "16"),
        ("LOCAL_WORLD_SIZE", "8"),
        ("WORLD_SIZE", " 2\n"),
        ("PMIX_RANK", "1"),
        ("SM_HOSTS", '["algo-1","algo-2"]'),
        ("TF_CONFIG", tf_config("worker", worker=2)),
        ("TF_CONFIG", tf_config("chief", chief=1, worker=1)),
        ("TF_CONFIG", '{"cluster": {"worker": {"0": "a:1", "7": "b:1"}}}'),
        ("CLUSTER_SPEC", tf_config("workerpool0", workerpool0=1, workerpool1=3)),
    ],
)
def test_several_processes_must_be_told_their_ranks(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with Loader(Dataset.range(8), batch_size=2, fork=True) as loader:
        for use in (list, len, Loader.state_dict):
            with pytest.raises(ValueError, match=f"{name} shows .* processes.*pass rank="):
                use(loader)
    assert find_rank(1, 2, None) == (1, 2)


@pytest.mark.parametrize(
    "environment",
    [
        {"HOROVOD_SIZE": "1", "HOROVOD_RANK": "0", "LOCAL_RANK": "-1", "SM_HOSTS": '["algo-1"]'},
        {"WORLD_SIZE": "1", "LOCAL_RANK": "3"},  # The fourth GPU, alone.
        {"TF_CONFIG": tf_config("worker", worker=1, ps=2, evaluator=1)},
        {"TF_CONFIG": tf_config("evaluator", worker=4, evaluator=1)},
        *({"TF_CONFIG": text} for text in ("", "{}", "[]", "{", '{"cluster": {"worker": 2}}')),
    ],
)
def test_one_reader_is_left_alone(monkeypatch, environment):
    monkeypatch.setattr(os, "environ", environment)
    assert find_rank(None, None, None) == (0, 1)


@pytest.mark.slow
def test_the_workers_of_a_dataloader_are_several_processes():
    data = pytest.importorskip("torch.utils.data")

    class Wrapper(data.IterableDataset):
        def __iter__(self):
            with Loader(Dataset.range(4), batch_size=None) as loader:
                yield from loader

    with pytest.raises(ValueError, match="one of a DataLoader's 2 workers"):
        list(data.DataLoader(Wrapper(), num_workers=2))
