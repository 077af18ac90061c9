"""Notices gradients that one step leaves for a later step's optimizer. No recovery has those."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves


class CarriedGradients:
    """A step that a `GradScaler` skips leaves some too, but they are cleared before the next pass.

    So it watches one parameter of each optimizer that did not step, until its gradient is cleared.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._watched: dict[Any, Any] = {}  # By optimizer.
        self._added_to: dict[Any, Any] = {}  # Their gradients, once a later pass has met them.
        self._hook: Any = None

    def end_step(self, idle_optimizers: Iterable[Any]) -> None:
        self.forget()
        for optimizer in idle_optimizers:
            parameters = (each for group in optimizer.param_groups for each in group["params"])
            if (parameter := next(filter(_has_gradient, parameters), None)) is not None:
                self._watched[optimizer] = parameter
        if self._watched:
            self._hook = self._model.register_forward_hook(self._after_forward)

    def check(self, optimizer: Any) -> None:
        """Just before it steps."""
        if (
            optimizer in self._added_to
            and self._added_to[optimizer] is self._watched[optimizer].grad
        ):
            raise RuntimeError(
                "the optimizer is about to step with gradients from an earlier step, which a "
                "recovery or a checkpoint would lose. To accumulate, use job.steps(n, batches=k) "
                "and go through step.batches."
            )

    def forget(self) -> None:
        if self._hook is not None:
            self._hook.remove()
        self._watched, self._added_to, self._hook = {}, {}, None

    def _after_forward(self, model: Any, inputs: Any, output: Any) -> None:
        tensors = [each for each in tree_leaves(output) if getattr(each, "requires_grad", False)]
        torch.autograd.graph.register_multi_grad_hook(tensors, self._before_backward, mode="any")

    def _before_backward(self, gradient: Any) -> None:
        self._watched = {key: each for key, each in self._watched.items() if _has_gradient(each)}
        self._added_to = {key: each.grad for key, each in self._watched.items()}


def _has_gradient(parameter: Any) -> bool:
    gradient = parameter.grad
    local = gradient.to_local() if hasattr(gradient, "placements") else gradient
    return local is not None and bool(local.any())
