"""Stands in for gRPC, under the real `Peer` and `RpcServer`. It loses, delays and repeats."""

import asyncio
from collections import defaultdict
from types import SimpleNamespace
from typing import NamedTuple

import grpc

from tests.simulation.processes import Signal
from tests.simulation.weather import strikes

SILENCE_SECONDS = 1.0  # After which pings or probes would have ended any try.
COPY_DELAYS = [0.005, 0.1, 5]  # A copy comes within one of these many seconds.


class Reply(NamedTuple):
    code: grpc.StatusCode
    body: bytes | str  # For an error, its message.
    trailers: tuple = ()


_RESET = Reply(grpc.StatusCode.UNAVAILABLE, "the connection was reset")
_REFUSED = Reply(grpc.StatusCode.UNAVAILABLE, "failed to connect")
_SILENCE = Reply(grpc.StatusCode.DEADLINE_EXCEEDED, "no answer")


class Network:
    def __init__(self, world):
        self._world, self._scheduler = world, world.scheduler
        self.checker = world.checker
        self.listeners = defaultdict(list)  # By address.
        self._random = self._scheduler.random("network")

    def server(self, handlers=(), **options):
        return _Server(self, self._scheduler.process, handlers)

    def channel(self, address, *options, **more):
        return _Channel(self, self._scheduler, address, _BlockingStub)

    def async_channel(self, address, *options, **more):
        return _AsyncChannel(self, self._scheduler, address, _AsyncStub)

    def send(self, address, request, answered):
        """All of a call's luck is drawn now, so the order of replies cannot change it."""
        world, sender = self._world, self._scheduler.process
        random = sender.random

        def delay():
            is_late = strikes(world, random, "late_messages")
            return random.uniform(0, 3) if is_late else random.uniform(0.0001, 0.005)

        def arrived(reply):
            self._scheduler.note(f"{sender.name} {request.name} at {address}: {reply.code.name}")
            answered(reply)

        self._scheduler.counts["calls"] += 1
        there, back, resets = delay(), delay(), random.random() < 0.7
        request_lost, reply_lost = (strikes(world, random, "lost_messages") for _ in range(2))

        def respond(reply):
            if not (request_lost or reply_lost):
                self._scheduler.after(back, lambda: arrived(reply), sender)
            elif resets:
                self._scheduler.after(back, lambda: arrived(_RESET), sender)

        if request_lost:
            respond(_RESET)
        else:
            self._scheduler.after(there, lambda: self._deliver(address, request, respond))
        while strikes(world, random, "repeated_messages"):
            later = random.choice(COPY_DELAYS) * random.random()
            self._scheduler.after(later, lambda: self._deliver(address, request, lambda _: None))

    def _deliver(self, address, request, respond):
        if servers := self.listeners[address]:
            self._random.choice(servers).accept(request, respond)
        else:
            respond(_REFUSED)


class Request(NamedTuple):
    path: str
    body: bytes
    metadata: tuple
    timeout: float

    @property
    def name(self):
        return self.path.rpartition("/")[2]


class _Server:
    def __init__(self, network, process, handlers):
        self._network, self._process = network, process
        self._routes = list(handlers)
        self._address = None
        self._open = {}  # How to respond, for each call in progress.
        process.on_death.append(self._close)

    def bind(self, address):
        self._address = str(address)
        return address.port

    async def start(self):
        self._network.listeners[self._address].append(self)

    async def stop(self, grace):
        for context in self._open:
            context.cancel()
        self._close()

    def accept(self, request, respond):
        context = _Context(request)
        self._open[context] = respond

        def begin():
            if context in self._open:
                context.task = self._process.loop.create_task(self._serve(request, context))
                self._process.loop.call_later(request.timeout, context.cancel)

        self._process.scheduler.after(0, begin, self._process)

    async def _serve(self, request, context):
        handler = self._routes[0].service(SimpleNamespace(method=request.path))
        try:
            body = await (handler.unary_unary or handler.stream_stream)(request.body, context)
            reply = Reply(grpc.StatusCode.OK, body, context.trailers)
        except _CallError as error:
            reply = error.reply
        finally:
            respond = self._open.pop(context, None)
        if respond is not None:
            self._network.checker.replying(self._process, request, reply)
            respond(reply)

    def _close(self):
        if self in (listeners := self._network.listeners[self._address]):
            listeners.remove(self)
        while self._open:
            self._open.popitem()[1](_RESET)


class _Context:
    def __init__(self, request):
        self.task, self.trailers = None, ()
        self._request = request

    def cancel(self):
        if self.task is not None:
            self.task.cancel()

    def invocation_metadata(self):
        return self._request.metadata

    def set_trailing_metadata(self, trailers):
        self.trailers = trailers

    def done(self):
        return False

    async def abort(self, code, message, trailers=()):
        raise _CallError(Reply(code, message, trailers))


class _CallError(grpc.RpcError):
    def __init__(self, reply):
        self.reply = reply

    def code(self):
        return self.reply.code

    def details(self):
        return self.reply.body

    def trailing_metadata(self):
        return self.reply.trailers


class _Channel:
    def __init__(self, network, scheduler, address, stub):
        self.network, self.scheduler, self.address = network, scheduler, address
        self._stub = stub

    def unary_unary(self, path):
        return self._stub(self, path)

    def close(self):
        pass


class _AsyncChannel(_Channel):
    async def close(self):
        pass


def _patience(timeout):
    return min(timeout or SILENCE_SECONDS, SILENCE_SECONDS)


class _Stub:
    def __init__(self, channel, path):
        self._channel, self._path = channel, path

    def _send(self, body, timeout, metadata, arrived):
        """Returns a function that gives the reply, or raises its error."""
        replies = []

        def answered(reply):
            replies.append(reply)
            arrived()

        def result():
            if not replies:
                raise _CallError(_SILENCE)
            self._channel.network.checker.received(request, reply := replies[0])
            if reply.code is not grpc.StatusCode.OK:
                raise _CallError(reply)
            return reply

        request = Request(self._path, body, metadata, timeout)
        self._channel.network.send(self._channel.address, request, answered)
        return result


class _BlockingStub(_Stub):
    def with_call(self, body, timeout, metadata=()):
        signal, timeout = Signal(self._channel.scheduler), _patience(timeout)
        result = self._send(body, timeout, metadata, signal.set)
        signal.wait(timeout)
        reply = result()
        return reply.body, SimpleNamespace(trailing_metadata=lambda: reply.trailers)


class _AsyncStub(_Stub):
    def __call__(self, body, timeout, metadata=()):
        signal, timeout = asyncio.Event(), _patience(timeout)
        asyncio.get_running_loop().call_later(timeout, signal.set)
        return _AsyncCall(signal, self._send(body, timeout, metadata, signal.set))


class _AsyncCall:
    def __init__(self, signal, result):
        self._signal, self._result = signal, result

    def __await__(self):
        yield from self._signal.wait().__await__()
        self._reply = self._result()
        return self._reply.body

    async def trailing_metadata(self):
        return self._reply.trailers
