"""Small sources of every kind, whose records are numbers that tell where they came from."""

import itertools
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from runtime.data import Dataset


def shards_of(sizes, first=0):
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=first))
    return [list(range(low, high)) for low, high in bounds]


def json_files(folder, sizes, first=0):
    folder.mkdir()
    for number, shard in enumerate(shards_of(sizes, first)):
        lines = (f"{json.dumps(value):>8}\n" for value in shard)
        (folder / f"{number:04}.jsonl").write_text("".join(lines))
    return Dataset.json_lines(folder / "*.jsonl")


def parquet_files(folder, sizes, first=0, row_group_size=50):
    folder.mkdir()
    for number, shard in enumerate(shards_of(sizes, first)):
        table = pa.table({"n": pa.array(shard, pa.int64())})
        pq.write_table(table, folder / f"{number:04}.parquet", row_group_size=row_group_size)
    return Dataset.parquet(folder / "*.parquet").map(lambda row: row["n"])


def tokens(number):
    """Up to 11 of them, which no other document has."""
    return [100 * number + place + 100 for place in range(number * 7 % 12)]


def augment(number):
    return number + random.random() / 2


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
