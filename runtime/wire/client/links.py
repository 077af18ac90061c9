"""The connections to one address, and single tries on them.

A dead server must be given up in seconds, and a slow call never. Pings cannot tell the two apart,
because a ping queues behind the call's own bytes. So there are two kinds of try:

- A *timed* try has a deadline, on a connection that is pinged. It costs nothing, and suits small
  messages. One that runs out of time is repeated as the other kind. Those of our own clients share
  one stream, a `Carrier`, where the server takes it.
- A *probed* try has no deadline. While it is open, a thread asks for the server's health on the
  pinged connection, and ends the try if no good answer comes.
"""

import asyncio
import enum
import math
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1.health_pb2 import HealthCheckResponse

from eventstore.hosting.tasks import is_cancelling
from eventstore.status import Code, StatusError
from runtime.wire.calls import (
    CHECK_HEALTH,
    HEADER_KEY,
    Method,
    Req,
    Resp,
    from_grpc,
    metadata_value,
)
from runtime.wire.client import dialing
from runtime.wire.client.carrier import (
    AsyncCarrier,
    BlockingCarrier,
    Carrier,
    NotCarriedError,
    Reply,
)
from runtime.wire.client.dialing import Channel, Dialer, Options
from runtime.wire.client.retry import is_answer, is_timeout, is_unreachable

T = TypeVar("T")

# For a small call's answer. Pings find a frozen server sooner; this finds one whose code hangs.
TRY_SECONDS = 15.0
LARGE_BYTES = 256 << 10
PROBE_SECONDS = 1.0
_LONGEST_PROBE_PAUSE_SECONDS = 10.0
_REDIAL_SECONDS = 1.0


class Watch(enum.Enum):
    """How a try would notice that its server has gone. Each way has a connection of its own."""

    TIMED = dialing.WATCHFUL
    PROBED = dialing.PATIENT
    UNWATCHED = dialing.UNHURRIED  # For a server that may be a stock one.


class Try(NamedTuple):
    path: str
    data: bytes
    watch: Watch
    seconds: float = math.inf
    metadata: tuple[tuple[str, Any], ...] = ()


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that blocks instead of suspending, and so needs no event loop."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    work.close()
    raise RuntimeError(f"{work} tried to suspend")


class Link:
    """For blocking callers, and safe to share between threads. Connections open on first use."""

    _carrier_kind: Callable[[Any, Any], Carrier] | None = BlockingCarrier

    def __init__(self, dialer: Dialer, address: object, options: Options = ()) -> None:
        self.is_healthy = False  # By the last probe.
        self._is_closed = False
        self._dialer, self._address, self._options = dialer, address, options
        self._lock = threading.Lock()
        self._channels: dict[Watch, Any] = {}
        self._carrier: Carrier | None = None
        self._may_carry = True  # Until the server refuses, and again once it has been away.
        self._redial_at: float | None = None  # While no connection can be made.
        self._slow_paths: set[str] = set()  # From a time-out until the next small answer.
        self._probed_tries = 0  # That are open.
        self._answers = 0  # To probed tries.
        self._is_prober_running = False
        self._has_probed = False  # Since a try last failed.

    def watch_for(self, method: Method[Any, Any], data: bytes) -> Watch:
        is_slow = method.is_slow or method.path in self._slow_paths
        return Watch.PROBED if is_slow or len(data) > LARGE_BYTES else Watch.TIMED

    async def send(self, attempt: Try) -> Reply:
        with self._trying(attempt):
            if (reply := await self._carry(attempt)) is None:
                stub = self._channel(attempt.watch).unary_unary(attempt.path)
                reply = await self._invoke(stub, attempt.data, self._call_options(attempt))
        if len(reply.data) <= LARGE_BYTES:
            self._slow_paths.discard(attempt.path)
        return reply

    def stream(self, method: Method[Req, Any], request: Req) -> "Stream":
        data = request.SerializeToString()
        return Stream(self, Try(method.path, data, self.watch_for(method, data)))

    def disconnect(self) -> None:
        """End the tries in progress. The next one dials afresh."""
        for watch in Watch:
            self._hang_up(watch)

    def close(self) -> None:
        self._is_closed = True
        self.disconnect()

    # Connections

    def _channel(self, watch: Watch) -> Any:
        with self._lock:
            if self._is_closed:
                raise ValueError("the link is closed")
            if watch not in self._channels:
                self._channels[watch] = self._dial((*watch.value, *self._options))
            return self._channels[watch]

    def _hang_up(self, watch: Watch) -> None:
        with self._lock:
            channel = self._channels.pop(watch, None)
            if watch is Watch.TIMED:
                self._carrier = None
        if channel is not None:
            self._close_channel(channel)

    def _dial(self, options: Options) -> Any:
        return self._dialer.channel(self._address, options)

    def _close_channel(self, channel: Any) -> None:
        channel.close()

    # Tries

    async def _carry(self, attempt: Try) -> Reply | None:
        """None if the try needs a call of its own."""
        header = metadata_value(attempt.metadata, HEADER_KEY)
        kind = self._carrier_kind if self._may_carry else None
        if kind is None or header is None or attempt.watch is not Watch.TIMED:
            return None
        channel = self._channel(Watch.TIMED)
        with self._lock:
            if (carrier := self._carrier) is None or not carrier.is_open:
                carrier = self._carrier = kind(channel, self._dialer.metadata)
        try:
            return await carrier.send(attempt.path, attempt.data, header, attempt.seconds)
        except NotCarriedError:
            self._may_carry = False
            return None

    def _call_options(self, attempt: Try) -> dict[str, Any]:
        timeout = None if attempt.seconds == math.inf else attempt.seconds
        return {"timeout": timeout, "metadata": (*attempt.metadata, *self._dialer.metadata)}

    async def _invoke(self, stub: Any, data: bytes, options: dict[str, Any]) -> Reply:
        reply, call = stub.with_call(data, **options)
        return Reply(reply, call.trailing_metadata())

    @contextmanager
    def _trying(self, attempt: Try) -> Iterator[None]:
        """Watch a try, learn from how it ends, and translate its error."""
        if is_probed := attempt.watch is Watch.PROBED:
            self._begin_probing()
        began = time.monotonic()
        try:
            yield
        except (grpc.RpcError, StatusError) as failure:
            error = failure if isinstance(failure, StatusError) else from_grpc(failure)
            if is_answer(error):
                self._slow_paths.discard(attempt.path)
                self._redial_at = None
            else:
                self._failed(attempt, error, began)
            raise error from None
        except (ValueError, grpc.aio.UsageError):  # gRPC's words for a closed channel.
            raise StatusError(Code.UNAVAILABLE, "the connection was closed") from None
        else:
            self._answers += is_probed
            self._redial_at = None
        finally:
            if is_probed:
                with self._lock:
                    self._probed_tries -= 1

    def _failed(self, attempt: Try, error: StatusError, began: float) -> None:
        self._has_probed, self._may_carry, now = False, True, time.monotonic()
        if is_timeout(error):
            self._slow_paths.add(attempt.path)
            if not self._probed_tries:
                # That one may lead to a frozen process, while probes would reach its successor.
                self._hang_up(Watch.PROBED)
        if not is_unreachable(error):
            self._redial_at = None
        elif self._redial_at is None:
            # Once a name has failed to resolve, gRPC may not look again for two minutes. Dialing
            # a silent host is slow and holds up the search for a standby, so that is done less.
            self._redial_at = now + _REDIAL_SECONDS + 2 * (now - began)
        elif now >= self._redial_at:
            self._redial_at = None
            self._hang_up(attempt.watch)

    # Probes

    def _begin_probing(self) -> None:
        with self._lock:
            self._probed_tries += 1
            is_running, self._is_prober_running = self._is_prober_running, True
        if not is_running:
            threading.Thread(target=self._probe, name="perdure-probe", daemon=True).start()

    def _probe(self) -> None:
        """Ask whenever tries have gone unanswered for a while, and end once none is open."""
        if not self._has_probed:
            # So that both connections lead to one process, if the address later leads to another.
            self._has_probed = self.is_healthy = self._ask_health()
        answers, waited = self._answers, 0.0
        while True:
            pause = min(max(PROBE_SECONDS, waited / 10), _LONGEST_PROBE_PAUSE_SECONDS)
            time.sleep(pause)
            answers, waited = self._answers, waited + pause if answers == self._answers else 0
            with self._lock:
                if not self._probed_tries:
                    self._is_prober_running = False
                    return
            if waited:
                self.is_healthy = self._ask_health()
                if not self.is_healthy and answers == self._answers:
                    self._give_up()

    def _ask_health(self) -> bool:
        try:
            check = self._probe_channel().unary_unary(CHECK_HEALTH.path)
            health = HealthCheckResponse.FromString(check(b"", timeout=TRY_SECONDS))
        except grpc.RpcError as failure:
            return is_answer(from_grpc(failure))
        except (ValueError, DecodeError):
            return False
        return health.status == HealthCheckResponse.SERVING

    def _probe_channel(self) -> Any:
        return self._channel(Watch.TIMED)

    def _give_up(self) -> None:
        self.disconnect()


class CrowdedLink(Link):
    """For very many threads that all wait, as a process's agents may.

    In a blocking gRPC call each thread polls by itself, and thousands of them fill a machine.
    These sleep, while one thread polls for the whole channel.
    """

    async def _invoke(self, stub: Any, data: bytes, options: dict[str, Any]) -> Reply:
        done = threading.Event()
        call = stub.future(data, **options)
        try:
            call.add_done_callback(lambda _: done.set())
            done.wait()
        finally:
            call.cancel()  # Does nothing unless the wait was interrupted.
        return Reply(call.result(), call.trailing_metadata())


class BorrowedLink(CrowdedLink):
    """On a channel that stays its owner's, and so is neither probed nor closed.

    It may be plaintext for all we know, so it never carries the token's pass.
    """

    _carrier_kind = None  # A stream would outlive us there.

    def __init__(self, channel: Channel) -> None:
        super().__init__(dialing.PLAINTEXT, None)
        self._borrowed = channel

    def _dial(self, options: Options) -> Any:
        return self._borrowed

    def _close_channel(self, channel: Any) -> None:
        pass

    def _probe(self) -> None:
        pass


class AsyncLink(Link):
    """For the tasks of one event loop."""

    _carrier_kind = AsyncCarrier

    def __init__(self, dialer: Dialer, address: object) -> None:
        super().__init__(dialer, address)
        self._probes = Link(dialer, address)

    def close(self) -> None:
        super().close()
        self._probes.close()

    def _dial(self, options: Options) -> Any:
        self._loop = asyncio.get_running_loop()
        return self._dialer.aio_channel(self._address, options)

    def _close_channel(self, channel: Any) -> None:
        run_blocking(channel.close())  # With no grace period, it waits for nothing.

    async def _invoke(self, stub: Any, data: bytes, options: dict[str, Any]) -> Reply:
        call = stub(data, **options)
        try:
            reply = await call
        except asyncio.CancelledError:
            if is_cancelling():
                raise
            raise StatusError(Code.UNAVAILABLE, "the connection was closed") from None
        return Reply(reply, await call.trailing_metadata() if options["metadata"] else None)

    def _probe_channel(self) -> Any:
        return self._probes._channel(Watch.TIMED)

    def _give_up(self) -> None:
        self._probes.disconnect()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.disconnect)


class Stream:
    """The frames that answer one try. Any thread may cancel it."""

    def __init__(self, link: Link, attempt: Try) -> None:
        self._link, self._attempt = link, attempt
        self._is_cancelled = False
        self._call: Any = None

    def __iter__(self) -> Iterator[bytes]:
        link, attempt = self._link, self._attempt
        with link._trying(attempt):
            stub = link._channel(attempt.watch).unary_stream(attempt.path)
            self._call = stub(attempt.data, **link._call_options(attempt))
            if self._is_cancelled:
                self._call.cancel()
            yield from self._call

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._call is not None:
            self._call.cancel()


async def try_once(
    dialer: Dialer, address: str, method: Method[Req, Resp], request: Req, seconds: float
) -> bool:
    """Make a call that may fail, on a connection of its own. Says whether it succeeded."""
    link = AsyncLink(dialer, address)
    try:
        await link.send(Try(method.path, request.SerializeToString(), Watch.UNWATCHED, seconds))
    except StatusError:
        return False
    finally:
        link.close()
    return True
