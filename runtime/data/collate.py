"""Turning a list of elements into a batch, and arrays into the kind that the trainer wants."""

import importlib
import itertools
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from runtime.data.errors import DataError

_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_INTEGERS = (int, np.integer, np.bool_)
_shape, _dtype = operator.attrgetter("shape"), operator.attrgetter("dtype")
_TORCH_TYPES = "?bhilqBHILQefdFD"  # NumPy's codes for the types that torch also has.


def collate(values: Sequence[Any], transpose: bool = False) -> Any:
    """Stack numbers and arrays, inside dicts, tuples and lists.

    What is ragged stays a list, and so does what no one type of array would hold exactly.
    With `transpose`, every list is a structure, as it is to PyTorch.
    """
    first = values[0]
    kinds = set(map(type, values))
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        return _numbers(values, kinds)
    if all(issubclass(kind, Mapping) for kind in kinds):
        keys = first.keys()
        if odd := next((v.keys() ^ keys for v in values if v.keys() != keys), None):
            raise DataError(
                f"elements of one batch have different keys, such as {odd.pop()!r}. "
                "Give them all the same keys in a map, or pass a collate_fn."
            )
        return {key: collate([value[key] for value in values], transpose) for key in first}
    if len(kinds) > 1:
        return list(values)
    if isinstance(first, np.ndarray) or is_tensor(first):
        return _stack(values)
    if not isinstance(first, tuple | list) or len(set(map(len, values))) > 1:
        return list(values)
    # A list that holds arrays is a structure, such as an image and its label. Others are data.
    arrays = np.ndarray, tensor_type()
    if transpose or isinstance(first, tuple) or any(isinstance(item, arrays) for item in first):
        columns = [collate(column, transpose) for column in zip(*values, strict=True)]
        return tuple(columns) if isinstance(first, tuple) else columns
    kinds = set(map(type, itertools.chain.from_iterable(values)))
    is_numeric = all(issubclass(kind, _NUMBERS) for kind in kinds)
    return _numbers(values, kinds) if is_numeric else list(values)


def _numbers(values: Sequence[Any], kinds: set[type]) -> Any:
    if len(kinds) > 1 and np.timedelta64 in kinds:  # To NumPy it is a kind of integer.
        return list(values)
    array = np.array(values)
    if array.dtype.kind not in "fc" or not any(issubclass(kind, _INTEGERS) for kind in kinds):
        return array
    # NumPy has made floats of integers, which would round 64-bit ids.
    if not (large := np.abs(array) >= 2**53).any():
        return array
    originals = np.array(values, object)
    if all(issubclass(kind, _INTEGERS) for kind in kinds):
        exact = np.vectorize(int, [object])(originals)
        for dtype in (np.uint64, np.int64):
            if np.iinfo(dtype).min <= exact.min() and exact.max() <= np.iinfo(dtype).max:
                return exact.astype(dtype)
        return list(values)
    pairs = zip(originals[large], array[large].tolist(), strict=True)
    is_exact = all(int(old) == new for old, new in pairs if isinstance(old, _INTEGERS))
    return array if is_exact else list(values)


def _stack(arrays: Sequence[Any]) -> Any:
    first = arrays[0]
    if len(set(map(_shape, arrays))) > 1 or type(first).__name__ == "MaskedArray":
        return list(arrays)
    if is_tensor(first):
        return _stack_tensors(arrays)
    try:
        return np.stack(arrays, casting="no")
    except TypeError:
        return _stack_mixed(arrays)


def _stack_mixed(arrays: Sequence[Any]) -> Any:
    kinds = {array.dtype.kind for array in arrays}
    if len(kinds) > 1 and not kinds <= set("biufcO"):  # NumPy would make text of numbers.
        return list(arrays)
    stacked = np.stack(arrays)
    with np.errstate(invalid="ignore"):
        is_exact = all(
            row.real.astype(array.dtype).tobytes() == array.tobytes()
            for row, array in zip(stacked[:, None], arrays, strict=True)
            if array.dtype.kind in "iumM" and array.dtype != stacked.dtype
        )
    return stacked if is_exact else list(arrays)


def _stack_tensors(tensors: Sequence[Any]) -> Any:
    stacked = _torch().stack(list(tensors))
    is_exact = len(set(map(_dtype, tensors))) == 1 or all(
        row.real.to(tensor.dtype).equal(tensor)
        for row, tensor in zip(stacked, tensors, strict=True)
        if not (tensor.is_floating_point() or tensor.is_complex())
    )
    return stacked if is_exact else list(tensors)


def transposes(lists: str) -> bool:
    """What a `lists=` argument asks for."""
    if lists not in ("keep", "transpose"):
        raise ValueError(f"lists must be 'keep' or 'transpose', not {lists!r}")
    return lists == "transpose"


def tensor_type() -> Any:
    """For `isinstance`. It imports nothing, since without torch there are no tensors."""
    return getattr(sys.modules.get("torch"), "Tensor", ())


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
            return (leaf.cfloat() if leaf.is_complex() else leaf.float()).numpy()

    return _map_leaves(convert, batch)


def _map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(convert, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(_map_leaves(convert, item) for item in value)
    return convert(value)


def _torch() -> Any:
    return importlib.import_module("torch")
