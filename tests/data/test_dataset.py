"""Pipelines, read in this process."""

import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from runtime.data import Dataset
from runtime.data.pipeline.shuffling import derive, permuted, shuffled
from tests.support.data import take


def test_steps_do_what_their_names_say():
    dataset = Dataset.range(2, 200, 3).map(lambda x: x * 2).filter(lambda x: x % 4 == 0)
    expected = [x * 2 for x in range(2, 200, 3) if x % 2 == 0]
    assert list(dataset) == expected
    assert list(dataset.flat_map(lambda x: [x] * (x % 3))) == [
        x for x in expected for _ in range(x % 3)
    ]


def test_map_split_sees_each_split_whole():
    sums = Dataset.range(10, split_size=4).map_split(lambda split: [sum(split)])
    assert list(sums) == [0 + 1 + 2 + 3, 4 + 5 + 6 + 7, 8 + 9]


@pytest.mark.parametrize("drop_last", [False, True])
def test_only_the_last_batch_of_a_known_length_is_short(drop_last):
    dataset = Dataset.range(103).batch(5, drop_last=drop_last)
    expected = [list(range(103))[n : n + 5] for n in range(0, 100 if drop_last else 103, 5)]
    assert [batch.tolist() for batch in dataset] == expected
    assert len(dataset) == len(expected)


def test_shards_are_read_by_a_generator():
    dataset = Dataset.from_shards(["ab", "", "cde"], iter)
    assert "".join(dataset) == "abcde"
    assert dataset.locate((2 << 32) + 1) == "shard 2 ('cde'), record 1"


def test_length_is_known_until_a_step_can_change_it():
    assert len(Dataset.range(7).map(str).shuffle(seed=0)) == 7
    with pytest.raises(TypeError, match="not known"):
        len(Dataset.range(7).filter(bool))
    assert list(Dataset.range(0).shuffle(seed=0)) == []


def test_an_indexable_source_is_permuted_globally_and_anew_each_epoch():
    dataset = Dataset.range(10_000).map(lambda x: x).shuffle(seed=3)
    first, second = list(dataset), list(dataset.iterate(epoch=1))
    assert sorted(first) == sorted(second) == list(range(10_000))
    assert first == list(dataset) != second
    assert {x // 1000 for x in first[:100]} == set(range(10))
    assert abs(np.corrcoef(first[:-1], first[1:])[0, 1]) < 0.05


def test_a_stream_is_shuffled_across_and_within_splits():
    shards = Dataset.from_shards(range(12), lambda s: ((s, n) for n in range(50)))
    order = list(shards.shuffle(seed=1, interleave=3))
    assert sorted(order) == list(shards)
    opened = {shard for shard, _ in order[:150]}
    assert len(opened) == 3
    assert opened != {0, 1, 2}
    assert all(len({shard for shard, _ in order[n : n + 3]}) == 3 for n in range(148))
    assert [n for shard, n in order if shard == 0] != list(range(50))


def test_a_shuffle_after_batching_keeps_the_batches_whole():
    batches = [batch.tolist() for batch in Dataset.range(400).batch(4).shuffle(seed=1)]
    assert batches != sorted(batches) == [list(range(n, n + 4)) for n in range(0, 400, 4)]


@given(st.integers(0, 2**64 - 1), st.integers(1, 9000))
def test_a_permutation_has_each_index_once(seed, size):
    assert sorted(permuted(seed, size, 0, size)) == list(range(size))


def test_small_permutations_are_equally_likely():
    counts = Counter(tuple(permuted(derive(seed), 3, 0, 3)) for seed in range(300))
    assert len(counts) == 6
    assert min(counts.values()) > 25


def test_orders_and_seeds_never_change():
    """Saved states depend on them."""
    assert permuted(7, 10**15, 10**12, 10**12 + 3) == [
        124338345626282,
        348869560911852,
        709862602179595,
    ]
    assert list(shuffled(range(8), 7, 4)) == [1, 0, 5, 2, 3, 4, 6, 7]
    assert take(Dataset.range(1000).shuffle(seed=1).iterate(epoch=2), 5) == [160, 173, 695, 33, 929]
    draws = Dataset.range(1).map(lambda _: (random.getrandbits(16), np.random.randint(2**16)))
    assert list(draws) == [(8129, 35865)]


def augment(index):
    return random.random(), np.random.rand(), torch.rand(1).item()


def test_augmentation_repeats_exactly_and_differs_between_records_and_epochs():
    dataset = Dataset.range(100).map(augment)
    first = list(dataset)
    assert list(dataset) == first
    draws = [number for element in first + list(dataset.iterate(epoch=1)) for number in element]
    assert len(set(draws)) == 600


def test_the_callers_generators_are_left_alone():
    def draws(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        return [augment(element) for element in between]

    assert draws(Dataset.range(100).map(augment)) == draws(range(100))


def test_torch_is_seeded_even_if_user_code_imports_it_late():
    program = """
from runtime.data import Dataset
def late(index):
    import torch
    return torch.rand(1).item()
dataset = Dataset.range(40).map(late)
assert list(dataset) == list(dataset)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_error_comes_in_its_turn_and_names_its_record():
    elements = iter(Dataset.range(-5, 5).map(lambda x: 10 // x))
    assert len(take(elements, 5)) == 5
    with pytest.raises(ZeroDivisionError, match="while processing record 5"):
        next(elements)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: Dataset.from_indexable(iter([])), TypeError, "from_shards"),
        (lambda: Dataset.from_indexable({"train": []}), TypeError, "not a sequence"),
        (lambda: Dataset([1, 2]), TypeError, "from_indexable"),
        (lambda: Dataset.from_shards({1, 2}, iter), TypeError, "fixed order"),
        (lambda: Dataset.range(3).map(None), TypeError, "takes a function"),
        (lambda: Dataset.range(3).batch(0), ValueError, "size must be from 1"),
        (lambda: Dataset.range(3).shuffle(seed=1.5), TypeError, "whole number"),
        (lambda: Dataset.range(3).shuffle(seed=1).shuffle(seed=2), ValueError, "one shuffle"),
    ],
)
def test_a_bad_pipeline_is_refused_as_it_is_built(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_a_map_that_works_in_place_leaves_the_source_alone():
    def bump(record):
        record["n"] += 1
        record["row"] += 1
        return record["n"], record["row"].item()

    rows = torch.zeros(2, 1)
    dataset = Dataset.from_indexable([{"n": 0, "row": row} for row in rows]).map(bump)
    assert list(dataset) == list(dataset) == [(1, 1), (1, 1)]


def test_a_generator_may_reuse_its_buffer():
    def pack(numbers):
        buffer = []
        for number in numbers:
            buffer[:] = [number]
            yield buffer

    packed = Dataset.range(4).map_split(pack)
    assert list(packed) == sorted(packed.shuffle(seed=1)) == [[0], [1], [2], [3]]
    assert [batch.tolist() for batch in packed.batch(2)] == [[[0], [1]], [[2], [3]]]


def test_shards_are_told_apart_by_all_but_their_mount_path():
    def described(*shards):
        return repr(Dataset.from_shards(shards, iter))

    assert described("/a/en/x", "/a/de/x") == described("/mnt/b/en/x", "/mnt/b/de/x")
    assert described("/a/en/x", "/a/de/x") != described("/a/de/x", "/a/en/x")
    assert described(("x", 0), {"y": 1}) != described(("x", 1), {"y": 1})
