"""Python elements as the tensors that a stock client expects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eventstore.status import StatusError
from runtime.data.collate import is_tensor
from runtime.data.errors import DataError
from runtime.wire import tensors
from runtime.wire.pb import stock_data_pb2 as pb


@dataclass(frozen=True)
class ToStock:
    """The last step of a registered pipeline. Every element must be laid out like the first."""

    spec: bytes

    def __call__(self, element: Any) -> bytes:
        spec, encoded = describe(element)
        if spec != self.spec:
            raise DataError(
                "its keys, types or numbers of dimensions differ from the first element's, "
                "which a stock client expects of all."
            )
        return encoded


def describe(element: Any) -> tuple[bytes, bytes]:
    """An element's spec, in which sizes are left open, and its tensors. Both serialized."""
    spec, encoded = pb.Structure(), pb.Element()
    _add(element, spec, encoded)
    return spec.SerializeToString(deterministic=True), encoded.SerializeToString()


def _add(value: Any, spec: pb.Structure, element: pb.Element) -> None:
    if isinstance(value, Mapping) and value and all(isinstance(key, str) for key in value):
        for key in sorted(value):  # The order in which TensorFlow flattens a dict.
            _add(value[key], spec.dict.fields[key], element)
    elif isinstance(value, tuple) and value:
        for item in value:
            _add(item, spec.tuple.values.add(), element)
    else:
        try:
            array = _as_array(value)
            spec.tensor.dtype = tensors.encode(array, element.components.add()).dtype
        except (StatusError, TypeError, ValueError):
            raise DataError(
                f"a stock client cannot take this {type(value).__name__} as a tensor. Use numbers, "
                "strings and rectangular arrays or lists of them, in tuples and dicts."
            ) from None
        spec.tensor.shape.CopyFrom(tensors.encode_shape((-1,) * array.ndim))


def _as_array(value: Any) -> tensors.Array:
    array = np.asarray(value.detach().numpy() if is_tensor(value) else value)
    if array.dtype.kind not in "SUO":
        return array
    # Again as objects, since NumPy's own strings lose their trailing NULs.
    texts = np.asarray(value, dtype=object)
    encoded = [text.encode() if isinstance(text, str) else text for text in texts.flat]
    if not all(isinstance(text, bytes) for text in encoded):
        raise TypeError
    return np.array(encoded, dtype=object).reshape(texts.shape)
