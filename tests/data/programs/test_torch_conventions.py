"""What a dataset that was written for `DataLoader` expects of whoever reads it."""

import random

import numpy as np
import pytest
from torch.utils import data

from runtime.data import DataError, Dataset
from tests.support.data import take


class Curriculum(data.Dataset):
    epoch = None

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return 40

    def __getitem__(self, index):
        return self.epoch


class Stream(data.IterableDataset):
    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return 40

    def __iter__(self):
        info = data.get_worker_info()
        return (self.epoch for _ in range(info.id, len(info.dataset), info.num_workers))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.from_indexable(Curriculum()),
        lambda: Dataset.from_indexable(data.Subset(Curriculum() + Curriculum(), range(20, 60))),
        lambda: Dataset.from_shards([Stream()], iter),
        lambda: Dataset.range(40).map(Curriculum().__getitem__),
    ],
    ids=["source", "wrapped", "iterable", "function"],
)
@pytest.mark.slow
def test_set_epoch_is_called_with_the_epoch_being_read(cluster, make):
    with cluster.loader(make(), repeat=True) as loader:
        assert take(loader, 120) == [0] * 40 + [1] * 40 + [2] * 40


def test_iterators_in_one_process_each_read_their_own_epoch():
    dataset = Dataset.from_indexable(Curriculum())
    assert set(zip(dataset.iterate(epoch=3), dataset.iterate(epoch=5), strict=True)) == {(3, 5)}


class Reshuffled:
    def __init__(self):
        self.order = list(range(200))

    def set_epoch(self, epoch):
        random.shuffle(self.order)
        self.generator = np.random.default_rng(epoch)

    def __len__(self):
        return 200

    def __getitem__(self, index):
        return self.order[index], self.generator.random()


@pytest.mark.slow
def test_what_set_epoch_shuffles_in_place_does_not_depend_on_earlier_epochs(cluster):
    dataset = Dataset.from_indexable(Reshuffled())
    with cluster.loader(dataset) as loader:
        epochs = [list(loader) for _ in range(3)]
    assert epochs[2] == list(dataset.iterate(epoch=2))
    orders = [[record for record, _ in epoch] for epoch in epochs]
    assert sorted(orders[2]) == list(range(200))
    assert orders[0] != orders[1]
    assert len({draw for epoch in epochs for _, draw in epoch}) == 600


def test_set_epoch_may_not_change_the_length():
    class Growing(Curriculum):
        def __len__(self):
            return 40 + (self.epoch or 0)

    with pytest.raises(DataError, match="length from 40 to 42"):
        list(Dataset.from_indexable(Growing()).iterate(epoch=2))


class Table(data.Dataset):
    def __len__(self):
        return 70

    def __getitems__(self, indices):
        return [(1 // (50 - index) * 0 + index, len(indices)) for index in indices]


@pytest.mark.slow
def test_getitems_fetches_records_together_and_an_error_names_the_right_one(cluster):
    inside = Dataset.from_indexable(data.Subset(Table(), range(40)))
    assert list(inside) == [(n, 32 if n < 32 else 8) for n in range(40)]
    with cluster.loader(Dataset.from_indexable(Table())) as loader:
        assert [index for index, _ in take(loader, 50)] == list(range(50))
        with pytest.raises(DataError, match="record 50: ZeroDivisionError"):
            next(iter(loader))


def test_getitems_is_passed_over_where_it_gives_something_else():
    class Overridden(Table):
        def __getitem__(self, index):
            return -index

    class Collated(Overridden):
        def __getitems__(self, indices):
            return {"x": indices}

    for items in Overridden(), Collated():
        assert list(Dataset.from_indexable(items)) == [-n for n in range(70)]


@pytest.mark.slow
def test_worker_info_is_the_same_on_any_worker_and_has_a_seed_for_each_split(cluster):
    def describe(_):
        info = data.get_worker_info()
        return info.id, info.num_workers, len(info.dataset), info.seed

    dataset = Dataset.from_indexable(Curriculum(), split_size=10).map(describe)
    with cluster.loader(dataset) as loader:
        seen = list(loader)
    assert seen == list(dataset)
    assert {each[:3] for each in seen} == {(0, 1, 40)}
    assert len(set(seen)) == 4
    assert data.get_worker_info() is None


def test_an_iterable_dataset_with_a_length_is_refused_with_the_way_to_read_it():
    with pytest.raises(TypeError, match=r"IterableDataset.*from_shards\(\[dataset\], iter\)"):
        Dataset.from_indexable(Stream())
