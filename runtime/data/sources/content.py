"""A digest of a source's data, from as much of it as is cheap to look at.

It tells other data of the same length, so that a saved position is not used on that. It must be
the same in every process and wherever the data is mounted, so it runs none of the user's code and
leaves out whatever it does not understand. Saved states hold it, so its rules must never change.
"""

import array
import dataclasses
import os
import sys
from collections import UserList, deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64

from runtime.data.collate import is_tensor
from runtime.data.copies import attributes_of
from runtime.data.files.finding import AnyFile
from runtime.data.files.remote import RemoteFile

_VALUES = 4096  # Looked at in all, shared among a container's items.
_ITEMS = 256  # Of one container.
_ARRAY_BYTES = 1024  # For each of those values that an array stands for.
_ARRAY_SAMPLES = 64
_FILES = 8
_END_BYTES = 4096
_ALIKE = {"tuple": "list", "memmap": "ndarray"}
_TORCH_WRAPPERS = ("TensorDataset", "Subset", "ConcatDataset", "StackDataset")


def describe_content(value: Any) -> str:
    digest = xxh3_64()
    _add(value, digest, _VALUES)
    name = type(value).__name__
    return f"{_ALIKE.get(name, name)}, {digest.hexdigest()}"


def describe_columns(dataset: Any) -> str:
    """Of the attributes that have an entry for each record. Any of them may be a mere cache."""
    columns = {
        name: value
        for name, value in sorted(attributes_of(dataset).items())
        if (type(value) in (list, tuple) or (_is_array(value) and value.shape))
        and len(value) == len(dataset)
    }
    # Hugging Face's datasets carry a digest, which is random if it could not be worked out.
    if isinstance(digest := attributes_of(dataset).get("_fingerprint"), str):
        columns["_fingerprint"] = digest
    return describe_content(columns).partition(", ")[2] if columns else ""


def describe_files(files: Sequence[AnyFile]) -> dict[str, str]:
    digest = xxh3_64()
    if versions := [file.version for file in files if isinstance(file, RemoteFile)]:
        return {"etags": xxh3_64("\0".join(versions).encode()).hexdigest()}
    for number in _spread(len(files), _FILES):
        file = files[number]
        try:
            with open(file.path, "rb") as stream:
                # The header of a gzip file holds the time at which it was made.
                is_gzip = stream.read(2) == b"\x1f\x8b"
                for start in [file.size - 8] if is_gzip else [0, file.size - _END_BYTES]:
                    stream.seek(max(start, 0))
                    digest.update(stream.read(_END_BYTES))
        except OSError:
            return {}  # The data workers say what is wrong, if they cannot read it either.
    return {"content": f"files, {digest.hexdigest()}"} if files else {}


def _add(value: Any, digest: Any, budget: int) -> None:
    series: Any = getattr(sys.modules.get("pandas"), "Series", ())
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, series):
        value = value.to_numpy()
    if isinstance(value, str):
        # A path counts by its last part, so that a mount may move.
        is_path = "/" in value and (value.startswith("/") or " " not in value)
        name = value.rstrip("/").rpartition("/")[2] if is_path else value
        digest.update(name[:_END_BYTES].encode(errors="surrogatepass"))
    elif isinstance(value, bytes | bytearray):
        digest.update(value[:_END_BYTES])
    elif isinstance(value, np.generic) and not isinstance(value, np.void):
        digest.update(np.asarray(value).tobytes())
    elif isinstance(value, int):
        digest.update(hex(value).encode())
    elif type(value) in (float, complex, range):
        digest.update(repr(value).encode())
    elif _is_array(value):
        _add_array(value, digest, budget)
    elif budget > 1 and (items := _items(value)) is not None:
        digest.update(b"%d" % len(items))
        places = _spread(len(items), min(budget, _ITEMS))
        for place in places:
            _add(items[place], digest, budget // max(len(places), 2))
    else:
        digest.update(type(value).__name__.encode())
    digest.update(b"\0")


def _items(value: Any) -> Any:
    """What a container holds, as something indexable, or None."""
    if type(value) in (list, tuple, deque, UserList, array.array):
        return value
    if isinstance(value, list | tuple):
        return [*(list.__iter__(value) if isinstance(value, list) else tuple.__iter__(value))]
    if isinstance(value, dict):
        # Sorted, since a record's keys may have come from a set.
        keys = sorted(value) if len(value) <= _ITEMS and {*map(type, value)} == {str} else value
        return [dict.__getitem__(value, key) for key in keys]
    kind = type(value)
    torch = sys.modules.get("torch.utils.data")
    if isinstance(value, tuple(getattr(torch, name, ()) for name in _TORCH_WRAPPERS)):
        held = attributes_of(value)
        return [held.get(name) for name in ("tensors", "dataset", "datasets", "indices")]
    if dataclasses.is_dataclass(kind) and not hasattr(kind, "__getitem__"):
        return list(attributes_of(value).values())
    return None


def _is_array(value: Any) -> bool:
    if is_tensor(value):
        return value.layout == sys.modules["torch"].strided and not value.is_nested
    return isinstance(value, np.ndarray | getattr(sys.modules.get("h5py"), "Dataset", np.ndarray))


def _add_array(values: Any, digest: Any, budget: int) -> None:
    shape = tuple(values.shape or ())
    digest.update(f"{shape} {values.dtype}".encode())
    size = int(np.prod(shape))
    is_plain = not is_tensor(values) and values.dtype.kind in "biufcmM"
    if is_plain and values.nbytes <= budget * _ARRAY_BYTES:
        digest.update(np.asarray(values).tobytes())
    elif not (is_tensor(values) and values.is_meta):
        # Runs of values from all over it. Single ones would all be an image's blank corner.
        count = min(budget, _ARRAY_SAMPLES)
        for number, place in enumerate(_spread(size, count)):
            *row, column = map(int, np.unravel_index(min(place + number, size - 1), shape or (1,)))
            run = values[(*row, slice(column, column + _ARRAY_SAMPLES))] if shape else values[...]
            if is_plain or is_tensor(values):
                digest.update(repr(run.tolist()).encode())
            else:
                _add(run.tolist(), digest, max(budget // count, 2))


def _spread(size: int, count: int) -> Sequence[int]:
    """Up to `count` places, with the first and the last."""
    if size <= count:
        return range(size)
    return [(size - 1) * number // max(count - 1, 1) for number in range(count)]
