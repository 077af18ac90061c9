"""Copying an element's containers and arrays, which its maker may change or use again.

A copy keeps its class, since the user's next function may rely on that. What is neither a
container nor an array is shared: it may be a tokeniser, an open file or the whole dataset.
"""

import array
import copy
import dataclasses
import functools
from collections import OrderedDict, UserList, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np

from runtime.data.collate import tensor_type

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


def private_copy(value: Any) -> Any:
    kind: type = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        copied = value.copy()
        for key, item in value.items():
            if type(item) not in _IMMUTABLE:
                copied[key] = private_copy(item)
        return copied
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if kind is tuple:
        return tuple(map(private_copy, value))
    if kind is list:
        is_flat = _IMMUTABLE.issuperset(map(type, value))
        return value.copy() if is_flat else list(map(private_copy, value))
    return _copier(kind)(value)


@functools.lru_cache(maxsize=1024)
def _copier(kind: type) -> Callable[[Any], Any]:
    copiers: list[tuple[Any, Callable[[Any], Any]]] = [
        (np.ndarray, _copy_array),
        (tensor_type(), lambda tensor: tensor.detach().clone()),
        ((bytearray, set, array.array, np.void), copy.copy),
        (memoryview, lambda view: np.array(view).data),
        (MappingProxyType, lambda proxy: MappingProxyType(private_copy(dict(proxy)))),
        (Mapping, _copy_ordered_dict if kind is OrderedDict else _copy_mapping),
        (tuple, _copy_tuple),
        ((list, deque, UserList), _copy_sequence),
        (SimpleNamespace, _copy_fields),
    ]
    for base, copier in copiers:
        if issubclass(kind, base):
            return copier
    return _copy_fields if dataclasses.is_dataclass(kind) else lambda value: value


def _copy_array(value: Any) -> Any:
    copied = value.copy()
    if value.dtype == object:
        for place, item in np.ndenumerate(value):
            copied[place] = private_copy(item)
    return copied


def _copy_tuple(value: Any) -> Any:
    if _IMMUTABLE.issuperset(map(type, value)):
        return value
    items = tuple(map(private_copy, value))
    try:
        copied = tuple.__new__(type(value), items)  # Its own constructor may take anything.
    except TypeError:  # A named tuple that is written in C, such as `torch.max` returns.
        return type(value)(items)
    if attributes := getattr(value, "__dict__", None):
        vars(copied).update(attributes)
    return copied


def _copy_sequence(value: Any) -> Any:
    copied = copy.copy(value)
    copied.clear()
    copied.extend(map(private_copy, value))
    return copied


def _copy_fields(value: Any) -> Any:
    copied = copy.copy(value)
    for name, item in attributes_of(value).items():
        object.__setattr__(copied, name, private_copy(item))  # It may be frozen.
    return copied


def _copy_ordered_dict(value: Any) -> Any:
    return OrderedDict(private_copy(dict(value)))


def _copy_mapping(value: Any) -> Any:
    originals = dict(value.items())
    items = private_copy(originals)
    with suppress(Exception):  # Its class may refuse any of this, in any way.
        copied = _with_items(value, originals, items)
        if all(copied[key] is item for key, item in items.items()):
            return copied
    return _Snapshot(items, value)


def _with_items(value: Any, originals: dict[Any, Any], items: dict[Any, Any]) -> Any:
    """A shallow copy, with `items` put wherever the mapping seems to keep `originals`."""
    swaps = {id(originals[key]): item for key, item in items.items()}

    def swapped(held: Any) -> Any:
        if id(held) in swaps:
            return swaps[id(held)]
        if isinstance(held, dict) and held.keys() <= items.keys():
            inner = copy.copy(held)
            dict.update(inner, {key: swaps.get(id(item), item) for key, item in held.items()})
            return inner
        if type(held) in (list, tuple) and len(held) <= len(items) + 1:
            return type(held)(map(swapped, held))
        return held

    copied = copy.copy(value)
    if copied is value:  # It holds itself to be immutable, but its arrays are not.
        return type(value)(items)
    if isinstance(value, dict):
        dict.update(copied, items)
    if getattr(value, "__dict__", None) is value:  # Its keys are its attributes.
        object.__setattr__(copied, "__dict__", copied)
    else:
        for name, held in attributes_of(value).items():
            object.__setattr__(copied, name, swapped(held))
    return copied


class _Snapshot(dict[Any, Any]):
    """The items of a mapping that only gives a view of them. It answers for that in all else."""

    def __init__(self, items: dict[Any, Any], view: Any) -> None:
        super().__init__(items)
        vars(self)["_view"] = view

    def __missing__(self, key: Any) -> Any:
        return self._view[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name] if name in self else getattr(self._view, name)

    def __setattr__(self, name: str, value: Any) -> None:
        (self if name in self else vars(self))[name] = value


def attributes_of(value: Any) -> dict[str, Any]:
    """What an object holds in its dict and its slots. It runs none of the object's own code."""
    try:
        state: Any = object.__getstate__(value)
    except TypeError:
        return {}
    plain, slots = state if isinstance(state, tuple) else (state, {})
    return {**(plain or {}), **slots}
