"""The entry point of `--rdzv-backend perdure`. Every torchrun loads it, so it imports nothing."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any


def handler_maker() -> Callable[[Any], Any]:
    return _make_handler


def _make_handler(parameters: Any) -> Any:
    # gRPC's own log repeats, as noise, what our errors say.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    return import_module("runtime.training.launch.handler").Handler(parameters)
