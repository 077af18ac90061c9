"""The standard gRPC health service. A server is healthy while it may answer from its stream."""

from typing import Any

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from eventstore.hosting.host import Host
from eventstore.status import Code, StatusError
from runtime.wire.calls import CHECK_HEALTH, HEALTH
from runtime.wire.server.rpc import Call, RpcServer, Send

_WATCH_SECONDS = 0.25  # A lease lapses with no event to tell of it.


def serve_health(server: RpcServer[Any]) -> None:
    host = server.host

    async def check(request: HealthCheckRequest, call: Call[Any]) -> HealthCheckResponse:
        health = _health(host, request.service)
        if health.status == HealthCheckResponse.SERVICE_UNKNOWN:
            message = f"this is a Perdure {host.machine.role}. Ask for that name, or for none."
            raise StatusError(Code.NOT_FOUND, message)
        return health

    async def watch(request: HealthCheckRequest, send: Send) -> None:
        told = None
        while True:
            if (health := _health(host, request.service)) != told:
                await send((told := health).SerializeToString())
            await host.clock.sleep(_WATCH_SECONDS)

    server.unary(CHECK_HEALTH, check)
    server.streaming(f"{HEALTH}Watch", HealthCheckRequest, watch)


def _health(host: Host[Any], service: str) -> HealthCheckResponse:
    if service not in ("", host.machine.role):
        return HealthCheckResponse(status=HealthCheckResponse.SERVICE_UNKNOWN)
    try:
        host.check_serving()
    except StatusError:
        return HealthCheckResponse(status=HealthCheckResponse.NOT_SERVING)
    return HealthCheckResponse(status=HealthCheckResponse.SERVING)
