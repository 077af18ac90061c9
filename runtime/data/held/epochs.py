"""Calling `set_epoch` on the user's objects, as a PyTorch training loop would have."""

import copy
from collections.abc import Iterable, Iterator
from types import MethodType
from typing import Any

import numpy as np

from runtime.data.collate import is_tensor
from runtime.data.copies import attributes_of

_MAX_ORDER_BYTES = 1 << 28  # A larger array is taken for the data itself, and is not copied.


def find_listeners(candidates: Iterable[Any]) -> list[Any]:
    """Those with a `set_epoch`. Wrappers such as `Subset` have none, so look inside those."""
    found: dict[int, Any] = {}
    seen: set[int] = set()

    def visit(value: Any) -> None:
        value = value.__self__ if isinstance(value, MethodType) else value
        if value is None or type(value) in (str, int, tuple) or id(value) in seen:
            return
        seen.add(id(value))
        if callable(getattr(type(value), "set_epoch", None)):
            found[id(value)] = value
        else:
            for inner in _wrapped(value):
                visit(inner)

    for candidate in candidates:
        visit(candidate)
    return list(found.values())


def _wrapped(value: Any) -> Iterator[Any]:
    attributes = attributes_of(value)
    yield attributes.get("dataset")
    datasets = attributes.get("datasets")
    if isinstance(datasets, dict | list | tuple):
        yield from datasets.values() if isinstance(datasets, dict) else datasets


class EpochChange:
    """One call of `set_epoch`, which can be taken back if it put something in a new order.

    Workers meet epochs in different orders. If each shuffled what the last call had left, they
    would disagree on which record is which.
    """

    def __init__(self, listener: Any, epoch: int) -> None:
        self._listener = listener
        before = attributes_of(listener)
        orders = {name: _contents(value) for name, value in before.items() if _is_order(value)}
        listener.set_epoch(epoch)
        after = attributes_of(listener)
        self._orders = [
            (before[name], order)
            for name, order in orders.items()
            if _is_order(after.get(name)) and _is_rearranged(order, after[name])
        ]
        self._replaced = {name: old for name, old in before.items() if after.get(name) is not old}

    def undo(self) -> None:
        if self._orders:
            for sequence, order in self._orders:
                if _is_rearranged(order, sequence):
                    sequence[:] = order
            for name, value in self._replaced.items():
                object.__setattr__(self._listener, name, value)


def _is_order(value: Any) -> bool:
    is_array = (type(value) is np.ndarray and value.flags.owndata) or is_tensor(value)
    return type(value) is list or (
        is_array and value.ndim == 1 and value.nbytes <= _MAX_ORDER_BYTES
    )


def _contents(sequence: Any) -> Any:
    return sequence.clone() if is_tensor(sequence) else copy.copy(sequence)


def _is_rearranged(before: Any, after: Any) -> bool:
    if len(before) != len(after):
        return False
    if type(before) is list or type(before) is not type(after):
        return any(old is not new for old, new in zip(before, after, strict=True))
    return bool((before != after).any())
