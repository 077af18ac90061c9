"""Whatever a user gives for a tensor, as an array that a worker can take."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import invalid, quoted
from runtime.wire import tensors
from runtime.wire.tensors import STRING, Array, DType, bfloat16, describe, is_bfloat16

# What Python's own numbers become, where nothing else decides. TensorFlow chooses the same.
_DEFAULTS: dict[str, DType] = {"f": np.dtype(np.float32), "i": np.dtype(np.int32)}
_PLAIN = frozenset(map(np.dtype, ("f4", "f8", "i4", "i8")))  # The usual ones, taken as they are.


def as_dtype(given: DTypeLike) -> DType:
    if isinstance(given, str) and given == "bfloat16":  # NumPy may not know the name yet.
        return bfloat16()
    try:
        dtype = np.dtype(given)
    except TypeError:
        raise invalid(f"{quoted(given)} is not a type. Use one of NumPy's.") from None
    dtype = STRING if dtype.kind in "SU" else dtype.newbyteorder("=")
    tensors.number_of(dtype)
    return dtype


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """Floats may lose precision. Nothing else is converted unless its value stays the same."""
    if (
        type(value) is np.ndarray
        and value.dtype in _PLAIN
        and (dtype is None or dtype == value.dtype)
    ):
        tensors.checked_bytes(value.dtype, value.shape)
        return value
    if hasattr(value, "detach"):  # PyTorch's, which may be on a GPU or carry a gradient.
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":  # NumPy takes no such tensor.
            value = np.asarray(value.float()).astype(bfloat16())
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise invalid(f"{quoted(value)} is not a tensor: {error}") from None
    if array.dtype.kind in "SUO":
        array = _strings(np.asarray(value, STRING))
    if dtype is None:
        dtype = as_dtype(array.dtype)
        if not hasattr(value, "dtype") and (dtype.kind != "i" or _fits(array, _DEFAULTS["i"])):
            dtype = _DEFAULTS.get(dtype.kind, dtype)
    tensors.checked_bytes(dtype, array.shape)
    if array.dtype != dtype and array.size and not _fits(array, dtype):
        raise invalid(f"this {describe(array.dtype, array.shape)} cannot be taken for {dtype}.")
    return array.astype(dtype, copy=False)


def _fits(array: Array, dtype: DType) -> bool:
    if array.dtype.kind in "iu" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return limits.min <= int(array.min(initial=0)) and int(array.max(initial=0)) <= limits.max
    given, wanted = (_DEFAULTS["f"] if is_bfloat16(each) else each for each in (array.dtype, dtype))
    return dtype != STRING and bool(np.can_cast(given, wanted, "same_kind"))


def _strings(array: Array) -> Array:
    items = [item.encode() if isinstance(item, str) else item for item in array.flat]
    for item in items:
        if not isinstance(item, bytes):
            raise invalid(f"a tensor cannot hold {quoted(item)}. Use numbers, booleans or strings.")
    return np.array(items, STRING).reshape(array.shape)
