"""The same pipeline is the same program: for each loader, in each rank, and on the workers."""

import subprocess
import sys
import types

import numpy as np
import pytest
import torch

from runtime.data import Dataset, Loader
from runtime.data.dispatcher.state import MACHINE
from runtime.data.encoding.programs import pack
from runtime.wire.pb.dispatcher_events_pb2 import ReaderOpened
from tests.support.journals import events_of


def packed(dataset):
    return pack(dataset._bundle, "").unsigned


def in_memory():
    class Rows:
        def __init__(self):
            self.rows = torch.arange(12.0).reshape(6, 2)
            self.generator = np.random.default_rng(0)

        def __len__(self):
            return 6

        def __getitem__(self, index):
            return self.rows[index], self.generator.random(), "a constant"

    return Dataset.from_indexable(Rows()).map(lambda row: row)


def test_the_same_data_packs_to_the_same_bytes_whatever_has_happened_to_it():
    dataset = in_memory()
    first = packed(dataset)
    elements = list(dataset)
    assert packed(dataset) == first == packed(in_memory())
    assert len(elements) == 6


@pytest.mark.slow
def test_views_of_one_tensor_share_its_bytes_and_arrive_as_they_were(cluster):
    table = torch.arange(100_000.0).reshape(100, 1000)
    views = [*table, table.T[3], table.bfloat16()[1, ::7], torch.empty(0, 2), torch.tensor(True)]
    assert len(packed(Dataset.from_indexable(views)).program) < 2 * table.nbytes
    with cluster.loader(Dataset.from_indexable(views)) as loader:
        assert all(a.equal(b) and a.dtype == b.dtype for a, b in zip(loader, views, strict=True))


@pytest.mark.slow
def test_loaders_that_start_their_own_servers_give_one_dataset_one_id(sqlite_journal):
    for _ in range(2):
        with Loader(in_memory(), batch_size=6, num_workers=1, journal=sqlite_journal) as loader:
            assert len(list(loader)) == 1
    first, second = events_of(sqlite_journal, "dispatcher", MACHINE, ReaderOpened)
    assert first.info.dataset == second.info.dataset


def test_what_torch_generates_in_a_temporary_folder_is_no_part_of_the_program(
    tmp_path, monkeypatch
):
    before = packed(Dataset.range(3))
    for number, name in enumerate(["_remote_module_non_scriptable", "torch._inductor.compiled"]):
        (folder := tmp_path / f"tmp{number}").mkdir()
        if not number:
            monkeypatch.syspath_prepend(folder)
            assert packed(Dataset.range(3)) == before
        (file := folder / f"{name}.py").write_text("")
        module = types.ModuleType(name)
        module.__file__ = str(file)
        monkeypatch.setitem(sys.modules, name, module)
        assert packed(Dataset.range(3)) == before


SCRIPT = """
import multiprocessing, sys
from runtime.data import Dataset, Loader

class Squares:
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return index**2 * len([multiprocessing])  # Importing that adds `__mp_main__`.

def train(dispatcher):
    dataset = Dataset.from_indexable(Squares())
    with Loader(dataset, batch_size=None, dispatcher=dispatcher) as loader:
        print(list(loader), flush=True)

if __name__ == "__main__":
    if sys.argv[2] == "spawned":
        multiprocessing.get_context("spawn").Process(target=train, args=sys.argv[1:2]).start()
    else:
        train(sys.argv[1])
"""


@pytest.mark.parametrize("how", ["plain", "spawned"])
@pytest.mark.slow
def test_the_scripts_second_name_is_not_taken_for_a_module(cluster, tmp_path, how):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "train.py", cluster.dispatcher.address, how]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.stdout == "[0, 1, 4]\n", ran.stderr
