"""Reading records through `__getitems__`, PyTorch's way of fetching several at once."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from runtime.data.collate import is_tensor

GROUP_RECORDS = 32


def fetches_groups(items: Any) -> bool:
    """Whether its `__getitems__` is worth calling, and gives what its `__getitem__` would."""
    subset = getattr(sys.modules.get("torch.utils.data"), "Subset", None)
    for base in type(items).__mro__:
        if "__getitems__" in vars(base):
            # A `Subset` always has one. Plain indexing keeps the order of random draws.
            return fetches_groups(items.dataset) if base is subset else bool(items.__getitems__)
        if "__getitem__" in vars(base):
            break
    return False


def fetch_group(items: Any, indices: Sequence[int]) -> Iterator[Any]:
    """Each record in turn. An error comes in the turn of the record that causes it."""
    try:
        records = items.__getitems__(list(indices))
    except Exception:
        if len(indices) == 1:
            raise
        records = None
    if records is None and len(indices) > 1:
        for index in indices:
            yield from fetch_group(items, [index])
    elif _is_list_of(records, len(indices)):
        yield from records
    else:  # It gave a batch that is already collated.
        yield from (items[index] for index in indices)


def _is_list_of(records: Any, count: int) -> bool:
    return (isinstance(records, list | np.ndarray) or is_tensor(records)) and len(records) == count
