"""How well a shuffle by size mixes, and how evenly ranks go through epochs."""

import bisect
import itertools
from collections import Counter

import pytest

from runtime.data import Dataset
from tests.data.lanes.corpora import json_files, parquet_files, shards_of
from tests.support.reading import Reader


def by_size(kind, folder, sizes):
    if kind == "parquet":
        return parquet_files(folder / "files", sizes, row_group_size=10**6).shuffle(seed=1)
    source = json_files(folder / "files", sizes)
    if kind == "shards":
        source = Dataset.from_shards(shards_of(sizes), iter)
    return source.shuffle(seed=1, by_size=True)


@pytest.mark.parametrize(("kind", "fewest"), [("parquet", 200), ("text", 200), ("shards", 64)])
def test_the_first_batches_come_from_many_files(tmp_path, kind, fewest):
    first = Reader(by_size(kind, tmp_path, [200] * 256), batch_size=8).take(100)
    assert len({number // 200 for number in first}) >= fewest


@pytest.mark.parametrize("kind", ["parquet", "text", "shards"])
def test_a_large_shard_is_spread_over_the_whole_epoch(tmp_path, kind):
    batches = Reader(by_size(kind, tmp_path, [4000] + [200] * 31), batch_size=32).batches()
    from_large = [sum(number < 4000 for number in batch) for batch in batches[:-1]]
    assert 5 < min(from_large) <= max(from_large) < 20  # Its share is 12.5.


def test_each_epoch_has_its_own_order(tmp_path):
    dataset = by_size("parquet", tmp_path, [60] * 5)
    orders = [tuple(dataset.iterate(epoch=epoch)) for epoch in range(3)]
    assert len(set(orders)) == 3
    assert {tuple(sorted(order)) for order in orders} == {tuple(range(300))}


def test_the_order_is_pinned(tmp_path):
    """Saved states depend on it."""
    table, text = (
        by_size("parquet", tmp_path, [60, 9, 31]),
        json_files(tmp_path / "t", [70, 30], 100),
    )
    mixed = Dataset.mix([table, text.shuffle(seed=2)], [2, 1], seed=3)
    assert Reader(mixed, global_batch_size=8, repeat=True).batches(40)[::39] == [
        [5, 12, 173, 46, 59, 130, 153, 91],
        [33, 40, 100, 66, 85, 90, 121, 22],
    ]


@pytest.mark.parametrize("ranks", [2, 3, 5])
@pytest.mark.parametrize("kind", ["text", "paths", "sizes"])
def test_ranks_with_unequal_shards_go_through_epochs_together(tmp_path, kind, ranks):
    sizes = [900, 40, 300, 10, 250, 700]
    dataset = json_files(tmp_path / "files", sizes)
    if kind == "paths":
        paths = sorted((tmp_path / "files").iterdir())
        dataset = Dataset.from_shards(paths, lambda path: map(int, path.read_text().split()))
    elif kind == "sizes":
        bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
        dataset = Dataset.from_shards(bounds, lambda pair: range(*pair), sizes=sizes)
    steps = 4 * sum(sizes) // ranks
    own = [Reader(dataset, rank, ranks, repeat=True).take(steps) for rank in range(ranks)]
    for epochs in range(1, 5):
        counts = Counter(n for each in own for n in each[: epochs * sum(sizes) // ranks])
        assert sum(count != epochs for count in counts.values()) < 0.03 * sum(sizes)


def test_equal_shards_keep_their_released_order_and_format(tmp_path):
    reader = Reader(json_files(tmp_path / "files", [50] * 4), 1, 2, repeat=True)
    assert reader.take(100) == list(range(100, 200))
    assert reader.state()["format"] == 1


def test_a_released_state_of_unequal_shards_goes_on_in_its_own_order(tmp_path):
    dataset = json_files(tmp_path / "files", [90, 10])
    (finite := Reader(dataset, 1, 2)).take(4)
    resumed = Reader(dataset, 1, 2, finite.state(), repeat=True)
    assert resumed.take(10) == [*range(94, 100), *range(4)]


def test_a_row_group_is_read_once_in_a_shuffled_pass(tmp_path, monkeypatch):
    dataset = parquet_files(tmp_path / "files", [500] * 4).shuffle(seed=1)
    source, opened = dataset._pipeline.source, []
    read = source._read
    monkeypatch.setattr(source, "_read", lambda *where: opened.append(where[:2]) or read(*where))
    numbers = list(dataset)
    assert len(opened) == len(set(opened)) == 40
    assert sum(bisect.bisect([a], b) for a, b in itertools.pairwise(numbers)) < 1100
