"""Giving each split its own state of the global generators of `random`, NumPy and torch.

Existing datasets draw from those, so seeding them is what makes augmentation repeat exactly.
Some take a seed from torch's `get_worker_info()`, so that goes with them.
"""

import importlib.util
import random
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

_TORCH_WORKER = "torch.utils.data._utils.worker"


class _States(NamedTuple):
    python: Any
    numpy: Any
    torch: Any  # None while torch has not been imported.
    worker_info: Any

    @classmethod
    def current(cls) -> "_States":
        torch = _torch_generator()
        info = getattr(sys.modules.get(_TORCH_WORKER), "_worker_info", None)
        return cls(random.getstate(), np.random.get_state(), torch and torch.get_state(), info)

    def install(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        if self.torch is not None:
            _torch_generator().set_state(self.torch)
        if (worker := sys.modules.get(_TORCH_WORKER)) is not None:
            vars(worker)["_worker_info"] = self.worker_info


class Generators:
    """While entered, the global generators are this object's. On exit they are the caller's."""

    def __init__(self) -> None:
        self._seed = 0
        self._dataset: Any = None
        self._ours: _States | None = None

    def __enter__(self) -> None:
        self._theirs = _States.current()
        if self._ours is not None:
            self._ours.install()
        if self._ours is None or self._ours.torch is None:
            self._seed_torch()
        if self._theirs.torch is None:
            sys.meta_path.insert(0, self)

    def __exit__(self, *exception: object) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        self._ours = _States.current()
        self._theirs.install()

    def seed(self, seed: int, dataset: Any = None) -> None:
        self._seed, self._dataset = seed, dataset
        random.seed(seed)
        # A third word, or NumPy would draw the very same numbers as `random`.
        np.random.seed([seed & 0xFFFFFFFF, seed >> 32, 1])
        self._seed_torch()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Seed torch at once if user code imports it part-way through a split."""
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            before = _States.current()
            execute(module)
            self._theirs = self._theirs._replace(torch=_States.current().torch)
            before.install()
            self._seed_torch()

        spec.loader.exec_module = execute_and_seed
        return spec  # type: ignore[no-any-return]

    def _seed_torch(self) -> None:
        if (generator := _torch_generator()) is not None:
            generator.manual_seed(self._seed)
        if (worker := sys.modules.get(_TORCH_WORKER)) is not None:
            # The only worker, since code that shares out its data by these must read all of it.
            vars(worker)["_worker_info"] = worker.WorkerInfo(
                id=0, num_workers=1, seed=self._seed >> 1, dataset=self._dataset
            )


def global_generators() -> list[Any]:
    """Those of `random`, NumPy and torch. Journaled pipelines name them by their places here."""
    return [vars(random)["_inst"], vars(np.random.mtrand)["_rand"], _torch_generator()]


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)
