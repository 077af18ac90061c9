"""Datasets and functions that hold generators, open files, maps and caches."""

import functools
import gzip
import mmap
import os
import random
import sqlite3
import tempfile
from random import random as imported_by_name

import h5py
import lmdb
import numpy as np
import pytest
import torch

from runtime.data import DataError, Dataset, Loader
from tests.support.data import quick_and_slow

MODULE_GENERATOR = np.random.default_rng(0)
GIGABYTE = 1 << 30


def holding(held, read, length=70):
    """A dataset of a class that travels by value, as one in a script does."""

    class Holder:
        def __init__(self):
            self.held = held

        def __len__(self):
            return length

        def __getitem__(self, index):
            return read(self.held, index)

    return Dataset.from_indexable(Holder())


def read(cluster, dataset, **options):
    with cluster.loader(dataset, **options) as loader:
        return list(loader)


def draw_from_module(_):
    return MODULE_GENERATOR.random()


def drawing(generator):
    return holding({"deep": [generator]}, lambda held, _: held["deep"][0].random())


def by_name():
    draw = imported_by_name
    return Dataset.range(70).map(lambda _: draw())


GENERATORS = {
    "numpy": lambda: drawing(np.random.default_rng(0)),
    "unseeded": lambda: drawing(np.random.default_rng()),
    "legacy": lambda: drawing(np.random.RandomState(0)),
    "python": lambda: drawing(random.Random(0)),
    "torch": lambda: holding(
        torch.Generator(), lambda g, _: torch.rand(1, generator=g, dtype=torch.double).item()
    ),
    "partial": lambda: Dataset.range(70).map(
        functools.partial(lambda draw, _: draw(), random.Random(1).random)
    ),
    "default": lambda: Dataset.range(70).map(lambda _, g=random.Random(1): g.random()),  # noqa: B008
    "module": lambda: Dataset.range(70).map(draw_from_module),
    "global": by_name,
    "shards": lambda: Dataset.from_shards(
        range(7),
        lambda _, g=random.Random(1): (g.random() for _ in range(10)),  # noqa: B008
    ).shuffle(seed=1, buffer_size=2),
}


@pytest.mark.parametrize("name", quick_and_slow(GENERATORS, "numpy", "python", "global"))
def test_a_generator_is_seeded_for_each_split_wherever_it_is_computed(cluster, name):
    make = GENERATORS[name]
    with cluster.loader(make()) as loader:
        first, second = list(loader), list(loader)
    assert len({*first, *second}) == 140
    assert [first, second] == [list(make()), list(make().iterate(epoch=1))]


class MakesItsGeneratorLate:
    generator = None

    def __len__(self):
        return 70

    def __getitem__(self, index):
        self.generator = self.generator or np.random.default_rng(random.getrandbits(32))
        return self.generator.random()


@pytest.mark.parametrize("workers", [1, 3])
def test_a_generator_made_on_first_use_does_not_depend_on_the_workers(workers):
    expected = list(Dataset.from_indexable(MakesItsGeneratorLate(), split_size=4))
    dataset = Dataset.from_indexable(MakesItsGeneratorLate(), split_size=4)
    with Loader(dataset, batch_size=None, num_workers=workers, fork=True) as loader:
        assert list(loader) == expected
    assert len(set(expected)) == 70


def test_generators_differ_by_name_and_by_seed_and_the_callers_are_left_alone():
    twins = [np.random.default_rng(0), np.random.default_rng(0)]
    assert all(a != b for a, b in holding(twins, lambda held, _: [g.random() for g in held]))
    assert twins[0].random() == np.random.default_rng(0).random()
    assert list(drawing(np.random.default_rng(1))) != list(drawing(np.random.default_rng(2)))


def test_splits_that_take_turns_keep_their_own_generators():
    generator = random.Random()
    source = Dataset.from_shards(range(3), lambda _: (generator.random() for _ in range(100)))
    alone, mixed = (source.shuffle(seed=1, interleave=n, buffer_size=1) for n in (1, 3))
    assert sorted(alone) == sorted(mixed)


ROWS = [f"naïve row {n:02}" for n in range(70)]
ROW_BYTES = len(f"{ROWS[0]}\r\n".encode())


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.txt").write_bytes("".join(f"{row}\r\n" for row in ROWS).encode())
    return tmp_path / "rows.txt"


def lines_of(file):
    return holding(file, lambda f, n: (f.seek(n * ROW_BYTES), f.readline())[1])


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "utf-8"},
        {"encoding": "utf-8", "newline": ""},
        {"encoding": "ascii", "errors": "replace", "newline": "\r\n", "mode": "r+"},
        {"mode": "rb"},
        {"mode": "rb", "buffering": 0},
    ],
    ids=str,
)
def test_an_open_file_reads_as_it_does_in_the_trainer(cluster, rows, options):
    with open(rows, **options) as file:
        assert read(cluster, lines_of(file)) == list(lines_of(file))


@pytest.mark.parametrize("make", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
def test_a_temporary_file_is_read_too(cluster, rows, make):
    with make() as file:
        file.write(rows.read_bytes())
        assert read(cluster, lines_of(file)) == rows.read_bytes().splitlines(True)


@pytest.mark.parametrize("mode", ["rb", "rt"])
def test_an_open_gzip_file_is_read_too(cluster, rows, tmp_path, mode):
    (tmp_path / "rows.gz").write_bytes(gzip.compress(rows.read_bytes()))
    with gzip.open(tmp_path / "rows.gz", mode) as file:
        assert read(cluster, lines_of(file)) == list(lines_of(file))


@pytest.mark.slow
def test_splits_that_take_turns_keep_their_own_places_in_a_file(cluster, tmp_path):
    (tmp_path / "numbers").write_text("".join(f"{n:05}\n" for n in range(30_000)))
    with open(tmp_path / "numbers") as file:

        def part(start):
            file.seek(6 * start)
            return (int(line) for _, line in zip(range(5000), file, strict=False))

        dataset = Dataset.from_shards(range(0, 30_000, 5000), part).shuffle(seed=1, buffer_size=1)
        assert sorted(read(cluster, dataset)) == list(range(30_000))


def test_a_file_that_is_read_on_from_split_to_split_is_refused(cluster, rows):
    with open(rows) as file:
        with pytest.raises(DataError, match=r"rows\.txt.*Seek before reading"):
            read(cluster, holding(file, lambda f, _: f.readline()))
        with cluster.loader(Dataset.from_shards([0], lambda _: file)) as loader:
            assert [len(list(loader)) for _ in range(3)] == [70] * 3


def test_a_file_that_changes_is_named(cluster, rows):
    with open(rows, "rb") as file, cluster.loader(lines_of(file)) as loader:
        list(loader)
        rows.write_bytes(b"other")
        with pytest.raises(DataError, match=r"rows\.txt.* has changed"):
            list(loader)


@pytest.fixture
def huge(tmp_path):
    """A sparse file of a gigabyte, which ends in the numbers 0 to 69."""
    with open(tmp_path / "huge", "wb") as file:
        file.seek(GIGABYTE - 70)
        file.write(bytes(range(70)))
    return str(tmp_path / "huge")


def plain_map(path):
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


MAPS = {
    "memmap": lambda path: np.memmap(path, mode="r"),
    "writable": lambda path: np.memmap(path, mode="r+", offset=5000),
    "copy on write": lambda path: np.memmap(path, mode="c"),
    "view": lambda path: np.asarray(np.memmap(path, mode="r"))[::-1][:-9][::-1],
    "mmap": plain_map,
    "frombuffer": lambda path: np.frombuffer(plain_map(path), np.uint8, offset=3),
    "memoryview": lambda path: memoryview(plain_map(path))[7:],
    "tensor": lambda path: torch.from_file(path, size=GIGABYTE, dtype=torch.uint8)[11:],
}


@pytest.mark.parametrize("name", quick_and_slow(MAPS, "memmap", "view", "mmap"))
def test_a_memory_map_works_at_any_size(cluster, huge, name):
    assert read(cluster, holding(MAPS[name](huge), lambda held, n: int(held[n - 70]))) == [
        *range(70)
    ]


def test_a_map_with_changes_of_its_own_is_never_taken_for_its_file(cluster, huge):
    changed = np.memmap(huge, mode="c")
    changed[-1] = 200
    assert read(cluster, Dataset.from_indexable(changed[-2:])) == [68, 200]
    with pytest.raises(DataError, match="changes that its file lacks"):
        cluster.loader(Dataset.from_indexable(changed))


def test_a_small_map_still_reaches_workers_that_lack_its_file(cluster, tmp_path):
    np.save(tmp_path / "small.npy", np.arange(5))
    dataset = Dataset.from_indexable(np.load(tmp_path / "small.npy", mmap_mode="r"))
    with cluster.loader(dataset) as loader:
        os.remove(tmp_path / "small.npy")
        assert list(loader) == [*range(5)]


@pytest.mark.slow
def test_a_loaders_own_workers_open_the_trainers_files(rows, tmp_path):
    np.save(tmp_path / "table.npy", np.arange(140).reshape(70, 2))
    column = np.load(tmp_path / "table.npy", mmap_mode="r")[:, 1]
    with open(rows, encoding="utf-8") as file:
        dataset = lines_of(file).map(lambda line: (line, column[int(line[-3:])]))
        with Loader(dataset, batch_size=None, num_workers=1) as loader:
            assert list(loader) == [(f"{row}\n", 2 * n + 1) for n, row in enumerate(ROWS)]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_hdf5_files_groups_and_datasets_are_opened_again(cluster, tmp_path, mode):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["group/x"] = np.arange(70)
    with h5py.File(tmp_path / "a.h5", mode) as file:
        held = file, file["group"], file["group/x"]
        dataset = holding(held, lambda h, n: h[0]["group/x"][n] + h[1]["x"][n] + h[2][n])
        assert read(cluster, dataset) == [3 * n for n in range(70)]
        assert read(cluster, Dataset.from_indexable(held[2])) == [*range(70)]


def test_an_lmdb_environment_is_opened_again_and_a_transaction_is_refused(cluster, tmp_path):
    def get(environment, index):
        with environment.begin() as transaction:
            return transaction.get(b"%d" % index)

    with lmdb.open(str(tmp_path)) as environment:
        with environment.begin(write=True) as transaction:
            for n in range(70):
                transaction.put(b"%d" % n, bytes([n]))
        for length in (70, 40):  # Two pipelines in one process, which may open it only once.
            got = read(cluster, holding(environment, get, length))
            assert got == [bytes([n]) for n in range(length)]
        with pytest.raises(DataError, match=r"items\.held.*Keep only the LMDB environment"):
            cluster.loader(holding(environment.begin(), get))


def test_cached_functions_methods_and_properties_work(cluster):
    @functools.cache
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    class Cached:
        def __init__(self):
            self.bound = functools.lru_cache(4)(self.method)

        @functools.cached_property
        def base(self):
            return 1000

        @functools.lru_cache(4)  # noqa: B019
        def method(self, index):
            return self.base + factorial(index)

    dataset = holding(Cached(), lambda held, n: held.bound(n), 4)
    assert read(cluster, dataset) == [1001, 1001, 1002, 1006]


def test_what_cannot_travel_is_named_by_where_it_is_held(cluster, tmp_path):
    with pytest.raises(DataError, match=r"sqlite3\.Connection.*at items\.held\['db'\]"):
        cluster.loader(holding({"db": sqlite3.connect(":memory:")}, max))
    with open(tmp_path / "log", "w") as log, pytest.raises(DataError, match="open for writing"):
        cluster.loader(Dataset.range(1).map(log.write))
