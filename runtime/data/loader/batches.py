"""Making a batch of what was taken, in the form and the place that the trainer wants."""

import copy
import importlib
import sys
from collections.abc import Callable, MutableMapping
from typing import Any

from runtime.data.collate import holds_tensor, is_tensor, to_numpy, to_torch, transposes
from runtime.data.errors import warn
from runtime.data.local.columns import collate_parts
from runtime.data.pipeline.bundle import Bundle
from runtime.data.pipeline.order import Taken


class Assembler:
    def __init__(
        self,
        bundle: Bundle,
        *,
        is_batched: bool,
        collate_fn: Callable[[list[Any]], Any] | None,
        arrays: str | None,
        lists: str,
        pin_memory: bool = False,
        device: Any = None,
    ) -> None:
        if collate_fn is not None and (not is_batched or arrays is not None):
            raise ValueError("collate_fn needs a batch_size, and takes the place of arrays=")
        self._transpose = transposes(lists)
        if self._transpose and (not is_batched or collate_fn is not None):
            raise ValueError("lists= needs a batch_size, and a collate_fn takes its place")
        if arrays == "numpy" and (pin_memory or device is not None):
            raise ValueError('pin_memory= and device= are for tensors. Leave out arrays="numpy".')
        self._is_batched, self._collate_fn = is_batched, collate_fn
        torch_dataset = getattr(sys.modules.get("torch.utils.data"), "Dataset", ())
        self.shaping = {"lists": lists, "has_collate_fn": collate_fn is not None}
        sources = (getattr(pipeline.source, "items", None) for pipeline in bundle.pipelines)
        is_torch = pin_memory or device is not None or arrays == "torch"
        is_torch = is_torch or any(isinstance(source, torch_dataset) for source in sources)
        # None leaves it to the first element.
        self._convert = to_numpy if arrays == "numpy" else to_torch if is_torch else None
        self._pins = bool(pin_memory) and _has_accelerator()
        self.device = None if device is None else importlib.import_module("torch").device(device)

    def __call__(self, taken: Taken) -> Any:
        if self._collate_fn is not None:
            batch = self._collate_fn(taken.values)
        else:
            is_batched = self._is_batched
            batch = collate_parts(taken.parts, self._transpose) if is_batched else taken.parts[0][0]
            if self._convert is None:
                self._convert = to_torch if holds_tensor(taken.parts[0][0]) else _unchanged
            batch = self._convert(batch)
        if self._pins:
            batch = _each(batch, "pin_memory")
        if self.device is not None:
            batch = _each(batch, "to", self.device, non_blocking=self._pins)
        return batch


def _unchanged(batch: Any) -> Any:
    return batch


def _has_accelerator() -> bool:
    torch = importlib.import_module("torch")
    if not (found := getattr(torch, "accelerator", torch.cuda).is_available()):
        warn("pin_memory=True does nothing here, since torch finds no accelerator")
    return bool(found)


def _each(value: Any, method: str, *arguments: Any, **options: Any) -> Any:
    """Call a method on each tensor, and on whatever else has it, as a batch class of yours may."""

    def visit(item: Any) -> Any:
        if isinstance(item, MutableMapping):
            (moved := copy.copy(item)).update({key: visit(each) for key, each in item.items()})
            return moved
        if is_tensor(item) or callable(getattr(item, method, None)):
            return getattr(item, method)(*arguments, **options)
        if isinstance(item, tuple | list):
            return getattr(type(item), "_make", type(item))(map(visit, item))
        return item

    return visit(value)
