"""Runs a trainer's script as Python would: `bootstrap.py [--spare FD] [-m] SCRIPT ARGUMENT…`.

It also writes an uncaught exception where the agent looks for one, and ends with the agent. A
spare does the slow imports, and then reads from FD whom it replaces. This file is run by its path
and imports nothing of ours, since the script's folder may have a `runtime` of its own.
"""

import ast
import ctypes
import faulthandler
import gc
import importlib
import importlib.machinery
import json
import os
import runpy
import signal
import sys
import time
import traceback
import types
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

WARM_NAME = "perdure-spare"  # As `top` shows one that has done its imports.
_NAME = Path("/proc/self/comm")
_PR_SET_PDEATHSIG = 1
# The first optimizer imports the first of these, which takes seconds.
_ALWAYS_NEEDED = ("torch._dynamo", "runtime.training.job", "runtime.data.loader.loader")


def main(arguments: list[str]) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if arguments[0] == "--spare":
        _import_ahead(None if arguments[2] == "-m" else Path(arguments[2]))
        arguments = _wait_for_rank(int(arguments[1]))
    faulthandler.enable()  # So that a crash in native code shows where the script was.
    try:
        _run(arguments)
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename == __file__:
            trace = trace.tb_next
        _record(error.with_traceback(trace))
        sys.excepthook(type(error), error, trace)
        sys.exit(1)


def _import_ahead(script: Path | None) -> None:
    with suppress(Exception):
        importlib.import_module("runtime.data.local.starting").start_ahead()
    for name in (*_ALWAYS_NEEDED, *(_installed_imports(script) if script else ())):
        with suppress(Exception):  # The script will meet the error itself, and show it.
            importlib.import_module(name)
    gc.freeze()


def _installed_imports(script: Path) -> Iterator[str]:
    """Those at its very top. What follows any other code may depend on that, or on the rank."""
    with suppress(OSError, SyntaxError, ValueError):
        for statement in ast.parse(script.read_bytes()).body:
            match statement:
                case ast.Import(names):
                    modules = [alias.name for alias in names]
                case ast.ImportFrom(str(module), _, 0):
                    modules = [module]
                case ast.Expr(ast.Constant()):
                    continue
                case _:
                    return
            for module in modules:
                top, folder = module.partition(".")[0], str(script.resolve().parent)
                if importlib.machinery.PathFinder.find_spec(top, [folder]) is None:
                    yield module


def _wait_for_rank(descriptor: int) -> list[str]:
    usual_name = _NAME.read_text().strip()
    _NAME.write_text(WARM_NAME)
    with open(descriptor, "rb") as pipe:
        if not (line := pipe.readline()):
            os._exit(0)
    _NAME.write_text(usual_name)
    orders = json.loads(line)
    os.environ.update(orders["environment"])
    for number, path in enumerate(orders["logs"], 1):
        if path:
            with open(path, "ab") as file:
                os.dup2(file.fileno(), number)
    return list(orders["arguments"])


def _run(arguments: list[str]) -> None:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    if arguments[0] == "-m":
        sys.argv = ["-m", *arguments[2:]]
        sys.path.insert(0, os.getcwd())
        runpy._run_module_as_main(arguments[1])  # type: ignore[attr-defined]
        return
    sys.argv, script = arguments, Path(arguments[0])
    sys.path.insert(0, str(script.resolve().parent))
    module.__file__ = str(script.absolute())
    exec(compile(script.read_bytes(), module.__file__, "exec"), vars(module))


def _record(error: Exception) -> None:
    """In the form of torch's `@record`."""
    details = {
        "py_callstack": "".join(traceback.format_exception(error)),
        "timestamp": str(int(time.time())),
    }
    message = {"message": f"{type(error).__name__}: {error}", "extraInfo": details}
    with suppress(OSError, KeyError):
        Path(os.environ["TORCHELASTIC_ERROR_FILE"]).write_text(json.dumps({"message": message}))


if __name__ == "__main__":
    _this_module = sys.modules["__main__"]  # Kept alive once the script has taken its name.
    main(sys.argv[1:])
