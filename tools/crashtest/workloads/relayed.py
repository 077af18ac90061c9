"""A job as `ParameterServerStrategy` runs it, which reaches its parameter server by a relay."""

from collections.abc import Iterator
from random import Random

import numpy as np

from runtime.wire.addresses import parse_addresses
from runtime.wire.tensors import Array
from runtime.worker.relay import relaying_steps

from ..referee import BrokenPromiseError, expect
from ..stock_task import ANY_PORT, StockTask
from .base import CALL_SECONDS, Workload

_WEIGHTS = 1 << 15  # So many that even a short round prunes.
_STEPS_PER_READ = 5


class Trainer:
    """Its step has what one of Keras has: a read, a draw, a count that the worker needs before it
    can go on, a gradient, and a result that follows the update. It checks each of them.
    """

    def __init__(self, task: StockTask, size: int = _WEIGHTS) -> None:
        self.task, self.weights, self.draws = task, np.zeros(size, np.int64), list[float]()
        self.variables = task.variable(self.weights), task.variable(np.zeros((), np.int64))
        node = task.node
        nodes = [
            node("read", "ReadVariableOp", "weights"),
            node("before", "_Send", "read:value:0"),
            node("no_shape", "Const", value=np.zeros(0, np.int32)),
            node("draw", "RandomUniform", "no_shape:output:0", dtype=np.float64, seed=1),
            node("drawn", "_Send", "draw:output:0"),
            node("one", "Const", value=np.int64(1)),
            node("counting", "AssignAddVariableOp", "steps", "one:output:0"),
            node("counted", "ReadVariableOp", "steps", "^counting"),
            node("count", "_Send", "counted:value:0"),
            node("gradient", "_Recv"),
            node("update", "AssignAddVariableOp", "weights", "gradient:tensor:0", "^read"),
            node("updated", "ReadVariableOp", "weights", "^update"),
            node("after", "_Send", "updated:value:0"),
        ]
        task.register("step", ["weights", "steps"], nodes)

    def step(self, gradient: Array) -> None:
        task = self.task
        step_id, answer = task.begin("step", *self.variables)
        self._check(task.pull(step_id, "before"), self.weights, "before a step")
        expect(int(task.pull(step_id, "count")), len(self.draws) + 1, "the number of its step")
        if (drawn := float(task.pull(step_id, "drawn"))) in self.draws:
            raise BrokenPromiseError(f"a seeded op drew {drawn} a second time")
        task.offer(step_id, "gradient", gradient)
        self._check(task.pull(step_id, "after"), self.weights + gradient, "after a step")
        answer.result()
        task.clean_up(step_id)
        self.weights += gradient
        self.draws.append(drawn)

    def add(self, amounts: Array) -> None:
        """With an eager op, as a chief does between steps."""
        self.task.op("AssignAddVariableOp", self.variables[0], held := self.task.put(amounts))
        self.task.release(held)
        self.weights += amounts

    def check(self) -> None:
        weights, steps = map(self.task.read, self.variables)
        expect(int(steps), len(self.draws), "the count of its steps")
        self._check(weights, self.weights, "that it read")

    def _check(self, found: Array, wanted: Array, when: str) -> None:
        expect(np.flatnonzero(found != wanted).tolist(), [], f"the list of wrong weights {when}")


class Relayed(Workload):
    name = "relayed job"
    roles = ("worker",)
    pause_seconds = 0.1

    def open(self) -> None:
        task = self.resources.enter_context(StockTask())
        relay = relaying_steps(parse_addresses(self.address), ANY_PORT, max_outage=CALL_SECONDS)
        task.connect(task.enter(relay))
        self._trainer = Trainer(task)

    def run(self, client: int, random: Random) -> Iterator[None]:
        numbers = np.random.default_rng(random.getrandbits(64))
        while not self.finishing.is_set():
            self._trainer.step(numbers.integers(1, 1000, _WEIGHTS))
            if self.steps[client] % _STEPS_PER_READ == 0:
                self._trainer.add(numbers.integers(1, 1000, _WEIGHTS))
                self._trainer.check()
            yield

    def check_final_state(self) -> str:
        self._trainer.check()
        return f"{self.steps[0]:,} steps were each applied once, and none was sent twice"
