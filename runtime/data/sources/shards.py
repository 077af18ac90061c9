"""What a function of the user's yields for each shard."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from types import SimpleNamespace
from typing import Any

import numpy as np

from runtime.data.copies import attributes_of, private_copy
from runtime.data.credentials import url_without_secrets, without_secrets
from runtime.data.sources.base import SPLIT_SHIFT, Item, Streamed, Tracker, digest_of, map_parts
from runtime.data.sources.content import describe_content
from runtime.wire.pb.data_pb2 import SourceMap

_STORES = (list, np.ndarray)  # Their records outlive a reading of them.
_UNNAMED = "..."
_LABEL_LENGTH, _LABEL_ITEMS, _MAX_PATH = 200, 8, 4096


class Shards(Streamed):
    runs_user_code = True

    def __init__(
        self,
        shards: Sequence[Any],
        read: Callable[[Any], Iterable[Any]],
        sizes: Sequence[int] | None = None,
    ) -> None:
        self._shards = shards
        self._read = read
        self.splits = len(shards)
        self.sizes = _sizes_of(shards) if sizes is None else sizes

    def fingerprint(self) -> str:
        return f"{self.splits} shards, {digest_of(portable_shard_names(self._shards))}"

    def name_split(self, split: int) -> str:
        label = _label(shard := self._shards[split])
        if "=" in label:
            label = without_secrets(label)
        if label in (_UNNAMED, ""):
            return f"shard {split}"
        return f"shard {split} " + (label if isinstance(shard, tuple) else f"({label})")

    def content(self) -> dict[str, str]:
        return {"content": describe_content(self._shards)}

    def user_objects(self) -> dict[str, Any]:
        return {"read": self._read, "shards": self._shards}

    def datasets(self) -> Sequence[Any]:
        return self._shards

    def locate(self, index: int) -> str:
        split, place = divmod(index, 1 << SPLIT_SHIFT)
        return f"{self.name_split(split)}, record {place}"

    def source_map(self) -> SourceMap:
        starts = range(0, self.splits << SPLIT_SHIFT, 1 << SPLIT_SHIFT)
        return map_parts("shards", map(self.name_split, range(self.splits)), starts)

    def read(self, split: int, tracker: Tracker) -> Iterator[Item]:
        return self._records(split, tracker, copy_stored=False)

    def read_copies(self, split: int, tracker: Tracker) -> Iterator[Item]:
        return self._records(split, tracker, copy_stored=True)

    def _records(self, split: int, tracker: Tracker, *, copy_stored: bool) -> Iterator[Item]:
        index = tracker.record = split << SPLIT_SHIFT
        records = self._read(shard := self._shards[split])
        if copy_stored and (isinstance(shard, _STORES) or isinstance(records, _STORES)):
            records = map(private_copy, records)
        for value in records:
            yield (index,), value
            index = tracker.record = index + 1


def _sizes_of(shards: Sequence[Any]) -> list[int] | None:
    """The lengths of lists and arrays, or the bytes of files."""
    if all(isinstance(shard, (*_STORES, range)) for shard in shards):
        with suppress(TypeError):  # An array of no dimensions.
            return list(map(len, shards))
    elif all(isinstance(shard, str | os.PathLike) and os.path.isfile(shard) for shard in shards):
        return list(map(os.path.getsize, shards))
    return None


def _label(shard: Any, depth: int = 0) -> str:
    """Short, and without what may print an address or a lot of data."""
    if isinstance(shard, os.PathLike):
        shard = os.fspath(shard)
    if isinstance(shard, np.generic):
        shard = shard.item()
    if shard is None or isinstance(shard, str | bytes | int | float | range | slice | date):
        text = repr(shard[:_MAX_PATH] if isinstance(shard, str | bytes) else shard)
        text = url_without_secrets(text)  # Before it is cut, which could hide what a secret is.
        half = _LABEL_LENGTH // 2
        return text if len(text) <= _LABEL_LENGTH else f"{text[:half]}...{text[-half:]}"
    if dataclasses.is_dataclass(type(shard)) or isinstance(shard, SimpleNamespace):
        shard = attributes_of(shard)
    if not isinstance(shard, tuple | list | dict) or depth > 2:
        return _UNNAMED
    if isinstance(shard, dict):
        labels = (f"{key}={_label(item, depth + 1)}" for key, item in shard.items())
    else:
        labels = (_label(item, depth + 1) for item in shard)
    shown = [*itertools.islice(labels, _LABEL_ITEMS), *[_UNNAMED] * (len(shard) > _LABEL_ITEMS)]
    return f"({', '.join(shown)})" if depth or isinstance(shard, tuple) else ", ".join(shown)


def portable_shard_names(shards: Sequence[Any]) -> list[str]:
    """The strings and numbers in the shards, less the folder that all their paths share."""
    names = [name for shard in shards for name in (*_names_in(shard), "")]
    levels = zip(*(name.split("/")[:-1] for name in names if "/" in name), strict=False)
    shared = [level[0] for level in itertools.takewhile(lambda level: len(set(level)) == 1, levels)]
    return [name.removeprefix("".join(f"{folder}/" for folder in shared)) for name in names]


def _names_in(value: Any) -> Iterator[str]:
    # Other objects are left out: they may print an address, which differs from run to run.
    if isinstance(value, os.PathLike):
        yield str(os.fspath(value))
    elif isinstance(value, str | int | float | range | np.number):
        yield str(value)
    elif isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _names_in(item)
