"""Where one epoch ends and the next begins, and which states a loader takes for its own."""

import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import Subset, TensorDataset

from runtime.data import Dataset, StateError
from tests.support.data import flat, quick_and_slow, take

DATASET = Dataset.range(12).shuffle(seed=1)


def epoch(number):
    return list(DATASET.iterate(epoch=number))


@pytest.mark.parametrize(("size", "drop_last"), [(4, False), (5, False), (5, True)])
@pytest.mark.parametrize("keeps_iterator", [False, True])
def test_taking_exactly_len_batches_finishes_the_epoch(cluster, size, drop_last, keeps_iterator):
    with cluster.loader(DATASET, size, drop_last=drop_last) as loader:
        for number in range(3):
            iterator = iter(loader)
            assert flat(take(iterator, len(loader))) == epoch(number)[: size * len(loader)]
            assert loader.epoch == number
            if not keeps_iterator:
                del iterator
                assert (loader.epoch, loader.batches_left) == (number + 1, len(loader))


def test_set_epoch_after_exactly_len_batches_goes_to_that_epochs_start(cluster):
    with cluster.loader(DATASET, 4) as loader:
        for number in (0, 1, 1, 0, 5):
            loader.set_epoch(number)
            assert flat(take(loader, 3)) == epoch(number)


def test_a_state_from_the_last_batch_still_resumes_with_an_empty_pass(cluster):
    with cluster.loader(DATASET, 4) as loader:
        take(loader, 3)
        loader.load_state_dict(loader.state_dict())
        assert (loader.epoch, loader.batches_left, list(loader)) == (0, 0, [])
        assert flat(loader) == epoch(1)


def test_set_epoch_does_not_undo_a_resume_under_repeat(cluster):
    with cluster.loader(DATASET, 5, repeat=True, job="trainer") as loader:
        take(loader, 6)
        state = loader.state_dict()
        loader.commit()
        expected = flat(take(loader, 3))
    for job in (None, "trainer"):
        with cluster.loader(DATASET, 5, repeat=True, job=job) as loader:
            if job is None:
                loader.load_state_dict(state)
            loader.set_epoch(0)
            assert flat(take(loader, 3)) == expected
            loader.set_epoch(0)
            assert flat(take(loader, 1)) == epoch(0)[:5]


def test_a_finite_loader_warns_when_set_epoch_gives_up_a_restored_position(cluster):
    with cluster.loader(DATASET, 4) as loader:
        loader.set_epoch(2)
        loader.load_state_dict(loader.state_dict())
        with pytest.warns(UserWarning, match="gives up the position in epoch 2"):
            loader.set_epoch(0)
        assert flat(loader) == epoch(0)


def state_of(cluster, dataset):
    with cluster.loader(dataset) as loader:
        return loader.state_dict()


def images(number):
    pixels = np.zeros((2000, 64, 64), np.uint8)
    pixels[:, 20:40, 20:40] = number
    return pixels


SOURCES = {
    "array": lambda n: np.arange(40) + n,
    "large array": images,
    "strings": lambda n: np.array([f"a{n}", "b"], object),
    "list": lambda n: [{"text": f"row {i + n}"} for i in range(5000)],
    "tensor": lambda n: torch.full((40, 2), n, dtype=torch.bfloat16),
    "TensorDataset": lambda n: TensorDataset(torch.zeros(40), torch.arange(40) + n),
    "Subset": lambda n: Subset(range(100), list(range(n, n + 40))),
    "class": lambda n: type(f"Split{n}", (), {"__len__": lambda _: 4, "__getitem__": max})(),
}


@pytest.mark.parametrize("name", quick_and_slow(SOURCES, "array", "TensorDataset", "class"))
def test_a_state_of_other_data_of_the_same_length_is_refused(cluster, name):
    make = SOURCES[name]
    same, other = (state_of(cluster, Dataset.from_indexable(make(n))) for n in (1, 2))
    with cluster.loader(Dataset.from_indexable(make(1))) as loader:
        loader.load_state_dict(same)
        with pytest.raises(StateError, match=r"its content was.*strict=False"):
            loader.load_state_dict(other)
        loader.load_state_dict(other, strict=False)


@pytest.mark.slow
def test_files_and_shards_count_by_their_content_and_not_by_their_mount(cluster, tmp_path):
    def datasets(name, number):
        (folder := tmp_path / name).mkdir()
        np.save(folder / "x.npy", np.arange(9) + number)
        (folder / "x.txt").write_text(str(number))
        return [
            Dataset.npy(folder / "x.npy"),
            Dataset.text_lines(folder / "x.txt"),
            Dataset.from_shards([np.arange(9) + number], iter),
            Dataset.from_indexable([(folder / "a.jpg", f"{folder}/b.jpg", number)]),
        ]

    for dataset, moved, other in zip(*map(datasets, "abc", (1, 1, 2)), strict=True):
        with cluster.loader(dataset) as loader:
            loader.load_state_dict(state_of(cluster, moved))
            with pytest.raises(StateError, match="its content"):
                loader.load_state_dict(state_of(cluster, other))


def test_other_arrays_in_a_dataset_of_the_users_own_get_a_warning(cluster):
    class Labels:
        def __init__(self, labels):
            self.labels = labels

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return self.labels[index]

    state = state_of(cluster, Dataset.from_indexable(Labels([0, 1])))
    with (
        cluster.loader(Dataset.from_indexable(Labels([1, 0]))) as loader,
        pytest.warns(UserWarning, match="may be of another dataset"),
    ):
        loader.load_state_dict(state)


def test_a_commit_in_other_data_is_refused(cluster):
    with cluster.loader(Dataset.from_indexable([1, 2]), job="content") as loader:
        loader.commit()
    with (
        cluster.loader(Dataset.from_indexable([3, 4]), job="content") as loader,
        pytest.raises(StateError, match="its content"),
    ):
        list(loader)


@pytest.mark.parametrize("repeat", [False, True])
def test_ranks_states_from_different_steps_get_a_warning(cluster, repeat):
    def loader_of(rank, **options):
        seat = {"rank": rank, "world_size": 2, "job": f"steps-{repeat}"}
        return cluster.loader(Dataset.range(81), 4, repeat=repeat, **seat, **options)

    with loader_of(0) as first, loader_of(1) as second:
        take(first, 3), take(second, 3)
        even = [first.state_dict(), second.state_dict()]
        take(second, 1)
        uneven = [first.state_dict(), second.state_dict()]
        first.commit(), second.commit()
        with pytest.warns(UserWarning, match="rank 0 had read 3 batches.*rank 1 4") as caught:
            first.load_state_dict(uneven)
        assert caught[0].filename == __file__
    with loader_of(0) as resumed, pytest.warns(UserWarning, match="different steps"):
        resumed.state_dict()
    with warnings.catch_warnings(action="error"):
        with loader_of(0) as loader:
            loader.load_state_dict(even)
        with loader_of(0, uneven="allow") as loader:
            loader.load_state_dict(uneven)
