"""How a server process says that it is ready, and how it ends."""

import asyncio
import os
import signal
import time
from collections.abc import Coroutine
from types import FrameType
from typing import Any, NoReturn

import click

from runtime.processes import STOP_SECONDS, follow_parent
from runtime.wire.addresses import Address

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def end_on_request() -> None:
    """Make SIGTERM, Ctrl-C and a parent's death end the process cleanly."""
    for number in _STOP_SIGNALS:
        signal.signal(number, _exit_cleanly)
    follow_parent(_end_orphan)


def announce(role: str, address: Address) -> None:
    click.echo(f"serving {role} on {address}")


async def until_stopped(server: Coroutine[Any, Any, None]) -> None:
    """Run a server until it fails, or until a signal cancels it."""

    def stop() -> None:
        if not serving.cancelling():  # A second signal must not cut the clean-up short.
            serving.cancel()

    serving = asyncio.create_task(server)
    loop = asyncio.get_running_loop()
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
    await asyncio.wait([serving])
    for number in _STOP_SIGNALS:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_IGN)
    if not serving.cancelled():
        serving.result()


def _exit_cleanly(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(0)


def _end_orphan() -> None:
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)
