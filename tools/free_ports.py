"""Ports for programs that cannot pick their own, or whose peers must know it beforehand."""

import socket
from contextlib import ExitStack

from runtime.wire.addresses import Address

_LOOPBACK = "127.0.0.1"


def free_addresses(count: int) -> list[Address]:
    """On loopback, and all different, since each is held until the last has been found."""
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server((_LOOPBACK, 0))) for _ in range(count)]
        return [Address(*probe.getsockname()) for probe in probes]
