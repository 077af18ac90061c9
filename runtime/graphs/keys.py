"""Rendezvous keys, which name a tensor on its way from one device to another."""

import functools
import re
from typing import NamedTuple

from runtime.errors import invalid, quoted

# The payload by which a stock master knows that a worker has lost what it had.
WORKER_POSSIBLY_RESTARTED = (
    "type.googleapis.com/tensorflow.distributed_runtime.WorkerPossiblyRestarted"
)

CONTEXT_PREFIX = "context-"  # Begins the handle of a session that is an eager context.

_KEY = re.compile(r"(/[^;]{1,255});([0-9a-fA-F]{1,16});(/[^;]{1,255});([^;]{1,4096});0:0")


class Key(NamedTuple):
    source: str
    incarnation: int  # The source's, unsigned.
    destination: str
    name: str

    def __str__(self) -> str:
        return f"{self.source};{self.incarnation:016x};{self.destination};{self.name};0:0"


@functools.lru_cache(maxsize=4096)
def parse_key(text: str) -> Key:
    match = _KEY.fullmatch(text)
    if match is None:
        raise invalid(
            f"{quoted(text)} is not a rendezvous key. Write it like "
            "SOURCE_DEVICE;INCARNATION_IN_HEX;DESTINATION_DEVICE;NAME;0:0."
        )
    return Key(match[1], int(match[2], 16), match[3], match[4])
