"""Hugging Face's datasets. A streaming one is split by its shards."""

import sys
from collections.abc import Iterator
from typing import Any

from runtime.data.copies import attributes_of
from runtime.data.sources.base import digest_of
from runtime.data.sources.items import Items
from runtime.data.sources.shards import Shards, portable_shard_names

# Sharding one of these gives other rows than reading it whole does.
_SEQUENTIAL = ("Take", "Skip", "Step", "Cycling", "Repeat", "HorizontallyConcatenated")


def huggingface_source(dataset: Any) -> "Items | StreamingShards":
    datasets = sys.modules.get("datasets")
    if isinstance(dataset, getattr(datasets, "Dataset", ())):
        return Items(dataset)
    if isinstance(dataset, getattr(datasets, "IterableDataset", ())):
        return StreamingShards(dataset)
    if isinstance(dataset, dict) and dataset:
        raise TypeError(f"this has the splits {list(dataset)}. Pass one, as in dataset['train'].")
    raise TypeError(
        f"from_huggingface takes what datasets.load_dataset gives, not a {type(dataset).__name__}."
    )


class StreamingShards(Shards):
    needs_lanes = True

    def __init__(self, dataset: Any) -> None:
        if getattr(dataset, "_distributed", None):
            raise ValueError(
                "this dataset is already split among nodes, and a Loader would split it again. "
                "Pass it as it was before split_dataset_by_node."
            )
        stages = list(_stages(dataset._ex_iterable))
        is_sequential = any(kind in type(s).__name__ for s in stages for kind in _SEQUENTIAL)
        is_sequential |= any(getattr(stage, "with_indices", False) for stage in stages)
        self._dataset = dataset
        self._files_named = [getattr(stage, "kwargs", {}) for stage in stages]
        super().__init__(range(1 if is_sequential else dataset.num_shards), self._read_shard)

    def fingerprint(self) -> str:
        names = digest_of(portable_shard_names(self._files_named))
        return f"{self.splits} shards of a streaming Hugging Face dataset, {names}"

    def content(self) -> dict[str, str]:
        return {}

    def datasets(self) -> list[Any]:
        return [self._dataset]

    def _read_shard(self, shard: int) -> Any:
        if self.splits == 1:
            return self._dataset
        part = self._dataset.shard(self.splits, shard)
        part.set_epoch(self._dataset.epoch)
        return part


def _stages(stage: Any) -> Iterator[Any]:
    yield stage
    held = attributes_of(stage)
    for inner in [held["ex_iterable"]] if "ex_iterable" in held else held.get("ex_iterables", ()):
        yield from _stages(inner)
