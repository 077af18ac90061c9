"""Lanes through real data workers."""

import os

import numpy as np
import pytest

from runtime.data import DataError, Dataset, Loader
from runtime.replay import Journal
from runtime.wire.pb.dispatcher_events_pb2 import MixChanged, SplitsAssigned
from tests.data.lanes.corpora import json_files, parquet_files, plain, tokens
from tests.support.data import DataCluster, flat, take
from tests.support.reading import Reader
from tests.support.waiting import wait_until


@pytest.mark.parametrize("name", ["augmented table", "whole splits", "expanded mix", "mixed rows"])
def test_workers_give_what_this_process_does_also_on_resuming(cluster, datasets, name):
    with cluster.loader(datasets[name]) as loader:
        seen = take(loader, 17)
        loader.load_state_dict(loader.state_dict())
        assert plain(seen + list(loader)) == plain(list(datasets[name]))


def test_global_batches_outlast_kills_and_a_resize_and_the_journal_names_them(servers, tmp_path):
    cluster = DataCluster(servers, str(tmp_path / "journal.db"))
    web = parquet_files(tmp_path / "web", [300] * 4).shuffle(seed=1)
    code = json_files(tmp_path / "code", [200] * 3, first=5000).shuffle(seed=2)
    rows = Dataset.mix([web, code], weights=[0.7, 0.3], seed=3).map(tokens).pack(64, eos_id=1)

    def rank_of(rank, size, dataset=rows):
        place = {"rank": rank, "world_size": size, "dispatcher": cluster.dispatcher.address}
        return Loader(dataset, global_batch_size=8, repeat=True, job="run", **place)

    with rank_of(0, 2) as first, rank_of(1, 2) as second:
        halves = [take(first, 10), take(second, 10)]
        cluster.workers[0].kill()
        cluster.dispatcher.kill()
        cluster.dispatcher.start()
        halves = [halves[0] + take(first, 30), halves[1] + take(second, 30)]
        first.commit(), second.commit()
    steps = [np.concatenate([a["input_ids"], b["input_ids"]]) for a, b in zip(*halves, strict=True)]
    with rank_of(0, 1) as alone:
        steps += [batch["input_ids"] for batch in take(alone, 5)]
        named = [rows.locate(index) for index in alone.source_indices]
    calm = Reader(rows, global_batch_size=8, repeat=True).batches(45)
    assert plain(steps) == [[row["input_ids"].tolist() for row in batch] for batch in calm]
    with Journal(cluster.journal) as journal:
        (batch,) = journal.batches(44, job="run")
        assert [record.where for record in batch.records] == [n.replace("'", "") for n in named]
        assert not [finding for finding in journal.audit() if finding.level == "fault"]


def test_the_journal_records_a_change_of_mix(cluster, caplog):
    sources = Dataset.range(100), Dataset.range(100, 200)
    with cluster.loader(Dataset.mix(sources), 10, repeat=True) as loader:
        next_one = max(flat(take(loader, 3))) + 1
        state = loader.state_dict()
    with cluster.loader(Dataset.mix(sources, [0, 1]), 5, repeat=True, job="changed") as loader:
        loader.load_state_dict(state, strict=False)
        assert flat(take(loader, 1)) == list(range(next_one, next_one + 5))
        (event,) = wait_until(lambda: cluster.events(MixChanged), "the report")
    assert (event.job, event.change.batches) == ("changed", 3)
    assert "1.0 of [source 0]" in event.change.before
    assert "0.0 of [source 0]" in event.change.after in caplog.text


def test_records_that_come_out_differently_are_noticed(cluster, tmp_path):
    flag = tmp_path / "changed"
    kept = Dataset.from_shards([range(500)], iter).filter(lambda n: n % 3 == os.path.exists(flag))
    with cluster.loader(Dataset.mix([kept])) as loader:
        take(loader, 30)
        flag.touch()
        loader.load_state_dict(state := loader.state_dict())
        with pytest.raises(DataError, match=r"shard 0 .* came out differently"):
            take(loader, 1)
        loader.load_state_dict(state, strict=False)
        assert take(loader, 1) == [88]


def test_an_error_names_its_record_and_leaves_the_position(cluster):
    mixed = Dataset.mix([Dataset.range(50), Dataset.range(100, 150)]).map(lambda n: 1 // (n - 120))
    with cluster.loader(mixed, 4) as loader:
        seen = []
        with pytest.raises(DataError, match="ZeroDivisionError") as caught:
            seen.extend(loader)
        assert mixed.source_of(caught.value.index) == (1, 20)
        assert loader.state_dict()["batches"] == len(seen) >= 9


def test_small_splits_that_share_a_run_keep_their_order_and_their_errors_turn(cluster):
    def read(shard):
        yield from range(10 * shard, 10 * shard + 10)
        if shard == last:
            raise OSError("the disk failed")

    last = None
    order = list(Dataset.from_shards(range(400), read).shuffle(seed=1))
    last, seen, alone = order[3000] // 10, [], []
    dataset = Dataset.from_shards(range(400), read).shuffle(seed=1)
    with pytest.raises(OSError, match="the disk failed"):
        alone.extend(dataset)
    before = len(cluster.events(SplitsAssigned))
    with cluster.loader(dataset) as loader, pytest.raises(DataError, match="the disk failed"):
        seen.extend(loader)
    assert seen == alone == order[: len(seen)]
    assert len(cluster.events(SplitsAssigned)) - before < 200


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"global_batch_size": 24, "world_size": 5}, "among 5 ranks.*divide it: 4 and 6"),
        ({"global_batch_size": 4, "world_size": 8}, "divide it: 4\\."),
        ({"global_batch_size": 4, "batch_size": 2}, "either batch_size= or global_batch_size="),
        ({}, "either batch_size="),
        ({"global_batch_size": 4, "lanes": 3}, "must divide it"),
        ({"global_batch_size": 4, "drop_last": True}, "Leave out drop_last"),
    ],
)
def test_options_that_do_not_fit_are_explained(options, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        Loader(Dataset.range(9).filter(bool), **{"rank": 0, "world_size": 1} | options)
