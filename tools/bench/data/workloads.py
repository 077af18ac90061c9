"""What both sides compute. Data workers import this module, so it imports no peer."""

import os
import sys
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runtime.data import Dataset, Loader

from ..usage import own_peak_megabytes, peak_megabytes


def payload(size: int) -> NDArray[np.uint8]:
    return np.random.default_rng(0).integers(0, 256, size, dtype=np.uint8)


def repeated(size: int, count: int) -> Dataset:
    element = payload(size)
    return Dataset.range(count).map(lambda _: element)


class Laborious:
    """Each item takes a few milliseconds of pure Python, as decoding and augmenting might."""

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> NDArray[Any]:
        total = index
        for step in range(30_000):
            total = (total * 31 + step) % 1_000_003
        return np.full(256, total, dtype=np.float32)


def consume(dispatcher: str, count: int) -> None:
    """Read a shuffled epoch, and print the peak memory of this process and of the runner."""
    element = payload(100)
    dataset = Dataset.range(count).shuffle(seed=1).map(lambda _: (element, os.getpid()))
    with Loader(dataset, batch_size=256, dispatcher=dispatcher, rank=0, world_size=1) as loader:
        received = Counter(pid for _, pids in loader for pid in pids.tolist())
        if received.total() != count:
            raise RuntimeError(f"{received.total()} of {count} elements arrived")
        print(own_peak_megabytes(), *map(peak_megabytes, received))


if __name__ == "__main__":
    consume(sys.argv[1], int(sys.argv[2]))
