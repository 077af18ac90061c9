"""Which records a batch or an error is put down to."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest

from runtime.data import DataError, Dataset
from runtime.replay import Journal
from runtime.wire.pb.dispatcher_events_pb2 import BatchesRead
from tests.support.commands import perdure
from tests.support.data import quick_and_slow, take
from tests.support.waiting import wait_until


def tokenise(documents):
    """Draws 16 at a time. A document's tokens are its own number, three times."""
    while group := list(itertools.islice(documents, 16)):
        yield from np.repeat(group, 3).tolist()


def pack(tokens):
    while row := list(itertools.islice(tokens, 5)):
        yield row


def packed(source):
    return source.map_split(lambda documents: pack(tokenise(documents)))


RECORDS = Dataset.range(100, split_size=40)
SHARDS = Dataset.from_shards(range(3), lambda n: range(n << 32, (n << 32) + 40))
DATASETS = {
    "in order": packed(RECORDS),
    "permuted": packed(RECORDS.shuffle(seed=-1)),
    "shuffled before": packed(SHARDS.shuffle(seed=1, buffer_size=20)),
    "shuffled after": packed(RECORDS).shuffle(seed=1),
    "shuffled and batched": packed(RECORDS).flat_map(iter).shuffle(seed=1).batch(3),
    "two steps": RECORDS.shuffle(seed=2).map_split(tokenise).map_split(pack),
    "batched before": RECORDS.batch(4).map_split(lambda b: pack(tokenise(itertools.chain(*b)))),
    "held back": RECORDS.map_split(lambda records: pack(iter(sorted(records, reverse=True)))),
}


@pytest.mark.parametrize("name", quick_and_slow(DATASETS, "permuted", "shuffled before"))
def test_no_record_of_a_packed_batch_is_left_out(cluster, name):
    named = []
    with cluster.loader(DATASETS[name], 7, collate_fn=list, repeat=True, job=name) as loader:
        for batch in itertools.islice(loader, 25):  # Through the ends of epochs.
            named.append(loader.source_indices)
            assert set(itertools.chain(*batch)) <= set(named[-1])
        assert not loader.source_indices_exact
        loader.mark(step=1)
        wait_until(lambda: any(e.marks for e in cluster.events(BatchesRead) if e.job == name))
    with Journal(cluster.journal) as journal:
        batches = journal.batches(step=1, job=name)
    assert [[record.index for record in batch.records] for batch in batches] == named
    assert not any(batch.exact for batch in batches)


@pytest.mark.slow
def test_a_packed_batch_names_only_what_its_split_had_read_and_replay_says_so(cluster):
    with cluster.loader(RECORDS.shuffle(seed=1).map_split(pack), job="superset") as loader:
        rows = take(loader, 10)
        assert loader.source_indices == rows[8] + rows[9]
        wait_until(lambda: any(e.job == "superset" for e in cluster.events(BatchesRead)))
    said = perdure("replay", "batch", cluster.journal, "0", "--job", "superset").stdout
    assert "5 records" in said
    assert "superset: the batch may hold only some" in said


@pytest.mark.slow
def test_an_error_says_when_another_record_may_be_at_fault(cluster):
    def fail(_):
        raise ValueError

    for dataset, doubt in (packed(RECORDS), "its split"), (RECORDS.batch(4), "its batch"):
        with (
            cluster.loader(dataset.map(fail)) as loader,
            pytest.raises(DataError, match=f"or another record of {doubt}"),
        ):
            list(loader)


@dataclasses.dataclass
class Part:
    path: Path
    group: int


@pytest.mark.parametrize(
    ("shard", "name"),
    [
        (("a.parquet", 3), "shard 0 ('a.parquet', 3)"),
        ([Path("a"), np.int64(3), range(2)], "shard 0 ('a', 3, range(0, 2))"),
        ({"path": "a", "rows": (0, 9)}, "shard 0 (path='a', rows=(0, 9))"),
        (Part(Path("a"), 3), "shard 0 (path='a', group=3)"),
        (("a", object()), "shard 0 ('a', ...)"),
        (("x" * 300 + "/end", 3), f"shard 0 ('{'x' * 99}...{'x' * 95}/end', 3)"),
        (list(range(10**4)), "shard 0 (0, 1, 2, 3, 4, 5, 6, 7, ...)"),
    ],
    ids=range(7),
)
def test_a_shard_keeps_its_name(shard, name):
    assert Dataset.from_shards([shard], iter).locate(2) == f"{name}, record 2"
