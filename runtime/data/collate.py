"""Turning a list of elements into a batch, and arrays into the kind that the trainer wants."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from runtime.data.errors import DataError

_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_TORCH_TYPES = "?bhilqBHILQefdFD"  # NumPy's codes for the types that torch also has.


def collate(values: Sequence[Any]) -> Any:
    """Stack numbers and arrays, inside dicts, tuples and lists. What is ragged stays a list."""
    first = values[0]
    kinds = set(map(type, values))
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        return _numbers(values, kinds)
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
    if not isinstance(first, tuple | list) or any(len(value) != len(first) for value in values):
        return list(values)
    if isinstance(first, tuple):
        return tuple(map(collate, zip(*values, strict=True)))
    # A list that holds arrays is a structure, such as an image and its label. Others are data.
    if any(isinstance(item, np.ndarray) or is_tensor(item) for item in first):
        return list(map(collate, zip(*values, strict=True)))
    kinds = {type(item) for value in values for item in value}
    is_numeric = all(issubclass(kind, _NUMBERS) for kind in kinds)
    return _numbers(values, kinds) if is_numeric else list(values)


def _numbers(values: Sequence[Any], kinds: set[type]) -> Any:
    array = np.array(values)
    if array.dtype.kind == "f" and kinds == {int}:  # NumPy would round 64-bit ids.
        return np.array(values, np.uint64) if array.min() >= 0 else list(values)
    return array


def private_copy(value: Any) -> Any:
    """A copy of an element's containers and arrays, which its maker may change or use again."""
    kind = type(value)
    if kind is str or kind is int:
        return value
    if kind is dict:
        return {key: private_copy(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind(map(private_copy, value))
    if isinstance(value, np.ndarray | bytearray):
        return value.copy()
    return value.detach().clone() if is_tensor(value) else value


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def holds_tensor(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(holds_tensor, value.values()))
    return any(map(holds_tensor, value)) if isinstance(value, tuple | list) else is_tensor(value)


def to_torch(batch: Any) -> Any:
    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | np.generic) or leaf.dtype.char not in _TORCH_TYPES:
            return leaf
        return _torch().from_numpy(np.asarray(leaf, dtype=leaf.dtype.newbyteorder("=")))

    return _map_leaves(convert, batch)


def to_numpy(batch: Any) -> Any:
    def convert(leaf: Any) -> Any:
        try:
            return leaf.numpy() if is_tensor(leaf) else leaf
        except TypeError:  # NumPy lacks bfloat16 and the like, which float32 holds exactly.
            return leaf.float().numpy()

    return _map_leaves(convert, batch)


def _map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(convert, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(_map_leaves(convert, item) for item in value)
    return convert(value)


def _torch() -> Any:
    return importlib.import_module("torch")
