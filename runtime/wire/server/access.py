"""Who may call. A port is on loopback, or speaks TLS, or is open only to listed networks."""

import functools
import hmac
import ipaddress
import socket
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote

import grpc

from eventstore.status import Code, StatusError
from runtime.errors import ConfigError
from runtime.wire.addresses import Address
from runtime.wire.calls import HEALTH, PASS_KEY, Context, metadata_value
from runtime.wire.tls import Tls
from runtime.wire.token import TOKEN_VARIABLE, call_pass, load_token

Networks = tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, ...]
Guard = Callable[[str, Context], None]  # Given a call's path, it raises `StatusError` to refuse.


@dataclass(frozen=True)
class Port:
    address: Address
    flag: str = "--listen"
    credentials: grpc.ServerCredentials | None = None
    guard: Guard | None = None


def plaintext_port(address: Address, allow_from: Networks, flag: str = "--listen") -> Port:
    require_networks(address, allow_from, flag)
    guard = functools.partial(_check_network, allow_from) if allow_from else None
    return Port(address, flag, None, guard)


def tls_port(address: Address, tls: Tls, *, client_certs: bool) -> Port:
    if tls.key is None or tls.chain is None:
        raise ConfigError("a server needs a certificate for TLS. Give --tls-cert and --tls-key.")
    trusted = tls.trusted if client_certs else None
    credentials = grpc.ssl_server_credentials([(tls.key, tls.chain)], trusted, client_certs)
    guard = None if client_certs else functools.partial(_check_pass, call_pass(load_token()))
    return Port(address, credentials=credentials, guard=guard)


def require_networks(address: Address, allow_from: Networks, flag: str) -> None:
    if not (allow_from or is_loopback(address)):
        raise ConfigError(
            f"{flag} {address} would let anyone on the network call in plaintext. Name the "
            "networks that you trust, as in --allow-from 10.0.0.0/16."
        )


def is_loopback(address: Address) -> bool:
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ConfigError(
            f"cannot listen on {address}: no such host is known. Choose another address."
        ) from None
    return all(_as_ip(str(place[0])).is_loopback for *_, place in found)


def parse_networks(text: str) -> Networks:
    def parse(part: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
        try:
            return ipaddress.ip_network(part, strict=False)
        except ValueError:
            raise ConfigError(
                f"{part!r} is not a network. Write it like 10.0.0.0/16, 10.0.3.7 or fd00::/8."
            ) from None

    return tuple(map(parse, text.replace(",", " ").split()))


@functools.lru_cache(maxsize=1 << 14)
def is_listed(networks: Networks, host: str) -> bool:
    return any(_as_ip(host) in network for network in networks)


def _as_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def _check_network(networks: Networks, path: str, context: Context) -> None:
    # gRPC writes a peer as ipv4:HOST:PORT, or as ipv6:[HOST]:PORT with the brackets escaped.
    host = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
    if not (host and is_listed(networks, host)):
        message = f"this server takes no calls from {host}. Add its network to --allow-from."
        raise StatusError(Code.PERMISSION_DENIED, message)


def _check_pass(expected: str, path: str, context: Context) -> None:
    shown = metadata_value(context.invocation_metadata(), PASS_KEY) or ""
    # Health is open to probes, which hold no token. It tells them only whether we serve.
    if not (hmac.compare_digest(shown.encode(), expected.encode()) or path.startswith(HEALTH)):
        message = f"the caller lacks this server's token. Give both the same {TOKEN_VARIABLE}."
        raise StatusError(Code.UNAUTHENTICATED, message)
