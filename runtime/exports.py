"""Public names that load on first use, so that a server does not pay for its clients' imports."""

import importlib
from collections.abc import Callable, Container


def lazy_exports(package: str, names: Container[str], *modules: str) -> Callable[[str], object]:
    """A `__getattr__` for `package`, which tries its `modules` in order: put light ones first."""

    def find(name: str) -> object:
        for module in modules if name in names else ():
            if hasattr(loaded := importlib.import_module(module, package), name):
                return getattr(loaded, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
