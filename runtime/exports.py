"""Public names that load on first use, so that a server does not pay for its clients' imports."""

import importlib
from collections.abc import Callable


def lazy_exports(package: str, **modules: str) -> Callable[[str], object]:
    """A `__getattr__` for `package`, given the relative module that defines each name."""

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(modules[name], package), name)

    return find
