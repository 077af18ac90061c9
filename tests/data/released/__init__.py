"""Pipelines and states as release 0.1.0 saved them, with what that release read from them.

`0.1.0.json` is what this file prints when that release's `python -` reads it, in an empty folder.
"""

import base64
import functools
import itertools
import json
import operator
import os
from pathlib import Path

import numpy as np
import torch

from runtime.data import Dataset, Loader
from runtime.data.dataset import JsonLines, NpyRows, TextLines, find_files  # In every release.
from runtime.wire.pb.data_pb2 import Program

RECORD = Path(__file__).with_name("0.1.0.json")
ELEMENTS_READ = 3


def datasets():
    """By name. Their files go in the working folder, and their pickles hold no Python code."""
    Path("a.txt").write_text("".join(f"[{n}]\n" for n in range(30)))
    np.save("a.npy", np.arange(30))
    text, rows = ([_dated(name)] for name in ("a.txt", "a.npy"))
    pairs = torch.utils.data.TensorDataset(torch.arange(60), torch.arange(60.0))
    subset = Dataset.from_indexable(torch.utils.data.Subset(pairs, range(0, 60, 2)))
    return {
        "range": Dataset.range(40).shuffle(seed=1).map(functools.partial(operator.mul, 3)),
        "list": Dataset.from_indexable([{"n": n} for n in range(30)]).batch(2),
        "torch": subset.shuffle(seed=-2),
        "random": Dataset.range(1, 40).map(torch.randperm).map(torch.argmax).filter(bool),
        "packed": Dataset.range(40, split_size=8).shuffle(seed=3).map_split(itertools.pairwise),
        "shards": Dataset.from_shards([("a", 1), ("b", 2)] * 5, iter).shuffle(seed=4),
        "text": Dataset(TextLines(text, 40, "utf-8", "strict")),
        "json": Dataset(JsonLines(text, 40, "utf-8", "strict")).flat_map(iter),
        "npy": Dataset(NpyRows(rows)).shuffle(seed=5),
    }


def _dated(name):
    os.utime(name, (1, 1))
    return find_files(name)[0]._replace(path=name)


def plain(values):
    def convert(value):
        return value.hex() if isinstance(value, bytes) else value.tolist()

    return json.loads(json.dumps(list(values), default=convert))


def _record():
    from runtime.data.programs import pack
    from runtime.data.stock_elements import ToStock, describe

    def program(dataset):
        pickled = Program.FromString(pack(dataset._pipeline, "").program).pickle
        return {"pickle": base64.b64encode(pickled).decode(), "elements": plain(dataset)}

    programs, states = {}, {}
    for name, dataset in datasets().items():
        programs[name] = program(dataset)
        with Loader(dataset, batch_size=None, num_workers=1) as loader:
            list(itertools.islice(loader, ELEMENTS_READ))
            states[name] = loader.state_dict()
    small = Dataset.range(3)
    programs["registered"] = program(small.map(ToStock(describe(0)[0])))  # As `register` does.
    print(json.dumps({"programs": programs, "states": states}))


if __name__ == "__main__":
    _record()
