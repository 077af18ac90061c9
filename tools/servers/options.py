"""The options that every server takes, and the ports that they call for."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from eventstore.databases.location import Location
from eventstore.hosting.ownership import LEASE_SECONDS
from runtime.errors import ConfigError
from runtime.wire.addresses import Address
from runtime.wire.server.access import (
    Networks,
    is_loopback,
    plaintext_port,
    require_networks,
    tls_port,
)
from runtime.wire.server.ports import check_for_later
from runtime.wire.server.service import Ports
from runtime.wire.tls import Tls

from ..access_options import allow_from_option, tls_options
from ..options import ADDRESS, JOURNAL, SECONDS, SIZE, Command, option, stacked
from .logs import log_format_option, log_level_option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerOptions:
    journal: Location
    listen: Address
    advertise: Address | None
    stream: str | None
    standby: bool
    retain: int
    lease: float
    tls: Tls | None
    tls_client_certs: bool
    allow_from: Networks
    stock_listen: Address | None
    metrics_listen: Address | None
    log_level: str
    log_format: str

    def ports(self) -> Ports:
        """Refuses whatever would leave a port open to strangers, or fail a later takeover."""
        stock = self.stock_listen and plaintext_port(
            self.stock_listen, self.allow_from, "--stock-listen"
        )
        if self.metrics_listen is not None:
            require_networks(self.metrics_listen, self.allow_from, "--metrics-listen")
        if self.tls is not None:
            if self.allow_from and not (stock or self.metrics_listen):
                log.warning("--allow-from guards plaintext ports, and this server has none")
            main = tls_port(self.listen, self.tls, client_certs=self.tls_client_certs)
        elif self.tls_client_certs:
            raise ConfigError("--tls-client-certs needs TLS. Give --tls-cert and --tls-key too.")
        elif self.allow_from or is_loopback(self.listen):
            main = plaintext_port(self.listen, self.allow_from)
        else:
            raise ConfigError(
                f"--listen {self.listen} can be reached from other hosts. Give --tls-cert and "
                "--tls-key to use TLS, or name the networks that you trust in plaintext, as in "
                "--allow-from 10.0.0.0/16."
            )
        if self.standby:
            for port in filter(None, (main, stock)):
                check_for_later(port)
        return Ports(main, stock, self.advertise)


def server_options(port: int) -> Callable[[Command], Command]:
    """Add the options that all roles take, and pass them on as the command's first argument."""
    add_options = stacked(
        option("--journal", type=JOURNAL, default="perdure.db", help="SQLite or Postgres journal."),
        option("--listen", type=ADDRESS, default=f"127.0.0.1:{port}", help="Port 0 picks one."),
        option("--advertise", type=ADDRESS, help="Where peers reach us, if not at --listen."),
        option("--stream", metavar="NAME", help="The stream to own, if not the role's default."),
        option("--standby", is_flag=True, help="Follow the stream's owner, and take over from it."),
        option("--retain", type=SIZE, default="1GB", help="How much history the stream keeps."),
        option(
            "--lease",
            type=SECONDS,
            default=LEASE_SECONDS,
            help="How long a silent owner keeps its stream.",
        ),
        tls_options,
        option(
            "--tls-client-certs",
            is_flag=True,
            help="Admit callers by a certificate that --tls-ca vouches for, not by the token.",
        ),
        allow_from_option,
        option(
            "--stock-listen", type=ADDRESS, help="A plaintext port for stock peers, beside TLS."
        ),
        option("--metrics-listen", type=ADDRESS, help="Serve Prometheus metrics here."),
        log_level_option,
        log_format_option,
    )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            shared = {field.name: values.pop(field.name) for field in fields(ServerOptions)}
            command(ServerOptions(**shared), **values)

        return add_options(run)

    return decorate
