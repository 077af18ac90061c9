"""A proxy to Postgres, which can break the connection that carries a chosen commit."""

import enum

from runtime.tools.crashtest import proxy


class Fault(enum.Enum):
    LOSE_REQUEST = enum.auto()
    LOSE_REPLY = enum.auto()
    DELAY_REQUEST = enum.auto()  # It arrives only once the client has begun to send it again.


class Proxy(proxy.Proxy):
    def __init__(self, target_port):
        self.faults_injected = 0
        self._marker, self._fault, self._delayed = None, None, None
        super().__init__(("127.0.0.1", target_port))

    def strike(self, marker, fault):
        """Apply the fault to the next request that holds the marker."""
        self._marker, self._fault = marker, fault

    def _forward(self, data, direction, sink):
        if direction is proxy.Direction.REQUESTS and self._marker and self._marker in data:
            if self._fault is not None:
                self._inject(sink, data)
                raise ConnectionAbortedError
            self._deliver_delayed()
        super()._forward(data, direction, sink)

    def _inject(self, server, request):
        fault, self._fault = self._fault, None
        self.faults_injected += 1
        if fault is Fault.LOSE_REPLY:
            _exchange(server, request)
        elif fault is Fault.DELAY_REQUEST:
            self._delayed = server.dup(), request

    def _deliver_delayed(self):
        if self._delayed is not None:
            (server, request), self._delayed = self._delayed, None
            with server:
                _exchange(server, request)


def _exchange(server, request):
    """Send a request, and discard all up to Postgres's word that it has committed and is idle."""
    server.sendall(request)
    reply = b""
    while not reply.endswith(b"Z\0\0\0\5I") and (data := server.recv(1 << 20)):
        reply += data
