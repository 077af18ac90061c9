"""Consumers that keep their position in the dispatcher's journal."""

import pytest

from runtime.data import Dataset, ReplacedError, StateError
from tests.support.data import flat, take
from tests.support.waiting import wait_until

DATASET = Dataset.range(500).shuffle(seed=1).filter(lambda x: x % 5)


def test_what_was_committed_is_not_delivered_again_and_the_rest_is(cluster):
    with cluster.loader(DATASET, 10, job="rest") as loader:
        done = take(loader, 7)
        loader.commit()
        take(loader, 5)
    with cluster.loader(DATASET, 10, job="rest") as loader:
        assert flat([*done, *loader]) == list(DATASET)


def test_a_replaced_loader_is_refused(cluster):
    with cluster.loader(DATASET, 10, job="zombie") as old:
        take(old, 1)
        old.commit()
        take(old, 1)
        with cluster.loader(DATASET, 10, job="zombie") as new:
            assert new.state_dict()["batches"] == 1
        with pytest.raises(ReplacedError, match="taken over rank 0 of job 'zombie'"):
            old.commit()
        with pytest.raises(ReplacedError):
            next(iter(old))


def test_ranks_that_disagree_on_the_dataset_cannot_both_read(cluster):
    seat = {"job": "seeds", "world_size": 2}
    with cluster.loader(Dataset.range(9).shuffle(seed=1), rank=0, **seat) as first:
        list(first)
        with cluster.loader(Dataset.range(9).shuffle(seed=2), rank=1, **seat) as second:
            list(second)
            with pytest.raises(ReplacedError, match="another dataset or world size"):
                list(first)


def test_a_finished_jobs_name_never_gives_a_silently_empty_pass(cluster):
    with cluster.loader(DATASET, 100, job="finished") as loader:
        for _ in loader:
            loader.commit()
    with cluster.loader(DATASET, 100, job="finished") as loader:
        with pytest.warns(UserWarning, match="already committed all of epoch 0") as caught:
            assert [batch for batch in loader] == []  # noqa: C416
        assert caught[0].filename == __file__
        loader.commit()
    with cluster.loader(DATASET, 100, job="finished") as loader:
        assert loader.epoch == 1
        assert flat(loader) == list(DATASET.iterate(epoch=1))


def test_a_name_that_never_committed_starts_afresh(cluster):
    for dataset in (DATASET, DATASET, Dataset.range(5)):
        with cluster.loader(dataset, job="afresh") as loader:
            assert list(loader) == list(dataset)


def test_commits_carry_over_to_other_world_sizes(cluster):
    seen = []
    # In the middle run, rank 1 dies before its first commit.
    for size, batches, committing in [(3, 4, {0, 1, 2}), (2, 3, {0}), (4, 1000, {0, 1, 2, 3})]:
        for rank in range(size):
            seat = {"job": "elastic", "rank": rank, "world_size": size, "uneven": "allow"}
            with cluster.loader(DATASET, 10, **seat) as loader:
                read = flat(take(loader, batches))
                if rank in committing:
                    loader.commit()
                    seen += read
    assert sorted(seen) == sorted(DATASET)
    wait_until(lambda: [c.world_size for c in cluster.state().jobs["elastic"].commits] == [4])


def test_commits_of_another_dataset_are_kept_and_the_newcomer_refused(cluster):
    with cluster.loader(DATASET, job="taken") as loader:
        loader.commit()
    with pytest.raises(StateError, match="new job name"):
        list(cluster.loader(Dataset.range(5), job="taken"))


def test_a_commit_that_nothing_could_resume_from_is_refused(cluster):
    with cluster.loader(DATASET) as loader, pytest.raises(ValueError, match="job= name"):
        loader.commit()


def test_a_loader_stays_replaced_when_its_world_size_comes_back(cluster):
    def seat(rank, size):
        return cluster.loader(DATASET, job="back", rank=rank, world_size=size, uneven="allow")

    with seat(1, 2) as sleeper:
        sleeper.commit()
        with sleeper._cursor.connection.dispatcher._reporting:  # As if it were frozen.
            with seat(0, 1) as single:
                single.commit()
            with seat(0, 2) as newer:
                newer.commit()
        with pytest.raises(ReplacedError):
            sleeper.commit()


def test_a_loader_stays_replaced_when_its_successor_left_no_commit(cluster):
    with cluster.loader(DATASET, job="traceless") as sleeper:
        take(sleeper, 1)
        with (
            sleeper._cursor.connection.dispatcher._reporting,
            cluster.loader(DATASET, job="traceless") as new,
        ):
            take(new, 1)
        with pytest.raises(ReplacedError):
            sleeper.commit()
