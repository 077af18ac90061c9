"""Small calls over one long-lived stream, several to a message when they queue.

gRPC spends far more on opening and closing a call than on a message. A carrier lasts as long as
its stream: when that breaks, each open call fails as its own unary call would have.
"""

import asyncio
import functools
import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

import grpc
from google.protobuf.message import DecodeError

from eventstore.hosting.environment import SystemClock
from eventstore.hosting.tasks import TaskGroup
from eventstore.status import Code, StatusError
from runtime.wire.calls import CARRY, FRAME_BYTES, STAMP_KEY, Metadata, from_grpc
from runtime.wire.client.retry import is_answer
from runtime.wire.pb.call_pb2 import Answers, Calls

IDLE_SECONDS = 30.0  # An open stream is pinged, which an idle client need not pay for.


class Reply(NamedTuple):
    data: bytes
    trailers: Metadata | None


class NotCarriedError(StatusError):
    """The server refused the stream, and saw none of its calls. It may be an older release."""


Outcome = Reply | StatusError


class Carrier(ABC):
    def __init__(self) -> None:
        self.is_open = True
        self._was_accepted = False
        self._ending: Callable[[], StatusError] = _closed
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._unsent: dict[int, Calls.Call] = {}
        self._cancelled: list[int] = []
        self._callers: dict[int, Callable[[Outcome], object]] = {}

    async def send(self, path: str, data: bytes, header: bytes, seconds: float) -> Reply:
        call = Calls.Call(number=next(self._numbers), path=path, request=data, header=header)
        try:
            outcome = await self._exchange(call, seconds)
        finally:
            self._withdraw(call.number)
        if isinstance(outcome, Reply):
            return outcome
        raise outcome or StatusError(Code.DEADLINE_EXCEEDED, "no answer came in time")

    @abstractmethod
    async def _exchange(self, call: Calls.Call, seconds: float) -> Outcome | None:
        """Enqueue the call, and wait so long for its outcome."""

    @abstractmethod
    def _wake_sender(self) -> None: ...

    def _enqueue(self, call: Calls.Call, tell: Callable[[Outcome], object]) -> None:
        with self._lock:
            if not self.is_open:
                raise self._ending()
            self._unsent[call.number], self._callers[call.number] = call, tell
        self._wake_sender()

    def _withdraw(self, number: int) -> None:
        with self._lock:
            was_open = self._callers.pop(number, None) is not None
            if was_sent := was_open and self._unsent.pop(number, None) is None:
                self._cancelled.append(number)
        if was_sent:
            self._wake_sender()

    def _next_frame(self) -> bytes:
        """Empty if there is nothing to send."""
        with self._lock:
            frame, self._cancelled, size = Calls(cancelled=self._cancelled), [], 0
            for call in self._unsent.values():
                frame.calls.append(call)
                if (size := size + len(call.request)) > FRAME_BYTES:
                    break
            for call in frame.calls:
                del self._unsent[call.number]
        return frame.SerializeToString()

    def _retire_if_idle(self) -> None:
        with self._lock:
            self.is_open &= bool(self._callers)

    def _received(self, data: bytes) -> None:
        frame, self._was_accepted = Answers.FromString(data), True
        replies = list(frame.replies)
        for answer in frame.answers:
            with self._lock:
                tell = self._callers.pop(answer.number, None)
            if tell is not None and answer.code:
                tell(StatusError(Code(answer.code), answer.message, dict(answer.payloads)))
            elif tell is not None:
                tell(Reply(replies[answer.reply], ((STAMP_KEY, answer.stamp),)))

    def _ended(self, failure: BaseException | None) -> None:
        error = from_grpc(failure) if isinstance(failure, grpc.RpcError) else _closed()
        kind, code = StatusError, Code.UNAVAILABLE if is_answer(error) else error.code
        if not self._was_accepted and (is_answer(error) or isinstance(failure, DecodeError)):
            kind = NotCarriedError
        self._ending = lambda: kind(code, error.message)
        with self._lock:
            self.is_open, callers, self._callers, self._unsent = False, self._callers, {}, {}
        self._wake_sender()
        for tell in callers.values():
            tell(self._ending())


def _closed() -> StatusError:
    return StatusError(Code.UNAVAILABLE, "the connection was closed")


class BlockingCarrier(Carrier):
    """Callers sleep on a lock each, so thousands of them cost no more than one."""

    def __init__(self, channel: Any, metadata: Metadata) -> None:
        super().__init__()
        self._has_work = threading.Event()
        stream = channel.stream_stream(CARRY)(self._frames(), metadata=metadata)
        threading.Thread(
            target=self._receive, args=(stream,), name="perdure-carrier", daemon=True
        ).start()

    async def _exchange(self, call: Calls.Call, seconds: float) -> Outcome | None:
        outcomes, pending = list[Outcome](), threading.Lock()

        def tell(outcome: Outcome) -> None:
            outcomes.append(outcome)
            pending.release()

        pending.acquire()
        self._enqueue(call, tell)
        return outcomes[0] if pending.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)) else None

    def _wake_sender(self) -> None:
        self._has_work.set()

    def _frames(self) -> Iterator[bytes]:
        while self.is_open:
            self._has_work.clear()
            if frame := self._next_frame():
                yield frame
            elif self.is_open and not self._has_work.wait(IDLE_SECONDS):
                self._retire_if_idle()

    def _receive(self, stream: Any) -> None:
        failure = None
        try:
            for data in stream:
                self._received(data)
        except (grpc.RpcError, DecodeError, ValueError) as error:
            failure = error
        finally:
            self._ended(failure)
            stream.cancel()


class AsyncCarrier(Carrier):
    def __init__(self, channel: Any, metadata: Metadata) -> None:
        super().__init__()
        self._has_work = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        stream = channel.stream_stream(CARRY)(self._frames(), metadata=metadata)
        self._receiving = TaskGroup(SystemClock()).start_for_callers(self._receive(stream))

    async def _exchange(self, call: Calls.Call, seconds: float) -> Outcome | None:
        outcome: asyncio.Future[Outcome | None] = self._loop.create_future()
        tell = functools.partial(_settle, outcome)
        self._enqueue(call, tell)
        timer = self._loop.call_later(seconds, tell, None)
        try:
            return await outcome
        finally:
            timer.cancel()

    def _wake_sender(self) -> None:
        self._has_work.set()

    async def _frames(self) -> AsyncIterator[bytes]:
        while self.is_open:
            self._has_work.clear()
            if frame := self._next_frame():
                yield frame
                continue
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    await self._has_work.wait()
            except TimeoutError:
                self._retire_if_idle()

    async def _receive(self, stream: Any) -> None:
        failure = None
        try:
            while isinstance(data := await stream.read(), bytes):
                self._received(data)
        except (grpc.RpcError, DecodeError, grpc.aio.BaseError) as error:
            failure = error
        finally:
            self._ended(failure)
            stream.cancel()


def _settle(future: asyncio.Future[Outcome | None], outcome: Outcome | None) -> None:
    if not future.done():
        future.set_result(outcome)
