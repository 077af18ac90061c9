"""Speaks `TCPStore`'s protocol on loopback, for the store of a round on the coordinator.

A stock client gives up on a broken connection, so its connection ends here, and its calls are held
through an outage. The protocol has no way to send an error: the relay logs one and hangs up.

A request is one byte for the query, and then its fields. Numbers are little-endian, and a string
or a list starts with its length in eight bytes.
"""

import asyncio
import functools
import logging
import struct
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from eventstore.hosting.environment import SystemClock
from eventstore.hosting.tasks import TaskGroup
from eventstore.status import Code, StatusError
from runtime.coordination.decide import checks
from runtime.coordination.torchrun.node import Node, Round
from runtime.errors import require
from runtime.wire.pb.store_pb2 import StoreRequest, StoreResponse

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
_GREETING = b"\0" + (0x3C85F7CE).to_bytes(4, "little")
_YES, _NO = b"\0", b"\1"  # For a wait, these mean over and cancelled.
_BATCH_BYTES = 128 << 10
_MAX_UNSENT_WRITES = 4096
_VALUES_WITH_WAIT_BYTES = 128 << 10
_LOST_ITEM_SECONDS = 10.0
# A client tries a closed port until it times out. An old round's stays open, to refuse it at once.
_PORTS_KEPT = 32

_number = struct.Struct("<q").pack


class _Write(NamedTuple):
    request: StoreRequest
    refuse: Callable[[StatusError], None]


class StoreRelay:
    """Some writes have no reply. Any later call on this node waits until those are durable."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.tasks = TaskGroup(SystemClock())
        self._servers: deque[asyncio.Server] = deque()
        self._unsent: deque[_Write] = deque()
        self._queued = self._written = 0
        self._progress = asyncio.Condition()

    async def open(self, current: Round, *, ends_with_round: bool) -> int:
        """A port that leads to this round's store alone. If so told, its waits end with it."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            sender = functools.partial(
                StoreRequest, node=current.member, ends_with_round=ends_with_round
            )
            self.tasks.start_for_callers(_Connection(self, sender, reader, writer).serve())

        self._servers.append(await asyncio.start_server(accept, LOOPBACK, 0, backlog=1024))
        if len(self._servers) > _PORTS_KEPT:
            self._servers.popleft().close()
        return int(self._servers[-1].sockets[0].getsockname()[1])

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        await self.tasks.close()

    async def write(self, write: _Write) -> None:
        self._unsent.append(write)
        self._queued += 1
        if self._queued == self._written + 1:
            self.tasks.start_for_callers(self._send_writes())
        if len(self._unsent) > _MAX_UNSENT_WRITES or write.request.ByteSize() > _BATCH_BYTES:
            await self.settle()

    async def settle(self) -> None:
        if self._written < (wanted := self._queued):
            async with self._progress:
                await self._progress.wait_for(lambda: self._written >= wanted)

    async def _send_writes(self) -> None:
        while self._unsent:
            batch = [self._unsent.popleft()]
            request = batch[0].request
            size = request.ByteSize()
            while self._unsent and _can_join(request, following := self._unsent[0].request):
                if (size := size + following.ByteSize()) > _BATCH_BYTES:
                    break
                request.MergeFrom(following)
                batch.append(self._unsent.popleft())
            try:
                await self.node.change(request)
            except StatusError as error:
                for write in batch:
                    write.refuse(error)
            async with self._progress:
                self._written += len(batch)
                self._progress.notify_all()


def _can_join(first: StoreRequest, second: StoreRequest) -> bool:
    return first.op == second.op == StoreRequest.SET and first.node == second.node


class _Connection:
    def __init__(
        self,
        relay: StoreRelay,
        request: Callable[..., StoreRequest],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._relay, self._request = relay, request
        self._reader, self._writer = reader, writer
        self._waiting: asyncio.Task[None] | None = None
        # A client's get or blocking pop is a wait and then a read, for which this is kept.
        self._waited: tuple[list[str], StoreResponse] | None = None

    async def serve(self) -> None:
        try:
            require(await self._read(len(_GREETING)) == _GREETING, "the caller is no TCPStore")
            while True:
                query = (await self._read(1))[0]
                require(query in _QUERIES, f"query {query} is not known. Upgrade Perdure.")
                reply = await _QUERIES[query](self)
                self._waited = None
                if reply:
                    self._writer.write(reply)
                    await self._writer.drain()
        except StatusError as error:
            self._refuse(error)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            self._stop_waiting()
            self._writer.close()

    def _refuse(self, error: StatusError) -> None:
        if error.code is not Code.ABORTED:  # Its round is over, which is told elsewhere.
            log.error("hanging up on a client of the store: %s", error)
        self._writer.close()

    # Fields

    async def _read(self, size: int) -> bytes:
        return await self._reader.readexactly(size)

    async def _integer(self) -> int:
        return int.from_bytes(await self._read(8), "little", signed=True)

    async def _size(self, what: str, limit: int) -> int:
        size = int.from_bytes(await self._read(8), "little")
        checks.require_room(what, size, limit, "Share it through a file.")
        return size

    async def _value(self) -> bytes:
        return await self._read(await self._size("bytes in one value", checks.MAX_VALUE_BYTES))

    async def _key(self) -> str:
        """Keys are text in the journal. A client's all start with a slash, and never with 0."""
        raw = await self._read(await self._size("bytes in one key", checks.MAX_KEY_BYTES))
        try:
            return raw.decode()
        except UnicodeDecodeError:
            return "\0" + raw.decode("latin-1")

    async def _keys(self) -> list[str]:
        return [await self._key() for _ in range(await self._size("keys", checks.MAX_KEYS))]

    # Calls

    async def _change(self, op: int, key: str, **fields: Any) -> StoreResponse:
        await self._relay.settle()
        return await self._relay.node.change(self._request(op=op, keys=[key], **fields))

    async def _ask(self, op: int, keys: Sequence[str] = (), number: int = 0) -> StoreResponse:
        await self._relay.settle()
        return await self._relay.node.read(self._request(op=op, keys=keys, number=number))

    async def _write(self, op: int, entries: Sequence[tuple[str, bytes]]) -> None:
        keys, values = [key for key, _ in entries], [value for _, value in entries]
        await self._relay.write(
            _Write(self._request(op=op, keys=keys, values=values), self._refuse)
        )

    def _begin_waiting(self, op: int, keys: list[str], number: int) -> None:
        """In the background, since the client cancels a wait when its own time runs out."""

        async def wait() -> None:
            try:
                self._waited = keys, await self._ask(op, keys, number)
                self._writer.write(_YES)
            except StatusError as error:
                self._refuse(error)

        self._stop_waiting()
        self._waiting = self._relay.tasks.start_for_callers(wait())

    def _stop_waiting(self) -> None:
        if self._waiting is not None:
            self._waiting.cancel()

    # Queries

    async def ping(self) -> bytes:
        return await self._read(4)

    async def set(self) -> None:
        await self._write(StoreRequest.SET, [(await self._key(), await self._value())])

    async def set_many(self) -> None:
        count = await self._size("keys", checks.MAX_KEYS)
        entries = [(await self._key(), await self._value()) for _ in range(count)]
        await self._write(StoreRequest.SET, entries)

    async def append(self) -> None:
        await self._write(StoreRequest.APPEND, [(await self._key(), await self._value())])

    async def push(self) -> None:
        await self._write(StoreRequest.PUSH, [(await self._key(), await self._value())])

    async def compare_and_set(self) -> bytes:
        """For a missing key, the stock store answers with what was expected."""
        key, expected, value = await self._key(), await self._value(), await self._value()
        reply = await self._change(
            StoreRequest.COMPARE_AND_SET, key, values=[value, expected], number=int(not expected)
        )
        return _string(value if reply.number else next(iter(reply.values), expected))

    async def add(self) -> bytes:
        key, by = await self._key(), await self._integer()
        return _number((await self._change(StoreRequest.ADD, key, number=by)).number)

    async def delete(self) -> bytes:
        return _number((await self._change(StoreRequest.DELETE, await self._key())).number)

    async def get(self) -> bytes:
        return await self._values([await self._key()])

    async def get_many(self) -> bytes:
        return await self._values(await self._keys())

    async def _values(self, keys: list[str]) -> bytes:
        if self._waited is not None and self._waited[0] == keys and self._waited[1].values:
            reply = self._waited[1]
        else:
            reply = await self._ask(StoreRequest.GET, keys)
        return b"".join(map(_string, reply.values))

    async def check(self) -> bytes:
        return _YES if (await self._ask(StoreRequest.CHECK, await self._keys())).number else _NO

    async def count(self) -> bytes:
        return _number((await self._ask(StoreRequest.COUNT)).number)

    async def list_keys(self) -> bytes:
        keys = (await self._ask(StoreRequest.LIST)).keys
        raw = (key[1:].encode("latin-1") if key[:1] == "\0" else key.encode() for key in keys)
        return _number(len(keys)) + b"".join(map(_string, raw))

    async def queue_length(self) -> bytes:
        return _number((await self._ask(StoreRequest.LENGTH, [await self._key()])).number)

    async def pop(self) -> bytes:
        key = await self._key()
        reply = await self._change(StoreRequest.POP, key)
        if self._waited is not None and self._waited[0] == [key] and self._waited[1].number:
            # Another client took what this one had waited for. It can no longer cancel.
            deadline = asyncio.get_running_loop().time() + _LOST_ITEM_SECONDS
            with suppress(TimeoutError):
                while not reply.number:
                    async with asyncio.timeout_at(deadline):
                        await self._ask(StoreRequest.WAIT_FOR_ITEM, [key])
                    reply = await self._change(StoreRequest.POP, key)
        return _number(reply.number) + b"".join(map(_string, reply.values))

    async def wait(self) -> None:
        self._begin_waiting(StoreRequest.WAIT, await self._keys(), _VALUES_WITH_WAIT_BYTES)

    async def barrier(self) -> bytes | None:
        key, size = await self._key(), await self._integer()
        if (await self._change(StoreRequest.ADD, key, number=1)).number >= size:
            return _YES
        self._begin_waiting(StoreRequest.WAIT_FOR_COUNT, [key], size)
        return None

    async def cancel_wait(self) -> bytes:
        self._stop_waiting()
        return _NO


def _string(data: bytes) -> bytes:
    return _number(len(data)) + data


_QUERIES: dict[int, Callable[[_Connection], Awaitable[bytes | None]]] = {
    1: _Connection.set,
    2: _Connection.compare_and_set,
    3: _Connection.get,
    4: _Connection.add,
    5: _Connection.check,
    6: _Connection.wait,
    7: _Connection.count,
    8: _Connection.delete,
    9: _Connection.append,
    10: _Connection.get_many,
    11: _Connection.set_many,
    12: _Connection.cancel_wait,
    13: _Connection.ping,
    14: _Connection.push,
    15: _Connection.pop,
    16: _Connection.queue_length,
    17: _Connection.list_keys,
    18: _Connection.barrier,
}
