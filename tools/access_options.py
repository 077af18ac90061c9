"""The options that say whom a process trusts."""

import functools
from typing import Any

from runtime.wire.client.dialing import choose_dialer, dialer_for
from runtime.wire.server.access import parse_networks
from runtime.wire.tls import read_tls

from .options import Command, Parsed, option, stacked

allow_from_option = option(
    "--allow-from",
    type=Parsed("NETWORK[,…]", parse_networks),
    multiple=True,
    callback=lambda context, parameter, given: sum(given, ()),
    help="The only networks, such as 10.0.0.0/16, that may call our plaintext ports.",
)


def tls_options(command: Command) -> Command:
    """They govern the calls that this process makes, and reach the command as `tls`."""

    @functools.wraps(command)
    def run(*arguments: Any, **values: Any) -> None:
        tls = read_tls(*(values.pop(f"tls_{name}") for name in ("ca", "cert", "key", "name")))
        choose_dialer(dialer_for(tls))
        command(*arguments, tls=tls, **values)

    return stacked(
        option("--tls-cert", metavar="FILE", help="Our certificate and its chain, in PEM."),
        option("--tls-key", metavar="FILE", help="Its key, unless that is in the same file."),
        option("--tls-ca", metavar="FILE", help="Whom we trust. Else --tls-cert itself."),
        option("--tls-name", metavar="NAME", help="What servers' certificates name, if not hosts."),
    )(run)
