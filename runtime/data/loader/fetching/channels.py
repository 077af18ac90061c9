"""A loader's connections to data workers."""

import threading
import time
from contextlib import closing

from runtime.data.methods import GIVE_PROGRAM, READ
from runtime.processes import keep_freed_memory
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.dialing import Dialer
from runtime.wire.client.links import Link, Stream
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as pb

_MAX_IDLE = 256
_GIVING_SECONDS = 2.0
_OPTIONS = [
    # Left to itself, gRPC grows each stream's buffer far past any prefetch allowance.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.max_frame_size", 1 << 20),
    ("SingleThreadedUnaryStream", 1),
]


class Channels:
    def __init__(self, dialer: Dialer, withheld: pb.GiveProgramRequest) -> None:
        keep_freed_memory()
        self._dialer, self._withheld = dialer, withheld
        self._links: dict[tuple[str, int], Link] = {}
        self._lock = threading.Lock()
        self._giving: dict[str, threading.Lock] = {}
        self._given_at: dict[str, float] = {}

    def read(self, address: str, request: pb.ReadRequest) -> Stream:
        window = 2 << 20 if request.chunk_bytes > 512 << 10 else 128 << 10
        with self._lock:
            options = [*_OPTIONS, ("grpc.http2.lookahead_bytes", window)]
            link = self._links.pop((address, window), None) or Link(self._dialer, address, options)
            self._links[address, window] = link
            if len(self._links) > _MAX_IDLE:
                self._links.pop(next(iter(self._links))).close()
        return link.stream(READ, request)

    def give_program(self, address: str, lacked_at: float) -> None:
        """Many reads learn at once that a worker lacks it, and one of them sends it."""
        with self._giving.setdefault(address, threading.Lock()):
            if self._given_at.get(address, 0.0) < lacked_at:
                addresses, dialer = parse_addresses(address), self._dialer
                peer = Peer("data worker", addresses, max_outage=_GIVING_SECONDS, dialer=dialer)
                with closing(peer):
                    peer.call(GIVE_PROGRAM, self._withheld)
                self._given_at[address] = time.monotonic()

    def close(self) -> None:
        with self._lock:
            while self._links:
                self._links.popitem()[1].close()
