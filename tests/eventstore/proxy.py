"""A TCP proxy on loopback, which can break the connection that carries a chosen commit."""

import enum
import select
import socket
import threading
from contextlib import suppress


class Fault(enum.Enum):
    LOSE_REQUEST = enum.auto()
    LOSE_REPLY = enum.auto()
    DELAY_REQUEST = enum.auto()  # It arrives only once the client has begun to send it again.


class Proxy:
    def __init__(self, target_port):
        self._target = "127.0.0.1", target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.faults_injected = 0
        self._marker, self._fault, self._delayed = None, None, None
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def strike(self, marker, fault):
        """Apply the fault to the next request that holds the marker."""
        self._marker, self._fault = marker, fault

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 20)
                if not data:
                    return
                if source is client and self._marker and self._marker in data:
                    if self._fault is not None:
                        self._inject(server, data)
                        return
                    self._deliver_delayed()
                (server if source is client else client).sendall(data)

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
