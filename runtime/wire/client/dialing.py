"""Opening channels. Whatever proves who we are travels only with a channel that uses TLS."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import grpc

from runtime.errors import ConfigError
from runtime.wire.calls import PASS_KEY, SIZE_LIMITS
from runtime.wire.tls import Tls, tls_from
from runtime.wire.token import call_pass, load_token

Channel = grpc.Channel
Options = Sequence[tuple[str, int | str]]

CHANNEL_OPTIONS: Options = (
    *SIZE_LIMITS,
    # By default a channel waits up to two minutes before it looks for a restarted server.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),  # The default is 30 s.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.http2.max_pings_without_data", 0),  # A call may wait for a month.
)
# A host that has gone silent is given up in 2 + 4 s and not tried for over 3 s after that, which
# is all within the default lease.
WATCHFUL: Options = (
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 4000),
    ("grpc.http2.ping_timeout_ms", 4000),
    ("grpc.min_reconnect_backoff_ms", 3000),  # Despite its name, the time allowed to connect.
)
# The same, but a ping may queue behind a large message. TCP still gives up on a silent host in 4 s.
PATIENT: Options = tuple({**dict(WATCHFUL), "grpc.http2.ping_timeout_ms": 60_000}.items())
# Stock servers hang up on a client that pings them more than once in five minutes.
UNHURRIED: Options = (("grpc.keepalive_time_ms", 360_000),)


@dataclass(frozen=True)
class Dialer:
    tls: Tls | None = None
    metadata: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # For every call.

    def channel(self, address: object, options: Options = WATCHFUL) -> grpc.Channel:
        if self.tls is None:
            return grpc.insecure_channel(str(address), self._with(options))
        return grpc.secure_channel(str(address), _credentials(self.tls), self._with(options))

    def aio_channel(self, address: object, options: Options = WATCHFUL) -> grpc.aio.Channel:
        if self.tls is None:
            return grpc.aio.insecure_channel(str(address), self._with(options))
        return grpc.aio.secure_channel(str(address), _credentials(self.tls), self._with(options))

    def _with(self, options: Options) -> Options:
        name = self.tls and self.tls.name
        naming = [("grpc.ssl_target_name_override", name)] if name else []
        return [*CHANNEL_OPTIONS, *options, *naming]


PLAINTEXT = Dialer()
_chosen: Dialer | None = None


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(tls.trusted, tls.key, tls.chain)


def dialer_for(tls: Tls | None) -> Dialer:
    if tls is None:
        return PLAINTEXT
    try:
        return Dialer(tls, ((PASS_KEY, call_pass(load_token())),))
    except ConfigError:
        if tls.chain is None:
            raise
        return Dialer(tls)  # Its certificate may be all that servers ask for.


def choose_dialer(dialer: Dialer) -> None:
    """For a command whose options, and not just its environment, say how to reach its peers."""
    global _chosen
    _chosen = dialer


def cluster_dialer() -> Dialer:
    """How this process reaches Perdure's servers."""
    return _chosen or dialer_for(tls_from(os.environ))
