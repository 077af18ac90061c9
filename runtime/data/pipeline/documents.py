"""Making an element ready to be packed, on the worker that computed it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runtime.data.collate import is_tensor
from runtime.data.errors import DataError

TOKENS, LABELS = "input_ids", "labels"
ADDED_KEYS = "segment_ids", "positions"

Document = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class AsDocument:
    eos_id: int | None
    longest: int | None

    def __call__(self, value: Any) -> Document:
        given = value if isinstance(value, Mapping) else {TOKENS: value}
        document = {key: _sequence(key, item) for key, item in given.items()}
        lengths = {key: len(item) for key, item in document.items()}
        if len(set(lengths.values())) != 1:
            raise DataError(f"pack needs sequences of one length, and this element has {lengths}.")
        if taken := next((key for key in ADDED_KEYS if key in document), None):
            raise DataError(f"pack adds {taken!r}, which this element has already. Rename it.")
        if self.eos_id is not None:
            document = _ended(document, self.eos_id)
        if self.longest is not None and (length := length_of(document)) > self.longest:
            raise DataError(
                f"the document has {length:,} tokens, and best_fit cuts none to fit a row of "
                f'{self.longest:,}. Cut it in a flat_map, filter it out, or use mode="cut".'
            )
        return document


def length_of(document: Document) -> int:
    return len(next(iter(document.values())))


def _sequence(key: Any, item: Any) -> NDArray[Any]:
    try:
        array = item.numpy(force=True) if is_tensor(item) else np.asarray(item)
    except (ValueError, TypeError):  # Ragged lists, or a type that NumPy lacks.
        array = np.array(None)
    kind = array.dtype.kind
    is_too_large = array.dtype == np.uint64 and array.size and array.max() >= 2**63
    if array.ndim != 1 or kind not in "biuf" or is_too_large:
        shape = f" of shape {array.shape}" if array.ndim > 1 else ""
        raise DataError(
            f"pack takes flat sequences of numbers, and {key!r} is a {type(item).__name__}{shape}. "
            "Add a map that gives only the tokens, or a dict of such sequences."
        )
    # An empty list has no type of its own, and NumPy's guess would make floats of a whole row.
    is_untyped = isinstance(item, list | tuple) and not item
    return array.astype(np.int64, copy=False) if kind in "iu" or is_untyped else array


def _ended(document: Document, eos_id: int) -> Document:
    """Masks and the like say of the new token what they said of the last."""
    tokens = TOKENS if TOKENS in document else next(iter(document))
    ended = {}
    for key, item in document.items():
        ended[key] = longer = np.empty(len(item) + 1, item.dtype)
        longer[:-1] = item
        longer[-1] = eos_id if key in (tokens, LABELS) else item[-1] if len(item) else 0
    return ended
