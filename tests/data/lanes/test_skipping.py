"""`skip=` leaves out what it is given, and changes nothing else."""

import itertools
import json
import random

import numpy as np
import pytest

from runtime.data import DataError, Dataset, StateError
from runtime.replay import Journal
from runtime.wire.pb.dispatcher_events_pb2 import BatchesRead
from tests.data.lanes.corpora import plain
from tests.support.data import take
from tests.support.waiting import wait_until


def with_records(loader, count):
    batches = map(plain, itertools.islice(loader, count))
    return [list(zip(loader.source_indices, batch, strict=True)) for batch in batches]


@pytest.mark.parametrize("name", ["noisy", "augmented table", "late shuffle", "mixed"])
def test_all_else_keeps_its_batch_and_its_random_draws(cluster, datasets, name):
    noisy = Dataset.range(99).shuffle(seed=1).map(lambda n: n + random.random())
    dataset = datasets.get(name, noisy)
    with cluster.loader(dataset, 4, repeat=True) as loader:
        calm = with_records(loader, 40)
    bad = {calm[2][1][0], *(record for record, _ in calm[9])}
    skip = {"records": bad, "batches": [range(4, 7), 20]}
    kept = ([pair for pair in batch if pair[0] not in bad] for batch in calm)
    expected = [b for number, b in enumerate(kept) if b and number not in (4, 5, 6, 20)]
    with cluster.loader(dataset, 4, repeat=True, skip=skip) as loader:
        first, state = with_records(loader, 3), json.dumps(loader.state_dict())
    with cluster.loader(dataset, 4, repeat=True) as loader:  # The state alone tells it.
        loader.load_state_dict(json.loads(state))
        assert first + with_records(loader, len(expected) - 3) == expected


def test_a_packed_document_goes_and_its_neighbours_stay_at_any_world_size(cluster, datasets):
    def rows(world_size, **options):
        ranks = []
        for rank in range(world_size):
            options |= {"rank": rank, "world_size": world_size, "repeat": True, "lanes": 2}
            with cluster.global_loader(datasets["packed"], 4, **options) as loader:
                ranks.append([batch["input_ids"] for batch in take(loader, 6)])
        return np.concatenate(ranks, axis=1)

    def documents(rows):
        """In the first lane. A token tells its document, and 1 ends one."""
        return [token // 100 for token in rows[:, :2].ravel().tolist() if token != 1]

    with cluster.global_loader(datasets["packed"], 4, repeat=True, lanes=2) as loader:
        take(loader, 1)
        records = loader.source_indices
    calm = documents(rows(1))
    skipped = rows(1, skip={"records": records[:2]})
    gone = set(calm[:16]) - set(documents(skipped))
    assert 1 <= len(gone) <= 2
    expected = [document for document in calm if document not in gone]
    assert documents(skipped)[: len(expected) - 8] == expected[:-8]
    assert np.array_equal(rows(2, skip={"records": records[:2]}), skipped)


def failing(place, folder):
    def check(number):
        return number + 0 // (number - 37)

    class Items:
        def __len__(self):
            return 80

        def __getitem__(self, index):
            return check(index)

    class Groups(Items):
        def __getitems__(self, indices):
            return list(map(check, indices))

    (folder / "a.jsonl").write_text("\n".join("{" if n == 37 else str(n) for n in range(80)))
    numbers, lines = Dataset.range(80), Dataset.json_lines(folder / "a.jsonl")
    return {
        "getitem": Dataset.from_indexable(Items()).map(int),
        "getitems": Dataset.from_indexable(Groups()),
        "map": numbers.map(check),
        "filter": numbers.filter(lambda n: check(n) >= 0),
        "flat_map": numbers.flat_map(lambda n: map(check, [n])),
        "line": lines,
        "line in a mix": Dataset.mix([numbers, lines], [0, 1]),
        "after a mix": Dataset.mix([numbers]).flat_map(lambda n: [check(n)]).map(int),
    }[place]


@pytest.mark.parametrize(
    "place",
    ["getitem", "getitems", "map", "filter", "flat_map", "line", "line in a mix", "after a mix"],
)
def test_a_record_that_raises_is_got_past(cluster, place, tmp_path):
    dataset, seen = failing(place, tmp_path), []
    with cluster.loader(dataset, 5) as loader:
        with pytest.raises(DataError) as caught:
            seen.extend(loader)
        state = loader.state_dict()
    with cluster.loader(dataset, 5, skip={"records": [caught.value.index]}) as loader:
        loader.load_state_dict(state)
        seen.extend(loader)
    assert np.concatenate(seen).tolist() == [n for n in range(80) if n != 37]


def test_it_is_counted_committed_and_journaled(cluster):
    skip = {"records": [0, 1, 9], "batches": range(1, 3)}
    with cluster.loader(Dataset.range(24), 4, job="skipping", skip=skip) as loader:
        assert loader.batches_left == 4
        assert plain(take(loader, 2)) == [[2, 3], [12, 13, 14, 15]]
        loader.mark(step=0)
        loader.commit()
        wait_until(
            lambda: any(e.marks and e.job == "skipping" for e in cluster.events(BatchesRead))
        )
    with cluster.loader(Dataset.range(24), 4, job="skipping") as loader:
        assert len(list(loader)) == 2
        assert plain(take(loader, 1)) == [[2, 3]]
    with Journal(cluster.journal) as journal:
        told = " ".join(journal.story("job:skipping").summary)
        assert [batch.number for batch in journal.batches(step=0, job="skipping")] == [0, 3]
    assert "now leaves out records 0 to 1 and 9, and batches 1 to 2" in told


@pytest.mark.parametrize(
    ("skip", "message"),
    [
        (range(3), "skip takes records and batches"),
        ({"steps": [1]}, "perdure replay batch --step"),
        ({"records": 3}, "must be a list or a range"),
        ({"records": [1.5]}, "must be a whole number"),
        ({"records": [8]}, "must be from 0 to 7"),
        ({"records": range(10**12)}, "filter the dataset"),
        ({"batches": [range(0, 9, 2)]}, "has gaps"),
        ({"batches": range(-2, 2)}, "must be from 0"),
    ],
)
def test_bad_input(cluster, skip, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cluster.loader(Dataset.range(8), 2, skip=skip)


def test_what_cannot_be_skipped_and_a_damaged_state(cluster):
    for joined in Dataset.range(8).batch(2), Dataset.range(8).map_split(list):
        with pytest.raises(ValueError, match="Skip its batches instead"):
            cluster.loader(joined, skip={"records": [1]})
    with cluster.loader(Dataset.range(8), 2) as loader:
        state = loader.state_dict()
        assert "skip" not in state
        for damaged in None, {}, {"records": ["a"], "batches": []}, {"records": [], "batches": [1]}:
            with pytest.raises(StateError, match="bad 'skip'"):
                loader.load_state_dict(state | {"skip": damaged})


def test_no_rank_gets_ahead_of_the_others(cluster):
    options = {"rank": 0, "world_size": 2, "skip": {"records": [2, 3]}}
    with pytest.raises(ValueError, match="with batches of one"):
        cluster.loader(Dataset.range(12), 1, **options)
    with cluster.loader(Dataset.range(12), 2, **options) as loader:
        assert plain(take(loader, 1)) == [[0, 1]]
        with pytest.raises(DataError, match="all the records of batch 1"):
            take(loader, 1)
    with cluster.loader(Dataset.range(12), 2, uneven="allow", **options) as loader:
        assert plain(list(loader)) == [[0, 1], [4, 5]]
