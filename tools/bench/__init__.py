"""`perdure bench`: Perdure's speed on this machine, beside the nearest peer's."""

import click

from . import coordination, data, dispatcher, failover, journal, replay, worker


@click.group("bench")
def command() -> None:
    """Measure Perdure on this machine, beside the nearest peer."""


command.add_command(journal.command)
command.add_command(data.command)
command.add_command(dispatcher.command)
command.add_command(worker.command)
command.add_command(coordination.command)
command.add_command(replay.command)
command.add_command(failover.command)
