"""Sharing, saving and resuming, with the loader's own logic and no processes."""

import copy
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.data import Dataset, StateError
from runtime.data.loader.states.checkpointable import Checkpointable
from tests.support.reading import Reader

KINDS = {
    "plain": lambda d: d,
    "shuffled": lambda d: d.shuffle(seed=1),
    "filtered": lambda d: d.shuffle(seed=1).filter(lambda x: x % 3),
    "expanded": lambda d: d.flat_map(lambda x: [(x, n) for n in range(x % 4)]),
    "interleaved": lambda d: d.flat_map(lambda x: [x] * (x % 2)).shuffle(seed=1, interleave=3),
}
DATASETS = st.builds(
    lambda kind, size, split: KINDS[kind](Dataset.range(size, split_size=split)),
    st.sampled_from(sorted(KINDS)),
    st.integers(0, 150),
    st.integers(1, 9),
)


@given(DATASETS, st.lists(st.integers(0, 60), max_size=4))
def test_resuming_anywhere_and_again_keeps_the_order(dataset, stretches):
    seen, state = [], None
    for count in stretches:
        reader = Reader(dataset, state=state)
        seen += reader.take(count)
        state = reader.state()
    assert seen + Reader(dataset, state=state).take() == list(dataset)


@given(DATASETS, st.lists(st.integers(1, 7), min_size=1, max_size=4), st.data())
def test_every_element_arrives_once_through_any_resizing(dataset, sizes, data):
    seen, states = [], None
    for size in sizes:
        readers = [Reader(dataset, rank, size, states) for rank in range(size)]
        layout = readers[0].rank.layout
        if layout.length is not None and (states is None or len(states) != size):
            shares = [layout.weigh(reader.position.plan) for reader in readers]
            assert [s - min(shares) for s in shares] == [r.position.surplus for r in readers]
        for reader in readers:
            seen += reader.take(data.draw(st.integers(0, 20)))
        states = data.draw(st.permutations([reader.state() for reader in readers]))
    seen += Reader(dataset, state=states).take()
    assert sorted(seen) == sorted(dataset)


@given(st.lists(st.integers(1, 100), min_size=2, max_size=4))
def test_endless_ranks_in_different_epochs_owe_nothing_twice(counts):
    dataset = KINDS["filtered"](Dataset.range(60, split_size=4))
    readers = [Reader(dataset, rank, len(counts), repeat=True) for rank in range(len(counts))]
    seen = [x for reader, count in zip(readers, counts, strict=True) for x in reader.take(count)]
    heir = Reader(dataset, state=[reader.state() for reader in readers])
    assert sorted(seen + heir.take()) == sorted(list(dataset) * (heir.position.epoch + 1))


def test_a_state_is_small_however_large_the_dataset():
    reader = Reader(Dataset.range(10**15).shuffle(seed=1), 5, 1000)
    reader.take(100)
    assert len(json.dumps(reader.state())) < 400


def test_a_state_of_the_first_format_still_loads():
    fingerprint = {"source": "range(0, 100), cut at 32", "seed": "1", "steps": "shuffle"}
    fingerprint["version"] = ""
    saved = {"fingerprint": fingerprint, "epoch": 2, "surplus": 0, "plan": [[2, 1, 8, -1, 3, 4]]}
    state = {"format": 1, "rank": 0, "world_size": 1, "batches": 240, "datasets": [saved]}
    dataset = Dataset.range(100).shuffle(seed=1)
    assert Reader(dataset, state=state).take() == list(dataset.iterate(epoch=2))[40:]


BASE = Dataset.range(100).shuffle(seed=1)


def states(world_size):
    return [Reader(BASE, rank, world_size).state() for rank in range(world_size)]


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (Dataset.range(101).shuffle(seed=1), r"its source was 'range\(0, 100\)"),
        (Dataset.range(100).shuffle(seed=2), "its seed was '1', and this loader's is '2'"),
        (BASE.map(str), "its steps was 'shuffle', and this loader's is 'shuffle map'"),
    ],
)
def test_a_state_of_another_dataset_is_refused_with_the_reason(other, reason):
    with pytest.raises(StateError, match=reason):
        Reader(other, state=states(1)[0])


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        (states(2)[1], "state of rank 1 of 2, and this loader is rank 0 of 2"),
        (states(4)[0], "state of rank 0 of 4"),
        (states(4)[:2] + states(4)[3:], "lacks rank 2"),
        ([states(2)[0], states(3)[1]], r"mixes the world sizes \[2, 3\]"),
        ([], "is empty"),
        ([states(2)[0], {**states(2)[0], "rank": 1}], "overlap"),
        ([states(1)[0], {**states(1)[0], "batches": 9}], "two different states of rank 0"),
        ({**states(2)[0], "format": 3}, "newer release"),
        ({"model": 1}, "not a loader's state"),
    ],
)
def test_the_wrong_states_are_refused_with_the_reason(state, reason):
    with pytest.raises(StateError, match=reason):
        Reader(BASE, 0, 2, state)


@pytest.mark.parametrize("junk", [None, "x", -2, 2**70, 1.5, [], [[]], {}, np.ones(2, int)])
def test_junk_anywhere_in_a_state_is_refused(junk):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    good = states(1)[0]
    for number in range(len(list(places(good)))):
        state = copy.deepcopy(good)
        node, key = list(places(state))[number]
        node[key] = junk
        if (key, repr(junk)) != ("plan", "[]"):  # That is an epoch's end.
            with pytest.raises(StateError):
                Reader(BASE, state=state)


@pytest.mark.parametrize("saved", [{}, {"ranks": None}, {"ranks": '[{"f'}, {"ranks": "[" * 10**5}])
def test_a_damaged_torch_checkpoint_is_refused(saved):
    with pytest.raises(StateError, match="not a loader's checkpoint"):
        Checkpointable(None, None, strict=True).load_state_dict(saved)


def test_many_ranks_that_lag_far_behind_are_refused_before_their_shares_are_worked_out():
    saved = states(50)
    saved[0]["datasets"][0]["epoch"] = 90_000
    with pytest.raises(StateError, match="epochs apart in all"):
        Reader(BASE, state=saved)


def test_a_plan_that_overlaps_what_a_lagging_rank_still_owes_is_refused():
    saved = states(2)
    ahead = saved[0]["datasets"][0]
    ahead["epoch"], ahead["plan"] = 1, [list(BASE._pipeline.layout.whole(1)[:6])]
    with pytest.raises(StateError, match="overlap"):
        Reader(BASE, state=saved)
