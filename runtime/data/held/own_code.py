"""Telling the user's own modules from those that are installed, or that a library made up."""

import functools
import os
import site
import sys
import sysconfig

# Older releases of torch write such a module to a new temporary folder in each process.
GENERATED_PREFIX = "_remote_module_"
# `multiprocessing` gives the main module this second name, and the only one in a spawned child.
MAIN_ALIAS = "__mp_main__"


def is_installed(path: str) -> bool:
    return os.path.join(path, "").startswith(_installed_folders())


def is_own_module(name: object) -> bool:
    """One that is not imported here counts: its code came in a pickle."""
    package = str(name).partition(".")[0]
    if package in ("eventstore", "runtime", *sys.builtin_module_names):
        return False
    if package in ("__main__", MAIN_ALIAS):
        return True
    # By its package too, since `torch.compile` puts modules under `torch` from a cache folder.
    files = source_file(str(name)), source_file(package)
    return not (package.startswith(GENERATED_PREFIX) or any(map(is_installed, files)))


def source_file(module: str) -> str:
    # From its dict, since asking a lazy module for an attribute would import all of it.
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else ""


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    standard = sysconfig.get_path("stdlib")
    folders = [standard, *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(os.path.abspath(folder), "") for folder in folders)
