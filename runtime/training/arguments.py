"""What a `Job` refuses at once, so that it is not found out in a recovery, days later."""

import warnings
from typing import Any

import torch

from runtime.data import Loader

_INSTEAD = "Run it under torchrun's own restarts, with no Job."


def seconds(name: str, value: Any, least: float) -> float:
    if not (isinstance(value, int | float) and least <= value <= 10**8):
        raise ValueError(f"{name} must be a number of seconds from {least:g}, not {value!r}")
    return float(value)


def check_objects(model: Any, optimizer: Any, loader: Any, also: Any) -> None:
    if not isinstance(model, torch.nn.Module) or next(model.parameters(), None) is None:
        raise TypeError("a Job's first argument is a torch.nn.Module that has parameters")
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError("a Job's second argument is an optimizer. Put any others in also=.")
    if not isinstance(loader, Loader):
        raise TypeError(
            f"a Job reads a runtime.data.Loader, not a {type(loader).__name__}, since it must "
            "repeat a rank's batches. Use Loader(Dataset.from_indexable(dataset), batch_size=…)."
        )
    if not isinstance(also, list | tuple):
        raise TypeError("also= takes a list, such as also=[scheduler]")
    for each in also:
        if not (hasattr(each, "state_dict") and hasattr(each, "load_state_dict")):
            raise TypeError(
                f"a {type(each).__name__} in also= lacks state_dict() or load_state_dict()"
            )
    _check_recoverable(model, [optimizer, *also])
    is_scheduled = "initial_lr" in optimizer.param_groups[0]
    if is_scheduled and not any(getattr(each, "optimizer", None) is optimizer for each in also):
        warnings.warn(
            "the optimizer has a scheduler that is not in also=. On a rank that is replaced or "
            "resumed, it would start again from its first step.",
            stacklevel=3,
        )


def _check_recoverable(model: Any, parts: list[Any]) -> None:
    for name, buffer in model.named_buffers():
        if buffer.layout != torch.strided:
            raise TypeError(
                f"the buffer {name!r} is sparse, and a Job copies only dense ones. If it never "
                "changes, make it a plain attribute."
            )
    unshared = getattr(model, "_ddp_params_and_buffers_to_ignore", ())
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and name in unshared:
            raise TypeError(f"DDP ignores {name!r}, so no survivor would have a copy. {_INSTEAD}")
    for part in parts:
        if hasattr(part, "consolidate_state_dict"):
            raise TypeError(
                f"a {type(part).__name__} shards its state, so no survivor would have a copy. "
                f"{_INSTEAD}"
            )
