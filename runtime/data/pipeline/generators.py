"""Giving each split its own state of the global generators of `random`, NumPy and torch.

Existing datasets draw from those, so seeding them is what makes augmentation repeat exactly.
"""

import importlib.util
import random
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np


class _States(NamedTuple):
    python: Any
    numpy: Any
    torch: Any  # None while torch has not been imported.

    @classmethod
    def current(cls) -> "_States":
        torch = _torch_generator()
        return cls(random.getstate(), np.random.get_state(), torch and torch.get_state())

    def install(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        if self.torch is not None:
            _torch_generator().set_state(self.torch)


class Generators:
    """While entered, the global generators are this object's. On exit they are the caller's."""

    def __init__(self) -> None:
        self._seed = 0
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

    def seed(self, seed: int) -> None:
        self._seed = seed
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


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)
