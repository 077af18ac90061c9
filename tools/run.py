"""`perdure run`: a command, with a relay beside it for as long as it lives."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import click

from runtime.coordination.attempt_ids import ATTEMPT_VARIABLE, attempt_id
from runtime.coordination.relay import relaying
from runtime.scratch import folder_for_sockets
from runtime.wire.addresses import Address
from runtime.wire.server.access import Port, is_loopback
from runtime.wire.tls import Tls

from .options import ADDRESS, ADDRESSES, option
from .servers.logs import start_logging
from .servers.relay import relay_options
from .signal_witness import SignalWitness, signal_witness

_PASSED_ON = (
    *(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2),
)
_PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")  # Those that gRPC obeys.


@click.command("run", context_settings={"allow_interspersed_args": False})
@option("--coordinator", type=ADDRESSES, required=True, help="Where the coordinator is.")
@relay_options
# Not from PERDURE_LISTEN, which is set for servers and would give every process the same port.
@click.option("--listen", type=ADDRESS, default="127.0.0.1:0", help="The relay's address.")
@click.argument("arguments", metavar="-- COMMAND…", nargs=-1, required=True)
@click.pass_obj
def command(
    environment: dict[str, str],
    coordinator: list[Address],
    attempt: str | None,
    max_outage: float,
    tls: Tls | None,
    log_level: str,
    log_format: str,
    listen: Address,
    arguments: tuple[str, ...],
) -> None:
    """Run one process of a JAX job, so that it outlives the coordinator's crashes.

    The command must leave the coordinator's address for JAX to find in its environment.
    """
    name = attempt_id(attempt, environment)
    if not is_loopback(listen):
        raise click.UsageError(
            "--listen must be on loopback. For other hosts, use `perdure relay`."
        )
    port = Port(listen)

    async def run(folder: str) -> int:
        async with (
            relaying(coordinator, port, attempt=name, max_outage=max_outage) as relay,
            signal_witness(_PASSED_ON) as witness,
        ):
            ours = _variables(relay, name, folder) | _proxy_exemption(relay, environment)
            return await _supervise(arguments, environment | ours, witness)

    start_logging("relay", log_level, log_format)
    with folder_for_sockets() as folder:
        status = asyncio.run(run(folder))
    sys.exit(status)


def _variables(relay: Address, attempt: str, folder: str) -> dict[str, str]:
    return {
        "JAX_COORDINATOR_ADDRESS": str(relay),
        # Process 0 always starts a service of its own. Here nobody finds it.
        "JAX_COORDINATOR_BIND_ADDRESS": f"unix:{folder}/parked",
        "PERDURE_RELAY": str(relay),
        ATTEMPT_VARIABLE: attempt,
    }


def _proxy_exemption(relay: Address, environment: Mapping[str, str]) -> dict[str, str]:
    """gRPC sends even calls to loopback through a proxy, which cannot reach our relay."""
    if not any(environment.get(name) for name in _PROXY_VARIABLES):
        return {}
    # gRPC reads no_grpc_proxy in place of no_proxy, which other programs keep as it is.
    exempt = environment.get("no_grpc_proxy", environment.get("no_proxy"))
    return {"no_grpc_proxy": f"{exempt},{relay.host}" if exempt else relay.host}


async def _supervise(
    arguments: Sequence[str], environment: Mapping[str, str], witness: SignalWitness
) -> int:
    """No signal ends us before the command: it may need the relay to stop in good order."""
    arrived = {number: asyncio.Event() for number in _PASSED_ON}

    def catch(numbers: Iterable[signal.Signals]) -> None:
        for number in numbers:
            asyncio.get_running_loop().add_signal_handler(number, arrived[number].set)

    # What we were told to ignore, as by nohup, the command must start out ignoring too.
    ignored = {number for number in _PASSED_ON if signal.getsignal(number) == signal.SIG_IGN}
    catch(set(_PASSED_ON) - ignored)
    try:
        # Descriptors that a launcher handed us, such as MPI's, are meant for the command.
        process = await asyncio.create_subprocess_exec(*arguments, env=environment, close_fds=False)
    except OSError as error:
        click.echo(f"perdure: cannot run {arguments[0]!r}: {error.strerror}.", err=True)
        return 127 if isinstance(error, FileNotFoundError) else 126  # As shells do.
    catch(ignored)

    async def pass_on(number: signal.Signals) -> None:
        while await arrived[number].wait():
            arrived[number].clear()
            was_for_all = await witness.also_got(number)
            with suppress(ProcessLookupError):
                if was_for_all and os.getpgid(process.pid) == os.getpgrp():
                    arrived[number].clear()  # `timeout` signals us, and then our group as well.
                else:
                    process.send_signal(number)

    passing = [asyncio.create_task(pass_on(number)) for number in _PASSED_ON]
    status = await process.wait()
    for task in passing:
        task.cancel()
    return status if status >= 0 else 128 - status
