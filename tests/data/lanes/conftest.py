import random

import pytest

from runtime.data import Dataset
from tests.data.lanes.corpora import augment, json_files, parquet_files, shards_of, tokens


@pytest.fixture(scope="package")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora")
    table = parquet_files(folder / "table", [130, 0, 7, 210], row_group_size=90)
    text = json_files(folder / "text", [150, 3, 0, 40, 9], first=1000)
    numbers = Dataset.range(2000, 2100, split_size=8)
    shards = Dataset.from_shards(shards_of([70, 5], first=3000), iter)
    drawn = Dataset.from_shards([0, 100], lambda n: (n + i + random.random() for i in range(90)))
    shuffled = [table.shuffle(seed=1), text.shuffle(seed=2), numbers.shuffle(seed=3)]
    mixed = Dataset.mix(shuffled, [5, 3, 2], seed=4)
    rows = mixed.map(tokens).pack(16, eos_id=1)
    return {
        "table": table,
        "shuffled table": table.shuffle(seed=1),
        "augmented table": table.shuffle(seed=1).map(augment),
        "filtered table": table.shuffle(seed=1).filter(lambda n: n % 3),
        "text": text.shuffle(seed=2, by_size=True),
        "late shuffle": text.flat_map(lambda n: [n, -n] * (n % 2)).shuffle(seed=2, by_size=True),
        "whole splits": text.shuffle(seed=2, by_size=True).map_split(sorted),
        "one shard": Dataset.mix([Dataset.from_shards([range(90)], iter).filter(bool)]),
        "random reader": drawn.shuffle(seed=5, by_size=True, buffer_size=20).map(augment),
        "numbers": Dataset.mix([numbers.shuffle(seed=3).filter(lambda n: n % 5)]),
        "mixed": mixed,
        "expanded mix": mixed.filter(lambda n: n % 4).flat_map(lambda n: [n, -n, n + 0.5][: n % 4]),
        "packed": rows,
        "best fit": shards.shuffle(seed=1).map(tokens).pack(16, mode="best_fit"),
        "packed pieces": mixed.flat_map(lambda n: [2 * n, 2 * n + 1]).map(tokens).pack(8),
        "mixed rows": Dataset.mix([rows, shards.map(tokens).pack(16)]).map(
            lambda row: {**row, "noise": random.random()}
        ),
    }
