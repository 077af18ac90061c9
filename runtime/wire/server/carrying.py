"""The server's end of a stream that carries many calls. See `runtime.wire.client.carrier`."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import grpc
from google.protobuf.message import DecodeError

from eventstore.status import StatusError
from runtime.wire.calls import FRAME_BYTES, Context, short_message
from runtime.wire.pb.call_pb2 import Answers, Calls

_LARGE_FRAME_BYTES = 64 << 10
_LARGE_FRAMES_AT_ONCE = 8
_LONGEST_TURN_SECONDS = 0.25

# Gives a call's reply or error, and the stamp of the stream that answered. It never raises.
Answer = Callable[[Calls.Call], Awaitable[tuple[bytes | StatusError, bytes]]]


class Carrying:
    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self._turns = asyncio.Semaphore(_LARGE_FRAMES_AT_ONCE)

    async def serve(self, requests: object, context: Context) -> None:
        await _Stream(self, context).run()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Each stream copies its reply, so one that goes to thousands is sent a few at a time.

        A turn lapses, so that a slow reader holds up nobody.
        """
        await self._turns.acquire()
        is_held = True

        def release() -> None:
            nonlocal is_held
            if is_held:
                is_held = False
                self._turns.release()

        lapse = asyncio.get_running_loop().call_later(_LONGEST_TURN_SECONDS, release)
        try:
            yield
        finally:
            lapse.cancel()
            release()


class _Stream:
    def __init__(self, carrying: Carrying, context: Context) -> None:
        self._carrying, self._context = carrying, context
        self._open: dict[int, asyncio.Task[None]] = {}
        self._ready: deque[tuple[int, bytes | StatusError, bytes]] = deque()
        self._has_answers = asyncio.Event()

    async def run(self) -> None:
        await self._context.write(b"")
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(self._send())
            with suppress(DecodeError, grpc.aio.BaseError):  # The second as the server stops.
                while isinstance(data := await self._context.read(), bytes):
                    frame = Calls.FromString(data)
                    for call in frame.calls:
                        self._open[call.number] = tasks.create_task(self._answer(call))
                    for number in frame.cancelled:
                        if (task := self._open.pop(number, None)) is not None:
                            task.cancel()
            for task in (sending, *self._open.values()):
                task.cancel()

    async def _answer(self, call: Calls.Call) -> None:
        outcome, stamp = await self._carrying.answer(call)
        self._open.pop(call.number, None)
        self._ready.append((call.number, outcome, stamp))
        self._has_answers.set()

    async def _send(self) -> None:
        with suppress(Exception):  # The caller has left, which ends the reading as well.
            while await self._has_answers.wait():
                if any(_is_large(outcome) for _, outcome, _ in self._ready):
                    async with self._carrying.turn():
                        await self._context.write(self._next_frame())
                else:
                    await self._context.write(self._next_frame())

    def _next_frame(self) -> bytes:
        frame, size = Answers(), 0
        places: dict[bytes, int] = {}
        while self._ready:
            number, outcome, stamp = self._ready[0]
            if isinstance(outcome, StatusError):
                message, payloads = short_message(outcome), outcome.payloads
                frame.answers.add(
                    number=number, code=outcome.code, message=message, payloads=payloads
                )
            else:
                if outcome not in places:
                    if places and size + len(outcome) > FRAME_BYTES:
                        break
                    places[outcome], size = len(places), size + len(outcome)
                frame.answers.add(number=number, reply=places[outcome], stamp=stamp)
            self._ready.popleft()
        if not self._ready:
            self._has_answers.clear()
        frame.replies.extend(places)
        return frame.SerializeToString()


def _is_large(outcome: bytes | StatusError) -> bool:
    return isinstance(outcome, bytes) and len(outcome) > _LARGE_FRAME_BYTES
