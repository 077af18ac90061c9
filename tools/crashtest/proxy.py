"""A proxy on this machine, which can hold up and cut the connections that it carries."""

import enum
import select
import socket
import threading
import time
from contextlib import suppress

from eventstore.closing import Closing

Endpoint = tuple[str, int] | str  # A host and port, or the path of a Unix socket.


class Direction(enum.Enum):
    REQUESTS = enum.auto()
    REPLIES = enum.auto()


class Proxy(Closing):
    def __init__(self, target: Endpoint | None = None, listen: Endpoint = ("127.0.0.1", 0)) -> None:
        self.target = target  # For new connections. While it is None, they are hung up on.
        self.delay_seconds = 0.0  # Added to each crossing.
        self.is_holding = False  # Whether `hold` has caught something.
        family = socket.AF_UNIX if isinstance(listen, str) else socket.AF_INET
        self._listener = socket.create_server(listen, family=family)
        self._clients: set[socket.socket] = set()
        self._held: Direction | None = None
        self._changed = threading.Condition()
        threading.Thread(target=self._accept, name="proxy", daemon=True).start()

    @property
    def port(self) -> int:
        return int(self._listener.getsockname()[1])

    def hold(self, direction: Direction) -> None:
        """Stall each connection at the next bytes that go this way, until `release` or `cut`."""
        with self._changed:
            self._held = direction

    def release(self) -> None:
        with self._changed:
            self._held, self.is_holding = None, False
            self._changed.notify_all()

    def cut(self) -> None:
        """Close every connection. What was held is lost."""
        with self._changed:
            while self._clients:
                with suppress(OSError):
                    self._clients.pop().shutdown(socket.SHUT_RDWR)
            self.release()

    def close(self) -> None:
        self.target = None
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client:
            with self._changed:
                self._clients.add(client)
            if (target := self.target) is not None:
                with suppress(OSError), _connect(target) as server:
                    self._relay(client, server)
            with self._changed:
                self._clients.discard(client)

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        poller = select.poll()
        for end in (client, server):
            poller.register(end, select.POLLIN)
            if end.family != socket.AF_UNIX:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        routes = {
            client.fileno(): (client, server, Direction.REQUESTS),
            server.fileno(): (server, client, Direction.REPLIES),
        }
        while True:
            for descriptor, _ in poller.poll():
                source, sink, direction = routes[descriptor]
                data = source.recv(1 << 16)
                if not (data and self._may_pass(client, direction)):
                    return
                self._forward(data, direction, sink)

    def _may_pass(self, client: socket.socket, direction: Direction) -> bool:
        with self._changed:
            while self._held is direction and client in self._clients:
                self.is_holding = True
                self._changed.wait()
            return client in self._clients

    def _forward(self, data: bytes, direction: Direction, sink: socket.socket) -> None:
        """An `OSError` from here ends the connection."""
        if self.delay_seconds:
            time.sleep(self.delay_seconds)
        sink.sendall(data)


def _connect(target: Endpoint) -> socket.socket:
    if not isinstance(target, str):
        return socket.create_connection(target)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(target)
    except OSError:
        connection.close()
        raise
    return connection
