"""Batches made in shared memory are those that `collate` makes, and stay as they were given."""

import collections
import gc
import io
import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.data import DataError, Dataset, Loader
from runtime.data.collate import collate
from runtime.data.encoding.elements import decode_all, encode
from tests.support.data import take

Pair = collections.namedtuple("Pair", "first second")
LEAVES = [
    lambda n: n,
    lambda n: n / 2,
    lambda n: n % 2 == 0,
    lambda n: 2**63 + n,
    lambda n: f"text {n}",
    lambda n: None,
    lambda n: "\ud800é" * n,
    lambda n: torch.tensor(n % 2 == 0),
    np.float32,
    np.int64,
    lambda n: [n, n + 1],
    lambda n: [n, 0.5],
    lambda n: [n, True],
    lambda n: [n] * (n % 3),
    lambda n: np.array(n),
    lambda n: np.full((2, 3), n, np.int16).T,
    lambda n: np.full(2, n, ">i4"),
    lambda n: np.arange(n % 3),
    lambda n: np.array([f"{n:03}"]),
    torch.tensor,
    lambda n: (torch.arange(6.0).reshape(2, 3) + n).T,
    lambda n: torch.tensor([n], dtype=torch.bfloat16),
    lambda n: torch.tensor([n * 1j]).conj(),
    lambda n: torch.tensor([float(n)], requires_grad=True),
]


def structures(makers):
    kinds = [tuple, list, lambda items: dict(enumerate(items)), lambda items: Pair(items[0], items)]
    return st.builds(
        lambda kind, parts: lambda n: kind([part(n) for part in parts]),
        st.sampled_from(kinds),
        st.lists(makers, min_size=1, max_size=3),
    )


def now_and_then(makers):
    """Mostly one kind of value, and at times another."""
    return st.builds(
        lambda usual, odd, every: lambda n: (usual if (n + 1) % every else odd)(n),
        makers,
        makers,
        st.integers(2, 60),
    )


MAKERS = st.recursive(
    st.sampled_from(LEAVES), lambda makers: structures(makers) | now_and_then(makers), max_leaves=5
)


def sent(value):
    encode(value, (buffer := io.BytesIO()).write)
    return decode_all(buffer.getvalue(), 1, buffer.tell())[0]


def outcome(batches):
    try:
        return repr(list(batches))
    except Exception as error:
        return type(error)


@settings(max_examples=80)
@given(MAKERS, st.sampled_from([None, 1, 7, 16]), st.booleans(), st.integers(0, 2))
def test_batches_are_what_collating_each_element_gives(make, size, transposes, rank):
    options = {"lists": "transpose"} if transposes and size else {}
    dataset = Dataset.range(130, split_size=8).map(make)
    elements = [sent(make(n)) for n in range(130 * rank // 3, 130 * (rank + 1) // 3)]
    groups = (elements[start : start + size] for start in range(0, len(elements), size or 1))
    with Loader(dataset, batch_size=size, fork=True, rank=rank, world_size=3, **options) as loader:
        loader._cursor.assemble._convert = lambda batch: batch
        expected = (collate(group, bool(options)) for group in groups) if size else elements
        assert outcome(loader) == outcome(expected)


@settings(max_examples=25)
@given(MAKERS, st.sampled_from([0, 1, 9]))
def test_a_leaf_that_cannot_be_sent_is_named_after_the_elements_before_it(make, bad):
    dataset = Dataset.range(16).map(lambda n: (n, make(n), object() if n == bad else None))
    with Loader(dataset, batch_size=None, fork=True) as loader:
        assert [element[0] for element in take(loader, bad)] == list(range(bad))
        with pytest.raises(DataError, match=f"record {bad}: an element holds a builtins.object"):
            next(iter(loader))


def images(count):
    buffer = np.empty(40_000, np.float32)  # One for all, as some datasets have.
    return Dataset.range(count).map(lambda n: (buffer.fill(n) or buffer, n))


def assert_whole(batches, first=0):
    labels = np.concatenate([labels for _, labels in batches])
    assert labels.tolist() == list(range(first, first + len(labels)))
    assert all((pixels == labels[:, None]).all() for pixels, labels in batches)


@pytest.mark.parametrize("size", [5, 48])
def test_batches_that_are_kept_stay_valid_also_after_closing(size):
    descriptors = len(os.listdir("/dev/fd"))
    with Loader(images(1000), batch_size=size, fork=True, rank=1, world_size=3) as loader:
        kept = list(loader)
        for pixels, _ in loader:
            pixels += 1
        assert len(os.listdir("/dev/fd")) < descriptors + 30
    assert_whole(kept, first=333)
    assert not kept[0][0].flags.owndata


def shared_megabytes():
    with open("/proc/self/maps") as maps:
        inodes = {line.split()[4] for line in maps if "memfd:perdure" in line}
    sizes = {}
    for descriptor in os.listdir("/dev/fd"):
        if os.path.exists(path := f"/dev/fd/{descriptor}"):
            sizes[str(os.stat(path).st_ino)] = os.stat(path).st_blocks * 512 / 1e6
    return sum(sizes[inode] for inode in inodes)


def test_memory_is_used_again_and_a_kept_label_holds_none():
    gc.collect()
    before = shared_megabytes()
    with Loader(images(4000), batch_size=8, fork=True, prefetch_bytes=16 << 20) as loader:
        labels = [labels for _, labels in loader]  # Beside 640 MB of images.
        assert shared_megabytes() - before < 60
        kept = take(loader, 1)
    assert shared_megabytes() - before < 5
    assert_whole(kept)
    assert np.concatenate(labels).tolist() == list(range(4000))


def test_a_collate_fn_runs_in_the_trainer_unless_the_dataset_has_it():
    def where(elements):
        return os.getpid(), sum(elements)

    with Loader(Dataset.range(8), batch_size=4, collate_fn=where, fork=True) as loader:
        assert list(loader) == [(os.getpid(), 6), (os.getpid(), 22)]
    with Loader(Dataset.range(8).batch(4, collate_fn=where), batch_size=None, fork=True) as loader:
        assert [(pid != os.getpid(), total) for pid, total in loader] == [(True, 6), (True, 22)]


def test_tensors_go_to_the_device():
    dataset = Dataset.range(4).map(lambda n: {"x": (np.ones(2), n), "name": str(n)})
    with Loader(dataset, batch_size=2, device="meta", fork=True) as loader:
        batch = next(iter(loader))
    assert [tensor.device.type for tensor in batch["x"]] == ["meta", "meta"]
    assert batch["name"] == ["0", "1"]


def test_pinning_is_done_where_there_is_an_accelerator(monkeypatch):
    class Pinnable(list):
        def pin_memory(self):
            return "pinned"

    options = {"batch_size": 2, "pin_memory": True, "fork": True}
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no accelerator"):
        loader = Loader(Dataset.range(2), **options)
    with loader:
        assert next(iter(loader)).equal(torch.tensor([0, 1]))
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    with Loader(Dataset.range(2), collate_fn=lambda e: {"own": Pinnable(e)}, **options) as loader:
        assert list(loader) == [{"own": "pinned"}]
