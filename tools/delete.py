"""`perdure delete`: free a job or a dataset that a dispatcher keeps."""

from contextlib import closing

import click

from runtime.data.methods import DELETE
from runtime.errors import quoted
from runtime.wire.addresses import Address
from runtime.wire.client.peer import Peer
from runtime.wire.pb.data_pb2 import DeleteRequest
from runtime.wire.tls import Tls

from .access_options import tls_options
from .options import ADDRESSES, SECONDS, option


@click.command("delete")
@click.argument("kind", type=click.Choice(["job", "dataset"]))
@click.argument("name")
@option("--dispatcher", type=ADDRESSES, required=True, help="The dispatcher that keeps it.")
@click.option("--timeout", type=SECONDS, default=10.0, show_default=True, help="For an answer.")
@tls_options
def command(
    kind: str, name: str, dispatcher: list[Address], timeout: float, tls: Tls | None
) -> None:
    """Delete a job with its commits, or a registered dataset. It must not be in use."""
    try:
        request = DeleteRequest(**{kind: name})
    except UnicodeError:
        raise click.UsageError("NAME is not valid text.") from None
    with closing(Peer("dispatcher", dispatcher, timeout=timeout)) as peer:
        peer.call(DELETE, request)
    click.echo(f"deleted {kind} {quoted(name)}")
