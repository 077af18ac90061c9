"""Map-style datasets that do next to nothing, so that the loader's own costs are all there is."""

from typing import Any

import torch


class Rows(torch.utils.data.Dataset):  # type: ignore[misc]
    """Each item is a row of a tensor and a label. `stored` rows stand for all `count`."""

    def __init__(self, count: int, shape: tuple[int, ...], dtype: Any, stored: int) -> None:
        self._count, self._stored = count, stored
        self._rows = (1000 * torch.rand(stored, *shape)).to(dtype)
        self._labels = torch.arange(stored)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        index %= self._stored
        return self._rows[index], self._labels[index]


def features(count: int) -> Rows:
    return Rows(count, (16,), torch.float32, 100_000)


def images(count: int) -> Rows:
    return Rows(count, (3, 224, 224), torch.float32, 64)


def tokens(count: int) -> Rows:
    return Rows(count, (2048,), torch.int64, 1000)
