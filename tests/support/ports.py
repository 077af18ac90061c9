"""Ports that stay free until the test binds them, and while its server is down."""

import socket
import threading
from contextlib import suppress

_LOOPBACK = "127.0.0.1"
# Below the range from which Linux serves a bind to port 0 and an outgoing connection.
_FIRST, _END, _BLOCK = 10_000, 32_000, 100


def _listen(port):
    with suppress(OSError):
        return socket.create_server((_LOOPBACK, port))


def _unused_ports():
    """Each port once. A process owns a block for as long as it listens on the block's first."""
    claims = []
    for first in range(_FIRST, _END, _BLOCK):
        if claim := _listen(first):
            claims.append(claim)
            for port in range(first + 1, first + _BLOCK):
                if probe := _listen(port):
                    probe.close()
                    yield port
    raise RuntimeError(f"the tests have used up the ports from {_FIRST} to {_END}")


_ports, _lock = _unused_ports(), threading.Lock()


def free_address():
    with _lock:
        return f"{_LOOPBACK}:{next(_ports)}"
