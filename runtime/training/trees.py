"""Nested state as a small pickle and a list of tensors, so that no tensor is serialized."""

import io
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch


class Shape(NamedTuple):
    size: tuple[int, ...]
    dtype: Any
    stride: tuple[int, ...] | None  # If it is not contiguous. Fused optimizers rely on it.
    placements: Any  # If it is sharded.

    def empty(self, mesh: Any = None) -> Any:
        if self.placements is None:
            return torch.empty(self.size, dtype=self.dtype, device="cpu")
        from torch.distributed.tensor import empty

        return empty(self.size, dtype=self.dtype, device_mesh=mesh, placements=self.placements)


class Outline(NamedTuple):
    skeleton: bytes
    shapes: list[Shape]

    def filled(self, tensors: Sequence[Any]) -> Any:
        def find(index: int) -> Any:
            tensor, stride = tensors[index], self.shapes[index].stride
            if stride is None or stride == tensor.stride():
                return tensor
            return tensor.new_empty_strided(tensor.shape, stride).copy_(tensor)

        reader = pickle.Unpickler(io.BytesIO(self.skeleton))
        reader.persistent_load = find  # type: ignore[method-assign]
        return reader.load()


def split(tree: object) -> tuple[Outline, list[Any]]:
    """The tensors are the tree's own, in the order in which it holds them."""
    tensors: list[Any] = []

    def take(value: Any) -> int | None:
        if not isinstance(value, torch.Tensor) or value.is_sparse:
            return None
        tensors.append(value.detach())
        return len(tensors) - 1

    writer = pickle.Pickler(skeleton := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    writer.persistent_id = take  # type: ignore[method-assign]
    writer.dump(tree)
    return Outline(skeleton.getvalue(), list(map(_shape, tensors))), tensors


def as_bytes(tensor: Any) -> Any:
    """gloo cannot send every type, but it can send these. A view, if the tensor is contiguous."""
    plain = tensor.resolve_conj().resolve_neg().contiguous()
    return plain.as_strided((plain.numel(),), (1,)).view(torch.uint8)


def _shape(tensor: Any) -> Shape:
    placements = getattr(tensor, "placements", None)
    is_plain = placements is not None or tensor.is_contiguous() or 0 in tensor.stride()
    return Shape(
        tuple(tensor.shape), tensor.dtype, None if is_plain else tensor.stride(), placements
    )
