"""The calls that a host serves. Every handler gets the same checks, ids and errors."""

import copy
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, NoReturn, TypeVar, cast

import grpc

from eventstore.hosting.host import Host
from eventstore.machine import Decide, Q, S
from eventstore.replies import RequestId
from eventstore.status import Code, StatusError
from runtime.wire import calls
from runtime.wire.calls import Context, Handler, Method, Req, Resp, parse_request
from runtime.wire.limits import MAX_MESSAGE_BYTES, too_large
from runtime.wire.pb import call_pb2 as pb
from runtime.wire.pb.status_pb2 import Status
from runtime.wire.server.carrying import Carrying

log = logging.getLogger(__name__)

T = TypeVar("T")

Send = Callable[[bytes], Awaitable[None]]
# From a request and our clients' header, to a reply and, if there was a header, a stamp.
_Answer = Callable[[bytes, bytes | None], Awaitable[tuple[bytes, bytes]]]

# Our agent in a stock cluster needs these two calls, a ping and the issue of request ids.
_BESIDE_STOCK_CALLS = "/perdure.coordination.Coordinator/"


@dataclass(frozen=True, slots=True)
class Call(Generic[S]):
    """One incoming call, as its handler sees it."""

    host: Host[S]
    request_id: RequestId | None

    async def execute(self, decide: Decide[S, Q, Resp], request: Q, reply: type[Resp]) -> Resp:
        """Decide a request: once however often it is sent, if the caller gave it an id."""
        if self.request_id is None:
            return await self.host.execute(decide, request)
        return await self.host.execute_once(self.request_id, decide, request, reply)


class RpcServer(Generic[S]):
    def __init__(self, host: Host[S]) -> None:
        self.host = host
        self.describers: dict[str, Callable[[], Awaitable[Status]]] = {}  # By role.
        self._handlers: dict[str, Handler] = {}
        self._answers: dict[str, _Answer] = {}  # The unary calls again, for a carrier.
        self._withdrawn: dict[str, StatusError] = {}  # By the prefix of a path.
        self.unary(calls.REGISTER_CLIENT, self.register_client)
        carrying = Carrying(self._answer_carried)
        self._handlers[calls.CARRY] = grpc.stream_stream_rpc_method_handler(carrying.serve)

    def shared_with(self, host: Host[T]) -> "RpcServer[T]":
        """The same port, for the calls of a second state machine."""
        guest = cast("RpcServer[T]", copy.copy(self))
        guest.host = host
        return guest

    def withdraw(self, prefix: str, error: StatusError) -> None:
        """Answer `error` on every path under `prefix`, except those that are served from now on."""
        for path in [path for path in self._handlers if path.startswith(prefix)]:
            del self._handlers[path]
            self._answers.pop(path, None)
        self._withdrawn[prefix] = error

    def command(self, method: Method[Req, Resp], decide: Decide[S, Req, Resp]) -> None:
        """Serve a call that is nothing more than one decision."""
        self.unary(method, lambda request, call: call.execute(decide, request, method.response))

    def query(self, method: Method[Req, Resp], view: Callable[[S, Req], Resp]) -> None:
        """Serve a call that only reads the state."""
        self.unary(method, lambda request, _: self.host.read(lambda state: view(state, request)))

    def unary(
        self, method: Method[Req, Resp], handle: Callable[[Req, Call[S]], Awaitable[Resp | bytes]]
    ) -> None:
        """Serve a call. A handler may serialize a large reply itself."""

        async def answer(data: bytes, header: bytes | None) -> tuple[bytes, bytes]:
            call = await self._admit(header)
            reply = await handle(parse_request(method.request, data), call)
            body = reply if isinstance(reply, bytes) else reply.SerializeToString()
            if len(body) > MAX_MESSAGE_BYTES:
                raise too_large("the reply", len(body))
            return body, b"" if header is None else self.host.stamp().SerializeToString()

        async def serve(data: bytes, context: Context) -> bytes:
            header = calls.metadata_value(context.invocation_metadata(), calls.HEADER_KEY)
            try:
                body, stamp = await answer(data, header)
            except Exception as error:
                await _abort(context, method.path, error)
            if stamp:
                context.set_trailing_metadata(((calls.STAMP_KEY, stamp),))
            return body

        self._answers[method.path] = answer
        self._handlers[method.path] = grpc.unary_unary_rpc_method_handler(serve)

    def in_turn(self, path: str, like: Method[Req, Resp]) -> None:
        """Serve a stream of the requests that `like` takes, answering each before the next."""
        answer = self._answers[like.path]

        async def serve(requests: object, context: Context) -> None:
            try:
                while isinstance(data := await context.read(), bytes):
                    await context.write((await answer(data, None))[0])
            except Exception as error:
                await _abort(context, path, error)

        self._handlers[path] = grpc.stream_stream_rpc_method_handler(serve)

    def streaming(
        self, path: str, request: type[Req], handle: Callable[[Req, Send], Awaitable[None]]
    ) -> None:
        """Serve a call that answers with a stream of frames, which the handler encodes itself."""

        async def serve(data: bytes, context: Context) -> None:
            try:
                await handle(parse_request(request, data), context.write)
            except Exception as error:
                await _abort(context, path, error)

        self._handlers[path] = grpc.unary_stream_rpc_method_handler(serve)

    def route(self, path: str) -> Handler:
        return self._handlers.get(path) or _refusal(path, self._not_served(path))

    def stock_route(self, path: str) -> Handler:
        if not path.startswith("/perdure.") or path.startswith(_BESIDE_STOCK_CALLS):
            return self.route(path)
        message = "this port is for stock peers. Dial the server's --listen address, with TLS."
        return _refusal(path, StatusError(Code.PERMISSION_DENIED, message))

    async def register_client(
        self, request: pb.RegisterClientRequest, call: Call[S]
    ) -> pb.RegisterClientResponse:
        return pb.RegisterClientResponse(client=await self.host.register_client())

    def _not_served(self, path: str) -> StatusError:
        message = f"this is a Perdure {self.host.machine.role}, which does not serve {path}"
        withdrawn = self._withdrawn.get(path.rpartition("/")[0] + "/")
        return withdrawn or StatusError(Code.UNIMPLEMENTED, message)

    async def _answer_carried(self, call: pb.Calls.Call) -> tuple[bytes | StatusError, bytes]:
        if (answer := self._answers.get(call.path)) is None:
            return self._not_served(call.path), b""
        try:
            return await answer(call.request, call.header)
        except Exception as error:
            return _as_status(call.path, error), b""

    async def _admit(self, data: bytes | None) -> Call[S]:
        """Check what our own clients send beside a request. A stock peer sends nothing."""
        if data is None:
            return Call(self.host, None)
        header = parse_request(pb.CallHeader, data)
        if header.HasField("seen"):
            await self.host.check_history(header.seen)
        request_id = RequestId(header.client, header.sequence, header.oldest_open)
        return Call(self.host, request_id if header.client else None)


def _refusal(path: str, error: StatusError) -> Handler:
    async def refuse(requests: object, context: Context) -> None:
        await _abort(context, path, error)

    return grpc.stream_stream_rpc_method_handler(refuse)


def _as_status(path: str, error: Exception, *, has_left: bool = False) -> StatusError:
    if isinstance(error, StatusError):
        return error
    if isinstance(error, MemoryError):
        log.error("%s ran out of memory", path)
        return StatusError(Code.RESOURCE_EXHAUSTED, "the server is out of memory. Ask for less.")
    if not has_left:
        log.error("%s hit a bug", path, exc_info=error)
    return StatusError(Code.INTERNAL, f"the request hit a bug: {error!r}")


async def _abort(context: Context, path: str, error: Exception) -> NoReturn:
    has_left = context.done() or isinstance(error, grpc.aio.BaseError)
    await context.abort(*calls.to_grpc(_as_status(path, error, has_left=has_left)))
