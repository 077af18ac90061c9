"""Turning a list of elements into a batch, and arrays into the kind that the trainer wants."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from runtime.data.errors import DataError

_NUMBERS = (bool, int, float, complex, np.number, np.bool_)


def collate(values: Sequence[Any]) -> Any:
    """Stack numbers and arrays, inside dicts, tuples and lists. What is ragged stays a list."""
    first = values[0]
    kinds = set(map(type, values))
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        return np.array(values)
    if all(issubclass(kind, Mapping) for kind in kinds):
        if odd := next((v.keys() ^ first.keys() for v in values if v.keys() != first.keys()), None):
            raise DataError(
                f"elements of one batch have different keys, such as {odd.pop()!r}. "
                "Give them all the same keys in a map, or pass a collate_fn."
            )
        return {key: collate([value[key] for value in values]) for key in first}
    if len(kinds) > 1:
        return list(values)
    if isinstance(first, np.ndarray) or is_tensor(first):
        if any(value.shape != first.shape for value in values):
            return list(values)
        return np.stack(values) if isinstance(first, np.ndarray) else _torch().stack(list(values))
    if isinstance(first, tuple | list) and all(len(value) == len(first) for value in values):
        if isinstance(first, list) and all(isinstance(x, _NUMBERS) for v in values for x in v):
            return np.array(values)  # Such as token ids.
        columns = map(collate, zip(*values, strict=True))
        return tuple(columns) if isinstance(first, tuple) else list(columns)
    return list(values)


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def holds_tensor(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(holds_tensor, value.values()))
    return any(map(holds_tensor, value)) if isinstance(value, tuple | list) else is_tensor(value)


def to_torch(batch: Any) -> Any:
    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | np.generic) or leaf.dtype.kind not in "biufc":
            return leaf
        return _torch().from_numpy(np.asarray(leaf, dtype=leaf.dtype.newbyteorder("=")))

    return _map_leaves(convert, batch)


def to_numpy(batch: Any) -> Any:
    return _map_leaves(lambda leaf: leaf.numpy() if is_tensor(leaf) else leaf, batch)


def _map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(convert, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(_map_leaves(convert, item) for item in value)
    return convert(value)


def _torch() -> Any:
    return importlib.import_module("torch")
