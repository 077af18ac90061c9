"""Keeps heavy work off the event loop, without paying for a thread where it is light.

Work starts on the loop with a small budget of bytes. Whatever reads or allocates spends from it
first. If that runs out, the work starts again on a thread, so it must have no effects.
"""

import asyncio
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from runtime.wire.tensors import DType, checked_bytes

T = TypeVar("T")

LOOP_BUDGET_BYTES = 1 << 20
NODE_BYTES = 2048  # What running any node costs, however small its tensors.


class TooHeavyError(Exception):
    """This is too much for the event loop."""


class _Budget(threading.local):
    left = math.inf


_budget = _Budget()


def spend(size: int) -> None:
    _budget.left -= size
    if _budget.left < 0:
        raise TooHeavyError


def leave_the_loop() -> None:
    """For work that may block, however little it does."""
    spend(LOOP_BUDGET_BYTES + 1)


def claim(dtype: DType, shape: Sequence[int]) -> None:
    """Call before making a tensor that may be larger than the inputs that it is made from."""
    spend(checked_bytes(dtype, shape))


def on_loop(work: Callable[..., T], *arguments: Any) -> T:
    """Raises `TooHeavyError` rather than take long."""
    _budget.left = LOOP_BUDGET_BYTES
    try:
        return work(*arguments)
    finally:
        _budget.left = math.inf


def on_thread(work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(None, quietly(work), *arguments)


async def wherever_fits(work: Callable[..., T], *arguments: Any) -> T:
    try:
        return on_loop(work, *arguments)
    except TooHeavyError:
        pass
    return await on_thread(work, *arguments)


def quietly(work: Callable[..., T]) -> Callable[..., T]:
    """For whatever runs kernels: an overflow or a NaN is a result like any other."""

    def run(*arguments: Any) -> T:
        with np.errstate(all="ignore"):
            return work(*arguments)

    return run
