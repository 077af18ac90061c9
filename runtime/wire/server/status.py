"""A live server's account of itself."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from eventstore.status import StatusError
from runtime.wire.pb.status_pb2 import Status
from runtime.wire.server.rpc import RpcServer

T = TypeVar("T")

MAX_ROWS = 10_000


def first_rows(rows: Iterable[T]) -> Iterator[T]:
    return itertools.islice(rows, MAX_ROWS)


async def status_of(server: RpcServer[Any]) -> Status:
    host = server.host
    status = Status(
        role=host.machine.role,
        stream=host.stream,
        owner=host.claim.owner,
        epoch=host.claim.epoch,
        position=host.stamp().position,
    )
    for describe in list(server.describers.values()):
        with suppress(StatusError):  # A guest on our port may be starting, or have stopped.
            status.MergeFrom(await describe())
    try:
        host.check_serving()
    except StatusError as error:
        status.trouble = error.message
    return status
