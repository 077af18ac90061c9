"""Lanes through resumes and resizes, for every kind of source and step."""

import copy
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.data import Dataset, StateError
from tests.data.lanes.corpora import plain
from tests.support.reading import Reader

EXACT = ["table", "shuffled table", "augmented table"]
WHOLE = ["table", "shuffled table", "filtered table", "text", "late shuffle", "whole splits"]
WHOLE += ["one shard", "numbers"]
OTHERS = ["random reader", "mixed", "expanded mix", "packed", "best fit", "packed pieces"]
ALL = [*WHOLE, "augmented table", *OTHERS, "mixed rows"]
quickly = settings(max_examples=6)


def global_batches(dataset, stages, **options):
    """Each stage is a world size and a number of steps."""
    batches, states = [], None
    for size, steps in stages:
        ranks = [Reader(dataset, rank, size, states, **options) for rank in range(size)]
        slices = [rank.batches(steps) for rank in ranks]
        if options.get("repeat"):
            assert {len(batch) for own in slices for batch in own} <= {24 // size}
        for step in range(max(map(len, slices))):
            batches.append(
                [element for own in slices for each in own[step:][:1] for element in each]
            )
        states = [rank.state() for rank in ranks]
    return plain(batches)


@pytest.mark.parametrize("name", ALL)
@quickly
@given(stretches=st.lists(st.integers(0, 70), max_size=4))
def test_resuming_anywhere_and_again_keeps_the_order(datasets, name, stretches):
    seen, state = [], None
    for count in stretches:
        seen += (reader := Reader(datasets[name], state=state)).take(count)
        state = reader.state()
    assert plain(seen + Reader(datasets[name], state=state).take()) == plain(list(datasets[name]))


@pytest.mark.filterwarnings("ignore:.*ranks share")
@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("repeat", [False, True])
@settings(max_examples=3)
@given(
    stages=st.lists(
        st.tuples(st.sampled_from([1, 2, 3, 4, 12]), st.integers(0, 9)), min_size=2, max_size=3
    )
)
def test_each_step_holds_the_same_elements_through_any_resizing(datasets, name, repeat, stages):
    options = {"global_batch_size": 24, "repeat": repeat}
    stages = [(3, 2), *stages, (2, 4)]
    calm = global_batches(datasets[name], [(1, sum(steps for _, steps in stages))], **options)
    assert global_batches(datasets[name], stages, **options) == calm


@pytest.mark.parametrize("name", WHOLE)
def test_a_finite_epoch_of_global_batches_has_every_element_once(datasets, name):
    batches = global_batches(datasets[name], [(4, 1000)], global_batch_size=24)
    assert sorted(element for batch in batches for element in batch) == sorted(datasets[name])


@pytest.mark.parametrize("name", [*WHOLE, "best fit"])
@quickly
@given(sizes=st.lists(st.integers(1, 7), min_size=1, max_size=4), data=st.data())
def test_without_a_global_batch_every_element_arrives_once_through_resizing(
    datasets, name, sizes, data
):
    def contents(elements):
        if name != "best fit":
            return sorted(elements)
        return sorted(token for row in elements for token in row["input_ids"].tolist() if token)

    seen, states = [], None
    for size in sizes:
        readers = [Reader(datasets[name], rank, size, states) for rank in range(size)]
        if name in EXACT and (states is None or len(states) != size):
            shares = [reader.view.count_batches(reader.position) for reader in readers]
            assert max(shares) - min(shares) <= 1
        for reader in readers:
            seen += reader.take(data.draw(st.integers(0, 30)))
        states = data.draw(st.permutations([reader.state() for reader in readers]))
    seen += Reader(datasets[name], state=states).take()
    assert contents(seen) == contents(datasets[name])


@pytest.mark.parametrize("name", ["shuffled table", "filtered table", "text"])
@quickly
@given(counts=st.lists(st.integers(1, 400), min_size=2, max_size=4))
def test_endless_ranks_in_different_epochs_owe_nothing_twice(datasets, name, counts):
    readers = [
        Reader(datasets[name], rank, len(counts), repeat=True) for rank in range(len(counts))
    ]
    seen = [x for reader, count in zip(readers, counts, strict=True) for x in reader.take(count)]
    heir = Reader(datasets[name], state=[reader.state() for reader in readers], repeat=True)
    epochs, once = heir.position.epoch + 1, list(datasets[name])
    assert Counter(seen + heir.take(epochs * len(once) - len(seen))) == Counter(once * epochs)


@pytest.mark.parametrize("name", [*EXACT, "range"])
@pytest.mark.parametrize("repeat", [False, True])
@quickly
@given(steps=st.integers(0, 140), rank=st.integers(0, 3))
def test_where_the_length_is_known_any_ranks_state_resumes_all(datasets, name, repeat, steps, rank):
    dataset = datasets.get(name) or Dataset.range(301).shuffle(seed=1)
    options = {"global_batch_size": 24, "repeat": repeat, "lanes": 4}
    steps = steps if repeat else steps % 12
    (saver := Reader(dataset, rank, 4, **options)).batches(steps)
    calm = Reader(dataset, **options).batches(steps + 9)
    assert Reader(dataset, state=saver.state(), **options).batches(9) == calm[steps:]


def test_a_state_that_lacks_this_ranks_lanes_is_refused(datasets):
    options = {"global_batch_size": 24, "repeat": True}
    states = [Reader(datasets["packed"], rank, 2, **options).state() for rank in range(2)]
    with pytest.raises(StateError, match="state of rank 1 of 2, and this loader is rank 0 of 2"):
        Reader(datasets["packed"], 0, 2, states[1], **options)
    with pytest.raises(StateError, match="lacks rank 1"):
        Reader(datasets["packed"], 0, 1, states[:1], **options)
    (ahead := Reader(datasets["packed"], 1, 2, **options)).batches(1)
    with pytest.raises(StateError, match="from different steps"):
        Reader(datasets["packed"], 0, 1, [states[0], ahead.state()], **options)


def test_another_global_batch_size_loses_and_doubles_nothing(datasets):
    dataset = datasets["filtered table"]
    seen = (first := Reader(dataset, global_batch_size=24)).take(3)
    seen += (second := Reader(dataset, state=first.state(), global_batch_size=48)).take(1)
    seen += (third := Reader(dataset, state=second.state(), global_batch_size=7)).take(2)
    assert sorted(seen + Reader(dataset, state=third.state()).take()) == sorted(dataset)


def test_resuming_late_in_a_split_does_not_compute_what_came_before():
    calls = []
    dataset = Dataset.from_shards([range(5000)], iter).map(lambda n: calls.append(n) or n)
    (reader := Reader(Dataset.mix([dataset]))).take(4500)
    calls.clear()
    assert Reader(Dataset.mix([dataset]), state=reader.state()).take() == list(range(4500, 5000))
    assert len(calls) < 500 + 64


def test_the_ranks_together_compute_little_more_than_one_pass():
    reads, maps = Counter(), Counter()

    def read(shard):
        for number in range(1000 * shard, 1000 * shard + 20 + shard % 50):
            reads[number] += 1
            yield number

    dataset = Dataset.from_shards(range(200), read).map(lambda n: maps.update([n]) or n)
    for rank in range(6):
        Reader(dataset.shuffle(seed=1), rank, 6, global_batch_size=96).take()
    assert reads.total() < 1.3 * len(reads)
    assert maps.total() < 1.3 * len(maps)


@pytest.mark.parametrize("junk", [None, "x", -2, 2**70, 1.5, {}, np.ones(2, int)])
def test_junk_anywhere_in_a_state_is_refused(datasets, junk):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node))[:12]:
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    dataset = Dataset.range(99).map(lambda n: [n] * 5).pack(4)
    (reader := Reader(dataset, repeat=True)).take(3)
    for number in range(len(list(places(good := reader.state())))):
        node, key = list(places(state := copy.deepcopy(good)))[number]
        node[key] = junk
        if (key, repr(junk)) != ("origin", "None"):
            with pytest.raises(StateError):
                reader.view.load(state, strict=True)
