"""Values that reach a batch as they were made: whatever holds them, and whatever is beside them."""

import collections
import dataclasses
import operator
import types
from collections.abc import Mapping

import numpy as np
import pytest
import torch

from runtime.data import Dataset

Pair = collections.namedtuple("Pair", "x label")


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


class Dotted(dict):
    __getattr__ = dict.__getitem__


class Frozen(Mapping):
    def __init__(self, x):
        self._items = {"x": x}

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)

    def first(self):
        return self["x"]


class RowView(Frozen):
    def __getitem__(self, key):
        return self._items[key][:]


class Row(list):
    pass


class Point(tuple):
    def __new__(cls, x, y):
        return super().__new__(cls, (x, y))


@dataclasses.dataclass(frozen=True, slots=True)
class Sample:
    x: np.ndarray


def in_objects(x):
    (objects := np.empty(1, object))[0] = x
    return objects


KEY, FIELD, FIRST = operator.itemgetter("x"), operator.attrgetter("x"), operator.itemgetter(0)
CONTAINERS = {
    "OrderedDict": (lambda x: collections.OrderedDict(x=x), KEY),
    "defaultdict": (lambda x: collections.defaultdict(list, x=x), lambda d: (d["new"], d["x"])[1]),
    "UserDict": (lambda x: collections.UserDict(x=x), lambda d: d.data["x"]),
    "ChainMap": (lambda x: collections.ChainMap({}, {"x": x}), lambda d: d.maps[1]["x"]),
    "proxy": (lambda x: types.MappingProxyType({"x": x}), KEY),
    "attributes": (lambda x: Attributes(x=x), FIELD),
    "dotted": (lambda x: Dotted(x=x), FIELD),
    "mapping": (Frozen, lambda d: isinstance(d, Frozen) and d.first()),
    "view": (RowView, KEY),
    "namedtuple": (lambda x: Pair(x, 1), FIELD),
    "tuple subclass": (lambda x: Point(x, 1), FIRST),
    "structseq": (lambda x: torch.return_types.max((x, 1)), lambda result: result.values),
    "list subclass": (lambda x: Row([x]), FIRST),
    "deque": (lambda x: collections.deque([x]), FIRST),
    "dataclass": (Sample, FIELD),
    "namespace": (lambda x: types.SimpleNamespace(x=x), FIELD),
    "objects": (in_objects, FIRST),
    "memoryview": (memoryview, np.asarray),
}


@pytest.mark.parametrize(("wrap", "unwrap"), CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_is_copied_and_keeps_its_ways(wrap, unwrap):
    def refill(_):
        record = wrap(buffer := np.zeros(1, int))
        for buffer[0] in range(4):
            yield record

    mixed = Dataset.from_shards([0], refill).shuffle(seed=1)
    assert sorted(unwrap(record).item() for record in list(mixed)) == [0, 1, 2, 3]

    def bump(record):
        unwrap(record)[0] += 1
        return unwrap(record).item()

    bumped = Dataset.from_indexable([wrap(np.zeros(1, int))]).map(bump)
    assert [*bumped, *bumped] == [1, 1]


def test_records_that_shards_keep_in_memory_are_copied():
    stored = [[{"n": 0}]]

    def bump(record):
        record["n"] += 1
        return record["n"]

    for source in Dataset.from_shards(stored, iter), Dataset.from_shards([0], stored.__getitem__):
        assert [*source.map(bump), *source.map(bump)] == [1, 1]


def batch_of(values, **options):
    (batch,) = Dataset.from_indexable(values).batch(len(values), **options)
    return batch


def as_python(value):
    if isinstance(value, list):
        return list(map(as_python, value))
    return value.tolist() if hasattr(value, "tolist") else value


ID = 2**53 + 1


@pytest.mark.parametrize(
    "values",
    [
        [ID, 1.0],
        [-ID, float("inf")],
        [ID, 1j],
        [np.int64(ID), np.float32(1)],
        [np.int64(-1), np.uint64(ID)],
        [np.int64(1), np.uint64(2**63 + 1)],
        [np.int64(-1), np.uint64(2**63 + 1)],
        [2**63 + 1, 1, True],
        [[ID, 0.5], [1, 2]],
        [np.array([ID]), np.array([0.5])],
        [np.array([-1]), np.array([ID], np.uint64)],
        [np.array([1]), np.array(["a"])],
        [np.array([b"a"]), np.array(["a"])],
        [np.array(["3000-01-01"], "M8[D]"), np.array([1], "M8[ns]")],
        [np.timedelta64(1, "s"), 1],
        [np.ma.array([1, 2], mask=[0, 1])] * 2,
        [torch.tensor([2**24 + 1]), torch.tensor([0.5])],
        [torch.tensor([257]), torch.tensor([0.5], dtype=torch.bfloat16)],
    ],
    ids=repr,
)
def test_collation_loses_no_value(values):
    assert as_python(batch_of(values)) == as_python(values)


def test_mixed_types_are_still_stacked_when_nothing_is_lost():
    assert batch_of([1, 0.5, 1e300, 2**60]).dtype == np.float64
    assert batch_of([np.array([1]), np.array([np.nan])]).dtype == np.float64
    assert batch_of([np.array(["a"]), np.array(["bc"])]).shape == (2, 1)
    assert batch_of([torch.tensor([1]), torch.tensor([0.5])]).dtype == torch.float32


def test_lists_can_be_collated_as_torch_does(cluster):
    values = [{"box": [[n, 1], [2.5, n]], "tags": ["a", str(n)], "none": []} for n in range(3)]

    def plain(batch):
        return {key: as_python([*map(list, batch[key])]) for key in batch}

    expected = plain(torch.utils.data.default_collate(values))
    assert plain(batch_of(values, lists="transpose")) == expected != plain(batch_of(values))
    with cluster.loader(Dataset.from_indexable(values), 3, lists="transpose") as loader:
        assert list(map(plain, loader)) == [expected]
    with pytest.raises(ValueError, match="'keep' or 'transpose'"):
        batch_of(values, lists="torch")
