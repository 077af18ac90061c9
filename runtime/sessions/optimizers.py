"""Optimizers for `Variable.apply_gradient`.

They are plain values. Their state is in variables on the worker, named `VARIABLE/SLOT`, so a new
one with another rate carries on from the last.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

import numpy as np

from runtime.sessions.graph import Graph, Node


@dataclass(frozen=True)
class Inputs:
    """What an optimizer builds its op from."""

    graph: Graph
    name: str
    variable: Node
    slots: list[Node]
    scalars: Mapping[str, Node]  # One for each field of the optimizer.
    gradient: list[Node]  # And then its indices, if it is sparse.

    @property
    def is_sparse(self) -> bool:
        return len(self.gradient) > 1

    def apply(self, optimizer: str, *inputs: Node) -> Node:
        op = f"Resource{'Sparse' if self.is_sparse else ''}Apply{optimizer}"
        return self.graph.op(op, self.variable, *self.slots, *inputs)


@dataclass(frozen=True)
class Optimizer:
    learning_rate: float

    def _slots(self) -> dict[str, float]:
        """The name and first value of each variable that it keeps, shaped like the trained one."""
        return {}

    def _build(self, given: Inputs) -> Node:
        raise NotImplementedError


@dataclass(frozen=True)
class SGD(Optimizer):
    def _build(self, given: Inputs) -> Node:
        rate, (gradient, *indices) = given.scalars["learning_rate"], given.gradient
        if given.is_sparse:
            return given.graph.op("ResourceScatterSub", given.variable, *indices, gradient * rate)
        return given.apply("GradientDescent", rate, gradient)


@dataclass(frozen=True)
class Momentum(Optimizer):
    _: KW_ONLY
    momentum: float = 0.9

    def _slots(self) -> dict[str, float]:
        return {"Momentum": 0.0}

    def _build(self, given: Inputs) -> Node:
        rate, momentum = given.scalars["learning_rate"], given.scalars["momentum"]
        return given.apply("Momentum", rate, *given.gradient, momentum)


@dataclass(frozen=True)
class Adagrad(Optimizer):
    _: KW_ONLY
    initial_accumulator: float = 0.1
    epsilon: float = 1e-10

    def _slots(self) -> dict[str, float]:
        return {"Adagrad": self.initial_accumulator}

    def _build(self, given: Inputs) -> Node:
        rate, epsilon = given.scalars["learning_rate"], given.scalars["epsilon"]
        return given.apply("AdagradV2", rate, epsilon, *given.gradient)


@dataclass(frozen=True)
class Adam(Optimizer):
    """Given indices, it leaves the moments of all other rows as they are."""

    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def _slots(self) -> dict[str, float]:
        return {"Adam": 0.0, "Adam_1": 0.0}

    def _build(self, given: Inputs) -> Node:
        graph = given.graph
        scalars = [given.scalars[name] for name in ("learning_rate", "beta1", "beta2", "epsilon")]
        # Counted within the step's own commit, so that concurrent steps each get their number.
        count = graph.variable(f"{given.name}/Adam_steps", np.int64, shape=())
        exists = graph.op("PerdureInitializeOnce", count, np.int64(0))
        counted = graph.op("AssignAddVariableOp", count, np.int64(1), after=[exists])
        steps = graph.op("Cast", count, DstT=given.variable._operation.dtype, after=[counted])
        powers = [graph.op("Pow", beta, steps) for beta in scalars[1:3]]
        op = "PerdureSparseApplyAdam" if given.is_sparse else "ResourceApplyAdam"
        return graph.op(op, given.variable, *given.slots, *powers, *scalars, *given.gradient)


@dataclass(frozen=True)
class Ftrl(Optimizer):
    _: KW_ONLY
    l1: float = 0.0
    l2: float = 0.0
    learning_rate_power: float = -0.5
    initial_accumulator: float = 0.1

    def _slots(self) -> dict[str, float]:
        return {"Ftrl": self.initial_accumulator, "Ftrl_1": 0.0}

    def _build(self, given: Inputs) -> Node:
        names = ("learning_rate", "l1", "l2", "learning_rate_power")
        return given.apply("Ftrl", *given.gradient, *(given.scalars[name] for name in names))
