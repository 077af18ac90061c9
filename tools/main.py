"""The entry point: finds the command, and turns each expected error into one line."""

import gc
import importlib
import os
import re
import sys
from typing import NoReturn

import click

from eventstore.errors import JournalError
from eventstore.status import StatusError
from runtime.errors import ConfigError
from runtime.processes import StartError
from runtime.wire import tls

from .servers.logs import say_last

# Each command's module is loaded only when it runs, so that a server starts fast and stays small.
_COMMANDS = {
    "worker": ".servers.worker",
    "dispatcher": ".servers.dispatcher",
    "data-worker": ".servers.data_worker",
    "coordinator": ".servers.coordinator",
    "relay": ".servers.relay",
    "run": ".run",
    "torchrun": ".torchrun",
    "status": ".status",
    "delete": ".delete",
    "replay": ".replay",
    "journal": ".journal",
    "checkpoint": ".checkpoint",
    "demo": ".demo",
    "bench": ".bench",
    "crashtest": ".crashtest",
}
# These call only servers of their own, on loopback, whatever the cluster uses.
_SELF_CONTAINED = ("demo", "bench", "crashtest")


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return _load_command(_COMMANDS[cmd_name])


def _load_command(module: str) -> click.Command:
    """Import with the garbage collector off: searching modules is a quarter of a start's work."""
    gc.disable()
    try:
        command: click.Command = importlib.import_module(module, __package__).command
    finally:
        gc.freeze()
        gc.enable()
    return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="perdure")
@click.pass_context
def perdure(context: click.Context) -> None:
    """A runtime for training clusters in which any process can be killed."""
    if context.invoked_subcommand in _SELF_CONTAINED:
        for name in tls.VARIABLES:
            os.environ.pop(name, None)


def main() -> NoReturn:
    environment = dict(os.environ)  # As it was given, for a user's command to inherit.
    # gRPC's own log repeats, as noise, what our errors say.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        sys.exit(perdure.main(prog_name="perdure", standalone_mode=False, obj=environment))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        where = "perdure" if error.ctx is None else error.ctx.command_path
        _fail(f"{error.format_message()} See `{where} --help`.", error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (JournalError, StatusError, ConfigError, StartError) as error:
        _fail(str(error), 1)
    except click.Abort:
        sys.exit(130)


def _fail(message: str, status: int) -> NoReturn:
    # Click quotes stray arguments back, and one of them may be a database URL.
    message = re.sub(r"(://[^\s:/@]*:)\S*@", r"\1***@", message)
    message = re.sub(r"(password=)[^\s&]+", r"\1***", message)
    say_last(message)
    sys.exit(status)
