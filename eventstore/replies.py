"""The table of replies, which gives a retried request its first answer.

It is reduced from events like any other state. Each client has a floor, below which the table no
longer knows what happened. Such a request is refused rather than applied a second time.
"""

import heapq
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from eventstore import journal_pb2 as pb
from eventstore.machine import Decision, Machine
from eventstore.status import REQUEST_FORGOTTEN, Code, StatusError

# Room for a coordinator's 65,536 tasks, or a dispatcher's loaders and workers together.
MAX_CLIENTS = 131_072
# Replay must evict what the live process evicted. So that number is journaled, and these are part
# of the journal format.
FIRST_CAPACITY = 16_384
MIN_ANSWER_BYTES = 16 << 20
ANSWER_BYTES_PER_CLIENT = 512
ANSWER_OVERHEAD_BYTES = 256


class RequestId(NamedTuple):
    client: int
    sequence: int
    oldest_open: int  # The lowest sequence number for which the client still waits.


@dataclass
class _Client:
    floor: int = 0
    answered: list[int] = field(default_factory=list)  # A heap of sequence numbers.


@dataclass
class ReplyTable:
    last_client: int = 0
    clients: OrderedDict[int, _Client] = field(default_factory=OrderedDict)
    answers: OrderedDict[tuple[int, int], pb.RequestAnswered] = field(default_factory=OrderedDict)
    size: int = 0
    capacity: int = 0  # In clients. 0 stands for the first.

    def first_answer(self, request: RequestId) -> pb.RequestAnswered | None:
        """The answer already given, or None if the request is new."""
        answer = self.answers.get((request.client, request.sequence))
        if answer is not None:
            return answer
        client = self.clients.get(request.client)
        if client is None or request.sequence < client.floor:
            raise StatusError(
                Code.FAILED_PRECONDITION,
                f"request {request.sequence} of client {request.client} is too old for this "
                "server to know whether it was applied, so it was not applied now. "
                "Check the state before sending it as a new request.",
                {REQUEST_FORGOTTEN: b""},
            )
        return None

    def keep(self, answer: pb.RequestAnswered) -> None:
        self.answers[answer.client, answer.sequence] = answer
        heapq.heappush(self.clients[answer.client].answered, answer.sequence)
        self.size += _size(answer)

    def raise_floor(self, client_id: int, floor: int) -> None:
        client = self.clients[client_id]
        client.floor = max(client.floor, floor)
        while client.answered and client.answered[0] < floor:
            self.size -= _size(self.answers.pop((client_id, heapq.heappop(client.answered))))


def _size(answer: pb.RequestAnswered) -> int:
    body = answer.error.ByteSize() if answer.HasField("error") else len(answer.reply)
    return body + ANSWER_OVERHEAD_BYTES


def _capture(table: ReplyTable) -> list[pb.ReplyTableSnapshot]:
    part = pb.ReplyTableSnapshot(
        last_client=table.last_client, capacity=table.capacity, answers=table.answers.values()
    )
    for client_id, client in table.clients.items():
        part.clients.add(client=client_id, floor=client.floor)
    return [part]


def _restore(parts: Iterator[pb.ReplyTableSnapshot]) -> ReplyTable:
    part = next(parts)
    table = ReplyTable(part.last_client, capacity=part.capacity)
    table.clients.update((client.client, _Client(client.floor)) for client in part.clients)
    for answer in part.answers:
        table.keep(answer)
    return table


# Runs beside the role's own machine, on every stream.
BOOKKEEPING = Machine("bookkeeping", ReplyTable, pb.ReplyTableSnapshot, _capture, _restore)


def register_client(table: ReplyTable) -> Decision[int]:
    client = table.last_client + 1
    # Said only once it matters, so that an earlier release can read a journal until then.
    is_full = len(table.clients) >= min(table.capacity or FIRST_CAPACITY, MAX_CLIENTS)
    event = pb.ClientRegistered(client=client, capacity=MAX_CLIENTS if is_full else 0)
    return Decision([event], client)


@BOOKKEEPING.applies(pb.ClientRegistered, lambda event: [f"client:{event.client}"])
def _client_registered(table: ReplyTable, event: pb.ClientRegistered) -> None:
    table.last_client = event.client
    table.clients[event.client] = _Client()
    table.capacity = event.capacity or table.capacity
    if len(table.clients) > (table.capacity or FIRST_CAPACITY):
        quietest, client = next(iter(table.clients.items()))
        table.raise_floor(quietest, max(client.answered, default=0) + 1)
        del table.clients[quietest]


@BOOKKEEPING.applies(pb.RequestAnswered, lambda event: [f"client:{event.client}"])
def _request_answered(table: ReplyTable, event: pb.RequestAnswered) -> None:
    table.clients.move_to_end(event.client)
    table.raise_floor(event.client, event.oldest_open)
    table.keep(event)
    # The newest answer stays whatever its size, since it is the likeliest to be asked for again.
    room = max(MIN_ANSWER_BYTES, table.capacity * ANSWER_BYTES_PER_CLIENT)
    while table.size > room and len(table.answers) > 1:
        client, sequence = next(iter(table.answers))
        table.raise_floor(client, sequence + 1)


BOOKKEEPING.notes(pb.ServerStarted)
BOOKKEEPING.notes(pb.ServerStopped)
