"""The user's objects, as the state that all ranks share and the capsule that is one rank's own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from runtime.training import generators, trees

# A larger buffer is most often a constant, such as a mask. It goes in a capsule only if it changes.
_SMALL_BUFFER_BYTES = 64 << 10
_COPIED_BYTES = 4 << 10


class Capsule(NamedTuple):
    generators: bytes | None  # None leaves them as they are.
    position: dict[str, Any]  # The loader's.
    buffers: list[tuple[str, tuple[int, ...], Any]]  # Name, size and type.
    values: bytes
    loop: int  # Of steps, in which the script was.


class Bookmark(NamedTuple):
    """What a step may change before its optimizer does. Large tensors are only watched."""

    outline: trees.Outline
    tensors: list[Any]
    versions: list[int]


class Contents:
    def __init__(self, model: Any, optimizer: Any, also: Sequence[Any]) -> None:
        self.model, self._parts = model, [optimizer, *also]
        self.optimizers = [each for each in self._parts if isinstance(each, torch.optim.Optimizer)]
        self._others = [each for each in also if not isinstance(each, torch.optim.Optimizer)]
        self.device = next(model.parameters()).device
        self.constants: dict[str, Any] = {}  # Rank 0's large buffers, as they were at the start.

    def large_buffers(self) -> dict[str, Any]:
        buffers = self.model.named_buffers()
        return {name: buffer for name, buffer in buffers if buffer.nbytes > _SMALL_BUFFER_BYTES}

    def wait_for_device(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    def modes(self) -> dict[str, bool]:
        """Whether each module trains. No `state_dict` says, and a script may freeze some midway."""
        return {name: module.training for name, module in self.model.named_modules()}

    def set_modes(self, modes: dict[str, bool]) -> None:
        for name, module in self.model.named_modules():
            module.training = modes.get(name, module.training)

    def learning_rates(self) -> list[object]:
        groups = (group for optimizer in self.optimizers for group in optimizer.param_groups)
        return [group.get("lr") for group in groups]

    # Shared

    def shared(self) -> dict[str, Any]:
        """It holds the live tensors, with the model's first."""
        parts = [part.state_dict() for part in self._parts]
        return {
            "model": self.model.state_dict(),
            "parts": parts,
            "constants": self.constants,
            # If the whole model is in eval mode, the script is only evaluating.
            "modes": self.modes() if self.model.training else {},
        }

    def load_shared(self, shared: dict[str, Any]) -> None:
        if len(shared["parts"]) != len(self._parts):
            raise ValueError(
                f"the state was saved with {len(shared['parts']) - 1} objects in also=, and this "
                f"Job has {len(self._parts) - 1}. Pass the same ones, or use other checkpoints."
            )
        self._set_buffers(shared["model"])  # Loading would refuse one that has grown.
        self.model.load_state_dict(shared["model"])
        self.set_modes(shared["modes"])
        for part, state in zip(self._parts, shared["parts"], strict=True):
            if isinstance(part, torch.optim.Optimizer):
                _load_into_same_groups(part, state)
                _undo_casts(part, state)
            else:
                part.load_state_dict(state)
        self.constants = {name: each.to(self.device) for name, each in shared["constants"].items()}

    # One rank's own

    def capsule(self, position: dict[str, Any], loop: int) -> Capsule:
        changing = {
            name: buffer.detach()
            for name, buffer in self.model.named_buffers()
            if not (name in self.constants and torch.equal(buffer, self.constants[name]))
        }
        raw = [trees.as_bytes(buffer).to(self.device) for buffer in changing.values()]
        return Capsule(
            generators.capture(self.device),
            position,
            [(name, tuple(buffer.shape), buffer.dtype) for name, buffer in changing.items()],
            bytes(torch.cat(raw).cpu().numpy()) if raw else b"",
            loop,
        )

    def load_capsule(self, capsule: Capsule) -> None:
        """All but the position."""
        if capsule.generators is not None:
            generators.restore(self.device, capsule.generators)
        values, offset = dict(self.constants), 0
        for name, size, dtype in capsule.buffers:
            values[name] = torch.empty(size, dtype=dtype, device="cpu")
            raw = trees.as_bytes(values[name]).numpy()
            raw.data[:] = capsule.values[offset : (offset := offset + len(raw))]
        self._set_buffers(values)

    def _set_buffers(self, values: dict[str, Any]) -> None:
        """Those of the values that are buffers. Each stays the same tensor if it can."""
        modules = dict(self.model.named_modules(remove_duplicate=False))
        for name, value in values.items():
            owner, _, leaf = name.rpartition(".")
            if owner not in modules or leaf not in modules[owner]._buffers:
                continue
            old = modules[owner]._buffers[leaf]
            is_writable = old is not None and (old.is_contiguous() or 0 not in old.stride())
            if is_writable and (old.shape, old.dtype) == (value.shape, value.dtype):
                old.detach().copy_(value)
            else:
                setattr(modules[owner], leaf, value.to(self.device, copy=True))

    # Taking back a step

    def bookmark(self) -> Bookmark:
        settings = [
            [{key: value for key, value in group.items() if key != "params"} for group in groups]
            for groups in (optimizer.param_groups for optimizer in self.optimizers)
        ]
        outline, tensors = trees.split((settings, [part.state_dict() for part in self._others]))
        kept = [each.clone() if each.nbytes <= _COPIED_BYTES else each for each in tensors]
        return Bookmark(outline, kept, [each._version for each in kept])

    def return_to(self, bookmark: Bookmark) -> bool:
        """False if too much has changed."""
        if bookmark.versions != [each._version for each in bookmark.tensors]:
            return False
        settings, states = bookmark.outline.filled(bookmark.tensors)
        for optimizer, groups in zip(self.optimizers, settings, strict=True):
            for group, saved in zip(optimizer.param_groups, groups, strict=True):
                group.update(saved)
        for part, state in zip(self._others, states, strict=True):
            part.load_state_dict(state)
        return True

    def clear_leftovers(self) -> None:
        """Of a step that was interrupted."""
        self.model.zero_grad()
        for optimizer in self.optimizers:
            optimizer.zero_grad()
            for left_by_a_scaler in ("grad_scale", "found_inf"):
                vars(optimizer).pop(left_by_a_scaler, None)
        for part in self._others:
            if isinstance(part, torch.amp.GradScaler) and part.is_enabled():
                part._per_optimizer_states.clear()


def _load_into_same_groups(optimizer: Any, saved: dict[str, Any]) -> None:
    """Loading makes new groups, and a script may set its learning rate through an old one."""
    groups = list(optimizer.param_groups)
    optimizer.load_state_dict(saved)
    for group, loaded in zip(groups, optimizer.param_groups, strict=True):
        group.update(loaded)
    optimizer.param_groups[:] = groups


def _undo_casts(optimizer: Any, saved: dict[str, Any]) -> None:
    """Loading gives an optimizer's state the type of its parameter, which may be less exact."""
    for group, saved_group in zip(optimizer.param_groups, saved["param_groups"], strict=True):
        for parameter, index in zip(group["params"], saved_group["params"], strict=True):
            for key, value in saved.get("state", {}).get(index, {}).items():
                loaded = optimizer.state[parameter].get(key)
                if (
                    torch.is_tensor(value)
                    and torch.is_tensor(loaded)
                    and loaded.dtype != value.dtype
                ):
                    optimizer.state[parameter][key] = value.to(loaded.device)
