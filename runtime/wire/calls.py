"""What servers and clients must agree on: methods, metadata, errors and limits."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from eventstore.status import Code, StatusError
from runtime.errors import invalid
from runtime.wire.limits import MAX_MESSAGE_BYTES
from runtime.wire.pb import call_pb2 as pb
from runtime.wire.pb.status_pb2 import Status, StatusRequest

Req = TypeVar("Req", bound=Message)
Resp = TypeVar("Resp", bound=Message)

HEALTH = "/grpc.health.v1.Health/"
CARRY = "/perdure.call.Stream/Carry"
FRAME_BYTES = 256 << 10  # Calls and answers share a message up to about this size.
HEADER_KEY = "perdure-call-bin"
STAMP_KEY = "perdure-stamp-bin"
PASS_KEY = "authorization"
_PAYLOADS_KEY = "grpc-status-details-bin"

# Escaping can triple a message, and gRPC drops metadata over 8 KiB.
_MAX_ERROR_BYTES = 2048
# gRPC's own words for a call cut off, as by a proxy. It gives them the code of a server's bug.
_BROKEN_STREAM = ("Stream removed", "Received RST_STREAM")

SIZE_LIMITS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
]

Metadata = Iterable[tuple[str, Any]]
Context = grpc.aio.ServicerContext[bytes, bytes]
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"


@dataclass(frozen=True)
class Method(Generic[Req, Resp]):
    """One call. Stock peers choose their own paths, so these are not taken from protos."""

    path: str
    request: type[Req]
    response: type[Resp]
    _: KW_ONLY
    needs_id: bool = False  # A repeat would do harm, so our clients send it with a request id.
    is_slow: bool = False  # Its reply may be large, or long in the making.


REGISTER_CLIENT = Method(
    "/perdure.call.Stream/RegisterClient", pb.RegisterClientRequest, pb.RegisterClientResponse
)
CHECK_HEALTH = Method(f"{HEALTH}Check", HealthCheckRequest, HealthCheckResponse)
GET_STATUS = Method("/perdure.status.Monitor/GetStatus", StatusRequest, Status)


def parse_request(kind: type[Req], data: bytes) -> Req:
    try:
        return kind.FromString(data)
    except DecodeError:
        message = f"the request is not a well-formed {kind.__name__}"
        raise invalid(message) from None


def metadata_value(metadata: Metadata | None, key: str) -> Any:
    return next((value for name, value in metadata or () if name == key), None)


def short_message(error: StatusError) -> str:
    return error.message.encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")


def to_grpc(error: StatusError) -> tuple[grpc.StatusCode, str, tuple[tuple[str, bytes], ...]]:
    payloads = pb.ErrorPayloads(payloads=error.payloads).SerializeToString()
    trailers = ((_PAYLOADS_KEY, payloads),) if error.payloads else ()
    return grpc.StatusCode[error.code.name], short_message(error), trailers


def from_grpc(error: Any) -> StatusError:
    """Translate a `grpc.RpcError`, from a blocking channel or an asynchronous one."""
    details = metadata_value(error.trailing_metadata(), _PAYLOADS_KEY) or b""
    try:
        payloads = dict(pb.ErrorPayloads.FromString(details).payloads)
    except DecodeError:
        payloads = {}
    code, message = Code[error.code().name], error.details() or ""
    if code in (Code.UNKNOWN, Code.INTERNAL) and message.startswith(_BROKEN_STREAM):
        code = Code.UNAVAILABLE
    return StatusError(code, message, payloads)
